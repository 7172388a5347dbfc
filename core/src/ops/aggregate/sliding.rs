//! A sliding window inside the aggregate. It keeps each row's slot and arguments, so a leaving row is not hashed again.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::data::Steps;
use crate::plan::Span;
use crate::state::RowStore;
use crate::{Batch, Change, Column, Op};

#[derive(Serialize, Deserialize)]
pub(super) struct Sliding {
    store: RowStore,
    /// For each present row, oldest first: where it is stored, its slot, and when it is due to leave.
    rows: VecDeque<u32>,
    slots: VecDeque<u32>,
    dues: VecDeque<i64>,
}

/// The rows of a batch, and after them those that leave by its end.
pub(super) struct Turnover {
    /// Only the arguments. Its steps mean nothing.
    pub batch: Batch,
    pub slots: Vec<u32>,
    /// When each leaving row is due, if the span is one of time.
    pub dues: Vec<i64>,
}

fn take_first<T: Copy>(queue: &mut VecDeque<T>, count: usize) -> Vec<T> {
    let (front, back) = queue.as_slices();
    let taken = [&front[..count.min(front.len())], &back[..count.saturating_sub(front.len())]].concat();
    queue.drain(..count);
    taken
}

impl Sliding {
    pub fn new(store: RowStore) -> Self {
        Self { store, rows: VecDeque::new(), slots: VecDeque::new(), dues: VecDeque::new() }
    }

    pub fn next_due(&self) -> i64 {
        self.dues.front().copied().unwrap_or(i64::MAX)
    }

    /// Takes in `batch`, and lets go of the rows that have left by `now`.
    pub fn turn(&mut self, span: Span, batch: &Batch, mut slots: Vec<u32>, is_argument: &[bool], now: i64) -> Turnover {
        self.rows.extend(&self.store.append(&batch.columns, batch.len()));
        self.slots.extend(&slots);
        let (count, dues) = match span {
            Span::Length(length) => (self.rows.len().saturating_sub(length), Vec::new()),
            Span::Time(period) => {
                self.dues.extend(batch.steps.times.iter().map(|time| time + period));
                let count = self.dues.partition_point(|&due| due <= now);
                (count, take_first(&mut self.dues, count))
            }
        };
        let rows = take_first(&mut self.rows, count);
        slots.extend(take_first(&mut self.slots, count));
        let column = |(index, column): (usize, &Column)| match is_argument[index] {
            true => Column::concat(&[(column, batch.len()), (&self.store.read(index, &rows), count)]),
            false => Column::Null,
        };
        let columns = batch.columns.iter().enumerate().map(column).collect();
        self.store.release(&rows);
        let changes = [vec![Change::default(); batch.len()], vec![Op::Delete.into(); count]].concat();
        let times = arrow_buffer::ScalarBuffer::from([&batch.steps.times[..], &vec![now; count]].concat());
        let steps = Steps { sequences: times.clone(), times, lineages: Column::Null };
        Turnover { batch: Batch { columns, changes: Some(changes.into()), steps }, slots, dues }
    }

    pub fn bytes(&self) -> usize {
        self.store.bytes() + self.rows.len() * 8 + self.dues.len() * 8
    }
}
