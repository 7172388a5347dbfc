//! `alarm`: one row when a reading passes its limit, and one when it is back.

use millrace_core::data::{BatchBuilder, Step};
use millrace_core::expr::Comparison;
use millrace_core::plan::{Changes, Demand, Shape, Spec, Traits};
use millrace_core::registry::{Algorithm, Arguments, Kind, Parameter};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::{Key, SlotTable, State, Timers, grow};
use millrace_core::text::{SECOND, describe_duration};
use millrace_core::{Batch, Expr, Field, Plan, Registry, Result, Schema, Stream, Type, Value, bail};
use serde::{Deserialize, Serialize};

use crate::pile::Pile;

/// The field that says `raised` or `cleared`.
pub const STATE_FIELD: &str = "alarm";

pub const ALGORITHM: Algorithm = Algorithm {
    name: "alarm",
    parameters: &[
        Parameter::required("input", Kind::Expression),
        Parameter::optional("by", Kind::Expressions),
        Parameter::optional("raise", Kind::Expression),
        Parameter::optional("clear", Kind::Expression),
        Parameter::optional("direction", Kind::Choice(&["above", "below"])),
        Parameter::optional("min_time", Kind::Duration),
        Parameter::optional("clear_time", Kind::Duration),
    ],
    multiplies_rows: true,
    takes_changes: false,
    build,
};

#[derive(Clone)]
struct Alarm {
    key: Vec<usize>,
    /// The columns that say whether a row would raise the alarm, and whether it would clear it.
    tests: [usize; 2],
    /// How long each must hold.
    delays: [i64; 2],
}

/// The conditions that raise and that clear. NaN meets neither.
fn conditions(arguments: &Arguments) -> Result<[Expr; 2]> {
    let input = arguments.expr("input").expect("it is required").clone();
    let (raise, clear, direction) = (arguments.expr("raise"), arguments.expr("clear"), arguments.text("direction"));
    let Some(raise) = raise else {
        if input.ty != Type::Bool || clear.is_some() || direction.is_some() {
            bail!("give a number as `input` and its limit as `raise`, or else a condition as `input` alone");
        }
        return Ok([input.clone(), input.inverted()?]);
    };
    let clear = clear.unwrap_or(raise);
    if let Some(other) = [&input, raise, clear].into_iter().find(|expr| !expr.ty.is_number()) {
        bail!("`input`, `raise` and `clear` must be numbers, but one is of type {}", other.ty);
    }
    let is_clear =
        |comparison| Ok::<_, millrace_core::Error>(clear.clone().compare(comparison, raise.clone())? == true.into());
    let is_below = match direction {
        Some(direction) => direction == "below",
        None => is_clear(Comparison::Greater)?,
    };
    let (beyond, back) = match is_below {
        true => (Comparison::Less, Comparison::GreaterOrEqual),
        false => (Comparison::Greater, Comparison::LessOrEqual),
    };
    if is_clear(beyond)? {
        bail!("`clear` must lie on the safe side of `raise`");
    }
    let raises = input.clone().compare(beyond, raise.clone())?;
    // Levels that come from fields may be the wrong way round, which must not make the alarm flap.
    Ok([raises.clone(), Expr::and([input.compare(back, clear.clone())?, raises.inverted()?])?])
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let exprs = [&conditions(arguments)?[..], arguments.exprs("by")].concat();
    let (stream, columns) = plan.columns_for(input, &exprs)?;
    let delays = ["min_time", "clear_time"].map(|name| arguments.whole(name).unwrap_or(0));
    let changes = plan.add(Alarm { key: columns[2..].to_vec(), tests: [columns[0], columns[1]], delays }, &[stream])?;
    let added = plan.fields(changes).split_off(plan.schema(stream).len());
    plan.extended(changes, plan.schema(input).len(), None, added)
}

fn schema_for(input: &Shape) -> Schema {
    input.schema.with([Field::new(STATE_FIELD, Type::Text), Field::new("alarm_seconds", Type::Double)])
}

impl Spec for Alarm {
    fn kind(&self) -> &'static str {
        "alarm"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        Ok(Shape { schema: schema_for(inputs[0]), changes: Changes::InsertOnly })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(inputs[0].schema.len()).with_columns(self.key.iter().chain(&self.tests))]
    }

    fn build(&self, inputs: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        let (schema, key) = (schema_for(inputs[0]), Key::new(&inputs[0].schema, &[&self.key]));
        let (slots, states, timers) = Default::default();
        Box::new(Watching { spec: self.clone(), schema, key, slots, states, timers })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let [raise, clear] = [0, 1].map(|which| {
            format!("{} for {}", inputs[0].names(&self.tests[which..=which]), describe_duration(self.delays[which]))
        });
        format!("raised by {raise}, cleared by {clear}{}", inputs[0].by(&[&self.key]))
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        let has_timers = self.delays != [0; 2];
        Traits { uses_clock: has_timers, follows_any_clock: has_timers, ..Traits::default() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct KeyState {
    /// When the alarm was raised, if it is.
    raised: Option<i64>,
    /// Whether a change is waiting out its delay.
    is_pending: bool,
    newest: Pile,
}

struct Watching {
    spec: Alarm,
    schema: Schema,
    key: Key,
    slots: SlotTable,
    states: Vec<KeyState>,
    timers: Timers,
}

impl KeyState {
    fn change(&mut self, step: Step, batch: &Batch, output: &mut BatchBuilder) {
        let mut row = self.newest.take(batch).pop().expect("a change has a row");
        let since = self.raised.take();
        (self.raised, self.is_pending) = (since.is_none().then_some(step.time), false);
        row.pop();
        row.push(Value::from(if since.is_none() { "raised" } else { "cleared" }));
        row.push(since.map(|since| (step.time - since) as f64 / SECOND as f64).into());
        output.push(step, &row);
    }
}

impl Watching {
    fn fire(&mut self, now: i64, batch: &Batch, output: &mut BatchBuilder) {
        while let (time, Some(slot)) = (self.timers.next_due(), self.timers.pop(now)) {
            self.states[slot as usize].change(Step::timer(time), batch, output);
        }
    }
}

impl Operator for Watching {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let batch = if self.spec.delays == [0; 2] { batch } else { context.without_late(batch) };
        self.slots.sweep(|slot| self.states[slot as usize].raised.is_none() && !self.states[slot as usize].is_pending);
        let (slots, rows) = (self.slots.slots(&self.key.of(&batch)), batch.len());
        grow(&mut self.states, self.slots.slot_count(), KeyState::default());
        let tests =
            self.spec.tests.map(|column| (batch.columns[column].words(rows), batch.columns[column].validity(rows)));
        let (mut output, mut unsettled, mut unknown) = (BatchBuilder::new(&self.schema), Vec::new(), 0);
        for (row, (&slot, &time)) in slots.iter().zip(&*batch.steps.times.listed()).enumerate() {
            if self.timers.next_due() <= time {
                self.fire(time, &batch, &mut output);
            }
            let state = &mut self.states[slot as usize];
            let which = usize::from(state.raised.is_some());
            let (holds, valid) = &tests[which];
            if valid.as_ref().is_some_and(|valid| !valid.get(row)) {
                unknown += 1;
            } else if holds[row] != 0 {
                unsettled.extend(state.newest.add(&batch, row, 1).then_some(slot));
                if self.spec.delays[which] == 0 {
                    state.change(batch.steps.get(row), &batch, &mut output);
                } else if !std::mem::replace(&mut state.is_pending, true) {
                    self.timers.set(slot, Some(time + self.spec.delays[which]));
                }
            } else if state.is_pending {
                (state.is_pending, state.newest) = (false, Pile::default());
                self.timers.set(slot, None);
            }
        }
        unsettled.into_iter().for_each(|slot| self.states[slot as usize].newest.settle(&batch));
        context.note("readings with a null, which changed no alarm", unknown);
        context.emit(output.finish())
    }

    fn advance(&mut self, context: &mut Context) -> Result<()> {
        let mut output = BatchBuilder::new(&self.schema);
        self.fire(context.horizon.until, &Batch::default(), &mut output);
        context.emit(output.finish())
    }

    fn next_due(&self) -> i64 {
        self.timers.next_due()
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.states, &mut self.timers]
    }

    fn state_bytes(&self) -> usize {
        let rows = self.states.iter().map(|state| state.newest.bytes() + size_of::<Value>());
        self.slots.bytes() + self.timers.bytes() + rows.sum::<usize>()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        for slot in self.slots.slots_in_partition(partition) {
            self.states[slot as usize] = KeyState::default();
            self.timers.set(slot, None);
        }
    }
}
