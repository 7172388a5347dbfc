//! File formats and connectors, added through the registry.

mod columnar;
mod csv;
mod file;
mod fs;
mod json;
mod lines;
mod names;
mod output;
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
            write: |out, writing| csv::write(out, writing, b','),
        },
        Format {
            name: "tsv",
            suffixes: &["tsv", "tab"],
            read: |place, reading| csv::read(place, reading, b'\t'),
            write: |out, writing| csv::write(out, writing, b'\t'),
        },
        Format { name: "jsonl", suffixes: &["jsonl", "ndjson"], read: json::read, write: json::write },
        Format {
            name: "arrow",
            suffixes: &["arrow", "arrows", "feather", "ipc"],
            read: columnar::read_arrow,
            write: columnar::write_arrow,
        },
        Format {
            name: "parquet",
            suffixes: &["parquet"],
            read: columnar::read_parquet,
            write: columnar::write_parquet,
        },
    ];
    formats.into_iter().for_each(|format| registry.add_format(format));
    registry.add_connector(file::CONNECTOR);
    registry.add_connector(fs::CONNECTOR);
}
