//! A tree of operators that push batches to their readers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::{Context, Horizon, Operator, OperatorStats, Reject};
use crate::{Batch, Limits, Result};

/// Below this a batch is not worth handing to another thread.
const PARALLEL_ROWS: usize = 2048;

pub(super) struct Shared {
    pub limits: Limits,
    pub is_parallel: bool,
    /// With the sequence of the step and the node, by which they are put in order.
    pub rejects: Mutex<Vec<(i64, usize, Reject)>>,
    /// The bytes that operators have taken in since state was last measured, which bounds how much it has grown.
    pub intake: AtomicUsize,
}

impl Shared {
    pub fn check_memory(&self, bytes: usize, holder: &str) -> Result<()> {
        self.limits.check_memory(bytes, holder)
    }
}

/// One round of one input of an operator that has several.
pub(super) type Inbox = Arc<Mutex<Vec<Batch>>>;

/// Holds rows until the operator that they are for has its turn.
pub(super) struct Post {
    pub inbox: Inbox,
    pub bytes: usize,
}

impl Operator for Post {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let mut inbox = self.inbox.lock().expect("no stage panics");
        self.bytes = if inbox.is_empty() { 0 } else { self.bytes + batch.bytes() };
        inbox.push(batch);
        context.check_memory(self.bytes)
    }
}

pub(super) struct Stage {
    pub node: usize,
    pub operator: Box<dyn Operator>,
    pub readers: Vec<Stage>,
    pub stats: OperatorStats,
    pub has_state: bool,
    /// Whether it or any stage below it sets timers.
    pub has_timers: bool,
    /// If it holds a batch: how many such operators lie before it.
    pub release_rank: Option<usize>,
}

impl Stage {
    /// One that is not in the plan.
    pub fn plain(operator: Box<dyn Operator>, name: &str) -> Self {
        let stats = OperatorStats { name: name.into(), ..OperatorStats::default() };
        Self {
            node: usize::MAX,
            operator,
            readers: Vec::new(),
            stats,
            has_state: false,
            has_timers: false,
            release_rank: None,
        }
    }

    pub fn call(
        &mut self,
        horizon: Horizon,
        shared: &Shared,
        call: impl FnOnce(&mut dyn Operator, &mut Context) -> Result<()>,
    ) -> Result<()> {
        let Self { node, operator, readers, stats, .. } = self;
        call(&mut **operator, &mut Context { horizon, readers, shared, stats, node: *node })
    }

    pub fn note_intake(&mut self, batch: &Batch, shared: &Shared) {
        self.stats.rows_in += batch.len() as u64;
        if self.has_state {
            shared.intake.fetch_add(batch.bytes(), Ordering::Relaxed);
        }
    }

    pub fn process(&mut self, batch: Batch, horizon: Horizon, shared: &Shared) -> Result<()> {
        self.note_intake(&batch, shared);
        self.call(horizon, shared, |operator, context| operator.process(batch, context))
    }

    pub fn advance(&mut self, horizon: Horizon, shared: &Shared) -> Result<()> {
        if !self.has_timers {
            return Ok(());
        }
        self.call(horizon, shared, |operator, context| operator.advance(context))?;
        self.readers.iter_mut().try_for_each(|reader| reader.advance(horizon, shared))
    }

    /// Visits this stage before its readers.
    pub fn visit(&mut self, visit: &mut impl FnMut(&mut Stage) -> Result<()>) -> Result<()> {
        visit(self)?;
        self.readers.iter_mut().try_for_each(|reader| reader.visit(visit))
    }
}

pub(super) fn fan_out(readers: &mut [Stage], batch: Batch, horizon: Horizon, shared: &Shared) -> Result<()> {
    match readers {
        [] => Ok(()),
        [_, _, ..] if shared.is_parallel && batch.len() >= PARALLEL_ROWS => {
            let results: Vec<_> =
                readers.par_iter_mut().map(|reader| reader.process(batch.clone(), horizon, shared)).collect();
            results.into_iter().collect()
        }
        [others @ .., last] => {
            others.iter_mut().try_for_each(|reader| reader.process(batch.clone(), horizon, shared))?;
            last.process(batch, horizon, shared)
        }
    }
}
