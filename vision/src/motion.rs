//! `motion`: what differs from a camera's background. It needs no model.

use millrace_core::plan::{Changes, Demand, Shape, Spec};
use millrace_core::registry::{Algorithm, Arguments, Kind, Parameter};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::{Key, SlotTable, State, grow};
use millrace_core::text::SECOND;
use millrace_core::{Batch, Fault, Field, Plan, Registry, Result, Stream, Type, Value};
use serde::{Deserialize, Serialize};

use crate::area::{Area, Detection};
use crate::codec::Picture;
use crate::frame::{Frame, Size};
use crate::{edit, objects};

/// Frames are shrunk to fit this, which also evens out their noise.
const WORKING_SIZE: Size = [160, 160];
/// The seconds in which the background follows a slow change.
const DRIFT: f32 = 1.0;
/// Changed pixels that are no further apart belong together.
const REACH: usize = 2;
/// For a stream that has no time.
const FRAME_SECONDS: f64 = 0.04;

pub const ALGORITHM: Algorithm = Algorithm {
    name: "motion",
    parameters: &[
        Parameter::optional("input", Kind::Expression),
        Parameter::optional("by", Kind::Expressions),
        Parameter::optional("time", Kind::Expression),
        Parameter::optional("contrast", Kind::Number),
        Parameter::optional("min_area", Kind::Number),
        Parameter::optional("memory", Kind::Duration),
        Parameter::optional("hold", Kind::Duration),
    ],
    multiplies_rows: false,
    takes_changes: false,
    build,
};

#[derive(Clone)]
struct Motion {
    picture: usize,
    time: Option<usize>,
    key: Vec<usize>,
    contrast: f32,
    min_area: f64,
    /// In seconds.
    memory: f32,
    hold: f64,
}

fn added_fields() -> Vec<Field> {
    [vec![Field::new("motion", Type::Double), Field::new("moving", Type::Bool)], objects::fields()].concat()
}

pub fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let time = plan.own_time(input, arguments.expr("time"))?;
    let exprs = [
        vec![objects::picture_of(plan, input, arguments)?],
        objects::camera_of(plan, input, arguments),
        time.iter().cloned().collect(),
    ];
    let (stream, mut columns) = plan.columns_for(input, &exprs.concat())?;
    let seconds =
        |name: &str, default: f64| arguments.whole(name).map_or(default, |micros| micros as f64 / SECOND as f64);
    let motion = Motion {
        time: time.and_then(|_| columns.pop()),
        picture: columns.remove(0),
        key: columns,
        contrast: arguments.number("contrast").unwrap_or(25.0) as f32,
        min_area: arguments.number("min_area").unwrap_or(0.002),
        memory: seconds("memory", 5.0) as f32,
        hold: seconds("hold", 2.0),
    };
    let output = plan.add(motion, &[stream])?;
    objects::with_added(plan, input, stream, output)
}

impl Spec for Motion {
    fn kind(&self) -> &'static str {
        "motion"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        Ok(Shape { schema: inputs[0].schema.with(added_fields()), changes: Changes::InsertOnly })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![
            wanted
                .passed_on(inputs[0].schema.len())
                .with_columns(self.key.iter().chain(&self.time).chain([&self.picture])),
        ]
    }

    fn build(&self, inputs: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        Box::new(Watching {
            spec: self.clone(),
            key: Key::new(&inputs[0].schema, &[&self.key]),
            slots: SlotTable::default(),
            scenes: Vec::new(),
        })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        format!("in {}{}", inputs[0].names(&[self.picture]), inputs[0].by(&[&self.key]))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Scene {
    size: Size,
    /// Each pixel, with the seconds for which it has been hidden.
    background: Vec<([f32; 3], f32)>,
    now: f64,
    last_motion: Option<f64>,
}

impl Scene {
    /// How much brighter the whole picture has become, which a camera's exposure does at once.
    fn brightening(&self, frame: &Frame) -> f32 {
        let pairs = frame.pixels().iter().zip(&self.background).step_by(7);
        let mut changes: Vec<f32> = pairs.map(|(pixel, (usual, _))| f32::from(pixel[1]) - usual[1]).collect();
        let middle = changes.len() / 2;
        *changes.select_nth_unstable_by(middle, f32::total_cmp).1
    }

    /// Which pixels differ from the background, which learns from the others.
    fn changed(&mut self, frame: &Frame, elapsed: f32, spec: &Motion) -> Vec<bool> {
        if self.size != frame.size {
            (self.size, self.background) =
                (frame.size, frame.pixels().iter().map(|pixel| (pixel.map(f32::from), 0.0)).collect());
        }
        let (offset, rate) = (self.brightening(frame), elapsed / (elapsed + DRIFT));
        let is_changed = |(pixel, (usual, hidden)): (&[u8; 3], &mut ([f32; 3], f32))| {
            let differences = [0, 1, 2].map(|channel| f32::from(pixel[channel]) - usual[channel] - offset);
            let is_changed = differences.iter().any(|difference| difference.abs() > spec.contrast);
            // What has stayed for long is background from now on.
            let share = if !is_changed { rate } else { f32::from(*hidden >= spec.memory) };
            *hidden = if is_changed && share == 0.0 { *hidden + elapsed } else { 0.0 };
            usual.iter_mut().zip(differences).for_each(|(level, difference)| *level += offset + share * difference);
            is_changed
        };
        frame.pixels().iter().zip(&mut self.background).map(is_changed).collect()
    }
}

/// The box and the number of pixels of each patch.
fn patches(mut changed: Vec<bool>, [width, height]: Size) -> Vec<([usize; 4], usize)> {
    let (mut patches, mut pending) = (Vec::new(), Vec::new());
    for start in 0..changed.len() {
        pending.extend(std::mem::take(&mut changed[start]).then_some(start));
        let (mut ends, mut count) = ([usize::MAX, usize::MAX, 0, 0], 0);
        while let Some(at) = pending.pop() {
            let (x, y) = (at % width, at / width);
            (ends, count) = ([ends[0].min(x), ends[1].min(y), ends[2].max(x + 1), ends[3].max(y + 1)], count + 1);
            for y in y.saturating_sub(REACH)..height.min(y + REACH + 1) {
                let near = y * width + x.saturating_sub(REACH)..y * width + width.min(x + REACH + 1);
                pending.extend(near.filter(|&near| std::mem::take(&mut changed[near])));
            }
        }
        patches.extend((count > 0).then_some((ends, count)));
    }
    patches
}

impl Motion {
    fn look(&self, scene: &mut Scene, bytes: &[u8], time: Option<f64>) -> Result<Vec<Value<'static>>, Fault> {
        let picture = Picture::open(bytes)?;
        let (whole, small) = (picture.size, edit::scaled_to(picture.size, WORKING_SIZE, f64::min));
        let (frame, now) = (edit::resize(picture.decode(small)?, small)?, time.unwrap_or(scene.now + FRAME_SECONDS));
        let elapsed = (now - std::mem::replace(&mut scene.now, now)).clamp(0.0, 1e6);
        let (mut patches, pixels) =
            (patches(scene.changed(&frame, elapsed as f32, self), small), frame.pixels().len() as f64);
        patches.retain(|&(_, count)| count as f64 / pixels >= self.min_area);
        let in_whole = |ends: [usize; 4]| {
            Area::between(std::array::from_fn(|index| {
                (ends[index] * whole[index % 2]) as f64 / small[index % 2] as f64
            }))
        };
        let found: Vec<Detection> =
            patches.iter().map(|&(ends, _)| Detection { area: in_whole(ends), score: 1.0, class: 0 }).collect();
        scene.last_motion = if found.is_empty() { scene.last_motion } else { Some(now) };
        let share = patches.iter().map(|(_, count)| count).sum::<usize>() as f64 / pixels;
        let is_moving = scene.last_motion.is_some_and(|last| now - last <= self.hold);
        Ok([vec![share.into(), is_moving.into()], objects::cells(&found, |_| "motion".into())].concat())
    }
}

struct Watching {
    spec: Motion,
    key: Key,
    slots: SlotTable,
    scenes: Vec<Scene>,
}

impl Operator for Watching {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let slots = self.slots.slots(&self.key.of(&batch));
        grow(&mut self.scenes, self.slots.slot_count(), Scene::default());
        context.emit_extended(batch, &added_fields(), |batch, row| {
            let time = self.spec.time.map(|column| batch.columns[column].value(row)).filter(|time| !time.is_null());
            let picture = batch.columns[self.spec.picture].value(row);
            self.spec.look(
                &mut self.scenes[slots[row] as usize],
                picture.bytes(),
                time.map(|time| time.word() as f64 / SECOND as f64),
            )
        })
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.scenes]
    }

    fn state_bytes(&self) -> usize {
        self.slots.bytes() + self.scenes.iter().map(|scene| size_of_val(&*scene.background)).sum::<usize>()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        self.slots
            .slots_in_partition(partition)
            .into_iter()
            .for_each(|slot| self.scenes[slot as usize] = Scene::default());
    }
}
