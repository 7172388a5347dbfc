//! The health of rotating machines.

mod bearing;
mod condition;
mod geometry;
mod velocity;

use millrace_core::registry::{Algorithm, Function};

pub const ALGORITHMS: [Algorithm; 3] = [condition::ALGORITHM, velocity::ALGORITHM, bearing::ALGORITHM];

pub fn functions() -> Vec<Function> {
    geometry::functions().into_iter().chain([velocity::zone_function()]).collect()
}
