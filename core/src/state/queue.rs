//! State that leaves in the order it came.

use std::collections::VecDeque;

use millrace_kernels::Bits;
use serde::{Deserialize, Serialize};

use crate::{Column, Schema, Type};

const BLOCK: usize = 4096;

/// It is kept in blocks, so that it never holds much more than its items, and never moves them.
#[derive(Default, Serialize, Deserialize)]
pub struct Queue<T> {
    blocks: VecDeque<Vec<T>>,
    /// How many have left the first block.
    gone: usize,
    len: usize,
}

impl<T: Copy> Queue<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn push(&mut self, mut items: &[T]) {
        self.len += items.len();
        while !items.is_empty() {
            let capacity = if self.blocks.is_empty() { 0 } else { BLOCK };
            let last = match self.blocks.back_mut() {
                Some(last) if last.len() < BLOCK => last,
                _ => self.blocks.push_back_mut(Vec::with_capacity(capacity)),
            };
            let (fitting, rest) = items.split_at(items.len().min(BLOCK - last.len()));
            last.extend_from_slice(fitting);
            items = rest;
        }
    }

    /// Oldest first.
    fn slices(&self) -> impl Iterator<Item = &[T]> {
        self.blocks.iter().enumerate().map(|(index, block)| &block[if index == 0 { self.gone } else { 0 }..])
    }

    /// Moves the oldest `count` to the end of `out`.
    pub fn take_into(&mut self, count: usize, out: &mut Vec<T>) {
        let end = out.len() + count;
        out.reserve(count);
        for slice in self.slices().take(count.div_ceil(BLOCK) + 1) {
            out.extend_from_slice(&slice[..slice.len().min(end - out.len())]);
        }
        self.skip(count);
    }

    fn take(&mut self, count: usize) -> Vec<T> {
        let mut taken = Vec::new();
        self.take_into(count, &mut taken);
        taken
    }

    fn skip(&mut self, count: usize) {
        (self.len, self.gone) = (self.len - count, self.gone + count);
        self.blocks.drain(..self.gone / BLOCK);
        self.gone %= BLOCK;
    }

    pub fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

/// In [`TimeQueue::gaps`], a time that is among its `far` ones.
const FAR: u32 = u32::MAX;

/// Ascending times, kept as the gaps between them.
#[derive(Default, Serialize, Deserialize)]
pub struct TimeQueue {
    gaps: Queue<u32>,
    far: VecDeque<i64>,
    last_taken: i64,
    newest: i64,
}

impl TimeQueue {
    pub fn push(&mut self, times: impl Iterator<Item = i64>) {
        let gap = |time: i64| match u32::try_from(time - std::mem::replace(&mut self.newest, time)) {
            Ok(gap) if gap != FAR => gap,
            _ => {
                self.far.push_back(time);
                FAR
            }
        };
        self.gaps.push(&times.map(gap).collect::<Vec<_>>());
    }

    pub fn first(&self) -> Option<i64> {
        let gap = *self.gaps.slices().next()?.first()?;
        Some(if gap == FAR { self.far[0] } else { self.last_taken + i64::from(gap) })
    }

    pub fn take_until(&mut self, last: i64) -> Vec<i64> {
        let (mut taken, mut time) = (Vec::new(), self.last_taken);
        'due: for gaps in self.gaps.slices() {
            for &gap in gaps {
                time = if gap == FAR { self.far[0] } else { time + i64::from(gap) };
                if time > last {
                    break 'due;
                } else if gap == FAR {
                    self.far.pop_front();
                }
                taken.push(time);
            }
        }
        self.gaps.skip(taken.len());
        self.last_taken = taken.last().copied().unwrap_or(self.last_taken);
        taken
    }

    pub fn bytes(&self) -> usize {
        self.gaps.bytes() + self.far.len() * 8
    }
}

#[derive(Serialize, Deserialize)]
struct Queued {
    /// The words, or the lengths of the strings.
    words: Queue<i64>,
    text: Option<Queue<u8>>,
    /// Of the newest rows, from the oldest null on.
    is_valid: Queue<bool>,
}

impl Queued {
    fn push(&mut self, column: &Column, rows: usize) {
        match (&mut self.text, &column.packed()) {
            (Some(text), Column::Strings { offsets, data, .. }) => {
                text.push(&data[offsets[0] as usize..offsets[rows] as usize]);
                self.words.push(&offsets.array_windows().map(|[start, end]| end - start).collect::<Vec<_>>());
            }
            (_, column) => self.words.push(&column.words(rows)),
        }
        match column.validity(rows) {
            Some(valid) => self.is_valid.push(&(0..rows).map(|row| valid.get(row)).collect::<Vec<_>>()),
            None if self.is_valid.is_empty() => {}
            None => self.is_valid.push(&vec![true; rows]),
        }
    }

    fn take(&mut self, rows: usize) -> Column {
        let unmarked = rows.min(self.words.len() - self.is_valid.len());
        let (words, is_valid) = (self.words.take(rows), self.is_valid.take(rows - unmarked));
        let column = match &mut self.text {
            None => Column::from_words(words),
            Some(text) => {
                let ends = words.into_iter().scan(0, |end, len| {
                    *end += len;
                    Some(*end)
                });
                let offsets: Vec<i64> = [0].into_iter().chain(ends).collect();
                let data = text.take(offsets[rows] as usize);
                Column::from_strings(offsets, data)
            }
        };
        column.with_validity(
            (unmarked < rows).then(|| Bits::from_fn(rows, |row| row < unmarked || is_valid[row - unmarked])),
        )
    }
}

/// Rows, column by column.
#[derive(Serialize, Deserialize)]
pub struct RowQueue(Vec<Option<Queued>>);

impl RowQueue {
    /// Only the `kept` columns are stored; the others read as null.
    pub fn new(schema: &Schema, kept: &[bool]) -> Self {
        let queued = |(ty, &is_kept): (&Type, &bool)| {
            let (words, is_valid) = Default::default();
            is_kept.then(|| Queued { words, text: (!ty.is_word()).then(Queue::default), is_valid })
        };
        Self(schema.types().zip(kept).map(queued).collect())
    }

    pub fn push(&mut self, columns: &[Column], rows: usize) {
        self.0
            .iter_mut()
            .zip(columns)
            .for_each(|(queued, column)| queued.iter_mut().for_each(|own| own.push(column, rows)));
    }

    /// The oldest rows. `None` for a column that is not kept.
    pub fn take(&mut self, rows: usize) -> impl Iterator<Item = Option<Column>> {
        self.0.iter_mut().map(move |queued| Some(queued.as_mut()?.take(rows)))
    }

    pub fn bytes(&self) -> usize {
        let of_column =
            |own: &Queued| own.words.bytes() + own.is_valid.bytes() + own.text.as_ref().map_or(0, Queue::bytes);
        self.0.iter().flatten().map(of_column).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    #[test]
    fn rows_and_times_leave_as_they_came() {
        let (mut rng, schema) = (fastrand::Rng::with_seed(1), Schema::from([("n", Type::Long), ("s", Type::Text)]));
        let (mut rows, mut times) = (RowQueue::new(&schema, &[true; 2]), TimeQueue::default());
        let (mut twin, mut time) = (VecDeque::<(i64, [Value; 2])>::new(), -(1 << 40));
        for _ in 0..60 {
            let (count, has_nulls, first) = (rng.usize(..3 * BLOCK) >> rng.u8(..8), rng.u8(..4) == 0, twin.len());
            for _ in 0..count {
                time += 1 + [rng.i64(0..9), i64::from(FAR) - rng.i64(0..3)][usize::from(rng.u8(..) == 0)];
                let cells = [time.into(), "x".repeat(rng.usize(..20)).into()];
                twin.push_back((time, cells.map(|cell| if has_nulls && rng.bool() { Value::Null } else { cell })));
            }
            let column =
                |at: usize| Column::from_values(&schema[at].ty, twin.range(first..).map(|row| row.1[at].clone()));
            rows.push(&[column(0), column(1)], count);
            times.push(twin.range(first..).map(|row| row.0));
            assert_eq!(times.first(), twin.front().map(|row| row.0));

            let left: Vec<_> = twin.drain(..rng.usize(..=twin.len())).collect();
            let dues = times.take_until(left.last().map_or(i64::MIN, |row| row.0));
            assert_eq!(dues, left.iter().map(|row| row.0).collect::<Vec<_>>());
            for (at, column) in rows.take(left.len()).flatten().enumerate() {
                assert!(left.iter().enumerate().all(|(row, (_, cells))| column.value(row) == cells[at]));
            }
        }
    }
}
