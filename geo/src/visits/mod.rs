//! `transitions`: when each object enters, dwells in, leaves and crosses fences.

mod object;

use millrace_core::data::{BatchBuilder, Step};
use millrace_core::plan::{Changes, Demand, Shape, Spec, Traits};
use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::{Key, SlotTable, State, Timers};
use millrace_core::text::{SECOND, describe_duration};
use millrace_core::{Batch, Field, Plan, Registry, Result, Schema, Stream, Type, Value, bail};
use object::{Event, Object, Patience};

use crate::fences::declared::{Declared, parameters};
use crate::fences::{Fenced, Fences};
use crate::positions::{Fix, Positions};
use crate::space::Space;

/// In metres: twice the usual error of a GPS fix in a town.
const DEFAULT_MARGIN: f64 = 30.0;
const MOST_HITS: usize = 1 << 16;

pub const ALGORITHM: Algorithm = Algorithm {
    name: "transitions",
    parameters: parameters![
        "by": Expressions, "time": Expression, "margin": Number, "min_time": Duration, "dwell": Duration, "timeout": Duration,
        "forget": Bool,
    ],
    multiplies_rows: true,
    takes_changes: false,
    build,
};

#[derive(Clone)]
struct Transitions {
    positions: Positions,
    fences: Declared,
    patience: Patience,
    /// Whether nothing is kept of an object after its timeout.
    forgets: bool,
    /// The time, the key, x and y, the fences' fields, `event`, `seconds` and `detail`.
    schema: Schema,
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (positions, (fences, changes)) =
        (Positions::of_objects(plan, input, arguments)?, Declared::new(plan, input, arguments)?);
    let patience = Patience {
        margin: arguments.number("margin").unwrap_or(if positions.space == Space::Globe {
            DEFAULT_MARGIN
        } else {
            0.0
        }),
        min_time: arguments.whole("min_time").unwrap_or(0),
        dwell: arguments.whole("dwell"),
        timeout: arguments.whole("timeout"),
    };
    if patience.timeout == Some(0) {
        bail!("`timeout` must be above zero, or 'never'");
    } else if arguments.is_true("forget") && patience.timeout.is_none() {
        bail!("`forget` needs a `timeout`");
    }
    let keys = positions.key.iter().map(|&column| plan.schema(positions.stream)[column].clone());
    let named = |index: usize, ty: Type| Field::new(&positions.names[index], ty);
    let last = [("event", Type::Text), ("seconds", Type::Double), ("detail", Type::Text)]
        .map(|(name, ty)| Field::new(name, ty));
    let lead =
        [named(2, Type::Timestamp)].into_iter().chain(keys).chain([named(0, Type::Double), named(1, Type::Double)]);
    let schema: Schema = lead.chain(fences.fields().iter().cloned()).chain(last).collect();
    schema.check_names_differ()?;
    let inputs: Vec<Stream> = [positions.stream].into_iter().chain(changes).collect();
    plan.add(Transitions { positions, fences, patience, forgets: arguments.is_true("forget"), schema }, &inputs)
}

impl Transitions {
    fn of_fences<'a>(&self, wanted: &'a Demand) -> &'a [bool] {
        &wanted.columns[self.positions.key.len() + 3..][..self.fences.fields().len()]
    }
}

impl Spec for Transitions {
    fn kind(&self) -> &'static str {
        "transitions"
    }

    fn shape(&self, _: &[&Shape]) -> Result<Shape> {
        Ok(Shape { schema: self.schema.clone(), changes: Changes::InsertOnly })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let own = Demand::nothing(inputs[0].schema.len()).with_columns(self.positions.columns());
        [own].into_iter().chain(self.fences.demand(inputs, self.of_fences(wanted))).collect()
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let (fences, key) =
            (Fences::new(&self.fences, self.of_fences(wanted)), Key::new(&inputs[0].schema, &[&self.positions.key]));
        let (slots, objects, timers) = Default::default();
        Box::new(Following { spec: self.clone(), fences, key, slots, objects, timers })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let Patience { margin, min_time, .. } = self.patience;
        let (axes, by) = (inputs[0].names(&self.positions.axes), inputs[0].by(&[&self.positions.key]));
        format!("of {axes}{by}, margin {margin}, at least {}", describe_duration(min_time))
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        Traits { uses_clock: self.forgets, follows_any_clock: self.patience.timeout.is_some(), ..Traits::default() }
    }
}

fn push(output: &mut BatchBuilder, step: Step, key: &[Value], Event { name, fix, fence, stay, detail }: Event) {
    let own = [name.into(), stay.map(|stay| stay as f64 / SECOND as f64).into(), detail.into()];
    output.push(step, [&[fix.time.into()], key, &fix.point.map(Value::from), fence, &own].into_iter().flatten());
}

struct Following {
    spec: Transitions,
    fences: Fences,
    key: Key,
    slots: SlotTable,
    /// Each with its key.
    objects: Vec<(Vec<Value<'static>>, Object)>,
    /// For objects that may never be heard from again.
    timers: Timers,
}

impl Following {
    fn fire(&mut self, now: i64, output: &mut BatchBuilder) {
        while let (time, Some(slot)) = (self.timers.next_due(), self.timers.pop(now)) {
            let ((key, object), step) = (&mut self.objects[slot as usize], Step::timer(time));
            object.time_out(self.spec.patience.timeout.unwrap_or(0), &mut |event| push(output, step, key, event));
            if self.spec.forgets {
                self.objects[slot as usize] = Default::default();
            }
        }
    }
}

impl Fenced for Following {
    fn fences(&mut self) -> &mut Fences {
        &mut self.fences
    }

    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (batch, points) = self.spec.positions.checked(batch, context);
        self.slots.sweep(|slot| self.objects[slot as usize].1.newest.is_unset());
        let (slots, times) = (
            self.slots.slots(&self.key.of(&batch)),
            batch.columns[self.spec.positions.time.unwrap_or(0)].words(batch.len()),
        );
        self.objects.resize_with(self.slots.slot_count(), Default::default);
        let (mut output, mut hits, mut inside, mut done) =
            (BatchBuilder::new(&self.spec.schema), Vec::new(), Vec::new(), 0);
        while done < points.len() {
            let count = self.fences.index.locate(&points[done..], &[], &self.spec.fences.rules, MOST_HITS, &mut hits);
            let mut hits = hits.iter().peekable();
            for row in done..done + count {
                let (step, fix) = (batch.steps.get(row), Fix { time: times[row], point: points[row] });
                if self.timers.next_due() <= step.time {
                    self.fire(step.time, &mut output);
                }
                inside.clear();
                inside.extend(
                    std::iter::from_fn(|| hits.next_if(|(at, _)| *at as usize == row - done)).map(|(_, slot)| *slot),
                );
                let (key, object) = &mut self.objects[slots[row] as usize];
                if object.newest.is_unset() {
                    *key = self
                        .spec
                        .positions
                        .key
                        .iter()
                        .map(|&column| batch.columns[column].value(row).into_owned())
                        .collect();
                }
                if !object.newest.advance(fix.time) {
                    context.note("fixes older than their object's newest, which changed no visit", 1);
                    continue;
                }
                object.see(fix, &inside, &self.fences, &self.spec.patience, &mut |event| {
                    push(&mut output, step, key, event)
                });
                if let Some(timeout) = self.spec.patience.timeout {
                    self.timers
                        .set(slots[row], (self.spec.forgets || object.is_anywhere()).then_some(step.time + timeout));
                }
            }
            done += count;
            if done == points.len() || !batch.steps.are_same(done - 1, done) {
                context.emit(std::mem::replace(&mut output, BatchBuilder::new(&self.spec.schema)).finish())?;
            }
        }
        Ok(())
    }
}

impl Operator for Following {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        self.take_round(vec![batch], context)
    }

    fn process_all(&mut self, batches: Vec<Batch>, context: &mut Context) -> Result<()> {
        self.take_round(batches, context)
    }

    fn advance(&mut self, context: &mut Context) -> Result<()> {
        if self.next_due() > context.horizon.until {
            return Ok(());
        }
        let mut output = BatchBuilder::new(&self.spec.schema);
        self.fire(context.horizon.until, &mut output);
        context.emit(output.finish())
    }

    fn next_due(&self) -> i64 {
        self.timers.next_due()
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        let own: [&mut dyn State; _] = [&mut self.slots, &mut self.objects, &mut self.timers];
        own.into_iter().chain(self.fences.state()).collect()
    }

    fn state_bytes(&self) -> usize {
        let objects =
            self.objects.iter().map(|(key, object)| object.bytes() + key.iter().map(Value::size).sum::<usize>());
        self.fences.bytes() + self.slots.bytes() + self.timers.bytes() + objects.sum::<usize>()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        for slot in self.slots.slots_in_partition(partition) {
            self.objects[slot as usize] = Default::default();
            self.timers.set(slot, None);
        }
    }
}
