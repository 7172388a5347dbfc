//! A record batch that is left in its file. A few rows of one column are read at a time, straight into the cache.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::make_array;
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Schema};
use millrace_core::data::arrow::natural_column;
use millrace_core::{Column, Error, Failures, Result};
use millrace_kernels::{Bits, map, reduce};

/// Adds to `bytes`, as far as their capacity at most, and gives how many it read.
#[cfg(unix)]
fn read_at(file: &File, start: u64, bytes: &mut Vec<u8>) -> std::io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| rustix::io::pread(file, rustix::buffer::spare_capacity(bytes), start))?)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, start: u64, bytes: &mut Vec<u8>) -> std::io::Result<usize> {
    use std::io::{Read, Seek, SeekFrom};
    file.seek(SeekFrom::Start(start))?;
    file.take((bytes.capacity() - bytes.len()) as u64).read_to_end(bytes)
}

fn damaged() -> Error {
    Error::new("the file is damaged, or it has been cut short")
}

pub struct StoredColumn {
    file: Arc<File>,
    pub data_type: DataType,
    has_nulls: bool,
    /// Where its validity, its values or offsets, and its text are in the file.
    buffers: Vec<Range<u64>>,
}

/// `None` if the batch is compressed or plainly damaged, or has a column that is neither of a fixed width nor text.
pub fn columns(
    file: &Arc<File>,
    schema: &Schema,
    batch: arrow_ipc::RecordBatch,
    body: Range<u64>,
) -> Option<Vec<Arc<StoredColumn>>> {
    let (mut nodes, mut buffers) = (batch.nodes()?.iter(), batch.buffers()?.iter());
    let column = |field: &Arc<arrow_schema::Field>| {
        let count = match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 => 3,
            other => other.primitive_width().map(|_| 2)?,
        };
        let place = |_| {
            let buffer = buffers.next()?;
            let start = body.start.checked_add(buffer.offset().try_into().ok()?)?;
            Some(start..start.checked_add(buffer.length().try_into().ok()?).filter(|&end| end <= body.end)?)
        };
        let node = nodes.next().filter(|node| node.length() == batch.length())?;
        let (buffers, data_type) = ((0..count).map(place).collect::<Option<_>>()?, field.data_type().clone());
        let column = StoredColumn { file: file.clone(), data_type, has_nulls: node.null_count() != 0, buffers };
        let valid = column.validity(0, node.length().try_into().ok()?).ok()?;
        let nulls = valid.map_or(0, |valid| valid.len() - valid.count());
        (nulls as i64 == node.null_count()).then(|| Arc::new(column))
    };
    batch.compression().is_none().then(|| schema.fields().iter().map(column).collect())?
}

impl StoredColumn {
    fn bytes(&self, buffer: usize, start: u64, len: u64) -> Result<Buffer> {
        let whole = &self.buffers[buffer];
        if start.checked_add(len).is_none_or(|end| end > whole.end - whole.start) {
            return Err(damaged());
        }
        let mut bytes = Vec::with_capacity(len.try_into().map_err(Error::new)?);
        while (bytes.len() as u64) < len {
            if read_at(&self.file, whole.start + start + bytes.len() as u64, &mut bytes)? == 0 {
                return Err(damaged());
            }
        }
        Ok(Buffer::from_vec(bytes))
    }

    fn array(&self, data_type: DataType, start: u64, rows: usize) -> Result<arrow_array::ArrayRef> {
        let width = data_type.primitive_width().ok_or_else(damaged)? as u64;
        let values = self.bytes(1, start * width, rows as u64 * width)?;
        Ok(make_array(
            arrow_data::ArrayData::builder(data_type).len(rows).add_buffer(values).align_buffers(true).build()?,
        ))
    }

    fn strings(&self, start: u64, rows: usize) -> Result<Column> {
        let offset_type = if self.data_type == DataType::Utf8 { DataType::Int32 } else { DataType::Int64 };
        let stored = natural_column(&self.array(offset_type, start, rows + 1)?, &mut Vec::new())?;
        let stored = stored.words(rows + 1);
        let first = Some(stored[0]).filter(|&first| first >= 0 && reduce::is_ascending(&stored)).ok_or_else(damaged)?;
        let offsets = map::unary(&stored, move |offset| offset - first);
        let data = self.bytes(2, first as u64, offsets[rows] as u64)?;
        let is_whole = |text: &str| offsets.iter().all(|&offset| text.is_char_boundary(offset as usize));
        if !data.is_ascii() && !simdutf8::basic::from_utf8(&data).is_ok_and(is_whole) {
            return Err(Error::new("the file is damaged: a column of text is not UTF-8"));
        }
        Ok(Column::Strings { offsets: offsets.into(), data, valid: None })
    }

    fn validity(&self, start: usize, rows: usize) -> Result<Option<Bits>> {
        if !self.has_nulls {
            return Ok(None);
        }
        let bytes = self.bytes(0, start as u64 / 8, (start % 8 + rows).div_ceil(8) as u64)?;
        Ok(Some(Bits::from_words(bytes.bit_chunks(start % 8, rows).iter_padded().collect(), rows)))
    }

    /// As [`natural_column`] gives it.
    pub fn read(&self, start: usize, rows: usize, failures: &mut Failures) -> Result<Column> {
        let (valid, mut misfits) = (self.validity(start, rows)?, Vec::new());
        let column = match &self.data_type {
            DataType::Utf8 | DataType::LargeUtf8 => self.strings(start as u64, rows)?,
            other => natural_column(&self.array(other.clone(), start as u64, rows)?, &mut misfits)?,
        };
        failures
            .extend(misfits.into_iter().filter(|(row, _)| valid.as_ref().is_none_or(|valid| valid.get(*row as usize))));
        Ok(column.with_validity(valid))
    }
}
