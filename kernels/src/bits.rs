use serde::{Deserialize, Serialize};

/// One bit for each row. The bits past the end of the last word are always zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bits {
    words: Vec<u64>,
    len: usize,
}

impl Bits {
    pub fn filled(len: usize, value: bool) -> Self {
        Self::from_words(vec![if value { u64::MAX } else { 0 }; len.div_ceil(64)], len)
    }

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
        self.count() == self.len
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
        Self::from_fn(len, |index| self.get(start + index))
    }

    fn combine(mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        assert_eq!(self.len, other.len);
        self.words.iter_mut().zip(&other.words).for_each(|(a, &b)| *a = operation(*a, b));
        self
    }
}
