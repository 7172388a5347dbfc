//! Resolves each change against the row that its key has.

use millrace_kernels::NONE;
use serde::{Deserialize, Serialize};

use super::retaining::Retaining;
use super::rule::Arrival;
use super::{Keyed, Resolution};
use crate::runtime::Context;
use crate::state::{SlotTable, grow};
use crate::{Batch, Change, Fault, Flag, Op, text};

/// In a keyed window an entry is the slot of a key, so that an update keeps its place.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    pub slots: SlotTable,
    pub row_of_slot: Vec<u32>,
    /// When each present key came, by which contents are listed.
    arrival_of_slot: Vec<u64>,
    arrivals: u64,
}

impl Index {
    pub fn slots_of(&mut self, keys: &crate::state::KeyColumns) -> Vec<u32> {
        self.slots.sweep(|slot| self.row_of_slot[slot as usize] == NONE);
        let slots = self.slots.slots(keys);
        grow(&mut self.row_of_slot, self.slots.slot_count(), NONE);
        grow(&mut self.arrival_of_slot, self.slots.slot_count(), 0);
        slots
    }

    pub fn rows_by_arrival(&self) -> Vec<u32> {
        let mut rows: Vec<_> =
            self.arrival_of_slot.iter().zip(&self.row_of_slot).filter(|(_, row)| **row != NONE).collect();
        rows.sort_unstable();
        rows.into_iter().map(|(_, &row)| row).collect()
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes() + self.row_of_slot.len() * 12
    }
}

impl Retaining {
    /// `stored` is where the arriving row has been put, and `slots` has the key of every row of the batch.
    pub(super) fn resolve(
        &mut self,
        key: &Keyed,
        batch: &Batch,
        slots: &[u32],
        arrival: Arrival,
        stored: u32,
        context: &mut Context,
    ) {
        let Arrival { row, entry: slot, .. } = arrival;
        let Change { op, flag } = batch.change(row);
        let op = match op {
            Op::Old if slots[row + 1] == slot => return self.released.push(stored),
            Op::Old => Op::Delete,
            Op::New if slots[row - 1] != slot => Op::Insert,
            op => op,
        };
        let passed_on = |op| Change { op, flag: if flag == Flag::Partial { Flag::Normal } else { flag } };
        let present = self.index.row_of_slot[slot as usize];
        let is_owner =
            || key.owner.iter().all(|&column| self.store.value(column, present) == self.store.value(column, stored));
        let is_present = present != NONE;
        let problem = match (op, key.resolution) {
            (Op::Delete, Resolution::Strict) | (Op::Update | Op::New, Resolution::Strict) if !is_present => {
                Some(("absent key", "is not present"))
            }
            (Op::Delete | Op::SafeDelete, _) => {
                if is_present && is_owner() {
                    self.rules.iter_mut().for_each(|rule| _ = rule.forget(slot));
                    self.delete(slot, passed_on(Op::Delete), row as u32);
                }
                return self.released.push(stored);
            }
            (Op::Insert, Resolution::Strict | Resolution::Follow) if is_present => {
                Some(("duplicate key", "is already present"))
            }
            _ if is_present && !is_owner() => Some(("duplicate key", "belongs to another row")),
            _ => None,
        };
        if let Some((reason, problem)) = problem {
            let shown = |&column: &usize| text::to_string(&batch.columns[column].value(row), &self.schema[column].ty);
            let values = text::excerpt(key.columns.iter().map(shown).collect::<Vec<_>>().join(", ").as_bytes());
            context.reject(
                batch,
                row,
                Fault::new(reason, format_args!("cannot {} {values}, which {problem}", op.name())),
            );
            return self.released.push(stored);
        }

        if is_present && (op, key.resolution) != (Op::Insert, Resolution::Unchecked) {
            if flag == Flag::Partial {
                self.store.fill_nulls(stored, present);
            }
            self.index.row_of_slot[slot as usize] = stored;
            self.released.push(present);
            self.emit(present, passed_on(Op::Old), row as u32);
            self.emit(stored, passed_on(Op::New), row as u32);
            for index in 0..self.rules.len() {
                self.rules[index].follow(arrival, &mut self.evicted);
            }
            return self.delete_evicted(row as u32);
        }
        if is_present {
            self.rules.iter_mut().for_each(|rule| _ = rule.forget(slot));
            self.released.push(present);
        }
        self.index.arrivals += 1;
        self.index.arrival_of_slot[slot as usize] = self.index.arrivals;
        self.index.row_of_slot[slot as usize] = stored;
        if !self.insert(arrival, stored, passed_on(Op::Insert), context.horizon.start) {
            self.index.row_of_slot[slot as usize] = NONE;
        }
    }
}
