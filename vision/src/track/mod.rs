//! `track_objects`: lasting ids for boxes that come as a row for each frame, or as a row for each box.

mod assign;
mod by_box;
mod by_frame;
mod kalman;
mod tracker;

use millrace_core::data::array;
use millrace_core::plan::{Changes, Demand, Shape, Spec, Traits};
use millrace_core::registry::{Algorithm, Arguments, Kind, Parameter};
use millrace_core::runtime::Operator;
use millrace_core::text::SECOND;
use millrace_core::{Expr, Fault, Field, Plan, Registry, Result, Stream, Type, Value, bail};
use tracker::{Method, Settings, Track, Tracker};

use crate::area::{Area, Detection};
use crate::objects::{self, BOX};

/// Matching takes time in proportion to the square of this.
const MOST_BOXES: usize = 2000;
const DEFAULT_FPS: f64 = 25.0;
const UNCONFIRMED: &str = "boxes that belong to no confirmed track";

macro_rules! parameters {
    ($($($name:literal)+: $kind:expr),* $(,)?) => { &[$($(Parameter::optional($name, $kind),)+)*] };
}

pub const ALGORITHM: Algorithm = Algorithm {
    name: "track_objects",
    parameters: parameters![
        "by" "arrays": Kind::Expressions,
        "time" "frame" "left" "top" "width" "height" "score" "label": Kind::Expression,
        "box": Kind::Choice(&["corner", "centre", "corners"]),
        "method": Kind::Choice(&["bytetrack", "iou"]),
        "fps" "low_score" "high_score" "new_score" "min_iou" "second_iou" "duplicate_iou": Kind::Number,
        "min_hits" "trail": Kind::Count,
        "max_age": Kind::Duration,
    ],
    multiplies_rows: true,
    takes_changes: false,
    build,
};

/// What a frame's moment is.
#[derive(Clone, Copy)]
enum Clock {
    /// Microseconds, in this column.
    Time(usize),
    /// A number in this column. One that is left out was an empty frame.
    Frame(usize),
    /// Each row is the next frame.
    Rows,
}

#[derive(Clone)]
struct Tracking {
    settings: Settings,
    key: Vec<usize>,
    clock: Clock,
    /// How many of the clock's units make a second.
    rate: f64,
    /// The columns of the box and the score.
    numbers: [usize; 5],
    area: fn([f64; 4]) -> Area,
    /// Other arrays that have an item for each box. `None` if each row is one box.
    arrays: Option<Vec<usize>>,
    added: Vec<Field>,
}

fn settings(arguments: &Arguments) -> Result<Settings> {
    let method = if arguments.text("method") == Some("iou") { Method::Iou } else { Method::ByteTrack };
    let number = |name: &str, of_bytetrack: f64, of_iou: f64| {
        arguments.number(name).unwrap_or(if method == Method::Iou { of_iou } else { of_bytetrack })
    };
    if let Some(name) =
        ["min_iou", "second_iou", "duplicate_iou"].into_iter().find(|name| arguments.number(name) > Some(1.0))
    {
        bail!("`{name}` must be from 0 to 1");
    }
    let high_score = number("high_score", 0.7, 0.7);
    let low_score = number("low_score", 0.1, 0.3).min(high_score);
    Ok(Settings {
        method,
        low_score,
        high_score,
        new_score: number("new_score", high_score, low_score),
        min_iou: number("min_iou", 0.2, 0.5),
        second_iou: number("second_iou", 0.5, 0.3),
        duplicate_iou: arguments.number("duplicate_iou").filter(|&overlap| overlap > 0.0),
        min_hits: arguments.whole("min_hits").map(|hits| hits.try_into().unwrap_or(u32::MAX)),
        max_age: arguments.whole("max_age").map_or(1.0, |micros| micros as f64 / SECOND as f64),
        trail: arguments.whole("trail").unwrap_or(0) as usize,
    })
}

/// The fields that [`cell`] fills.
fn fields(settings: &Settings) -> Vec<(&'static str, Type)> {
    let numbers = BOX.into_iter().chain(["x", "y", "vx", "vy"]).map(|name| (name, Type::Double));
    let trails = ["trail_x", "trail_y"]
        .into_iter()
        .filter(|_| settings.trail > 0)
        .map(|name| (name, Type::array_of(Type::Double)));
    [("track", Type::Long)].into_iter().chain(numbers).chain(trails).collect()
}

#[inline]
fn cell(track: &Track, field: usize) -> Value<'static> {
    match field {
        0 => track.id.into(),
        1..5 => track.area.cornered()[field - 1].into(),
        5..7 => track.area.centred()[field - 5].into(),
        7..9 => track.filter.velocity()[field - 7].into(),
        _ => array::encode(&Type::Double, track.trail.iter().map(|point| point[field - 9].into())),
    }
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let given = |name: &str| arguments.expr(name).cloned().or_else(|| plan.field(input, name).ok());
    let is_by_frame = given("left").is_some_and(|left| left.ty.element().is_some());
    let number_type = if is_by_frame { Type::array_of(Type::Double) } else { Type::Double };
    let number = |name: &&str| match given(name) {
        Some(expr)
            if expr.ty.element().is_some() == is_by_frame && expr.ty.element().unwrap_or(&expr.ty).is_number() =>
        {
            expr.to(&number_type)
        }
        Some(expr) => bail!("`{name}` must be of type {number_type}, but this is of type {}", expr.ty),
        None if *name == "score" => Expr::null().to(&number_type),
        None => bail!("`{name}` is required, unless the stream has a field of that name"),
    };
    let mut exprs = BOX.iter().chain(&["score"]).map(number).collect::<Result<Vec<_>>>()?;
    let named = objects::named_arrays(arguments)?.into_iter().map(|column| plan.schema(input)[column].name.clone());
    let arrays: Vec<(String, Expr)> = ["score", "class", "label"]
        .into_iter()
        .filter_map(|name| Some((name.into(), given(name)?)))
        .chain(named.zip(arguments.exprs("arrays").iter().cloned()))
        .filter(|(_, expr)| is_by_frame && expr.ty.element().is_some())
        .collect();
    let time = if arguments.expr("frame").is_some() { None } else { plan.own_time(input, arguments.expr("time"))? };
    let frame = given("frame").filter(|_| time.is_none());
    match (&frame, &time) {
        (Some(frame), _) if !frame.ty.is_integer() => {
            bail!("`frame` must be an integer, but this is of type {}", frame.ty)
        }
        (None, None) if !is_by_frame => bail!("`frame` or `time` must say which boxes are of one frame"),
        _ if arguments.number("fps").is_some_and(|fps| fps == 0.0 || !fps.is_finite()) => {
            bail!("`fps` must be above zero")
        }
        (_, Some(_)) if arguments.number("fps").is_some() => {
            bail!("`fps` goes with `frame`, and this stream has a time")
        }
        _ => {}
    }
    let (key, settings) = (objects::camera_of(plan, input, arguments), settings(arguments)?);
    exprs.extend(arrays.iter().map(|(_, expr)| expr).chain(&key).chain(&time).chain(&frame).cloned());
    let (stream, mut columns) = plan.columns_for(input, &exprs)?;
    let (clock, rate) = match (time, frame) {
        (Some(_), _) => (columns.pop().map(Clock::Time), SECOND as f64),
        (_, frame) => {
            (frame.and_then(|_| columns.pop()).map(Clock::Frame), arguments.number("fps").unwrap_or(DEFAULT_FPS))
        }
    };
    let own = fields(&settings)
        .into_iter()
        .map(|(name, ty)| Field::new(name, if is_by_frame { Type::array_of(ty) } else { ty }));
    let others = arrays.iter().map(|(name, expr)| Field::new(name, expr.ty.clone()));
    let tracking = Tracking {
        settings,
        clock: clock.unwrap_or(Clock::Rows),
        rate,
        key: columns.split_off(5 + arrays.len()),
        arrays: is_by_frame.then(|| columns[5..].to_vec()),
        numbers: std::array::from_fn(|index| columns[index]),
        area: match arguments.text("box") {
            Some("centre") => Area::around,
            Some("corners") => Area::between,
            _ => Area::new,
        },
        added: own.chain(others).chain(is_by_frame.then(|| Field::new("count", Type::Int))).collect(),
    };
    let output = plan.add(tracking, &[stream])?;
    objects::with_added(plan, input, stream, output)
}

impl Tracking {
    /// A null score is 1.
    fn detection(&self, numbers: [f64; 4], score: Value) -> Result<Detection, Fault> {
        let (area, score) = ((self.area)(numbers), if score.is_null() { 1.0 } else { score.double() });
        if !area.is_sound() || !score.is_finite() {
            return Err(Fault::new(
                "bad box",
                format_args!("{numbers:?} with the score {score} is no box with a size"),
            ));
        }
        Ok(Detection { area, score, class: 0 })
    }

    /// The moment of a row, which is not before `last`.
    fn moment(&self, batch: &millrace_core::Batch, row: usize, last: Option<i64>) -> Result<i64, Fault> {
        let (Clock::Time(column) | Clock::Frame(column)) = self.clock else { return Ok(last.unwrap_or(0) + 1) };
        match batch.columns[column].value(row) {
            Value::Word(moment) if last.is_none_or(|last| last <= moment) => Ok(moment),
            Value::Word(_) => Err(Fault::new("out of order", "a later frame of this camera has already come")),
            _ => Err(Fault::new("no time", "the frame's number or time is null")),
        }
    }

    /// Tells `tracker` if frames were left out between two moments.
    fn pass(&self, tracker: &mut Tracker, last: Option<i64>, moment: i64) {
        if matches!(self.clock, Clock::Frame(_)) && last.is_some_and(|last| moment.abs_diff(last) > 1) {
            tracker.miss();
        }
    }

    fn crowded() -> Fault {
        Fault::new("bad box", format_args!("a frame can have at most {MOST_BOXES} boxes"))
    }
}

impl Spec for Tracking {
    fn kind(&self) -> &'static str {
        "track_objects"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        Ok(Shape { schema: inputs[0].schema.with(self.added.clone()), changes: Changes::InsertOnly })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let clock = if let Clock::Time(column) | Clock::Frame(column) = self.clock { Some(column) } else { None };
        let read = self.key.iter().chain(&self.numbers).chain(self.arrays.iter().flatten()).chain(&clock);
        vec![wanted.passed_on(inputs[0].schema.len()).with_columns(read)]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        match self.arrays {
            Some(_) => Box::new(by_frame::ByFrame::new(self.clone(), &inputs[0].schema)),
            None => Box::new(by_box::ByBox::new(self.clone(), &inputs[0].schema, &wanted.columns)),
        }
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        format!(
            "{} of {}{}",
            if self.settings.method == Method::Iou { "iou" } else { "bytetrack" },
            inputs[0].names(&self.numbers),
            inputs[0].by(&[&self.key])
        )
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        Traits { holds_batch: self.arrays.is_none(), ..Traits::default() }
    }
}
