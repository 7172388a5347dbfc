//! A frame's objects are parallel arrays in its row. `objects` gives a row for each.

use millrace_core::data::array;
use millrace_core::ops::Unnest;
use millrace_core::registry::{Algorithm, Arguments, Kind, Parameter};
use millrace_core::{Expr, Field, Plan, Registry, Result, Stream, Type, Value, bail};

use crate::area::Detection;

pub const BOX: [&str; 4] = ["left", "top", "width", "height"];
const OTHER_ARRAYS: [&str; 10] = ["score", "class", "label", "track", "x", "y", "vx", "vy", "trail_x", "trail_y"];

pub const ALGORITHM: Algorithm = Algorithm {
    name: "objects",
    parameters: &[Parameter::optional("arrays", Kind::Expressions)],
    multiplies_rows: true,
    takes_changes: false,
    build,
};

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (schema, mut fields) = (plan.schema(input).clone(), plan.fields(input));
    let usual = BOX
        .iter()
        .chain(&OTHER_ARRAYS)
        .filter_map(|name| schema.position(name).filter(|&column| schema[column].ty.element().is_some()));
    let columns: Vec<usize> = usual.chain(named_arrays(arguments)?).collect();
    if columns.is_empty() {
        bail!("the stream has no arrays such as `left`, `top`, `width` and `height`; name others with `arrays`");
    }
    let rows = plan.add(Unnest { columns: columns.clone() }, &[input])?;
    columns
        .iter()
        .zip(schema.len()..)
        .for_each(|(&array, item)| fields[array].1 = Expr::column(plan.schema(rows), item));
    plan.project(rows, fields)
}

/// The columns of the parameter `arrays`.
pub fn named_arrays(arguments: &Arguments) -> Result<Vec<usize>> {
    match arguments.exprs("arrays").iter().map(|expr| expr.ty.element().and(expr.as_column())).collect() {
        Some(columns) => Ok(columns),
        None => bail!("`arrays` must name fields that are arrays"),
    }
}

/// Each box of four arrays of doubles. A null or missing item is NaN.
pub fn boxes(arrays: &[Value]) -> Vec<[f64; 4]> {
    let mut sides = [0, 1, 2, 3].map(|index| array::items(&Type::Double, arrays[index].bytes()));
    let count = array::words_and_flags(arrays[0].bytes()).0.len();
    (0..count)
        .map(|_| {
            sides
                .each_mut()
                .map(|side| side.next().filter(|item| !item.is_null()).map_or(f64::NAN, |item| item.double()))
        })
        .collect()
}

/// What a detector adds to a frame's row.
pub fn fields() -> Vec<Field> {
    let arrays = BOX.map(|name| (name, Type::Double)).into_iter().chain([
        ("score", Type::Double),
        ("class", Type::Int),
        ("label", Type::Text),
    ]);
    [Field::new("count", Type::Int)]
        .into_iter()
        .chain(arrays.map(|(name, ty)| Field::new(name, Type::array_of(ty))))
        .collect()
}

/// The values of the [`fields`].
pub fn cells(detections: &[Detection], label: impl Fn(usize) -> String) -> Vec<Value<'static>> {
    let each = |ty: Type, item: &dyn Fn(&Detection) -> Value<'static>| array::encode(&ty, detections.iter().map(item));
    let mut cells = vec![(detections.len() as i64).into()];
    cells.extend((0..4).map(|side| each(Type::Double, &|found| found.area.cornered()[side].into())));
    cells.push(each(Type::Double, &|found| found.score.into()));
    cells.push(each(Type::Int, &|found| (found.class as i64).into()));
    cells.push(each(Type::Text, &|found| label(found.class).into()));
    cells
}

/// The picture that `input` names, or the stream's only one.
pub fn picture_of(plan: &Plan, stream: Stream, arguments: &Arguments) -> Result<Expr> {
    let blobs: Vec<Expr> =
        plan.fields(stream).into_iter().map(|(_, expr)| expr).filter(|expr| expr.ty == Type::Blob).collect();
    match (arguments.expr("input"), &blobs[..]) {
        (Some(given), _) if given.ty != Type::Blob => {
            bail!("`input` must be an image, but this is of type {}", given.ty)
        }
        (Some(picture), _) | (None, [picture]) => Ok(picture.clone()),
        (None, _) => bail!("`input` is required, unless the stream has one image"),
    }
}

/// What `by` names, or else the field `camera` if there is one.
pub fn camera_of(plan: &Plan, stream: Stream, arguments: &Arguments) -> Vec<Expr> {
    match arguments.exprs("by") {
        [] => plan.field(stream, "camera").into_iter().collect(),
        given => given.to_vec(),
    }
}

/// The fields of `input`, and those that the operator of `output` has added after the fields of `between`.
pub fn with_added(plan: &mut Plan, input: Stream, between: Stream, output: Stream) -> Result<Stream> {
    let added = plan.fields(output).split_off(plan.schema(between).len());
    plan.extended(output, plan.schema(input).len(), None, added)
}
