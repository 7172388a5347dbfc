//! CSV and TSV: with a header, as people save it, or in ESP's form, with an opcode and a flag.

mod decode;
mod grid;
mod layout;
mod split;
mod write;

use std::time::{Duration, Instant};

pub use layout::Esp;
use layout::Layout;
use millrace_core::io::{BadRecord, Opened, Place, Poll, Reading, Records, Source};
use millrace_core::{Error, Result};
use millrace_kernels::scan;
use split::Bounds;
pub use write::{EspHeader, write, write_esp};

use crate::ahead::Ahead;
use crate::lines::{Filled, Lines, origin};

/// Whether a spreadsheet would run `text`, or `text` would look as if it had been guarded against that.
fn needs_guard(text: &[u8]) -> bool {
    text.iter().find(|&&byte| byte != b'\'').is_some_and(|first| b"=+-@\t\r".contains(first))
}

/// How long a pipe is given to close a quote, or to follow a title with a header.
const PATIENCE: Duration = Duration::from_secs(2);

/// The records of `text`, which is whole lines, and how many of its bytes and lines they take.
fn decode(
    text: &[u8],
    bounds: Bounds,
    layout: &Layout,
    reading: &Reading,
    follows_update_block: &mut bool,
) -> (Records, usize, usize) {
    let fields = scan::fields(text, layout.syntax.separator);
    let (is_utf8, lines) = (fields.is_ascii || simdutf8::basic::from_utf8(text).is_ok(), fields.lines);
    if let Some(grid) = grid::Grid::new(text, &fields, layout.syntax, bounds, layout.width) {
        return (decode::decode(&grid, is_utf8, layout, reading, follows_update_block), text.len(), lines);
    }
    let mut table = split::split(text, fields.ends, layout.syntax, bounds, Some(layout.width));
    let mut records = decode::decode(&table, is_utf8, layout, reading, follows_update_block);
    records.bad.append(&mut table.bad);
    records.notes.add("blank rows skipped", table.blanks);
    (records, table.consumed, lines - memchr::memchr_iter(b'\n', &text[table.consumed..]).count())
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
    follows_update_block: bool,
    ahead: Option<Ahead>,
    /// Since when the first line of a pipe's text has waited for the lines that complete it.
    stalled: Option<Instant>,
}

/// `separator` is the one that is tried first.
pub fn read(place: &Place, reading: &Reading, separator: u8) -> Result<Opened> {
    let (mut source, origin) = (CsvSource::open(place, reading, separator, false)?, origin(place, "line"));
    if source.lines.is_file() {
        source.find_layout().map_err(|error| error.within(&origin.name))?;
    }
    Ok(Opened { source: Box::new(source), origin, rate: None })
}

pub fn read_esp(place: &Place, reading: &Reading, esp: &Esp, is_followed: bool) -> Result<Box<dyn Source>> {
    let source = CsvSource::open(place, reading, esp.separator, is_followed)?;
    Ok(Box::new(CsvSource { layout: Some(Layout::of_esp(esp, reading)), ..source }))
}

impl CsvSource {
    fn open(place: &Place, reading: &Reading, separator: u8, is_followed: bool) -> Result<Self> {
        Ok(Self {
            lines: Lines::open(place, reading.limits.record, is_followed)?,
            reading: reading.clone(),
            separator,
            layout: None,
            has_records: false,
            bad: Vec::new(),
            follows_update_block: false,
            ahead: None,
            stalled: None,
        })
    }

    fn is_out_of_patience(&self) -> bool {
        self.stalled.is_some_and(|since| since.elapsed() > PATIENCE)
    }

    /// Leaves the layout unknown if the input is empty so far, or if a pipe may yet bring the header.
    fn find_layout(&mut self) -> Result<Filled> {
        const LONGEST_TITLE: usize = 64 * 1024;
        let filled = self.lines.fill(&mut self.bad)?;
        if self.lines.text().trim_ascii().is_empty() {
            if let Some(header) = self.bad.pop() {
                return Err(Error::from(header.fault).within(format_args!("line {}", header.position)));
            }
            self.lines.consume(self.lines.text().len());
            return Ok(filled);
        }
        let may_come = !self.lines.is_file() && !self.lines.has_ended && self.lines.text().len() < LONGEST_TITLE;
        match Layout::find(self.lines.text(), &self.reading, self.separator) {
            Err(_) if may_come && !self.is_out_of_patience() => {
                self.stalled.get_or_insert_with(Instant::now);
                Ok(Filled::Pending)
            }
            found => {
                let (layout, header_bytes) = found?;
                self.lines.consume(header_bytes);
                (self.layout, self.has_records, self.stalled) = (Some(layout), true, None);
                Ok(Filled::Lines)
            }
        }
    }

    /// The next block's records, if it can be decoded without those before it.
    fn decoded_ahead(&mut self) -> Result<Option<Records>> {
        let is_apart = !self.has_records
            && !self.follows_update_block
            && self.lines.text().is_empty()
            && !self.lines.has_returned_blocks();
        let Some(layout) = self.layout.as_ref().filter(|_| is_apart && self.lines.is_file()) else { return Ok(None) };
        if self.ahead.is_none() {
            let (layout, reading) = (layout.clone(), self.reading.clone());
            self.ahead = Ahead::new(&self.lines, move |block| {
                let bounds =
                    Bounds { first_line: block.first_line, is_last: false, record_limit: reading.limits.record };
                let mut follows_update_block = false;
                let (records, consumed, _) = decode(&block.text, bounds, &layout, &reading, &mut follows_update_block);
                (consumed == block.text.len() && !follows_update_block).then_some(records)
            });
        }
        self.ahead.as_mut().map_or(Ok(None), |ahead| ahead.next(&mut self.lines))
    }

    /// If the text `is_last`, an open quote is a stray one.
    fn records(&mut self, is_last: bool) -> Records {
        let Some(layout) = &mut self.layout else { return Records::default() };
        let bounds = Bounds { first_line: self.lines.line, is_last, record_limit: self.reading.limits.record };
        let (mut records, consumed, lines) =
            decode(self.lines.text(), bounds, layout, &self.reading, &mut self.follows_update_block);
        records.bad.append(&mut self.bad);
        records.notes.add("rows skipped above a header", std::mem::take(&mut layout.titles));
        self.lines.consume_lines(consumed, lines);
        let waits = !self.lines.is_file() && !self.lines.text().is_empty();
        self.stalled = waits.then(|| self.stalled.filter(|_| consumed == 0).unwrap_or_else(Instant::now));
        self.has_records = false;
        records
    }
}

impl Source for CsvSource {
    fn poll(&mut self, _rows: usize) -> Result<Poll> {
        if let Some(records) = self.decoded_ahead()? {
            return Ok(Poll::Records(records));
        }
        let filled = match self.layout {
            None => self.find_layout()?,
            Some(_) if self.has_records => Filled::Lines,
            Some(_) => self.lines.fill(&mut self.bad)?,
        };
        Ok(match filled {
            Filled::Pending if !self.is_out_of_patience() => Poll::Pending,
            Filled::End if self.lines.text().is_empty() => Poll::End,
            _ => Poll::Records(self.records(self.lines.has_ended || self.is_out_of_patience())),
        })
    }

    fn leftovers(&mut self) -> Result<Option<Records>> {
        Ok(self.stalled.take().map(|_| self.records(true)))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        self.lines.progress()
    }
}
