//! `detect`: the objects that a model finds in each frame.

use std::sync::Arc;

use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::{Error, Fault, Plan, Registry, Result, Stream, Value, bail};
use millrace_infer::{Model, Tensor};

use super::decode::{self, Decoder, Output};
use super::labels::Labels;
use super::prepare::{Layout, Preparation};
use crate::area::{Area, Detection, unsuppressed};
use crate::objects;

const DEFAULT_SIZE: usize = 640;
const MOST_OBJECTS: usize = 1000;

pub const ALGORITHM: Algorithm = Algorithm {
    name: "detect",
    parameters: super::parameters![
        "input": Expression, "decoder": Choice(&decode::NAMES), "labels": Text, "classes": Text, "min_score": Number, "max_overlap": Number,
    ],
    multiplies_rows: false,
    takes_changes: false,
    build,
};

struct Detector {
    preparation: Preparation,
    decoder: Decoder,
    labels: Labels,
    class_count: usize,
    /// `None` for all.
    wanted: Option<Vec<usize>>,
    min_score: f64,
    max_overlap: f64,
}

fn outputs_for(model: &mut Model, input: Tensor) -> Result<Vec<Output>, Fault> {
    Ok(super::run(model, vec![input])?.into_iter().map(|Tensor { shape, data }| (shape, data.into_floats())).collect())
}

fn shapes(outputs: &[Output]) -> String {
    outputs.iter().map(|(shape, _)| format!("{shape:?}")).collect::<Vec<_>>().join(", ")
}

impl Detector {
    fn detect(&self, model: &mut Model, picture: &[u8]) -> Result<Vec<Value<'static>>, Fault> {
        let (input, placement) = self.preparation.apply(picture)?;
        let outputs = outputs_for(model, input)?;
        if self
            .decoder
            .classes(&outputs, placement.input)
            .is_none_or(|classes| classes > 0 && classes < self.class_count)
        {
            return Err(Fault::new("model failed", format_args!("its outputs have become {}", shapes(&outputs))));
        }
        let mut found = self.decoder.decode(&outputs, placement.input, self.class_count, self.min_score as f32);
        found
            .retain(|one| one.area.is_sound() && self.wanted.as_ref().is_none_or(|wanted| wanted.contains(&one.class)));
        // FastestDet's own code neither clips its boxes nor tells classes apart in NMS.
        let is_usual = self.decoder != Decoder::FastestDet;
        let placed = |at: usize| {
            let Area { left, top, width, height } = placement.in_picture(found[at].area);
            let corners = [left, top, left + width, top + height];
            let clipped = |index: usize| {
                if is_usual { corners[index].clamp(0.0, placement.picture[index % 2] as f64) } else { corners[index] }
            };
            // A float's further digits are noise.
            let [left, top, width, height] =
                Area::between(std::array::from_fn(clipped)).cornered().map(|value| (value * 100.0).round() / 100.0);
            Detection {
                area: Area { left, top, width, height },
                score: (found[at].score * 1e5).round() / 1e5,
                ..found[at]
            }
        };
        let kept = unsuppressed(&found, self.max_overlap, is_usual, MOST_OBJECTS).into_iter().map(placed);
        Ok(objects::cells(&kept.filter(|one| one.area.is_sound()).collect::<Vec<_>>(), |class| self.labels.of(class)))
    }
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, registry: &Registry) -> Result<Stream> {
    if arguments.text("model") == Some("motion") {
        return crate::motion::build(plan, input, arguments, registry);
    }
    let (picture, mut file) = (objects::picture_of(plan, input, arguments)?, super::model_file(arguments)?);
    if file.signature.inputs.len() > 1 {
        bail!("a detector has one input, but this model has {}", file.signature.inputs.len());
    }
    // CenterFace's file declares a size that is of no use, and it runs at any.
    let channels: Vec<_> = file.signature.outputs.iter().map(|output| output.shape.get(1).copied().flatten()).collect();
    let layout =
        Layout::new(&mut file, 0, arguments, (channels != [1, 2, 2, 10].map(Some)).then_some([DEFAULT_SIZE; 2]))?;
    let (mut labels, mut model, (blank, size)) =
        (Labels::new(arguments, &file.signature)?, super::load(file, arguments)?, layout.blank());
    let outputs = outputs_for(&mut model, blank)
        .map_err(|fault| Error::from(fault.within(format_args!("the model fails on a picture of {size:?}"))))?;
    let decoder = arguments.text("decoder").map_or_else(|| Decoder::guess(&outputs, size), Decoder::named);
    let Some((decoder, class_count)) = decoder.and_then(|decoder| Some((decoder, decoder.classes(&outputs, size)?)))
    else {
        let known =
            arguments.text("decoder").map_or_else(|| format!("any of {}", decode::NAMES.join(", ")), String::from);
        bail!("the model's outputs, {}, are not those of {known}; `onnx` gives them as they are", shapes(&outputs))
    };
    // Masks and keypoints take channels too. Their models have a second output, or name their own classes.
    let may_be_fewer = outputs.len() > 1 || arguments.text("labels").is_none();
    match class_count {
        1.. if labels.0.len() > class_count || labels.0.len() < class_count && !may_be_fewer => {
            bail!("there are {} labels, but the model has {class_count} classes", labels.0.len())
        }
        _ if !labels.0.is_empty() => {}
        80 => labels = Labels::coco(),
        _ if decoder == Decoder::CenterFace => labels = Labels::listed("face"),
        _ => {}
    }
    let class_of = |name: &String| {
        labels
            .0
            .iter()
            .position(|label| label == name)
            .or(name.parse().ok().filter(|&class| class_count == 0 || class < class_count))
            .ok_or_else(|| Error::unknown("class", name, &labels.0))
    };
    let wanted = arguments
        .text("classes")
        .map(|list| Labels::listed(list).0.iter().map(class_of).collect::<Result<_>>())
        .transpose()?;
    if let Some(name) = ["min_score", "max_overlap"].into_iter().find(|name| arguments.number(name) > Some(1.0)) {
        bail!("`{name}` must be from 0 to 1");
    }
    let (min_score, max_overlap) = decoder.thresholds();
    let detector = Detector {
        preparation: Preparation::new(layout.clone(), decoder.style(), arguments)?,
        decoder,
        class_count: if labels.0.is_empty() { class_count } else { labels.0.len().min(class_count) },
        labels,
        wanted,
        min_score: arguments.number("min_score").unwrap_or(min_score),
        max_overlap: arguments.number("max_overlap").unwrap_or(max_overlap),
    };
    let description = format!(
        "as {} at {}",
        decoder.name(),
        layout.size.map_or("its own size".into(), |[width, height]| format!("{width}x{height}"))
    );
    super::add(
        plan,
        input,
        &[picture],
        model,
        objects::fields(),
        &description,
        Arc::new(move |model, row| detector.detect(model, row[0].bytes())),
    )
}
