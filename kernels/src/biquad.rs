//! Recursive filters, as cascades of second-order sections.
//!
//! No operation is fused, so a result is the same on every CPU, and whichever channels are filtered together.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use crate::Number;

const LANES: usize = 8;
const TILE: usize = 128;
/// In silence a filter decays into denormal numbers, which are slow. Its memory is flushed well before that, and its
/// output earlier still, so that it does not show where a tile ended.
const LEAST_MEMORY: f64 = 1e-200;
const LEAST_OUTPUT: f64 = 1e-150;

/// `b0`, `b1`, `b2`, `a1` and `a2`.
pub type Section = [f64; 5];

/// Samples to be filtered in place, with what each section remembers of those before.
pub struct Channel<'a> {
    pub sections: &'a [Section],
    pub memory: &'a mut [[f64; 2]],
    pub samples: &'a mut [f64],
}

/// Runs each channel through its sections. A sample waits for the one before it, so channels go side by side.
pub fn filter(channels: &mut [Channel]) {
    channels.sort_by_key(|channel| (channel.sections.len(), channel.samples.len()));
    for alike in channels.chunk_by_mut(|a, b| a.sections.len() == b.sections.len()) {
        for mut group in alike.chunks_mut(LANES) {
            let mut done = 0;
            while let Some(shortest) = group.first().map(|channel| channel.samples.len() / LANES * LANES) {
                if group.len() > 1 && shortest > done {
                    dispatch!(Level::new(), simd => side_by_side(simd, group, done..shortest));
                    done = shortest;
                }
                let (finished, rest) = group.split_first_mut().expect("it has a first");
                alone(finished, done);
                group = rest;
            }
        }
    }
}

fn flush(values: &mut [f64], least: f64) {
    values.iter_mut().for_each(|value| *value = if value.abs() < least { 0.0 } else { *value });
}

fn alone(Channel { sections, memory, samples }: &mut Channel, start: usize) {
    for tile in samples[start..].chunks_mut(TILE) {
        cascade(sections, memory, tile);
        flush(memory.as_flattened_mut(), LEAST_MEMORY);
        flush(tile, LEAST_OUTPUT);
    }
}

#[inline(always)]
fn transposed<S: Simd>(mut rows: [f64x8<S>; LANES]) -> [f64x8<S>; LANES] {
    for _ in 0..LANES.ilog2() {
        let before = rows;
        for index in 0..LANES / 2 {
            (rows[2 * index], rows[2 * index + 1]) = before[index].interleave(before[index + LANES / 2]);
        }
    }
    rows
}

/// The length of `span` is a multiple of [`LANES`].
#[inline(always)]
fn side_by_side<S: Simd>(simd: S, channels: &mut [Channel], span: Range<usize>) {
    let (zero, count) = (f64x8::splat(simd, 0.0), channels[0].sections.len());
    let (mut sections, mut memory) = (vec![[zero; 5]; count], vec![[zero; 2]; count]);
    for (lane, channel) in channels.iter().enumerate() {
        for index in 0..count {
            (0..5).for_each(|term| sections[index][term][lane] = channel.sections[index][term]);
            (0..2).for_each(|term| memory[index][term][lane] = channel.memory[index][term]);
        }
    }
    let mut tile = [[zero; LANES]; TILE / LANES];
    for first in span.clone().step_by(TILE) {
        let tile = &mut tile[..TILE.min(span.end - first) / LANES];
        for (lane, channel) in channels.iter().enumerate().take(LANES) {
            for (square, samples) in tile.iter_mut().zip(channel.samples[first..].as_chunks().0) {
                square[lane] = f64x8::load_array_ref(simd, samples);
            }
        }
        for square in tile.iter_mut() {
            *square = transposed(*square);
        }
        cascade(&sections, &mut memory, tile.as_flattened_mut());
        for held in memory.as_flattened_mut() {
            *held = held.abs().simd_lt(LEAST_MEMORY).select(zero, *held);
        }
        for square in tile.iter_mut() {
            *square = transposed(*square);
        }
        for (lane, channel) in channels.iter_mut().enumerate().take(LANES) {
            for (square, samples) in tile.iter().zip(channel.samples[first..].as_chunks_mut().0) {
                square[lane].abs().simd_lt(LEAST_OUTPUT).select(zero, square[lane]).store_array(samples);
            }
        }
    }
    for (lane, channel) in channels.iter_mut().enumerate() {
        channel.memory.iter_mut().zip(&memory).for_each(|(own, all)| *own = [all[0][lane], all[1][lane]]);
    }
}

/// Up to four sections go in one loop, where the wait of each is filled by the others.
#[inline(always)]
fn cascade<T: Number>(sections: &[[T; 5]], memory: &mut [[T; 2]], samples: &mut [T]) {
    for (sections, memory) in sections.chunks(4).zip(memory.chunks_mut(4)) {
        match sections.len() {
            1 => fused::<1, T>(sections, memory, samples),
            2 => fused::<2, T>(sections, memory, samples),
            3 => fused::<3, T>(sections, memory, samples),
            _ => fused::<4, T>(sections, memory, samples),
        }
    }
}

/// Transposed direct form II.
#[inline(always)]
fn fused<const N: usize, T: Number>(sections: &[[T; 5]], memory: &mut [[T; 2]], samples: &mut [T]) {
    let (Some(&sections), Some(memory)) = (sections.first_chunk::<N>(), memory.first_chunk_mut::<N>()) else { return };
    let mut held = *memory;
    for sample in samples {
        let mut x = *sample;
        for index in 0..N {
            let ([b0, b1, b2, a1, a2], [first, second]) = (sections[index], held[index]);
            let y = b0 * x + first;
            (held[index], x) = ([b1 * x + second - a1 * y, b2 * x - a2 * y], y);
        }
        *sample = x;
    }
    *memory = held;
}
