//! Loops over slices, which the operators of millrace run on.
//!
//! Most are plain loops of a shape that the compiler vectorises. [`vectorised`] compiles one once for each instruction
//! set and picks one at run time, so a baseline x86 binary still uses AVX2 or AVX-512 where the CPU has them.

pub mod biquad;
mod bits;
pub mod compact;
pub mod compare;
pub mod digits;
pub mod edges;
pub mod fourier;
pub mod keys;
pub mod map;
pub mod reduce;
pub mod scan;
pub mod search;
pub mod signal;
mod sum;

use std::ops::{Add, Mul, Sub};

pub use bits::Bits;
pub use sum::{ExactSum, ProductSum};

/// The row index or slot that stands for "none".
pub const NONE: u32 = u32::MAX;

/// One side of a kernel: a value for each row, or one for all.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, T> {
    Each(&'a [T]),
    All(T),
}

/// Lengthens state that is indexed by slot or by row.
#[inline]
pub fn grow<T: Clone>(values: &mut Vec<T>, len: usize, fresh: T) {
    /// A longer vector is slow to move, and the pages that it does not use take no memory.
    const SMALL_BYTES: usize = 1 << 20;
    if values.len() < len {
        if values.capacity() < len && len * size_of::<T>() < SMALL_BYTES {
            values.reserve_exact(len + len / 8 - values.len());
        }
        values.resize(len, fresh);
    }
}

/// A double, or a vector of them.
trait Number: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Number for T {}

/// Runs `kernel` with the best instructions that this CPU has. Mark the closure `#[inline(always)]`.
#[inline(always)]
fn vectorised<R>(kernel: impl FnOnce() -> R) -> R {
    fearless_simd::dispatch!(fearless_simd::Level::new(), _simd => kernel())
}

/// The instruction set that the kernels use on this CPU, such as `AVX2` or `NEON`.
pub fn simd_in_use() -> String {
    match format!("{:?}", fearless_simd::Level::new()).split('(').next().unwrap_or_default() {
        "Fallback" => "none".into(),
        level => level.to_uppercase().replace('_', "."),
    }
}
