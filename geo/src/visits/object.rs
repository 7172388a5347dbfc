//! The visits of one object, fix by fix.

use millrace_core::Value;
use serde::{Deserialize, Serialize};

use crate::fences::Fences;
use crate::positions::{Fix, Newest};
use crate::shape::{Crossing, Shape};
use crate::space::{Bounds, Point, Space};

/// Durations are in microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub margin: f64,
    pub min_time: i64,
    pub dwell: Option<i64>,
    pub timeout: Option<i64>,
}

pub struct Event<'a> {
    pub name: &'static str,
    pub fix: Fix,
    pub fence: &'a [Value<'static>],
    /// How long the visit had lasted.
    pub stay: Option<i64>,
    /// Why it ended, if the object was not seen to leave, or which way it crossed.
    pub detail: Option<&'static str>,
}

pub type Emit<'a> = &'a mut dyn FnMut(Event);

/// A fence as it was when the object met it, which lasts if the fence goes.
#[derive(Serialize, Deserialize)]
struct Met {
    slot: u32,
    serial: u64,
    fields: Vec<Value<'static>>,
}

impl Met {
    fn new(slot: u32, fences: &Fences) -> Self {
        Self { slot, serial: fences.index.at(slot).serial, fields: fences.values(slot) }
    }

    fn shape<'a>(&self, fences: &'a Fences) -> Option<&'a Shape> {
        fences.index.get(self.slot).filter(|fence| fence.serial == self.serial).map(|fence| &fence.shape)
    }

    fn event(&self, name: &'static str, fix: Fix, stay: Option<i64>, detail: Option<&'static str>) -> Event<'_> {
        Event { name, fix, fence: &self.fields, stay, detail }
    }
}

#[derive(Serialize, Deserialize)]
struct Visit {
    fence: Met,
    entered: Fix,
    /// The first of the fixes that have been away, if the last one was.
    left: Option<Fix>,
    /// Until the enter is emitted: two for each fix that was there, less one for each that was away.
    evidence: Option<i64>,
    has_dwelt: bool,
}

impl Visit {
    fn end(&self, fix: Fix, detail: Option<&'static str>, emit: Emit) {
        if self.evidence.is_none() {
            let (fix, detail) = self.left.map_or((fix, detail), |left| (left, None));
            emit(self.fence.event("exit", fix, Some((fix.time - self.entered.time).max(0)), detail));
        }
    }
}

/// Crossings of one line that have not been emitted, less those that were taken back.
#[derive(Serialize, Deserialize)]
struct Passage {
    fence: Met,
    to_left: i64,
    last: Fix,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Object {
    pub newest: Newest,
    /// `None` before the first fix, and after a timeout.
    last: Option<Fix>,
    /// In the order that they began.
    visits: Vec<Visit>,
    passages: Vec<Passage>,
}

impl Object {
    pub fn is_anywhere(&self) -> bool {
        !self.visits.is_empty()
    }

    pub fn time_out(&mut self, timeout: i64, emit: Emit) {
        let Some(last) = self.last.take() else { return };
        self.visits
            .drain(..)
            .for_each(|visit| visit.end(Fix { time: last.time + timeout, ..last }, Some("timeout"), emit));
        self.passages.clear();
    }

    /// `inside` has the slots of the fences that have the fix, by their serials.
    pub fn see(&mut self, fix: Fix, inside: &[u32], fences: &Fences, patience: &Patience, emit: Emit) {
        if let Some(timeout) =
            patience.timeout.filter(|&timeout| self.last.is_some_and(|last| (fix.time - last.time).abs() >= timeout))
        {
            self.time_out(timeout, emit);
        }
        let before = self.last.replace(fix);
        let (mut is_known, rules) = (vec![false; inside.len()], &fences.declared.rules);
        self.visits.retain_mut(|visit| {
            let Some(shape) = visit.fence.shape(fences) else {
                visit.end(fix, Some("fence removed"), emit);
                return false;
            };
            let place = inside.binary_search_by_key(&visit.fence.serial, |&slot| fences.index.at(slot).serial);
            let is_there = place.map(|place| is_known[place] = true).is_ok()
                || patience.margin > 0.0 && shape.has(fix.point, patience.margin, rules);
            visit.evidence = visit.evidence.map(|evidence| evidence + if is_there { 2 } else { -1 });
            visit.left = visit.left.or(Some(fix)).filter(|_| !is_there);
            let has_left = visit.left.is_some_and(|left| (fix.time - left.time).abs() >= patience.min_time);
            if has_left {
                visit.end(fix, None, emit);
            }
            !has_left
        });
        if let Some(before) = before.filter(|_| fences.index.has_lines() || !self.passages.is_empty()) {
            self.cross(before, fix, fences, patience, emit);
        }

        let entered = inside.iter().zip(is_known).filter(|(_, is_known)| !is_known);
        let visit = |(&slot, _)| Visit {
            fence: Met::new(slot, fences),
            entered: fix,
            left: None,
            evidence: Some(2),
            has_dwelt: false,
        };
        self.visits.extend(entered.map(visit));
        for visit in self.visits.iter_mut().filter(|visit| visit.left.is_none()) {
            let stay = (fix.time - visit.entered.time).abs();
            if visit
                .evidence
                .take_if(|evidence| before.is_none() || stay >= patience.min_time && *evidence >= 0)
                .is_some()
            {
                emit(visit.fence.event("enter", visit.entered, Some(0), None));
            }
            if visit.evidence.is_none() && !visit.has_dwelt && patience.dwell.is_some_and(|dwell| stay >= dwell) {
                visit.has_dwelt = true;
                emit(visit.fence.event("dwell", fix, Some(stay), None));
            }
        }
    }

    fn cross(&mut self, from: Fix, to: Fix, fences: &Fences, patience: &Patience, emit: Emit) {
        let rules = &fences.declared.rules;
        let mut crossings = crossings(from.point, to.point, fences);
        crossings.sort_by(|a, b| {
            a.0.along.total_cmp(&b.0.along).then(fences.index.at(a.1).serial.cmp(&fences.index.at(b.1).serial))
        });
        let direction = |is_to_left: bool| Some(if is_to_left { "right_to_left" } else { "left_to_right" });
        for (Crossing { along, is_to_left }, slot, point) in crossings {
            let (fence, last) = (
                Met::new(slot, fences),
                Fix { time: from.time + ((to.time - from.time) as f64 * along).round() as i64, point },
            );
            let to_left = if is_to_left { 1 } else { -1 };
            match self.passages.iter_mut().find(|passage| passage.fence.serial == fence.serial) {
                _ if patience.margin == 0.0 && patience.min_time == 0 => {
                    emit(fence.event("cross", last, None, direction(is_to_left)))
                }
                Some(passage) => (passage.to_left, passage.last) = (passage.to_left + to_left, last),
                None => self.passages.push(Passage { fence, to_left, last }),
            }
        }
        self.passages.retain(|Passage { fence, to_left, last }| {
            let Some(shape) = fence.shape(fences).filter(|_| *to_left != 0) else { return false };
            let is_clear = (to.time - last.time).abs() >= patience.min_time
                && shape.distance(to.point, false, rules.space).abs() >= patience.margin;
            if is_clear {
                emit(fence.event("cross", *last, None, direction(*to_left > 0)));
            }
            !is_clear
        });
    }

    pub fn bytes(&self) -> usize {
        let met =
            self.visits.iter().map(|visit| &visit.fence).chain(self.passages.iter().map(|passage| &passage.fence));
        size_of::<Self>()
            + met.map(|met| size_of::<Visit>() + met.fields.iter().map(Value::size).sum::<usize>()).sum::<usize>()
    }
}

/// Each with the slot of its line, and its place. A move across the date line is looked at from each side.
fn crossings(from: Point, to: Point, fences: &Fences) -> Vec<(Crossing, u32, Point)> {
    let wraps = fences.declared.rules.space == Space::Globe && (to[0] - from[0]).abs() > 180.0;
    let turn = 360_f64.copysign(from[0]);
    let moves =
        if wraps { vec![(from, [to[0] + turn, to[1]]), ([from[0] - turn, from[1]], to)] } else { vec![(from, to)] };
    let mut found = Vec::new();
    for (side, (from, to)) in moves.into_iter().enumerate() {
        for slot in fences.index.around(&Bounds::of([from, to])) {
            for crossing in fences.index.at(slot).shape.crossings(from, to) {
                let point: Point = std::array::from_fn(|axis| from[axis] + crossing.along * (to[axis] - from[axis]));
                // A line that itself spans the date line is seen from both sides.
                let is_again = side > 0
                    && found.iter().any(|(other, own, _): &(Crossing, u32, _)| {
                        *own == slot && (other.along - crossing.along).abs() < 1e-9
                    });
                if !wraps || point[0].abs() <= 180.0 + 1e-9 && !is_again {
                    found.push((crossing, slot, point));
                }
            }
        }
    }
    found
}
