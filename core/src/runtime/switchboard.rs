//! Stands between a stream and many filters of it, and gives each only the rows that an index finds for it.

use super::stage::Stage;
use super::{Context, Operator};
use crate::expr::RuleIndex;
use crate::plan::Demand;
use crate::{Batch, Column, Plan, Result, Stream};

/// Fewer filters are as fast by themselves.
const LEAST_FILTERS: usize = 16;
/// The rows of a batch are searched this many at a time, since each could pass every filter.
const SEARCHED_ROWS: usize = 32 * 1024;

struct Switchboard {
    index: RuleIndex,
    /// For each reader, the columns that are wanted of it, and the rows that have been found for it.
    wanted: Vec<Vec<bool>>,
    rows: Vec<Vec<u32>>,
}

/// Puts the filters among `readers` behind switchboards, if they are many.
pub(super) fn gather(mut readers: Vec<Stage>, plan: &Plan, demands: &[Demand]) -> Vec<Stage> {
    if readers.len() < LEAST_FILTERS {
        return readers;
    }
    let condition = |stage: &Stage| plan.nodes.get(stage.node)?.spec.condition().filter(|own| RuleIndex::can_hold(own));
    let mut filters: Vec<Stage> = readers.extract_if(.., |stage| condition(stage).is_some()).collect();
    while filters.len() >= LEAST_FILTERS {
        let own: Vec<Stage> = filters.drain(..filters.len().min(RuleIndex::MOST)).collect();
        let switchboard = Switchboard {
            index: RuleIndex::new(&own.iter().filter_map(condition).collect::<Vec<_>>()),
            wanted: own.iter().map(|filter| demands[filter.node].columns.clone()).collect(),
            rows: vec![Vec::new(); own.len()],
        };
        let has_timers = own.iter().any(|filter| filter.has_timers);
        readers.push(Stage { readers: own, has_timers, ..Stage::plain(Box::new(switchboard), "an index of filters") });
    }
    readers.into_iter().chain(filters).collect()
}

impl Plan {
    /// The most events that a round should take from one input. Where a thousand filters share a batch, each has few
    /// of its rows, so the batch must be longer to pay for the call.
    pub fn batch_size(&self) -> usize {
        let mut filters = vec![0_usize; self.nodes.len()];
        for node in self.nodes.iter().filter(|node| node.spec.condition().is_some()) {
            node.inputs.iter().for_each(|&Stream(input)| filters[input] += 1);
        }
        (filters.into_iter().max().unwrap_or(0) * 32).clamp(crate::sequencer::DEFAULT_BATCH_SIZE, SEARCHED_ROWS)
    }
}

impl Switchboard {
    fn route(&mut self, batch: &Batch, context: &mut Context) -> Result<()> {
        let mut called = Vec::new();
        self.index.search(batch, |row, rule| {
            if self.rows[rule].is_empty() {
                called.push(rule);
            }
            self.rows[rule].push(row);
        });
        called.sort_unstable();
        for rule in called {
            let (rows, filter) = (&mut self.rows[rule], &mut context.readers[rule]);
            let outcome = if self.index.is_whole[rule] {
                let taken =
                    |(column, &is_wanted): (&Column, &bool)| if is_wanted { column.take(rows) } else { Column::Null };
                let columns = batch.columns.iter().zip(&self.wanted[rule]).map(taken).collect();
                let passed = Batch { columns, changes: None, steps: batch.steps.take(rows) };
                filter.note_intake(&passed, context.shared);
                filter.call(context.horizon, context.shared, |_, context| context.emit(passed))
            } else {
                filter.process(batch.take(rows), context.horizon, context.shared)
            };
            rows.clear();
            outcome?;
        }
        Ok(())
    }
}

impl Operator for Switchboard {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        // Only a filter knows what to make of an update or a marker.
        if batch.changes.is_some() {
            return context.emit(batch);
        }
        batch.in_parts(SEARCHED_ROWS).try_for_each(|part| self.route(&part, context))
    }
}
