use millrace_kernels::compact;
use serde::{Deserialize, Serialize};

use super::{Causes, FLUSH_ROWS, check_period};
use crate::data::{Step, Steps};
use crate::plan::{Changes, Demand, Shape, Spec, Traits};
use crate::runtime::{Context, Operator};
use crate::state::{Key, RowStore, SlotTable, State, Timers, grow};
use crate::text::describe_duration;
use crate::{Batch, Column, Fault, Op, Result, bail};

/// When a tumbling batch ends. Times are in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Length(usize),
    /// On a grid through `reference`, or else through the first event.
    Time {
        period: i64,
        reference: Option<i64>,
    },
    /// Whichever comes first. Each batch is timed from the end of the last.
    TimeOrLength {
        period: i64,
        length: usize,
    },
    /// When an event's own time, a column of timestamps, is past the grid line. That event opens the next batch.
    Field {
        column: usize,
        period: i64,
        reference: Option<i64>,
    },
}

/// Puts an [`Op::BatchEnd`] row after each tumbling batch, for the window or aggregate that follows.
#[derive(Clone)]
pub struct Boundaries {
    pub partition: Vec<usize>,
    /// Each group has batches of its own.
    pub group: Vec<usize>,
    pub boundary: Boundary,
    /// Go on ending batches through a silence, each with an [`Op::EmptyStep`].
    pub is_forced: bool,
    /// Start the first batch with the clock, and not with the first event.
    pub is_eager: bool,
}

impl Boundaries {
    pub fn new(boundary: Boundary) -> Self {
        Self { partition: Vec::new(), group: Vec::new(), boundary, is_forced: false, is_eager: false }
    }

    fn keys(&self) -> Vec<usize> {
        [&self.partition[..], &self.group].concat()
    }

    fn field(&self) -> Option<usize> {
        if let Boundary::Field { column, .. } = self.boundary { Some(column) } else { None }
    }

    fn uses_clock(&self) -> bool {
        matches!(self.boundary, Boundary::Time { .. } | Boundary::TimeOrLength { .. })
    }
}

impl Spec for Boundaries {
    fn kind(&self) -> &'static str {
        "batch"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        inputs[0].check_changes(Changes::InsertOnly, "a batch window")?;
        inputs[0].check_columns(self.keys().iter().chain(&self.field()))?;
        match self.boundary {
            Boundary::Length(0) | Boundary::TimeOrLength { length: 0, .. } => {
                bail!("a batch must hold at least one event")
            }
            Boundary::Length(_) => {}
            Boundary::Time { period, .. } | Boundary::TimeOrLength { period, .. } | Boundary::Field { period, .. } => {
                check_period(period)?
            }
        }
        if self.is_eager && !self.keys().is_empty() {
            bail!("a batch window for each key cannot start before that key's first event");
        }
        Ok(inputs[0].clone())
    }

    fn demand(&self, _: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(wanted.columns.len()).with_columns(self.keys().iter().chain(&self.field()))]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let schema = &inputs[0].schema;
        Box::new(Marking {
            spec: self.clone(),
            key: Key::new(schema, &[&self.keys()]),
            wanted: wanted.columns.clone(),
            keys: RowStore::new(schema, &Demand::nothing(schema.len()).with_columns(&self.keys()).columns),
            slots: SlotTable::default(),
            clocks: Vec::new(),
            timers: Timers::default(),
            sources: Vec::new(),
            marked_slots: Vec::new(),
            causes: Causes::default(),
        })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let rule = match self.boundary {
            Boundary::Length(length) => format!("{length} rows"),
            Boundary::Time { period, .. } => describe_duration(period),
            Boundary::TimeOrLength { period, length } => format!("{} or {length} rows", describe_duration(period)),
            Boundary::Field { column, period, .. } => {
                format!("{} of {}", describe_duration(period), inputs[0].names(&[column]))
            }
        };
        format!("every {rule}{}", inputs[0].by(&[&self.keys()]))
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        let holds_batch = !matches!(self.boundary, Boundary::Length(_));
        Traits { uses_clock: self.uses_clock(), holds_batch, ..Traits::default() }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Clock {
    rows: usize,
    had_rows: bool,
    reference: Option<i64>,
    /// Where the open batch of a [`Boundary::Field`] ends.
    end: Option<i64>,
}

fn next_on_grid(now: i64, reference: i64, period: i64) -> i64 {
    now + period - (now - reference).rem_euclid(period)
}

struct Marking {
    spec: Boundaries,
    key: Key,
    wanted: Vec<bool>,
    keys: RowStore,
    slots: SlotTable,
    clocks: Vec<Clock>,
    /// A [`Boundary::Field`] sets one that is never due, so that open batches are released in the order they began.
    timers: Timers,
    /// For each output row, a row of the input, or past its end, one of `marked_slots`.
    sources: Vec<u32>,
    marked_slots: Vec<u32>,
    causes: Causes,
}

impl Marking {
    fn schedule(&mut self, slot: u32, now: i64) {
        let due = match self.spec.boundary {
            Boundary::Length(_) => return,
            Boundary::Time { period, reference } => {
                next_on_grid(now, *self.clocks[slot as usize].reference.get_or_insert(reference.unwrap_or(now)), period)
            }
            Boundary::TimeOrLength { period, .. } => now + period,
            Boundary::Field { .. } => i64::MAX,
        };
        self.timers.set(slot, Some(due));
    }

    fn end_batch(&mut self, slot: u32, now: i64, cause: u32, input: &Batch) {
        let clock = &mut self.clocks[slot as usize];
        let is_empty = clock.rows == 0 && !clock.had_rows;
        (clock.had_rows, clock.rows) = (clock.rows > 0, 0);
        if !is_empty || self.spec.is_forced {
            self.sources.push((input.len() + self.marked_slots.len()) as u32);
            self.marked_slots.push(slot);
            self.causes.push(if is_empty { Op::EmptyStep } else { Op::BatchEnd }.into(), cause);
            self.schedule(slot, now);
        }
    }

    fn start_if_eager(&mut self, start: i64) {
        if self.spec.is_eager && self.clocks.is_empty() {
            self.slots.slots(&self.key.of(&Batch { steps: Steps::new(vec![0], vec![0]), ..Batch::default() }));
            self.clocks.push(Clock::default());
            self.schedule(0, start);
        }
    }

    fn fire(&mut self, now: i64, input: &Batch, context: &mut Context) -> Result<()> {
        while let due = self.timers.next_due()
            && let Some(slot) = self.timers.pop(now)
        {
            let cause = self.causes.own_step(&input.steps, due, Step::TIMER);
            self.end_batch(slot, due, cause, input);
            if self.causes.len() >= FLUSH_ROWS && due < self.timers.next_due() && due < now {
                self.flush(input, context)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, input: &Batch, context: &mut Context) -> Result<()> {
        let (sources, slots) = (std::mem::take(&mut self.sources), std::mem::take(&mut self.marked_slots));
        let column = |index: usize| match &input.columns[index] {
            _ if !self.wanted[index] => Column::Null,
            column => {
                Column::concat(&[(column, input.len()), (&self.keys.read(index, &slots), slots.len())]).take(&sources)
            }
        };
        let columns = (0..input.columns.len()).map(column).collect();
        context.emit(self.causes.take(&input.steps, columns))
    }

    /// Whether the batch goes through as it is, as most do: it is of one key, and no boundary falls in it.
    fn takes_whole(&mut self, batch: &Batch) -> bool {
        let Some(clock) = self.clocks.first_mut().filter(|_| self.key.is_empty()) else { return false };
        let is_in_time = self.timers.is_set(0) && self.timers.next_due() > batch.steps.times.get(batch.len() - 1);
        let fits = match self.spec.boundary {
            Boundary::Length(length) => clock.rows + batch.len() < length,
            Boundary::Time { .. } => is_in_time,
            Boundary::TimeOrLength { length, .. } => is_in_time && clock.rows + batch.len() < length,
            Boundary::Field { .. } => false,
        };
        clock.rows += if fits { batch.len() } else { 0 };
        fits
    }
}

/// Rejects the rows that have no time in `column`.
pub(super) fn without_untimed(batch: Batch, column: usize, context: &mut Context) -> Batch {
    let Some(valid) = batch.columns[column].validity(batch.len()) else { return batch };
    let untimed = compact::indices(
        &batch.rows_where(|change| change.op.adds() && change.flag != crate::Flag::Partial).and_not(&valid),
    );
    let fault = Fault::new("no time", "the field that the window follows is null");
    context.without_failures(batch, untimed.into_iter().map(|row| (row, fault.clone())).collect())
}

impl Operator for Marking {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        self.start_if_eager(context.horizon.start);
        let batch = match self.spec.field() {
            Some(column) => without_untimed(batch, column, context),
            None if self.spec.uses_clock() => context.without_late(batch),
            None => batch,
        };
        if batch.is_empty() || self.takes_whole(&batch) {
            return context.emit(batch);
        }
        self.slots.sweep(|slot| self.clocks[slot as usize] == Clock::default() && !self.timers.is_set(slot));
        let slots = self.slots.slots(&self.key.of(&batch));
        grow(&mut self.clocks, self.slots.slot_count(), Clock::default());
        self.keys.write(&slots, &batch.columns, self.slots.slot_count());
        for (row, &slot) in (0..).zip(&slots) {
            let now = batch.steps.times.get(row as usize);
            if self.timers.next_due() <= now {
                self.fire(now, &batch, context)?;
            }
            if let Boundary::Field { column, period, reference } = self.spec.boundary {
                let time = batch.columns[column].value(row as usize).word();
                if self.clocks[slot as usize].end.take_if(|end| time >= *end).is_some() {
                    self.end_batch(slot, now, row, &batch);
                }
                let clock = &mut self.clocks[slot as usize];
                let reference = *clock.reference.get_or_insert(reference.unwrap_or(time));
                clock.end.get_or_insert_with(|| next_on_grid(time, reference, period));
            }
            if !self.timers.is_set(slot) {
                self.schedule(slot, now);
            }
            self.sources.push(row);
            self.causes.push(Op::Insert.into(), row);
            self.clocks[slot as usize].rows += 1;
            if let Boundary::Length(length) | Boundary::TimeOrLength { length, .. } = self.spec.boundary
                && self.clocks[slot as usize].rows == length
            {
                self.end_batch(slot, now, row, &batch);
            }
        }
        self.flush(&batch, context)
    }

    fn advance(&mut self, context: &mut Context) -> Result<()> {
        self.start_if_eager(context.horizon.start);
        if self.timers.next_due() > context.horizon.until {
            return Ok(());
        }
        let input = Batch::empty(self.wanted.len());
        self.fire(context.horizon.until, &input, context)?;
        self.flush(&input, context)
    }

    fn next_due(&self) -> i64 {
        self.timers.next_due()
    }

    fn release(&mut self, sequence: i64, context: &mut Context) -> Result<()> {
        let (input, now) = (Batch::empty(self.wanted.len()), context.horizon.until);
        let cause = self.causes.own_step(&input.steps, now, sequence);
        let open: Vec<u32> = std::iter::from_fn(|| self.timers.pop(i64::MAX)).collect();
        for slot in open {
            if self.clocks[slot as usize].rows > 0 {
                self.end_batch(slot, now, cause, &input);
            }
        }
        self.flush(&input, context)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.keys, &mut self.slots, &mut self.clocks, &mut self.timers]
    }

    fn state_bytes(&self) -> usize {
        self.keys.bytes() + self.slots.bytes() + size_of_val(&*self.clocks) + self.timers.bytes()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        for slot in self.slots.slots_in_partition(partition) {
            self.clocks[slot as usize] = Clock::default();
            self.timers.set(slot, None);
        }
    }
}
