//! Holds rows back for a period: a throttle, a digest, or a channel's hourly cap.

use millrace_core::data::{BatchBuilder, Step};
use millrace_core::plan::{Changes, Demand, Shape, Spec, Traits};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::{Key, SlotTable, State, Timers, grow};
use millrace_core::text::{SECOND, describe_duration};
use millrace_core::{Batch, Field, Result, Schema, Type, Value};

use crate::pile::{Pile, Row, row_of};

/// How many other rows a message stands for, when its row happened, and in a digest how many of its rows follow.
pub const FIELDS: [(&str, Type); 3] = [("_held", Type::Long), ("_time", Type::Timestamp), ("_listed", Type::Long)];
const LISTED_ROWS: usize = 20;
const HOUR: i64 = 3600 * SECOND;

#[derive(Clone, Copy)]
pub enum Rule {
    /// One row of a key in each period. The newest that was held goes at its end, or else the next row has the count.
    Throttle { period: i64, sends_newest: bool },
    /// A key's rows go together, a period after the first.
    Digest { period: i64 },
    /// So many rows in an hour over all keys, and then a digest for each key at its end.
    Cap { rows: i64 },
}

#[derive(Clone)]
pub struct Hold {
    pub rule: Rule,
    pub key: Vec<usize>,
    /// The input's columns past these are the [`FIELDS`] of another `Hold`.
    pub width: usize,
}

impl Spec for Hold {
    fn kind(&self) -> &'static str {
        match self.rule {
            Rule::Throttle { .. } => "throttle",
            Rule::Digest { .. } => "digest",
            Rule::Cap { .. } => "cap",
        }
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let own = inputs[0].schema[..self.width].iter().cloned();
        Ok(Shape {
            schema: own.chain(FIELDS.map(|(name, ty)| Field::new(name, ty))).collect(),
            changes: Changes::InsertOnly,
        })
    }

    fn demand(&self, inputs: &[&Shape], _: &Demand) -> Vec<Demand> {
        vec![Demand { deletes: false, ..Demand::everything(inputs[0].schema.len()) }]
    }

    fn build(&self, inputs: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        let (schema, key) =
            (self.shape(inputs).expect("it cannot fail").schema, Key::new(&inputs[0].schema, &[&self.key]));
        let (slots, waiting, timers) = Default::default();
        Box::new(Holding { spec: self.clone(), schema, key, slots, waiting, timers, hour: (i64::MIN, 0) })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let by = inputs[0].by(&[&self.key]);
        match self.rule {
            Rule::Throttle { period, .. } | Rule::Digest { period } => describe_duration(period) + &by,
            Rule::Cap { rows: i64::MAX } => "of none".into(),
            Rule::Cap { rows } => format!("of {rows} an hour, then a digest{by}"),
        }
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        // The cap is a safeguard that nobody asked for, so it must not make a model need a time field.
        let uses_clock = !matches!(self.rule, Rule::Cap { .. });
        let keeps_counts = matches!(self.rule, Rule::Throttle { sends_newest: false, .. }) && !self.key.is_empty();
        let unbounded = keeps_counts.then_some("a count for every key that a throttle has held back");
        Traits { uses_clock, unbounded, follows_any_clock: true, holds_batch: true, ..Traits::default() }
    }
}

struct Holding {
    spec: Hold,
    schema: Schema,
    key: Key,
    slots: SlotTable,
    /// With how many rows each pile stands for.
    waiting: Vec<(i64, Pile)>,
    /// When each key's period ends.
    timers: Timers,
    /// When the cap's hour ends, and how many rows have passed in it.
    hour: (i64, i64),
}

impl Holding {
    fn push(&self, output: &mut BatchBuilder, step: Step, row: &Row, held: i64, listed: Option<usize>) {
        let (width, follows_hold) = (self.spec.width, row.len() > self.spec.width + 1);
        let own =
            [held.into(), row[width + usize::from(follows_hold)].borrowed(), listed.map(|count| count as i64).into()];
        output.push(step, row[..width].iter().chain(&own));
    }

    /// Ends one key's period.
    fn let_go(&mut self, slot: u32, step: Step, batch: &Batch, output: &mut BatchBuilder) {
        let (count, pile) = &mut self.waiting[slot as usize];
        let rows = pile.take(batch);
        if rows.is_empty() {
            return;
        }
        let held = std::mem::take(count) - 1;
        for (index, row) in rows.iter().enumerate() {
            self.push(output, step, row, held, (rows.len() > 1).then_some(rows.len() - 1 - index));
        }
        if let Rule::Throttle { period, .. } = self.spec.rule {
            self.timers.set(slot, Some(step.time + period));
        }
    }

    fn fire(&mut self, now: i64, batch: &Batch, output: &mut BatchBuilder) {
        while let (time, Some(slot)) = (self.timers.next_due(), self.timers.pop(now)) {
            self.let_go(slot, Step::timer(time), batch, output);
        }
    }

    /// Whether a row may go at once. A period begins if none is running.
    #[inline]
    fn admits(&mut self, slot: u32, time: i64) -> bool {
        let is_running = self.timers.is_set(slot);
        let (end, passes) = match self.spec.rule {
            Rule::Throttle { period, .. } => (time + period, !is_running),
            Rule::Digest { period } => (time + period, false),
            Rule::Cap { rows } => {
                if time >= self.hour.0 {
                    self.hour = (time + HOUR, 0);
                }
                if self.hour.1 < rows {
                    self.hour.1 += 1;
                    return true;
                }
                (self.hour.0, false)
            }
        };
        if !is_running {
            self.timers.set(slot, Some(end));
        }
        passes
    }
}

impl Operator for Holding {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        self.slots.sweep(|slot| !self.timers.is_set(slot) && self.waiting[slot as usize].0 == 0);
        let slots = self.slots.slots(&self.key.of(&batch));
        grow(&mut self.waiting, self.slots.slot_count(), Default::default());
        let (room, note) = match self.spec.rule {
            Rule::Throttle { sends_newest, .. } => (usize::from(sends_newest), "alerts held back by a throttle"),
            Rule::Digest { .. } => (LISTED_ROWS, "alerts gathered in digests"),
            Rule::Cap { .. } => (LISTED_ROWS, "alerts over `max_per_hour`, gathered in digests"),
        };
        let held_before = batch.columns.get(self.spec.width).map(|column| column.words(batch.len()));
        let (mut output, mut unsettled, mut held_now) = (BatchBuilder::new(&self.schema), Vec::new(), 0);
        let (times, mut next) = (batch.steps.times.listed(), 0);
        while let (mut row, Some(&slot)) = (next, slots.get(next)) {
            let time = times[row];
            next += 1;
            if self.timers.next_due() <= time {
                self.fire(time, &batch, &mut output);
            }
            let (passes, others) = (self.admits(slot, time), held_before.as_ref().map_or(0, |held| held[row]));
            let (count, pile) = &mut self.waiting[slot as usize];
            if passes {
                let held = std::mem::take(count) + others;
                self.push(&mut output, batch.steps.get(row), &row_of(&batch, row), held, None);
                continue;
            }
            // With one key, every row up to the period's end is held too, and only the last of them is kept.
            if self.key.is_empty() && held_before.is_none() && pile.is_full(room) {
                next += times[next..].partition_point(|&later| later < self.timers.next_due());
            }
            let rows = next - std::mem::replace(&mut row, next - 1);
            (*count, held_now) = (*count + others + rows as i64, held_now + rows as u64);
            if room > 0 && pile.add(&batch, row, room) {
                unsettled.push(slot);
            }
        }
        unsettled.into_iter().for_each(|slot| self.waiting[slot as usize].1.settle(&batch));
        context.note(note, held_now);
        context.emit(output.finish())
    }

    fn advance(&mut self, context: &mut Context) -> Result<()> {
        if self.next_due() > context.horizon.until {
            return Ok(());
        }
        let mut output = BatchBuilder::new(&self.schema);
        self.fire(context.horizon.until, &Batch::default(), &mut output);
        context.emit(output.finish())
    }

    fn next_due(&self) -> i64 {
        self.timers.next_due()
    }

    fn release(&mut self, sequence: i64, context: &mut Context) -> Result<()> {
        let (mut output, step) =
            (BatchBuilder::new(&self.schema), Step { sequence, ..Step::timer(context.horizon.until) });
        let slots: Vec<u32> = std::iter::from_fn(|| self.timers.pop(i64::MAX)).collect();
        slots.into_iter().for_each(|slot| self.let_go(slot, step, &Batch::default(), &mut output));
        context.emit(output.finish())
    }

    fn salvage(&mut self, sequence: i64, context: &mut Context) -> Result<()> {
        self.release(sequence, context)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.waiting, &mut self.timers, &mut self.hour]
    }

    fn state_bytes(&self) -> usize {
        let piles = self.waiting.iter().map(|(_, pile)| pile.bytes() + size_of::<Value>());
        self.slots.bytes() + self.timers.bytes() + piles.sum::<usize>()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        for slot in self.slots.slots_in_partition(partition) {
            self.waiting[slot as usize] = Default::default();
            self.timers.set(slot, None);
        }
    }
}
