use std::{cmp::Ordering, ops::Range};

use arrow_buffer::ScalarBuffer;
use millrace_kernels::{compact, reduce};

use super::Column;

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
    pub times: ScalarBuffer<i64>,
    pub sequences: ScalarBuffer<i64>,
    pub lineages: Column,
}

impl Default for Steps {
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new())
    }
}

impl Steps {
    pub fn new(times: Vec<i64>, sequences: Vec<i64>) -> Self {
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
        Step { time: self.times[row], sequence: self.sequences[row], lineage }
    }

    #[inline]
    pub fn are_same(&self, a: usize, b: usize) -> bool {
        (self.sequences[a] == self.sequences[b]) & (self.times[a] == self.times[b])
            && (matches!(self.lineages, Column::Null) || self.get(a).lineage == self.get(b).lineage)
    }

    /// The rows of each step.
    #[inline]
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let end = (start + 1..=self.len()).find(|&end| end == self.len() || !self.are_same(start, end))?;
            Some(std::mem::replace(&mut start, end)..end)
        })
    }

    pub fn is_late(&self, row: usize) -> bool {
        self.sequences[row] & 1 == 1
    }

    pub fn any_late(&self) -> bool {
        reduce::bitwise_or(&self.sequences) & 1 == 1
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
        Self { lineages, ..Self::new(compact::gather(&self.times, rows), compact::gather(&self.sequences, rows)) }
    }

    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Steps>) -> Self {
        let parts: Vec<&Steps> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if let [only] = parts[..] {
            return only.clone();
        }
        let joined = |words: fn(&Steps) -> &[i64]| parts.iter().map(|part| words(part)).collect::<Vec<_>>().concat();
        let lineages = Column::concat(&parts.iter().map(|part| (&part.lineages, part.len())).collect::<Vec<_>>());
        Self { lineages, ..Self::new(joined(|part| &part.times), joined(|part| &part.sequences)) }
    }

    /// The rows in step order, given that each run of `lengths` is. Within a step an earlier run comes first.
    pub fn merged_order(&self, lengths: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let mut order: Vec<u32> = (0..self.len() as u32).collect();
        match (&lengths.into_iter().filter(|&len| len > 0).collect::<Vec<_>>()[..], &self.lineages) {
            ([] | [_], _) => {}
            (&[first, _], Column::Null) => self.merge_two(first, &mut order),
            _ => order.sort_by_key(|&row| self.get(row as usize)),
        }
        order
    }

    /// Has no branch that depends on the data, since which run comes next cannot be predicted.
    fn merge_two(&self, first_len: usize, order: &mut [u32]) {
        let (times, sequences) = (&self.times[..], &self.sequences[..]);
        let key = |row: usize| i128::from(times[row]) << 64 | i128::from(sequences[row]);
        let (mut a, mut b) = (0, first_len);
        while a < first_len && b < order.len() {
            let takes_b = key(b) < key(a);
            order[a + b - first_len] = if takes_b { b } else { a } as u32;
            (a, b) = (a + usize::from(!takes_b), b + usize::from(takes_b));
        }
        let rest = (a..first_len).chain(b..order.len());
        order[a + b - first_len..].iter_mut().zip(rest).for_each(|(place, row)| *place = row as u32);
    }
}
