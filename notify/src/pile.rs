//! The first few and the newest of the rows that wait under one key.

use millrace_core::{Batch, Value};
use serde::{Deserialize, Serialize};

/// A row's cells, and then the time of its step.
pub type Row = Vec<Value<'static>>;

pub fn row_of(batch: &Batch, row: usize) -> Row {
    let mut cells = batch.cells(row);
    cells.push(batch.steps.times.get(row).into());
    cells
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pile {
    first: Vec<Row>,
    newest: Option<Row>,
    /// A newer row of the current batch. In a storm only the last of each batch is copied.
    #[serde(skip)]
    uncopied: Option<u32>,
}

impl Pile {
    /// Whether a further row would only take the newest's place.
    #[inline]
    pub fn is_full(&self, room: usize) -> bool {
        self.first.len() + 1 >= room
    }

    /// It keeps `room` rows. True if it must now be [settled](Self::settle) before the batch goes.
    #[inline]
    pub fn add(&mut self, batch: &Batch, row: usize, room: usize) -> bool {
        if !self.is_full(room) {
            self.first.push(row_of(batch, row));
            return false;
        }
        self.uncopied.replace(row as u32).is_none()
    }

    pub fn settle(&mut self, batch: &Batch) {
        if let Some(row) = self.uncopied.take() {
            self.newest = Some(row_of(batch, row as usize));
        }
    }

    pub fn take(&mut self, batch: &Batch) -> Vec<Row> {
        self.settle(batch);
        self.first.drain(..).chain(self.newest.take()).collect()
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.first.iter().chain(&self.newest).flatten().map(Value::size).sum::<usize>()
    }
}
