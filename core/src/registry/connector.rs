use std::io::Write;

use super::{Arguments, Parameter, Registry};
use crate::io::{Opened, Place, Reading, Sink, Writing};
use crate::plan::Connection;
use crate::{Error, Plan, Result, Stream, bail};

pub type SinkResult = Result<Box<dyn Sink>>;
type Writer = fn(Box<dyn Write + Send>, &Writing) -> SinkResult;
type OpenSource = fn(&Arguments, Reading, &Registry) -> Result<Opened>;
type OpenSink = fn(&Arguments, Writing, &Registry) -> SinkResult;

#[derive(Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    pub suffixes: &'static [&'static str],
    pub read: fn(&Place, &Reading) -> Result<Opened>,
    pub write: Option<Writer>,
}

impl Format {
    /// Among the suffixes of the format that reads a folder.
    pub const FOLDER: &str = "/";

    pub fn writer(&self) -> Result<Writer> {
        self.write.ok_or_else(|| Error::new(format_args!("the format `{}` can only be read", self.name)))
    }
}

#[derive(Clone, Copy)]
pub struct Connector {
    pub name: &'static str,
    pub source_parameters: &'static [Parameter],
    pub source: Option<OpenSource>,
    pub sink_parameters: &'static [Parameter],
    pub sink: Option<OpenSink>,
    /// Runs when the model is loaded. It checks the sink, and gives the stream that the sink is to be sent.
    pub prepare_sink: fn(&mut Plan, Stream, &Connection, &Registry) -> Result<Stream>,
    /// Its sink is no place for a model's results, which are printed all the same.
    pub is_aside: bool,
    /// Its source gives events as they happen.
    pub is_live: fn(&Arguments) -> bool,
}

impl Connector {
    pub const NONE: Self = Self {
        name: "",
        source_parameters: &[],
        source: None,
        sink_parameters: &[],
        sink: None,
        prepare_sink: |_, stream, _, _| Ok(stream),
        is_aside: false,
        is_live: |_| false,
    };

    pub const fn source(name: &'static str, source_parameters: &'static [Parameter], source: OpenSource) -> Self {
        Self { name, source_parameters, source: Some(source), ..Self::NONE }
    }

    pub const fn sink(name: &'static str, sink_parameters: &'static [Parameter], sink: OpenSink) -> Self {
        Self { name, sink_parameters, sink: Some(sink), ..Self::NONE }
    }

    pub fn parameters(&self, is_source: bool) -> Result<&'static [Parameter]> {
        if is_source {
            self.source_opener().map(|_| self.source_parameters)
        } else {
            self.sink_opener().map(|_| self.sink_parameters)
        }
    }

    pub fn source_opener(&self) -> Result<OpenSource> {
        let Some(open) = self.source else { bail!("`{}` is only a sink", self.name) };
        Ok(open)
    }

    pub fn sink_opener(&self) -> Result<OpenSink> {
        let Some(open) = self.sink else { bail!("`{}` is only a source", self.name) };
        Ok(open)
    }
}
