//! What every writer needs.

use std::io::{BufWriter, Write};
use std::ops::Range;

use millrace_core::io::{Place, Writing};
use millrace_core::plan::Changes;
use millrace_core::registry::SinkResult;
use millrace_core::{Batch, Error, Op, Registry, Result};
use rayon::prelude::*;

pub type Out = Box<dyn Write + Send>;

/// Puts the file's name in every error.
struct Named<W>(W, String);

impl<W> Named<W> {
    fn named(&self, error: std::io::Error) -> std::io::Error {
        std::io::Error::new(error.kind(), format!("cannot write {}: {error}", self.1))
    }
}

impl<W: Write> Write for Named<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush().map_err(|error| self.named(error))
    }
}

/// Makes the file's folder too.
pub fn create(place: &Place) -> Result<Out> {
    const BUFFER: usize = 64 * 1024;
    let (out, name): (Out, String) = match place {
        Place::Standard => (Box::new(std::io::stdout()), "standard output".into()),
        // Unbuffered, so that its lines are never cut by a message.
        Place::StandardError => return Ok(Box::new(std::io::stderr())),
        Place::File(path) => {
            let file = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::File::create(path));
            (
                Box::new(file.map_err(|error| Error::new(format_args!("cannot write {}: {error}", path.display())))?),
                path.display().to_string(),
            )
        }
    };
    Ok(Box::new(BufWriter::with_capacity(BUFFER, Named(out, name))))
}

/// A sink in the format that is named, or else in that of the file's suffix.
pub fn open_sink(place: &Place, format: Option<&str>, writing: &Writing, registry: &Registry) -> SinkResult {
    registry.format(format, place)?.writer()?(create(place)?, writing)
}

pub fn has_op_column(writing: &Writing) -> bool {
    !writing.is_snapshot && writing.streams[0].1.changes != Changes::InsertOnly
}

/// An update shows only its new row.
pub fn is_shown(op: Op) -> bool {
    !matches!(op, Op::Old | Op::EmptyStep | Op::BatchEnd)
}

/// Each row to show, as its batch and its place there, in step order.
pub fn merged_rows(batches: &[Batch]) -> Vec<(usize, usize)> {
    let mut rows: Vec<_> =
        batches.iter().enumerate().flat_map(|(index, batch)| (0..batch.len()).map(move |row| (index, row))).collect();
    rows.retain(|&(index, row)| is_shown(batches[index].change(row).op));
    if batches.len() > 1 {
        rows.sort_by_key(|&(index, row)| batches[index].steps.get(row));
    }
    rows
}

/// Encodes `rows` rows, on several threads if they are many, and writes them in order.
pub fn write_rows(out: &mut Out, rows: usize, encode: impl Fn(Range<usize>, &mut Vec<u8>) + Sync) -> Result<()> {
    const PART: usize = 1024;
    let part = |index: usize| {
        let (range, mut text) = (index * PART..rows.min((index + 1) * PART), Vec::new());
        text.reserve(range.len() * 64);
        encode(range, &mut text);
        text
    };
    let parts: Vec<Vec<u8>> =
        if rows <= PART { vec![part(0)] } else { (0..rows.div_ceil(PART)).into_par_iter().map(part).collect() };
    Ok(parts.iter().try_for_each(|text| out.write_all(text))?)
}
