//! The events that partial matches hold.
//!
//! A partial match has a *frame*: for each named tag a *binding*, which is a stored row, a list of them, or `NONE`.
//! Frames are copied freely. What none of them holds is freed between batches, by marking and sweeping.

use millrace_kernels::NONE;
use serde::{Deserialize, Serialize};

use super::planner::{Pick, Program, Read};
use crate::data::array;
use crate::state::{Key, RowStore, SlotTable, grow};
use crate::{Batch, Column, Type, Value};

/// Set in a binding that is a list.
const LIST: u32 = 1 << 31;

/// The last item of a list. Lists share their beginnings.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Item {
    row: u32,
    before: u32,
    first_row: u32,
    length: u32,
}

#[derive(Serialize, Deserialize)]
struct Events {
    store: RowStore,
    is_stored: Vec<bool>,
}

/// Gives the key that a tag's event asks of a later step a slot, as the event arrives.
#[derive(Default, Serialize, Deserialize)]
struct Index {
    slots: SlotTable,
    slot_of_row: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Bindings {
    tags: Vec<Events>,
    indexes: Vec<Index>,
    items: Vec<Item>,
    free_items: Vec<u32>,
    /// How many items the last sweep left.
    kept_items: usize,
}

/// What is still held.
pub struct Marks {
    rows: Vec<Vec<bool>>,
    items: Vec<bool>,
}

/// A key with a null in it equals none.
fn slots_of(batch: &Batch, key: &Key, find: impl FnOnce(&crate::state::KeyColumns) -> Vec<u32>) -> Vec<u32> {
    let keys = key.of(batch);
    let mut slots = find(&keys);
    if let Some(is_complete) = keys.complete(0) {
        slots.iter_mut().enumerate().filter(|(row, _)| !is_complete.get(*row)).for_each(|(_, slot)| *slot = NONE);
    }
    slots
}

impl Bindings {
    /// `stored` says which columns of each tag are read later.
    pub fn new(program: &Program, stored: &[Vec<bool>]) -> Self {
        let events =
            |(schema, stored): (_, &Vec<bool>)| Events { store: RowStore::new(schema, stored), is_stored: Vec::new() };
        let (tags, indexes) =
            (program.schemas.iter().zip(stored).map(events), program.indexes.iter().map(|_| Index::default()));
        Self {
            tags: tags.collect(),
            indexes: indexes.collect(),
            items: Vec::new(),
            free_items: Vec::new(),
            kept_items: 0,
        }
    }

    /// Gives the row of each event.
    pub fn store(&mut self, program: &Program, tag: usize, batch: &Batch) -> Vec<u32> {
        let Events { store, is_stored } = &mut self.tags[tag];
        let rows = store.append(&batch.columns, batch.len());
        grow(is_stored, store.capacity(), false);
        rows.iter().for_each(|&row| is_stored[row as usize] = true);
        for (index, (_, columns)) in self.indexes.iter_mut().zip(&program.indexes).filter(|(_, (own, _))| *own == tag) {
            let slots = slots_of(batch, &Key::new(&program.schemas[tag], &[columns]), |keys| index.slots.slots(keys));
            grow(&mut index.slot_of_row, store.capacity(), NONE);
            rows.iter().zip(slots).for_each(|(&row, slot)| index.slot_of_row[row as usize] = slot);
        }
        rows
    }

    /// The slot of each event's key, or `NONE` if no stored event asks for it.
    pub fn find(&self, index: usize, key: &Key, batch: &Batch) -> Vec<u32> {
        slots_of(batch, key, |keys| self.indexes[index].slots.find(keys))
    }

    #[inline]
    pub fn slot(&self, index: usize, binding: u32) -> u32 {
        *self.indexes[index].slot_of_row.get(self.last(binding).row as usize).unwrap_or(&NONE)
    }

    #[inline]
    fn last(&self, binding: u32) -> Item {
        let alone = Item { row: binding, before: NONE, first_row: binding, length: 1 };
        if binding < LIST || binding == NONE { alone } else { self.items[(binding - LIST) as usize] }
    }

    pub fn length(&self, binding: u32) -> u32 {
        if binding == NONE { 0 } else { self.last(binding).length }
    }

    /// Oldest first.
    fn rows(&self, binding: u32) -> Vec<u32> {
        let items = std::iter::successors(Some(self.last(binding)), |item| Some(self.last(item.before)));
        let mut rows: Vec<u32> = items.map(|item| item.row).take_while(|&row| row != NONE).collect();
        rows.reverse();
        rows
    }

    pub fn appended(&mut self, list: u32, more: u32) -> u32 {
        match (list, more) {
            (NONE, only) | (only, NONE) => only,
            (_, LIST..) => self.rows(more).into_iter().fold(list, |list, row| self.appended(list, row)),
            (before, row) => {
                let Item { first_row, length, .. } = self.last(before);
                let (item, place) = (Item { row, before, first_row, length: length + 1 }, self.free_items.pop());
                let place = place.unwrap_or(self.items.len() as u32);
                grow(&mut self.items, place as usize + 1, item);
                self.items[place as usize] = item;
                LIST + place
            }
        }
    }

    #[inline]
    pub fn last_value(&self, tag: usize, column: usize, binding: u32) -> Value<'_> {
        self.tags[tag].store.value(column, self.last(binding).row)
    }

    pub fn value(&self, Read { tag, column, pick, ty }: &Read, binding: u32) -> Value<'_> {
        let store = &self.tags[*tag].store;
        match pick {
            _ if binding == NONE => Value::Null,
            Pick::Current | Pick::Last => self.last_value(*tag, *column, binding),
            Pick::First => store.value(*column, self.last(binding).first_row),
            Pick::Length => i64::from(self.last(binding).length).into(),
            Pick::All => {
                let items = self.rows(binding).into_iter().map(|row| store.value(*column, row));
                array::encode(ty.element().unwrap_or(&Type::Null), items)
            }
        }
    }

    /// One field of some matches.
    pub fn column(&self, read: &Read, bindings: &[u32]) -> Column {
        match read.pick {
            Pick::All => Column::from_values(&read.ty, bindings.iter().map(|&binding| self.value(read, binding))),
            _ => self.tags[read.tag].store.read(read.column, bindings),
        }
    }

    pub fn no_marks(&self) -> Marks {
        Marks {
            rows: self.tags.iter().map(|tag| vec![false; tag.is_stored.len()]).collect(),
            items: vec![false; self.items.len()],
        }
    }

    #[inline]
    pub fn mark(&self, frame: &[u32], marks: &mut Marks) {
        for (rows, mut binding) in marks.rows.iter_mut().zip(frame.iter().copied()) {
            while binding != NONE
                && (binding < LIST || !std::mem::replace(&mut marks.items[(binding - LIST) as usize], true))
            {
                let Item { row, before, .. } = self.last(binding);
                (rows[row as usize], binding) = (true, before);
            }
        }
    }

    pub fn sweep(&mut self, program: &Program, marks: Marks) {
        self.free_items = (0..self.items.len() as u32).filter(|&item| !marks.items[item as usize]).collect();
        self.kept_items = self.items.len() - self.free_items.len();
        for (Index { slots, slot_of_row }, (tag, _)) in self.indexes.iter_mut().zip(&program.indexes) {
            let count = slots.slot_count();
            let is_asked = std::cell::LazyCell::new(|| {
                let mut is_asked = vec![false; count];
                let asked =
                    slot_of_row.iter().zip(&marks.rows[*tag]).filter(|&(&slot, &is_held)| is_held && slot != NONE);
                asked.for_each(|(&slot, _)| is_asked[slot as usize] = true);
                is_asked
            });
            slots.sweep(|slot| !is_asked[slot as usize]);
        }
        for (Events { store, is_stored }, is_held) in self.tags.iter_mut().zip(marks.rows) {
            let is_free = millrace_kernels::Bits::from_fn(is_held.len(), |row| is_stored[row] & !is_held[row]);
            store.release(&millrace_kernels::compact::indices(&is_free));
            *is_stored = is_held;
        }
    }

    /// Of the items that were made since the last sweep.
    pub fn new_list_bytes(&self) -> usize {
        (self.items.len() - self.free_items.len() - self.kept_items) * size_of::<Item>()
    }

    pub fn list_bytes(&self) -> usize {
        size_of_val(&*self.items)
    }

    pub fn bytes(&self) -> usize {
        let indexes = self.indexes.iter().map(|index| index.slots.bytes() + size_of_val(&*index.slot_of_row));
        self.tags.iter().map(|tag| tag.store.bytes() + tag.is_stored.len()).chain(indexes).sum::<usize>()
            + self.list_bytes()
    }
}
