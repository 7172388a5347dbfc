use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use serde::{Deserialize, Serialize};

/// One bit for each row. The bits past the end of the last word are always zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bits {
    words: Vec<u64>,
    len: usize,
}

impl Bits {
    #[inline]
    pub fn filled(len: usize, value: bool) -> Self {
        Self::from_words(vec![if value { u64::MAX } else { 0 }; len.div_ceil(64)], len)
    }

    #[inline]
    pub fn from_words(mut words: Vec<u64>, len: usize) -> Self {
        words.resize(len.div_ceil(64), 0);
        if let (Some(last), used @ 1..) = (words.last_mut(), len % 64) {
            *last &= (1 << used) - 1;
        }
        Self { words, len }
    }

    #[inline(always)]
    pub fn from_fn(len: usize, mut bit: impl FnMut(usize) -> bool) -> Self {
        let mut words = Vec::with_capacity(len.div_ceil(64));
        for start in (0..len).step_by(64) {
            let mut word = 0;
            for lane in 0..64.min(len - start) {
                word |= u64::from(bit(start + lane)) << lane;
            }
            words.push(word);
        }
        Self { words, len }
    }

    pub fn from_flags(flags: &[bool]) -> Self {
        let bytes: &[u8] = bytemuck::cast_slice(flags);
        let (blocks, rest) = bytes.as_chunks();
        let mut words = vec![0; flags.len().div_ceil(64)];
        dispatch!(Level::new(), simd => for (word, block) in words.iter_mut().zip(blocks) {
            *word = u8x64::load_array_ref(simd, block).simd_eq(1).to_bitmask();
        });
        rest.iter().enumerate().for_each(|(lane, &flag)| words[blocks.len()] |= u64::from(flag) << lane);
        Self { words, len: flags.len() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// False past the end, and so for [`NONE`](crate::NONE).
    #[inline]
    pub fn get(&self, index: usize) -> bool {
        self.words.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    #[inline]
    pub fn set(&mut self, index: usize, value: bool) {
        debug_assert!(index < self.len);
        let word = &mut self.words[index / 64];
        *word = *word & !(1 << (index % 64)) | u64::from(value) << (index % 64);
    }

    pub fn count(&self) -> usize {
        crate::vectorised(
            #[inline(always)]
            || self.words.iter().map(|word| word.count_ones() as usize).sum(),
        )
    }

    pub fn any(&self) -> bool {
        self.words.iter().any(|&word| word != 0)
    }

    pub fn all(&self) -> bool {
        let (whole, rest) = self.words.split_at(self.len / 64);
        whole.iter().all(|&word| word == u64::MAX) && rest.iter().all(|&word| word == (1 << (self.len % 64)) - 1)
    }

    pub fn and(self, other: &Self) -> Self {
        self.combine(other, |a, b| a & b)
    }

    pub fn or(self, other: &Self) -> Self {
        self.combine(other, |a, b| a | b)
    }

    pub fn and_not(self, other: &Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }

    pub fn inverted(mut self) -> Self {
        self.words.iter_mut().for_each(|word| *word = !*word);
        Self::from_words(self.words, self.len)
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        let word = |index: usize| u128::from(*self.words.get(start / 64 + index).unwrap_or(&0));
        let shifted = |index: usize| ((word(index) | word(index + 1) << 64) >> (start % 64)) as u64;
        Self::from_words((0..len.div_ceil(64)).map(shifted).collect(), len)
    }

    fn combine(mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        assert_eq!(self.len, other.len);
        self.words.iter_mut().zip(&other.words).for_each(|(a, &b)| *a = operation(*a, b));
        self
    }
}
