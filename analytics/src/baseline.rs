//! `baseline`: what is normal in each operating state, and how far a row is from that.

use millrace_core::data::ColumnBuilder;
use millrace_core::plan::{Changes, Demand, Shape, Spec};
use millrace_core::registry::{Algorithm, Arguments, Kind, Parameter};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::{Key, SlotTable, State, grow};
use millrace_core::{Batch, Field, Plan, Registry, Result, Stream, Type, bail};
use serde::{Deserialize, Serialize};

use crate::double;

pub const ALGORITHM: Algorithm = Algorithm {
    name: "baseline",
    parameters: &[
        Parameter::required("input", Kind::Expressions),
        Parameter::optional("by", Kind::Expressions),
        Parameter::optional("state", Kind::Expressions),
        Parameter::optional("learn", Kind::Count),
        Parameter::optional("min_spread", Kind::Number),
    ],
    multiplies_rows: false,
    takes_changes: false,
    build,
};

#[derive(Clone)]
struct Baseline {
    /// Each with its name.
    features: Vec<(String, usize)>,
    by: Vec<usize>,
    state: Vec<usize>,
    learn: u64,
    /// The least standard deviation, as a share of the mean.  A feature that hardly moved would else seem very far.
    min_spread: f64,
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (schema, given) = (plan.schema(input).clone(), arguments.exprs("input"));
    let numbers = given.iter().map(|expr| double("input", expr)).collect::<Result<Vec<_>>>()?;
    let (stream, columns) = plan.columns_for(input, &numbers)?;
    let (stream, by) = plan.columns_for(stream, arguments.exprs("by"))?;
    let (stream, state) = plan.columns_for(stream, arguments.exprs("state"))?;
    let (learn, min_spread) =
        (arguments.whole("learn").unwrap_or(100) as u64, arguments.number("min_spread").unwrap_or(0.01));
    if learn < 2 {
        bail!("`learn` must be at least 2 rows");
    }
    let features = given.iter().map(|expr| expr.describe(&schema)).zip(columns).collect();
    let scored = plan.add(Baseline { features, by, state, learn, min_spread }, &[stream])?;
    let added = plan.fields(scored).split_off(plan.schema(stream).len());
    plan.extended(scored, schema.len(), None, added)
}

const FIELDS: [(&str, Type); 3] = [("distance", Type::Double), ("furthest", Type::Text), ("deviation", Type::Double)];

impl Spec for Baseline {
    fn kind(&self) -> &'static str {
        "baseline"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        Ok(Shape {
            schema: inputs[0].schema.with(FIELDS.map(|(name, ty)| Field::new(name, ty))),
            changes: Changes::InsertOnly,
        })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let features = self.features.iter().map(|(_, column)| column);
        vec![wanted.passed_on(inputs[0].schema.len()).with_columns(features.chain(&self.by).chain(&self.state))]
    }

    fn build(&self, inputs: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        let key = Key::new(&inputs[0].schema, &[&self.by, &self.state]);
        Box::new(Scoring { spec: self.clone(), key, slots: SlotTable::default(), normals: Vec::new() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let names: Vec<&str> = self.features.iter().map(|(name, _)| &**name).collect();
        format!("of {}{}, from {} rows", names.join(", "), inputs[0].by(&[&self.by, &self.state]), self.learn)
    }
}

/// One feature in one state, by Welford's method.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Normal {
    count: u64,
    mean: f64,
    squares: f64,
}

impl Normal {
    fn learn(&mut self, value: f64) {
        let before = value - self.mean;
        self.count += 1;
        self.mean += before / self.count as f64;
        self.squares += before * (value - self.mean);
    }

    /// In standard deviations.
    fn deviation(&self, value: f64, min_spread: f64) -> f64 {
        let spread = (self.squares / (self.count - 1) as f64).sqrt().max(min_spread * self.mean.abs());
        if value == self.mean { 0.0 } else { (value - self.mean) / spread }
    }
}

struct Scoring {
    spec: Baseline,
    key: Key,
    slots: SlotTable,
    /// For each slot, one for each feature.
    normals: Vec<Normal>,
}

impl Operator for Scoring {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let Baseline { features, by, learn, min_spread, .. } = &self.spec;
        self.slots.sweep(|slot| self.normals[slot as usize * features.len()].count == 0);
        let keys = self.key.of(&batch);
        let (slots, has_state) = (self.slots.slots(&keys), keys.complete(by.len()));
        grow(&mut self.normals, self.slots.slot_count() * features.len(), Normal::default());
        let (mut columns, mut values) = (FIELDS.map(|(_, ty)| ColumnBuilder::new(&ty, batch.len())), Vec::new());
        for (row, &slot) in slots.iter().enumerate() {
            let normals = &mut self.normals[slot as usize * features.len()..][..features.len()];
            let known =
                features.iter().map(|(_, column)| batch.columns[*column].value(row)).filter(|value| !value.is_null());
            values.clear();
            values.extend(known.map(|value| value.double()).filter(|value| value.is_finite()));
            let mut cells: [millrace_core::Value; 3] = Default::default();
            if values.len() < features.len() || has_state.as_ref().is_some_and(|has_state| !has_state.get(row)) {
                context.note("rows with no distance, for want of a state or a feature", 1);
            } else if normals[0].count < *learn {
                normals.iter_mut().zip(&values).for_each(|(normal, &value)| normal.learn(value));
            } else {
                values
                    .iter_mut()
                    .zip(&*normals)
                    .for_each(|(value, normal)| *value = normal.deviation(*value, *min_spread));
                let distance = (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt();
                let furthest = (1..values.len())
                    .fold(0, |best, next| if values[next].abs() > values[best].abs() { next } else { best });
                cells = [distance.into(), features[furthest].0.as_str().into(), values[furthest].into()];
            }
            columns.iter_mut().zip(&cells).for_each(|(column, cell)| column.push(cell));
        }
        batch.columns.extend(columns.map(ColumnBuilder::finish));
        context.emit(batch)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.normals]
    }

    fn state_bytes(&self) -> usize {
        self.slots.bytes() + size_of_val(&*self.normals)
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        let width = self.spec.features.len();
        for slot in self.slots.slots_in_partition(partition) {
            self.normals[slot as usize * width..][..width].fill(Normal::default());
        }
    }
}
