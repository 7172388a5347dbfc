//! `onnx`: any model, on numbers, arrays or pictures, with its outputs as they are.

use std::sync::Arc;

use millrace_core::data::array;
use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::{Error, Expr, Fault, Field, Plan, Registry, Result, Stream, Type, Value, bail};
use millrace_infer::{Data, Element, Model, ModelFile, Port, Tensor};

use super::prepare::{Fit, Layout, Preparation, Style};

pub const ALGORITHM: Algorithm = Algorithm {
    name: "onnx",
    parameters: super::parameters!["input": Expressions, "ports": List, "npy": List],
    multiplies_rows: false,
    takes_changes: false,
    build,
};

/// What fills one of the model's inputs: some of the row's values, by their places.
enum Feed {
    Picture(usize, Preparation),
    /// Each is an array.
    Numbers(Vec<usize>, Port),
}

fn is_whole(port: &Port) -> bool {
    matches!(port.element, Some(Element::Byte | Element::Int | Element::Long))
}

/// The last free dimension takes what the others leave, and any other is 1.
fn shape_for(port: &Port, count: usize) -> Result<Vec<usize>, Fault> {
    let mut shape: Vec<usize> = port.shape.iter().map(|size| size.unwrap_or(1)).collect();
    let fixed = shape.iter().fold(1_usize, |product, &size| product.saturating_mul(size));
    match port.shape.iter().rposition(Option::is_none) {
        _ if count == fixed => {}
        Some(free) if count > 0 && count.is_multiple_of(fixed) => shape[free] = count / fixed,
        _ => {
            return Err(Fault::new(
                "bad value",
                format_args!("`{}` takes {fixed} numbers, but this row has {count}", port.name),
            ));
        }
    }
    Ok(shape)
}

impl Feed {
    fn tensor(&self, row: &[Value]) -> Result<Tensor, Fault> {
        let (places, port) = match self {
            Self::Picture(place, preparation) => return Ok(preparation.apply(row[*place].bytes())?.0),
            Self::Numbers(places, port) => (places, port),
        };
        let items: Vec<Value> =
            places.iter().flat_map(|&place| array::items(&Type::Long, row[place].bytes())).collect();
        if items.iter().chain(places.iter().map(|&place| &row[place])).any(Value::is_null) {
            return Err(Fault::new("bad value", format_args!("`{}` cannot take a null", port.name)));
        }
        let data = match is_whole(port) {
            true => Data::Integers(items.iter().map(Value::word).collect()),
            false => Data::Floats(items.iter().map(|item| item.double() as f32).collect()),
        };
        Ok(Tensor { shape: shape_for(port, items.len())?, data })
    }
}

fn port_named(ports: &[Port], what: &str, name: &str) -> Result<usize> {
    ports
        .iter()
        .position(|port| port.name == name)
        .ok_or_else(|| Error::unknown(what, name, ports.iter().map(|port| &port.name)))
}

/// Makes each number among `exprs` an array of the type that its input takes.
fn feeds(file: &mut ModelFile, exprs: &mut [Expr], arguments: &Arguments) -> Result<Vec<Feed>> {
    let inputs = file.signature.inputs.clone();
    let owners: Vec<usize> = match arguments.list("ports") {
        [] if inputs.len() == 1 => vec![0; exprs.len()],
        [] => (0..inputs.len()).collect(),
        names => names.iter().map(|name| port_named(&inputs, "input", name)).collect::<Result<_>>()?,
    };
    if owners.len() != exprs.len() {
        bail!(
            "`input` has {} values for {} inputs; say with `ports` which input each is for",
            exprs.len(),
            owners.len()
        );
    }
    let feed = |(index, port): (usize, &Port)| match (0..owners.len())
        .filter(|&place| owners[place] == index)
        .collect::<Vec<_>>()
    {
        none if none.is_empty() => bail!("nothing fills the model's input `{}`", port.name),
        places if places.len() == 1 && exprs[places[0]].ty == Type::Blob => {
            let is_sized = port.shape.iter().skip(1).all(Option::is_some);
            let layout = Layout::new(file, index, arguments, is_sized.then_some([1; 2]))?;
            Ok(Feed::Picture(
                places[0],
                Preparation::new(layout, Style::new(Fit::Stretch, true, 1.0 / 255.0), arguments)?,
            ))
        }
        places => {
            for &place in &places {
                let expr = exprs[place].clone();
                let Some(ty) = Some(expr.ty.element().unwrap_or(&expr.ty))
                    .filter(|ty| ty.is_word())
                    .map(|_| if is_whole(port) { Type::Long } else { Type::Double })
                else {
                    bail!("`{}` takes one image, or numbers, but this is of type {}", port.name, expr.ty)
                };
                exprs[place] = if expr.ty.element().is_some() { expr } else { Expr::array(vec![expr])? }
                    .to(&Type::array_of(ty))?;
            }
            Ok(Feed::Numbers(places, port.clone()))
        }
    };
    inputs.iter().enumerate().map(feed).collect()
}

/// NumPy's file format, version 1.
fn npy(Tensor { shape, data }: &Tensor) -> Value<'static> {
    let (kind, bytes): (_, Vec<u8>) = match data {
        Data::Floats(floats) => ("<f4", floats.iter().flat_map(|float| float.to_le_bytes()).collect()),
        Data::Integers(integers) => ("<i8", integers.iter().flat_map(|integer| integer.to_le_bytes()).collect()),
    };
    let header = format!(
        "{{'descr': '{kind}', 'fortran_order': False, 'shape': ({})}}",
        shape.iter().map(|size| format!("{size},")).collect::<String>()
    );
    let padded = format!("{header:len$}\n", len = (header.len() + 11).next_multiple_of(64) - 11);
    [b"\x93NUMPY\x01\x00", &(padded.len() as u16).to_le_bytes()[..], padded.as_bytes(), &bytes].concat().into()
}

fn cell(tensor: &Tensor, ty: &Type) -> Value<'static> {
    match (&tensor.data, ty.element()) {
        (_, None) => npy(tensor),
        (Data::Integers(integers), Some(Type::Long)) => {
            array::encode(&Type::Long, integers.iter().map(|&integer| integer.into()))
        }
        (other, _) => array::of_doubles(&other.clone().into_floats().into_iter().map(f64::from).collect::<Vec<_>>()),
    }
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (mut exprs, mut file) = (arguments.exprs("input").to_vec(), super::model_file(arguments)?);
    if exprs.is_empty() {
        exprs.push(crate::objects::picture_of(plan, input, arguments)?);
    }
    let (feeds, outputs) = (feeds(&mut file, &mut exprs, arguments)?, &file.signature.outputs);
    let mut types: Vec<Type> =
        outputs.iter().map(|port| Type::array_of(if is_whole(port) { Type::Long } else { Type::Double })).collect();
    for name in arguments.list("npy") {
        types[port_named(outputs, "output", name)?] = Type::Blob;
    }
    let fields = outputs.iter().zip(&types).map(|(port, ty)| Field::new(&port.name, ty.clone())).collect();
    let scorer = move |model: &mut Model, row: &[Value]| {
        let outputs = super::run(model, feeds.iter().map(|feed| feed.tensor(row)).collect::<Result<_, _>>()?)?;
        Ok(outputs.iter().zip(&types).map(|(tensor, ty)| cell(tensor, ty)).collect())
    };
    super::add(plan, input, &exprs, super::load(file, arguments)?, fields, "as tensors", Arc::new(scorer))
}
