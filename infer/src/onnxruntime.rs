//! ONNX Runtime, loaded at run time so that a board can use the build that fits its drivers.

use std::sync::LazyLock;

use ort::environment::Environment;
use ort::ep::{CUDA, TensorRT};
use ort::logging::LogLevel;
use ort::session::SessionInputValue;
use ort::value::{DynValue, PrimitiveTensorElementType};

use crate::{Data, Device, Element, ModelFile, Port, Result, Session, Signature, Tensor};

const LIBRARY_VARIABLE: &str = "ORT_DYLIB_PATH";

pub fn environment() -> Result<&'static Environment> {
    static ENVIRONMENT: LazyLock<Result<Environment>> = LazyLock::new(|| {
        let usual = || format!("{}onnxruntime{}", std::env::consts::DLL_PREFIX, std::env::consts::DLL_SUFFIX).into();
        let builder = ort::init_from(std::env::var_os(LIBRARY_VARIABLE).unwrap_or_else(usual));
        let builder = builder.map_err(|error| format!("{error} (set {LIBRARY_VARIABLE} to ONNX Runtime's library)"))?;
        let environment = builder.with_telemetry(false).build().map_err(|error| error.to_string())?;
        environment.set_log_level(LogLevel::Fatal);
        Ok(environment)
    });
    ENVIRONMENT.as_ref().map_err(Clone::clone)
}

pub fn load(file: &ModelFile, device: Device, threads: usize) -> Result<Box<dyn Session>> {
    // TF32 would move scores in their third digit. Without `error_on_failure` a missing GPU would go unnoticed.
    let cuda = |gpu| CUDA::default().with_device_id(gpu).with_tf32(false).build().error_on_failure();
    let providers = match device {
        Device::Cpu => Vec::new(),
        Device::Cuda(gpu) => vec![cuda(gpu)],
        Device::TensorRt(gpu) => vec![TensorRT::default().with_device_id(gpu).build().error_on_failure(), cuda(gpu)],
    };
    let environment = environment()?;
    let session = || -> ort::Result<_> {
        let builder = ort::session::Session::builder(environment)?.with_intra_threads(threads)?;
        // Idle threads would else spin between frames.
        let mut builder =
            builder.with_config_entry("session.force_spinning_stop", "1")?.with_execution_providers(providers)?;
        match file.rewritten() {
            Some(bytes) => builder.commit_from_memory(&bytes),
            None => builder.commit_from_file(&file.path),
        }
    };
    Ok(Box::new(session().map_err(|error| error.to_string().trim_end().to_owned())?))
}

fn value_of(Tensor { shape, data }: Tensor, port: &Port) -> ort::Result<SessionInputValue<'static>> {
    use ort::value::Tensor;
    Ok(match port.element {
        Some(Element::Byte) => Tensor::from_array((shape, data.into_integers(|byte| byte.clamp(0, 255) as u8)))?.into(),
        Some(Element::Int) => Tensor::from_array((shape, data.into_integers(|long| long as i32)))?.into(),
        Some(Element::Long) => Tensor::from_array((shape, data.into_integers(|long| long)))?.into(),
        Some(Element::Double) => {
            Tensor::from_array((shape, data.into_floats().into_iter().map(f64::from).collect::<Vec<_>>()))?.into()
        }
        _ => Tensor::from_array((shape, data.into_floats()))?.into(),
    })
}

fn tensor_of(value: &DynValue, port: &Port) -> ort::Result<Tensor> {
    fn copied<T: PrimitiveTensorElementType + Copy, U>(
        value: &DynValue,
        item: fn(T) -> U,
        data: fn(Vec<U>) -> Data,
    ) -> ort::Result<Tensor> {
        let (shape, items) = value.try_extract_tensor::<T>()?;
        Ok(Tensor {
            shape: shape.iter().map(|&size| size as usize).collect(),
            data: data(items.iter().copied().map(item).collect()),
        })
    }
    match port.element {
        Some(Element::Byte) => copied(value, |byte: u8| byte.into(), Data::Integers),
        Some(Element::Int) => copied(value, |int: i32| int.into(), Data::Integers),
        Some(Element::Long) => copied(value, |long: i64| long, Data::Integers),
        Some(Element::Double) => copied(value, |double: f64| double as f32, Data::Floats),
        _ => copied(value, |float: f32| float, Data::Floats),
    }
}

impl Session for ort::session::Session {
    fn run(&mut self, signature: &Signature, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let outputs = || -> ort::Result<Vec<Tensor>> {
            let named = inputs
                .into_iter()
                .zip(&signature.inputs)
                .map(|(tensor, port)| Ok((&*port.name, value_of(tensor, port)?)));
            let outputs = ort::session::Session::run(self, named.collect::<ort::Result<Vec<_>>>()?)?;
            signature.outputs.iter().map(|port| tensor_of(&outputs[&*port.name], port)).collect()
        };
        outputs().map_err(|error| error.to_string())
    }
}
