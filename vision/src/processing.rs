//! ESP's `ImageProcessing` algorithm, on the functions of pictures.

use millrace_core::registry::{Algorithm, Arguments, Kind, Parameter};
use millrace_core::{Expr, Plan, Registry, Result, Stream, Type, bail};

const FUNCTIONS: Kind = Kind::Built {
    built: &["resize", "crop", "rotate", "flip"],
    unbuilt: &["normalize", "threshold", "blur", "convert"],
};

/// SAS's tools write out every parameter, with zero for those that the function does not use.
macro_rules! parameters {
    ($($used:literal),*; $($unused:literal),*) => {
        &[
            Parameter::required("imageInput", Kind::Expression),
            Parameter::required("function", FUNCTIONS),
            Parameter::optional("outputEncoding", Kind::Choice(&["jpg", "png", "wide"])),
            $(Parameter::optional($used, Kind::Expression),)*
            $(Parameter::optional($unused, Kind::Ignored),)*
        ]
    };
}

pub const ALGORITHM: Algorithm = Algorithm {
    name: "ImageProcessing",
    parameters: parameters![
        "x", "y", "width", "height", "theta", "type", "preFlip";
        "alpha", "beta", "delta", "flag1", "flag2", "flag3", "flag4", "flag5", "maxValue", "minValue", "outputHeight", "outputWidth", "value"
    ],
    multiplies_rows: false,
    takes_changes: false,
    build,
};

/// By OpenCV's code. `None` for any other number.
fn flipped(image: &Expr, code: Option<&Expr>, registry: &Registry) -> Result<Option<Expr>> {
    let code = code.map(|code| code.clone().to(&Type::Long)?.constant()).transpose()?.flatten();
    let (function, argument) = match code.map(|code| code.word()) {
        Some(0) => ("flip", "vertical".into()),
        Some(1) => ("flip", "horizontal".into()),
        Some(-1) => ("rotate", 180.into()),
        _ => return Ok(None),
    };
    registry.call(function, vec![image.clone(), argument]).map(Some)
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, registry: &Registry) -> Result<Stream> {
    let image = arguments.expr("imageInput").expect("it is required");
    let image = flipped(image, arguments.expr("preFlip"), registry)?.unwrap_or_else(|| image.clone());
    let call = |function: &str, names: &[&str], ty: Type| {
        let given = |name: &&str| match arguments.expr(name) {
            Some(value) => value.clone().to(&ty),
            None => bail!("`{function}` needs `{name}`"),
        };
        registry.call(function, [Ok(image.clone())].into_iter().chain(names.iter().map(given)).collect::<Result<_>>()?)
    };
    let result = match arguments.text("function") {
        Some("resize") => call("resize", &["width", "height"], Type::Long)?,
        Some("crop") => call("crop", &["x", "y", "width", "height"], Type::Double)?,
        Some("rotate") => call("rotate", &["theta"], Type::Double)?,
        _ => flipped(&image, arguments.expr("type"), registry)?
            .map_or_else(|| bail!("`flip` needs a `type` of 0, 1 or -1"), Ok::<_, millrace_core::Error>)?,
    };
    let encoded = match arguments.text("outputEncoding") {
        Some("wide") => result,
        Some("png") => registry.call("png", vec![result])?,
        _ => registry.call("jpeg", vec![result])?,
    };
    plan.extended(input, plan.schema(input).len(), None, vec![("imageOutput".into(), encoded)])
}
