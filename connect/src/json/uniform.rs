//! Lines that differ from an earlier one only in their values, as most do. They are matched against it, and not parsed.

use millrace_core::io::Records;
use millrace_core::text::Spelling;
use millrace_core::{Column, Fault, Type, Value};
use millrace_kernels::digits::{end_of_digits, end_of_plain_string};
use millrace_kernels::{Bits, scan::Needle};

use super::decode::{Fields, Members, value};
use crate::cells::{Cells, Span, read_column};
use crate::names::{OP, parse_op};

/// A line that fits none of so many is parsed.
const MOST_TEMPLATES: usize = 8;

/// Where the value at `at` ends, unless it is invalid, or has escapes or parts.
#[inline(always)]
fn end_of_value(text: &[u8], at: usize) -> Option<usize> {
    let byte = |at: usize| text.get(at).copied().unwrap_or(0);
    let digits = |at: usize| Some(end_of_digits(text, at)).filter(|&end| end > at);
    let word = |word: &[u8]| text[at..].starts_with(word).then_some(at + word.len());
    match byte(at) {
        b'"' => Some(end_of_plain_string(text, at + 1) + 1).filter(|&end| byte(end - 1) == b'"'),
        first @ ..=b'9' => {
            let start = at + usize::from(first == b'-');
            let mut end = digits(start).filter(|&end| (byte(start) != b'0') | (end == start + 1))?;
            if byte(end) == b'.' {
                end = digits(end + 1)?;
            }
            if byte(end) | 0x20 == b'e' {
                end = digits(end + 1 + usize::from(matches!(byte(end + 1), b'+' | b'-')))?;
            }
            Some(end)
        }
        _ => word(b"null").or_else(|| word(b"true")).or_else(|| word(b"false")),
    }
}

struct Template {
    /// For each member: what comes before its value, and the value's place in a row.
    members: Vec<(Needle, usize)>,
    end: Needle,
}

impl Template {
    /// Where the next line starts, if the one at `at` fits.
    #[inline(always)]
    fn fit(&self, text: &[u8], mut at: usize, row: &mut [[u32; 2]]) -> Option<usize> {
        for (before, place) in &self.members {
            let start = before.end_from(text, at)?;
            at = end_of_value(text, start)?;
            row[*place] = [start as u32, at as u32];
        }
        self.end.end_from(text, at)
    }
}

/// The values of the lines that fit. `text` must be UTF-8.
pub struct Uniform<'a> {
    fields: &'a Fields,
    text: &'a [u8],
    templates: Vec<Template>,
    has_op: bool,
    /// Where each value is, row by row: the fields, the opcode, and last whatever else. An absent one is empty.
    spans: Vec<[u32; 2]>,
    width: usize,
    positions: Vec<i64>,
    starts: Vec<usize>,
}

impl<'a> Uniform<'a> {
    pub fn new(fields: &'a Fields, text: &'a [u8]) -> Self {
        let (templates, spans, positions, starts) = Default::default();
        Self {
            fields,
            text,
            templates,
            has_op: false,
            spans,
            width: fields.reading.schema.len() + 2,
            positions,
            starts,
        }
    }

    /// Makes a template of a valid `line`, which has its line feed, if it would fit that itself. Gives whether it did.
    pub fn learn(&mut self, line: &[u8], found: &Members) -> bool {
        let (op, other, mut at) = (self.width - 2, self.width - 1, 0);
        let mut members = Vec::new();
        for (name, json) in found.iter().filter(|_| self.templates.len() < MOST_TEMPLATES) {
            let place = match self.fields.find(name) {
                Some((field, _)) if self.fields.reading.generated != Some(field) => field,
                None if name == OP => op,
                _ => other,
            };
            let start = json.as_ptr().addr() - line.as_ptr().addr();
            if end_of_value(line, start) != Some(start + json.len()) {
                return false;
            }
            members.push((Needle::new(&line[at..start]), place));
            at = start + json.len();
        }
        let mut places: Vec<usize> = members.iter().map(|(_, place)| *place).filter(|&place| place != other).collect();
        places.sort_unstable();
        if places.is_empty() || places.array_windows().any(|[a, b]| a == b) {
            return false;
        }
        self.has_op |= places.contains(&op);
        self.templates.push(Template { members, end: Needle::new(&line[at..]) });
        true
    }

    /// Takes the line at `start` if it fits a template, and gives where the next starts.
    #[inline(always)]
    pub fn take(&mut self, start: usize, position: i64) -> Option<usize> {
        let first = self.positions.len() * self.width;
        if self.spans.len() < first + self.width {
            self.spans.resize(2 * first + self.width, [0; 2]);
        }
        let row = &mut self.spans[first..first + self.width];
        for template in &self.templates {
            match template.fit(self.text, start, row) {
                Some(end) if end - start <= self.fields.reading.limits.record => {
                    self.positions.push(position);
                    self.starts.push(start);
                    return Some(end);
                }
                _ => row.fill([0; 2]),
            }
        }
        None
    }

    /// A line with a bad value is left out, and given to `refused` with its position and start.
    pub fn finish(self, mut refused: impl FnMut(i64, usize)) -> Records {
        let (reading, rows) = (&self.fields.reading, self.positions.len());
        let mut kept = Bits::filled(rows, true);
        let values = |place: usize| Values {
            text: self.text,
            spans: &self.spans,
            width: self.width,
            place,
            rows,
            spelling: &reading.spelling,
        };
        let mut column = |place: usize, ty: &Type| {
            let (column, failures) =
                read_column(&values(place), ty, &reading.spelling, reading.needed.get(place) != Some(&false));
            failures.iter().for_each(|(row, _)| kept.set(*row as usize, false));
            column
        };
        let is_read = |field: usize| reading.needed[field] || reading.schema[field].ty != Type::Text;
        let columns = reading
            .schema
            .types()
            .enumerate()
            .map(|(field, ty)| if is_read(field) { column(field, ty) } else { Column::Null })
            .collect();
        let mut changes = Vec::new();
        if self.has_op {
            let ops = column(self.width - 2, &Type::Text);
            changes.extend(
                (0..rows)
                    .map(|row| parse_op(ops.value(row).bytes()).map_err(|_| kept.set(row, false)).unwrap_or_default()),
            );
        }
        if !kept.all() {
            (0..rows).filter(|&row| !kept.get(row)).for_each(|row| refused(self.positions[row], self.starts[row]));
        }
        let records = Records::new(columns, changes, self.positions);
        Records { batch: records.batch.keep(&kept), ..records }
    }
}

/// Those at one place in every row.
struct Values<'a> {
    text: &'a [u8],
    spans: &'a [[u32; 2]],
    width: usize,
    place: usize,
    rows: usize,
    spelling: &'a Spelling,
}

impl<'a> Cells<'a> for Values<'a> {
    fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Span<'a> {
        let [start, end] = self.spans[row * self.width + self.place];
        Span { text: self.text, start: start as usize, end: end as usize }
    }

    fn spans(&self) -> (&'a [u8], Vec<[u32; 2]>) {
        (self.text, (0..self.rows).map(|row| self.spans[row * self.width + self.place]).collect())
    }

    #[inline(always)]
    fn text(&self, Span { text, start, end }: Span<'a>) -> Option<Span<'a>> {
        (start < end && text[start] == b'"').then(|| Span { text, start: start + 1, end: end - 1 })
    }

    fn slowly(&self, row: usize, ty: &Type) -> Result<Value<'a>, Fault> {
        match std::str::from_utf8(self.span(row).bytes()).unwrap_or_default() {
            "" => Ok(Value::Null),
            json => value(json, ty, self.spelling),
        }
    }
}
