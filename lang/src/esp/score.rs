//! `<window-score>` with the `<window-model-reader>` that feeds it, as the registry's `onnx`.

use millrace_core::registry::Arguments;
use millrace_core::{Error, Expr, Type};

use super::calculate::{columns, properties};
use super::flow::Flow;
use super::schema::schema_of;
use super::windows::WindowBuilder;
use super::xml::Element;
use crate::text::{At, Parsed, error_at, unsupported};

pub const READER: &str = "window-model-reader";
/// A reader's properties, and the parameters that they give.
const PROPERTIES: [(&str, &str); 5] = [
    ("reference", "model"),
    ("execProvider", "device"),
    ("cudaDeviceId", "gpu"),
    ("fallback", "fallback"),
    ("runtime", "runtime"),
];
const TUNING: [&str; 4] = ["loggingLevel", "intraOpNumThreads", "interOpNumThreads", "graphOptimizationLevel"];

fn check_model_type(element: &Element) -> Parsed<()> {
    match element.required("model-type")? {
        kind if kind.value.eq_ignore_ascii_case("onnx") => Ok(()),
        kind => Err(unsupported(kind.at, format_args!("the model type `{}`", kind.value))),
    }
}

pub fn check_reader(reader: &Element) -> Parsed<()> {
    reader.allow_children(&["parameters", "processing-steps", "warmup-steps"])?;
    check_model_type(reader)
}

/// What no step changes stays as OpenCV has it: blue first, and from 0 to 255.
fn set_steps(reader: &Element, arguments: &mut Arguments) -> Parsed<()> {
    [("channels", "bgr"), ("scale", "1")]
        .into_iter()
        .try_for_each(|(name, value)| arguments.set(name, value))
        .at(reader.at)?;
    let Some(steps) = reader.child("processing-steps")? else { return Ok(()) };
    steps.allow_children(&["pre"])?;
    for step in steps.items("pre", "step")? {
        step.allow_children(&["param"])?;
        let of = |name: &str| {
            step.children
                .iter()
                .find(|param| param.attribute("name").is_some_and(|own| own.value == name))
                .map(|param| &param.text)
        };
        for param in &step.children {
            let (kind, name, value) =
                (&*step.required("name")?.value, &*param.required("name")?.value, &*param.text.value);
            let settings = match (kind, name, &*value.to_lowercase()) {
                ("resize", "resizeType", "letterbox") => vec![("fit", value.into())],
                ("resize", "resizeType", "stretch" | "resize") | ("resize", "height", _) => Vec::new(),
                ("resize", "width", _) => {
                    vec![("size", format!("{value},{}", of("height").map_or(value, |height| &height.value)))]
                }
                ("color", "function", "bgr2rgb" | "rgb2bgr") => vec![("channels", "rgb".into())],
                ("normalize", "type", "zero_one") => vec![("scale", (1.0 / 255.0).to_string())],
                ("normalize", "mean" | "std", _) => vec![(name, value.into())],
                // The model's own input says how many channels it has, and where.
                ("color", "function", "bgr2gray") | ("encode", "shape", "nchw" | "nhwc") => Vec::new(),
                _ => return Err(unsupported(param.at, format_args!("`{name}` = `{value}` in the step `{kind}`"))),
            };
            settings.into_iter().try_for_each(|(name, value)| arguments.set(name, &value)).at(param.at)?;
        }
    }
    Ok(())
}

impl WindowBuilder<'_> {
    pub fn score(&mut self) -> Parsed<Flow> {
        let (element, models) = (self.element, self.element.required_child("models")?);
        models.allow_children(&["offline"])?;
        let offline = models.required_child("offline")?;
        check_model_type(offline)?;
        offline.allow_children(&["input-map", "output-map"])?;
        let [reader] = self.readers[..] else {
            return Err(error_at(element.at, "a score window needs an edge from one model reader"));
        };
        self.check_inlets(1)?;

        let algorithm = *self.environment.registry.algorithm("onnx").at(element.at)?;
        let mut arguments = algorithm.arguments_in(self.folder);
        for (name, text) in
            properties(reader, "parameters")?.into_iter().filter(|(name, _)| !TUNING.contains(&&*name.value))
        {
            let known = PROPERTIES.iter().find(|(known, _)| *known == name.value);
            let (_, parameter) = known
                .ok_or_else(|| Error::unknown("parameter", &name.value, PROPERTIES.map(|(name, _)| name)))
                .at(name.at)?;
            arguments.set(parameter, &text.value).at(text.at)?;
        }
        set_steps(reader, &mut arguments)?;
        let (input_schema, (mut ports, mut inputs)) =
            (self.plan.schema(self.inlets[0].flow.stream).clone(), (Vec::new(), Vec::new()));
        for (name, list) in properties(offline, "input-map")? {
            for (column, _) in columns(list, &input_schema).at(list.at)? {
                ports.push(&*name.value);
                inputs.push(Expr::column(&input_schema, column));
            }
        }
        let ((schema, _), outputs) = (schema_of(element)?, properties(offline, "output-map")?);
        let is_blob = |field: &str| schema.position(field).is_some_and(|column| schema[column].ty == Type::Blob);
        let blobs: Vec<&str> =
            outputs.iter().filter(|(_, field)| is_blob(&field.value)).map(|(name, _)| &*name.value).collect();
        let lists = [("ports", ports), ("npy", blobs)]
            .into_iter()
            .try_for_each(|(name, list)| arguments.set(name, &list.join(",")));
        lists.and_then(|()| arguments.give("input", inputs)).at(offline.at)?;
        self.calculated(algorithm, arguments, outputs, "")
    }
}
