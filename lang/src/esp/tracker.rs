//! `<window-object-tracker>`, as the registry's `track_objects`.

use millrace_core::registry::Arguments;
use millrace_core::{Error, Expr, Plan, Registry, Result, Schema, Stream, Type, bail, text};

use super::calculate::{INPUT, hidden};
use super::flow::Flow;
use super::windows::WindowBuilder;
use super::xml::{Element, Text};
use crate::text::{At, Parsed, error_at, unsupported};

/// ESP counts frames, and the tracker seconds.
const FPS: f64 = 30.0;
const MOST_WIDE_TRACKS: i64 = 1000;

/// For each method, its attributes with their parameters and defaults.
const IOU: [(&str, &str, &str); 5] = [
    ("score-sigma-low", "low_score", "0.5"),
    ("score-sigma-high", "high_score", "0.3"),
    ("iou-sigma", "min_iou", "0.5"),
    ("iou-sigma2", "second_iou", "0.3"),
    ("iou-sigma-dup", "duplicate_iou", "0"),
];
const BYTETRACK: [(&str, &str, &str); 2] = [("track-thresh", "high_score", "0.5"), ("high-thresh", "new_score", "0.6")];
const OTHER_SETTINGS: [&str; 6] =
    ["method", "match-thresh", "max-track-lives", "min-track-length", "track-retention", "velocity-vector-frames"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Wide,
    Long,
    Array,
}

/// A number, or a fraction such as `1920/416`.
fn number(element: &Element, name: &str, default: f64) -> Parsed<f64> {
    let Some(spelled) = element.attribute(name) else { return Ok(default) };
    let (above, below) = spelled.value.split_once('/').unwrap_or((&spelled.value, "1"));
    let quotient = text::parse_double(above.trim().as_bytes())
        .zip(text::parse_double(below.trim().as_bytes()))
        .map(|(above, below)| above / below);
    quotient
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| error_at(spelled.at, "expected a number, zero or more"))
}

fn set_method(tracker: &Element, output: &Element, arguments: &mut Arguments) -> Parsed<()> {
    tracker.check_attributes(
        &IOU.iter().chain(&BYTETRACK).map(|(name, ..)| *name).chain(OTHER_SETTINGS).collect::<Vec<_>>(),
    )?;
    let is_iou = tracker
        .attribute("method")
        .map_or(Ok(true), |method| method.choice("method", &[("iou", true), ("bytetrack", false)]))?;
    for (attribute, parameter, default) in if is_iou { &IOU[..] } else { &BYTETRACK } {
        arguments.set(parameter, tracker.attribute(attribute).map_or(default, |text| &text.value)).at(tracker.at)?;
    }
    let hits = if output.is_true("newborn-tracks")? { 1.0 } else { number(tracker, "min-track-length", 0.0)?.max(1.0) };
    let mut numbers = vec![
        ("fps", FPS),
        ("max_age", (number(tracker, "max-track-lives", 10.0)? + 1.5) / FPS),
        ("min_hits", hits),
        ("trail", number(tracker, "track-retention", 0.0)?.max(1.0)),
    ];
    numbers.extend((!is_iou).then_some(("min_iou", 1.0 - number(tracker, "match-thresh", 0.8)?)));
    arguments.set("method", if is_iou { "iou" } else { "bytetrack" }).at(tracker.at)?;
    numbers.into_iter().try_for_each(|(name, number)| arguments.set(name, &number.to_string())).at(tracker.at)
}

/// The fields that have a number, from 0, where `name` has `%`.
fn numbered(schema: &Schema, name: &str) -> Vec<usize> {
    let column =
        |number: usize| schema.position(&name.replace('%', &number.to_string())).filter(|_| name.contains('%'));
    (0..).map_while(column).collect()
}

/// The boxes that come in, and which fields hold them.
struct Boxes<'a> {
    schema: &'a Schema,
    registry: &'a Registry,
    count: Option<Expr>,
    separator: &'a str,
    used: Vec<usize>,
}

impl Boxes<'_> {
    /// From an array, from text with separators, or from numbered fields such as `_Object%_x`.
    fn array(&mut self, name: &Text, element: Type) -> Result<Expr> {
        let columns: Vec<usize> = if name.value.contains('%') {
            numbered(self.schema, &name.value)
        } else {
            vec![self.schema.index_of(&name.value)?]
        };
        self.used.extend(&columns);
        let items: Vec<Expr> = columns.into_iter().map(|column| Expr::column(self.schema, column)).collect();
        let array = match &items[..] {
            [] => return Err(Error::unknown("field", &name.value.replace('%', "0"), self.schema.names())),
            [only] if only.ty.element().is_some() => only.clone(),
            [only] if only.ty == Type::Text && !name.value.contains('%') => {
                self.registry.call("splitList", vec![only.clone(), self.separator.into()])?
            }
            _ => Expr::array(items)?,
        }
        .to(&Type::array_of(element.clone()))?;
        self.count
            .clone()
            .filter(|_| element != Type::Text)
            .map_or(Ok(array.clone()), |count| self.registry.call("take", vec![array, count]))
    }
}

/// The suffix of each of a track's fields, and its array.
fn track_fields(
    plan: &Plan,
    tracks: Stream,
    output: &Element,
    is_centred: bool,
    registry: &Registry,
) -> Result<Vec<(&'static str, Expr)>> {
    let corner = if is_centred { ["x", "y"] } else { ["left", "top"] };
    let mut names = vec![
        ("id", "track"),
        ("label", "label"),
        ("score", "score"),
        ("x", corner[0]),
        ("y", corner[1]),
        ("w", "width"),
        ("h", "height"),
    ];
    names.extend([("center_x", "x"), ("center_y", "y"), ("track_x", "trail_x"), ("track_y", "trail_y")]);
    let mut fields: Vec<_> =
        names.into_iter().filter_map(|(suffix, name)| Some((suffix, plan.field(tracks, name).ok()?))).collect();
    fields[0].1 = fields[0].1.clone().to(&Type::array_of(Type::Int))?;
    fields.push(("track_count", registry.call("sizes", vec![plan.field(tracks, "trail_x")?])?));
    for (suffix, name) in [("vvect_x", "vx"), ("vvect_y", "vy")]
        .into_iter()
        .filter(|_| output.is_true("velocity-vector").unwrap_or(false))
    {
        fields.push((suffix, registry.call("scaled", vec![plan.field(tracks, name)?, (1.0 / FPS).into()])?));
    }
    Ok(fields)
}

impl WindowBuilder<'_> {
    /// Gives the columns that hold the boxes.
    fn give_boxes(
        &self,
        input: &Element,
        output: &Element,
        schema: &Schema,
        arguments: &mut Arguments,
    ) -> Parsed<Vec<usize>> {
        let kinds = [("rect", "corner"), ("yolo", "centre"), ("coco", "corners")];
        let kind = input.attribute("coord-type").map_or(Ok("corner"), |kind| kind.choice("coord-type", &kinds))?;
        let count = input.attribute("count").map(|count| schema.index_of(&count.value).at(count.at)).transpose()?;
        let (registry, separator) =
            (self.environment.registry, input.attribute("label-separator").map_or(",", |text| &text.value));
        let count_expr = count.map(|column| Expr::column(schema, column).to(&Type::Long)).transpose().at(input.at)?;
        let mut boxes = Boxes { schema, registry, count: count_expr, separator, used: count.into_iter().collect() };
        let sides =
            if kind == "corners" { ["x-min", "y-min", "x-max", "y-max"] } else { ["x", "y", "width", "height"] };
        for (index, (side, parameter)) in sides.into_iter().zip(["left", "top", "width", "height"]).enumerate() {
            let (name, scale) = (input.required(side)?, number(output, ["scale-x", "scale-y"][index % 2], 1.0)?);
            let array = boxes.array(name, Type::Double).and_then(|array| {
                if scale == 1.0 { Ok(array) } else { registry.call("scaled", vec![array, scale.into()]) }
            });
            array.and_then(|array| arguments.give(parameter, vec![array])).at(name.at)?;
        }
        for (name, ty) in [("score", Type::Double), ("label", Type::Text)] {
            if let Some(field) = input.attribute(name) {
                boxes.array(field, ty).and_then(|array| arguments.give(name, vec![array])).at(field.at)?;
            }
        }
        if let Some(field) =
            input.attribute("attributes").filter(|field| schema.position(&field.value.replace('%', "0")).is_some())
        {
            return Err(unsupported(field.at, "the attributes of objects"));
        }
        arguments.set("box", kind).at(input.at).map(|()| boxes.used)
    }

    pub fn object_tracker(&mut self) -> Parsed<Flow> {
        self.check_inlets(1)?;
        let (element, registry, flow) = (self.element, self.environment.registry, self.inlets[0].flow.clone());
        let (tracker, output, input) =
            (element.required_child("tracker")?, element.required_child("output")?, element.required_child("input")?);
        output.check_attributes(&[
            "mode",
            "prefix",
            "tracks",
            "velocity-vector",
            "newborn-tracks",
            "scale-x",
            "scale-y",
            "keypoints",
        ])?;
        output.is_true("velocity-vector")?;
        if output.is_true("keypoints")? {
            return Err(unsupported(output.at, "keypoints in the object tracker"));
        }
        let mode = output.attribute("mode").map_or(Ok(Mode::Wide), |mode| {
            mode.choice("mode", &[("wide", Mode::Wide), ("long", Mode::Long), ("array", Mode::Array)])
        })?;
        let (prefix, most) = (
            output.attribute("prefix").map_or("Object", |prefix| &prefix.value),
            number(output, "tracks", 0.0)? as i64,
        );
        let (algorithm, schema) =
            (*registry.algorithm("track_objects").at(element.at)?, self.plan.schema(flow.stream).clone());
        let mut arguments = algorithm.arguments();
        set_method(tracker, output, &mut arguments)?;
        let used = self.give_boxes(input, output, &schema, &mut arguments)?;
        let is_centred = arguments.text("box") == Some("centre");
        let numbered_boxes =
            input.attribute("x").or(input.attribute("x-min")).map_or(0, |x| numbered(&schema, &x.value).len());

        let mut build = || {
            arguments.give("time", vec![Expr::null()])?;
            let frames = super::only_inserts(self.plan, flow.stream).and_then(|frames| hidden(self.plan, frames))?;
            if let Ok(camera) = self.plan.field(frames, &format!("{INPUT}camera")) {
                arguments.give("by", vec![camera])?;
            }
            let mut stream = algorithm.apply(self.plan, frames, &arguments, registry)?;
            let kept: Vec<usize> =
                (0..schema.len()).filter(|column| flow.key.contains(column) || !used.contains(column)).collect();
            let passed = kept.iter().map(|&column| {
                Ok((schema[column].name.clone(), self.plan.field(stream, &format!("{INPUT}{}", schema[column].name))?))
            });
            let mut fields = passed
                .chain([self.plan.field(stream, "count").map(|count| (format!("{prefix}_density"), count))])
                .collect::<Result<Vec<_>>>()?;
            let mut key: Vec<usize> =
                flow.key.iter().filter_map(|column| kept.iter().position(|other| other == column)).collect();
            let (arrays, width) = (track_fields(self.plan, stream, output, is_centred, registry)?, fields.len());
            if mode == Mode::Wide {
                let wide = if most > 0 { most } else { numbered_boxes as i64 };
                if !(1..=MOST_WIDE_TRACKS).contains(&wide) {
                    bail!("a wide output needs `tracks`, from 1 to {MOST_WIDE_TRACKS}");
                }
                for (number, (suffix, array)) in
                    (0..wide).flat_map(|number| arrays.iter().map(move |array| (number, array)))
                {
                    fields.push((format!("{prefix}{number}_{suffix}"), array.clone().index(number.into())?));
                }
            }
            for (suffix, array) in arrays.into_iter().filter(|_| mode != Mode::Wide) {
                let array = if most > 0 { registry.call("take", vec![array, most.into()])? } else { array };
                let field = match array.ty.element() {
                    Some(Type::Text) if mode == Mode::Array => registry.call(
                        "joinList",
                        vec![array, input.attribute("label-separator").map_or(",", |text| &text.value).into()],
                    )?,
                    Some(Type::Array(_)) if mode == Mode::Array => registry.call("flatten", vec![array])?,
                    _ => array,
                };
                fields.push((format!("{prefix}_{suffix}"), field));
            }
            stream = self.plan.project(stream, fields)?;
            if mode == Mode::Long {
                let (mut objects, arrays) =
                    (registry.algorithm("objects")?.arguments(), self.plan.fields(stream).split_off(width));
                objects.give("arrays", arrays.into_iter().map(|(_, array)| array).collect())?;
                stream = registry.algorithm("objects")?.apply(self.plan, stream, &objects, registry)?;
                key.push(width);
            }
            self.plan.schema(stream).check_names_differ()?;
            self.settled(Flow::new(stream, key, flow.is_unique))
        };
        build().at(element.at)
    }
}
