//! From cells to columns.

use millrace_core::data::ColumnBuilder;
use millrace_core::io::{BadRecord, Reading, Records};
use millrace_core::text::{self, excerpt, parse_double, parse_integer};
use millrace_core::{Change, Column, Failures, Fault, Field, Op, Type, Value};
use rayon::prelude::*;

use super::layout::{Layout, parse_flag};
use super::split::{Cell, Record, Table};
use crate::lines::record_text;
use crate::names::parse_op;

fn cell(table: &Table, record: &Record, column: usize) -> Cell {
    if column < record.cells.len() { table.cells[record.cells.start + column] } else { Cell::default() }
}

fn change(table: &Table, record: &Record, layout: &Layout) -> Result<Change, Fault> {
    let text = |column: usize| table.bytes(cell(table, record, column));
    let mut change = layout
        .matching
        .op
        .map_or(Ok(layout.change), |column| parse_op(text(column)).map(|given| layout.change.with(given.op)))?;
    if let Some(flag) = layout.flag_column.map(text) {
        change.flag = parse_flag(flag)
            .ok_or_else(|| Fault::new("wrong opcode", format_args!("{} is not the flag n or p", excerpt(flag))))?;
    }
    let count = record.cells.len();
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

struct Cells<'a> {
    table: &'a Table<'a>,
    records: &'a [&'a Record],
    layout: &'a Layout,
    is_utf8: bool,
}

impl Cells<'_> {
    /// `quickly` reads the plain spellings. Any other goes the long way.
    #[inline(always)]
    fn column_by<'a>(
        &'a self,
        field: &Field,
        column: usize,
        quickly: impl Fn(&'a [u8]) -> Option<Value<'a>>,
    ) -> (Column, Failures) {
        let (mut builder, mut failures) = (ColumnBuilder::new(&field.ty, self.records.len()), Vec::new());
        for (row, record) in self.records.iter().enumerate() {
            let cell = cell(self.table, record, column);
            let value = quickly(self.table.bytes(cell)).map_or_else(|| self.slowly(cell, &field.ty), Ok);
            builder.push(&value.unwrap_or_else(|fault| {
                failures.push((row as u32, fault.within(&field.name)));
                Value::Null
            }));
        }
        (builder.finish(), failures)
    }

    #[inline(never)]
    fn slowly(&self, cell: Cell, ty: &Type) -> Result<Value<'_>, Fault> {
        let bytes = self.table.bytes(cell);
        let bytes = if self.layout.trims && !cell.is_quoted { bytes.trim_ascii() } else { bytes };
        match bytes {
            [] if !cell.is_quoted => Ok(Value::Null),
            [b'\'', rest @ ..] if !self.layout.syntax.has_escapes && super::needs_guard(rest) => {
                text::parse(rest, ty, &self.layout.spelling)
            }
            _ => text::parse(bytes, ty, &self.layout.spelling),
        }
    }

    fn column(&self, field: &Field, column: usize) -> (Column, Failures) {
        let is_plain = |bytes: &[u8]| matches!(bytes, [first, ..] if *first > b'\'') && bytes[bytes.len() - 1] > b' ';
        match field.ty {
            Type::Long => self.column_by(field, column, |bytes| parse_integer(bytes).map(Value::Word)),
            Type::Int => self.column_by(field, column, |bytes| {
                parse_integer(bytes).filter(|&word| i32::try_from(word).is_ok()).map(Value::Word)
            }),
            Type::Double if !self.layout.spelling.points_may_group => {
                self.column_by(field, column, |bytes| parse_double(bytes).map(Value::from))
            }
            Type::Text if self.is_utf8 => self.column_by(field, column, |bytes| is_plain(bytes).then(|| bytes.into())),
            _ => self.column_by(field, column, |_| None),
        }
    }
}

/// `follows_update_block` lasts from one table to the next.
pub fn decode(table: &Table, layout: &Layout, reading: &Reading, follows_update_block: &mut bool) -> Records {
    let bad_record = |record: &Record, fault| BadRecord {
        position: record.line,
        fault,
        text: record_text(&table.text[record.bytes.clone()]),
    };
    let (mut records, mut changes, mut bad) =
        (Vec::with_capacity(table.records.len()), Vec::with_capacity(table.records.len()), Vec::new());
    let is_plain = layout.matching.op.is_none() && layout.flag_column.is_none() && !layout.inserts_are_upserts;

    for record in table.records.iter().filter(|record| record.line > layout.skipped_lines) {
        let change = if is_plain && record.cells.len() == layout.width {
            Ok(layout.change)
        } else {
            change(table, record, layout)
        };
        let is_update_block = layout
            .matching
            .op
            .is_some_and(|op| table.bytes(cell(table, record, op)).trim_ascii().eq_ignore_ascii_case(b"ub"));
        match (change, std::mem::replace(follows_update_block, is_update_block)) {
            // ESP writes an update as its new row, then a delete of the old one.
            (Ok(Change { op: Op::Delete, .. }), true) => {}
            (Ok(change), _) => {
                records.push(record);
                changes.push(change);
            }
            (Err(fault), _) => bad.push(bad_record(record, fault)),
        }
    }

    let cells = Cells { table, records: &records, layout, is_utf8: simdutf8::basic::from_utf8(table.text).is_ok() };
    let column = |index: usize| match (&reading.schema[index], layout.matching.columns[index]) {
        (field, Some(_)) if field.ty == Type::Text && cells.is_utf8 && !reading.needed[index] => Default::default(),
        (field, Some(column)) => cells.column(field, column),
        (_, None) => Default::default(),
    };
    let (columns, failures): (Vec<Column>, Vec<Failures>) =
        (0..reading.schema.len()).into_par_iter().map(column).unzip();
    let mut decoded = Records { bad, ..Records::new(columns, changes, records.iter().map(|record| record.line)) };
    decoded.set_aside(failures.concat(), |row| record_text(&table.text[records[row].bytes.clone()]));
    decoded
}
