//! Cuts lines into records and cells.

use std::ops::Range;

use millrace_core::Fault;
use millrace_core::io::BadRecord;

use super::decode::Rows;
use crate::cells::{ELSEWHERE, Span};
use crate::lines::{record_text, too_long};

#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    pub separator: u8,
    /// Whether a backslash escapes a separator, a quote or itself, as in ESP.
    pub has_escapes: bool,
    /// Whether a row of nothing but `""` is a record. If not, it is a blank row from a writer that quotes every cell.
    pub is_all_text: bool,
}

#[derive(Clone, Copy)]
pub struct Bounds {
    pub first_line: i64,
    /// Whether no more text will come.
    pub is_last: bool,
    pub record_limit: usize,
}

/// Its bytes in the text, or past the text's end, in the unescaped cells that follow it.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    start: u32,
    end: u32,
    pub is_quoted: bool,
}

pub struct Record {
    pub cells: Range<usize>,
    pub line: i64,
    pub bytes: Range<usize>,
}

pub struct Table<'a> {
    pub text: &'a [u8],
    unescaped: Vec<u8>,
    pub cells: Vec<Cell>,
    /// Without those that are blank.
    pub records: Vec<Record>,
    pub bad: Vec<BadRecord>,
    /// Blank rows that have as many cells as a record, and so could have been rows of nulls.
    pub blanks: u64,
    /// What follows is the start of a record that goes on in text still to come.
    pub consumed: usize,
}

enum Flaw {
    Unclosed,
    TextAfterQuote,
}

impl Rows for Table<'_> {
    fn len(&self) -> usize {
        self.records.len()
    }

    fn width(&self, row: usize) -> usize {
        self.records[row].cells.len()
    }

    #[inline(always)]
    fn cell(&self, row: usize, column: usize) -> (Span<'_>, bool) {
        let cell = self.records[row].cells.clone().nth(column).map_or(Cell::default(), |cell| self.cells[cell]);
        (self.span(cell), cell.is_quoted)
    }

    fn column(&self, column: usize) -> (&[u8], Vec<[u32; 2]>) {
        let span = |record: &Record| {
            let cell = record.cells.clone().nth(column).map(|cell| self.cells[cell]);
            cell.map_or([0; 2], |cell| {
                if (cell.start as usize) < self.text.len() { [cell.start, cell.end] } else { ELSEWHERE }
            })
        };
        (self.text, self.records.iter().map(span).collect())
    }

    fn line(&self, row: usize) -> i64 {
        self.records[row].line
    }

    fn record(&self, row: usize) -> &[u8] {
        &self.text[self.records[row].bytes.clone()]
    }
}

impl Table<'_> {
    #[inline(always)]
    fn span(&self, cell: Cell) -> Span<'_> {
        let (start, end) = (cell.start as usize, cell.end as usize);
        match start.checked_sub(self.text.len()) {
            None => Span { text: self.text, start, end },
            Some(start) => Span { text: &self.unescaped, start, end: end - self.text.len() },
        }
    }

    #[inline(always)]
    pub fn bytes(&self, cell: Cell) -> &[u8] {
        self.span(cell).bytes()
    }

    #[inline]
    fn is_blank(&self, cells: &[Cell], syntax: Syntax) -> bool {
        let quoted = || cells.iter().filter(|cell| cell.is_quoted).count();
        cells.iter().all(|&cell| self.bytes(cell).trim_ascii().is_empty())
            && (quoted() == 0 || quoted() == cells.len() && !syntax.is_all_text)
    }

    /// Adds the cells of a record that has quotes or escapes, and gives where the next record starts.
    fn split_slowly(&mut self, mut at: usize, Syntax { separator, has_escapes, .. }: Syntax) -> Result<usize, Flaw> {
        let text = self.text;
        let skip_blanks = |at: usize| {
            at + text[at..].iter().take_while(|&&byte| byte != separator && b" \t\r".contains(&byte)).count()
        };
        loop {
            let (start, is_quoted) = (self.unescaped.len(), text[skip_blanks(at)] == b'"');
            at = if is_quoted { skip_blanks(at) + 1 } else { at };
            loop {
                match *text.get(at..).unwrap_or_default() {
                    [] => return Err(Flaw::Unclosed),
                    [b'\\', next, ..] if has_escapes && [separator, b'"', b'\\'].contains(&next) => at += 1,
                    [b'"', b'"', ..] if is_quoted => at += 1,
                    [b'"', ..] if is_quoted => break at = skip_blanks(at + 1),
                    [b'\r', b'\n', ..] if !is_quoted => break at += 1,
                    [byte, ..] if !is_quoted && (byte == separator || byte == b'\n') => break,
                    _ => {}
                }
                self.unescaped.push(text[at]);
                at += 1;
            }
            self.cells.push(Cell {
                start: (text.len() + start) as u32,
                end: (text.len() + self.unescaped.len()) as u32,
                is_quoted,
            });
            match text[at] {
                b'\n' => return Ok(at + 1),
                byte if byte == separator => at += 1,
                _ => return Err(Flaw::TextAfterQuote),
            }
        }
    }
}

/// `text` is whole lines, with separators and line feeds at `ends`.
///
/// A stray quote costs only its own line; `width` helps to tell one from a cell of several lines.
pub fn split(text: &[u8], ends: Vec<u32>, syntax: Syntax, bounds: Bounds, width: Option<usize>) -> Table<'_> {
    let next_special = |from: usize| {
        memchr::memchr2(b'"', if syntax.has_escapes { b'\\' } else { b'"' }, &text[from..])
            .map_or(usize::MAX, |at| from + at)
    };
    let mut table = Table {
        text,
        unescaped: Vec::new(),
        cells: Vec::with_capacity(ends.len()),
        records: Vec::new(),
        bad: Vec::new(),
        blanks: 0,
        consumed: 0,
    };
    let (mut ends, mut special, mut line) = (ends.into_iter().peekable(), next_special(0), bounds.first_line);
    while table.consumed < text.len() {
        let (start, first_cell, mut next, mut lines) = (table.consumed, table.cells.len(), table.consumed, 1);
        for end in ends.by_ref() {
            let is_last = text[end as usize] == b'\n';
            let has_return = is_last && end as usize > next && text[end as usize - 1] == b'\r';
            table.cells.push(Cell { start: next as u32, end: end - u32::from(has_return), is_quoted: false });
            next = end as usize + 1;
            if is_last {
                break;
            }
        }
        if special < next {
            let unescaped = table.unescaped.len();
            table.cells.truncate(first_cell);
            let problem = match table.split_slowly(start, syntax) {
                // A quote that closes past the limit is a stray one, whether or not the text goes that far.
                Ok(end)
                    if end == next
                        || end - start <= bounds.record_limit + 1
                            && width.is_none_or(|width| table.cells.len() - first_cell == width) =>
                {
                    (lines, next) = (memchr::memchr_iter(b'\n', &text[start..end]).count() as i64, end);
                    None
                }
                Err(Flaw::Unclosed) if !bounds.is_last && text.len() - start <= bounds.record_limit => break,
                Err(Flaw::TextAfterQuote) => {
                    Some("a quote is not closed, or text follows it; write a quote within quotes as \"\"")
                }
                Ok(_) | Err(Flaw::Unclosed) => Some("a quote is not closed"),
            };
            if let Some(problem) = problem {
                table.bad.push(BadRecord {
                    position: line,
                    fault: Fault::new("malformed", problem),
                    text: record_text(&text[start..next]),
                });
                table.cells.truncate(first_cell);
                table.unescaped.truncate(unescaped);
            }
            while ends.next_if(|&end| (end as usize) < next).is_some() {}
            special = next_special(next);
        }
        let cells = first_cell..table.cells.len();

        if next - start > bounds.record_limit + 1 && !cells.is_empty() {
            table.bad.push(too_long(line, &text[start..next], bounds.record_limit));
        } else if !table.is_blank(&table.cells[cells.clone()], syntax) {
            table.records.push(Record { cells, line, bytes: start..next });
        } else {
            table.blanks += u64::from(Some(cells.len()) == width);
        }
        (table.consumed, line) = (next, line + lines);
    }
    table
}
