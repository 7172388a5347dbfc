//! One file of JSON lines that drives every input, and the clock.

use std::collections::{BTreeMap, VecDeque};

use millrace_core::data::{Step, Steps};
use millrace_core::io::{BadRecord, Origin, Place, Reading};
use millrace_core::runtime::{Arrival, Horizon, Reject, Round, Rounds};
use millrace_core::text::Spelling;
use millrace_core::{Fault, Limits, Plan, Result, Type};

use super::decode::{Decoder, Fields, Members, members, value};
use crate::lines::{Filled, Lines, origin, record_text};

pub struct Scenario {
    lines: Lines,
    origin: Origin,
    plan: Plan,
    fields: Vec<Fields>,
    limits: Limits,
    batch_size: usize,
    horizon: Option<Horizon>,
    events: i64,
    ready: VecDeque<Round>,
    is_stopped: bool,
}

/// The events of one input in a round, with their times and sequences.
type Gathered<'a> = (Decoder<'a>, Vec<i64>, Vec<i64>);

impl Scenario {
    /// `readings` has one for each of the plan's inputs.
    pub fn open(place: &Place, plan: &Plan, readings: &[Reading], batch_size: usize, limits: Limits) -> Result<Self> {
        Ok(Self {
            lines: Lines::open(place, limits.record, false)?,
            origin: origin(place, "line"),
            plan: plan.clone(),
            fields: readings.iter().map(Fields::new).collect(),
            limits,
            batch_size,
            horizon: None,
            events: 0,
            ready: VecDeque::new(),
            is_stopped: false,
        })
    }

    /// A line's time, and the input that it names.
    fn address(&self, found: &Members, clock: Option<i64>) -> Result<(i64, Option<usize>), Fault> {
        let member = |name: &str, ty: Type| {
            let json =
                found.iter().find(|(known, _)| known == name).map(|(_, json)| value(json, &ty, &Spelling::default()));
            json.transpose().map(|value| value.filter(|value| !value.is_null())).map_err(|fault| fault.within(name))
        };
        let time = member("_time", Type::Timestamp)?
            .ok_or_else(|| Fault::new("no time", "a scenario line needs `_time`"))?
            .word();
        if clock.is_some_and(|clock| time < clock) {
            return Err(Fault::new(Reject::LATE, "`_time` is earlier than on the line before"));
        }
        match member("_stream", Type::Text)? {
            Some(name) => Ok((
                time,
                Some(self.plan.find_input(name.text()).map_err(|error| Fault::new("unknown stream", error))?),
            )),
            None if found.len() > 1 => Err(Fault::new("unknown stream", "a line with fields needs `_stream`")),
            None => Ok((time, None)),
        }
    }

    /// Gives the round, and the number of events so far.
    fn round(&self, lines: &[(i64, &[u8])]) -> (Round, i64) {
        let (mut round, mut events) = (Round { horizon: self.horizon, ..Round::default() }, self.events);
        let (mut inputs, mut found) = (BTreeMap::<usize, Gathered>::new(), Vec::new());
        for &(position, line) in lines {
            let outcome = members(line, self.limits.nesting, &mut found).and_then(|()| {
                let (time, input) = self.address(&found, round.horizon.map(|horizon| horizon.until))?;
                round.horizon.get_or_insert(Horizon { start: time, until: time }).until = time;
                let Some(input) = input else { return Ok(()) };
                let (decoder, times, sequences) =
                    inputs.entry(input).or_insert_with(|| (Decoder::new(&self.fields[input]), Vec::new(), Vec::new()));
                decoder.push(&found, position)?;
                events += 1;
                times.push(time);
                sequences.push(Step::sequence_of(events, false));
                Ok(())
            });
            round.rejects.extend(
                outcome
                    .err()
                    .map(|fault| Reject::unread(&self.origin, BadRecord { position, fault, text: record_text(line) })),
            );
        }
        for (input, (decoder, times, sequences)) in inputs.into_iter().filter(|(_, (_, times, _))| !times.is_empty()) {
            let mut batch = decoder.finish().batch;
            let positions = std::mem::replace(&mut batch.steps, Steps::new(times, sequences)).sequences;
            round.arrivals.push(Arrival {
                input: self.plan.inputs[input].stream,
                batch,
                origin: self.origin.clone(),
                positions,
            });
        }
        (round, events)
    }
}

impl Rounds for Scenario {
    fn next_round(&mut self) -> Result<Option<Round>> {
        if !self.ready.is_empty() || self.is_stopped {
            return Ok(self.ready.pop_front());
        }
        let mut bad = Vec::new();
        let filled = self.lines.fill(&mut bad).map_err(|error| error.within(&self.origin.name))?;
        let rejects = bad.into_iter().map(|record| Reject::unread(&self.origin, record)).collect();
        let first = Round { horizon: self.horizon, rejects, is_idle: filled == Filled::Pending, ..Round::default() };
        for lines in super::numbered(&self.lines).collect::<Vec<_>>().chunks(self.batch_size) {
            let round;
            (round, self.events) = self.round(lines);
            self.horizon = round.horizon;
            self.ready.push_back(round);
        }
        self.lines.consume(self.lines.text().len());
        Ok((filled != Filled::End).then_some(first))
    }

    fn stop(&mut self) {
        self.is_stopped = true;
    }

    fn releases_at_end(&self) -> bool {
        false
    }

    fn progress(&self) -> Option<f64> {
        self.lines.progress().map(|(done, total)| done / total.max(1.0))
    }
}
