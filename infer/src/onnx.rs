//! The little of ONNX's protobuf that is needed before a runtime sees a model. The numbers are those of `onnx.proto`.

use std::collections::{BTreeMap, HashSet};

const MODEL_VERSION: u64 = 1;
const MODEL_GRAPH: u64 = 7;
const MODEL_METADATA: u64 = 14;
const GRAPH_WEIGHT: u64 = 5;
const GRAPH_INPUT: u64 = 11;
const GRAPH_OUTPUT: u64 = 12;
const GRAPH_VALUE: u64 = 13;
const WEIGHT_NAME: u64 = 8;
/// From this version on, a weight need not be listed as an input.
const VERSION_WITH_CONSTANTS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Float = 1,
    Byte = 2,
    Int = 6,
    Long = 7,
    Double = 11,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// `None` for anything but a tensor of one of these types.
    pub element: Option<Element>,
    /// `None` for a dimension that is free.
    pub shape: Vec<Option<usize>>,
}

#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub metadata: BTreeMap<String, String>,
    /// Old files list their weights as inputs too, which keeps a runtime from folding them.
    pub(crate) lists_weights: bool,
}

struct Field<'a> {
    number: u64,
    value: u64,
    body: &'a [u8],
    whole: &'a [u8],
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..len)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7F)))
}

fn fields(mut bytes: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (start, key) = (bytes, take_varint(&mut bytes)?);
        let (value, len) = match key & 7 {
            0 => (take_varint(&mut bytes)?, 0),
            1 => (0, 8),
            2 => (0, usize::try_from(take_varint(&mut bytes)?).ok()?),
            5 => (0, 4),
            _ => return None,
        };
        let body = bytes.split_off(..len)?;
        fields.push(Field {
            number: Some(key >> 3).filter(|&number| number > 0)?,
            value,
            body,
            whole: &start[..start.len() - bytes.len()],
        });
    }
    Some(fields)
}

fn field(bytes: &[u8], number: u64) -> Option<Field<'_>> {
    fields(bytes)?.into_iter().find(|field| field.number == number)
}

fn text(bytes: &[u8], number: u64) -> Option<String> {
    Some(String::from_utf8_lossy(field(bytes, number)?.body).into_owned())
}

fn port(info: &[u8]) -> Option<Port> {
    let tensor = field(info, 2).and_then(|ty| field(ty.body, 1)).map_or(&[][..], |tensor| tensor.body);
    let code = field(tensor, 1).map_or(0, |code| code.value);
    let element = [Element::Float, Element::Byte, Element::Int, Element::Long, Element::Double]
        .into_iter()
        .find(|element| *element as u64 == code);
    let size = |dimension: Field| {
        Some(field(dimension.body, 1)?.value).filter(|size| (1..1 << 31).contains(size)).map(|size| size as usize)
    };
    let shape = fields(field(tensor, 2).map_or(&[], |shape| shape.body))?.into_iter().map(size).collect();
    Some(Port { name: text(info, 1)?, element, shape })
}

impl Signature {
    pub(crate) fn read(model: &[u8]) -> Option<Self> {
        let (graph, mut signature) = (fields(field(model, MODEL_GRAPH)?.body)?, Self::default());
        let of = |number: u64| graph.iter().filter(move |field| field.number == number).map(|field| field.body);
        let weights: HashSet<String> = of(GRAPH_WEIGHT).filter_map(|weight| text(weight, WEIGHT_NAME)).collect();
        signature.inputs = of(GRAPH_INPUT).map(port).collect::<Option<_>>()?;
        signature.outputs = of(GRAPH_OUTPUT).map(port).collect::<Option<_>>()?;
        signature.lists_weights = signature.inputs.extract_if(.., |input| weights.contains(&input.name)).count() > 0;
        let entries = fields(model)?.into_iter().filter(|field| field.number == MODEL_METADATA);
        signature.metadata = entries.filter_map(|entry| text(entry.body, 1).zip(text(entry.body, 2))).collect();
        (!signature.inputs.is_empty() && !signature.outputs.is_empty()).then_some(signature)
    }
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn number_field(number: u64, value: u64) -> Vec<u8> {
    [varint(number << 3), varint(value)].concat()
}

fn bytes_field(number: u64, body: &[u8]) -> Vec<u8> {
    [&varint(number << 3 | 2), &varint(body.len() as u64), body].concat()
}

/// With no `shape`, it leaves that to be worked out.
fn port_field(number: u64, port: &Port, shape: Option<&[Option<usize>]>) -> Option<Vec<u8>> {
    let dimension = |(index, size): (usize, &Option<usize>)| {
        bytes_field(
            1,
            &size.map_or_else(
                || bytes_field(2, format!("{}{index}", port.name).as_bytes()),
                |size| number_field(1, size as u64),
            ),
        )
    };
    let shape = shape.map(|shape| bytes_field(2, &shape.iter().enumerate().flat_map(dimension).collect::<Vec<u8>>()));
    let tensor = [number_field(1, port.element? as u64), shape.unwrap_or_default()].concat();
    Some(bytes_field(
        number,
        &[bytes_field(1, port.name.as_bytes()), bytes_field(2, &bytes_field(1, &tensor))].concat(),
    ))
}

/// The model with the inputs of `signature` alone, and with no other shape declared.
pub fn rewritten(model: &[u8], signature: &Signature) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    for part in fields(model)? {
        match part.number {
            MODEL_VERSION => out.extend(number_field(MODEL_VERSION, part.value.max(VERSION_WITH_CONSTANTS))),
            MODEL_GRAPH => {
                let kept = fields(part.body)?
                    .into_iter()
                    .filter(|field| ![GRAPH_INPUT, GRAPH_OUTPUT, GRAPH_VALUE].contains(&field.number));
                let inputs = signature.inputs.iter().map(|input| port_field(GRAPH_INPUT, input, Some(&input.shape)));
                let ports = inputs.chain(signature.outputs.iter().map(|output| port_field(GRAPH_OUTPUT, output, None)));
                let graph = [
                    kept.map(|field| field.whole).collect::<Vec<_>>().concat(),
                    ports.collect::<Option<Vec<_>>>()?.concat(),
                ];
                out.extend(bytes_field(MODEL_GRAPH, &graph.concat()));
            }
            _ => out.extend_from_slice(part.whole),
        }
    }
    Some(out)
}
