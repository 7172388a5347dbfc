//! What the command line says about a model and a run.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use millrace_core::{Error, Limits, Result, text};

type Pair = (String, String);

#[derive(Args, Clone, Debug, Default)]
pub struct ModelOptions {
    /// Fill @TOKEN@ in the model
    #[arg(long, value_name = "TOKEN=VALUE", value_parser = pair)]
    pub set: Vec<Pair>,

    /// Raise a limit: record, model, block, nesting, expression or derivation
    #[arg(long, value_name = "NAME=SIZE", value_parser = limit)]
    pub limit: Vec<(String, usize)>,
}

impl ModelOptions {
    pub fn limits(&self) -> Result<Limits> {
        let mut limits = Limits::default();
        self.limit.iter().try_for_each(|(name, value)| limits.set(name, *value)).map(|()| limits)
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct RunOptions {
    /// Read a stream from a file, in place of its own sources; - is standard input
    #[arg(long, value_name = "STREAM=FILE", value_parser = pair, help_heading = "Input")]
    pub input: Vec<Pair>,

    /// Fill a field from the file's columns: accel.g=de, accel.machine="'m1'", r.values=[a,b]
    #[arg(long, value_name = "STREAM.FIELD=EXPR", value_parser = pair, help_heading = "Input")]
    pub map: Vec<Pair>,

    /// The format of a file whose suffix does not tell: csv, tsv, jsonl, arrow, parquet or wav
    #[arg(long, value_name = "STREAM=NAME", value_parser = pair, help_heading = "Input")]
    pub format: Vec<Pair>,

    /// Name the columns of a file that has no header
    #[arg(long, value_name = "STREAM=A,B,C", value_parser = pair, help_heading = "Input")]
    pub columns: Vec<Pair>,

    /// How the input spells times, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT", value_parser = date_format, help_heading = "Input")]
    pub date_format: Option<String>,

    /// Drive every input and the clock from one file of JSON lines
    #[arg(long, value_name = "FILE", conflicts_with_all = ["input", "map", "columns", "time", "lateness"], help_heading = "Input")]
    pub scenario: Option<String>,

    /// Write every change of a window, stream or named statement; - is standard output
    #[arg(long, value_name = "STREAM=FILE", value_parser = pair, help_heading = "Output")]
    pub output: Vec<Pair>,

    /// Write a window's or a table's contents at the end
    #[arg(long, value_name = "WINDOW=FILE", value_parser = pair, help_heading = "Output")]
    pub snapshot: Vec<Pair>,

    /// Leave text in CSV output as it is, even if a spreadsheet would run it as a formula
    #[arg(long, help_heading = "Output")]
    pub raw_csv: bool,

    /// Write each rejected record, with its source, position and reason
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub rejects: Option<String>,

    /// Write the run's figures as JSON
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub stats: Option<String>,

    /// Really send notifications, although --input replays a file
    #[arg(long, conflicts_with = "scenario", help_heading = "Output")]
    pub live: bool,

    /// How long to wait at the end for notifications that have not gone [default: 1 min]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration, help_heading = "Output")]
    pub drain: Option<i64>,

    /// The field that holds event time (a timestamp, or epoch milliseconds), or `arrival`
    #[arg(long, value_name = "FIELD", help_heading = "Time")]
    pub time: Option<String>,

    /// How late an event may be and still be put in order; `all` sorts a whole file [default: 1 min]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_lateness, help_heading = "Time")]
    pub lateness: Option<i64>,

    /// Run the model's pacing (`rate`) on a virtual clock
    #[arg(long, help_heading = "Time")]
    pub fast: bool,

    /// [default: one for each core]
    #[arg(long, value_name = "N", help_heading = "Resources")]
    pub threads: Option<NonZeroUsize>,

    /// The most events that a round takes from one input; results do not depend on it [default: 8192, or more for many filters]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 24), help_heading = "Resources")]
    pub batch_size: Option<u32>,

    /// Stop if state grows past this, such as 512MiB [default: half of the memory]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Resources")]
    pub memory: Option<usize>,

    #[arg(long, hide = true, value_name = "DIR", value_parser = |_: &str| unsupported::<PathBuf>("checkpoints"))]
    pub state: Option<PathBuf>,
}

fn unsupported<T>(feature: &str) -> Result<T> {
    Err(Error::new(format!("millrace does not support {feature}")))
}

fn pair(text: &str) -> Result<Pair> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(|| Error::new("expected a name, then `=`, then a value"))?;
    Ok((name.into(), value.into()))
}

fn limit(text: &str) -> Result<(String, usize)> {
    let (name, value) = pair(text)?;
    Limits::default().set(&name, 0)?;
    Ok((name, size(&value)?))
}

fn date_format(format: &str) -> Result<String> {
    text::check_date_format(format).map(|()| format.into())
}

/// Units are powers of 1,024, however they are spelled.
fn size(text: &str) -> Result<usize> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim().to_lowercase();
    let power =
        ["", "k", "m", "g", "t"].iter().position(|known| unit.trim_end_matches('b').trim_end_matches('i') == *known);
    let bytes = number.parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024_f64.powi(power as i32));
    bytes
        .filter(|&bytes| bytes >= 1.0)
        .map(|bytes| bytes as usize)
        .ok_or_else(|| Error::new("expected a size such as 500, 64MiB or 1.5GiB"))
}
