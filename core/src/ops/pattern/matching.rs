//! The operator: stores a round's events, takes them and the timers to a matcher in order, and gathers the matches.

use std::sync::Arc;

use millrace_kernels::compact;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Pattern;
use super::agenda::Alarm;
use super::attempts::Attempts;
use super::bindings::{Bindings, Marks};
use super::formula::Work;
use super::planner::{Leaf, Machine, Program};
use super::runs::Runs;
use crate::data::{Step, Steps};
use crate::ops::{Causes, FLUSH_ROWS};
use crate::plan::{Changes, Demand, Shape, Span, Spec, Traits};
use crate::runtime::{Context, Operator, Reject};
use crate::state::{Key, State};
use crate::{Batch, Change, Column, Fault, Result, Value};

/// Events that nothing holds are freed once this much has come in, or a quarter of what is kept if that is more.
const LEAST_GARBAGE: usize = 1 << 18;

/// An event that has passed one leaf's filter.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub leaf: u32,
    /// Where it is stored.
    pub row: u32,
    pub slot: u32,
}

pub trait Matcher: Serialize + DeserializeOwned + Send + 'static {
    type Machine: 'static;

    fn new(machine: &Self::Machine, program: &Program) -> Self;

    /// It is called before each round.
    fn start(&mut self, _machine: &Self::Machine, _program: &Program, _work: &mut Work) {}

    /// The slots of the first leaf's events, if they are not those of its index.
    fn slots(&mut self, _machine: &Self::Machine, _program: &Program, _events: &Batch) -> Option<Vec<u32>> {
        None
    }

    /// One event, as each leaf that takes it has it.
    fn event(&mut self, arrivals: &[Arrival], machine: &Self::Machine, program: &Program, work: &mut Work);

    fn timer(&mut self, alarm: Alarm, machine: &Self::Machine, program: &Program, work: &mut Work);

    /// Marks every frame that it holds.
    fn mark(&mut self, machine: &Self::Machine, program: &Program, work: &mut Work, marks: &mut Marks);

    fn drop_partition(&mut self, _partition: &[u8]) {}

    fn open_matches(&self, machine: &Self::Machine) -> usize;

    /// What one event can multiply. It is quick to measure.
    fn least_bytes(&self) -> usize;

    fn bytes(&self) -> usize;
}

#[derive(Clone)]
pub struct Matching {
    pub program: Arc<Program>,
    pub machine: Arc<Machine>,
}

impl Matching {
    /// For each tag, the columns that are read after its event has arrived.
    fn stored(&self, wanted: &Demand) -> Vec<Vec<bool>> {
        let Program { schemas, leaves, fields, reads, .. } = &*self.program;
        let mut stored: Vec<Vec<bool>> = schemas.iter().map(|schema| vec![false; schema.len()]).collect();
        let output = fields.iter().zip(&wanted.columns).filter(|(_, wanted)| **wanted).map(|(read, _)| read);
        let tested = leaves
            .iter()
            .flat_map(|leaf| leaf.tests.iter().flat_map(|test| [(leaf.tag, test.own_column), (test.tag, test.column)]));
        output
            .chain(reads)
            .map(|read| (read.tag, read.column))
            .chain(tested)
            .for_each(|(tag, column)| stored[tag][column] = true);
        stored
    }

    fn follows_fields(&self) -> bool {
        self.program.tags.iter().any(|tag| tag.time.is_some())
    }

    fn uses_clock(&self) -> bool {
        match &*self.machine {
            _ if self.follows_fields() => false,
            Machine::Terms(nodes) => nodes.has_timers(),
            Machine::Rows(automaton) => {
                automaton.rules.interval.is_some() || matches!(automaton.rules.window, Some(Span::Time(_)))
            }
        }
    }

    fn operator<M: Matcher>(&self, wanted: &Demand, machine: fn(&Machine) -> &M::Machine) -> Box<dyn Operator> {
        Box::new(Running {
            matcher: M::new(machine(&self.machine), &self.program),
            work: Work::new(Bindings::new(&self.program, &self.stored(wanted))),
            spec: self.clone(),
            machine,
            wanted: wanted.columns.clone(),
            causes: Causes::default(),
            uses_clock: self.uses_clock(),
            follows_fields: self.follows_fields(),
            garbage: 0,
            kept_bytes: 0,
        })
    }
}

impl Spec for Matching {
    fn kind(&self) -> &'static str {
        "pattern"
    }

    fn shape(&self, _: &[&Shape]) -> Result<Shape> {
        Ok(Shape { schema: Pattern::fields(&self.program.tags), changes: Changes::InsertOnly })
    }

    fn demand(&self, _: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let (stored, Program { tags, indexes, leaves, .. }) = (self.stored(wanted), &*self.program);
        let partition =
            if let Machine::Rows(automaton) = &*self.machine { &automaton.rules.partition[..] } else { &[] };
        let demand = |(position, leaf): (usize, &Leaf)| {
            let keys =
                indexes.iter().filter(|(tag, _)| *tag == leaf.tag).chain(&leaf.index).flat_map(|(_, columns)| columns);
            let own = Demand { columns: stored[leaf.tag].clone(), deletes: false, empty_steps: false };
            own.with_columns(keys.chain(&tags[leaf.tag].time).chain(partition.iter().filter(|_| position == 0)))
        };
        leaves.iter().enumerate().map(demand).collect()
    }

    fn build(&self, _: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        match &*self.machine {
            Machine::Terms(_) => {
                self.operator::<Attempts>(
                    wanted,
                    |machine| if let Machine::Terms(own) = machine { own } else { unreachable!() },
                )
            }
            Machine::Rows(_) => {
                self.operator::<Runs>(
                    wanted,
                    |machine| if let Machine::Rows(own) = machine { own } else { unreachable!() },
                )
            }
        }
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let step = |(position, leaf): (usize, &Leaf)| match &*self.program.tags[leaf.tag].name {
            "" => format!("input {} {}", position + 1, leaf.description),
            name => format!("{name} {}", leaf.description),
        };
        let steps = self.program.leaves.iter().enumerate().filter(|(_, leaf)| !leaf.description.is_empty()).map(step);
        let rows = if let Machine::Rows(automaton) = &*self.machine { Some(&automaton.rules.partition) } else { None };
        rows.map(|partition| format!("of consecutive rows{}", inputs[0].by(&[partition])))
            .into_iter()
            .chain(steps)
            .collect::<Vec<_>>()
            .join("; ")
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        let unbounded = match &*self.machine {
            Machine::Terms(nodes) => nodes.unbounded,
            Machine::Rows(automaton) => automaton.unbounded(),
        };
        // A pattern of timers alone has no input that would show its need of a clock.
        let reads_now = self.program.reads_clock || self.program.leaves.is_empty();
        Traits { uses_clock: self.uses_clock(), reads_now, unbounded, ..Traits::default() }
    }
}

struct Running<M: Matcher> {
    spec: Matching,
    machine: fn(&Machine) -> &M::Machine,
    matcher: M,
    work: Work,
    wanted: Vec<bool>,
    causes: Causes,
    uses_clock: bool,
    follows_fields: bool,
    garbage: usize,
    /// As of the last sweep.
    kept_bytes: usize,
}

impl<M: Matcher> Running<M> {
    /// Gives what the matcher has just found its step: a row of `steps`, or else a timer's.
    #[inline(always)]
    fn settle(&mut self, steps: &Steps, row: Option<u32>, context: &mut Context) -> Result<()> {
        if self.work.found_count > self.causes.len() {
            let cause = row.unwrap_or_else(|| self.causes.own_step(steps, self.work.now, Step::TIMER));
            (self.causes.len()..self.work.found_count).for_each(|_| self.causes.push(Change::default(), cause));
        }
        if self.work.fault.is_some() {
            self.reject(steps, row, context);
        }
        let bytes = self.matcher.least_bytes() + self.work.bindings.list_bytes() + size_of_val(&*self.work.found);
        if bytes > self.work.memory_limit { context.check_memory(bytes) } else { Ok(()) }
    }

    #[cold]
    fn reject(&mut self, steps: &Steps, row: Option<u32>, context: &mut Context) {
        let steps =
            row.map_or_else(|| Steps::new(vec![self.work.now], vec![Step::TIMER]), |row| steps.slice(row as usize, 1));
        let batch = Batch { steps, ..Batch::default() };
        self.work.fault.take().into_iter().for_each(|fault| context.reject(&batch, 0, fault));
    }

    /// Call it between steps.
    fn flush(&mut self, steps: &Steps, context: &mut Context) -> Result<()> {
        let (Work { bindings, found, found_count, .. }, Program { fields, width, .. }) =
            (&mut self.work, &*self.spec.program);
        if std::mem::take(found_count) == 0 {
            return Ok(());
        }
        let of_tags: Vec<Vec<u32>> =
            (0..*width).map(|tag| found.iter().skip(tag).step_by(*width).copied().collect()).collect();
        found.clear();
        let column = |(read, &wanted): (&super::planner::Read, &bool)| {
            if wanted { bindings.column(read, &of_tags[read.tag]) } else { Column::Null }
        };
        context.emit(self.causes.take(steps, fields.iter().zip(&self.wanted).map(column).collect()))
    }

    /// Where the pattern follows a field, timers fire in the step of the event at `row`.
    fn fire(&mut self, until: i64, steps: &Steps, row: Option<u32>, context: &mut Context) -> Result<()> {
        while let Some(alarm) = self.work.agenda.pop(until) {
            if row.is_none() && self.causes.len() >= FLUSH_ROWS && alarm.due > self.work.now {
                self.flush(steps, context)?;
            }
            self.work.now = alarm.due;
            self.matcher.timer(alarm, (self.machine)(&self.spec.machine), &self.spec.program, &mut self.work);
            self.settle(steps, row, context)?;
        }
        Ok(())
    }

    fn begin(&mut self, steps: &Steps, context: &mut Context) -> Result<()> {
        (self.work.now, self.work.memory_limit) = (context.horizon.start, context.limits().memory);
        self.matcher.start((self.machine)(&self.spec.machine), &self.spec.program, &mut self.work);
        self.settle(steps, (!self.uses_clock && !steps.is_empty()).then_some(0), context)
    }

    fn arrivals(&mut self, batches: &[Batch]) -> Vec<Arrival> {
        let (program, bindings) = (&*self.spec.program, &mut self.work.bindings);
        let stored = |(leaf, batch): (&Leaf, &Batch)| {
            if batch.is_empty() { Vec::new() } else { bindings.store(program, leaf.tag, batch) }
        };
        let rows: Vec<Vec<u32>> = program.leaves.iter().zip(batches).map(stored).collect();
        let mut arrivals = Vec::with_capacity(rows.iter().map(Vec::len).sum());
        for (leaf, (rows, batch)) in (0..).zip(rows.iter().zip(batches)).filter(|(_, (rows, _))| !rows.is_empty()) {
            let Leaf { tag, index, .. } = &program.leaves[leaf as usize];
            let slots = match index {
                Some((index, columns)) => {
                    Some(bindings.find(*index, &Key::new(&program.schemas[*tag], &[columns]), batch))
                }
                None if leaf == 0 => self.matcher.slots((self.machine)(&self.spec.machine), program, batch),
                None => None,
            };
            let slots = slots.unwrap_or_else(|| vec![0; rows.len()]);
            arrivals.extend(rows.iter().zip(slots).map(|(&row, slot)| Arrival { leaf, row, slot }));
            self.garbage += batch.bytes();
        }
        arrivals
    }

    fn sweep(&mut self) {
        if self.garbage + self.work.bindings.new_list_bytes() > LEAST_GARBAGE.max(self.kept_bytes / 4) {
            let mut marks = self.work.bindings.no_marks();
            self.matcher.mark((self.machine)(&self.spec.machine), &self.spec.program, &mut self.work, &mut marks);
            self.work.bindings.sweep(&self.spec.program, marks);
            (self.garbage, self.kept_bytes) = (0, self.state_bytes());
        }
    }
}

impl<M: Matcher> Operator for Running<M> {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        self.process_all(vec![batch], context)
    }

    fn process_all(&mut self, batches: Vec<Batch>, context: &mut Context) -> Result<()> {
        let (steps, arrivals) = (Steps::concat(batches.iter().map(|batch| &batch.steps)), self.arrivals(&batches));
        let (order, spec) = (steps.merged_order(batches.iter().map(Batch::len)), self.spec.clone());
        let (steps, arrivals) = (steps.take(&order), compact::gather(&arrivals, &order));
        let time_of = |(leaf, batch): (&Leaf, &'_ Batch)| {
            Some((batch.columns[spec.program.tags[leaf.tag].time?].clone(), batch.len()))
        };
        let times: Vec<(Column, usize)> = spec.program.leaves.iter().zip(&batches).filter_map(time_of).collect();
        let times = Column::concat(&times.iter().map(|(column, rows)| (column, *rows)).collect::<Vec<_>>());
        let (times, clock, ends) = (times.take(&order), steps.times.listed(), steps.ends());
        self.begin(&steps, context)?;
        self.flush(&steps.slice(0, 1), context)?;

        let (machine, has_late, mut next) = ((self.machine)(&spec.machine), self.uses_clock && steps.any_late(), 0);
        while next < arrivals.len() {
            let row = next;
            next += 1;
            while !ends.get(next - 1) && arrivals[next - 1].leaf < arrivals[next].leaf {
                next += 1;
            }
            if self.causes.len() >= FLUSH_ROWS && ends.get(row.wrapping_sub(1)) {
                self.flush(&steps, context)?;
            }
            let now = match self.follows_fields.then(|| times.value(row)) {
                None if has_late && steps.is_late(row) => {
                    Err(Fault::new(Reject::LATE, "the clock had already passed this event's time"))
                }
                None => Ok(clock[row]),
                Some(Value::Word(time)) => Ok(time),
                Some(_) => Err(Fault::new("no time", "the field that the pattern follows is null")),
            };
            match now {
                Err(fault) => self.work.fault = Some(fault),
                Ok(now) => {
                    if self.work.agenda.next_due() <= now {
                        self.fire(now, &steps, self.follows_fields.then_some(row as u32), context)?;
                    }
                    self.work.now = now;
                    self.matcher.event(&arrivals[row..next], machine, &spec.program, &mut self.work);
                }
            }
            self.settle(&steps, Some(row as u32), context)?;
        }
        self.flush(&steps, context)?;
        self.sweep();
        Ok(())
    }

    fn advance(&mut self, context: &mut Context) -> Result<()> {
        if !self.uses_clock {
            return Ok(());
        }
        let (steps, before) = (Steps::default(), self.work.agenda.bytes());
        self.begin(&steps, context)?;
        self.fire(context.horizon.until, &steps, None, context)?;
        self.flush(&steps, context)?;
        self.garbage += self.work.agenda.bytes().saturating_sub(before);
        self.sweep();
        Ok(())
    }

    fn next_due(&self) -> i64 {
        if self.uses_clock { self.work.agenda.next_due() } else { i64::MAX }
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.matcher, &mut self.work.bindings, &mut self.work.agenda]
    }

    fn state_bytes(&self) -> usize {
        self.matcher.bytes() + self.work.bindings.bytes() + self.work.agenda.bytes()
    }

    fn open_matches(&self) -> Option<usize> {
        Some(self.matcher.open_matches((self.machine)(&self.spec.machine)))
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        self.matcher.drop_partition(partition);
    }
}
