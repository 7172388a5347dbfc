//! The operator that cuts each key's signal into frames, and gives rows for each.

use millrace_core::data::{ColumnBuilder, array};
use millrace_core::plan::{Changes, Demand, Shape, Spec};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::State;
use millrace_core::text::SECOND;
use millrace_core::{Batch, Field, Plan, Result, Schema, Stream, Type, Value};
use millrace_kernels::biquad::{self, Channel, Section};

use super::intake::{Intake, Piece};
use super::settings::{Designs, MAX_SIZE};
use super::{Design, Settings, Signal};
use crate::dsp::Turning;

/// Output is handed on in batches of about this size, since overlapping frames can make far more than came in.
const OUTPUT_BYTES: usize = 1 << 20;
/// What transforms and their buffers take, for each sample of a frame.
const DESIGN_BYTES: usize = 64;
/// Past this, other transforms are let go before one more is built.
const MOST_DESIGN_BYTES: usize = 128 << 20;

pub struct Frame<'a> {
    pub samples: &'a [f64],
    /// Through the analysis's [`sections`](Analysis::sections), which run on across frames.
    pub filtered: &'a [f64],
    start: i64,
    speeds: &'a [(i64, f64)],
    streak: &'a std::cell::Cell<(i64, i64)>,
}

/// Why a frame gave no rows. It is counted under these words.
pub type Skipped = &'static str;

impl Frame<'_> {
    /// How many of the key's frames in a row, ending with this one, have had this verdict.
    pub fn streak(&self, verdict: i64) -> i64 {
        let (last, count) = self.streak.get();
        self.streak.set((verdict, if verdict == last { count + 1 } else { 1 }));
        self.streak.get().1
    }

    pub fn turning(&self, least_rpm: f64) -> Result<Turning, Skipped> {
        let (size, end) = (self.samples.len() as f64, self.start + self.samples.len() as i64);
        let first = self.speeds.partition_point(|&(from, _)| from <= self.start).saturating_sub(1);
        let speeds = &self.speeds[first..self.speeds.partition_point(|&(from, _)| from < end)];
        if speeds.iter().any(|&(_, rpm)| rpm < least_rpm) {
            return Err("frames skipped because the shaft was stopped, or its speed unknown");
        }
        let ends = speeds.iter().skip(1).map(|&(from, _)| from).chain([end]);
        let span = |(&(from, rpm), until): (&(i64, f64), i64)| ((until - from.max(self.start)) as f64 / size, rpm);
        Ok(Turning::new(speeds.iter().zip(ends).map(span).collect()))
    }
}

pub enum Cell<'a> {
    Null,
    Number(f64),
    Whole(i64),
    Text(&'a str),
    Numbers(&'a [f64]),
}

impl From<Option<f64>> for Cell<'_> {
    fn from(number: Option<f64>) -> Self {
        number.map_or(Self::Null, Self::Number)
    }
}

/// The output since it was last handed on. A column that nothing reads has no builder.
pub struct Rows {
    builders: Vec<Option<ColumnBuilder>>,
    /// What goes before the cells of each row of the current frame.
    lead: [Value<'static>; 2],
    cause: u32,
    causes: Vec<u32>,
    bytes: usize,
}

impl Rows {
    /// A cell for each of the analysis's fields. Any more are left out.
    pub fn push(&mut self, cells: &[Cell]) {
        let (lead, own) = self.builders.split_at_mut(self.lead.len());
        lead.iter_mut()
            .zip(&self.lead)
            .for_each(|(builder, value)| builder.iter_mut().for_each(|builder| builder.push(value)));
        for (builder, cell) in own.iter_mut().zip(cells) {
            let Some(builder) = builder else { continue };
            let value = match *cell {
                Cell::Null => Value::Null,
                Cell::Number(number) => number.into(),
                Cell::Whole(whole) => whole.into(),
                Cell::Text(text) => text.into(),
                Cell::Numbers(numbers) => array::of_doubles(numbers),
            };
            self.bytes += value.size();
            builder.push(&value);
        }
        self.bytes += size_of_val(&self.lead);
        self.causes.push(self.cause);
    }
}

pub type Analyse = Box<dyn FnMut(&Frame, &mut Rows) -> Result<(), Skipped> + Send>;

pub struct Analysis {
    pub size: usize,
    pub hop: usize,
    pub sections: Vec<Section>,
    /// `None` while no frame needs it, since its transforms are large.
    pub analyse: Option<Analyse>,
}

impl Analysis {
    pub fn new(
        (size, hop): (usize, usize),
        analyse: impl FnMut(&Frame, &mut Rows) -> Result<(), Skipped> + Send + 'static,
    ) -> Self {
        Self { size, hop, sections: Vec::new(), analyse: Some(Box::new(analyse)) }
    }
}

impl Settings<'_> {
    /// `size` and `hop`. The default hop is the size over `parts`.
    pub fn framing(&self, default_size: f64, parts: usize) -> Result<(usize, usize)> {
        let size = self.count("size", default_size, 2..=MAX_SIZE)?;
        Ok((size, self.count("hop", (size / parts) as f64, 1..=i32::MAX as usize)?))
    }
}

#[derive(Clone)]
struct Framed {
    kind: &'static str,
    signal: Signal,
    /// `start`, `start_time`, and the analysis's own.
    fields: Schema,
    design: Design<Analysis>,
}

impl Signal {
    /// A row has the fields of the row that completed its frame, but for the [samples](Self::field), and then `fields`.
    pub fn framed(
        self,
        plan: &mut Plan,
        kind: &'static str,
        fields: &[(&str, Type)],
        design: impl Fn(&Settings) -> Result<Analysis> + Send + Sync + 'static,
    ) -> Result<Stream> {
        let (design, lead): (Design<Analysis>, _) =
            (std::sync::Arc::new(design), [("start", Type::Long), ("start_time", Type::Timestamp)]);
        self.check(&design)?;
        let fields = lead.iter().chain(fields).map(|(name, ty)| Field::new(*name, ty.clone())).collect();
        let Self { stream: input, width, field, time, .. } = self;
        let stream = plan.add(Framed { kind, signal: self, fields, design }, &[input])?;
        let mut added = plan.fields(stream).split_off(plan.schema(input).len());
        added.retain(|(name, _)| time.is_some() || name != "start_time");
        plan.extended(stream, width, field, added)
    }
}

impl Spec for Framed {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        Ok(Shape { schema: inputs[0].schema.with(self.fields.iter().cloned()), changes: Changes::InsertOnly })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![self.signal.demand(inputs[0], wanted)]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let (passed, own) = wanted.columns.split_at(inputs[0].schema.len());
        let unwanted = self.fields.names().zip(own).filter(|(_, wanted)| !**wanted).map(|(name, _)| name.into());
        let design = self.design.clone();
        let outline = move |settings: &Settings| Ok(Analysis { analyse: None, ..design(settings)? });
        Box::new(Framing {
            intake: Intake::new(
                &self.signal,
                &inputs[0].schema,
                Designs::new(std::sync::Arc::new(outline), unwanted.collect()),
            ),
            design: self.design.clone(),
            passed: passed.to_vec(),
            types: self.fields.types().zip(own).map(|(ty, wanted)| wanted.then(|| ty.clone())).collect(),
        })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        self.signal.describe(inputs[0])
    }
}

struct Framing {
    intake: Intake<Analysis>,
    design: Design<Analysis>,
    /// Which of the input's columns are read, and the type of each added one that is.
    passed: Vec<bool>,
    types: Vec<Option<Type>>,
}

/// Frames that one row completes.
struct Due {
    row: u32,
    piece: usize,
    frames: std::ops::Range<i64>,
    /// The number of the sample whose time the row gives.
    stamped: i64,
}

impl Framing {
    fn rows(&self) -> Rows {
        let builders = self.types.iter().map(|ty| ty.as_ref().map(|ty| ColumnBuilder::new(ty, 0))).collect();
        Rows { builders, lead: Default::default(), cause: 0, causes: Vec::new(), bytes: 0 }
    }

    fn emit(&self, rows: Rows, input: &Batch, context: &mut Context) -> Result<()> {
        let mut output = input.pruned(&self.passed).take(&rows.causes);
        output
            .columns
            .extend(rows.builders.into_iter().map(|builder| builder.map(ColumnBuilder::finish).unwrap_or_default()));
        context.emit(output)
    }

    fn design_bytes(&self) -> usize {
        let built = self.intake.designs.made.iter().filter(|analysis| analysis.analyse.is_some());
        built.map(|analysis| analysis.size * DESIGN_BYTES).sum()
    }

    fn complete_design(&mut self, place: usize, context: &Context) -> Result<()> {
        if self.intake.designs.made[place].analyse.is_none() {
            if self.design_bytes() > MOST_DESIGN_BYTES.min(context.limits().memory / 4) {
                self.intake.designs.made.iter_mut().for_each(|analysis| analysis.analyse = None);
            }
            self.intake.designs.remake(place, &self.intake.signal, &self.design)?;
        }
        Ok(())
    }

    fn filter(&self, pieces: &mut [Piece]) {
        let mut channels = Vec::new();
        for Piece { stretch, design, .. } in pieces {
            let (sections, done) = (&self.intake.designs.made[*design].sections, stretch.filtered.len());
            if !sections.is_empty() {
                stretch.memory.resize(sections.len(), [0.0; 2]);
                stretch.filtered.extend_from_slice(&stretch.samples[done..]);
                channels.push(Channel {
                    sections,
                    memory: &mut stretch.memory,
                    samples: &mut stretch.filtered[done..],
                });
            }
        }
        biquad::filter(&mut channels);
    }

    /// In the order of the rows.
    fn dues(&self, pieces: &mut [Piece]) -> Vec<Due> {
        let mut dues = Vec::new();
        for (index, piece) in pieces.iter_mut().enumerate() {
            let Analysis { size, hop, .. } = self.intake.designs.made[piece.design];
            let first_end = piece.stretch.origin + size as i64;
            while let end = first_end + piece.stretch.frames * hop as i64
                && end <= piece.stretch.end()
            {
                let bringer = piece.bringer_of(end - 1);
                let numbers = piece.samples_of(bringer);
                let frames = piece.stretch.frames..(numbers.end - first_end) / hop as i64 + 1;
                piece.stretch.frames = frames.end;
                dues.push(Due {
                    row: piece.rows[bringer],
                    piece: index,
                    frames,
                    stamped: piece.stretch.stamped(numbers.start),
                });
            }
        }
        dues.sort_by_key(|due| due.row);
        dues
    }
}

impl Operator for Framing {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let mut pieces = self.intake.take(&batch, context);
        self.filter(&mut pieces);
        let mut rows = self.rows();
        for Due { row, piece, frames, stamped } in self.dues(&mut pieces) {
            if rows.bytes > OUTPUT_BYTES && !batch.steps.are_same(rows.cause as usize, row as usize) {
                self.emit(std::mem::replace(&mut rows, self.rows()), &batch, context)?;
            }
            let Piece { stretch, design, slot, .. } = &pieces[piece];
            self.complete_design(*design, context)?;
            let streak = std::cell::Cell::from_mut(&mut self.intake.streaks[*slot as usize]);
            let time = self.intake.signal.time.map_or(Value::Null, |time| batch.columns[time].value(row as usize));
            let (analysis, rate) = (&mut self.intake.designs.made[*design], stretch.rate);
            for start in frames.map(|frame| stretch.origin + frame * analysis.hop as i64) {
                let held = (start - stretch.first) as usize..(start - stretch.first) as usize + analysis.size;
                let next_bad = stretch.bad.get(stretch.bad.partition_point(|&bad| bad < start));
                let filtered = stretch.filtered.get(held.clone()).unwrap_or_default();
                let frame = Frame { samples: &stretch.samples[held], filtered, start, speeds: &stretch.speeds, streak };
                let offset = ((start - stamped) as f64 * SECOND as f64 / rate).round() as i64;
                let start_time = (!time.is_null()).then(|| time.word().saturating_add(offset));
                (rows.lead, rows.cause) = ([start.into(), start_time.into()], row);
                let outcome = match next_bad {
                    Some(&bad) if bad < start + analysis.size as i64 => Err("frames skipped for a bad sample"),
                    _ => analysis.analyse.as_mut().expect("it was completed")(&frame, &mut rows),
                };
                outcome.unwrap_or_else(|skipped| context.note(skipped, 1));
                context.check_memory(rows.bytes)?;
            }
        }
        for Piece { stretch, design, .. } in &mut pieces {
            stretch.forget_before(stretch.origin + stretch.frames * self.intake.designs.made[*design].hop as i64);
        }
        self.intake.keep(pieces);
        if rows.causes.is_empty() { Ok(()) } else { self.emit(rows, &batch, context) }
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        self.intake.state()
    }

    fn state_bytes(&self) -> usize {
        self.intake.bytes() + self.design_bytes()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        self.intake.drop_partition(partition);
    }
}
