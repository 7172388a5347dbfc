//! `geofence`: each position with the fences that have it.

use millrace_core::plan::{Changes, Demand, Shape, Spec};
use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::State;
use millrace_core::{Batch, Column, Field, Plan, Registry, Result, Stream, Type, bail};
use millrace_kernels::{Bits, NONE};

use crate::fences::declared::{Declared, parameters};
use crate::fences::{Fenced, Fences, Hit};
use crate::positions::Positions;
use crate::shape::Figure;
use crate::space::Point;

/// Output is handed on once it has about so many rows, since a point can be in any number of fences.
const OUTPUT_ROWS: usize = 1 << 16;
/// After the fences' own.
const FIELDS: [(&str, Type); 3] =
    [("fence_type", Type::Text), ("distance", Type::Double), ("fence_number", Type::Long)];

pub const ALGORITHM: Algorithm = Algorithm {
    name: "geofence",
    parameters: parameters![
        "lookup": Expression, "results": Choice(&["all", "sorted", "nearest"]), "distance_to": Choice(&["edge", "centroid"]),
    ],
    multiplies_rows: true,
    takes_changes: true,
    build,
};

#[derive(Clone)]
struct Geofence {
    positions: Positions,
    fences: Declared,
    lookup: Option<usize>,
    is_sorted: bool,
    is_single: bool,
    is_to_centroid: bool,
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (mut positions, (fences, changes)) =
        (Positions::new(plan, input, arguments)?, Declared::new(plan, input, arguments)?);
    let mut lookup = None;
    if let Some(expr) = arguments.expr("lookup") {
        let expr = expr.clone().to(&Type::Double).ok().filter(|_| expr.ty.is_number());
        let Some(expr) = expr.filter(|expr| expr.as_literal().is_none_or(|value| value.double() >= 0.0)) else {
            bail!("`lookup` must be a distance, of zero or more")
        };
        let (stream, columns) = plan.columns_for(positions.stream, &[expr])?;
        (positions.stream, lookup) = (stream, Some(columns[0]));
    }
    let (results, inputs) = (arguments.text("results").unwrap_or("all"), [Some(positions.stream), changes]);
    let is_to_centroid = arguments.text("distance_to") == Some("centroid");
    let spec = Geofence {
        positions,
        fences,
        lookup,
        is_sorted: results != "all",
        is_single: results == "nearest",
        is_to_centroid,
    };
    let inputs: Vec<Stream> = inputs.into_iter().flatten().collect();
    let located = plan.add(spec, &inputs)?;
    let added = plan.fields(located).split_off(plan.schema(inputs[0]).len());
    plan.extended(located, plan.schema(input).len(), None, added)
}

impl Spec for Geofence {
    fn kind(&self) -> &'static str {
        "geofence"
    }

    /// A delete is not located again, since the fences may have changed. A keyed window must fill it in.
    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        if !self.is_single {
            inputs[0].check_changes(Changes::InsertOnly, "a geofence with several results")?;
        }
        let added = self.fences.fields().iter().cloned().chain(FIELDS.map(|(name, ty)| Field::new(name, ty)));
        let changes = if inputs[0].changes == Changes::InsertOnly { Changes::InsertOnly } else { Changes::Unresolved };
        Ok(Shape { schema: inputs[0].schema.with(added), changes })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let width = inputs[0].schema.len();
        let own = wanted.passed_on(width).with_columns(self.positions.columns().chain(&self.lookup));
        [own]
            .into_iter()
            .chain(self.fences.demand(inputs, &wanted.columns[width..][..self.fences.fields().len()]))
            .collect()
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let (passed, added) = wanted.columns.split_at(inputs[0].schema.len());
        let fences = Fences::new(&self.fences, &added[..self.fences.fields().len()]);
        Box::new(Locating { spec: self.clone(), fences, passed: passed.to_vec(), added: added.to_vec() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        format!("of {}, by an R-tree and a grid", inputs[0].names(&self.positions.axes))
    }
}

struct Locating {
    spec: Geofence,
    fences: Fences,
    /// Which of the input's columns, and of those that are added, are read.
    passed: Vec<bool>,
    added: Vec<bool>,
}

impl Locating {
    fn distance(&self, (at, slot): Hit, points: &[Point]) -> f64 {
        self.fences.index.at(slot).shape.distance(
            points[at as usize],
            self.spec.is_to_centroid,
            self.spec.positions.space,
        )
    }

    /// Puts each point's nearest fence first, and for a single result leaves only that.
    fn rank(&self, hits: &mut Vec<Hit>, points: &[Point]) {
        for several in hits.chunk_by_mut(|a, b| a.0 == b.0).filter(|hits| hits.len() > 1) {
            let is_line = |slot: u32| matches!(self.fences.index.at(slot).shape.figure, Figure::Line(_));
            let nearness =
                |&hit: &Hit| if is_line(hit.1) { self.distance(hit, points).abs() } else { self.distance(hit, points) };
            let mut ranked: Vec<(f64, Hit)> = several.iter().map(|hit| (nearness(hit), *hit)).collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            several.iter_mut().zip(ranked).for_each(|(hit, (_, ranked))| *hit = ranked);
        }
        if self.spec.is_single {
            hits.dedup_by_key(|(at, _)| *at);
        }
    }

    /// A row for each hit, and for each point that has none.
    fn rows(&self, batch: Batch, points: &[Point], hits: &[Hit]) -> Batch {
        let mut slots = vec![NONE; batch.len()];
        let mut rows = Vec::new();
        if hits.windows(2).fold(true, |differ, pair| differ & (pair[0].0 != pair[1].0)) {
            hits.iter().for_each(|&(at, slot)| slots[at as usize] = slot);
        } else {
            let (mut all, mut next) = (Vec::new(), 0);
            for &(at, slot) in hits.iter().chain(&[(batch.len() as u32, NONE)]) {
                all.extend((next..at).map(|missed| (missed, NONE)).chain((slot != NONE).then_some((at, slot))));
                next = at + 1;
            }
            (rows, slots) = all.into_iter().unzip();
        }
        let mut output =
            if rows.is_empty() { batch.pruned(&self.passed) } else { batch.pruned(&self.passed).take(&rows) };
        let fence = |slot: u32| self.fences.index.get(slot);
        let row_of = |index: usize| rows.get(index).copied().unwrap_or(index as u32);
        let (stored, own) = (
            slots.iter().map(|&slot| *self.fences.index.rows.get(slot as usize).unwrap_or(&NONE)).collect::<Vec<_>>(),
            self.added.len() - FIELDS.len(),
        );
        let column = |field: usize| match field.checked_sub(own) {
            _ if !self.added[field] => Column::Null,
            None => self.fences.read(field, &stored),
            Some(0) => Column::from_values(
                &Type::Text,
                slots.iter().map(|&slot| fence(slot).map(|fence| fence.shape.kind()).into()),
            ),
            Some(1) => {
                let distance = |(index, &slot): (usize, &u32)| {
                    fence(slot).map_or(0.0, |_| self.distance((row_of(index), slot), points))
                };
                let is_found = Bits::from_fn(slots.len(), |index| slots[index] != NONE);
                Column::from_doubles(slots.iter().enumerate().map(distance).collect()).with_validity(Some(is_found))
            }
            Some(_) => {
                let number = |count: &mut i64, index: usize| {
                    *count = if index > 0 && row_of(index - 1) == row_of(index) { *count + 1 } else { 1 };
                    Some(*count)
                };
                Column::from_words((0..slots.len()).scan(0, number).collect())
            }
        };
        output.columns.extend((0..self.added.len()).map(column));
        output
    }
}

impl Fenced for Locating {
    fn fences(&mut self) -> &mut Fences {
        &mut self.fences
    }

    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (mut batch, points) = self.spec.positions.checked(batch, context);
        let lookups = self.spec.lookup.map_or(Vec::new(), |column| {
            batch.columns[column]
                .doubles(batch.len())
                .iter()
                .map(|lookup| if *lookup > 0.0 { lookup.min(crate::space::LARGEST) } else { 0.0 })
                .collect()
        });
        let (mut done, mut hits, mut held) = (0, Vec::new(), Vec::new());
        while done < points.len() {
            let (points, lookups) = (&points[done..], lookups.get(done..).unwrap_or_default());
            let count = self.fences.index.locate(points, lookups, &self.spec.fences.rules, OUTPUT_ROWS, &mut hits);
            if self.spec.is_sorted {
                self.rank(&mut hits, points);
            }
            let ends_step = count == batch.len() || !batch.steps.are_same(count - 1, count);
            let part = if count == batch.len() { std::mem::take(&mut batch) } else { batch.slice(0, count) };
            (batch, done) = (if batch.is_empty() { batch } else { batch.without_first(count) }, done + count);
            held.push(self.rows(part, points, &hits));
            context.check_memory(held.iter().map(Batch::bytes).sum())?;
            if ends_step {
                context.emit(Batch::concat(&std::mem::take(&mut held)))?;
            }
        }
        Ok(())
    }
}

impl Operator for Locating {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        self.take_round(vec![batch], context)
    }

    fn process_all(&mut self, batches: Vec<Batch>, context: &mut Context) -> Result<()> {
        self.take_round(batches, context)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        self.fences.state()
    }

    fn state_bytes(&self) -> usize {
        self.fences.bytes()
    }
}
