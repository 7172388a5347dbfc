//! From cells to columns.

use millrace_core::io::{Reading, Records};
use millrace_core::text::{self, excerpt};
use millrace_core::{Change, Column, Failures, Fault, Op, Type, Value};
use millrace_kernels::Bits;

use super::layout::{Layout, parse_flag};
use crate::cells::{Cells, Span, read_column};
use crate::lines::record_text;
use crate::names::parse_op;

/// Records that have been cut into cells.
pub trait Rows {
    fn len(&self) -> usize;

    fn width(&self, row: usize) -> usize;

    /// Without its quotes, and whether it had them. One that the row lacks is empty.
    fn cell(&self, row: usize, column: usize) -> (Span<'_>, bool);

    /// See [`Cells::spans`].
    fn column(&self, column: usize) -> (&[u8], Vec<[u32; 2]>);

    fn line(&self, row: usize) -> i64;

    /// As it was written.
    fn record(&self, row: usize) -> &[u8];
}

fn change(rows: &impl Rows, row: usize, layout: &Layout) -> Result<Change, Fault> {
    let text = |column: usize| rows.cell(row, column).0.bytes();
    let mut change = layout
        .matching
        .op
        .map_or(Ok(layout.change), |column| parse_op(text(column)).map(|given| layout.change.with(given.op)))?;
    if let Some(flag) = layout.flag_column.map(text) {
        change.flag = parse_flag(flag)
            .ok_or_else(|| Fault::new("wrong opcode", format_args!("{} is not the flag n or p", excerpt(flag))))?;
    }
    let count = rows.width(row);
    // Spreadsheets pad rows with empty cells, and a delete in ESP's form needs only its key.
    let fits = match count.checked_sub(layout.width) {
        Some(_) => (layout.width..count).all(|column| text(column).trim_ascii().is_empty()),
        None => layout.syntax.has_escapes && change.op.removes(),
    };
    if !fits {
        return Err(Fault::new("wrong number of fields", format_args!("expected {}, but found {count}", layout.width)));
    }
    Ok(if layout.inserts_are_upserts && change.op == Op::Insert { change.with(Op::Upsert) } else { change })
}

/// The change of each row, or none if all are inserts; the rows that are records; and those that have no valid change.
fn changes(rows: &impl Rows, layout: &Layout, follows_update_block: &mut bool) -> (Vec<Change>, Bits, Failures) {
    let (mut changes, mut kept, mut failures) = (Vec::new(), Bits::filled(rows.len(), true), Vec::new());
    let is_plain = (layout.matching.op, layout.flag_column, layout.inserts_are_upserts, layout.change)
        == (None, None, false, Change::default());
    let is_record = |row: usize| rows.line(row) > layout.skipped_lines;
    if is_plain && (0..rows.len()).all(|row| rows.width(row) == layout.width) && (rows.len() == 0 || is_record(0)) {
        return (changes, kept, failures);
    }
    changes.resize(rows.len(), Change::default());
    for (row, own) in changes.iter_mut().enumerate() {
        let is_update_block =
            layout.matching.op.is_some_and(|op| rows.cell(row, op).0.bytes().trim_ascii().eq_ignore_ascii_case(b"ub"));
        match is_record(row)
            .then(|| (change(rows, row, layout), std::mem::replace(follows_update_block, is_update_block)))
        {
            // ESP writes an update as its new row, then a delete of the old one.
            None | Some((Ok(Change { op: Op::Delete, .. }), true)) => kept.set(row, false),
            Some((Ok(change), _)) => *own = change,
            Some((Err(fault), _)) => failures.push((row as u32, fault)),
        }
    }
    (changes, kept, failures)
}

struct OfColumn<'a, R> {
    rows: &'a R,
    column: usize,
    layout: &'a Layout,
    is_utf8: bool,
}

impl<'a, R: Rows> Cells<'a> for OfColumn<'a, R> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Span<'a> {
        self.rows.cell(row, self.column).0
    }

    fn spans(&self) -> (&'a [u8], Vec<[u32; 2]>) {
        self.rows.column(self.column)
    }

    #[inline(always)]
    fn text(&self, span: Span<'a>) -> Option<Span<'a>> {
        let is_plain = |bytes: &[u8]| matches!(bytes, [first, ..] if *first > b'\'') && bytes[bytes.len() - 1] > b' ';
        Some(span).filter(|span| self.is_utf8 && is_plain(span.bytes()))
    }

    fn slowly(&self, row: usize, ty: &Type) -> Result<Value<'a>, Fault> {
        let ((span, is_quoted), layout) = (self.rows.cell(row, self.column), self.layout);
        match if layout.trims && !is_quoted { span.bytes().trim_ascii() } else { span.bytes() } {
            [] if !is_quoted => Ok(Value::Null),
            [b'\'', rest @ ..] if !layout.syntax.has_escapes && super::needs_guard(rest) => {
                text::parse(rest, ty, &layout.spelling)
            }
            bytes => text::parse(bytes, ty, &layout.spelling),
        }
    }
}

/// `follows_update_block` lasts from one block to the next.
pub fn decode(
    rows: &impl Rows,
    is_utf8: bool,
    layout: &Layout,
    reading: &Reading,
    follows_update_block: &mut bool,
) -> Records {
    let (changes, kept, mut failures) = changes(rows, layout, follows_update_block);
    let column = |index: usize| match (&reading.schema[index], layout.matching.columns[index]) {
        (field, Some(column)) if field.ty != Type::Text || !is_utf8 || reading.needed[index] => {
            let (column, own) = read_column(
                &OfColumn { rows, column, layout, is_utf8 },
                &field.ty,
                &layout.spelling,
                reading.needed[index],
            );
            failures.extend(own.into_iter().map(|(row, fault)| (row, fault.within(&field.name))));
            column
        }
        _ => Column::Null,
    };
    let columns = (0..reading.schema.len()).map(column).collect();
    let mut records = match rows.len().checked_sub(1) {
        Some(last) if rows.line(last) - rows.line(0) == last as i64 => {
            Records::consecutive(columns, changes, rows.line(0), rows.len())
        }
        _ => Records::new(columns, changes, (0..rows.len()).map(|row| rows.line(row))),
    };
    records.keep(kept, failures, |row| record_text(rows.record(row)));
    records
}
