//! ESP's `fs` connector.

use millrace_core::io::{Opened, Poll, Reading, Source, Writing};
use millrace_core::registry::{Arguments, Connector, Kind, Parameter, SinkResult};
use millrace_core::{Flag, Registry, Result};

use crate::csv::{Esp, EspHeader, read_esp, write_esp};
use crate::file::{place, rate};
use crate::lines::origin;

const NAME: Parameter = Parameter::required("fsname", Kind::Path);
const TYPE: Parameter = Parameter::required(
    "fstype",
    Kind::Built { built: &["csv"], unbuilt: &["xml", "json", "binary", "syslog", "hdat", "cef"] },
);
const DATE_FORMAT: Parameter = Parameter::optional("dateformat", Kind::DateFormat);
const SEPARATOR: Parameter = Parameter::optional("csvfielddelimiter", Kind::Separator);

pub const CONNECTOR: Connector = Connector {
    name: "fs",
    source_parameters: &[
        NAME,
        TYPE,
        DATE_FORMAT,
        SEPARATOR,
        Parameter::optional("header", Kind::Count),
        Parameter::optional("rate", Kind::Number),
        Parameter::optional("repeatcount", Kind::Count),
        Parameter::optional("maxevents", Kind::Count),
        Parameter::optional("addcsvopcode", Kind::Bool),
        Parameter::optional("addcsvflags", Kind::Choice(&["normal", "partialupdate"])),
        Parameter::optional("publishwithupsert", Kind::Bool),
        Parameter::optional("noautogenfield", Kind::Bool),
        Parameter::optional("growinginputfile", Kind::Bool),
        Parameter::optional("blocksize", Kind::Ignored),
        Parameter::optional("transactional", Kind::Ignored),
        Parameter::optional("ignorecsvparseerrors", Kind::Ignored),
        Parameter::optional("prebuffer", Kind::Ignored),
        Parameter::optional("snapshot", Kind::Ignored),
        Parameter::optional("configfilesection", Kind::Unsupported),
    ],
    source: Some(source),
    sink_parameters: &[
        NAME,
        TYPE,
        DATE_FORMAT,
        SEPARATOR,
        Parameter::optional("header", Kind::Choice(&["true", "false", "full"])),
        // A subscriber starts with the model, when every window is empty.
        Parameter::optional("snapshot", Kind::Ignored),
        Parameter::optional("blocksize", Kind::Ignored),
        Parameter::optional("transactional", Kind::Ignored),
        Parameter::optional("unbufferedoutputstreams", Kind::Ignored),
        Parameter::optional("collapse", Kind::Unsupported),
        Parameter::optional("rmretdel", Kind::Unsupported),
        Parameter::optional("periodicity", Kind::Unsupported),
        Parameter::optional("maxfilesize", Kind::Unsupported),
        Parameter::optional("doubleprecision", Kind::Unsupported),
        Parameter::optional("configfilesection", Kind::Unsupported),
    ],
    sink: Some(sink),
    ..Connector::NONE
};

fn separator(arguments: &Arguments) -> u8 {
    arguments.whole("csvfielddelimiter").map_or(b',', |separator| separator as u8)
}

/// Reads a file several times over, and stops after so many events.
struct Replay {
    open: Box<dyn Fn() -> Result<Box<dyn Source>> + Send>,
    pass: Box<dyn Source>,
    passes_left: i64,
    has_given: bool,
    events_left: usize,
}

impl Source for Replay {
    fn poll(&mut self, rows: usize) -> Result<Poll> {
        if self.events_left == 0 {
            return Ok(Poll::End);
        }
        match self.pass.poll(rows)? {
            Poll::End if self.passes_left > 0 && self.has_given => {
                (self.pass, self.passes_left) = ((self.open)()?, self.passes_left - 1);
                Ok(Poll::Records(Default::default()))
            }
            Poll::Records(mut records) => {
                if records.batch.len() >= self.events_left {
                    records.batch = records.batch.slice(0, self.events_left);
                    let last = records.position(self.events_left - 1);
                    records.bad.retain(|bad| bad.position < last);
                }
                self.events_left -= records.batch.len();
                self.has_given |= !records.batch.is_empty();
                Ok(Poll::Records(records))
            }
            other => Ok(other),
        }
    }

    fn progress(&self) -> Option<(f64, f64)> {
        self.pass.progress()
    }
}

fn source(arguments: &Arguments, mut reading: Reading, _: &Registry) -> Result<Opened> {
    let esp = Esp {
        separator: separator(arguments),
        skipped_lines: arguments.whole("header").unwrap_or(0),
        has_opcode: !arguments.is_true("addcsvopcode"),
        flag: arguments.text("addcsvflags").map(|flag| if flag == "normal" { Flag::Normal } else { Flag::Partial }),
        inserts_are_upserts: arguments.is_true("publishwithupsert"),
        has_generated_field: !arguments.is_true("noautogenfield"),
    };
    reading.spelling.date_format =
        reading.spelling.date_format.or_else(|| arguments.text("dateformat").map(String::from));
    let (place, is_followed) = (place(arguments).clone(), arguments.is_true("growinginputfile"));
    let (origin, open) = (origin(&place, "line"), move || read_esp(&place, &reading, &esp, is_followed));
    let events_left =
        arguments.whole("maxevents").filter(|&limit| limit > 0).map_or(usize::MAX, |limit| limit as usize);
    let replay = Replay {
        pass: open()?,
        open: Box::new(open),
        passes_left: arguments.whole("repeatcount").unwrap_or(0),
        has_given: false,
        events_left,
    };
    Ok(Opened { source: Box::new(replay), origin, rate: rate(arguments) })
}

fn sink(arguments: &Arguments, mut writing: Writing, _: &Registry) -> SinkResult {
    let header = match arguments.text("header") {
        Some("true") => EspHeader::Fields,
        Some("full") => EspHeader::Full,
        _ => EspHeader::None,
    };
    let (schema, date_format) = (writing.streams.remove(0).1.schema, arguments.text("dateformat").map(String::from));
    write_esp(crate::create(place(arguments))?, schema, separator(arguments), header, date_format)
}
