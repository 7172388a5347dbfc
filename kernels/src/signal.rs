//! Filters and reductions of sampled signals.
//!
//! The order of every operation is fixed and none is fused, so a result is the same on every CPU, and whichever
//! channels are filtered together.

use crate::vectorised;

const LANES: usize = 8;

/// `b0`, `b1`, `b2`, `a1` and `a2` of a second-order section.
pub type Section = [f64; 5];

/// Samples to be filtered in place, with what each section remembers of those before.
pub struct Channel<'a> {
    pub sections: &'a [Section],
    pub memory: &'a mut [[f64; 2]],
    pub samples: &'a mut [f64],
}

/// Runs each channel through its sections. A sample waits for the one before it, so channels go side by side.
pub fn biquads(channels: &mut [Channel]) {
    channels.sort_by_key(|channel| (channel.sections.len(), channel.samples.len()));
    for alike in channels.chunk_by_mut(|a, b| a.sections.len() == b.sections.len()) {
        for mut group in alike.chunks_mut(LANES) {
            let mut done = 0;
            while group.len() > 2 {
                let shortest = group[0].samples.len();
                in_lanes::<LANES>(group, done, shortest);
                let finished = group.partition_point(|channel| channel.samples.len() == shortest);
                (group, done) = (&mut group[finished..], shortest);
            }
            for channel in group.chunks_mut(1) {
                in_lanes::<1>(channel, done, channel[0].samples.len());
            }
        }
    }
}

#[inline(always)]
fn flushed(value: f64, least: f64) -> f64 {
    if value.abs() < least { 0.0 } else { value }
}

fn in_lanes<const L: usize>(channels: &mut [Channel], start: usize, end: usize) {
    const TILE: usize = 128;
    // In silence a filter decays into denormal numbers, which are slow. Its memory is flushed well before that, and its
    // output earlier still, so that it does not show where a tile ended.
    const LEAST_MEMORY: f64 = 1e-200;
    const LEAST_OUTPUT: f64 = 1e-150;
    let count = channels[0].sections.len();
    let (mut sections, mut memory) = (vec![[[0.0; L]; 5]; count], vec![[[0.0; L]; 2]; count]);
    for (lane, channel) in channels.iter().enumerate() {
        for index in 0..count {
            (0..5).for_each(|term| sections[index][term][lane] = channel.sections[index][term]);
            (0..2).for_each(|term| memory[index][term][lane] = channel.memory[index][term]);
        }
    }
    vectorised(
        #[inline(always)]
        || {
            let mut tile = [[0.0; L]; TILE];
            for first in (start..end).step_by(TILE) {
                let tile = &mut tile[..TILE.min(end - first)];
                for (lane, channel) in channels.iter().enumerate().take(L) {
                    tile.iter_mut().zip(&channel.samples[first..]).for_each(|(row, &sample)| row[lane] = sample);
                }
                for (sections, memory) in sections.chunks(4).zip(memory.chunks_mut(4)) {
                    match sections.len() {
                        1 => cascade::<1, L>(sections, memory, tile),
                        2 => cascade::<2, L>(sections, memory, tile),
                        3 => cascade::<3, L>(sections, memory, tile),
                        _ => cascade::<4, L>(sections, memory, tile),
                    }
                }
                memory.as_flattened_mut().as_flattened_mut().iter_mut().for_each(|m| *m = flushed(*m, LEAST_MEMORY));
                tile.as_flattened_mut().iter_mut().for_each(|sample| *sample = flushed(*sample, LEAST_OUTPUT));
                for (lane, channel) in channels.iter_mut().enumerate().take(L) {
                    channel.samples[first..].iter_mut().zip(&*tile).for_each(|(sample, row)| *sample = row[lane]);
                }
            }
        },
    );
    for (lane, channel) in channels.iter_mut().enumerate() {
        channel.memory.iter_mut().zip(&memory).for_each(|(own, all)| *own = [all[0][lane], all[1][lane]]);
    }
}

/// Transposed direct form II. `N` sections go in one loop, where the wait of each is filled by the others.
#[inline(always)]
fn cascade<const N: usize, const L: usize>(
    sections: &[[[f64; L]; 5]],
    memory: &mut [[[f64; L]; 2]],
    tile: &mut [[f64; L]],
) {
    let sections: [_; N] = std::array::from_fn(|index| sections[index]);
    let mut held: [_; N] = std::array::from_fn(|index| memory[index]);
    for row in tile {
        let mut x = *row;
        for ([b0, b1, b2, a1, a2], [first, second]) in sections.iter().zip(&mut held) {
            for lane in 0..L {
                let y = b0[lane] * x[lane] + first[lane];
                first[lane] = b1[lane] * x[lane] + second[lane] - a1[lane] * y;
                second[lane] = b2[lane] * x[lane] - a2[lane] * y;
                x[lane] = y;
            }
        }
        *row = x;
    }
    memory.copy_from_slice(&held);
}

#[inline(always)]
fn total(lanes: [f64; LANES]) -> f64 {
    ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]))
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_blocks, a_rest), (b_blocks, b_rest), mut sums) =
        (a.as_chunks::<LANES>(), b.as_chunks::<LANES>(), [0.0; LANES]);
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        (0..LANES).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).fold(total(sums), |sum, (a, b)| sum + a * b)
}

/// The dot product of `taps` with every `step`th run of as many `samples`.
pub fn correlate(samples: &[f64], taps: &[f64], step: usize) -> Vec<f64> {
    let mut out = vec![0.0; samples.windows(taps.len()).len().div_ceil(step)];
    vectorised(
        #[inline(always)]
        || {
            for (index, sum) in out.iter_mut().enumerate() {
                *sum = dot(&samples[index * step..][..taps.len()], taps);
            }
        },
    );
    out
}

/// The value at each position: the run of `samples` that starts at its whole part, weighted by the row of `weights`
/// that is nearest its fraction. The first row is for 0, and the last for 1.
pub fn interpolate<const TAPS: usize>(samples: &[f64], weights: &[[f64; TAPS]], positions: &mut [f64]) {
    let phases = (weights.len() - 1) as f64;
    vectorised(
        #[inline(always)]
        || {
            for position in positions {
                let whole = *position as u32;
                let phase = ((*position - f64::from(whole)) * phases + 0.5) as u32;
                *position = dot(&samples[whole as usize..][..TAPS], &weights[phase as usize]);
            }
        },
    );
}

/// Sums `N` terms of each value, in stripes.
#[inline(always)]
fn sums<const N: usize>(values: &[f64], terms: impl Fn(f64) -> [f64; N]) -> [f64; N] {
    const STRIPES: usize = 2 * LANES;
    vectorised(
        #[inline(always)]
        move || {
            let ((blocks, rest), mut sums) = (values.as_chunks::<STRIPES>(), [[0.0; STRIPES]; N]);
            for block in blocks {
                for (stripe, &value) in block.iter().enumerate() {
                    sums.iter_mut().zip(terms(value)).for_each(|(sum, term)| sum[stripe] += term);
                }
            }
            let mut totals = sums.map(|sum| total(std::array::from_fn(|lane| sum[lane] + sum[lane + LANES])));
            for &value in rest {
                totals.iter_mut().zip(terms(value)).for_each(|(sum, term)| *sum += term);
            }
            totals
        },
    )
}

pub fn mean(values: &[f64]) -> f64 {
    sums(values, |value| [value])[0] / values.len() as f64
}

pub fn mean_square(values: &[f64]) -> f64 {
    sums(values, |value| [value * value])[0] / values.len() as f64
}

/// The means of the second, third and fourth powers of the distance from `centre`.
pub fn moments(values: &[f64], centre: f64) -> [f64; 3] {
    let powers = move |value: f64| {
        let distance = value - centre;
        let square = distance * distance;
        [square, square * distance, square * square]
    };
    sums(values, powers).map(|sum| sum / values.len() as f64)
}

/// The least and the greatest of values that are not NaN.
pub fn extremes(values: &[f64]) -> (f64, f64) {
    const STRIPES: usize = 4 * LANES;
    vectorised(
        #[inline(always)]
        || {
            let (blocks, rest) = values.as_chunks::<STRIPES>();
            let (mut lows, mut highs) = ([f64::INFINITY; STRIPES], [f64::NEG_INFINITY; STRIPES]);
            for block in blocks {
                for (stripe, &value) in block.iter().enumerate() {
                    lows[stripe] = if value < lows[stripe] { value } else { lows[stripe] };
                    highs[stripe] = if value > highs[stripe] { value } else { highs[stripe] };
                }
            }
            let low = lows.iter().chain(rest).fold(f64::INFINITY, |low, &value| if value < low { value } else { low });
            (
                low,
                highs
                    .iter()
                    .chain(rest)
                    .fold(f64::NEG_INFINITY, |high, &value| if value > high { value } else { high }),
            )
        },
    )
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
