//! Signal processing, vibration analysis and statistics, added through the registry.
//!
//! `dsp` is the mathematics, `signal` turns rows into unbroken runs of samples and back, and the other modules
//! each declare some algorithms.

mod baseline;
mod dsp;
mod filters;
mod signal;
mod spectra;
mod statistics;
mod transforms;
mod vibration;

use millrace_core::{Expr, Plan, Registry, Result, Stream, Type, bail};

pub fn register(registry: &mut Registry) {
    let algorithms = [
        &filters::ALGORITHMS[..],
        &spectra::ALGORITHMS,
        &transforms::ALGORITHMS,
        &statistics::ALGORITHMS,
        &vibration::ALGORITHMS,
        &[baseline::ALGORITHM],
    ];
    algorithms.concat().into_iter().for_each(|algorithm| registry.add_algorithm(algorithm));
    vibration::functions().into_iter().for_each(|function| registry.add_function(function));
}

/// `expr`, which the parameter `name` was given, as a double.
fn double(name: &str, expr: &Expr) -> Result<Expr> {
    if !expr.ty.widens_to(&Type::Double) {
        bail!("`{name}` must be a number, but this is of type {}", expr.ty);
    }
    expr.clone().to(&Type::Double)
}

/// Carries a value through an algorithm, as a last field. No column moves, so a field of its name gets another.
fn with_last(plan: &mut Plan, stream: Stream, last: Option<(String, Expr)>) -> Result<Stream> {
    let Some((name, expr)) = last else { return Ok(stream) };
    let mut fields = plan.fields(stream);
    fields.iter_mut().filter(|(other, _)| *other == name).for_each(|(other, _)| other.insert_str(0, "input_"));
    fields.push((name, expr));
    plan.project(stream, fields)
}
