//! The last step of transforming real samples as if they were half as many complex ones.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use crate::Number;

const LANES: usize = 8;

/// A real and an imaginary part.
pub type Complex = [f64; 2];

/// Twice the bin, from the packed transform's bin and its mirror image.
#[inline(always)]
fn doubled_bin<T: Number>([a, b]: [T; 2], [c, d]: [T; 2], [cosine, sine]: [T; 2]) -> [T; 2] {
    let (odd_real, odd_imaginary) = (b + d, c - a);
    [a + c + (cosine * odd_real - sine * odd_imaginary), b - d + (cosine * odd_imaginary + sine * odd_real)]
}

#[inline(always)]
fn parts<S: Simd>(simd: S, numbers: &[Complex]) -> [f64x8<S>; 2] {
    let (first, second) = numbers[..LANES].as_flattened().split_at(LANES);
    f64x8::from_slice(simd, first).deinterleave(f64x8::from_slice(simd, second)).into()
}

/// Fills `bins`, from bin `first` on. `packed` is the transform of the samples in pairs, with its first bin again at its
/// end, and `twiddles` has `exp(-2πik/n)` for each bin `k` of `n` samples.
pub fn unpack(packed: &[Complex], twiddles: &[Complex], first: usize, bins: &mut [Complex]) {
    let (blocks, rest) = bins.as_chunks_mut::<LANES>();
    dispatch!(Level::new(), simd => for (index, block) in blocks.iter_mut().enumerate() {
        let bin = first + index * LANES;
        let [c, d] = parts(simd, &packed[packed.len() - bin - LANES..]);
        let [real, imaginary] = doubled_bin(parts(simd, &packed[bin..]), [c.reverse(), d.reverse()], parts(simd, &twiddles[bin..]));
        let ((low, high), out) = ((real * 0.5).interleave(imaginary * 0.5), block.as_flattened_mut());
        low.store_slice(&mut out[..LANES]);
        high.store_slice(&mut out[LANES..]);
    });
    for (bin, out) in (first + blocks.len() * LANES..).zip(rest) {
        *out = doubled_bin(packed[bin], packed[packed.len() - 1 - bin], twiddles[bin]).map(|part| part * 0.5);
    }
}
