//! Puts one input's events in order of time.
//!
//! Here a step's time is the event's own, and its sequence is [`Step::sequence_of`] its line or row.

use std::collections::BTreeMap;

use millrace_kernels::{Bits, map, reduce};

use crate::data::{Step, Steps};
use crate::io::{BadRecord, Records};
use crate::text::{self, DAY};
use crate::{Batch, Column, Fault, Result, Type};

type Key = (i64, i64);

fn key(batch: &Batch, row: usize) -> Key {
    (batch.steps.times[row], batch.steps.sequences[row])
}

/// Events that are in order.
struct Run {
    records: Records,
    last: Key,
    /// If the steps were let go: the microseconds in a unit of the times that stand in their place.
    time_unit: Option<i64>,
}

impl Run {
    fn weight(&self) -> usize {
        self.records.batch.bytes() + self.records.deferred.len() * self.records.batch.len() * 16
    }

    fn into_batch(mut self) -> Result<Batch> {
        if let Some(unit) = self.time_unit {
            let Steps { times, sequences, .. } = &mut self.records.batch.steps;
            let first = Step::number_of(self.last.1) + 1 - times.len() as i64;
            *sequences = map::counted(times, move |row, _| Step::sequence_of(first + row, false)).into();
            if unit != 1 {
                *times = map::unary(times, move |time| time * unit).into();
            }
        }
        self.records.convert_deferred().map(|()| self.records.batch)
    }
}

pub(super) struct Reorder {
    lateness: i64,
    /// The time field, if the times are its words in this unit.
    time_field: Option<(usize, i64)>,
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
    pub fn new(lateness: i64, column: usize, ty: &Type) -> Self {
        Self {
            lateness,
            time_field: if ty.is_time() {
                Some((column, 1))
            } else {
                ty.is_integer().then_some((column, text::MILLISECOND))
            },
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
        let (Some(&first), Some(&last)) = (times.first(), times.last()) else { return Ok(()) };
        let is_plain = self.undecided.is_none()
            && self.latest.map_or(times.len() > 1, |latest| first >= latest - self.lateness)
            && last - self.latest.unwrap_or(first) <= self.leap()
            && reduce::is_ascending(times);
        if is_plain {
            self.latest = self.latest.max(Some(last));
            self.hold(records, self.time_field);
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
        let (mut times, mut sequences) = (batch.steps.times.to_vec(), batch.steps.sequences.to_vec());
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
        self.hold(
            Records {
                batch: Batch { steps: Steps::new(times, sequences), ..batch }.take(&order),
                ..Records::default()
            },
            None,
        );
    }

    /// Steps that can be worked out again from `time_field` are let go, since they would leave the cache as they wait.
    fn hold(&mut self, mut records: Records, time_field: Option<(usize, i64)>) {
        let Some(last_row) = records.batch.len().checked_sub(1) else { return };
        let (first, last, mut time_unit) = (key(&records.batch, 0), key(&records.batch, last_row), None);
        if let Some((column, unit)) = time_field
            && let Column::Words { values, .. } = &records.batch.columns[column]
            && records.position(last_row) - records.position(0) == last_row as i64
        {
            records.batch.steps = Steps { times: values.clone(), sequences: values.clone(), lineages: Column::Null };
            time_unit = Some(unit);
        }
        let run = Run { records, last, time_unit };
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
                self.hold(Records { batch: batch.slice(count, len - count), ..Records::default() }, None);
            }
            parts.push(if count < len { batch.slice(0, count) } else { batch });
        }
        Ok((!parts.is_empty()).then(|| Batch::merge(&parts)))
    }
}
