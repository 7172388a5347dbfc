//! CSV and TSV: with a header, as people save it, or in ESP's form, with an opcode and a flag.

mod decode;
mod layout;
mod split;
mod write;

pub use layout::Esp;
use layout::Layout;
use millrace_core::io::{BadRecord, Opened, Place, Poll, Reading, Records, Source};
use millrace_core::{Error, Result};
pub use write::{EspHeader, write, write_esp};

use crate::lines::{Filled, Lines, origin};

/// Whether a spreadsheet would run `text`, or `text` would look as if it had been guarded against that.
fn needs_guard(text: &[u8]) -> bool {
    text.iter().find(|&&byte| byte != b'\'').is_some_and(|first| b"=+-@\t\r".contains(first))
}

struct CsvSource {
    lines: Lines,
    reading: Reading,
    separator: u8,
    /// `None` until the header has been found.
    layout: Option<Layout>,
    /// Whether the lines that have been read may hold a whole record.
    has_records: bool,
    /// Records that could not be cut into cells, until they are handed on.
    bad: Vec<BadRecord>,
}

/// `separator` is the one that is tried first.
pub fn read(place: &Place, reading: &Reading, separator: u8) -> Result<Opened> {
    let lines = Lines::open(place, reading.limits.record, false)?;
    let (mut source, origin) = (
        CsvSource { lines, reading: reading.clone(), separator, layout: None, has_records: false, bad: Vec::new() },
        origin(place, "line"),
    );
    if source.lines.is_file() {
        source.find_layout().map_err(|error| error.within(&origin.name))?;
    }
    Ok(Opened { source: Box::new(source), origin, rate: None })
}

pub fn read_esp(place: &Place, reading: &Reading, esp: &Esp, is_followed: bool) -> Result<Box<dyn Source>> {
    let (lines, layout) = (Lines::open(place, reading.limits.record, is_followed)?, Some(Layout::of_esp(esp, reading)));
    Ok(Box::new(CsvSource {
        lines,
        reading: reading.clone(),
        separator: esp.separator,
        layout,
        has_records: false,
        bad: Vec::new(),
    }))
}

impl CsvSource {
    /// Leaves the layout unknown if the input is empty so far.
    fn find_layout(&mut self) -> Result<Filled> {
        let filled = self.lines.fill(&mut self.bad)?;
        if self.lines.text().trim_ascii().is_empty() {
            if let Some(header) = self.bad.pop() {
                return Err(Error::from(header.fault).within(format_args!("line {}", header.position)));
            }
            self.lines.consume(self.lines.text().len());
            return Ok(filled);
        }
        let (layout, header_bytes) = Layout::find(self.lines.text(), &self.reading, self.separator)?;
        self.lines.consume(header_bytes);
        (self.layout, self.has_records) = (Some(layout), true);
        Ok(Filled::Lines)
    }
}

impl Source for CsvSource {
    fn poll(&mut self, _rows: usize) -> Result<Poll> {
        let filled = match self.layout {
            None => self.find_layout()?,
            Some(_) if self.has_records => Filled::Lines,
            Some(_) => self.lines.fill(&mut self.bad)?,
        };
        let layout = match (&self.layout, filled) {
            (_, Filled::Pending) => return Ok(Poll::Pending),
            (_, Filled::End) if self.lines.text().is_empty() => return Ok(Poll::End),
            (None, _) => return Ok(Poll::Records(Records::default())),
            (Some(layout), _) => layout,
        };
        let bounds = split::Bounds {
            first_line: self.lines.line,
            is_last: self.lines.has_ended,
            record_limit: self.reading.limits.record,
        };
        let mut table = split::split(self.lines.text(), layout.syntax, bounds, Some(layout.width));
        self.bad.append(&mut table.bad);
        let mut records = decode::decode(&table, layout, &self.reading);
        records.bad.append(&mut self.bad);
        let consumed = table.consumed;
        self.lines.consume(consumed);
        self.has_records = false;
        Ok(Poll::Records(records))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        self.lines.progress()
    }
}
