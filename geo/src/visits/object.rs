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

    /// The object is known, or taken, to have stayed as it was until `time`. False if that ends the visit.
    fn lasts_until(&mut self, time: i64, min_time: i64, emit: Emit) -> bool {
        match self.left {
            Some(left) if time - left.time >= min_time => {
                self.end(left, None, emit);
                return false;
            }
            None if self.evidence.take_if(|_| time - self.entered.time >= min_time).is_some() => {
                emit(self.fence.event("enter", self.entered, Some(0), None));
            }
            _ => {}
        }
        true
    }
}

/// Crossings of one line that have not been emitted, less those that were taken back.
#[derive(Serialize, Deserialize)]
struct Passage {
    fence: Met,
    to_left: i64,
    last: Fix,
    /// Whether the object is a margin away from the line.
    is_clear: bool,
}

impl Passage {
    fn event(&self) -> Event<'_> {
        self.fence.event(
            "cross",
            self.last,
            None,
            Some(if self.to_left > 0 { "right_to_left" } else { "left_to_right" }),
        )
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Object {
    pub newest: Newest,
    /// `None` before the first fix, and after a timeout.
    last: Option<Fix>,
    /// In the order that they began.
    visits: Vec<Visit>,
    passages: Vec<Passage>,
    /// The stamp that its last timeout was given.
    timed_out: Option<i64>,
}

impl Object {
    pub fn is_anywhere(&self) -> bool {
        !self.visits.is_empty() || !self.passages.is_empty()
    }

    pub fn time_out(&mut self, timeout: i64, emit: Emit) {
        let Some(last) = self.last.take() else { return };
        self.passages.drain(..).filter(|passage| passage.is_clear).for_each(|passage| emit(passage.event()));
        self.timed_out = Some(last.time + timeout);
        self.visits
            .drain(..)
            .for_each(|visit| visit.end(Fix { time: last.time + timeout, ..last }, Some("timeout"), emit));
    }

    /// `inside` has the slots of the fences that have the fix, by their serials.
    pub fn see(&mut self, fix: Fix, inside: &[u32], fences: &Fences, patience: &Patience, emit: Emit) {
        match self.last.map(|last| fix.time - last.time) {
            // The stamps before this one were false, and so was what they began.
            Some(..0) => {
                self.visits
                    .iter_mut()
                    .for_each(|visit| (visit.entered.time, visit.left) = (visit.entered.time.min(fix.time), None));
                (self.last, self.timed_out) = (Some(fix), None);
            }
            Some(gap) if let Some(timeout) = patience.timeout.filter(|&timeout| gap >= timeout) => {
                self.time_out(timeout, emit)
            }
            _ => {}
        }
        // A backlog can reach back before a timeout that the clock has already given.
        let earliest = self.timed_out.unwrap_or(i64::MIN);
        let emit: Emit =
            &mut |event| emit(Event { fix: Fix { time: event.fix.time.max(earliest), ..event.fix }, ..event });
        let before = self.last.replace(fix);
        let (mut is_known, rules) = (vec![false; inside.len()], &fences.declared.rules);
        self.visits.retain_mut(|visit| {
            let Some(shape) = visit.fence.shape(fences) else {
                visit.end(fix, Some("fence removed"), emit);
                return false;
            };
            if !visit.lasts_until(
                before.map_or(fix.time, |before| before.time.midpoint(fix.time)),
                patience.min_time,
                emit,
            ) {
                return false;
            }
            let place = inside.binary_search_by_key(&visit.fence.serial, |&slot| fences.index.at(slot).serial);
            let has_margin = patience.margin > 0.0 && visit.evidence.is_none();
            let is_there = place.map(|place| is_known[place] = true).is_ok()
                || has_margin && shape.has(fix.point, patience.margin, rules);
            visit.evidence = visit.evidence.map(|evidence| evidence + if is_there { 2 } else { -1 });
            visit.left = visit.left.or(Some(fix)).filter(|_| !is_there);
            visit.evidence.is_none_or(|evidence| evidence >= 0)
                && (is_there || visit.lasts_until(fix.time, patience.min_time, emit))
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
            visit.lasts_until(fix.time, if before.is_none() { 0 } else { patience.min_time }, emit);
            let stay = fix.time - visit.entered.time;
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

        for (Crossing { along, is_to_left }, slot, point) in crossings {
            let (fence, last) = (
                Met::new(slot, fences),
                Fix { time: from.time + ((to.time - from.time) as f64 * along).round() as i64, point },
            );
            let to_left = if is_to_left { 1 } else { -1 };
            let passage = Passage { fence, to_left, last, is_clear: false };
            match self.passages.iter_mut().find(|known| known.fence.serial == passage.fence.serial) {
                _ if patience.margin == 0.0 && patience.min_time == 0 => emit(passage.event()),
                Some(known) => (known.to_left, known.last) = (known.to_left + to_left, last),
                None => self.passages.push(passage),
            }
        }
        self.passages.retain_mut(|passage| {
            let Some(shape) = passage.fence.shape(fences).filter(|_| passage.to_left != 0) else { return false };
            passage.is_clear = shape.distance(to.point, false, rules.space).abs() >= patience.margin;
            let is_sure = passage.is_clear && (to.time - passage.last.time).abs() >= patience.min_time;
            if is_sure {
                emit(passage.event());
            }
            !is_sure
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
