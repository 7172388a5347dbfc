use arrow_buffer::Buffer;
use millrace_kernels::{Bits, compact};
use serde::{Deserialize, Serialize};

use super::grow;
use crate::{Column, Value};

/// A short string, with its length or one of these marks in the last byte.
type Cell = [u8; 16];
const SHARED: u8 = 253;
const LONG: u8 = 254;
const NULL: u8 = 255;
const NULL_CELL: Cell = [NULL; 16];

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<u8>", into = "Vec<u8>")]
struct Blob(Buffer);

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Buffer::from_vec(bytes))
    }
}

impl From<Blob> for Vec<u8> {
    fn from(blob: Blob) -> Self {
        blob.0.to_vec()
    }
}

/// One column of byte strings, by row number.
#[derive(Default, Serialize, Deserialize)]
pub struct Strings {
    cells: Vec<Cell>,
    /// This and the next are empty until there is one.
    long: Vec<Box<[u8]>>,
    shared: Vec<Option<Blob>>,
}

impl Strings {
    pub fn grow(&mut self, capacity: usize) {
        grow(&mut self.cells, capacity, NULL_CELL);
    }

    pub fn value(&self, row: usize) -> Value<'_> {
        match self.cells.get(row).unwrap_or(&NULL_CELL) {
            [.., NULL] => Value::Null,
            [.., LONG] => self.long[row][..].into(),
            [.., SHARED] => self.shared[row].as_ref().map_or(Value::Null, |blob| blob.0.as_slice().into()),
            [text @ .., len] => text[..*len as usize].into(),
        }
    }

    fn put(&mut self, row: usize, value: &Value) {
        let text = value.bytes();
        if text.len() >= size_of::<Cell>() {
            grow(&mut self.long, self.cells.len(), Box::default());
            (self.long[row], self.cells[row][15]) = (text.into(), LONG);
        } else {
            self.cells[row][..text.len()].copy_from_slice(text);
            self.cells[row][15] = if value.is_null() { NULL } else { text.len() as u8 };
        }
    }

    fn share(&mut self, row: usize, blob: Option<Buffer>) {
        grow(&mut self.shared, self.cells.len(), None);
        self.cells[row][15] = if blob.is_some() { SHARED } else { NULL };
        self.shared[row] = blob.map(Blob);
    }

    fn buffer(&self, row: usize) -> Option<Buffer> {
        match (self.cells.get(row)?, self.value(row)) {
            ([.., SHARED], _) => self.shared[row].clone().map(|blob| blob.0),
            (_, Value::Bytes(bytes)) => Some(Buffer::from(&*bytes)),
            _ => None,
        }
    }

    pub fn write(&mut self, rows: &[u32], column: &Column) {
        if let Column::Shared { .. } = column {
            rows.iter().enumerate().for_each(|(at, &row)| self.share(row as usize, column.buffer(at)));
            return;
        }
        if let Column::Strings { offsets, data, .. } = column {
            let data: &[u8] = data;
            for (&row, ends) in rows.iter().zip(offsets.windows(2)) {
                let (row, start, len) = (row as usize, ends[0] as usize, (ends[1] - ends[0]) as usize);
                match data[start..].first_chunk() {
                    Some(wide) if len < size_of::<Cell>() => {
                        (self.cells[row], self.cells[row][15]) = (*wide, len as u8)
                    }
                    _ => self.put(row, &data[start..start + len].into()),
                }
            }
        }
        if let Some(valid) = column.validity(rows.len()) {
            let nulls = compact::indices(&valid.inverted());
            nulls.iter().for_each(|&at| self.cells[rows[at as usize] as usize] = NULL_CELL);
        }
    }

    /// Puts each of `incoming` in its row in turn, and gives what each replaced.
    pub fn exchange(&mut self, rows: &[u32], incoming: &Column) -> Column {
        let rows = rows.iter().map(|&row| row as usize).enumerate();
        if matches!(incoming, Column::Shared { .. }) || !self.shared.is_empty() {
            let exchange = |(at, row)| {
                let replaced = self.buffer(row);
                self.share(row, incoming.buffer(at));
                replaced
            };
            return Column::of_buffers(rows.map(exchange).collect());
        }
        let mut replaced = crate::data::ColumnBuilder::new(&crate::Type::Blob, rows.len());
        for (at, row) in rows {
            replaced.push(&self.value(row));
            self.put(row, &incoming.value(at));
        }
        replaced.finish()
    }

    pub fn release(&mut self, rows: &[u32]) {
        if !self.long.is_empty() || !self.shared.is_empty() {
            for &row in rows {
                self.long.get_mut(row as usize).map(std::mem::take);
                self.shared.get_mut(row as usize).map(Option::take);
            }
        }
    }

    /// A row past the end gives null.
    pub fn read(&self, rows: &[u32]) -> Column {
        if !self.shared.is_empty() {
            return Column::of_buffers(rows.iter().map(|&row| self.buffer(row as usize)).collect());
        }
        let cell = |row: u32| self.cells.get(row as usize).unwrap_or(&NULL_CELL);
        let (mut offsets, mut data) = (vec![0; rows.len() + 1], vec![0; rows.len() * size_of::<Cell>()]);
        let (mut end, mut has_nulls) = (0, false);
        for (offset, &row) in offsets[1..].iter_mut().zip(rows) {
            match cell(row) {
                [.., NULL] => has_nulls = true,
                [.., LONG] => {
                    let text = &self.long[row as usize];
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

    pub fn fill_null(&mut self, row: usize, source: usize) {
        match (self.cells[row][15], self.cells[source][15]) {
            (NULL, SHARED) => self.share(row, self.buffer(source)),
            (NULL, _) => self.put(row, &self.value(source).into_owned()),
            _ => {}
        }
    }

    pub fn bytes(&self) -> usize {
        let long = self.long.iter().map(|text| size_of_val(text) + text.len());
        let shared = self.shared.iter().map(|blob| size_of_val(blob) + blob.as_ref().map_or(0, |blob| blob.0.len()));
        size_of_val(&*self.cells) + long.chain(shared).sum::<usize>()
    }
}
