//! The operator that gives each row its samples, filtered.

use std::ops::Range;

use millrace_core::data::array;
use millrace_core::plan::{Changes, Demand, Shape, Spec};
use millrace_core::registry::Arguments;
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::State;
use millrace_core::text::SECOND;
use millrace_core::{Batch, Column, Field, Plan, Result, Stream, Type, Value};
use millrace_kernels::biquad::{self, Channel, Section};
use millrace_kernels::signal::correlate;
use millrace_kernels::{Bits, compact};

use super::intake::{Intake, Piece};
use super::settings::Designs;
use super::stretch::Stretch;
use super::{Design, Signal};

pub enum Filter {
    Sections(Vec<Section>),
    /// Symmetric taps. Every `step`th sample is kept, from the first on.
    Taps {
        taps: Vec<f64>,
        step: usize,
    },
}

impl Filter {
    fn step(&self) -> i64 {
        if let Self::Taps { step, .. } = self { *step as i64 } else { 1 }
    }
}

#[derive(Clone)]
struct Filtered {
    kind: &'static str,
    signal: Signal,
    design: Design<Filter>,
}

impl Signal {
    /// The result takes the place of the input's field, unless it is given a name of its own.
    pub fn filtered(
        self,
        plan: &mut Plan,
        kind: &'static str,
        arguments: &Arguments,
        design: Design<Filter>,
    ) -> Result<Stream> {
        self.check(&design)?;
        let (width, field, input) = (self.width, self.field, self.stream);
        let stream = plan.add(Filtered { kind, signal: self, design }, &[input])?;
        let mut fields = plan.fields(stream);
        let (_, filtered) = fields.pop().expect("the result is the last field");
        fields.truncate(width);
        let output =
            arguments.text("output").or(arguments.outputs.iter().map(|name| &**name).find(|name| *name == "filtered"));
        let name = output.or(field.map(|field| &*fields[field].0)).unwrap_or("filtered").to_owned();
        match fields.iter_mut().find(|(other, _)| *other == name) {
            Some((_, replaced)) => *replaced = filtered,
            None => fields.push((name, filtered)),
        }
        plan.project(stream, fields)
    }
}

impl Spec for Filtered {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let schema = &inputs[0].schema;
        Ok(Shape {
            schema: schema.with([Field::new("filtered", schema[self.signal.input].ty.clone())]),
            changes: Changes::InsertOnly,
        })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![self.signal.demand(inputs[0], wanted)]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let intake = Intake::new(&self.signal, &inputs[0].schema, Designs::new(self.design.clone(), Vec::new()));
        Box::new(Filtering { intake, wanted: wanted.columns.clone() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        self.signal.describe(inputs[0])
    }
}

struct Filtering {
    intake: Intake<Filter>,
    wanted: Vec<bool>,
}

impl Filtering {
    /// Leaves in each stretch's `filtered` the output for its fresh samples.
    fn run(&self, pieces: &mut [Piece]) {
        let mut channels = Vec::new();
        for Piece { stretch, design, fresh, .. } in pieces {
            match &self.intake.designs.made[*design] {
                Filter::Sections(sections) => {
                    stretch.memory.resize(sections.len(), [0.0; 2]);
                    stretch.first = stretch.end();
                    std::mem::swap(&mut stretch.samples, &mut stretch.filtered);
                    channels.push(Channel { sections, memory: &mut stretch.memory, samples: &mut stretch.filtered });
                }
                Filter::Taps { taps, step } => {
                    let (history, skipped) =
                        (taps.len() as i64 - 1, (stretch.origin - *fresh).rem_euclid(*step as i64));
                    if stretch.first > *fresh - history {
                        stretch.samples.splice(..0, vec![0.0; history as usize]);
                        stretch.first -= history;
                    }
                    let start = (*fresh + skipped - history - stretch.first) as usize;
                    stretch.filtered = correlate(stretch.samples.get(start..).unwrap_or_default(), taps, *step);
                }
            }
        }
        biquad::filter(&mut channels);
    }

    /// Decimation can drop the first samples of an array, and a row's time is that of the first that is left.
    fn move_times(&self, pieces: &[Piece], batch: &mut Batch) {
        let step = |piece: &Piece| self.intake.designs.made[piece.design].step();
        let Some(column) = self.intake.signal.time.filter(|_| self.intake.signal.is_array) else { return };
        if pieces.iter().all(|piece| step(piece) == 1) {
            return;
        }
        let mut delays = vec![0; batch.len()];
        for piece in pieces {
            for (index, &row) in piece.rows.iter().enumerate() {
                let dropped = (piece.stretch.origin - piece.samples_of(index).start).rem_euclid(step(piece));
                delays[row as usize] = (dropped as f64 * SECOND as f64 / piece.stretch.rate).round() as i64;
            }
        }
        let moved = |(row, delay): (usize, &i64)| match batch.columns[column].value(row) {
            Value::Word(time) => Value::Word(time.saturating_add(*delay)),
            _ => Value::Null,
        };
        batch.columns[column] = Column::from_values(&Type::Timestamp, delays.iter().enumerate().map(moved));
    }

    /// The output of each row that has any, and which rows those are.
    fn column(&self, pieces: &mut [Piece], rows: usize) -> (Column, Bits) {
        let is_array = self.intake.signal.is_array;
        let (mut arrays, mut numbers): (Vec<&[f64]>, _) =
            if is_array { (vec![&[]; rows], Vec::new()) } else { (Vec::new(), vec![0.0; rows]) };
        let mut is_kept = vec![false; rows];
        for piece in pieces {
            let (step, origin) = (self.intake.designs.made[piece.design].step(), piece.stretch.origin);
            let outputs_before = |number: i64| ((number - origin) as u64).div_ceil(step as u64) as usize;
            let earlier = outputs_before(piece.fresh);
            // A bad sample that decimation leaves out marks the next that it keeps, which may be yet to come.
            let Stretch { bad, filtered, .. } = &mut piece.stretch;
            bad.retain(|&bad| {
                filtered.get_mut(outputs_before(bad) - earlier).map(|sample| *sample = f64::NAN).is_none()
            });
            if is_array {
                for (index, &row) in piece.rows.iter().enumerate() {
                    let Range { start, end } = piece.samples_of(index);
                    arrays[row as usize] =
                        &piece.stretch.filtered[outputs_before(start) - earlier..outputs_before(end) - earlier];
                    is_kept[row as usize] = step == 1 || !arrays[row as usize].is_empty();
                }
            } else {
                let kept =
                    piece.rows.iter().skip((origin - piece.fresh).rem_euclid(step) as usize).step_by(step as usize);
                for (&row, &sample) in kept.zip(&piece.stretch.filtered) {
                    (numbers[row as usize], is_kept[row as usize]) = (sample, true);
                }
            }
        }
        let kept =
            if is_kept.contains(&false) { Bits::from_fn(rows, |row| is_kept[row]) } else { Bits::filled(rows, true) };
        let all = if is_array {
            array::column_of_words(arrays.into_iter().map(bytemuck::cast_slice))
        } else {
            Column::from_doubles(numbers)
        };
        (if kept.all() { all } else { all.take(&compact::indices(&kept)) }, kept)
    }
}

impl Operator for Filtering {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let mut pieces = self.intake.take(&batch, context);
        self.run(&mut pieces);
        self.move_times(&pieces, &mut batch);

        let (filtered, kept) = self.column(&mut pieces, batch.len());
        for Piece { stretch, design, .. } in &mut pieces {
            stretch.filtered.clear();
            if let Filter::Taps { taps, .. } = &self.intake.designs.made[*design] {
                stretch.forget_before(stretch.end() - (taps.len() as i64 - 1));
            }
        }
        self.intake.keep(pieces);
        let mut output = batch.pruned(&self.wanted).keep(&kept);
        output.columns.push(filtered);
        context.emit(output)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        self.intake.state()
    }

    fn state_bytes(&self) -> usize {
        self.intake.bytes()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        self.intake.drop_partition(partition);
    }
}
