use millrace_kernels::{Bits, compact};

use super::stage::{Shared, Stage, fan_out};
use super::{OperatorStats, Reject};
use crate::data::ColumnBuilder;
use crate::state::State;
use crate::{Batch, Failures, Fault, Field, Limits, Result, Value};

/// Where a round leaves the clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Horizon {
    /// When the clock started.
    pub start: i64,
    /// Every timer due by this time fires in this round, and no later row is earlier.
    pub until: i64,
}

/// A running operator. It does no I/O and reads no clock, and its output never depends on where batches are cut.
pub trait Operator: Send {
    /// Takes rows of its one input, at least one. Timers due before a row fire first.
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()>;

    /// Takes a whole round of each of several inputs.
    fn process_all(&mut self, batches: Vec<Batch>, context: &mut Context) -> Result<()> {
        self.process(Batch::merge(&batches), context)
    }

    /// Fires the timers that are due by the end of the round.
    fn advance(&mut self, _context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// `i64::MAX` if no timer is set.
    fn next_due(&self) -> i64 {
        i64::MAX
    }

    /// Lets go of an open batch, in a step of this sequence, because the input has ended.
    fn release(&mut self, _sequence: i64, _context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Lets go of what must not be lost in silence, because the run has failed.
    fn salvage(&mut self, _sequence: i64, _context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// The containers that hold all that it remembers.
    fn state(&mut self) -> Vec<&mut dyn State> {
        Vec::new()
    }

    /// May take time in proportion to the state.
    fn state_bytes(&self) -> usize {
        0
    }

    /// Of a pattern. May take time in proportion to the state.
    fn open_matches(&self) -> Option<usize> {
        None
    }

    /// Forgets a partition without emitting anything. See [`KeyColumns::encoded`](crate::state::KeyColumns::encoded).
    fn drop_partition(&mut self, _partition: &[u8]) {}

    /// The rows that it holds, if it is a keyed window.
    fn contents(&self) -> Option<Batch> {
        None
    }

    fn as_sink(&mut self) -> Option<&mut dyn crate::io::Sink> {
        None
    }
}

/// An operator's way to its readers and to the rejects.
pub struct Context<'a> {
    pub horizon: Horizon,
    pub(super) readers: &'a mut [Stage],
    pub(super) shared: &'a Shared,
    pub(super) stats: &'a mut OperatorStats,
    pub(super) node: usize,
}

impl Context<'_> {
    /// Runs every reader on `batch` before it returns.
    pub fn emit(&mut self, batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        self.stats.rows_out += batch.len() as u64;
        fan_out(self.readers, batch, self.horizon, self.shared)
    }

    /// Emits each insert with the `fields` that `cells` works out for it, or rejects it if that fails.
    pub fn emit_extended(
        &mut self,
        mut batch: Batch,
        fields: &[Field],
        mut cells: impl FnMut(&Batch, usize) -> Result<Vec<Value<'static>>, Fault>,
    ) -> Result<()> {
        let (mut columns, mut failures) =
            (fields.iter().map(|field| ColumnBuilder::new(&field.ty, batch.len())).collect::<Vec<_>>(), Vec::new());
        for row in 0..batch.len() {
            let cells = cells(&batch, row).unwrap_or_else(|fault| {
                failures.push((row as u32, fault));
                vec![Value::Null; fields.len()]
            });
            columns.iter_mut().zip(&cells).for_each(|(column, cell)| column.push(cell));
        }
        batch.columns.extend(columns.into_iter().map(ColumnBuilder::finish));
        let batch = self.without_failures(batch, failures);
        self.emit(batch)
    }

    pub fn limits(&self) -> &Limits {
        &self.shared.limits
    }

    pub fn note(&mut self, what: &'static str, count: u64) {
        self.stats.notes.add(what, count);
    }

    /// Counts and reports a row that goes no further.
    pub fn reject(&mut self, batch: &Batch, row: usize, fault: Fault) {
        self.stats.rejected += 1;
        let step = batch.steps.get(row);
        let reject = Reject { fault, stage: Some(self.stats.owner.clone()), position: None, record: None };
        self.shared.rejects.lock().expect("no stage panics").push((step.sequence, self.node, reject));
    }

    /// Rejects the rows that failed, and gives the others. A delete fails silently, because its insert was rejected.
    pub fn survivors(&mut self, batch: &Batch, mut failures: Failures) -> Bits {
        let mut survivors = Bits::filled(batch.len(), true);
        failures.sort_by_key(|(row, _)| *row);
        failures.dedup_by_key(|(row, _)| *row);
        for (row, fault) in failures {
            let op = batch.change(row as usize).op;
            survivors.set(row as usize, !op.adds() && !op.removes());
            if op.adds() {
                self.reject(batch, row as usize, fault);
            }
        }
        survivors
    }

    pub fn without_failures(&mut self, batch: Batch, failures: Failures) -> Batch {
        if failures.is_empty() {
            return batch;
        }
        let survivors = self.survivors(&batch, failures);
        batch.keep(&survivors)
    }

    /// Rejects the rows that came after the clock had passed them.
    pub fn without_late(&mut self, batch: Batch) -> Batch {
        if !batch.steps.any_late() {
            return batch;
        }
        let late = Bits::from_fn(batch.len(), |row| batch.steps.is_late(row) && batch.change(row).op.adds());
        let fault = Fault::new(Reject::LATE, "the clock had already passed this event's time");
        self.without_failures(batch, compact::indices(&late).into_iter().map(|row| (row, fault.clone())).collect())
    }

    /// Stops the run if `bytes` of working memory are more than the limit allows.
    pub fn check_memory(&self, bytes: usize) -> Result<()> {
        self.shared.check_memory(bytes, &self.stats.name)
    }
}
