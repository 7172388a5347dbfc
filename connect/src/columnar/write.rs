use std::io::Write;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_ipc::writer::FileWriter;
use arrow_schema::SchemaRef;
use millrace_core::data::arrow::{data_type, to_arrow};
use millrace_core::io::{Sink, Writing};
use millrace_core::registry::SinkResult;
use millrace_core::{Batch, Column, Error, Field, Op, Result, Schema, Type};
use millrace_kernels::compact;
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::names::OP;
use crate::output::{Out, has_op_column, is_shown};

/// Rows are gathered into record batches of about this size.
const BLOCK_BYTES: usize = 1 << 20;
/// A Parquet row group is held in memory until it is written.
const ROW_GROUP_BYTES: usize = 16 << 20;

enum Writer {
    Arrow(Box<FileWriter<Out>>),
    Parquet(Box<ArrowWriter<Out>>),
}

struct ColumnarSink {
    writer: Writer,
    schema: Schema,
    arrow_schema: SchemaRef,
    has_op: bool,
    /// Columns, with how many rows they have.
    pending: Vec<(Vec<Column>, usize)>,
    pending_bytes: usize,
}

fn from_parquet(error: ParquetError) -> Error {
    match error {
        ParquetError::External(error) => {
            error.downcast::<std::io::Error>().map_or_else(Error::new, |error| (*error).into())
        }
        error => Error::new(error),
    }
}

fn sink(writing: &Writing, open: impl FnOnce(SchemaRef) -> Result<Writer>) -> SinkResult {
    let has_op = has_op_column(writing);
    let schema: Schema = has_op
        .then(|| Field::new(OP, Type::Text))
        .into_iter()
        .chain(writing.streams[0].1.schema.iter().cloned())
        .collect();
    let fields: Vec<_> =
        schema.iter().map(|field| arrow_schema::Field::new(&field.name, data_type(&field.ty), true)).collect();
    let arrow_schema = Arc::new(arrow_schema::Schema::new(fields));
    Ok(Box::new(ColumnarSink {
        writer: open(arrow_schema.clone())?,
        schema,
        arrow_schema,
        has_op,
        pending: Vec::new(),
        pending_bytes: 0,
    }))
}

pub fn write_arrow(out: Out, writing: &Writing) -> SinkResult {
    sink(writing, |schema| Ok(Writer::Arrow(FileWriter::try_new(out, &schema)?.into())))
}

pub fn write_parquet(out: Out, writing: &Writing) -> SinkResult {
    let properties = WriterProperties::builder().set_compression(parquet::basic::Compression::SNAPPY).build();
    sink(writing, |schema| {
        Ok(Writer::Parquet(ArrowWriter::try_new(out, schema, Some(properties)).map_err(from_parquet)?.into()))
    })
}

fn op_names(batch: &Batch) -> Column {
    const SHOWN: [Op; 7] = [Op::Insert, Op::Delete, Op::Old, Op::New, Op::Update, Op::Upsert, Op::SafeDelete];
    debug_assert!(SHOWN.iter().enumerate().all(|(place, &op)| op as usize == place));
    let names = Column::from_values(&Type::Text, SHOWN.map(|op| op.name().into()));
    names.take(&(0..batch.len()).map(|row| batch.change(row).op as u32).collect::<Vec<_>>())
}

impl ColumnarSink {
    fn write_pending(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let pending = std::mem::take(&mut self.pending);
        let rows = pending.iter().map(|(_, rows)| rows).sum();
        self.pending_bytes = 0;
        let array = |(at, ty): (usize, &Type)| {
            to_arrow(
                &Column::concat(&pending.iter().map(|(columns, rows)| (&columns[at], *rows)).collect::<Vec<_>>()),
                ty,
                rows,
            )
        };
        let (arrays, options) =
            (self.schema.types().enumerate().map(array), RecordBatchOptions::new().with_row_count(Some(rows)));
        let batch =
            RecordBatch::try_new_with_options(self.arrow_schema.clone(), arrays.collect::<Result<_>>()?, &options)?;
        match &mut self.writer {
            Writer::Arrow(writer) => Ok(writer.write(&batch)?),
            Writer::Parquet(writer) => writer
                .write(&batch)
                .and_then(|()| if writer.memory_size() > ROW_GROUP_BYTES { writer.flush() } else { Ok(()) })
                .map_err(from_parquet),
        }
    }
}

impl Sink for ColumnarSink {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let mut batch = batches[0].clone();
        if let Some(shown) =
            batch.changes.is_some().then(|| batch.rows_where(|change| is_shown(change.op))).filter(|shown| !shown.all())
        {
            batch = batch.take(&compact::indices(&shown));
        }
        if self.has_op {
            batch.columns.insert(0, op_names(&batch));
        }
        // A small batch costs more than its rows do.
        let rows = batch.len();
        self.pending_bytes += batch.bytes() + 128 * batch.columns.len();
        self.pending.push((batch.columns, rows));
        if self.pending_bytes >= BLOCK_BYTES { self.write_pending() } else { Ok(()) }
    }

    fn close(&mut self) -> Result<()> {
        self.write_pending()?;
        match &mut self.writer {
            Writer::Arrow(writer) => {
                writer.finish().map_err(Error::from).and_then(|()| Ok(writer.get_mut().flush()?))
            }
            Writer::Parquet(writer) => {
                writer.finish().map_err(from_parquet).and_then(|_| Ok(writer.inner_mut().flush()?))
            }
        }
    }
}
