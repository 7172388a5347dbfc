//! Works out conditions and deadlines for one partial match.

use super::Deadline;
use super::agenda::Agenda;
use super::bindings::Bindings;
use super::planner::{Formula, Leaf, Pick};
use crate::data::Steps;
use crate::expr::{RowEvaluator, compare_values};
use crate::text::{MAX_TIME, SECOND};
use crate::{Batch, Fault, Value};

/// What a matcher works on, and where it leaves its results.
pub struct Work {
    pub bindings: Bindings,
    pub agenda: Agenda,
    pub now: i64,
    /// The frames of the matches that have not been emitted, end to end, and how many they are.
    pub found: Vec<u32>,
    pub found_count: usize,
    /// The first that the current step has met.
    pub fault: Option<Fault>,
    pub memory_limit: usize,
    no_rows: Batch,
}

impl Work {
    pub fn new(bindings: Bindings) -> Self {
        let (agenda, found, no_rows) = Default::default();
        Self { bindings, agenda, now: 0, found, found_count: 0, fault: None, memory_limit: usize::MAX, no_rows }
    }

    #[inline]
    pub fn report(&mut self, frame: &[u32]) {
        self.found.extend(frame.iter().copied());
        self.found_count += 1;
    }

    /// Null if it fails. `current` is the row of the event under test.
    #[inline(always)]
    pub fn evaluate(&mut self, formula: &Formula, frame: &[u32], current: u32) -> Value<'static> {
        match formula.expr.as_literal() {
            Some(Value::Word(word)) => Value::Word(*word),
            _ => self.work_out(formula, frame, current),
        }
    }

    fn work_out(&mut self, formula: &Formula, frame: &[u32], current: u32) -> Value<'static> {
        let value = |read: &super::planner::Read| {
            self.bindings.value(read, if read.pick == Pick::Current { current } else { frame[read.tag] }).into_owned()
        };
        let mut values: Vec<Value> = formula.reads.iter().map(value).collect();
        let clock =
            formula.reads_clock.then(|| Batch { steps: Steps::new(vec![self.now], vec![0]), ..Batch::default() });
        let outcome = RowEvaluator::new(clock.as_ref().unwrap_or(&self.no_rows), &mut values)
            .evaluate(&formula.expr, 0)
            .map(Value::into_owned);
        outcome.unwrap_or_else(|fault| {
            self.fault.get_or_insert(fault);
            Value::Null
        })
    }

    /// Whether an event that has passed the leaf's filter and index fits a partial match.
    #[inline]
    pub fn fits(&mut self, leaf: &Leaf, frame: &[u32], row: u32) -> bool {
        let holds = |test: &super::planner::Test| {
            let own = self.bindings.last_value(leaf.tag, test.own_column, row);
            let other = self.bindings.last_value(test.tag, test.column, frame[test.tag]);
            !own.is_null() && !other.is_null() && compare_values(test.comparison, &test.ty, &own, &other)
        };
        leaf.tests.iter().all(holds)
            && leaf.rest.as_ref().is_none_or(|rest| self.evaluate(rest, frame, row).word() != 0)
    }

    /// `None` if it cannot be worked out.
    #[inline]
    pub fn due(&mut self, deadline: &Deadline<Formula>, frame: &[u32]) -> Option<i64> {
        let due = match deadline {
            Deadline::Calendar(calendar) => Some(calendar.next(self.now).unwrap_or(MAX_TIME)),
            Deadline::At(time) => {
                Some(self.evaluate(time, frame, 0)).filter(|time| !time.is_null()).map(|time| time.word())
            }
            Deadline::After(seconds) => {
                let seconds = Some(self.evaluate(seconds, frame, 0))
                    .filter(|seconds| !seconds.is_null() && !seconds.double().is_nan());
                seconds.map(|seconds| self.now + ((seconds.double() * SECOND as f64 + 0.5) as i64).clamp(0, MAX_TIME))
            }
        };
        if due.is_none() {
            self.fault.get_or_insert_with(|| Fault::new("no time", "the length of a pattern's timer is null"));
        }
        due
    }
}
