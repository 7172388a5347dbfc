//! [`Report::EachChange`](super::Report::EachChange).

use millrace_kernels::NONE;

use super::joining::Joining;
use crate::runtime::Context;
use crate::{Change, Op, Result};

/// An arriving row, and the step that it is in.
#[derive(Clone, Copy)]
struct Event {
    side: usize,
    at: usize,
    cause: u32,
}

impl Joining {
    pub(super) fn run_by_change(
        &mut self,
        order: &[u32],
        first: usize,
        keyed_by: Option<usize>,
        context: &mut Context,
    ) -> Result<()> {
        let first_len = self.sides[first].arrivals.batch.len();
        for (index, &cause) in order.iter().enumerate() {
            let (side, at) =
                (cause as usize).checked_sub(first_len).map_or((first, cause as usize), |at| (1 - first, at));
            let (event, change) = (Event { side, at, cause }, self.sides[side].arrivals.batch.change(at));
            match change.op {
                Op::Old | Op::EmptyStep | Op::BatchEnd => {}
                Op::New => self.update(event, change, keyed_by == Some(side)),
                op if op.adds() => self.add(event, change),
                _ => self.remove(event, change),
            }
            match order.get(index + 1).is_some_and(|&next| self.steps.are_same(cause as usize, next as usize)) {
                true => self.hold_if_full(context)?,
                false => self.flush_if_full(context)?,
            }
        }
        Ok(())
    }

    fn slot(&self, event: Event) -> u32 {
        self.sides[event.side].arrivals.slots[0][event.at]
    }

    /// Calls `emit` with each row of the other side that the event matches, or with [`NONE`] if it is padded.
    fn for_each_partner(&mut self, event: Event, mut emit: impl FnMut(&mut Self, u32)) {
        if self.sides[event.side].is_silent {
            return;
        }
        let other = 1 - event.side;
        let mut partner = self.links[0].ends[other].oldest(self.slot(event));
        if partner == NONE && self.keeps[0][event.side] {
            emit(self, NONE);
        }
        while partner != NONE {
            emit(self, partner);
            partner = self.links[0].ends[other].newer(partner);
        }
    }

    /// Whether the event's partners are padded while it is away.
    fn is_sole_match(&self, event: Event) -> bool {
        self.keeps[0][1 - event.side] && self.links[0].ends[event.side].len(self.slot(event)) == 0
    }

    fn add(&mut self, event: Event, change: Change) {
        let (Event { side, at, cause }, ends_padding) = (event, self.is_sole_match(event));
        let row = self.sides[side].arrivals.rows[at];
        self.for_each_partner(event, |join, partner| {
            if ends_padding && partner != NONE {
                join.emit_pair(side, NONE, partner, change.with(Op::Old), cause);
                join.emit_pair(side, row, partner, change.with(Op::New), cause);
            } else {
                join.emit_pair(
                    side,
                    row,
                    partner,
                    if change.op == Op::New { change.with(Op::Insert) } else { change },
                    cause,
                );
            }
        });
        self.link(side, at);
    }

    fn remove(&mut self, event: Event, change: Change) {
        let Event { side, at, cause } = event;
        let stored = self.claim(side, at);
        self.unlink(side, stored);
        let (row, starts_padding) = (self.sides[side].arrivals.rows[at], self.is_sole_match(event));
        let emitted = self.causes.len();
        self.for_each_partner(event, |join, partner| {
            if starts_padding && partner != NONE {
                join.emit_pair(side, row, partner, change.with(Op::Old), cause);
                join.emit_pair(side, NONE, partner, change.with(Op::New), cause);
            } else {
                join.emit_pair(side, row, partner, change, cause);
            }
        });
        // A row that is not kept may have matched when it came, so whoever kept the result must be told.
        if self.sides[side].stored.is_none() && !self.sides[side].is_silent && self.causes.len() == emitted {
            self.emit_pair(side, row, NONE, change.with(Op::SafeDelete), cause);
        }
    }

    fn update(&mut self, new: Event, change: Change, is_key_side: bool) {
        let (old, Event { side, at, cause }) = (Event { at: new.at - 1, ..new }, new);
        if self.slot(old) != self.slot(new) || self.sides[side].stored.is_none() {
            let first = self.changes.len();
            self.remove(old, change.with(Op::Delete));
            self.add(new, change);
            if let [old @ Change { op: Op::Delete | Op::SafeDelete, .. }, new @ Change { op: Op::Insert, .. }] =
                &mut self.changes[first..]
                && is_key_side
            {
                (old.op, new.op) = (Op::Old, Op::New);
            }
            return;
        }
        let stored = self.claim(side, old.at);
        self.unlink(side, stored);
        self.link(side, at);
        let rows = &self.sides[side].arrivals.rows;
        let (old_row, new_row) = (rows[old.at], rows[at]);
        self.for_each_partner(new, |join, partner| {
            join.emit_pair(side, old_row, partner, change.with(Op::Old), cause);
            join.emit_pair(side, new_row, partner, change, cause);
        });
    }
}
