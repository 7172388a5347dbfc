//! Element-wise arithmetic and conversion.

use crate::{Operand, vectorised};

#[inline]
pub fn unary<T: Copy, U: Copy + Default>(values: &[T], operation: impl Fn(T) -> U) -> Vec<U> {
    let mut out = Vec::with_capacity(values.len());
    vectorised(
        #[inline(always)]
        || out.extend(values.iter().map(|&value| operation(value))),
    );
    out
}

/// Like [`unary`], and `operation` is also given each value's place.
#[inline]
pub fn counted<T: Copy, U>(values: &[T], operation: impl Fn(i64, T) -> U) -> Vec<U> {
    let mut out = Vec::with_capacity(values.len());
    vectorised(
        #[inline(always)]
        || out.extend(values.iter().enumerate().map(|(place, &value)| operation(place as i64, value))),
    );
    out
}

#[inline]
pub fn binary<T: Copy, U: Copy + Default>(
    left: Operand<T>,
    right: Operand<T>,
    rows: usize,
    operation: impl Fn(T, T) -> U,
) -> Vec<U> {
    match (left, right) {
        (Operand::All(a), Operand::All(b)) => vec![operation(a, b); rows],
        (Operand::All(a), Operand::Each(right)) => unary(right, |b| operation(a, b)),
        (Operand::Each(left), Operand::All(b)) => unary(left, |a| operation(a, b)),
        (Operand::Each(left), Operand::Each(right)) => {
            let mut out = Vec::with_capacity(rows);
            vectorised(
                #[inline(always)]
                || out.extend(left.iter().zip(right).map(|(&a, &b)| operation(a, b))),
            );
            out
        }
    }
}
