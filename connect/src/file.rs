//! The `file` connector: any format, in a file or on standard input or output.

use millrace_core::io::{Opened, Place, Reading, Writing};
use millrace_core::registry::{Arguments, Connector, Kind, Parameter, SinkResult};
use millrace_core::{Registry, Result};

pub const CONNECTOR: Connector = Connector {
    name: "file",
    source_parameters: &[
        Parameter::required("path", Kind::Path),
        Parameter::optional("format", Kind::Text),
        Parameter::optional("columns", Kind::List),
        Parameter::optional("date_format", Kind::DateFormat),
        Parameter::optional("rate", Kind::Number),
    ],
    source: Some(source),
    sink_parameters: &[Parameter::required("path", Kind::Path), Parameter::optional("format", Kind::Text)],
    sink: Some(sink),
    ..Connector::NONE
};

pub fn place(arguments: &Arguments) -> &Place {
    arguments.place().expect("the path is required")
}

/// Zero stands for no pace at all.
pub fn rate(arguments: &Arguments) -> Option<f64> {
    arguments.number("rate").filter(|&rate| rate > 0.0)
}

fn source(arguments: &Arguments, mut reading: Reading, registry: &Registry) -> Result<Opened> {
    reading.columns =
        reading.columns.or_else(|| Some(arguments.list("columns").to_vec()).filter(|names| !names.is_empty()));
    reading.spelling.date_format =
        reading.spelling.date_format.or_else(|| arguments.text("date_format").map(String::from));
    let opened = (registry.format(arguments.text("format"), place(arguments))?.read)(place(arguments), &reading)?;
    Ok(Opened { rate: rate(arguments), ..opened })
}

fn sink(arguments: &Arguments, writing: Writing, registry: &Registry) -> SinkResult {
    crate::open_sink(place(arguments), arguments.text("format"), &writing, registry)
}
