//! Comparisons that give one bit for each row.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8, i64x8};

use crate::{Bits, Operand};

const LANES: usize = 8;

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

/// Makes the function that compares values of one type, eight to a vector.
macro_rules! comparer {
    ($name:ident, $element:ty, $vector:ident) => {
        pub fn $name(comparison: Comparison, left: Operand<$element>, right: Operand<$element>, rows: usize) -> Bits {
            let left = match (left, right) {
                (Operand::All(a), Operand::All(b)) => return Bits::filled(rows, comparison.holds(&a, &b)),
                (Operand::All(_), Operand::Each(_)) => return $name(comparison.mirrored(), right, left, rows),
                (Operand::Each(values), _) => values,
            };
            let mut words = vec![0; left.len().div_ceil(64)];
            let whole = left.len() / LANES * LANES;
            if whole > 0 {
                let (bytes, left) = (bytemuck::cast_slice_mut::<u64, u8>(&mut words), left.as_chunks::<LANES>().0);
                dispatch!(Level::new(), simd => {
                    let load = |values| $vector::load_array_ref(simd, values);
                    match comparison {
                        Comparison::Equal => pack!(bytes, load, left, simd_eq, right),
                        Comparison::NotEqual => pack!(bytes, load, left, simd_ne, right),
                        Comparison::Less => pack!(bytes, load, left, simd_lt, right),
                        Comparison::LessOrEqual => pack!(bytes, load, left, simd_le, right),
                        Comparison::Greater => pack!(bytes, load, left, simd_gt, right),
                        Comparison::GreaterOrEqual => pack!(bytes, load, left, simd_ge, right),
                    }
                });
                words.iter_mut().for_each(|word| *word = u64::from_le(*word));
            }
            for (row, a) in left.iter().enumerate().skip(whole) {
                let b = match right {
                    Operand::All(b) => b,
                    Operand::Each(right) => right[row],
                };
                words[row / 64] |= u64::from(comparison.holds(a, &b)) << (row % 64);
            }
            Bits::from_words(words, left.len())
        }
    };
}

macro_rules! pack {
    ($bytes:ident, $load:ident, $left:ident, $test:ident, $right:ident) => {
        match $right {
            Operand::All(b) => {
                for (byte, a) in $bytes.iter_mut().zip($left) {
                    *byte = $load(a).$test(b).to_bitmask() as u8;
                }
            }
            Operand::Each(right) => {
                for ((byte, a), b) in $bytes.iter_mut().zip($left).zip(right.as_chunks::<LANES>().0) {
                    *byte = $load(a).$test($load(b)).to_bitmask() as u8;
                }
            }
        }
    };
}

comparer!(integers, i64, i64x8);
comparer!(floats, f64, f64x8);
