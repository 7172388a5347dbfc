use std::io::Write;

use millrace_core::io::{Sink, Writing};
use millrace_core::registry::SinkResult;
use millrace_core::{Batch, Op, Result, Schema, Type, Value, text};
use millrace_kernels::scan;

use crate::cells::Span;
use crate::names::OP;
use crate::output::{Out, Speller, has_op_column, is_shown, write_rows};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EspHeader {
    None,
    Fields,
    /// With the opcode and the flag.
    Full,
}

#[derive(Clone)]
enum Style {
    Plain { has_op: bool, guards_formulas: bool },
    Esp { date_format: Option<String> },
}

struct Encoder {
    schema: Schema,
    separator: u8,
    style: Style,
}

impl Encoder {
    #[inline(always)]
    fn is_special(&self, byte: u8) -> bool {
        (byte == self.separator) | (byte == b'"') | (byte == b'\n') | (byte == b'\r')
    }

    /// Quotes the cell that has been written from `start` on, if it needs that.
    #[inline]
    fn finish_cell(&self, start: usize, out: &mut Vec<u8>) {
        let (cell, is_esp) = (&out[start..], matches!(self.style, Style::Esp { .. }));
        let is_special = |&byte: &u8| self.is_special(byte) | (is_esp & (byte == b'\\'));
        if cell.is_empty() || cell.trim_ascii().len() < cell.len() || cell.iter().any(is_special) {
            let cell = out.split_off(start);
            out.push(b'"');
            for byte in cell {
                out.extend((byte == b'"' || is_esp && byte == b'\\').then_some(if is_esp { b'\\' } else { b'"' }));
                out.push(byte);
            }
            out.push(b'"');
        }
    }

    fn cell(&self, value: &Value, ty: &Type, out: &mut Vec<u8>) {
        let start = out.len();
        match (&self.style, ty) {
            _ if value.is_null() => return,
            (Style::Plain { guards_formulas: true, .. }, Type::Text | Type::Blob) => {
                text::write(value, ty, out);
                if super::needs_guard(&out[start..]) {
                    out.insert(start, b'\'');
                }
            }
            (Style::Plain { .. }, _) if ty.is_word() => return text::write(value, ty, out),
            (Style::Esp { .. }, Type::Double) if value.double().is_finite() => write_esp_double(value.double(), out),
            (Style::Esp { date_format: None }, Type::Date) => {
                text::write(&(value.word() / text::SECOND).into(), &Type::Long, out)
            }
            (Style::Esp { date_format: None }, Type::Timestamp) => text::write(value, &Type::Long, out),
            (Style::Esp { date_format: Some(format) }, Type::Date | Type::Timestamp) => {
                text::write_formatted_time(value.word(), format, out);
                if *ty == Type::Timestamp && (format.ends_with("%S") || format.ends_with("%T")) {
                    _ = write!(out, ".{:06}", value.word().rem_euclid(text::SECOND));
                }
            }
            _ => text::write(value, ty, out),
        }
        self.finish_cell(start, out);
    }

    fn line<'a>(&self, lead: &[&str], cells: impl Iterator<Item = (Value<'a>, &'a Type)>, out: &mut Vec<u8>) {
        for text in lead {
            out.extend_from_slice(text.as_bytes());
            out.push(self.separator);
        }
        for (index, (value, ty)) in cells.enumerate() {
            out.extend((index > 0).then_some(self.separator));
            self.cell(&value, ty, out);
        }
        out.push(b'\n');
    }

    fn row(&self, batch: &Batch, spellers: &[Speller], row: usize, out: &mut Vec<u8>) {
        let cells = |row: usize| batch.columns.iter().map(move |column| column.value(row)).zip(self.schema.types());
        let change = batch.change(row);
        match self.style {
            _ if !is_shown(change.op) => {}
            Style::Plain { has_op, .. } => {
                if has_op {
                    out.extend_from_slice(change.op.name().as_bytes());
                    out.push(self.separator);
                }
                for (column, speller) in spellers.iter().enumerate() {
                    if column > 0 {
                        out.push(self.separator);
                    }
                    if !speller.write(row, out, write_if_plain) {
                        self.cell(&batch.columns[column].value(row), &self.schema[column].ty, out);
                    }
                }
                out.push(b'\n');
            }
            Style::Esp { .. } if change.op == Op::New => {
                self.line(&["UB", change.flag.code()], cells(row), out);
                self.line(&["D", change.flag.code()], cells(row - 1), out);
            }
            Style::Esp { .. } => self.line(&[change.op.code(), change.flag.code()], cells(row), out),
        }
    }
}

/// Refuses a text that might need quotes for its blanks, or a guard.
#[inline(always)]
fn write_if_plain(span: Span, out: &mut Vec<u8>) -> bool {
    let is_plain = |byte: Option<&u8>| byte.is_some_and(|&byte| (byte > b'-') & (byte != b'=') & (byte != b'@'));
    let is_plain = is_plain(span.bytes().first()) && span.text[span.end - 1] > b' ';
    if is_plain {
        scan::append(span.text, span.start, span.end, out);
    }
    is_plain
}

/// Six decimals, or where those would show nothing, C's `%g`.
fn write_esp_double(value: f64, out: &mut Vec<u8>) {
    if value == 0.0 || value.abs() >= 1e-6 {
        _ = write!(out, "{value:.6}");
        return;
    }
    let scientific = format!("{value:.5e}");
    let (digits, exponent) = scientific.split_once("e-").expect("the value is less than one");
    _ = write!(out, "{}e-{exponent:0>2}", digits.trim_end_matches('0').trim_end_matches('.'));
}

struct CsvSink(Encoder, Out);

/// `header` has the names that come before the fields'.
fn sink(mut out: Out, encoder: Encoder, header: Option<&[&str]>) -> SinkResult {
    let mut line = Vec::new();
    header
        .into_iter()
        .for_each(|lead| encoder.line(lead, encoder.schema.names().map(|name| (name.into(), &Type::Text)), &mut line));
    out.write_all(&line)?;
    Ok(Box::new(CsvSink(encoder, out)))
}

pub fn write(out: Out, writing: &Writing, separator: u8) -> SinkResult {
    let has_op = has_op_column(writing);
    let style = Style::Plain { has_op, guards_formulas: !writing.is_raw };
    sink(
        out,
        Encoder { schema: writing.streams[0].1.schema.clone(), separator, style },
        Some(&[OP][..usize::from(has_op)]),
    )
}

pub fn write_esp(
    out: Out,
    schema: Schema,
    separator: u8,
    header: EspHeader,
    date_format: Option<String>,
) -> SinkResult {
    let lead: &[&str] = if header == EspHeader::Full { &["opcode", "flags"] } else { &[] };
    sink(
        out,
        Encoder { schema, separator, style: Style::Esp { date_format } },
        (header != EspHeader::None).then_some(lead),
    )
}

impl Sink for CsvSink {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let (Self(encoder, out), batch) = (self, &batches[0]);
        let speller = |(column, ty)| Speller::new(column, ty, batch.len(), |byte| encoder.is_special(byte));
        let spellers: Vec<Speller> = batch.columns.iter().zip(encoder.schema.types()).map(speller).collect();
        write_rows(out, batch.len(), |rows, text| rows.for_each(|row| encoder.row(batch, &spellers, row, text)))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.1.flush()?)
    }

    fn close(&mut self) -> Result<()> {
        self.flush()
    }
}
