//! [`Report::Steps`](super::Report::Steps).

use std::ops::Range;

use millrace_kernels::{Bits, NONE};

use super::Join;
use super::joining::{JoinedSide, Joining};
use crate::ops::FLUSH_ROWS;
use crate::runtime::Context;
use crate::state::grow;
use crate::{Op, Result};

/// A move along a link, from a side whose row is known.
#[derive(Clone, Copy)]
struct Hop {
    link: usize,
    from_end: usize,
    from: usize,
    to: usize,
    /// Where the hops that lie beyond this one end.
    branch_end: usize,
}

pub(super) struct Scratch {
    /// From each side, a walk over the tree that finishes one branch before it starts the next.
    walks: Vec<std::sync::Arc<[Hop]>>,
    tuple: Vec<u32>,
    /// For each side, the rows of its batch in this step.
    ranges: Vec<Range<usize>>,
    /// Stored rows that leave in this step, each with its side.
    leaving: Vec<(usize, u32)>,
    /// For each side and stored row, the last phase in which the row gave its own tuples.
    phases: Vec<Vec<u64>>,
    phase: u64,
}

impl Scratch {
    pub fn new(join: &Join) -> Self {
        fn walk(join: &Join, from: usize, came_by: Option<usize>, hops: &mut Vec<Hop>) {
            let ends =
                (0..join.links.len()).filter(|&link| Some(link) != came_by).flat_map(|link| [(link, 0), (link, 1)]);
            for (link, from_end) in ends.filter(|&(link, end)| join.side_at(link, end) == from) {
                let (index, to) = (hops.len(), join.side_at(link, 1 - from_end));
                hops.push(Hop { link, from_end, from, to, branch_end: 0 });
                walk(join, to, Some(link), hops);
                hops[index].branch_end = hops.len();
            }
        }
        let walk_from = |side: usize| {
            let mut hops = Vec::new();
            walk(join, side, None, &mut hops);
            hops.into()
        };
        let sides = join.sides.len();
        let (walks, phases) = ((0..sides).map(walk_from).collect(), vec![Vec::new(); sides]);
        Self { walks, tuple: vec![NONE; sides], ranges: vec![0..0; sides], leaving: Vec::new(), phases, phase: 0 }
    }
}

/// An arriving row whose tuples are being found.
#[derive(Clone, Copy)]
struct Probe {
    side: usize,
    at: usize,
    op: Op,
    /// Whether other sides change in this step too, and so may have given some of its tuples already.
    may_repeat: bool,
}

impl Joining {
    pub(super) fn run_by_step(&mut self, order: &[u32], context: &mut Context) -> Result<()> {
        for JoinedSide { ends, arrivals, .. } in &self.sides {
            for ((link, ..), slots) in ends.iter().zip(&arrivals.slots) {
                self.links[*link].ends.iter().for_each(|chains| chains.fetch(slots));
            }
        }
        let steps = self.steps.take(order);
        let (times, ends, mut start) = (steps.times.listed(), steps.ends(), 0);
        while start < order.len() {
            let first = start;
            start = self.insert_into_pair(order, &times, &ends, start);
            if start == first {
                start = (first..order.len()).find(|&row| ends.get(row)).map_or(order.len(), |last| last + 1);
                self.expire(times[first]);
                self.run_step(&order[first..start], context)?;
            }
            self.flush_if_full(context)?;
        }
        times.last().into_iter().for_each(|&now| self.expire(now));
        Ok(())
    }

    /// Takes the usual steps, which are one insert into one of two sides, from `start` on. Gives where it stopped.
    ///
    /// It drops an expired row only when it meets one, since a pass of their own drops the others faster.
    fn insert_into_pair(&mut self, order: &[u32], times: &[i64], ends: &Bits, start: usize) -> usize {
        let (Ok(sides), [link]) = (<&mut [_; 2]>::try_from(&mut self.sides[..]), &mut self.links[..]) else {
            return start;
        };
        let (second_start, keeps, causes) = (sides[1].arrivals.first_step, self.keeps[0], &mut self.causes);
        let mut next = start;
        while ends.get(next) && causes.len() < FLUSH_ROWS {
            let (cause, now) = (order[next], times[next]);
            let side = usize::from(cause >= second_start);
            let at = (cause - second_start * side as u32) as usize;
            let JoinedSide { stored, is_silent, state, arrivals, .. } = &mut sides[side];
            if arrivals.batch.change(at).op != Op::Insert {
                break;
            }
            next += 1;
            let (row, slot) = (arrivals.rows[at], arrivals.slots[0][at]);
            state.register(arrivals, at);
            if stored.is_some() && slot != NONE {
                link.ends[side].push(slot, row);
            }
            if *is_silent {
                continue;
            }
            let (partners, dues) = (&mut link.ends[1 - side], &sides[1 - side].state.dues);
            let mut partner = partners.oldest(slot);
            while dues.get(partner as usize).is_some_and(|&due| due <= now) {
                partners.remove(partner);
                partner = partners.oldest(slot);
            }
            let mut is_due = partner != NONE || keeps[side];
            while is_due {
                sides[side].output.push(row);
                sides[1 - side].output.push(partner);
                causes.push(cause);
                partner = partners.newer(partner);
                is_due = partner != NONE;
            }
        }
        self.changes.resize(causes.len(), Op::Insert.into());
        next
    }

    fn run_step(&mut self, mut step: &[u32], context: &mut Context) -> Result<()> {
        for (side, range) in self.sides.iter().zip(&mut self.scratch.ranges) {
            let (first, len) = (side.arrivals.first_step, side.arrivals.batch.len() as u32);
            let count = step.partition_point(|&row| row < first + len);
            *range = step
                .first()
                .filter(|_| count > 0)
                .map_or(0..0, |&row| (row - first) as usize..(row - first) as usize + count);
            step = &step[count..];
        }
        let may_repeat = self.scratch.ranges.iter().filter(|range| !range.is_empty()).count() > 1;
        // Rows are claimed in the order of their stream, so that a row that came in this very step is found too.
        for side in 0..self.sides.len() {
            for at in self.scratch.ranges[side].clone() {
                if self.sides[side].arrivals.batch.change(at).op.removes() {
                    let stored = self.claim(side, at);
                    self.scratch.leaving.push((side, stored));
                    if self.wanted.deletes {
                        self.probe(Probe { side, at, op: Op::Delete, may_repeat }, stored, context)?;
                    }
                } else {
                    self.register(side, at);
                }
            }
        }
        self.scratch.phase += 1;
        let mut adds = 0;
        for side in 0..self.sides.len() {
            for at in self.scratch.ranges[side].clone() {
                if self.sides[side].arrivals.batch.change(at).op.adds() {
                    self.expose(side, at);
                    adds += 1;
                }
            }
        }
        while let Some((side, stored)) = self.scratch.leaving.pop() {
            self.unlink(side, stored);
        }
        for side in (0..self.sides.len()).filter(|_| adds > 0) {
            for at in self.scratch.ranges[side].clone() {
                if self.sides[side].arrivals.batch.change(at).op.adds() {
                    let stored = self.sides[side].stored.as_ref().map_or(NONE, |_| self.sides[side].arrivals.rows[at]);
                    self.probe(Probe { side, at, op: Op::Insert, may_repeat }, stored, context)?;
                }
            }
        }
        self.scratch.phase += 1;
        Ok(())
    }

    fn probe(&mut self, probe: Probe, stored: u32, context: &mut Context) -> Result<()> {
        let side = &self.sides[probe.side];
        if side.is_silent {
            return Ok(());
        }
        // No other side has met a row that comes and goes in one step.
        let is_visible =
            || side.ends.iter().any(|(link, end, _)| self.links[*link].ends[*end].chain_of(stored) != NONE);
        let probe = Probe { may_repeat: probe.may_repeat && is_visible(), ..probe };
        self.scratch.tuple[probe.side] = side.arrivals.rows[probe.at];
        self.extend(&self.scratch.walks[probe.side].clone(), 0, probe, context)?;
        if probe.may_repeat {
            let phases = &mut self.scratch.phases[probe.side];
            grow(phases, stored as usize + 1, 0);
            phases[stored as usize] = self.scratch.phase + 1;
        }
        Ok(())
    }

    /// The first row that `hop` leads to from `row`.
    fn first_partner(&self, hop: Hop, row: u32, probe: Probe) -> u32 {
        let (ends, side) = (&self.links[hop.link].ends, &self.sides[hop.from]);
        let slot = match side.ends.iter().position(|(link, ..)| *link == hop.link) {
            Some(end) if hop.from == probe.side => side.arrivals.slots[end][probe.at],
            _ => ends[hop.from_end].chain_of(row),
        };
        ends[1 - hop.from_end].oldest(slot)
    }

    /// Whether `row`, which the hop at `index` leads to, has the partners that it must have further on.
    fn is_viable(&self, walk: &[Hop], index: usize, row: u32, probe: Probe) -> bool {
        let branches = std::iter::successors(Some(index + 1), |&next| walk.get(next).map(|hop| hop.branch_end));
        branches.take_while(|&next| next < walk[index].branch_end).all(|next| {
            let hop = walk[next];
            let chains = &self.links[hop.link].ends[1 - hop.from_end];
            let partners = std::iter::successors(Some(self.first_partner(hop, row, probe)), |&partner| {
                Some(chains.newer(partner))
            });
            self.keeps[hop.link][hop.from_end]
                || partners
                    .take_while(|&partner| partner != NONE)
                    .any(|partner| self.is_viable(walk, next, partner, probe))
        })
    }

    /// Fills the tuple from the hop at `index` on, in every way that it can be.
    fn extend(&mut self, walk: &[Hop], index: usize, probe: Probe, context: &mut Context) -> Result<()> {
        let Some(&hop) = walk.get(index) else { return self.emit_tuple(probe, context) };
        let (mut partner, mut is_matched) = (self.first_partner(hop, self.scratch.tuple[hop.from], probe), false);
        while partner != NONE {
            if self.is_viable(walk, index, partner, probe) {
                is_matched = true;
                self.scratch.tuple[hop.to] = partner;
                self.extend(walk, index + 1, probe, context)?;
            }
            partner = self.links[hop.link].ends[1 - hop.from_end].newer(partner);
        }
        if !is_matched && self.keeps[hop.link][hop.from_end] {
            walk[index..hop.branch_end].iter().for_each(|padded| self.scratch.tuple[padded.to] = NONE);
            self.extend(walk, hop.branch_end, probe, context)?;
        }
        Ok(())
    }

    fn emit_tuple(&mut self, probe: Probe, context: &mut Context) -> Result<()> {
        let Scratch { tuple, phases, phase, .. } = &self.scratch;
        let has_given =
            |side: usize| side != probe.side && phases[side].get(tuple[side] as usize) == Some(&(phase + 1));
        if probe.may_repeat && (0..tuple.len()).any(has_given) {
            return Ok(());
        }
        self.sides.iter_mut().zip(tuple).for_each(|(side, &row)| side.output.push(row));
        self.changes.push(probe.op.into());
        self.causes.push(self.sides[probe.side].arrivals.first_step + probe.at as u32);
        self.hold_if_full(context)
    }
}
