//! A block in which every line is a record of the right width, as nearly all are. Its cells need no list of their own.

use millrace_kernels::scan::Fields;

use super::decode::Rows;
use super::split::{Bounds, Syntax};
use crate::cells::Span;

pub struct Grid<'a> {
    text: &'a [u8],
    ends: &'a [u32],
    width: usize,
    first_line: i64,
    has_quotes: bool,
    has_returns: bool,
}

impl<'a> Grid<'a> {
    /// `None` if a line is blank or too long, or if a quote does more than enclose a cell.
    pub fn new(text: &'a [u8], fields: &'a Fields, syntax: Syntax, bounds: Bounds, width: usize) -> Option<Self> {
        if fields.ends.len() != fields.lines * width || syntax.has_escapes && memchr::memchr(b'\\', text).is_some() {
            return None;
        }
        let grid = Self {
            text,
            ends: &fields.ends,
            width,
            first_line: bounds.first_line,
            has_quotes: fields.quotes > 0,
            has_returns: fields.has_returns,
        };
        let mut start = 0;
        for (row, ends) in fields.ends.chunks_exact(width).enumerate() {
            let end = ends[width - 1] as usize;
            let is_blank = || (0..width).all(|column| grid.cell(row, column).0.bytes().trim_ascii().is_empty());
            let may_be_blank = text[start] <= b'"' || start == ends[0] as usize;
            if text[end] != b'\n' || end - start > bounds.record_limit || may_be_blank && is_blank() {
                return None;
            }
            start = end + 1;
        }
        let quoted = || {
            (0..fields.lines).map(|row| (0..width).filter(|&column| grid.cell(row, column).1).count()).sum::<usize>()
        };
        (!grid.has_quotes || 2 * quoted() == fields.quotes).then_some(grid)
    }

    #[inline(always)]
    fn start(&self, cell: usize) -> usize {
        self.ends.get(cell.wrapping_sub(1)).map_or(0, |&end| end as usize + 1)
    }
}

impl Rows for Grid<'_> {
    fn len(&self) -> usize {
        self.ends.len() / self.width
    }

    fn width(&self, _row: usize) -> usize {
        self.width
    }

    #[inline(always)]
    fn cell(&self, row: usize, column: usize) -> (Span<'_>, bool) {
        let (text, cell) = (self.text, row * self.width + column);
        let (start, mut end) = (self.start(cell), self.ends[cell] as usize);
        if column + 1 == self.width {
            end -= usize::from(text.get(end.wrapping_sub(1)) == Some(&b'\r'));
        }
        let is_quoted = self.has_quotes && matches!(text[start..end], [b'"', .., b'"']);
        (Span { text, start: start + usize::from(is_quoted), end: end - usize::from(is_quoted) }, is_quoted)
    }

    fn column(&self, column: usize) -> (&[u8], Vec<[u32; 2]>) {
        let (width, has_returns) = (self.width, column + 1 == self.width && self.has_returns);
        let careful = if self.has_quotes || has_returns { self.len() } else { self.len().min(1) };
        let mut spans = Vec::with_capacity(self.len());
        spans.extend((0..careful).map(|row| self.cell(row, column).0).map(|span| [span.start as u32, span.end as u32]));
        let ends = self.ends.get((careful * width + column).wrapping_sub(1)..).unwrap_or_default();
        let span = |row: usize| ends[row * width..].first_chunk().map_or([0; 2], |&[before, end]| [before + 1, end]);
        spans.extend((0..self.len() - careful).map(span));
        (self.text, spans)
    }

    fn line(&self, row: usize) -> i64 {
        self.first_line + row as i64
    }

    fn record(&self, row: usize) -> &[u8] {
        &self.text[self.start(row * self.width)..self.start((row + 1) * self.width)]
    }
}
