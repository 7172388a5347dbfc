//! The fences that an operator holds, and how their changes fall between its positions.

pub mod declared;
mod grid;
mod index;

use declared::{Declared, ID, RADIUS, SHAPE, X, Y};
pub use index::{Fence, Hit, Index};
use millrace_core::runtime::Context;
use millrace_core::state::{Key, RowStore, SlotTable, State, grow};
use millrace_core::text::{excerpt, to_string};
use millrace_core::{Batch, Column, Fault, Op, Result, Value};
use millrace_kernels::NONE;

use crate::shape::{Outline, Shape};

pub struct Fences {
    pub declared: Declared,
    key: Key,
    ids: SlotTable,
    store: RowStore,
    pub index: Index,
    arrivals: u64,
}

/// An operator that tests positions against fences.
pub trait Fenced {
    fn fences(&mut self) -> &mut Fences;

    /// Takes positions between which no fence changes.
    fn take(&mut self, positions: Batch, context: &mut Context) -> Result<()>;

    /// `batches` has a round's positions, and then its changes of fences, if they come on a stream.
    fn take_round(&mut self, mut batches: Vec<Batch>, context: &mut Context) -> Result<()> {
        let (mut positions, fences) = (batches.swap_remove(0), self.fences());
        let has_fixed = fences.arrivals == 0 && !fences.declared.fixed.is_empty();
        let changes = if has_fixed { fences.declared.fixed_batch() } else { batches.pop().unwrap_or_default() };
        let (slots, rows) = fences.admit(&changes);
        for (row, (slot, stored)) in slots.into_iter().zip(rows).enumerate() {
            // Within a step the fence comes first.
            let before = (0..positions.len())
                .take_while(|&at| !has_fixed && positions.steps.get(at) < changes.steps.get(row))
                .count();
            if before > 0 {
                self.take(positions.slice(0, before), context)?;
                positions = positions.without_first(before);
            }
            if let Err(problem) = self.fences().apply(&changes, row, slot, stored, context) {
                let name = excerpt(
                    to_string(&changes.columns[ID].value(row), &self.fences().declared.schema[ID].ty).as_bytes(),
                );
                context.reject(&changes, row, Fault::new("bad fence", format_args!("{name}: {problem}")));
            }
        }
        if positions.is_empty() { Ok(()) } else { self.take(positions, context) }
    }
}

impl Fences {
    /// `wanted` says which of the fields that are passed on are read.
    pub fn new(declared: &Declared, wanted: &[bool]) -> Self {
        let (key, store) = (
            Key::new(&declared.schema, &[&[ID]]),
            RowStore::new(&declared.schema, &[&[false; ID][..], wanted].concat()),
        );
        Self { declared: declared.clone(), key, ids: SlotTable::default(), store, index: Index::default(), arrivals: 0 }
    }

    /// The slot of each change's id, and where its fields are stored.
    fn admit(&mut self, changes: &Batch) -> (Vec<u32>, Vec<u32>) {
        if changes.is_empty() {
            return Default::default();
        }
        self.ids.sweep(|slot| self.index.get(slot).is_none());
        (self.ids.slots(&self.key.of(changes)), self.store.append(&changes.columns, changes.len()))
    }

    /// `None` if the row has no shape.
    fn shape(&self, changes: &Batch, row: usize) -> Result<Option<Shape>, String> {
        let number = |column: usize| {
            Some(changes.columns[column].value(row)).filter(|value| !value.is_null()).map(|value| value.double())
        };
        let text = changes.columns[SHAPE].value(row);
        let outline = match (text.text().trim(), number(X), number(Y)) {
            _ if changes.columns[ID].value(row).is_null() => return Err("it has no id".into()),
            ("", None, None) => return Ok(None),
            ("", x, y) => Outline::Point([x, y].map(|coordinate| coordinate.unwrap_or(f64::NAN))),
            (text, ..) => Outline::parse(text, &self.declared.separator)?,
        };
        Shape::new(&outline, number(RADIUS).or(self.declared.radius), &self.declared.rules).map(Some)
    }

    /// A broken fence leaves the one that it would have replaced.
    fn apply(
        &mut self,
        changes: &Batch,
        row: usize,
        slot: u32,
        stored: u32,
        context: &mut Context,
    ) -> Result<(), String> {
        let (op, serial) = (changes.change(row).op, self.index.get(slot).map(|old| old.serial));
        let keeps_id = || changes.columns[ID].value(row) == changes.columns[ID].value(row + 1);
        let shape = match op {
            op if op.adds() => self.shape(changes, row).and_then(|shape| match (shape, serial) {
                (None, None) => Err("it has no shape".into()),
                (shape, _) => Ok(Some(shape)),
            }),
            Op::Old if keeps_id() => Ok(None),
            op => Ok(op.removes().then_some(None)),
        };
        let Ok(Some(shape)) = shape else {
            self.store.release(&[stored]);
            return shape.map(drop);
        };
        context.note(
            "fences replaced by a later one of the same id",
            (op == Op::Insert && serial.is_some() && shape.is_some()).into(),
        );
        self.arrivals += 1;
        let new = shape.map(|shape| Fence { shape, serial: serial.unwrap_or(self.arrivals) });
        grow(&mut self.index.rows, slot as usize + 1, NONE);
        let old = std::mem::replace(&mut self.index.rows[slot as usize], stored);
        self.store.release(&Vec::from_iter(serial.map(|_| old).into_iter().chain(new.is_none().then_some(stored))));
        self.index.replace(slot, new, &self.declared.rules);
        Ok(())
    }

    /// One of the fields that are passed on, for fences that are stored in `rows`.
    pub fn read(&self, field: usize, rows: &[u32]) -> Column {
        self.store.read(ID + field, rows)
    }

    pub fn values(&self, slot: u32) -> Vec<Value<'static>> {
        (ID..self.declared.schema.len())
            .map(|column| self.store.value(column, self.index.rows[slot as usize]).into_owned())
            .collect()
    }

    pub fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.ids, &mut self.store, &mut self.index, &mut self.arrivals]
    }

    pub fn bytes(&self) -> usize {
        self.ids.bytes() + self.store.bytes() + self.index.bytes()
    }
}
