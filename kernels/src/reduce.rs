//! Reductions of a whole slice. None stops early, so all of them vectorise.

use crate::vectorised;

/// The least and greatest value; `(i64::MAX, i64::MIN)` of none.
pub fn bounds(values: &[i64]) -> (i64, i64) {
    vectorised(
        #[inline(always)]
        || values.iter().fold((i64::MAX, i64::MIN), |(low, high), &value| (low.min(value), high.max(value))),
    )
}

pub fn is_ascending(values: &[i64]) -> bool {
    let next = values.get(1..).unwrap_or_default();
    vectorised(
        #[inline(always)]
        || values.iter().zip(next).fold(0, |descents, (a, b)| descents | i64::from(a > b)) == 0,
    )
}

pub fn bitwise_or(values: &[i64]) -> i64 {
    vectorised(
        #[inline(always)]
        || values.iter().fold(0, |all, value| all | value),
    )
}
