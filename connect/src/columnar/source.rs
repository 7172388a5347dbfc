use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use millrace_core::data::arrow::{check_readable, conform, is_lossless, natural_column, natural_type};
use millrace_core::io::{Deferred, Poll, Reading, Records, Source};
use millrace_core::text::Spelling;
use millrace_core::{Column, Error, Failures, Result, Type};

use super::stored::StoredColumn;
use crate::names::{Matching, match_columns, parse_op};

/// One column of a record batch.
#[derive(Clone)]
pub enum Values {
    Decoded(ArrayRef),
    Stored(Arc<StoredColumn>),
}

impl Values {
    fn read(
        &self,
        start: usize,
        rows: usize,
        ty: &Type,
        spelling: &Spelling,
        failures: &mut Failures,
    ) -> Result<Column> {
        let (column, data_type) = match self {
            Self::Decoded(array) => (natural_column(&array.slice(start, rows), failures)?, array.data_type()),
            Self::Stored(stored) => (stored.read(start, rows, failures)?, &stored.data_type),
        };
        Ok(conform(column, rows, &natural_type(data_type)?, ty, spelling, failures))
    }
}

pub struct Block {
    pub columns: Vec<Values>,
    pub rows: usize,
}

impl From<RecordBatch> for Block {
    fn from(batch: RecordBatch) -> Self {
        Self { columns: batch.columns().iter().cloned().map(Values::Decoded).collect(), rows: batch.num_rows() }
    }
}

type Batches = Box<dyn Iterator<Item = Result<Block>> + Send>;

pub enum Progress {
    Unknown,
    Rows { rows: f64, bytes: f64 },
    Bytes { read: Arc<AtomicU64>, length: f64 },
}

/// Events from Arrow record batches, whose columns are matched with fields by name.
pub struct ArrowSource {
    batches: Batches,
    reading: Reading,
    matching: Matching,
    /// For each field, whether its column converts without fail.
    is_lossless: Vec<bool>,
    /// A batch, and how many of its rows have been given.
    current: Option<(Block, usize)>,
    rows: usize,
    progress: Progress,
}

/// The Arrow and Parquet libraries panic on some damaged files.
pub fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Error::new("the file is damaged")))
}

impl ArrowSource {
    pub fn new(
        schema: &arrow_schema::Schema,
        batches: impl Iterator<Item = RecordBatch> + Send + 'static,
        reading: &Reading,
    ) -> Result<Self> {
        Self::projected(schema, reading, Progress::Unknown, |columns| {
            Ok(Box::new(batches.map(move |batch| Ok(batch.project(&columns)?.into()))))
        })
    }

    /// `open` is told which columns to read, in ascending order.
    pub(super) fn projected(
        schema: &arrow_schema::Schema,
        reading: &Reading,
        progress: Progress,
        open: impl FnOnce(Vec<usize>) -> Result<Batches>,
    ) -> Result<Self> {
        let names = reading.columns.clone().filter(|names| names.len() == schema.fields().len());
        let mut matching = match_columns(
            reading,
            &names.unwrap_or_else(|| schema.fields().iter().map(|field| field.name().clone()).collect()),
        )?;
        let mut lossless = Vec::new();
        for ((field, column), &is_needed) in reading.schema.iter().zip(&mut matching.columns).zip(&reading.needed) {
            let data_type = column.map(|column| schema.field(column).data_type());
            data_type
                .map_or(Ok(()), |data_type| check_readable(data_type, &field.ty))
                .map_err(|error| error.within(format_args!("`{}`", field.name)))?;
            let is_lossless = *lossless.push_mut(data_type.is_some_and(|data_type| is_lossless(data_type, &field.ty)));
            column.take_if(|_| is_lossless && !is_needed);
        }
        let mut read: Vec<usize> = matching.columns.iter().flatten().chain(&matching.op).copied().collect();
        read.sort_unstable();
        read.dedup();
        for column in matching.columns.iter_mut().flatten().chain(&mut matching.op) {
            *column = read.partition_point(|other| other < column);
        }
        Ok(Self {
            batches: open(read)?,
            reading: reading.clone(),
            matching,
            is_lossless: lossless,
            current: None,
            rows: 0,
            progress,
        })
    }

    fn records(&self, batch: &Block, start: usize, rows: usize) -> Result<Records> {
        let (mut columns, mut deferred, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (field, column)) in self.reading.schema.iter().zip(&self.matching.columns).enumerate() {
            columns.push(Column::Null);
            let Some(values) = column.map(|column| &batch.columns[column]) else { continue };
            if self.is_lossless[index] {
                let (values, ty) = (values.clone(), field.ty.clone());
                let read = Box::new(move || values.read(start, rows, &ty, &Spelling::default(), &mut Vec::new()));
                deferred.push(Deferred { column: index, read });
            } else {
                let mut misfits = Vec::new();
                columns[index] = values.read(start, rows, &field.ty, &self.reading.spelling, &mut misfits)?;
                failures.extend(misfits.into_iter().map(|(row, fault)| (row, fault.within(&field.name))));
            }
        }
        let mut changes = Vec::new();
        if let Some(column) = self.matching.op {
            let ops = batch.columns[column].read(start, rows, &Type::Text, &self.reading.spelling, &mut failures)?;
            let change = |row: usize| {
                parse_op(ops.value(row).bytes()).map_err(|fault| failures.push((row as u32, fault))).unwrap_or_default()
            };
            changes.extend((0..rows).map(change));
        }
        let first = self.rows as i64 + 1;
        let mut records = Records { deferred, ..Records::consecutive(columns, changes, first, rows) };
        if !failures.is_empty() {
            records.convert_deferred()?;
            records.set_aside(failures, |_| None);
        }
        Ok(records)
    }
}

/// Long arrays would take a batch out of the cache. Signals are filtered side by side, so it keeps a row for several.
fn rows_that_fit(batch: &Block) -> usize {
    const ITEMS: usize = 32 * 1024;
    const LEAST_ROWS: usize = 16;
    let items = |column: &ArrayRef| match column.data_type() {
        DataType::List(_) => column.as_list::<i32>().offsets().lengths().next().unwrap_or(0),
        DataType::LargeList(_) => column.as_list::<i64>().offsets().lengths().next().unwrap_or(0),
        DataType::FixedSizeList(_, len) => *len as usize,
        _ => 0,
    };
    let items = |values: &Values| if let Values::Decoded(array) = values { items(array) } else { 0 };
    ITEMS.checked_div(batch.columns.iter().map(items).sum()).map_or(usize::MAX, |rows| rows.max(LEAST_ROWS))
}

impl Source for ArrowSource {
    fn poll(&mut self, rows: usize) -> Result<Poll> {
        let (batch, start) = match self.current.take() {
            Some(current) => current,
            None => match guarded(|| self.batches.next().transpose())? {
                Some(batch) => (batch, 0),
                None => return Ok(Poll::End),
            },
        };
        let rows = rows.min(batch.rows - start).min(rows_that_fit(&batch));
        let records = self.records(&batch, start, rows)?;
        self.rows += rows;
        self.current = (start + rows < batch.rows).then_some((batch, start + rows));
        Ok(Poll::Records(records))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        match &self.progress {
            Progress::Unknown => None,
            Progress::Rows { rows, bytes } => Some((self.rows as f64 / rows.max(1.0) * bytes, *bytes)),
            Progress::Bytes { read, length } => Some((read.load(Ordering::Relaxed) as f64, *length)),
        }
    }
}
