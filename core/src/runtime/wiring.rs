//! From a plan to trees of stages.

use super::stage::{Inbox, Post, Stage};
use super::{Context, Operator, Output};
use crate::io::Sink;
use crate::plan::Demand;
use crate::{Batch, Error, Plan, Result, Stream};

/// Stages call each other, so a long chain is cut into trees to spare the stack.
const MAX_DEPTH: usize = 48;

/// A tree whose top is a source, or takes its rows from inboxes.
pub(super) struct Root {
    pub stage: Stage,
    /// With the width of each input.
    pub inboxes: Vec<(Inbox, usize)>,
}

/// In a cyclic plan, the rows of an `insert into` wait in `queue` until it is their turn to go to `readers`.
pub(super) struct Delay {
    pub queue: Inbox,
    pub readers: Vec<Inbox>,
}

pub(super) struct Wiring {
    /// Each comes after those that post to it.
    pub roots: Vec<Root>,
    pub delays: Vec<Delay>,
}

struct Writer(Box<dyn Sink>);

impl Operator for Writer {
    fn process(&mut self, batch: Batch, _: &mut Context) -> Result<()> {
        self.0.write(&[batch])
    }

    fn process_all(&mut self, batches: Vec<Batch>, _: &mut Context) -> Result<()> {
        self.0.write(&batches)
    }

    fn as_sink(&mut self) -> Option<&mut dyn Sink> {
        Some(&mut *self.0)
    }
}

pub(super) fn wire(plan: &Plan, demands: &[Demand], outputs: Vec<Output>) -> Result<Wiring> {
    let acyclic_order = plan.order(|_| false);
    let is_delayed: Vec<bool> =
        (0..plan.nodes.len()).map(|node| acyclic_order.is_none() && plan.traits(node).derives).collect();
    let order = acyclic_order.or_else(|| plan.order(|node| is_delayed[node]));
    let mut order =
        order.ok_or_else(|| Error::new("the model has a cycle that does not pass through an `insert into`"))?;

    let ranks = release_ranks(plan, &order);
    let build = |(index, node): (usize, &crate::plan::Node)| {
        let mut operator = node.spec.build(&plan.shapes(&node.inputs), &demands[index]);
        let (has_state, traits) = (!operator.state().is_empty(), plan.traits(index));
        let mut stage = Stage::plain(operator, &node.name);
        stage.stats.owner = node.owner.clone();
        let release_rank = traits.holds_batch.then_some(ranks[index]);
        (
            Some(Stage {
                node: index,
                has_state,
                has_timers: traits.uses_clock || traits.follows_any_clock,
                release_rank,
                ..stage
            }),
            node.inputs.clone(),
        )
    };
    let mut stages: Vec<(Option<Stage>, Vec<Stream>)> = plan.nodes.iter().enumerate().map(build).collect();
    for Output { streams, sink } in outputs {
        order.push(stages.len());
        stages.push((Some(Stage::plain(Box::new(Writer(sink)), "an output")), streams));
    }

    let mut depths = vec![0; stages.len()];
    for &index in &order {
        depths[index] = match stages[index].1[..] {
            [Stream(input)] if !is_delayed[input] && depths[input] < MAX_DEPTH => depths[input] + 1,
            _ => 0,
        };
    }

    let (mut roots, mut delayed_readers) = (Vec::new(), vec![Vec::new(); stages.len()]);
    let mut readers: Vec<Vec<Stage>> = stages.iter().map(|_| Vec::new()).collect();
    let mut queues = Vec::new();
    for &index in order.iter().rev() {
        let mut stage = stages[index].0.take().expect("each stage is placed once");
        stage.readers = std::mem::take(&mut readers[index]);
        stage.readers.reverse();
        stage.readers = super::switchboard::gather(stage.readers, plan, demands);
        stage.has_timers |= stage.readers.iter().any(|reader| reader.has_timers);
        let post_to =
            |inbox: &Inbox| Stage::plain(Box::new(Post { inbox: inbox.clone(), bytes: 0 }), &stage.stats.name);
        if is_delayed.get(index) == Some(&true) {
            let queue = Inbox::default();
            stage.readers = vec![post_to(&queue)];
            queues.push((index, queue));
        }
        if depths[index] > 0 {
            readers[stages[index].1[0].0].push(stage);
            continue;
        }
        let mut inboxes = Vec::new();
        for &input in &stages[index].1 {
            let inbox = Inbox::default();
            match is_delayed[input.0] {
                true => delayed_readers[input.0].push(inbox.clone()),
                false => readers[input.0].push(post_to(&inbox)),
            }
            inboxes.push((inbox, plan.schema(input).len()));
        }
        roots.push(Root { stage, inboxes });
    }
    roots.reverse();
    let delays =
        queues.into_iter().map(|(index, queue)| Delay { queue, readers: std::mem::take(&mut delayed_readers[index]) });
    Ok(Wiring { roots, delays: delays.collect() })
}

/// For each node, the most operators that hold a batch on any path to it.
fn release_ranks(plan: &Plan, order: &[usize]) -> Vec<usize> {
    let mut ranks = vec![0; plan.nodes.len()];
    for &node in order {
        let rank_after = |input: &Stream| ranks[input.0] + usize::from(plan.traits(input.0).holds_batch);
        ranks[node] = plan.nodes[node].inputs.iter().map(rank_after).max().unwrap_or(0);
    }
    ranks
}
