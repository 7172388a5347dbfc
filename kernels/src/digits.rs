//! Decimal digits, eight at a time in one word. The first digit is in the lowest byte.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

use crate::scan::{wide_at, word_at};
use crate::{Operand, compact, compare, vectorised};

const ONES: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x80 * ONES;
const ZEROS: u64 = b'0' as u64 * ONES;
const EIGHT_DIGITS: u64 = 100_000_000;

/// Marks the bytes that are over nine. The lowest mark is exact.
#[inline(always)]
fn non_digits(digits: u64) -> u64 {
    (digits.wrapping_add(0x76 * ONES) | digits) & HIGH_BITS
}

/// Marks the bytes that are less than `limit`. The lowest mark is exact.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(u64::from(limit) * ONES) & !word & HIGH_BITS
}

/// The last `len` characters of a word, from 0 to 8, as digits with zeros before them.
#[inline(always)]
fn last_digits(word: u64, len: u64) -> u64 {
    (word ^ ZEROS) & !u64::MAX.unbounded_shr(8 * len as u32)
}

#[inline(always)]
fn value_of(digits: u64) -> u64 {
    let pairs = (digits & 0x000F_000F_000F_000F) * 10 + ((digits >> 8) & 0x000F_000F_000F_000F);
    let fours = (pairs & 0x0000_00FF_0000_00FF) * 100 + ((pairs >> 16) & 0x0000_00FF_0000_00FF);
    (fours & 0xFFFF) * 10_000 + (fours >> 32)
}

/// Stands for what could not be read. As a double it is a NaN.
const UNREAD: i64 = i64::MAX;

/// Numbers that have been read, and the rows that were not plain enough for that.
pub struct Numbers {
    pub words: Vec<i64>,
    pub unread: Vec<u32>,
}

/// The last eight bytes up to the end of each span, and how many characters follow its sign: negated if that is a
/// minus, and zero if it cannot be read.
#[inline(always)]
fn tails(text: &[u8], spans: &[[u32; 2]]) -> (Vec<i64>, Vec<i32>) {
    let tail = |&[start, end]: &[u32; 2]| match (
        text.get(start as usize),
        text.get(..end as usize).and_then(<[u8]>::last_chunk),
    ) {
        (Some(&first), Some(last)) => {
            let len = end.saturating_sub(start) as i32;
            (i64::from_le_bytes(*last), if first == b'-' { 1 - len.max(1) } else { len })
        }
        _ => (0, 0),
    };
    spans.iter().map(tail).unzip()
}

/// Whether each span is empty, or is a number of at most `longest` characters, which is 16 or less: digits, with or
/// without a minus sign, and if it `may_have_point`, one of those before the last.
pub fn are_numbers(text: &[u8], spans: &[[u32; 2]], longest: u32, may_have_point: bool) -> bool {
    dispatch!(Level::new(), simd => spans.iter().all(|&[start, end]| {
        let bytes = u8x16::load_array(simd, wide_at(text, start as usize).to_le_bytes());
        let len = end.wrapping_sub(start);
        let whole = (1 << len.min(16)) - 1;
        let (others, before_last) = ((bytes - b'0').simd_gt(9).to_bitmask() & whole, whole >> 1);
        let sign = bytes.simd_eq(b'-').to_bitmask() & before_last & 1;
        let points = if may_have_point { bytes.simd_eq(b'.').to_bitmask() & before_last } else { 0 };
        (len <= longest) & (others == sign | points.isolate_lowest_one())
    }))
}

fn numbers(words: Vec<i64>) -> Numbers {
    let unread =
        compare::integers(compare::Comparison::Equal, Operand::Each(&words), Operand::All(UNREAD), words.len());
    Numbers { unread: compact::indices(&unread), words }
}

/// Reads the spans of `text` that are from 1 to 16 digits, with or without a minus sign.
pub fn integers(text: &[u8], spans: &[[u32; 2]]) -> Numbers {
    #[inline(always)]
    fn integer(head: u64, tail: i64, length: i32) -> i64 {
        let len = u64::from(length.unsigned_abs());
        let (head, tail) = (last_digits(head, len.clamp(8, 16) - 8), last_digits(tail as u64, len.min(8)));
        let size = (value_of(head) * EIGHT_DIGITS + value_of(tail)) as i64;
        let is_read = (non_digits(head) | non_digits(tail) == 0) & (1..=16).contains(&len);
        if !is_read {
            UNREAD
        } else if length < 0 {
            -size
        } else {
            size
        }
    }
    let (mut words, lengths) = tails(text, spans);
    vectorised(
        #[inline(always)]
        || {
            if lengths.iter().fold(0, |most, length| length.unsigned_abs().max(most)) <= 8 {
                return words
                    .iter_mut()
                    .zip(&lengths)
                    .for_each(|(word, &length)| *word = integer(ZEROS, *word, length.clamp(-8, 8)));
            }
            let heads: Vec<u64> =
                spans.iter().map(|&[_, end]| word_at(text, (end as usize).wrapping_sub(16))).collect();
            for ((word, &length), &head) in words.iter_mut().zip(&lengths).zip(&heads) {
                *word = integer(head, *word, length);
            }
        },
    );
    numbers(words)
}

/// Reads, as the bits of doubles, the spans that are digits and at most one point, eight in all or fewer, with or without
/// a minus sign.
pub fn decimals(text: &[u8], spans: &[[u32; 2]]) -> Numbers {
    let (mut words, lengths) = tails(text, spans);
    vectorised(
        #[inline(always)]
        || {
            for (word, &length) in words.iter_mut().zip(&lengths) {
                let len = u64::from(length.unsigned_abs());
                let written = last_digits(*word as u64, len.min(8));
                let points = below(written ^ (u64::from(b'.' ^ b'0') * ONES), 1);
                let through_point = if points == 0 { 0 } else { points ^ points.wrapping_sub(1) };
                let digits = written & !through_point | (written << 8) & through_point;
                // The units now stand where the point did. Both numbers are exact, so their quotient is rounded once.
                let one = value_of((points & through_point) >> 7).max(1);
                let size = f64::from(value_of(digits) as i32) / f64::from(one as i32);
                let is_read = (non_digits(digits) == 0) & (len > u64::from(points != 0)) & (len <= 8);
                *word = if is_read { size.to_bits() as i64 | i64::from(length) & i64::MIN } else { UNREAD };
            }
        },
    );
    numbers(words)
}

/// The first place from `at` on that `mark` finds in a word. It must mark zero bytes.
#[inline(always)]
fn first_marked(text: &[u8], mut at: usize, mark: impl Fn(u64) -> u64) -> usize {
    loop {
        match mark(word_at(text, at)) {
            0 => at += 8,
            marks => return at + marks.trailing_zeros() as usize / 8,
        }
    }
}

/// Where the run of digits that starts at `at` ends.
#[inline(always)]
pub fn end_of_digits(text: &[u8], at: usize) -> usize {
    first_marked(text, at, |word| non_digits(word ^ ZEROS))
}

/// The first quote, backslash or control character from `at` on, or else the end.
#[inline(always)]
pub fn end_of_plain_string(text: &[u8], at: usize) -> usize {
    let equal = |word: u64, byte: u8| below(word ^ (u64::from(byte) * ONES), 1);
    first_marked(text, at, |word| equal(word, b'"') | equal(word, b'\\') | below(word, b' '))
}

/// The eight digits of a number under 100,000,000.
#[inline(always)]
fn digits_of(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let pairs = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | (pairs - 10 * tens) << 8
}

#[inline(always)]
fn append_digits(digits: u64, count: usize, out: &mut Vec<u8>) {
    let len = out.len() + count;
    out.extend_from_slice(&((digits | ZEROS) >> (64 - 8 * count)).to_le_bytes());
    out.truncate(len);
}

/// Appends the last `count` digits, from 1 to 8, of a number under 100,000,000.
#[inline(always)]
pub fn write_padded(number: u32, count: usize, out: &mut Vec<u8>) {
    append_digits(digits_of(number.into()), count, out);
}

#[inline(always)]
pub fn write_integer(number: i64, out: &mut Vec<u8>) {
    if number < 0 {
        out.push(b'-');
    }
    let size = number.unsigned_abs();
    let (first, rest) = match size {
        ..EIGHT_DIGITS => (size, 0),
        _ if size < EIGHT_DIGITS * EIGHT_DIGITS => (size / EIGHT_DIGITS, 1),
        _ => (size / (EIGHT_DIGITS * EIGHT_DIGITS), 2),
    };
    let digits = digits_of(first);
    append_digits(digits, 8 - (digits | 1 << 63).trailing_zeros() as usize / 8, out);
    if rest > 1 {
        append_digits(digits_of(size / EIGHT_DIGITS % EIGHT_DIGITS), 8, out);
    }
    if rest > 0 {
        append_digits(digits_of(size % EIGHT_DIGITS), 8, out);
    }
}
