//! Finds, for many values at once, the rules that each passes.

use std::hint::select_unpredictable;

use crate::{Bits, compact, vectorised};

/// One bit for each of 1,024 rules.
pub type RuleSet = [u64; 16];

/// For each value, how many of the ascending `cuts` are no greater.
pub fn ranks(cuts: &[i64], values: &[i64]) -> Vec<u32> {
    // Where the cuts are close together, as those of small integers are, a table is cheaper than the searches.
    if let (Some(&first), Some(&last)) = (cuts.first(), cuts.last())
        && let Some(before) = first.checked_sub(1)
        && last.abs_diff(before) < values.len() as u64 / 4
    {
        let table = searched(cuts, &(before..=last).collect::<Vec<_>>());
        return values.iter().map(|value| table[(value.clamp(&before, &last) - before) as usize]).collect();
    }
    searched(cuts, values)
}

/// Several searches run side by side, since each step of one must wait for the last.
fn searched(cuts: &[i64], values: &[i64]) -> Vec<u32> {
    const LANES: usize = 8;
    let search = |values: [i64; LANES]| {
        let (mut places, mut width) = ([0; LANES], cuts.len() + 1);
        while width > 1 {
            let half = width / 2;
            let cuts = &cuts[half - 1..];
            for (place, value) in places.iter_mut().zip(values) {
                *place = select_unpredictable(cuts[*place] <= value, *place + half, *place);
            }
            width -= half;
        }
        places.map(|place| place as u32)
    };
    let (blocks, rest) = values.as_chunks();
    let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0));
    let mut places = blocks.iter().copied().chain([last]).map(search).collect::<Vec<_>>().into_flattened();
    places.truncate(values.len());
    places
}

/// Calls `found` with each row and each rule that is in the row's set in every one of `tests`, by ascending row.
/// A test has the sets, and which one each row has.
pub fn for_each_match(tests: &[(&[RuleSet], Vec<u32>)], rows: usize, mut found: impl FnMut(u32, usize)) {
    let passed = |row: usize| {
        tests.iter().fold([u64::MAX; 16], |all, (sets, of_row)| {
            let set = &sets[of_row[row] as usize];
            std::array::from_fn(|word| all[word] & set[word])
        })
    };
    vectorised(
        #[inline(always)]
        || {
            let has_any = Bits::from_fn(rows, |row| passed(row).iter().fold(0, |any, word| any | word) != 0);
            for row in compact::indices(&has_any) {
                let set = passed(row as usize);
                let filled = (0..).zip(set).fold(0, |filled, (index, word)| filled | u64::from(word != 0) << index);
                for index in set_bits(filled) {
                    set_bits(set[index]).for_each(|bit| found(row, index * 64 + bit));
                }
            }
        },
    );
}

#[inline(always)]
fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}
