//! Puts one input's events in order of time.
//!
//! Here a step's time is the event's own, and its sequence is [`Step::sequence_of`] its line or row.

use std::collections::BTreeMap;

use millrace_kernels::Bits;

use crate::data::{Step, Steps};
use crate::io::{BadRecord, Records};
use crate::text::{self, DAY};
use crate::{Batch, Fault, Result, Type};

type Key = (i64, i64);

fn key(batch: &Batch, row: usize) -> Key {
    (batch.steps.times.get(row), batch.steps.sequences.get(row))
}

/// Events that are in order.
struct Run {
    records: Records,
    last: Key,
}

impl Run {
    fn weight(&self) -> usize {
        self.records.batch.bytes() + self.records.deferred.len() * self.records.batch.len() * 16
    }

    fn into_batch(mut self) -> Result<Batch> {
        self.records.convert_deferred().map(|()| self.records.batch)
    }
}

pub(super) struct Reorder {
    lateness: i64,
    /// The latest time that has been accepted.
    latest: Option<i64>,
    /// Events far ahead of their predecessor, whose successor has not been read.
    undecided: Option<Batch>,
    /// Runs that are each in order, by their first event.
    runs: BTreeMap<Key, Run>,
    pub bytes: usize,
    pub worst_lateness: i64,
    has_ended: bool,
}

impl Reorder {
    pub fn new(lateness: i64) -> Self {
        Self {
            lateness,
            latest: None,
            undecided: None,
            runs: BTreeMap::new(),
            bytes: 0,
            worst_lateness: 0,
            has_ended: false,
        }
    }

    /// An event this far ahead of both its neighbours has a bad stamp.
    fn leap(&self) -> i64 {
        self.lateness.max(DAY)
    }

    pub fn accept(&mut self, mut records: Records, bad: &mut Vec<BadRecord>) -> Result<()> {
        let times = &records.batch.steps.times;
        if times.is_empty() {
            return Ok(());
        }
        let (first, last) = (times.get(0), times.last());
        let is_plain = self.undecided.is_none()
            && self.latest.map_or(times.len() > 1, |latest| first >= latest - self.lateness)
            && last - self.latest.unwrap_or(first) <= self.leap()
            && times.is_ascending();
        if is_plain {
            self.latest = self.latest.max(Some(last));
            self.hold(records);
        } else {
            records.convert_deferred()?;
            let parts: Vec<Batch> = self.undecided.take().into_iter().chain([records.batch]).collect();
            self.sift(Batch::concat(&parts), bad);
        }
        Ok(())
    }

    pub fn end(&mut self, bad: &mut Vec<BadRecord>) {
        self.has_ended = true;
        if let Some(batch) = self.undecided.take() {
            self.sift(batch, bad);
        }
    }

    /// Sets aside stamps from the future, marks late events, and sorts the others.
    fn sift(&mut self, batch: Batch, bad: &mut Vec<BadRecord>) {
        let (mut times, mut sequences) =
            (batch.steps.times.listed().into_owned(), batch.steps.sequences.listed().into_owned());
        let mut kept = Bits::filled(batch.len(), false);
        for row in 0..batch.len() {
            let time = times[row];
            if self.latest.is_none_or(|latest| time - latest > self.leap()) {
                // The first event has no predecessor, so two successors speak for it.
                let witnesses = if self.latest.is_some() { 1 } else { 2 };
                let successors = &times[row + 1..times.len().min(row + 1 + witnesses)];
                let is_ahead = successors.iter().all(|next| time - next > self.leap());
                if is_ahead && successors.len() == witnesses {
                    let detail = format!(
                        "{} is over a day ahead of the events around it",
                        text::to_string(&time.into(), &Type::Timestamp)
                    );
                    bad.push(BadRecord {
                        position: Step::number_of(sequences[row]),
                        fault: Fault::new("future time", detail),
                        text: None,
                    });
                    continue;
                } else if is_ahead && !self.has_ended {
                    self.undecided = Some(batch.slice(row, batch.len() - row));
                    break;
                }
            }
            let latest = *self.latest.insert(self.latest.map_or(time, |latest| latest.max(time)));
            if latest - time > self.lateness {
                self.worst_lateness = self.worst_lateness.max(latest - time);
                (times[row], sequences[row]) =
                    (latest - self.lateness, Step::sequence_of(Step::number_of(sequences[row]), true));
            }
            kept.set(row, true);
        }
        let mut order = millrace_kernels::compact::indices(&kept);
        order.sort_by_key(|&row| times[row as usize]);
        self.hold(Records {
            batch: Batch { steps: Steps::new(times, sequences), ..batch }.take(&order),
            ..Records::default()
        });
    }

    fn hold(&mut self, records: Records) {
        let Some(last_row) = records.batch.len().checked_sub(1) else { return };
        let (first, last) = (key(&records.batch, 0), key(&records.batch, last_row));
        let run = Run { records, last };
        self.bytes += run.weight();
        self.runs.insert(first, run);
    }

    /// The next events that nothing can now precede. Unless it `is_urgent`, it waits until a whole run can go.
    pub fn release(&mut self, is_urgent: bool) -> Result<Option<Batch>> {
        let limit =
            if self.has_ended { i64::MAX } else { self.latest.map_or(i64::MIN, |latest| latest - self.lateness) };
        let Some(last) = self.runs.values().next().map(|run| run.last) else {
            return Ok(None);
        };
        if last.0 > limit && !is_urgent {
            return Ok(None);
        }
        let (bound, mut parts) = (last.min((limit, i64::MAX)), Vec::new());
        while let Some(entry) = self.runs.first_entry().filter(|entry| *entry.key() <= bound) {
            self.bytes -= entry.get().weight();
            let batch = entry.remove().into_batch()?;
            let len = batch.len();
            let count = super::count_while(len, |row| key(&batch, row) <= bound);
            if count < len {
                self.hold(Records { batch: batch.slice(count, len - count), ..Records::default() });
            }
            parts.push(if count < len { batch.slice(0, count) } else { batch });
        }
        Ok(if parts.len() > 1 { Some(Batch::merge(&parts)) } else { parts.pop() })
    }
}
