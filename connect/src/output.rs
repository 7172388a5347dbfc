//! What every writer needs.

use std::io::{BufWriter, Write};
use std::ops::Range;

use millrace_core::io::{Place, Writing};
use millrace_core::plan::Changes;
use millrace_core::registry::SinkResult;
use millrace_core::{Batch, Column, Error, Op, Registry, Result, Type, text};
use millrace_kernels::{Bits, digits, scan};
use rayon::prelude::*;

use crate::cells::Span;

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

/// The values of a column that need no quotes or escapes.
enum Plain<'a> {
    Integers(&'a [i64]),
    Doubles(&'a [f64]),
    Texts(&'a [i64], &'a [u8]),
    None,
}

/// Writes the usual values of a column, having looked at its type and for special bytes only once.
pub struct Speller<'a>(Plain<'a>, Option<Bits>);

impl<'a> Speller<'a> {
    pub fn new(column: &'a Column, ty: &Type, rows: usize, is_special: impl Fn(u8) -> bool) -> Self {
        let plain = match (column, ty) {
            (Column::Words { values, .. }, Type::Int | Type::Long) => Plain::Integers(values),
            (Column::Words { values, .. }, Type::Double) => Plain::Doubles(bytemuck::cast_slice(values)),
            (Column::Strings { offsets, data, .. }, Type::Text)
                if !scan::has_any(&data[offsets[0] as usize..offsets[rows] as usize], is_special) =>
            {
                Plain::Texts(offsets, data)
            }
            _ => Plain::None,
        };
        Self(plain, column.validity(rows))
    }

    /// Whether it wrote the value. A text is written by `write_text`, which may refuse it too.
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>, write_text: impl Fn(Span, &mut Vec<u8>) -> bool) -> bool {
        match self.0 {
            _ if self.1.as_ref().is_some_and(|valid| !valid.get(row)) => return false,
            Plain::Integers(values) => digits::write_integer(values[row], out),
            Plain::Doubles(values) if values[row].is_finite() => text::write_finite(values[row], out),
            Plain::Texts(offsets, text) => {
                return write_text(Span { text, start: offsets[row] as usize, end: offsets[row + 1] as usize }, out);
            }
            _ => return false,
        }
        true
    }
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
    let part = |range: Range<usize>| {
        let mut text = Vec::with_capacity(range.len() * 160);
        encode(range, &mut text);
        text
    };
    if rows <= PART || rayon::current_num_threads() == 1 {
        return Ok(out.write_all(&part(0..rows))?);
    }
    let parts: Vec<Vec<u8>> =
        (0..rows).into_par_iter().step_by(PART).map(|start| part(start..rows.min(start + PART))).collect();
    Ok(parts.iter().try_for_each(|text| out.write_all(text))?)
}
