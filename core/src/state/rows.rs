use std::collections::VecDeque;

use millrace_kernels::{Bits, NONE, compact, scan};
use serde::{Deserialize, Serialize};

use super::{grow, strings::Strings};
use crate::{Column, Schema, Value};

#[derive(Serialize, Deserialize)]
enum Cells {
    Unread,
    /// `nulls` is empty while there is none.
    Words {
        values: Vec<i64>,
        nulls: Vec<bool>,
    },
    Strings(Strings),
}

/// Rows by number, column by column. Strings are copied, so state never pins an input buffer; frames are shared.
#[derive(Serialize, Deserialize)]
pub struct RowStore {
    columns: Vec<Cells>,
    /// Reused oldest first, which keeps the rows of a sliding window next to each other in memory.
    free: VecDeque<u32>,
    capacity: u32,
}

impl RowStore {
    /// Only the `kept` columns are stored; the others read as null.
    pub fn new(schema: &Schema, kept: &[bool]) -> Self {
        let cells = |(ty, &kept): (&crate::Type, &bool)| match kept {
            false => Cells::Unread,
            true if ty.is_word() => Cells::Words { values: Vec::new(), nulls: Vec::new() },
            true => Cells::Strings(Strings::default()),
        };
        Self { columns: schema.types().zip(kept).map(cells).collect(), free: VecDeque::new(), capacity: 0 }
    }

    /// One more than the highest row number so far.
    pub fn capacity(&self) -> usize {
        self.capacity as usize
    }

    /// Stores `count` rows, and gives their numbers.
    pub fn append(&mut self, columns: &[Column], count: usize) -> Vec<u32> {
        let reused = count.min(self.free.len());
        let mut rows = Vec::with_capacity(count);
        let (front, back) = self.free.as_slices();
        rows.extend_from_slice(&front[..reused.min(front.len())]);
        rows.extend_from_slice(&back[..reused - rows.len()]);
        self.free.drain(..reused);
        rows.extend(self.capacity..self.capacity + (count - reused) as u32);
        self.write(&rows, columns, self.capacity() + count - reused);
        rows
    }

    /// Stores rows under numbers below `capacity` that the caller chooses, such as slots.
    pub fn write(&mut self, rows: &[u32], columns: &[Column], capacity: usize) {
        self.capacity = capacity as u32;
        for (cells, column) in self.columns.iter_mut().zip(columns) {
            match cells {
                Cells::Unread => {}
                Cells::Words { values, nulls } => {
                    grow(values, capacity, 0);
                    rows.iter().zip(&*column.words(rows.len())).for_each(|(&row, &word)| values[row as usize] = word);
                    let valid = column.validity(rows.len());
                    if valid.is_some() || !nulls.is_empty() {
                        grow(nulls, capacity, false);
                        for (at, &row) in rows.iter().enumerate() {
                            nulls[row as usize] = valid.as_ref().is_some_and(|valid| !valid.get(at));
                        }
                    }
                }
                Cells::Strings(strings) => {
                    strings.grow(capacity);
                    strings.write(rows, column);
                }
            }
        }
    }

    /// Puts each of `incoming` in its row in turn, and gives what each replaced. A row starts out null.
    pub fn exchange(&mut self, column: usize, rows: &[u32], incoming: &Column, capacity: usize) -> Column {
        self.capacity = capacity as u32;
        match &mut self.columns[column] {
            Cells::Unread => Column::Null,
            Cells::Words { values, nulls } => {
                let (words, valid) = (incoming.words(rows.len()), incoming.validity(rows.len()));
                if values.len() < capacity || valid.is_some() {
                    grow(nulls, values.len(), false);
                    grow(nulls, capacity, true);
                }
                grow(values, capacity, 0);
                let replaced = Column::from_words(compact::exchange(values, rows, &words));
                if nulls.is_empty() {
                    return replaced;
                }
                let is_null: Vec<bool> =
                    (0..rows.len()).map(|at| valid.as_ref().is_some_and(|valid| !valid.get(at))).collect();
                let was_null = compact::exchange(nulls, rows, &is_null);
                // The search costs no more than this batch has.
                if nulls.len() <= 32 * rows.len() && !scan::has_any(nulls, |is_null| is_null) {
                    nulls.clear();
                }
                replaced.with_validity(Some(Bits::from_flags(&was_null).inverted()))
            }
            Cells::Strings(strings) => {
                strings.grow(capacity);
                strings.exchange(rows, incoming)
            }
        }
    }

    pub fn release(&mut self, rows: &[u32]) {
        self.free.extend(rows);
        for cells in &mut self.columns {
            if let Cells::Strings(strings) = cells {
                strings.release(rows);
            }
        }
    }

    /// [`NONE`] gives null.
    pub fn read(&self, column: usize, rows: &[u32]) -> Column {
        match &self.columns[column] {
            Cells::Unread => Column::Null,
            Cells::Words { values, nulls } => {
                let has_nulls = !nulls.is_empty() || compact::has_none(rows);
                let is_valid = |at: usize| (rows[at] != NONE) & !*nulls.get(rows[at] as usize).unwrap_or(&false);
                Column::from_words(compact::gather(values, rows))
                    .with_validity(has_nulls.then(|| Bits::from_fn(rows.len(), is_valid)))
            }
            Cells::Strings(strings) => strings.read(rows),
        }
    }

    pub fn value(&self, column: usize, row: u32) -> Value<'_> {
        let row = row as usize;
        match &self.columns[column] {
            Cells::Unread => Value::Null,
            Cells::Words { values, nulls } => values.get(row).copied().filter(|_| nulls.get(row) != Some(&true)).into(),
            Cells::Strings(strings) => strings.value(row),
        }
    }

    /// Gives each null of `row` the value that `source` has there.
    pub fn fill_nulls(&mut self, row: u32, source: u32) {
        let (row, source) = (row as usize, source as usize);
        for cells in &mut self.columns {
            match cells {
                Cells::Words { values, nulls } if nulls.get(row) == Some(&true) => {
                    (values[row], nulls[row]) = (values[source], nulls[source]);
                }
                Cells::Strings(strings) => strings.fill_null(row, source),
                _ => {}
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let of_column = |cells: &Cells| match cells {
            Cells::Unread => 0,
            Cells::Words { values, nulls } => size_of_val(&**values) + nulls.len(),
            Cells::Strings(strings) => strings.bytes(),
        };
        self.columns.iter().map(of_column).sum::<usize>() + self.free.len() * 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Type, state::State};

    #[test]
    fn a_stored_frame_is_shared_and_can_be_saved() {
        let frames = Column::shared([Value::Bytes(vec![7; 100].into()), Value::Null]);
        let mut store = RowStore::new(&Schema::from([("image", Type::Blob)]), &[true]);
        let rows = store.append(std::slice::from_ref(&frames), 2);
        let read = store.read(0, &[rows[1], rows[0], NONE]);
        assert_eq!(read.value(1).bytes().as_ptr(), frames.value(0).bytes().as_ptr());
        assert!(read.value(0).is_null() && read.value(2).is_null());

        let saved = store.save().unwrap();
        store.release(&rows);
        assert!(store.bytes() < 100);
        store.restore(&saved).unwrap();
        assert_eq!(store.value(0, rows[0]).bytes(), [7; 100]);
    }
}
