//! `classify`: what a model takes each picture for.

use std::sync::Arc;

use millrace_core::data::array;
use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::{Error, Fault, Field, Plan, Registry, Result, Stream, Type, Value, bail};
use millrace_infer::{Model, Tensor};

use super::labels::Labels;
use super::prepare::{Fit, Layout, Preparation, Style};

const IMAGENET: Style =
    Style { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], ..Style::new(Fit::Crop, true, 1.0 / 255.0) };

pub const ALGORITHM: Algorithm = Algorithm {
    name: "classify",
    parameters: super::parameters!["input": Expression, "labels": Text],
    multiplies_rows: false,
    takes_changes: false,
    build,
};

/// The first output, through a softmax unless it already sums to one.
fn probabilities(model: &mut Model, input: Tensor) -> Result<Vec<f64>, Fault> {
    let scores: Vec<f64> =
        super::run(model, vec![input])?.remove(0).data.into_floats().into_iter().map(f64::from).collect();
    if scores.iter().all(|&score| score >= 0.0) && (scores.iter().sum::<f64>() - 1.0).abs() < 1e-3 {
        return Ok(scores);
    }
    let greatest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.iter().map(|score| (score - greatest).exp()).sum();
    Ok(scores.iter().map(|score| (score - greatest).exp() / total).collect())
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (picture, mut file) = (crate::objects::picture_of(plan, input, arguments)?, super::model_file(arguments)?);
    let (layout, labels) =
        (Layout::new(&mut file, 0, arguments, Some([224; 2]))?, Labels::new(arguments, &file.signature)?);
    let is_of_ultralytics = file.signature.metadata.get("task").is_some_and(|task| task == "classify");
    let mut model = super::load(file, arguments)?;
    match probabilities(&mut model, layout.blank().0).map_err(Error::from)?.len() {
        ..2 => bail!("a classifier gives a score for each of two or more classes; `onnx` gives any output as it is"),
        count if ![0, count].contains(&labels.0.len()) => {
            bail!("there are {} labels, but the model has {count} classes", labels.0.len())
        }
        _ => {}
    }
    let preparation = Preparation::new(
        layout,
        if is_of_ultralytics { Style::new(Fit::Crop, true, 1.0 / 255.0) } else { IMAGENET },
        arguments,
    )?;
    let scorer = move |model: &mut Model, row: &[Value]| {
        let scores = probabilities(model, preparation.apply(row[0].bytes())?.0)?;
        let class = (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
        Ok(vec![
            labels.of(class).into(),
            (class as i64).into(),
            scores.get(class).copied().into(),
            array::of_doubles(&scores),
        ])
    };
    let fields = [
        ("label", Type::Text),
        ("class", Type::Int),
        ("score", Type::Double),
        ("scores", Type::array_of(Type::Double)),
    ];
    super::add(
        plan,
        input,
        &[picture],
        model,
        fields.map(|(name, ty)| Field::new(name, ty)).into(),
        "as a classifier",
        Arc::new(scorer),
    )
}
