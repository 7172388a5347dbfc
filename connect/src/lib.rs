//! File formats and connectors, added through the registry.

mod ahead;
mod cells;
mod columnar;
mod csv;
mod file;
mod fs;
mod json;
mod lines;
mod names;
mod output;
mod places;
mod plot;
mod samples;
mod table;

pub use columnar::ArrowSource;
pub use json::Scenario;
use millrace_core::Registry;
use millrace_core::registry::Format;
pub use output::{create, open_sink};
pub use table::table;

pub fn register(registry: &mut Registry) {
    let formats = [
        Format {
            name: "csv",
            suffixes: &["csv"],
            read: |place, reading| csv::read(place, reading, b','),
            write: Some(|out, writing| csv::write(out, writing, b',')),
        },
        Format {
            name: "tsv",
            suffixes: &["tsv", "tab"],
            read: |place, reading| csv::read(place, reading, b'\t'),
            write: Some(|out, writing| csv::write(out, writing, b'\t')),
        },
        Format { name: "jsonl", suffixes: &["jsonl", "ndjson"], read: json::read, write: Some(json::write) },
        Format {
            name: "arrow",
            suffixes: &["arrow", "arrows", "feather", "ipc"],
            read: columnar::read_arrow,
            write: Some(columnar::write_arrow),
        },
        Format {
            name: "parquet",
            suffixes: &["parquet"],
            read: columnar::read_parquet,
            write: Some(columnar::write_parquet),
        },
        Format { name: "wav", suffixes: &["wav", "wave", "rf64"], read: samples::wav::read, write: None },
        Format { name: "geojson", suffixes: &["geojson"], read: places::geojson::read, write: None },
        Format { name: "kml", suffixes: &["kml", "kmz"], read: places::kml::read, write: None },
        Format { name: "gpx", suffixes: &["gpx"], read: places::gpx::read, write: None },
        Format { name: "nmea", suffixes: &["nmea", "nma"], read: places::nmea::read, write: None },
    ];
    formats.into_iter().for_each(|format| registry.add_format(format));
    plot::chart::functions().for_each(|function| registry.add_function(function));
    let connectors = [
        file::CONNECTOR,
        fs::CONNECTOR,
        plot::CONNECTOR,
        plot::map::CONNECTOR,
        samples::capture::CONNECTOR,
        samples::simulator::CONNECTOR,
    ];
    connectors.into_iter().for_each(|connector| registry.add_connector(connector));
}
