//! Loops over slices, which the operators of millrace run on.
//!
//! Each is a plain loop of a shape that the compiler vectorises. [`vectorised`] compiles it once for each instruction
//! set and picks one at run time, so a baseline x86 binary still uses AVX2 or AVX-512 where the CPU has them.

mod bits;
pub mod compact;
pub mod compare;
pub mod keys;
pub mod map;
pub mod reduce;
pub mod scan;
pub mod signal;
mod sum;

pub use bits::Bits;
pub use sum::ExactSum;

/// The row index or slot that stands for "none".
pub const NONE: u32 = u32::MAX;

/// One side of a kernel: a value for each row, or one for all.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, T> {
    Each(&'a [T]),
    All(T),
}

/// Runs `kernel` with the best instructions that this CPU has. Mark the closure `#[inline(always)]`.
#[inline(always)]
fn vectorised<R>(kernel: impl FnOnce() -> R) -> R {
    fearless_simd::dispatch!(fearless_simd::Level::new(), _simd => kernel())
}
