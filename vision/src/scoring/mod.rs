//! Table functions that run an ONNX model on each row.

pub mod classify;
mod decode;
pub mod detect;
mod labels;
mod prepare;
pub mod tensors;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use millrace_core::plan::{Changes, Demand, Shape, Spec};
use millrace_core::registry::Arguments;
use millrace_core::runtime::{Context, Operator};
use millrace_core::{Batch, Error, Expr, Fault, Field, Plan, Result, Stream, Value, bail};
use millrace_infer::{Device, Model, ModelFile, Options, Runtime, Tensor};

/// A function's own parameters, and those that say how to load a model and how to give it a picture.
macro_rules! parameters {
    ($($name:literal: $kind:expr),* $(,)?) => {{
        use millrace_core::registry::{Kind::*, Parameter};
        &[
            Parameter::required("model", Text),
            $(Parameter::optional($name, $kind),)*
            Parameter::optional("size", List),
            Parameter::optional("fit", Choice(&["stretch", "letterbox", "crop"])),
            Parameter::optional("channels", Choice(&["rgb", "bgr"])),
            Parameter::optional("scale", Number),
            Parameter::optional("mean", List),
            Parameter::optional("std", List),
            Parameter::optional("device", Choice(&["cpu", "cuda", "tensorrt"])),
            Parameter::optional("gpu", Count),
            Parameter::optional("fallback", Bool),
            Parameter::optional("runtime", Choice(&["builtin", "onnxruntime"])),
        ]
    }};
}
use parameters;

/// From the model's folder, or else from the current one, where a path from the command line starts.
fn located(arguments: &Arguments, path: &str) -> PathBuf {
    let (beside, here) = (arguments.folder().join(path), PathBuf::from(path));
    if beside.exists() || !here.exists() { beside } else { here }
}

fn model_file(arguments: &Arguments) -> Result<ModelFile> {
    let file =
        ModelFile::read(&located(arguments, arguments.text("model").expect("it is required"))).map_err(Error::new)?;
    if let Some(port) = file.signature.inputs.iter().chain(&file.signature.outputs).find(|port| port.element.is_none())
    {
        bail!("the model's `{}` must be a tensor of float, double, uint8, int32 or int64", port.name);
    }
    Ok(file)
}

fn load(file: ModelFile, arguments: &Arguments) -> Result<Model> {
    let gpu = i32::try_from(arguments.whole("gpu").unwrap_or(0)).map_err(Error::new)?;
    let device = match arguments.text("device") {
        Some("cuda") => Device::Cuda(gpu),
        Some("tensorrt") => Device::TensorRt(gpu),
        _ => Device::Cpu,
    };
    let runtime =
        arguments.text("runtime").map(|name| if name == "builtin" { Runtime::Builtin } else { Runtime::OnnxRuntime });
    file.load(Options {
        runtime,
        device,
        may_fall_back: arguments.is_true("fallback"),
        threads: rayon::current_num_threads(),
    })
    .map_err(Error::new)
}

fn run(model: &mut Model, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Fault> {
    model.run(inputs).map_err(|error| Fault::new("model failed", error))
}

type Scorer = dyn Fn(&mut Model, &[Value]) -> Result<Vec<Value<'static>>, Fault> + Send + Sync;

/// Adds fields that a model works out from some columns of each row.
#[derive(Clone)]
struct Score {
    model: Arc<Mutex<Model>>,
    scorer: Arc<Scorer>,
    columns: Vec<usize>,
    fields: Vec<Field>,
    description: String,
    /// What the summary counts rows as.
    note: &'static str,
}

/// `description` is for `explain`.
fn add(
    plan: &mut Plan,
    input: Stream,
    exprs: &[Expr],
    model: Model,
    fields: Vec<Field>,
    description: &str,
    scorer: Arc<Scorer>,
) -> Result<Stream> {
    let note = match (model.runtime, model.device) {
        (Runtime::Builtin, _) => "rows scored on the CPU by the built-in runtime",
        (_, Device::Cpu) => "rows scored on the CPU by ONNX Runtime",
        (_, Device::Cuda(_)) => "rows scored with CUDA by ONNX Runtime",
        (_, Device::TensorRt(_)) => "rows scored with TensorRT by ONNX Runtime",
    };
    let ((stream, columns), description) =
        (plan.columns_for(input, exprs)?, format!("{description}, {}", note.trim_start_matches("rows scored ")));
    let output =
        plan.add(Score { model: Arc::new(model.into()), scorer, columns, fields, description, note }, &[stream])?;
    crate::objects::with_added(plan, input, stream, output)
}

impl Spec for Score {
    fn kind(&self) -> &'static str {
        "score"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        Ok(Shape { schema: inputs[0].schema.with(self.fields.clone()), changes: Changes::InsertOnly })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(inputs[0].schema.len()).with_columns(&self.columns)]
    }

    fn build(&self, _: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        Box::new(self.clone())
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        format!("{} {}", inputs[0].names(&self.columns), self.description)
    }
}

impl Operator for Score {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        context.note(self.note, batch.len() as u64);
        context.emit_extended(batch, &self.fields, |batch, row| {
            let values: Vec<Value> = self.columns.iter().map(|&column| batch.columns[column].value(row)).collect();
            (self.scorer)(&mut self.model.lock().unwrap_or_else(PoisonError::into_inner), &values)
        })
    }
}
