//! The runtime that every build has: `rten`, on the CPU.

use std::sync::Arc;

use rten::{ModelOptions, NodeId, RunOptions, ThreadPool, Value};
use rten_tensor::prelude::*;

use crate::{Data, Element, ModelFile, Port, Result, Session, Signature, Tensor};

struct Builtin {
    model: rten::Model,
    inputs: Vec<NodeId>,
    outputs: Vec<NodeId>,
    threads: Arc<ThreadPool>,
}

pub fn load(file: &ModelFile, threads: usize) -> Result<Box<dyn Session>> {
    let mut options = ModelOptions::with_all_ops();
    options.prepack_weights(true);
    let model = file.rewritten().map_or_else(|| options.load_file(&file.path), |bytes| options.load(bytes));
    let model = model.map_err(|error| format!("{error}; a build with --features onnxruntime runs more models"))?;
    let ids = |ports: &[Port]| {
        ports.iter().map(|port| model.node_id(&port.name).map_err(|error| error.to_string())).collect::<Result<_>>()
    };
    let (inputs, outputs) = (ids(&file.signature.inputs)?, ids(&file.signature.outputs)?);
    Ok(Box::new(Builtin { model, inputs, outputs, threads: Arc::new(ThreadPool::with_num_threads(threads)) }))
}

/// `rten` holds every wide integer in 32 bits, and every float too.
fn value_of(Tensor { shape, data }: Tensor, port: &Port) -> Result<Value> {
    match port.element {
        Some(Element::Byte) => Value::from_shape(shape, data.into_integers(|byte| byte.clamp(0, 255) as u8))
            .map_err(|error| error.to_string()),
        Some(Element::Int | Element::Long) => {
            let narrowed: Option<Vec<i32>> = data.into_integers(|long| long.try_into().ok()).into_iter().collect();
            let too_wide = || format!("the built-in runtime holds `{}` in 32 bits, and this does not fit", port.name);
            Value::from_shape(shape, narrowed.ok_or_else(too_wide)?).map_err(|error| error.to_string())
        }
        _ => Value::from_shape(shape, data.into_floats()).map_err(|error| error.to_string()),
    }
}

fn tensor_of(value: Value) -> Result<Tensor> {
    fn widened<T: Copy + Into<i64>>(tensor: rten_tensor::Tensor<T>) -> Tensor {
        Tensor { shape: tensor.shape().into(), data: Data::Integers(tensor.iter().map(|&item| item.into()).collect()) }
    }
    Ok(match value {
        Value::FloatTensor(tensor) => Tensor { shape: tensor.shape().into(), data: Data::Floats(tensor.into_data()) },
        Value::Int32Tensor(tensor) => widened(tensor),
        Value::Int8Tensor(tensor) => widened(tensor),
        Value::UInt8Tensor(tensor) => widened(tensor),
        _ => return Err("an output is not a tensor of numbers".into()),
    })
}

impl Session for Builtin {
    fn run(&mut self, signature: &Signature, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let values = inputs.into_iter().zip(&signature.inputs).map(|(tensor, port)| value_of(tensor, port));
        let inputs =
            self.inputs.iter().zip(values).map(|(&id, value)| Ok((id, value?.into()))).collect::<Result<_>>()?;
        let options = RunOptions::default().with_thread_pool(Some(self.threads.clone()));
        self.model
            .run(inputs, &self.outputs, Some(options))
            .map_err(|error| error.to_string())?
            .into_iter()
            .map(tensor_of)
            .collect()
    }
}
