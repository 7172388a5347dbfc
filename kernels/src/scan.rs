//! Scanning text for its structure.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::{Bits, compact, vectorised};

/// `N` bytes from `at` on. Those past the end are zero.
#[cold]
fn padded<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
    let (mut whole, rest) = ([0; N], text.get(at..).unwrap_or_default());
    whole[..rest.len().min(N)].copy_from_slice(&rest[..rest.len().min(N)]);
    whole
}

/// Makes a function that reads a number's worth of bytes, so that a short string can be handled as a whole.
macro_rules! reader {
    ($name:ident, $number:ty) => {
        /// The bytes from `at` on, the first of them lowest. Those past the end are zero.
        #[inline(always)]
        pub fn $name(text: &[u8], at: usize) -> $number {
            #[cold]
            #[inline(never)]
            fn at_end(text: &[u8], at: usize) -> $number {
                <$number>::from_le_bytes(padded(text, at))
            }
            match text.get(at..at.wrapping_add(size_of::<$number>())).and_then(<[u8]>::first_chunk) {
                Some(whole) => <$number>::from_le_bytes(*whole),
                None => at_end(text, at),
            }
        }
    };
}

reader!(word_at, u64);
reader!(wide_at, u128);

/// Appends `text[start..end]`. A short string is copied as one vector, which is several times as fast as a call.
#[inline(always)]
pub fn append(text: &[u8], start: usize, end: usize, out: &mut Vec<u8>) {
    const WIDE: usize = 16;
    #[inline(never)]
    fn append_long(text: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(text);
    }
    if end - start > WIDE {
        return append_long(&text[start..end], out);
    }
    let len = out.len() + (end - start);
    out.extend_from_slice(&wide_at(text, start).to_le_bytes());
    out.truncate(len);
}

/// Whether any item passes `test`. It does not stop early, and so is vectorised.
#[inline]
pub fn has_any<T: Copy>(items: &[T], test: impl Fn(T) -> bool) -> bool {
    vectorised(
        #[inline(always)]
        || items.iter().fold(0, |any, &item| any | u8::from(test(item))) != 0,
    )
}

pub struct Fields {
    /// The position of every separator and line feed.
    pub ends: Vec<u32>,
    pub lines: usize,
    pub quotes: usize,
    pub has_returns: bool,
    pub is_ascii: bool,
}

pub fn fields(text: &[u8], separator: u8) -> Fields {
    let (mut words, (blocks, rest)) = (vec![0; text.len().div_ceil(64)], text.as_chunks());
    let last = padded(rest, 0);
    let (lines, quotes, has_returns, high_bits) = dispatch!(Level::new(), simd => {
        let (mut lines, mut quotes, mut returns, mut all) = (0, 0, 0, u8x64::splat(simd, 0));
        for (word, block) in words.iter_mut().zip(blocks.iter().chain([&last])) {
            let block = u8x64::load_array_ref(simd, block);
            let feeds = block.simd_eq(b'\n').to_bitmask();
            *word = feeds | block.simd_eq(separator).to_bitmask();
            lines += feeds.count_ones() as usize;
            quotes += block.simd_eq(b'"').to_bitmask().count_ones() as usize;
            returns |= block.simd_eq(b'\r').to_bitmask();
            all |= block;
        }
        (lines, quotes, returns != 0, all.reduce_max())
    });
    Fields {
        ends: compact::indices(&Bits::from_words(words, text.len())),
        lines,
        quotes,
        has_returns,
        is_ascii: high_bits.is_ascii(),
    }
}

/// A text that is looked for often. If it is short, that takes one comparison.
pub struct Needle {
    head: u128,
    mask: u128,
    whole: Box<[u8]>,
}

impl Needle {
    pub fn new(whole: &[u8]) -> Self {
        Self {
            head: wide_at(whole, 0),
            mask: !u128::MAX.unbounded_shl(8 * whole.len().min(16) as u32),
            whole: whole.into(),
        }
    }

    /// Where it ends, if it is at `at`. It may end in zeros past the end of `text`.
    #[inline(always)]
    pub fn end_from(&self, text: &[u8], at: usize) -> Option<usize> {
        let has_head = wide_at(text, at) & self.mask == self.head;
        let is_there = if self.whole.len() <= 16 { has_head } else { has_head && text[at..].starts_with(&self.whole) };
        is_there.then_some(at + self.whole.len())
    }
}

/// The rows of a column of strings that are `wanted`. String `n` is `data[offsets[n]..offsets[n + 1]]`.
pub fn equal_strings(offsets: &[i64], data: &[u8], wanted: &[u8]) -> Bits {
    let wanted = Needle::new(wanted);
    Bits::from_fn(offsets.len() - 1, |row| {
        wanted.end_from(data, offsets[row] as usize).unwrap_or(usize::MAX) == offsets[row + 1] as usize
    })
}
