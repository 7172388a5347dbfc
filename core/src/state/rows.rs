use std::collections::VecDeque;

use millrace_kernels::{Bits, NONE, compact};
use serde::{Deserialize, Serialize};

use super::grow;
use crate::data::ColumnBuilder;
use crate::{Column, Schema, Value};

/// A short string, with its length or one of these marks in the last byte.
type Cell = [u8; 16];
const LONG: u8 = 254;
const NULL: u8 = 255;
const NULL_CELL: Cell = [NULL; 16];

#[derive(Serialize, Deserialize)]
enum Cells {
    Unread,
    /// `nulls` is empty until there is one.
    Words {
        values: Vec<i64>,
        nulls: Vec<bool>,
    },
    /// `long` is empty until there is one.
    Strings {
        cells: Vec<Cell>,
        long: Vec<Box<[u8]>>,
    },
}

/// Rows by number, column by column. Strings are copied, so state never pins an input buffer.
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
            true => Cells::Strings { cells: Vec::new(), long: Vec::new() },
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
                Cells::Strings { cells, long } => {
                    grow(cells, capacity, NULL_CELL);
                    write_strings(cells, long, rows, column);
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
                grow(values, capacity, 0);
                grow(nulls, capacity, true);
                let (words, valid) = (incoming.words(rows.len()), incoming.validity(rows.len()));
                let replaced =
                    rows.iter().zip(&*words).map(|(&row, &word)| std::mem::replace(&mut values[row as usize], word));
                let was_valid = |at: usize| {
                    !std::mem::replace(
                        &mut nulls[rows[at] as usize],
                        valid.as_ref().is_some_and(|valid| !valid.get(at)),
                    )
                };
                Column::from_words(replaced.collect()).with_validity(Some(Bits::from_fn(rows.len(), was_valid)))
            }
            Cells::Strings { cells, long } => {
                grow(cells, capacity, NULL_CELL);
                let mut replaced = ColumnBuilder::new(&crate::Type::Blob, rows.len());
                for (at, &row) in rows.iter().enumerate() {
                    replaced.push(&string_at(cells, long, row as usize));
                    put_string(cells, long, row as usize, &incoming.value(at));
                }
                replaced.finish()
            }
        }
    }

    pub fn release(&mut self, rows: &[u32]) {
        self.free.extend(rows);
        for cells in &mut self.columns {
            if let Cells::Strings { long, .. } = cells
                && !long.is_empty()
            {
                rows.iter().for_each(|&row| _ = long.get_mut(row as usize).map(std::mem::take));
            }
        }
    }

    /// [`NONE`] gives null.
    pub fn read(&self, column: usize, rows: &[u32]) -> Column {
        match &self.columns[column] {
            Cells::Unread => Column::Null,
            Cells::Words { values, nulls } => {
                let has_nulls = !nulls.is_empty() || rows.contains(&NONE);
                let is_valid = |at: usize| (rows[at] != NONE) & !*nulls.get(rows[at] as usize).unwrap_or(&false);
                Column::from_words(compact::gather(values, rows))
                    .with_validity(has_nulls.then(|| Bits::from_fn(rows.len(), is_valid)))
            }
            Cells::Strings { cells, long } => read_strings(cells, long, rows),
        }
    }

    pub fn value(&self, column: usize, row: u32) -> Value<'_> {
        let row = row as usize;
        match &self.columns[column] {
            Cells::Unread => Value::Null,
            Cells::Words { values, nulls } => values.get(row).copied().filter(|_| nulls.get(row) != Some(&true)).into(),
            Cells::Strings { cells, long } => string_at(cells, long, row),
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
                Cells::Strings { cells, long } if cells[row][15] == NULL => {
                    cells[row] = cells[source];
                    if cells[row][15] == LONG {
                        grow(long, cells.len(), Box::default());
                        long[row] = long[source].clone();
                    }
                }
                _ => {}
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let of_column = |cells: &Cells| match cells {
            Cells::Unread => 0,
            Cells::Words { values, nulls } => size_of_val(&**values) + nulls.len(),
            Cells::Strings { cells, long } => {
                size_of_val(&**cells) + size_of_val(&**long) + long.iter().map(|text| text.len()).sum::<usize>()
            }
        };
        self.columns.iter().map(of_column).sum::<usize>() + self.free.len() * 4
    }
}

fn string_at<'a>(cells: &'a [Cell], long: &'a [Box<[u8]>], row: usize) -> Value<'a> {
    match cells.get(row).unwrap_or(&NULL_CELL) {
        [.., NULL] => Value::Null,
        [.., LONG] => long[row][..].into(),
        [text @ .., len] => text[..*len as usize].into(),
    }
}

fn put_string(cells: &mut [Cell], long: &mut Vec<Box<[u8]>>, row: usize, value: &Value) {
    let text = value.bytes();
    if text.len() >= size_of::<Cell>() {
        grow(long, cells.len(), Box::default());
        (long[row], cells[row][15]) = (text.into(), LONG);
    } else {
        cells[row][..text.len()].copy_from_slice(text);
        cells[row][15] = if value.is_null() { NULL } else { text.len() as u8 };
    }
}

fn write_strings(cells: &mut [Cell], long: &mut Vec<Box<[u8]>>, rows: &[u32], column: &Column) {
    if let Column::Shared { .. } = column {
        rows.iter().enumerate().for_each(|(at, &row)| put_string(cells, long, row as usize, &column.value(at)));
    } else if let Column::Strings { offsets, data, .. } = column {
        let data: &[u8] = data;
        for (&row, ends) in rows.iter().zip(offsets.windows(2)) {
            let (row, start, len) = (row as usize, ends[0] as usize, (ends[1] - ends[0]) as usize);
            match data[start..].first_chunk() {
                Some(wide) if len < size_of::<Cell>() => (cells[row], cells[row][15]) = (*wide, len as u8),
                _ => put_string(cells, long, row, &data[start..start + len].into()),
            }
        }
    }
    if let Some(valid) = column.validity(rows.len()) {
        compact::indices(&valid.inverted()).iter().for_each(|&at| cells[rows[at as usize] as usize] = NULL_CELL);
    }
}

fn read_strings(cells: &[Cell], long: &[Box<[u8]>], rows: &[u32]) -> Column {
    let cell = |row: u32| cells.get(row as usize).unwrap_or(&NULL_CELL);
    let (mut offsets, mut data) = (vec![0; rows.len() + 1], vec![0; rows.len() * size_of::<Cell>()]);
    let (mut end, mut has_nulls) = (0, false);
    for (offset, &row) in offsets[1..].iter_mut().zip(rows) {
        match cell(row) {
            [.., NULL] => has_nulls = true,
            [.., LONG] => {
                let text = &long[row as usize];
                data.resize(data.len() + text.len(), 0);
                data[end..end + text.len()].copy_from_slice(text);
                end += text.len();
            }
            cell => {
                data[end..end + size_of::<Cell>()].copy_from_slice(cell);
                end += cell[15] as usize;
            }
        }
        *offset = end as i64;
    }
    data.truncate(end);
    Column::from_strings(offsets, data)
        .with_validity(has_nulls.then(|| Bits::from_fn(rows.len(), |at| cell(rows[at])[15] != NULL)))
}
