//! From the cells of a text format to a column. The plain spellings are read here, and any other by the format.

use millrace_core::text::{Spelling, parse_double, parse_integer, parse_plain_time};
use millrace_core::{Column, Failures, Fault, Type, Value};
use millrace_kernels::digits::{self, Numbers};
use millrace_kernels::{Bits, scan};

/// Part of a text. What lies around it lets it be read a word at a time.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub text: &'a [u8],
    pub start: usize,
    pub end: usize,
}

impl<'a> Span<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.text[self.start..self.end]
    }
}

/// It ends before it starts, so nothing is read from it.
pub const ELSEWHERE: [u32; 2] = [1, 0];

/// The cells of one column.
pub trait Cells<'a> {
    fn rows(&self) -> usize;

    /// The cell as it is written, but for a CSV cell's quotes.
    fn span(&self, row: usize) -> Span<'a>;

    /// The same for all rows, as parts of one text, or else [`ELSEWHERE`].
    fn spans(&self) -> (&'a [u8], Vec<[u32; 2]>);

    /// The text in such a span, if it stands for itself and is valid.
    fn text(&self, span: Span<'a>) -> Option<Span<'a>>;

    fn slowly(&self, row: usize, ty: &Type) -> Result<Value<'a>, Fault>;
}

/// The rows that turn out to be null, or fail.
#[derive(Default)]
struct Gaps {
    valid: Option<Bits>,
    failures: Failures,
}

impl Gaps {
    #[inline(never)]
    fn read<'a>(&mut self, cells: &impl Cells<'a>, row: usize, ty: &Type) -> Value<'a> {
        let value = cells.slowly(row, ty).map_err(|fault| self.failures.push((row as u32, fault))).unwrap_or_default();
        if value.is_null() {
            self.valid.get_or_insert_with(|| Bits::filled(cells.rows(), true)).set(row, false);
        }
        value
    }

    #[inline(always)]
    fn words<'a>(&mut self, cells: &impl Cells<'a>, ty: &Type, quickly: impl Fn(usize) -> Option<i64>) -> Column {
        let mut words = vec![0; cells.rows()];
        for (row, word) in words.iter_mut().enumerate() {
            *word = match quickly(row) {
                Some(word) => word,
                None => self.read(cells, row, ty).word(),
            };
        }
        Column::from_words(words)
    }

    /// `read` takes the plainest, and `parse` some more.
    fn numbers<'a>(
        &mut self,
        cells: &impl Cells<'a>,
        ty: &Type,
        read: fn(&[u8], &[[u32; 2]]) -> Numbers,
        parse: impl Fn(&[u8]) -> Option<i64>,
    ) -> Column {
        let (text, spans) = cells.spans();
        let Numbers { mut words, mut unread } = read(text, &spans);
        let fits = |word: &i64| *ty != Type::Int || i32::try_from(*word).is_ok();
        if *ty == Type::Int && scan::has_any(&words, |word| i32::try_from(word).is_err()) {
            unread = (0..).zip(&words).filter(|(_, word)| !fits(word)).map(|(row, _)| row).collect();
        }
        for row in unread.into_iter().map(|row| row as usize) {
            words[row] =
                parse(cells.span(row).bytes()).filter(fits).unwrap_or_else(|| self.read(cells, row, ty).word());
        }
        Column::from_words(words)
    }

    fn strings<'a>(&mut self, cells: &impl Cells<'a>, ty: &Type) -> Column {
        let (mut offsets, mut data) = (vec![0; cells.rows() + 1], Vec::with_capacity(16 * (cells.rows() + 1)));
        let (is_text, (text, spans)) = (*ty == Type::Text, cells.spans());
        for (row, (offset, [start, end])) in offsets[1..].iter_mut().zip(spans).enumerate() {
            let span = (is_text && start < end).then_some(Span { text, start: start as usize, end: end as usize });
            match span.and_then(|span| cells.text(span)) {
                Some(Span { text, start, end }) => scan::append(text, start, end, &mut data),
                None => data.extend_from_slice(self.read(cells, row, ty).bytes()),
            }
            *offset = data.len() as i64;
        }
        Column::from_strings(offsets, data)
    }
}

/// Whether a glance shows that no cell can fail.
fn are_valid<'a>(cells: &impl Cells<'a>, ty: &Type, spelling: &Spelling) -> bool {
    let (longest, may_have_point) = match ty {
        Type::Int => (9, false),
        Type::Long => (16, false),
        Type::Double if !spelling.points_may_group => (16, true),
        _ => return false,
    };
    let (text, spans) = cells.spans();
    digits::are_numbers(text, &spans, longest, may_have_point)
}

/// A row that fails is null. Unless the column `is_needed`, any other may be too.
pub fn read_column<'a>(cells: &impl Cells<'a>, ty: &Type, spelling: &Spelling, is_needed: bool) -> (Column, Failures) {
    if !is_needed && are_valid(cells, ty, spelling) {
        return Default::default();
    }
    let mut gaps = Gaps::default();
    let column = match ty {
        Type::Long | Type::Int => gaps.numbers(cells, ty, digits::integers, parse_integer),
        Type::Double if !spelling.points_may_group => {
            gaps.numbers(cells, ty, digits::decimals, |text| Some(parse_double(text)?.to_bits() as i64))
        }
        Type::Timestamp if spelling.date_format.is_none() => gaps.words(cells, ty, |row| {
            let span = cells.span(row);
            parse_plain_time(cells.text(span).unwrap_or(span).bytes(), spelling.stamp_unit)
        }),
        _ if ty.is_word() => gaps.words(cells, ty, |_| None),
        _ => gaps.strings(cells, ty),
    };
    (column.with_validity(gaps.valid), gaps.failures)
}
