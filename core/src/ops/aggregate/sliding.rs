//! A sliding window inside the aggregate. It keeps each row's slot and arguments, so a leaving row is not hashed again.

use serde::{Deserialize, Serialize};

use crate::data::{Series, Steps};
use crate::plan::Span;
use crate::state::{Queue, RowQueue, TimeQueue};
use crate::{Batch, Change, Column, Op};

/// For each present row, oldest first: its arguments, its slot, and when it is due to leave.
#[derive(Serialize, Deserialize)]
pub(super) struct Sliding {
    arguments: RowQueue,
    slots: Queue<u32>,
    dues: TimeQueue,
}

/// The rows of a batch, and after them those that leave by its end.
pub(super) struct Turnover {
    /// Only the arguments. Its steps mean nothing.
    pub batch: Batch,
    pub slots: Vec<u32>,
    /// When each leaving row is due, if the span is one of time.
    pub dues: Vec<i64>,
}

impl Sliding {
    pub fn new(arguments: RowQueue) -> Self {
        Self { arguments, slots: Queue::default(), dues: TimeQueue::default() }
    }

    pub fn next_due(&self) -> i64 {
        self.dues.first().unwrap_or(i64::MAX)
    }

    /// Takes in `batch`, whose rows come at `times`, and lets go of the rows that have left by `now`.
    pub fn turn(&mut self, span: Span, batch: &Batch, times: &[i64], mut slots: Vec<u32>, now: i64) -> Turnover {
        self.arguments.push(&batch.columns, batch.len());
        self.slots.push(&slots);
        let (count, dues) = match span {
            Span::Length(length) => (self.slots.len().saturating_sub(length), Vec::new()),
            Span::Time(period) => {
                self.dues.push(times.iter().map(|time| time + period));
                let dues = self.dues.take_until(now);
                (dues.len(), dues)
            }
        };
        self.slots.take_into(count, &mut slots);
        let joined = |(column, leaving): (&Column, Option<Column>)| {
            leaving.map_or(Column::Null, |leaving| Column::concat(&[(column, batch.len()), (&leaving, count)]))
        };
        let columns = batch.columns.iter().zip(self.arguments.take(count)).map(joined).collect();
        let changes = [vec![Change::default(); batch.len()], vec![Op::Delete.into(); count]].concat();
        let steps = Steps::new(Series::repeated(now, slots.len()), Series::repeated(0, slots.len()));
        Turnover { batch: Batch { columns, changes: Some(changes.into()), steps }, slots, dues }
    }

    pub fn bytes(&self) -> usize {
        self.arguments.bytes() + self.slots.bytes() + self.dues.bytes()
    }
}
