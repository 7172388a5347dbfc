//! Arrow and Parquet.

mod ipc;
mod source;
mod stored;
mod write;

use millrace_core::io::{Opened, Place, Reading};
use millrace_core::{Error, Limits, Result, bail};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
pub use source::ArrowSource;
pub use write::{write_arrow, write_parquet};

use crate::lines::{open_file, origin};

fn check_block(bytes: i64, limits: &Limits) -> Result<()> {
    if usize::try_from(bytes).is_ok_and(|bytes| bytes > limits.block) {
        bail!(
            "a block is {bytes} bytes once decompressed, which is over the limit of {}; raise --limit block=SIZE",
            limits.block
        );
    }
    Ok(())
}

fn opened(place: &Place, open: impl FnOnce() -> Result<ArrowSource>) -> Result<Opened> {
    let origin = origin(place, "row");
    Ok(Opened {
        source: Box::new(source::guarded(open).map_err(|error| error.within(&origin.name))?),
        origin,
        rate: None,
    })
}

pub fn read_arrow(place: &Place, reading: &Reading) -> Result<Opened> {
    let file = open_file(place)?;
    opened(place, || {
        let reader = ipc::Reader::open(file, reading.limits)?;
        let (progress, schema) = (reader.progress(), reader.schema());
        ArrowSource::projected(&schema, reading, progress, |columns| Ok(Box::new(reader.project(columns))))
    })
}

pub fn read_parquet(place: &Place, reading: &Reading) -> Result<Opened> {
    const BATCH_ROWS: usize = 8192;
    let Some((file, Some(length))) = open_file(place)? else {
        bail!("Parquet can be read only from a file, and not from a pipe")
    };
    opened(place, || {
        let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(Error::new)?;
        let (schema, metadata) = (builder.schema().clone(), builder.metadata().clone());
        let progress =
            source::Progress::Rows { rows: metadata.file_metadata().num_rows() as f64, bytes: length as f64 };
        ArrowSource::projected(&schema, reading, progress, |columns| {
            let mask = ProjectionMask::roots(builder.parquet_schema(), columns);
            let chunks = metadata.row_groups().iter().flat_map(|group| group.columns().iter().enumerate());
            let mut compressed = chunks
                .filter(|(leaf, chunk)| mask.leaf_included(*leaf) && chunk.compression() != Compression::UNCOMPRESSED);
            compressed.try_for_each(|(_, chunk)| match chunk.compression() {
                Compression::BROTLI(_) | Compression::LZO => {
                    bail!("Brotli and LZO are not supported; save it with Snappy, gzip, LZ4 or Zstandard")
                }
                _ => check_block(chunk.uncompressed_size(), &reading.limits),
            })?;
            let batches = builder.with_projection(mask).with_batch_size(BATCH_ROWS).build().map_err(Error::new)?;
            Ok(Box::new(batches.map(|batch| Ok(batch?.into()))))
        })
    })
}
