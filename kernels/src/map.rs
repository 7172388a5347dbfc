//! Element-wise arithmetic and conversion.

use crate::{Operand, vectorised};

/// The output is allocated inside the kernel. Only then can the compiler tell that writing it leaves alone what an
/// operation has captured, and without that it does not vectorise.
#[inline(always)]
fn collected<U>(items: impl ExactSizeIterator<Item = U>) -> Vec<U> {
    vectorised(
        #[inline(always)]
        || {
            let mut out = Vec::with_capacity(items.len());
            out.extend(items);
            out
        },
    )
}

#[inline]
pub fn unary<T: Copy, U>(values: &[T], operation: impl Fn(T) -> U) -> Vec<U> {
    collected(values.iter().map(move |&value| operation(value)))
}

/// Like [`unary`], and `operation` is also given each value's place.
#[inline]
pub fn counted<T: Copy, U>(values: &[T], operation: impl Fn(i64, T) -> U) -> Vec<U> {
    collected(values.iter().enumerate().map(move |(place, &value)| operation(place as i64, value)))
}

#[inline]
pub fn binary<T: Copy, U: Copy>(
    left: Operand<T>,
    right: Operand<T>,
    rows: usize,
    operation: impl Fn(T, T) -> U,
) -> Vec<U> {
    match (left, right) {
        (Operand::All(a), Operand::All(b)) => vec![operation(a, b); rows],
        (Operand::All(a), Operand::Each(right)) => unary(right, move |b| operation(a, b)),
        (Operand::Each(left), Operand::All(b)) => unary(left, move |a| operation(a, b)),
        (Operand::Each(left), Operand::Each(right)) => {
            collected(left.iter().zip(right).map(move |(&a, &b)| operation(a, b)))
        }
    }
}
