//! From a mask to row indices, and from row indices to values.

use crate::{Bits, vectorised};

/// The indices of the set bits, ascending.
pub fn indices(mask: &Bits) -> Vec<u32> {
    // Writing in groups, past the last set bit, saves a mispredicted branch for most words.
    const GROUP: usize = 8;
    let count = mask.count();
    let mut out = vec![0_u32; count + GROUP];
    vectorised(
        #[inline(always)]
        || {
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

/// `values[row]` for each row. A row out of range, such as [`NONE`](crate::NONE), gives the default.
#[inline]
pub fn gather<T: Copy + Default>(values: &[T], rows: &[u32]) -> Vec<T> {
    let missing = T::default();
    warm(values, rows.len());
    rows.iter().map(|&row| *values.get(row as usize).unwrap_or(&missing)).collect()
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
        match data.get(start..start + WIDE_COPY) {
            Some(wide) if len <= WIDE_COPY => out[at..at + WIDE_COPY].copy_from_slice(wide),
            _ => copy_long(&data[start..start + len], &mut out[at..at + len]),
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
