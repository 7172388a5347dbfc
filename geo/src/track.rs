//! `track`: how each object has moved since its last good fix, and what is wrong with a fix.

use millrace_core::data::ColumnBuilder;
use millrace_core::plan::{Changes, Demand, Shape, Spec};
use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::{Key, SlotTable, State, grow};
use millrace_core::text::SECOND;
use millrace_core::{Batch, Field, Plan, Registry, Result, Stream, Type, Value};
use serde::{Deserialize, Serialize};

use crate::functions::kmh;
use crate::positions::{Fix, Newest, Positions, parameters};
use crate::space::Space;

const DEFAULT_MAX_KMH: f64 = 300.0;
/// So many impossible fixes in a row that agree with each other show that the last good one was the wrong one.
const WITNESSES: u32 = 3;
const FIELDS: [(&str, Type); 5] = [
    ("flag", Type::Text),
    ("metres", Type::Double),
    ("seconds", Type::Double),
    ("kmh", Type::Double),
    ("heading", Type::Double),
];

pub const ALGORITHM: Algorithm = Algorithm {
    name: "track",
    parameters: parameters!["by": Expressions, "time": Expression, "max_kmh": Number],
    multiplies_rows: false,
    takes_changes: false,
    build,
};

#[derive(Clone)]
struct Track {
    positions: Positions,
    max_kmh: f64,
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let positions = Positions::of_objects(plan, input, arguments)?;
    let stream = positions.stream;
    let tracked =
        plan.add(Track { positions, max_kmh: arguments.number("max_kmh").unwrap_or(DEFAULT_MAX_KMH) }, &[stream])?;
    let added = plan.fields(tracked).split_off(plan.schema(stream).len());
    plan.extended(tracked, plan.schema(input).len(), None, added)
}

impl Spec for Track {
    fn kind(&self) -> &'static str {
        "track"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        Ok(Shape {
            schema: inputs[0].schema.with(FIELDS.map(|(name, ty)| Field::new(name, ty))),
            changes: Changes::InsertOnly,
        })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(inputs[0].schema.len()).with_columns(self.positions.columns())]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let (key, wants_heading) =
            (Key::new(&inputs[0].schema, &[&self.positions.key]), wanted.columns.last() == Some(&true));
        Box::new(Tracking { spec: self.clone(), key, wants_heading, slots: SlotTable::default(), trails: Vec::new() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        format!("of {}{}", inputs[0].names(&self.positions.axes), inputs[0].by(&[&self.positions.key]))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Trail {
    newest: Newest,
    good: Option<Fix>,
    /// The last impossible fix since then, and how many in a row have agreed.
    stray: Option<(Fix, u32)>,
}

impl Track {
    /// Stamps may be in whole seconds, so any move is given one.
    fn is_possible(&self, metres: f64, micros: i64) -> bool {
        kmh(metres, micros.abs().max(SECOND)) <= self.max_kmh
    }

    /// What is wrong with a fix, and the fix that it is measured from, with the distance.
    fn follow(&self, trail: &mut Trail, fix: Fix) -> (Option<&'static str>, Option<(Fix, f64)>) {
        let space = self.positions.space;
        let from = |earlier: Fix| (earlier, space.distance(earlier.point, fix.point));
        let fits = |&(earlier, metres): &(Fix, f64)| self.is_possible(metres, fix.time - earlier.time);
        let mut newest = trail.newest;
        if space == Space::Globe && fix.point == [0.0; 2] {
            return (Some("zero"), None);
        } else if !newest.advance(fix.time) {
            return (Some("out_of_order"), None);
        } else if trail.good == Some(fix) || trail.stray.is_some_and(|(stray, _)| stray == fix) {
            return (Some("repeat"), None);
        }
        let mut leg = trail.good.map(from);
        if leg.is_some_and(|leg| !fits(&leg)) {
            let agreeing = trail.stray.map(|(stray, count)| (from(stray), count)).filter(|(leg, _)| fits(leg));
            trail.stray = Some((fix, agreeing.map_or(1, |(_, count)| count + 1)));
            match agreeing {
                Some((from_stray, count)) if count + 1 >= WITNESSES => leg = Some(from_stray),
                _ => return (Some("impossible_speed"), leg),
            }
        }
        *trail = Trail { newest, good: Some(fix), stray: None };
        (None, leg)
    }
}

struct Tracking {
    spec: Track,
    key: Key,
    wants_heading: bool,
    slots: SlotTable,
    trails: Vec<Trail>,
}

impl Operator for Tracking {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let positions = &self.spec.positions;
        let (mut batch, points) = positions.checked(batch, context);
        self.slots.sweep(|slot| self.trails[slot as usize].newest.is_unset());
        let (slots, times) =
            (self.slots.slots(&self.key.of(&batch)), batch.columns[positions.time.unwrap_or(0)].words(batch.len()));
        grow(&mut self.trails, self.slots.slot_count(), Trail::default());
        let mut columns = FIELDS.map(|(_, ty)| ColumnBuilder::new(&ty, batch.len()));
        for ((&slot, &time), &point) in slots.iter().zip(&*times).zip(&points) {
            let (flag, leg) = self.spec.follow(&mut self.trails[slot as usize], Fix { time, point });
            let leg = leg.filter(|(from, _)| from.time <= time);
            let cells: [Value; 5] = [
                flag.into(),
                leg.map(|(_, metres)| metres).into(),
                leg.map(|(from, _)| (time - from.time) as f64 / SECOND as f64).into(),
                leg.filter(|(from, _)| from.time < time).map(|(from, metres)| kmh(metres, time - from.time)).into(),
                leg.filter(|(_, metres)| self.wants_heading && *metres > 0.0)
                    .map(|(from, _)| positions.space.bearing(from.point, point))
                    .into(),
            ];
            columns.iter_mut().zip(&cells).for_each(|(column, cell)| column.push(cell));
        }
        batch.columns.extend(columns.map(ColumnBuilder::finish));
        context.emit(batch)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.trails]
    }

    fn state_bytes(&self) -> usize {
        self.slots.bytes() + size_of_val(&*self.trails)
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        self.slots
            .slots_in_partition(partition)
            .into_iter()
            .for_each(|slot| self.trails[slot as usize] = Trail::default());
    }
}
