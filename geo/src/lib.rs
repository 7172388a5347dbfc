//! Geofences, visits to them, and the quality of tracks, added through the registry.

mod fences;
mod functions;
mod locate;
mod positions;
mod shape;
mod space;
mod track;
mod visits;

pub fn register(registry: &mut millrace_core::Registry) {
    [locate::ALGORITHM, visits::ALGORITHM, track::ALGORITHM]
        .into_iter()
        .for_each(|algorithm| registry.add_algorithm(algorithm));
    functions::all().into_iter().for_each(|function| registry.add_function(function));
}
