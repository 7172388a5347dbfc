//! Runs ONNX models: on a runtime in pure Rust, or with the feature `onnxruntime` on ONNX Runtime.

mod builtin;
mod onnx;
#[cfg(feature = "onnxruntime")]
mod onnxruntime;

use std::path::{Path, PathBuf};

pub use onnx::{Element, Port, Signature};

pub type Result<T> = std::result::Result<T, String>;

/// The most that protobuf allows.
const MAX_MODEL_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    Floats(Vec<f32>),
    Integers(Vec<i64>),
}

/// In C order. It is converted to the type that the model takes.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub data: Data,
}

impl Data {
    pub fn into_floats(self) -> Vec<f32> {
        match self {
            Self::Floats(floats) => floats,
            Self::Integers(integers) => integers.into_iter().map(|integer| integer as f32).collect(),
        }
    }

    fn into_integers<T>(self, narrowed: fn(i64) -> T) -> Vec<T> {
        match self {
            Self::Floats(floats) => floats.into_iter().map(|float| narrowed(float as i64)).collect(),
            Self::Integers(integers) => integers.into_iter().map(narrowed).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    /// With the number of the GPU.
    Cuda(i32),
    TensorRt(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    Builtin,
    OnnxRuntime,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// `None` for ONNX Runtime if it is there, and else the built-in one.
    pub runtime: Option<Runtime>,
    pub device: Device,
    /// Whether a lesser device will do.
    pub may_fall_back: bool,
    pub threads: usize,
}

trait Session: Send {
    fn run(&mut self, signature: &Signature, inputs: Vec<Tensor>) -> Result<Vec<Tensor>>;
}

/// A model that has been read, and whose inputs can still be given other shapes.
pub struct ModelFile {
    pub signature: Signature,
    path: PathBuf,
    bytes: Vec<u8>,
    is_reshaped: bool,
}

impl ModelFile {
    pub fn read(path: &Path) -> Result<Self> {
        let named = |problem: &dyn std::fmt::Display| format!("cannot read {}: {problem}", path.display());
        if !std::fs::metadata(path)
            .map(|file| file.is_file() && file.len() <= MAX_MODEL_BYTES)
            .map_err(|error| named(&error))?
        {
            return Err(named(&"a model is a file of at most 2 GiB"));
        }
        let bytes = std::fs::read(path).map_err(|error| named(&error))?;
        let signature = Signature::read(&bytes).ok_or_else(|| named(&"it is not an ONNX model"))?;
        Ok(Self { signature, path: path.into(), bytes, is_reshaped: false })
    }

    /// `None` leaves a dimension free. Some files fix sizes that their networks do not depend on.
    pub fn reshape(&mut self, input: usize, shape: Vec<Option<usize>>) {
        let port = &mut self.signature.inputs[input];
        self.is_reshaped |=
            port.shape.iter().zip(&shape).any(|(declared, wanted)| declared.is_some() && declared != wanted);
        port.shape = shape;
    }

    /// `None` if the file serves as it is, which lets a runtime find weights that lie beside it.
    fn rewritten(&self) -> Option<Vec<u8>> {
        (self.is_reshaped || self.signature.lists_weights)
            .then(|| onnx::rewritten(&self.bytes, &self.signature))
            .flatten()
    }

    fn session(&self, runtime: Runtime, device: Device, threads: usize) -> Result<Box<dyn Session>> {
        match (runtime, device) {
            (Runtime::Builtin, Device::Cpu) => builtin::load(self, threads),
            (Runtime::Builtin, _) => Err("the built-in runtime has only the CPU".into()),
            #[cfg(feature = "onnxruntime")]
            (Runtime::OnnxRuntime, _) => onnxruntime::load(self, device, threads),
            #[cfg(not(feature = "onnxruntime"))]
            (Runtime::OnnxRuntime, _) => {
                Err("this build has no ONNX Runtime; build with --features onnxruntime".into())
            }
        }
    }

    pub fn load(self, Options { runtime, device, may_fall_back, threads }: Options) -> Result<Model> {
        #[cfg(feature = "onnxruntime")]
        let has_library = runtime != Some(Runtime::Builtin) && onnxruntime::environment().is_ok();
        #[cfg(not(feature = "onnxruntime"))]
        let has_library = false;
        let mut devices = vec![device];
        if may_fall_back {
            devices.extend(if let Device::TensorRt(gpu) = device { Some(Device::Cuda(gpu)) } else { None });
            devices.extend((device != Device::Cpu).then_some(Device::Cpu));
        }
        let mut problem = String::new();
        for device in devices {
            let runtime = runtime.unwrap_or(if has_library || device != Device::Cpu {
                Runtime::OnnxRuntime
            } else {
                Runtime::Builtin
            });
            match self.session(runtime, device, threads) {
                Ok(session) => return Ok(Model { signature: self.signature, runtime, device, session }),
                Err(error) if device == Device::Cpu => problem = error,
                Err(error) => {
                    problem = format!("the GPU cannot be used: {error}; set `fallback` to true to allow the CPU")
                }
            }
        }
        Err(format!("cannot load {}: {problem}", self.path.display()))
    }
}

pub struct Model {
    pub signature: Signature,
    /// Those that are in use.
    pub runtime: Runtime,
    pub device: Device,
    session: Box<dyn Session>,
}

impl Model {
    /// Inputs and outputs are in the order of the [`signature`](Self::signature).
    pub fn run(&mut self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.session.run(&self.signature, inputs)
    }
}
