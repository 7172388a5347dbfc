//! `velocity`: vibration severity as ISO 10816 measures it, from acceleration.

use std::f64::consts::TAU;

use millrace_core::registry::{Algorithm, Arguments, Function};
use millrace_core::{Error, Expr, Fault, Plan, Registry, Result, Stream, Type, Value};
use millrace_kernels::signal::mean;

use crate::dsp::{Fourier, Taper};
use crate::signal::framing::{Analysis, Cell};
use crate::signal::{Signal, parameters};

/// Millimetres a second squared.
const STANDARD_GRAVITY: f64 = 9806.65;

/// Where zones B, C and D begin, in mm/s: the classes of ISO 10816-1, then the groups of ISO 10816-3.
const CLASSES: [(&str, [f64; 3]); 8] = [
    ("I", [0.71, 1.8, 4.5]),
    ("II", [1.12, 2.8, 7.1]),
    ("III", [1.8, 4.5, 11.2]),
    ("IV", [2.8, 7.1, 18.0]),
    ("large_rigid", [2.3, 4.5, 7.1]),
    ("large_flexible", [3.5, 7.1, 11.0]),
    ("medium_rigid", [1.4, 2.8, 4.5]),
    ("medium_flexible", [2.3, 4.5, 7.1]),
];

pub const ALGORITHM: Algorithm = Algorithm {
    name: "velocity",
    parameters: parameters!["size": Expression, "hop": Expression, "band": Expressions, "unit": Choice(&["g", "m/s2"]), "class": Expression],
    multiplies_rows: true,
    takes_changes: false,
    build,
};

pub fn zone_function() -> Function {
    let zone = |args: &[Value]| {
        let class = CLASSES.iter().find(|(name, _)| name.eq_ignore_ascii_case(args[1].text().trim()));
        let unknown = || {
            Fault::new(
                "bad setting",
                Error::unknown("class", &args[1].text().escape_debug().to_string(), CLASSES.map(|(name, _)| name)),
            )
        };
        let (limits, velocity) = (class.ok_or_else(unknown)?.1, args[0].double());
        Ok((!velocity.is_nan()).then(|| ["A", "B", "C", "D"][limits.partition_point(|&limit| limit < velocity)]).into())
    };
    Function { has_pattern: true, ..Function::new("iso10816_zone", &[Type::Double, Type::Text], Type::Text, zone) }
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, registry: &Registry) -> Result<Stream> {
    let unit = if arguments.text("unit") == Some("m/s2") { 1000.0 } else { STANDARD_GRAVITY };
    let class = arguments.expr("class").map(|class| ("zone".into(), class.clone()));
    let classed = crate::with_last(plan, input, class)?;
    let signal = Signal::new(plan, classed, arguments, &["size", "hop", "band"])?;
    let stream = signal.framed(plan, "velocity", &[("velocity_rms", Type::Double)], move |settings| {
        let framing @ (size, _) = settings.framing(settings.rate, 1)?;
        let (bins, mut fourier) = (settings.band([10.0, 1000.0], size)?, Fourier::new(Taper::HANN.periodic(size)));
        // Integrating a sine divides it by its angular frequency.
        let weights: Vec<f64> =
            bins.clone().map(|bin| (unit * size as f64 / (TAU * bin as f64 * settings.rate)).powi(2)).collect();
        Ok(Analysis::new(framing, move |frame, rows| {
            fourier.transform(frame.samples, mean(frame.samples));
            let powers = fourier.powers()[bins.clone()].iter().zip(&weights);
            rows.push(&[Cell::Number(powers.map(|(power, weight)| power * weight).sum::<f64>().sqrt())]);
            Ok(())
        }))
    })?;
    if arguments.expr("class").is_none() {
        return Ok(stream);
    }
    let class = arguments.expr("class").filter(|class| class.as_literal().is_some()).cloned();
    let args: Vec<Expr> =
        vec![plan.field(stream, "velocity_rms")?, class.map_or_else(|| plan.field(stream, "zone"), Ok)?];
    let zone = registry.call("iso10816_zone", args).map_err(|error| error.within("`class`"))?;
    plan.extended(stream, plan.schema(stream).len(), None, vec![("zone".into(), zone)])
}
