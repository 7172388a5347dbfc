//! Reductions and convolutions of sampled signals.
//!
//! The order of every sum is fixed and nothing is fused, so a result is the same on every CPU. The compiler does not
//! vectorise such sums well, so they name their vectors.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use crate::vectorised;

const LANES: usize = 8;

#[inline(always)]
fn total<S: Simd>(lanes: f64x8<S>) -> f64 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let pair = low + high;
    pair[0] + pair[1]
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a_blocks, a_rest), (b_blocks, b_rest), mut sums) = (a.as_chunks(), b.as_chunks(), f64x8::splat(simd, 0.0));
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        sums += f64x8::load_array_ref(simd, a) * f64x8::load_array_ref(simd, b);
    }
    a_rest.iter().zip(b_rest).fold(total(sums), |sum, (a, b)| sum + a * b)
}

/// The dot product of `taps` with every `step`th run of as many `samples`.
pub fn correlate(samples: &[f64], taps: &[f64], step: usize) -> Vec<f64> {
    let mut out = vec![0.0; samples.windows(taps.len()).len().div_ceil(step)];
    dispatch!(Level::new(), simd => for (index, sum) in out.iter_mut().enumerate() {
        *sum = dot(simd, &samples[index * step..][..taps.len()], taps);
    });
    out
}

/// Replaces each position by the value there: the run of `samples` that starts at its whole part, weighted by the row
/// of `weights` that is nearest its fraction. The first row is for 0, and the last for 1.
pub fn interpolate<const TAPS: usize>(samples: &[f64], weights: &[[f64; TAPS]], positions: &mut [f64]) {
    let phases = (weights.len() - 1) as f64;
    dispatch!(Level::new(), simd => for position in positions {
        let whole = *position as u32;
        let phase = ((*position - f64::from(whole)) * phases + 0.5) as u32;
        *position = dot(simd, &samples[whole as usize..][..TAPS], &weights[phase as usize]);
    });
}

/// Calls `visit` with pairs of vectors, so that two sums can be under way. The last is filled up with `filler`.
#[inline(always)]
fn each_pair<S: Simd>(simd: S, values: &[f64], filler: f64, mut visit: impl FnMut([f64x8<S>; 2])) {
    let ((blocks, rest), mut last) = (values.as_chunks::<{ 2 * LANES }>(), [filler; 2 * LANES]);
    last[..rest.len()].copy_from_slice(rest);
    for block in blocks {
        visit([f64x8::from_slice(simd, &block[..LANES]), f64x8::from_slice(simd, &block[LANES..])]);
    }
    visit([f64x8::from_slice(simd, &last[..LANES]), f64x8::from_slice(simd, &last[LANES..])]);
}

/// The means of the first `N` powers of the distance from `centre`.
#[inline(always)]
fn mean_powers<const N: usize, S: Simd>(simd: S, values: &[f64], centre: f64) -> [f64; N] {
    let mut sums = [[f64x8::splat(simd, 0.0); 2]; N];
    each_pair(
        simd,
        values,
        centre,
        #[inline(always)]
        |pair| {
            for half in 0..2 {
                let distance = pair[half] - centre;
                let square = distance * distance;
                for (sum, power) in sums.iter_mut().zip([distance, square, square * distance, square * square]) {
                    sum[half] += power;
                }
            }
        },
    );
    let mut means = [0.0; N];
    for (mean, [first, second]) in means.iter_mut().zip(sums) {
        *mean = total(first + second) / values.len() as f64;
    }
    means
}

pub fn mean(values: &[f64]) -> f64 {
    dispatch!(Level::new(), simd => mean_powers::<1, _>(simd, values, 0.0)[0])
}

pub fn mean_square(values: &[f64]) -> f64 {
    dispatch!(Level::new(), simd => mean_powers::<2, _>(simd, values, 0.0)[1])
}

/// The means of the second, third and fourth powers of the distance from `centre`.
pub fn moments(values: &[f64], centre: f64) -> [f64; 3] {
    let [_, moments @ ..] = dispatch!(Level::new(), simd => mean_powers::<4, _>(simd, values, centre));
    moments
}

/// The least and the greatest of one or more values, none of which is NaN.
pub fn extremes(values: &[f64]) -> (f64, f64) {
    dispatch!(Level::new(), simd => {
        let [mut lows, mut highs] = [[f64x8::splat(simd, values[0]); 2]; 2];
        each_pair(simd, values, values[0], #[inline(always)] |[first, second]| {
            lows = [lows[0].min(first), lows[1].min(second)];
            highs = [highs[0].max(first), highs[1].max(second)];
        });
        (lows[0].min(lows[1]).reduce_min() + 0.0, highs[0].max(highs[1]).reduce_max() + 0.0)
    })
}

/// Writes `operation` of each pair into `out`.
#[inline(always)]
pub fn combine<A: Copy, B: Copy>(a: &[A], b: &[B], out: &mut [f64], operation: impl Fn(A, B) -> f64) {
    vectorised(
        #[inline(always)]
        move || out.iter_mut().zip(a).zip(b).for_each(move |((out, &a), &b)| *out = operation(a, b)),
    );
}

/// Appends little-endian doubles, each times `scale`. Gives whether all of those are nearer to zero than `bound`.
pub fn append_scaled(words: &[[u8; 8]], scale: f64, bound: f64, out: &mut Vec<f64>) -> bool {
    vectorised(
        #[inline(always)]
        move || {
            let start = out.len();
            out.extend(words.iter().map(move |&word| f64::from_le_bytes(word) * scale));
            out[start..].iter().fold(0, |within, value| within + usize::from(value.abs() < bound)) == words.len()
        },
    )
}
