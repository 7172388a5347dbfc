//! Comparisons that give one bit for each row.

use crate::{Bits, Operand, vectorised};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// As in Java and C, NaN is unequal to everything, and neither less nor greater.
    #[inline(always)]
    pub fn holds<T: PartialOrd + ?Sized>(self, left: &T, right: &T) -> bool {
        match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
        }
    }

    /// The comparison that gives the same answer when its sides are exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }
}

pub fn integers(comparison: Comparison, left: Operand<i64>, right: Operand<i64>, rows: usize) -> Bits {
    compare(comparison, left, right, rows)
}

pub fn floats(comparison: Comparison, left: Operand<f64>, right: Operand<f64>, rows: usize) -> Bits {
    compare(comparison, left, right, rows)
}

fn compare<T: PartialOrd + Copy>(comparison: Comparison, left: Operand<T>, right: Operand<T>, rows: usize) -> Bits {
    let left = match (left, right) {
        (Operand::All(a), Operand::All(b)) => return Bits::filled(rows, comparison.holds(&a, &b)),
        (Operand::All(_), Operand::Each(_)) => return compare(comparison.mirrored(), right, left, rows),
        (Operand::Each(values), _) => values,
    };
    macro_rules! loop_for_each {
        ($($name:ident),*) => {
            match comparison {
                $(Comparison::$name => pack(left, right, |a, b| Comparison::$name.holds(&a, &b)),)*
            }
        };
    }
    loop_for_each!(Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual)
}

/// Packs the result of `test` for each row into bits.
#[inline(always)]
pub(crate) fn pack<T: Copy>(left: &[T], right: Operand<T>, test: impl Fn(T, T) -> bool) -> Bits {
    let mut words = vec![0; left.len().div_ceil(64)];
    let (blocks, rest) = left.as_chunks::<64>();
    if !blocks.is_empty() {
        vectorised(
            #[inline(always)]
            || match right {
                Operand::All(b) => {
                    for (word, a) in words.iter_mut().zip(blocks) {
                        *word = pack_block(|lane| test(a[lane], b));
                    }
                }
                Operand::Each(right) => {
                    for ((word, a), b) in words.iter_mut().zip(blocks).zip(right.as_chunks::<64>().0) {
                        *word = pack_block(|lane| test(a[lane], b[lane]));
                    }
                }
            },
        );
    }
    for (lane, &a) in rest.iter().enumerate() {
        let b = match right {
            Operand::All(b) => b,
            Operand::Each(right) => right[blocks.len() * 64 + lane],
        };
        words[blocks.len()] |= u64::from(test(a, b)) << lane;
    }
    Bits::from_words(words, left.len())
}

/// Compares into bytes, which vectorises on every target, then gathers eight of them with each multiplication.
#[inline(always)]
fn pack_block(test: impl Fn(usize) -> bool) -> u64 {
    let mut bytes = [0_u8; 64];
    for (lane, byte) in bytes.iter_mut().enumerate() {
        *byte = u8::from(test(lane));
    }
    let mut word = 0;
    for (index, eight) in bytes.as_chunks::<8>().0.iter().enumerate() {
        word |= (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (index * 8);
    }
    word
}
