//! Frames, cameras, models that score them, and object tracking, added through the registry.

mod area;
mod codec;
mod draw;
mod edit;
mod frame;
mod functions;
mod motion;
mod objects;
mod processing;
mod save;
mod scoring;
mod sources;
mod track;

pub fn register(registry: &mut millrace_core::Registry) {
    let algorithms = [
        motion::ALGORITHM,
        objects::ALGORITHM,
        processing::ALGORITHM,
        scoring::classify::ALGORITHM,
        scoring::detect::ALGORITHM,
        scoring::tensors::ALGORITHM,
        track::ALGORITHM,
    ];
    algorithms.into_iter().for_each(|algorithm| registry.add_algorithm(algorithm));
    functions::all().into_iter().for_each(|function| registry.add_function(function));
    sources::FORMATS.into_iter().for_each(|format| registry.add_format(format));
    [sources::VIDEO, sources::VIDEOCAP, save::CONNECTOR]
        .into_iter()
        .for_each(|connector| registry.add_connector(connector));
}
