use serde::{Deserialize, Serialize};

use super::{Causes, FLUSH_ROWS};
use crate::data::{ColumnBuilder, Step, Steps};
use crate::plan::{Changes, Demand, Shape, Spec, Traits};
use crate::runtime::{Context, Operator};
use crate::state::{Key, RowStore, SlotTable, State, Timers, grow};
use crate::text::{SECOND, describe_duration};
use crate::{Batch, Field, Op, Result, Schema, Type, Value};

/// Keeps one row for each partition, of how many changes have come and how fast.
#[derive(Clone, Default)]
pub struct Counter {
    pub partition: Vec<usize>,
    /// Report on this period, with the figures of that period too, and not on every change.
    pub interval: Option<i64>,
    /// Start again after this long with no change.
    pub clear_after: Option<i64>,
}

impl Counter {
    fn figures(&self) -> Schema {
        let spans = ["total", "interval"].into_iter().take(1 + usize::from(self.interval.is_some()));
        let kinds = [("Count", Type::Long), ("Seconds", Type::Long), ("Rate", Type::Double)];
        spans.flat_map(|span| kinds.clone().map(|(kind, ty)| Field::new(format!("{span}{kind}"), ty))).collect()
    }
}

impl Spec for Counter {
    fn kind(&self) -> &'static str {
        "counter"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        inputs[0].check_columns(&self.partition)?;
        self.interval.into_iter().chain(self.clear_after).try_for_each(super::check_period)?;
        let keys = self.partition.iter().map(|&column| &inputs[0].schema[column]);
        Ok(Shape { schema: keys.chain(&*self.figures()).cloned().collect(), changes: Changes::Exact })
    }

    fn demand(&self, inputs: &[&Shape], _: &Demand) -> Vec<Demand> {
        vec![Demand::nothing(inputs[0].schema.len()).with_columns(&self.partition).with_deletes(true)]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let schema = &inputs[0].schema;
        Box::new(Counting {
            counter: self.clone(),
            key: Key::new(schema, &[&self.partition]),
            keys: RowStore::new(schema, &self.demand(inputs, wanted)[0].columns),
            slots: SlotTable::default(),
            tallies: Vec::new(),
            timers: Timers::default(),
            reports: Vec::new(),
            causes: Causes::default(),
        })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        self.interval.map_or(String::new(), |period| format!("every {}", describe_duration(period)))
            + &inputs[0].by(&[&self.partition])
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        Traits { uses_clock: true, holds_batch: self.interval.is_some(), ..Traits::default() }
    }
}

/// A count and the microseconds that it took: in all, and in the last interval.
type Report = [(i64, i64); 2];

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally {
    /// A count and when it began: in all, and in this interval.
    spans: [(i64, i64); 2],
    last_change: i64,
    reported: Option<Report>,
}

struct Counting {
    counter: Counter,
    key: Key,
    keys: RowStore,
    slots: SlotTable,
    tallies: Vec<Option<Tally>>,
    timers: Timers,
    reports: Vec<(u32, Report)>,
    causes: Causes,
}

impl Counting {
    fn tally(&mut self, slot: u32, now: i64) -> &mut Tally {
        let tally =
            self.tallies[slot as usize].get_or_insert(Tally { spans: [(0, now); 2], last_change: now, reported: None });
        if self.counter.clear_after.is_some_and(|idle| now - tally.last_change >= idle) {
            tally.spans[0] = (0, now);
        }
        tally
    }

    fn report(&mut self, slot: u32, now: i64, cause: u32) {
        let tally = self.tallies[slot as usize].as_mut().expect("only a partition that has counted reports");
        let report = tally.spans.map(|(count, since)| (count, now - since));
        tally.spans[1] = (0, now);
        let old = tally.reported.replace(report);
        for (op, report) in old
            .map(|old| (Op::Old, old))
            .into_iter()
            .chain([(if old.is_some() { Op::New } else { Op::Insert }, report)])
        {
            self.reports.push((slot, report));
            self.causes.push(op.into(), cause);
        }
    }

    fn fire(&mut self, now: i64, input: &Steps, context: &mut Context) -> Result<()> {
        while let due = self.timers.next_due()
            && let Some(slot) = self.timers.pop(now)
        {
            let cause = self.causes.own_step(input, due, Step::TIMER);
            self.tally(slot, due);
            self.report(slot, due, cause);
            self.timers.set(slot, self.counter.interval.map(|period| due + period));
            if self.causes.len() >= FLUSH_ROWS && due < self.timers.next_due() && due < now {
                self.flush(input, context)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, input: &Steps, context: &mut Context) -> Result<()> {
        let slots: Vec<u32> = self.reports.iter().map(|(slot, _)| *slot).collect();
        let mut builders: Vec<_> =
            self.counter.figures().types().map(|ty| ColumnBuilder::new(ty, slots.len())).collect();
        for (_, report) in self.reports.drain(..) {
            let figures = report.into_iter().flat_map(|(count, micros)| {
                [
                    count.into(),
                    (micros / SECOND).into(),
                    Value::from((micros > 0).then(|| count as f64 * SECOND as f64 / micros as f64)),
                ]
            });
            builders.iter_mut().zip(figures).for_each(|(builder, figure)| builder.push(&figure));
        }
        let keys = self.counter.partition.iter().map(|&column| self.keys.read(column, &slots));
        context.emit(self.causes.take(input, keys.chain(builders.into_iter().map(ColumnBuilder::finish)).collect()))
    }
}

impl Operator for Counting {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        self.slots.sweep(|slot| self.tallies[slot as usize].is_none());
        let slots = self.slots.slots(&self.key.of(&batch));
        grow(&mut self.tallies, self.slots.slot_count(), None);
        self.keys.write(&slots, &batch.columns, self.slots.slot_count());
        for (row, &slot) in
            slots.iter().enumerate().filter(|(row, _)| !matches!(batch.change(*row).op, Op::Old | Op::EmptyStep))
        {
            let now = batch.steps.times.get(row);
            self.fire(now, &batch.steps, context)?;
            let tally = self.tally(slot, now);
            tally.spans.iter_mut().for_each(|(count, _)| *count += 1);
            tally.last_change = now;
            match self.counter.interval {
                None => self.report(slot, now, row as u32),
                Some(period) if !self.timers.is_set(slot) => self.timers.set(slot, Some(now + period)),
                Some(_) => {}
            }
        }
        self.flush(&batch.steps, context)
    }

    fn advance(&mut self, context: &mut Context) -> Result<()> {
        if self.timers.next_due() > context.horizon.until {
            return Ok(());
        }
        self.fire(context.horizon.until, &Steps::default(), context)?;
        self.flush(&Steps::default(), context)
    }

    fn next_due(&self) -> i64 {
        self.timers.next_due()
    }

    fn release(&mut self, sequence: i64, context: &mut Context) -> Result<()> {
        let (input, now) = (Steps::default(), context.horizon.until);
        let cause = self.causes.own_step(&input, now, sequence);
        while let Some(slot) = self.timers.pop(i64::MAX) {
            if self.tally(slot, now).spans[1].0 > 0 {
                self.report(slot, now, cause);
            }
        }
        self.flush(&input, context)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.keys, &mut self.slots, &mut self.tallies, &mut self.timers]
    }

    fn state_bytes(&self) -> usize {
        self.keys.bytes() + self.slots.bytes() + size_of_val(&*self.tallies) + self.timers.bytes()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        for slot in self.slots.slots_in_partition(partition) {
            self.tallies[slot as usize] = None;
            self.timers.set(slot, None);
        }
    }
}
