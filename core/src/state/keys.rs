use millrace_kernels::keys::{self, KeyPart, KeyTable};
use millrace_kernels::{Bits, map};
use serde::{Deserialize, Serialize};

use crate::{Batch, Column, Schema, Type};

/// Which columns of a stream make a key.
#[derive(Clone, Default)]
pub struct Key(Vec<(usize, bool)>);

impl Key {
    pub fn new(schema: &Schema, columns: &[&[usize]]) -> Self {
        Self(columns.concat().into_iter().map(|column| (column, schema[column].ty == Type::Double)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, batch: &Batch) -> KeyColumns {
        let rows = batch.len();
        let column = |&(index, is_double): &(usize, bool)| match &batch.columns[index] {
            // Zero has two spellings, and NaN many.
            column if is_double => {
                let canonical = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
                Column::from_doubles(map::unary(bytemuck::cast_slice(&column.words(rows)), canonical))
                    .with_validity(column.validity(rows))
            }
            column => column.packed(),
        };
        KeyColumns { columns: self.0.iter().map(column).collect(), rows }
    }
}

/// The key of each row of a batch.
pub struct KeyColumns {
    columns: Vec<Column>,
    rows: usize,
}

impl KeyColumns {
    fn parts(&self) -> Vec<KeyPart<'_>> {
        self.columns.iter().map(Column::key_part).collect()
    }

    /// The rows with no null in their key, leaving out the first `skipped` columns; `None` for all rows.
    pub fn complete(&self, skipped: usize) -> Option<Bits> {
        Column::joint_validity(&self.columns[skipped..], self.rows)
    }

    /// One row's key, as [`SlotTable::slots_in_partition`] takes it.
    pub fn encoded(&self, row: usize) -> Vec<u8> {
        let mut encoded = Vec::new();
        keys::encode(&self.parts(), row, &mut encoded);
        encoded
    }
}

/// Gives each key a dense slot number, by which its state is found. See [`KeyTable`].
#[derive(Default, Serialize, Deserialize)]
pub struct SlotTable(KeyTable);

impl SlotTable {
    pub fn slots(&mut self, keys: &KeyColumns) -> Vec<u32> {
        self.0.slots(&keys.parts(), keys.rows)
    }

    pub fn find(&self, keys: &KeyColumns) -> Vec<u32> {
        self.0.find(&keys.parts(), keys.rows)
    }

    pub fn slot_count(&self) -> usize {
        self.0.slot_count()
    }

    pub fn sweep(&mut self, is_dead: impl FnMut(u32) -> bool) {
        self.0.sweep(is_dead);
    }

    /// A partition's columns come first in every key.
    pub fn slots_in_partition(&self, partition: &[u8]) -> Vec<u32> {
        self.0.slots_with_prefix(partition)
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
