//! From a mask to row indices, and from row indices to values.

use crate::{Bits, vectorised};

/// The places of the set bits of each byte, first.
static PLACES: [[u32; 8]; 256] = {
    let (mut places, mut byte) = ([[0; 8]; 256], 0);
    while byte < 256 {
        let (mut rest, mut count) = (byte as u8, 0);
        while rest != 0 {
            places[byte][count] = rest.trailing_zeros();
            (rest, count) = (rest & (rest - 1), count + 1);
        }
        byte += 1;
    }
    places
};

/// The indices of the set bits, ascending.
pub fn indices(mask: &Bits) -> Vec<u32> {
    // Writing in groups, past the last set bit, saves a mispredicted branch for most words.
    const GROUP: usize = 8;
    let count = mask.count();
    let mut out = vec![0_u32; count + GROUP];
    vectorised(
        #[inline(always)]
        || {
            if count > 5 * mask.words().len() {
                return dense_indices(mask.words(), &mut out);
            }
            let mut written = 0;
            for (index, mut word) in mask.words().iter().copied().enumerate() {
                let (base, end) = (index as u32 * 64, written + word.count_ones() as usize);
                while written < end {
                    for place in &mut out[written..written + GROUP] {
                        *place = base + word.trailing_zeros();
                        word &= word.wrapping_sub(1);
                    }
                    written += GROUP;
                }
                written = end;
            }
        },
    );
    out.truncate(count);
    out
}

#[inline(always)]
fn dense_indices(words: &[u64], out: &mut [u32]) {
    let (mut written, mut base) = (0, 0);
    for word in words {
        for byte in word.to_le_bytes() {
            let indices = PLACES[usize::from(byte)].map(|place| base + place);
            out[written..written + 8].copy_from_slice(&indices);
            (written, base) = (written + byte.count_ones() as usize, base + 8);
        }
    }
}

/// Draws `values` into the cache in one sweep, if `reads` scattered reads would touch a good share of them.
/// Memory gives a sweep about twice as fast.
#[inline]
fn warm<T: Copy>(values: &[T], reads: usize) {
    const LINE: usize = 64;
    let lines = size_of_val(values) / LINE;
    if lines <= reads * 3 && reads < values.len() / 2 {
        values.iter().step_by((LINE / size_of::<T>()).max(1)).for_each(|&value| _ = std::hint::black_box(value));
    }
}

/// Starts the reads of `values[row]` for each row, if they would miss the cache. A loop that does more with each
/// value has only a few of them under way at a time.
#[inline]
pub fn fetch<T>(values: &[T], rows: &[u32], word: impl Fn(&T) -> u64) {
    const CACHED_BYTES: usize = 512 * 1024;
    if size_of_val(values) > CACHED_BYTES {
        std::hint::black_box(
            rows.iter().fold(0, |all, &row| all ^ word(&values[(row as usize).min(values.len() - 1)])),
        );
    }
}

/// Whether `rows` are all of `len` rows, in order.
pub fn is_whole(rows: &[u32], len: usize) -> bool {
    rows.len() == len
        && vectorised(
            #[inline(always)]
            || rows.iter().enumerate().fold(0, |wrong, (at, row)| wrong | (row ^ at as u32)) == 0,
        )
}

pub fn has_none(rows: &[u32]) -> bool {
    vectorised(
        #[inline(always)]
        || rows.iter().fold(0, |most, &row| row.max(most)) == crate::NONE,
    )
}

/// `values[row]` for each row. A row out of range, such as [`NONE`](crate::NONE), gives the default.
#[inline]
pub fn gather<T: Copy + Default>(values: &[T], rows: &[u32]) -> Vec<T> {
    let missing = T::default();
    warm(values, rows.len());
    rows.iter().map(|&row| *values.get(row as usize).unwrap_or(&missing)).collect()
}

/// Puts each of `incoming` in its row of `values` in turn, and gives what each replaced.
pub fn exchange<T: Copy>(values: &mut [T], rows: &[u32], incoming: &[T]) -> Vec<T> {
    let mut replaced = incoming.to_vec();
    replaced.iter_mut().zip(rows).for_each(|(value, &row)| std::mem::swap(value, &mut values[row as usize]));
    replaced
}

/// Gathers byte strings, of which string `n` is `data[offsets[n]..offsets[n + 1]]`. A row out of range is empty.
pub fn gather_strings(offsets: &[i64], data: &[u8], rows: &[u32]) -> (Vec<i64>, Vec<u8>) {
    const WIDE_COPY: usize = 16;
    let bounds = |row: u32| match offsets.get(row as usize..).and_then(<[i64]>::first_chunk::<2>) {
        Some(&[start, end]) => (start as usize, (end - start) as usize),
        None => (0, 0),
    };
    let mut total = 0;
    let mut new_offsets = Vec::with_capacity(rows.len() + 1);
    new_offsets.push(0);
    new_offsets.extend(rows.iter().map(|&row| {
        total += bounds(row).1;
        total as i64
    }));
    if let (Some(&first), Some(&last)) = (offsets.first(), offsets.last()) {
        warm(&data[first as usize..last as usize], rows.len());
    }
    let mut out = vec![0; total + WIDE_COPY];
    for (&row, &at) in rows.iter().zip(&new_offsets) {
        let ((start, len), at) = (bounds(row), at as usize);
        if len <= WIDE_COPY {
            out[at..at + WIDE_COPY].copy_from_slice(&crate::scan::wide_at(data, start).to_le_bytes());
        } else {
            copy_long(&data[start..start + len], &mut out[at..at + len]);
        }
    }
    out.truncate(total);
    (new_offsets, out)
}

/// Apart, or the compiler joins it with the copy of a short string, which then becomes a call too.
#[inline(never)]
fn copy_long(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}
