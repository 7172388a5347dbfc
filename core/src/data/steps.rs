use std::{cmp::Ordering, ops::Range};

use millrace_kernels::{Bits, compact};

use super::{Column, Series};

/// More runs than this are sorted instead.
const MOST_MERGED: usize = 16;

/// What caused a row. Rows of one step are one atomic change, and every stream is in step order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step<'a> {
    /// The engine's clock, in microseconds.
    pub time: i64,
    /// [`Step::TIMER`], or see [`Step::sequence_of`].
    pub sequence: i64,
    /// [`Step::LEVEL_BYTES`] for each `insert into` that led here: the rank of the statement, then of the row.
    pub lineage: &'a [u8],
}

impl Step<'_> {
    /// Timers come before the events of the same time.
    pub const TIMER: i64 = 0;
    pub const LEVEL_BYTES: usize = 8;

    /// The sequence of the input event with this number, from 1. Its lowest bit tells that the event came late.
    #[inline]
    pub fn sequence_of(number: i64, is_late: bool) -> i64 {
        number * 2 + i64::from(is_late)
    }

    /// The sequences of `len` events that are not late, from the one with this number on.
    pub fn sequences_from(number: i64, len: usize) -> Series {
        Series::Counted { first: Self::sequence_of(number, false), step: 2, len }
    }

    /// The step of the timers that are due at `time`.
    pub fn timer(time: i64) -> Self {
        Self { time, sequence: Self::TIMER, lineage: &[] }
    }

    pub fn number_of(sequence: i64) -> i64 {
        sequence >> 1
    }
}

/// Derived events run breadth first.
impl Ord for Step<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |step: &Self| (step.time, step.sequence, step.lineage.len());
        key(self).cmp(&key(other)).then_with(|| self.lineage.cmp(other.lineage))
    }
}

impl PartialOrd for Step<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The [`Step`] of each row of a batch.
#[derive(Clone, Debug)]
pub struct Steps {
    pub times: Series,
    pub sequences: Series,
    pub lineages: Column,
}

impl Default for Steps {
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new())
    }
}

impl Steps {
    pub fn new(times: impl Into<Series>, sequences: impl Into<Series>) -> Self {
        Self { times: times.into(), sequences: sequences.into(), lineages: Column::Null }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    #[inline]
    pub fn get(&self, row: usize) -> Step<'_> {
        let lineage = match &self.lineages {
            Column::Strings { offsets, data, .. } => &data[offsets[row] as usize..offsets[row + 1] as usize],
            _ => &[],
        };
        Step { time: self.times.get(row), sequence: self.sequences.get(row), lineage }
    }

    #[inline]
    pub fn are_same(&self, a: usize, b: usize) -> bool {
        (self.sequences.get(a) == self.sequences.get(b)) & (self.times.get(a) == self.times.get(b))
            && (matches!(self.lineages, Column::Null) || self.get(a).lineage == self.get(b).lineage)
    }

    /// The rows of each step.
    #[inline]
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let mut start = 0;
        compact::indices(&self.ends())
            .into_iter()
            .map(move |last| std::mem::replace(&mut start, last as usize + 1)..start)
    }

    /// The last row of each step.
    pub fn ends(&self) -> Bits {
        let mut ends = self.sequences.ends_of_runs();
        if !ends.all() {
            ends = ends.or(&self.times.ends_of_runs());
        }
        if !matches!(self.lineages, Column::Null) {
            for row in compact::indices(&ends.clone().inverted()).into_iter().map(|row| row as usize) {
                ends.set(row, self.get(row).lineage != self.get(row + 1).lineage);
            }
        }
        ends
    }

    pub fn is_late(&self, row: usize) -> bool {
        self.sequences.get(row) & 1 == 1
    }

    pub fn any_late(&self) -> bool {
        self.sequences.has_odd()
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        Self {
            times: self.times.slice(start, len),
            sequences: self.sequences.slice(start, len),
            lineages: self.lineages.slice(start, len),
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let lineages = self.lineages.take(rows);
        Self { lineages, times: self.times.take(rows), sequences: self.sequences.take(rows) }
    }

    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Steps>) -> Self {
        let parts: Vec<&Steps> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if let [only] = parts[..] {
            return only.clone();
        }
        let joined = |series: fn(&Steps) -> &Series| Series::concat(parts.iter().map(|part| series(part)));
        let lineages = Column::concat(&parts.iter().map(|part| (&part.lineages, part.len())).collect::<Vec<_>>());
        Self { lineages, ..Self::new(joined(|part| &part.times), joined(|part| &part.sequences)) }
    }

    /// The rows in step order, given that each run of `lengths` is. Within a step an earlier run comes first.
    pub fn merged_order(&self, lengths: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let ends = lengths.into_iter().filter(|&len| len > 0).scan(0, |end, len| {
            *end += len;
            Some(*end)
        });
        let (mut ends, mut order): (Vec<usize>, Vec<u32>) = (ends.collect(), (0..self.len() as u32).collect());
        if ends.len() < 2 {
            return order;
        }
        if ends.len() > MOST_MERGED {
            order.sort_by_key(|&row| self.get(row as usize));
            return order;
        }
        let (times, sequences) = (self.times.listed(), self.sequences.listed());
        let mut keys: Vec<Key> = times
            .iter()
            .zip(&*sequences)
            .map(|(&time, &sequence)| i128::from(time) << 64 | i128::from(sequence))
            .collect();
        // Neighbours that are short together are merged first, so that a long run is moved only once.
        while ends.len() > 1 {
            let start = |run: usize| if run == 0 { 0 } else { ends[run - 1] };
            let first = (0..ends.len() - 1).min_by_key(|&run| ends[run + 1] - start(run)).unwrap_or(0);
            let (both, split) = (start(first)..ends[first + 1], ends[first] - start(first));
            let merged = self.merge_two(&keys[both.clone()], &order[both.clone()], split);
            ends.remove(first);
            if ends.len() > 1 {
                let sorted = compact::gather(&keys[both.clone()], &merged);
                keys[both.clone()].copy_from_slice(&sorted);
            }
            let sorted = compact::gather(&order[both.clone()], &merged);
            order[both].copy_from_slice(&sorted);
        }
        order
    }

    /// The places of `keys` in order, given that those before `split` are in order, and those after it.
    ///
    /// Which run comes next cannot be predicted, so nothing branches on that.
    fn merge_two(&self, keys: &[Key], rows: &[u32], split: usize) -> Vec<u32> {
        let (mut order, has_lineages) = (vec![0; keys.len()], !matches!(self.lineages, Column::Null));
        let (mut a, mut b) = (0, split);
        // But a run that is far the longer is passed over in stretches.
        while !has_lineages && split.min(keys.len() - split) < keys.len() / 8 && a < split && b < keys.len() {
            let (first_of_b, first) = (keys[b], a);
            a += keys[a..split].iter().take_while(|&&key| key <= first_of_b).count();
            order[first + b - split..].iter_mut().zip(first..a).for_each(|(place, row)| *place = row as u32);
            let (first_of_a, first) = (if a < split { keys[a] } else { Key::MAX }, b);
            b += keys[b..].iter().take_while(|&&key| key < first_of_a).count();
            order[a + first - split..].iter_mut().zip(first..b).for_each(|(place, row)| *place = row as u32);
        }
        while a < split && b < keys.len() {
            let takes_b = match has_lineages && keys[b] == keys[a] {
                true => self.get(rows[b] as usize) < self.get(rows[a] as usize),
                false => keys[b] < keys[a],
            };
            order[a + b - split] = if takes_b { b } else { a } as u32;
            (a, b) = (a + usize::from(!takes_b), b + usize::from(takes_b));
        }
        let rest = (a..split).chain(b..keys.len());
        order[a + b - split..].iter_mut().zip(rest).for_each(|(place, row)| *place = row as u32);
        order
    }
}

/// A step's time and sequence.
type Key = i128;
