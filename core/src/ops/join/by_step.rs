//! [`Report::Steps`](super::Report::Steps).

use std::ops::Range;

use millrace_kernels::NONE;

use super::Join;
use super::joining::Joining;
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
        let is_pair = self.sides.len() == 2;
        let second_start = self.sides[1].arrivals.first_step;
        let (mut start, mut next_due) = (0, i64::MIN);
        while start < order.len() {
            let end =
                (start + 1..order.len()).find(|&end| !self.steps.are_same(order[start] as usize, order[end] as usize));
            let step = &order[start..end.unwrap_or(order.len())];
            if self.steps.times[step[0] as usize] >= next_due {
                next_due = self.expire(self.steps.times[step[0] as usize]);
            }
            let side = usize::from(step[0] >= second_start);
            let at = (step[0] - second_start * side as u32) as usize;
            match is_pair && step.len() == 1 && self.sides[side].arrivals.batch.change(at).op == Op::Insert {
                true => self.insert_into_pair(side, at, step[0]),
                false => self.run_step(step, context)?,
            }
            self.flush_if_full(context)?;
            start += step.len();
        }
        Ok(())
    }

    /// The usual step.
    #[inline(always)]
    fn insert_into_pair(&mut self, side: usize, at: usize, cause: u32) {
        self.link(side, at);
        let own = &self.sides[side];
        if own.is_silent {
            return;
        }
        let (row, mut partner) =
            (own.arrivals.rows[at], self.links[0].ends[1 - side].oldest(own.arrivals.slots[0][at]));
        if partner == NONE && self.keeps[0][side] {
            self.emit_pair(side, row, NONE, Op::Insert.into(), cause);
        }
        while partner != NONE {
            self.emit_pair(side, row, partner, Op::Insert.into(), cause);
            partner = self.links[0].ends[1 - side].newer(partner);
        }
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
