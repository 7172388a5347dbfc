//! Runs a plan, round by round.

mod operator;
mod round;
mod stage;
mod stepwise;
mod switchboard;
mod wiring;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

pub use operator::{Context, Horizon, Operator};
pub use round::{Arrival, OperatorStats, Reject, Round, Rounds};
use stage::{Shared, Stage};
use wiring::{Delay, Root};

use crate::data::Step;
use crate::io::Sink;
use crate::plan::Demand;
use crate::state::State;
use crate::{Batch, Limits, Plan, Result, Stream, bail};

/// Open batches are released in steps that come after those of every event.
const RELEASE_SEQUENCE: i64 = 1 << 62;

/// Under a load that never pauses, a rare row would else sit in an output's buffer.
const LONGEST_UNFLUSHED: Duration = Duration::from_millis(250);

/// Sends the changes of some streams to a sink.
pub struct Output {
    pub streams: Vec<Stream>,
    pub sink: Box<dyn Sink>,
}

pub struct Engine {
    roots: Vec<Root>,
    root_of_input: BTreeMap<Stream, usize>,
    delays: Vec<Delay>,
    shared: Shared,
    horizon: Horizon,
    /// How much operators may take in before their state is measured again.
    intake_allowance: usize,
    flushed: Instant,
}

impl Plan {
    /// Which columns of each of [`inputs`](Self::inputs) are read, if the `observed` streams are.
    pub fn needed_columns(&self, observed: &[Stream]) -> Vec<Vec<bool>> {
        let demands = self.demands(observed.iter().copied());
        let needed = |input: &crate::plan::Input| demands[input.stream.0].clone().with_columns(&input.key).columns;
        self.inputs.iter().map(needed).collect()
    }
}

impl Engine {
    /// The [`contents`](Self::contents) of the `inspected` keyed windows can be asked for. Work runs on rayon's current pool.
    pub fn new(plan: &Plan, outputs: Vec<Output>, inspected: &[Stream], limits: Limits) -> Result<Self> {
        let observed = outputs.iter().flat_map(|output| &output.streams).chain(inspected);
        let demands: Vec<Demand> = plan.demands(observed.copied());
        let wiring::Wiring { roots, delays } = wiring::wire(plan, &demands, outputs)?;
        let root_of_input = roots.iter().enumerate().map(|(index, root)| (Stream(root.stage.node), index)).collect();
        let is_parallel = rayon::current_num_threads() > 1;
        let shared = Shared { limits, is_parallel, rejects: Default::default(), intake: Default::default() };
        let (horizon, flushed) = (Horizon::default(), Instant::now());
        Ok(Self { roots, root_of_input, delays, shared, horizon, intake_allowance: 0, flushed })
    }

    /// Takes every event of the round through the whole graph, and gives what was rejected.
    pub fn run(&mut self, round: Round) -> Result<Vec<Reject>> {
        let Round { arrivals, horizon, mut rejects, is_idle, .. } = round;
        let Some(horizon) = horizon else { return Ok(rejects) };
        let mut places = Vec::with_capacity(arrivals.len());
        let mut batches = Vec::with_capacity(arrivals.len());
        for Arrival { input, batch, origin, positions } in arrivals {
            let Some(&root) = self.root_of_input.get(&input) else {
                bail!("events were sent to a stream that is not an input")
            };
            places.push((batch.steps.sequences.clone(), positions, origin));
            batches.push((root, batch));
        }
        if self.delays.is_empty() {
            self.pass(batches, horizon, None)?
        } else {
            self.run_stepwise(batches, horizon)?
        }
        for (sequence, mut reject) in self.take_rejects() {
            reject.position = places.iter().find_map(|(sequences, positions, origin)| {
                let row = crate::sequencer::count_while(sequences.len(), |row| sequences.get(row) < sequence);
                (row < sequences.len() && sequences.get(row) == sequence)
                    .then(|| (origin.clone(), Step::number_of(positions.get(row))))
            });
            rejects.push(reject);
        }
        if *self.shared.intake.get_mut() > self.intake_allowance {
            self.check_memory()?;
        }
        if is_idle || self.flushed.elapsed() > LONGEST_UNFLUSHED {
            self.visit(|stage| stage.operator.as_sink().map_or(Ok(()), |sink| sink.flush()))?;
            self.flushed = Instant::now();
        }
        Ok(rejects)
    }

    /// Runs each tree once. With `release`, the operators of that rank also let go of their open batches.
    fn pass(&mut self, mut batches: Vec<(usize, Batch)>, horizon: Horizon, release: Option<usize>) -> Result<()> {
        self.horizon = horizon;
        let shared = &self.shared;
        for (index, Root { stage, inboxes }) in self.roots.iter_mut().enumerate() {
            let mut arrived = batches.extract_if(.., |(root, _)| *root == index).map(|(_, batch)| batch);
            if let Some(first) = arrived.next() {
                match arrived.next() {
                    None => stage.process(first, horizon, shared)?,
                    Some(second) => stage.process(
                        Batch::merge(&[first, second].into_iter().chain(arrived).collect::<Vec<_>>()),
                        horizon,
                        shared,
                    )?,
                }
            }
            let posted = |(inbox, _): &(stage::Inbox, usize)| !inbox.lock().expect("no stage panics").is_empty();
            if inboxes.iter().any(posted) {
                let collect =
                    |(inbox, width): &(stage::Inbox, usize)| match &mut *inbox.lock().expect("no stage panics") {
                        parts if parts.len() <= 1 => parts.pop().unwrap_or_else(|| Batch::empty(*width)),
                        parts => Batch::concat(&std::mem::take(parts)),
                    };
                let inputs: Vec<Batch> = inboxes.iter().map(collect).collect();
                inputs.iter().for_each(|batch| stage.note_intake(batch, shared));
                stage.call(horizon, shared, |operator, context| operator.process_all(inputs, context))?;
            }
            stage.advance(horizon, shared)?;
            if let Some(rank) = release {
                let sequence = RELEASE_SEQUENCE + 2 * rank as i64;
                stage.visit(&mut |stage| match stage.release_rank == release {
                    true => stage.call(horizon, shared, |operator, context| operator.release(sequence, context)),
                    false => Ok(()),
                })?;
            }
        }
        Ok(())
    }

    /// Emits the open batches, because a finite input has ended. Nothing expires.
    pub fn finish(&mut self) -> Result<Vec<Reject>> {
        let mut last_rank = None;
        self.inspect(|stage| last_rank = last_rank.max(stage.release_rank));
        for rank in last_rank.into_iter().flat_map(|last| 0..=last) {
            self.pass(Vec::new(), self.horizon, Some(rank))?;
            self.run_delayed()?;
        }
        Ok(self.take_rejects().map(|(_, reject)| reject).collect())
    }

    /// After a failure, emits the alerts that are held back.
    pub fn salvage(&mut self) {
        let (horizon, shared) = (self.horizon, &self.shared);
        for root in &mut self.roots {
            _ = root.stage.visit(&mut |stage| {
                _ = stage.call(horizon, shared, |operator, context| operator.salvage(RELEASE_SEQUENCE, context));
                Ok(())
            });
        }
    }

    /// Closes every output, even if one fails.
    pub fn close(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        self.inspect(|stage| {
            let closed = stage.operator.as_sink().map_or(Ok(()), |sink| sink.close());
            outcome = std::mem::replace(&mut outcome, Ok(())).and(closed);
        });
        outcome
    }

    fn take_rejects(&mut self) -> impl Iterator<Item = (i64, Reject)> + use<> {
        let mut rejects = std::mem::take(self.shared.rejects.get_mut().expect("no stage panics"));
        rejects.sort_by_key(|(sequence, node, _)| (*sequence, *node));
        rejects.into_iter().map(|(sequence, _, reject)| (sequence, reject))
    }

    fn visit(&mut self, mut visit: impl FnMut(&mut Stage) -> Result<()>) -> Result<()> {
        self.roots.iter_mut().try_for_each(|root| root.stage.visit(&mut visit))
    }

    fn inspect(&mut self, mut inspect: impl FnMut(&mut Stage)) {
        _ = self.visit(|stage| {
            inspect(stage);
            Ok(())
        });
    }

    /// Measuring takes time in proportion to the state, so it waits until a share of that has come in.
    fn check_memory(&mut self) -> Result<()> {
        let stats = self.stats();
        let total: usize = stats.iter().map(|operator| operator.state_bytes).sum();
        self.shared.intake.store(0, Ordering::Relaxed);
        let room = self.shared.limits.memory.saturating_sub(total);
        self.intake_allowance = (room / 16).max(total / 16).max(stats.len() * 1024);
        let largest = stats.iter().max_by_key(|operator| operator.state_bytes);
        self.shared.check_memory(total, largest.map_or("", |operator| &operator.name))
    }

    /// In the order of the plan.
    pub fn stats(&mut self) -> Vec<OperatorStats> {
        let mut stats = BTreeMap::new();
        self.inspect(|stage| {
            let (state_bytes, open_matches) = (stage.operator.state_bytes(), stage.operator.open_matches());
            stats.insert(stage.node, OperatorStats { state_bytes, open_matches, ..stage.stats.clone() });
        });
        stats.remove(&usize::MAX);
        stats.into_values().collect()
    }

    /// The rows that a keyed window holds, stamped with the clock.
    pub fn contents(&mut self, window: Stream) -> Option<Batch> {
        let mut contents = None;
        self.inspect(|stage| {
            contents = contents.take().or_else(|| (stage.node == window.0).then(|| stage.operator.contents())?)
        });
        let steps = |rows: usize| crate::data::Steps::new(vec![self.horizon.until; rows], vec![RELEASE_SEQUENCE; rows]);
        contents.map(|batch| Batch { steps: steps(batch.len()), ..batch })
    }

    /// Forgets one partition in every operator of a window or statement.
    pub fn drop_partition(&mut self, owner: &str, partition: &[u8]) {
        self.inspect(|stage| {
            if *stage.stats.owner == *owner {
                stage.operator.drop_partition(partition);
            }
        });
    }

    /// The state of every operator, by name. Call it between rounds.
    pub fn save(&mut self) -> Result<Vec<u8>> {
        let mut saved = BTreeMap::<String, Vec<Vec<u8>>>::new();
        self.visit(|stage| {
            if stage.has_state {
                saved.insert(
                    stage.stats.name.clone(),
                    stage.operator.state().iter().map(|part| part.save()).collect::<Result<_>>()?,
                );
            }
            Ok(())
        })?;
        (self.horizon.start, self.horizon.until, saved).save()
    }

    /// Takes up where an engine with the same plan and outputs was [saved](Self::save).
    pub fn restore(&mut self, bytes: &[u8]) -> Result<()> {
        let mut saved = (0_i64, 0_i64, BTreeMap::<String, Vec<Vec<u8>>>::new());
        saved.restore(bytes)?;
        let (start, until, mut operators) = saved;
        self.horizon = Horizon { start, until };
        self.visit(|stage| {
            let (name, state) = (&stage.stats.name, stage.operator.state());
            let parts = if stage.has_state { operators.remove(name).unwrap_or_default() } else { Vec::new() };
            if parts.len() != state.len() {
                bail!("the saved state does not fit {name}");
            }
            state
                .into_iter()
                .zip(parts)
                .try_for_each(|(state, part)| state.restore(&part).map_err(|error| error.within(name)))
        })?;
        match operators.keys().next() {
            Some(name) => bail!("the saved state is of another model, which has {name}"),
            None => Ok(()),
        }
    }
}
