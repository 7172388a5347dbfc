//! A plan with a cycle runs one step at a time, because a step's results are input to the operators before it.

use std::collections::BTreeMap;

use super::{Engine, Horizon};
use crate::{Batch, Result};

/// A step, in a form that sorts as it does.
type Turn = (i64, i64, usize, Vec<u8>);

fn turn(batch: &Batch, row: usize) -> Turn {
    let step = batch.steps.get(row);
    (step.time, step.sequence, step.lineage.len(), step.lineage.to_vec())
}

impl Engine {
    pub(super) fn run_stepwise(&mut self, batches: Vec<(usize, Batch)>, horizon: Horizon) -> Result<()> {
        let mut events = BTreeMap::new();
        for (root, batch) in &batches {
            events.extend(
                batch
                    .steps
                    .ranges()
                    .map(|rows| (turn(batch, rows.start), (*root, batch.slice(rows.start, rows.len())))),
            );
        }
        for ((time, ..), event) in events {
            self.fire_timers(Horizon { until: time, ..horizon })?;
            self.pass(vec![event], self.horizon, None)?;
            self.run_delayed()?;
        }
        self.fire_timers(horizon)
    }

    fn fire_timers(&mut self, horizon: Horizon) -> Result<()> {
        // Timers that run from the start of the clock are set by the first pass.
        let mut until = self.horizon.until.clamp(horizon.start, horizon.until);
        loop {
            self.pass(Vec::new(), Horizon { until, ..horizon }, None)?;
            self.run_delayed()?;
            if until == horizon.until {
                return Ok(());
            }
            until = horizon.until;
            self.inspect(|stage| until = until.min(stage.operator.next_due()));
        }
    }

    /// Runs derived events, and those they lead to, breadth first.
    pub(super) fn run_delayed(&mut self) -> Result<()> {
        let (mut waiting, mut bytes) = (BTreeMap::<Turn, Vec<(usize, Batch)>>::new(), 0);
        let weight = |batch: &Batch| 1024 + batch.bytes() + 2 * batch.steps.get(0).lineage.len();
        loop {
            for (index, delay) in self.delays.iter().enumerate() {
                for batch in delay.queue.lock().expect("no stage panics").drain(..) {
                    for rows in batch.steps.ranges() {
                        let event = batch.slice(rows.start, rows.len());
                        bytes += weight(&event);
                        waiting.entry(turn(&event, 0)).or_default().push((index, event));
                    }
                }
            }
            self.shared.check_memory(bytes, "a cycle of `insert into`")?;
            let Some((_, events)) = waiting.pop_first() else { return Ok(()) };
            for (index, event) in events {
                bytes -= weight(&event);
                self.delays[index]
                    .readers
                    .iter()
                    .for_each(|inbox| inbox.lock().expect("no stage panics").push(event.clone()));
            }
            self.pass(Vec::new(), self.horizon, None)?;
        }
    }
}
