//! Runs [terms](super::Term). A match or a failure goes up the tree of instances, and may start or end others.

use std::collections::VecDeque;

use hashbrown::{HashMap, HashSet};
use millrace_kernels::NONE;
use serde::{Deserialize, Serialize};

use super::agenda::Alarm;
use super::bindings::Marks;
use super::formula::Work;
use super::instances::{CHILD, Instances, NODE, OLDER, PARENT, SERIAL, TALLY};
use super::matching::{Arrival, Matcher};
use super::nodes::{Kind, Node, Nodes};
use super::planner::{Formula, Program};
use crate::Value;

/// In the tally of an `Every`, an `Any` or a `Repeat`: a child is being started, and it has matched or failed already.
const STARTING: u32 = 1 << 31;
const HASTY: u32 = 1 << 30;
const MOST_COUNTED: u32 = HASTY - 1;

type Keys = Vec<Value<'static>>;

/// What some instances keep besides their words.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    /// For `All`: the matches of each term.
    matches: Vec<Vec<Box<[u32]>>>,
    seen: HashSet<Keys>,
    expiries: VecDeque<(i64, Keys)>,
}

#[derive(Serialize, Deserialize)]
pub struct Attempts {
    instances: Instances,
    memories: HashMap<u32, Memory>,
    has_started: bool,
    /// The frames of matches on their way up, which are passed by their places here.
    #[serde(skip)]
    frames: Vec<u32>,
    /// The order, the instance, its serial and the event's row.
    #[serde(skip)]
    hits: Vec<(u64, u32, u32, u32)>,
}

struct Run<'a> {
    state: &'a mut Attempts,
    nodes: &'a [Node],
    program: &'a Program,
    work: &'a mut Work,
    /// Of a frame, which may end with the serial of its opening.
    width: usize,
}

impl<'a> Run<'a> {
    fn new(state: &'a mut Attempts, nodes: &'a Nodes, program: &'a Program, work: &'a mut Work) -> Self {
        Self { state, nodes: &nodes.all, program, work, width: program.width + usize::from(nodes.is_by_opening) }
    }

    #[inline(always)]
    fn node(&self, id: u32) -> &'a Node {
        &self.nodes[self.state.instances.get(id, NODE) as usize]
    }

    #[inline(always)]
    fn serial(&self, id: u32) -> u32 {
        self.state.instances.get(id, SERIAL)
    }

    fn tally(&mut self, id: u32) -> &mut u32 {
        self.state.instances.word(id, TALLY)
    }

    fn is_childless(&self, id: u32) -> bool {
        self.state.instances.get(id, CHILD) == NONE
    }

    #[inline(always)]
    fn frame_of(&mut self, id: u32) -> usize {
        let Attempts { instances, frames, .. } = &mut self.state;
        let start = frames.len();
        instances.frame(id).iter().for_each(|&binding| frames.push(binding));
        start
    }

    fn evaluate(&mut self, formula: &Formula, frame: usize) -> Value<'static> {
        self.work.evaluate(formula, &self.state.frames[frame..], 0)
    }

    fn start(&mut self, index: usize, parent: u32, frame: usize) {
        let (node, bindings) = (&self.nodes[index], &self.state.frames[frame..frame + self.width]);
        let id = self.state.instances.add(index, parent, bindings);
        let serial = self.state.instances.last_serial;
        if let Some(deadline) = &node.deadline {
            match (self.work.due(deadline, bindings), &node.kind) {
                (None, _) => return self.fail(id),
                (Some(due), Kind::Wait { awaits_deadline: true, .. }) if due <= self.work.now => {
                    return self.succeed(id, frame, true);
                }
                (Some(due), _) => {
                    self.work.agenda.set(index, Alarm { due: due.max(self.work.now + 1), serial, owner: id })
                }
            }
        }
        match node.kind {
            Kind::Wait { leaf: None, .. } => {}
            Kind::Wait { leaf: Some(leaf), .. } => {
                let slot =
                    |&(index, _): &(usize, _)| self.work.bindings.slot(index, bindings[self.program.indexes[index].0]);
                let slot = self.program.leaves[leaf].index.as_ref().map_or(0, slot);
                if slot != NONE {
                    self.state.instances.chain(id, leaf, slot);
                }
            }
            _ => self.start_children(id, node, frame),
        }
    }

    fn start_children(&mut self, id: u32, node: &Node, frame: usize) {
        let serial = self.serial(id);
        let start = |run: &mut Self, children: &[usize]| {
            children.iter().all(|&child| {
                run.start(child, id, frame);
                run.serial(id) == serial
            })
        };
        match &node.kind {
            Kind::Sequence if node.children.is_empty() => self.succeed(id, frame, true),
            Kind::Every { .. } => self.restart(id),
            Kind::All => _ = start(self, &node.children),
            Kind::Choice => {
                let mut triggers = node.children.iter().step_by(2);
                while self.serial(id) == serial
                    && *self.tally(id) == 0
                    && let Some(&trigger) = triggers.next()
                {
                    self.start(trigger, id, frame);
                }
            }
            Kind::Any => {
                *self.tally(id) = STARTING;
                if start(self, &node.children) {
                    *self.tally(id) = 0;
                    self.fail_if_childless(id);
                }
            }
            Kind::Not => {
                if start(self, &node.children) {
                    self.succeed(id, frame, false);
                }
            }
            Kind::Repeat { tags, .. } => {
                tags.iter().for_each(|&tag| *self.state.instances.binding(id, tag) = NONE);
                if start(self, &node.children[1..]) {
                    self.repeat(id);
                }
            }
            _ => self.start(node.children[0], id, frame),
        }
    }

    /// A term that matches or fails as it starts would do so for ever, and so is dropped.
    fn restart(&mut self, every: u32) {
        let (frame, before) = (self.frame_of(every), self.state.instances.get(every, CHILD));
        *self.tally(every) = STARTING;
        self.start(self.node(every).children[0], every, frame);
        let child = self.state.instances.get(every, CHILD);
        if std::mem::take(self.tally(every)) & HASTY != 0 && child != before {
            self.end(child);
        }
    }

    fn repeat(&mut self, id: u32) {
        let (node, frame, serial) = (self.node(id), self.frame_of(id), self.serial(id));
        if let Kind::Repeat { tags, .. } = &node.kind {
            tags.iter().for_each(|&tag| self.state.frames[frame + tag] = NONE);
        }
        *self.tally(id) |= STARTING;
        self.start(node.children[0], id, frame);
        if self.serial(id) == serial {
            *self.tally(id) &= !STARTING;
        }
    }

    #[inline]
    fn end(&mut self, id: u32) {
        match self.node(id).kind {
            Kind::Wait { leaf, .. } => leaf.into_iter().for_each(|leaf| self.state.instances.unchain(id, leaf)),
            _ => {
                self.end_children(id);
                if !self.state.memories.is_empty() {
                    self.state.memories.remove(&id);
                }
            }
        }
        self.state.instances.remove(id);
    }

    fn end_children(&mut self, id: u32) {
        while !self.is_childless(id) {
            self.end(self.state.instances.get(id, CHILD));
        }
    }

    fn fail_if_childless(&mut self, id: u32) {
        if self.is_childless(id) {
            self.fail(id);
        }
    }

    fn fail(&mut self, id: u32) {
        let parent = self.state.instances.get(id, PARENT);
        self.end(id);
        match (parent != NONE).then(|| &self.node(parent).kind) {
            None | Some(Kind::Not) => {}
            Some(Kind::Every { .. } | Kind::Any) if *self.tally(parent) & STARTING != 0 => *self.tally(parent) |= HASTY,
            Some(Kind::Sequence | Kind::Any) => self.fail_if_childless(parent),
            Some(Kind::Every { .. }) => {
                self.state.memories.remove(&parent);
                self.restart(parent);
            }
            Some(_) => self.fail(parent),
        }
    }

    /// The instance `child` has matched, and with `is_last` it ends.
    fn succeed(&mut self, child: u32, frame: usize, is_last: bool) {
        let (from, id) = (self.node(child), self.state.instances.get(child, PARENT));
        if is_last {
            self.end(child);
        }
        if id == NONE {
            return self.work.report(&self.state.frames[frame..frame + self.program.width]);
        }
        let node = self.node(id);
        match &node.kind {
            Kind::Sequence if let Some(&next) = node.children.get(from.position + 1) => self.start(next, id, frame),
            Kind::Sequence => self.succeed(id, frame, self.is_childless(id)),
            Kind::Every { .. } if *self.tally(id) & STARTING != 0 => *self.tally(id) |= HASTY,
            Kind::Every { distinct } => {
                if !from.is_lasting {
                    self.restart(id);
                }
                if distinct.as_ref().is_none_or(|(keys, expiry)| self.is_new(id, keys, *expiry, frame)) {
                    self.succeed(id, frame, false);
                }
            }
            Kind::Not if is_last => self.fail(id),
            Kind::Not | Kind::Wait { .. } => {}
            Kind::Choice if from.position.is_multiple_of(2) => {
                self.end_children(id);
                *self.tally(id) = 1;
                self.start(node.children[from.position + 1], id, frame);
            }
            Kind::Any | Kind::Choice => self.succeed(id, frame, is_last),
            Kind::Limit(most) => {
                *self.tally(id) = self.tally(id).saturating_add(1);
                if i64::from(*self.tally(id)) > self.evaluate(most, frame).word() {
                    self.fail(id)
                } else {
                    self.succeed(id, frame, is_last)
                }
            }
            Kind::While(condition) => match self.evaluate(condition, frame) {
                Value::Word(0) => self.fail(id),
                Value::Null => {}
                _ => self.succeed(id, frame, is_last),
            },
            Kind::All => self.combine(id, from, frame),
            Kind::Repeat { bounds, tags } => {
                let bounds = bounds
                    .each_ref()
                    .map(|bound| Some(self.evaluate(bound.as_ref()?, frame)).filter(|bound| !bound.is_null()));
                self.gather(
                    id,
                    (from.position == 0).then_some((child, is_last)),
                    frame,
                    bounds.map(|bound| bound.map(|bound| bound.word())),
                    tags,
                );
            }
        }
    }

    fn is_new(&mut self, id: u32, keys: &[Formula], expiry: Option<i64>, frame: usize) -> bool {
        let keys: Keys = keys.iter().map(|key| self.evaluate(key, frame)).collect();
        let (Memory { seen, expiries, .. }, now) = (self.state.memories.entry(id).or_default(), self.work.now);
        while let Some((_, expired)) = expiries.pop_front_if(|(due, _)| *due <= now) {
            seen.remove(&expired);
        }
        let is_new = !seen.contains(&keys);
        if is_new {
            expiries.extend(expiry.map(|expiry| (now.saturating_add(expiry), keys.clone())));
            seen.insert(keys);
        }
        is_new
    }

    /// `repeated` is the first term's instance and whether it has ended, if the match is that term's.
    fn gather(
        &mut self,
        id: u32,
        repeated: Option<(u32, bool)>,
        frame: usize,
        [least, most]: [Option<i64>; 2],
        tags: &[usize],
    ) {
        let tally = *self.tally(id);
        let mut count = i64::from(tally & MOST_COUNTED);
        if let Some((child, is_last)) = repeated {
            for &tag in tags {
                let list = self.state.instances.binding(id, tag);
                *list = self.work.bindings.appended(*list, self.state.frames[frame + tag]);
            }
            // A term that ends as it starts would do so as often as it is asked to.
            let is_hasty = is_last && tally & STARTING != 0;
            count = if is_hasty { most.unwrap_or(i64::MAX) } else { count + 1 };
            *self.tally(id) = tally & STARTING | count.clamp(0, MOST_COUNTED.into()) as u32;
            if least != most || least != Some(count) {
                return match (is_last, !is_hasty && most.is_none_or(|most| count < most)) {
                    (true, true) => self.repeat(id),
                    (false, false) => self.end(child),
                    _ => {}
                };
            }
        }
        let whole = self.state.frames.len();
        self.state.frames.extend_from_within(frame..frame + self.width);
        tags.iter().for_each(|&tag| self.state.frames[whole + tag] = *self.state.instances.binding(id, tag));
        if least.is_some_and(|least| count < least) { self.fail(id) } else { self.succeed(id, whole, true) }
    }

    /// A match of one term of an `All` goes with every combination of the others' matches.
    fn combine(&mut self, id: u32, from: &Node, frame: usize) {
        let (node, serial, width) = (self.node(id), self.serial(id), self.width);
        let is_positive = |node: &Node| !matches!(node.kind, Kind::Not);
        *self.tally(id) |= 1 << from.position;
        let is_complete = self.tally(id).count_ones() as usize == node.children.len();
        let going =
            || self.state.instances.children(id).map(|child| self.node(child)).filter(|child| is_positive(child));
        let (is_last, is_wanted_later) =
            (going().next().is_none(), going().any(|child| child.position != from.position));
        if is_positive(from) && (!is_complete || is_wanted_later) {
            let matches = &mut self.state.memories.entry(id).or_default().matches;
            matches.resize_with(node.children.len(), Vec::new);
            matches[from.position].push(self.state.frames[frame..frame + width].into());
        }
        if !is_complete {
            return;
        }
        let Attempts { memories, frames, .. } = &mut self.state;
        let mut combined = vec![frame];
        let others = memories.get(&id).into_iter().flat_map(|memory| memory.matches.iter().enumerate());
        for (_, matches) in others.filter(|(position, matches)| *position != from.position && !matches.is_empty()) {
            let merged = |(frame, other): (usize, &[u32])| {
                let start = frames.len();
                (0..width)
                    .for_each(|tag| frames.push(if other[tag] == NONE { frames[frame + tag] } else { other[tag] }));
                start
            };
            // Past the limit the run is about to be stopped.
            let most = self.work.memory_limit / (4 * width).max(1);
            combined = combined
                .iter()
                .flat_map(|&frame| matches.iter().map(move |other| (frame, &**other)))
                .take(most.saturating_add(1))
                .map(merged)
                .collect();
        }
        for (index, &frame) in combined.iter().enumerate() {
            if self.serial(id) == serial {
                self.succeed(id, frame, is_last && index + 1 == combined.len());
            }
        }
    }
}

impl Matcher for Attempts {
    type Machine = Nodes;

    fn new(nodes: &Nodes, program: &Program) -> Self {
        let instances = Instances::new(program.width + usize::from(nodes.is_by_opening), program.leaves.len());
        Self { instances, memories: HashMap::new(), has_started: false, frames: Vec::new(), hits: Vec::new() }
    }

    fn start(&mut self, nodes: &Nodes, program: &Program, work: &mut Work) {
        if !std::mem::replace(&mut self.has_started, true) {
            self.frames = vec![NONE; program.width + 1];
            Run::new(self, nodes, program, work).start(nodes.all.len() - 1, NONE, 0);
        }
    }

    #[inline]
    fn event(&mut self, arrivals: &[Arrival], nodes: &Nodes, program: &Program, work: &mut Work) {
        let Self { instances, hits, .. } = self;
        hits.clear();
        for &Arrival { leaf, row, slot } in arrivals {
            let mut id = instances.head(leaf as usize, slot);
            while id != NONE {
                let (frame, serial) = (instances.frame(id), instances.get(id, SERIAL));
                if work.fits(&program.leaves[leaf as usize], frame, row) {
                    let rank =
                        frame.get(program.width).copied().unwrap_or((!program.leaves[leaf as usize].conditions).into());
                    hits.push((u64::from(rank) << 32 | u64::from(serial), id, serial, row));
                }
                id = instances.get(id, OLDER);
            }
        }
        if hits.len() > 1 {
            hits.sort_unstable();
        }
        let mut run = Run::new(self, nodes, program, work);
        for hit in 0..run.state.hits.len() {
            let (_, id, serial, row) = run.state.hits[hit];
            let node @ &Node { kind: Kind::Wait { leaf: Some(leaf), awaits_deadline }, .. } = run.node(id) else {
                continue;
            };
            run.state.frames.clear();
            if run.serial(id) != serial {
                continue;
            } else if awaits_deadline {
                run.fail(id);
                continue;
            }
            let (frame, tag) = (run.frame_of(id), program.leaves[leaf].tag);
            if tag < program.width {
                run.state.frames[tag] = row;
            }
            if nodes.is_by_opening && node.is_lasting {
                run.state.frames[program.width] = run.state.instances.last_serial;
            }
            run.succeed(id, frame, !node.is_lasting);
        }
    }

    #[inline]
    fn timer(&mut self, Alarm { serial, owner, .. }: Alarm, nodes: &Nodes, program: &Program, work: &mut Work) {
        let mut run = Run::new(self, nodes, program, work);
        run.state.frames.clear();
        match run.node(owner).kind {
            _ if run.serial(owner) != serial => {}
            Kind::Wait { awaits_deadline: true, .. } => {
                let frame = run.frame_of(owner);
                run.succeed(owner, frame, true);
            }
            _ => run.fail(owner),
        }
    }

    fn mark(&mut self, _: &Nodes, program: &Program, work: &mut Work, marks: &mut Marks) {
        let live = self.instances.live();
        work.agenda.prune(live.len(), |alarm| self.instances.get(alarm.owner, SERIAL) == alarm.serial);
        live.iter().for_each(|&id| work.bindings.mark(&self.instances.frame(id)[..program.width], marks));
        let remembered = self.memories.values().flat_map(|memory| memory.matches.iter().flatten());
        remembered.for_each(|frame| work.bindings.mark(&frame[..program.width], marks));
    }

    /// The later steps of sequences that have been reached, less those that only hold other such steps.
    fn open_matches(&self, nodes: &Nodes) -> usize {
        let node = |id: u32| &nodes.all[self.instances.get(id, NODE) as usize];
        let is_open = |&id: &u32| {
            let mut lineage = std::iter::successors(Some(id), |&id| {
                Some(self.instances.get(id, PARENT)).filter(|&parent| parent != NONE)
            });
            let is_later_step =
                |id: u32| node(id).position > 0 && matches!(node(self.instances.get(id, PARENT)).kind, Kind::Sequence);
            let has_begun = match node(id).kind {
                Kind::All => self.memories.contains_key(&id),
                Kind::Repeat { .. } => self.instances.get(id, TALLY) > 0,
                _ => false,
            };
            let holds_steps = || !node(id).children.is_empty() && self.instances.children(id).any(is_later_step);
            is_later_step(id) && !holds_steps() || has_begun && !lineage.any(is_later_step)
        };
        self.instances.live().into_iter().filter(is_open).count()
    }

    #[inline]
    fn least_bytes(&self) -> usize {
        self.instances.own_bytes() + size_of_val(&*self.frames)
    }

    fn bytes(&self) -> usize {
        let of_memory = |Memory { matches, seen, expiries }: &Memory| {
            let keys = seen.iter().chain(expiries.iter().map(|(_, keys)| keys));
            let keys = keys.map(|keys| 32 + keys.iter().map(Value::size).sum::<usize>());
            size_of::<Memory>()
                + matches.iter().flatten().map(|frame| 24 + size_of_val(&**frame)).chain(keys).sum::<usize>()
        };
        self.instances.bytes() + self.memories.values().map(of_memory).sum::<usize>()
    }
}
