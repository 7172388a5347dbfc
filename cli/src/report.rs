//! The figures of a run, and its rejects.

use std::collections::BTreeMap;
use std::fmt;

use millrace_core::data::Steps;
use millrace_core::io::{Place, Sink, Writing};
use millrace_core::plan::{Changes, Shape};
use millrace_core::runtime::{OperatorStats, Reject};
use millrace_core::text::{SECOND, describe_duration};
use millrace_core::{Batch, Column, Notes, Registry, Result, Schema, Type, Value};
use serde_json::json;

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Events that entered the model. Records that could not be read are not among them.
    pub events_in: u64,
    pub events_out: u64,
    pub rejected: u64,
    pub reasons: BTreeMap<&'static str, u64>,
    pub notes: Notes,
    /// The files that were drawn.
    pub pictures: Vec<String>,
    /// What else the sinks have to say.
    pub remarks: std::collections::BTreeSet<String>,
    /// In microseconds.
    pub worst_lateness: i64,
    /// Without the wait for notifications at the end.
    pub seconds: f64,
    pub operators: Vec<OperatorStats>,
}

/// The most memory that the process has held, where the system tells.
fn peak_rss_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

impl Report {
    pub fn late(&self) -> u64 {
        self.reasons.get(Reject::LATE).copied().unwrap_or(0)
    }

    pub fn to_json(&self) -> serde_json::Value {
        let operator =
            |OperatorStats { name, rows_in, rows_out, rejected, state_bytes, open_matches, .. }: &OperatorStats| {
                let mut figures = json!({"name": name, "rows_in": rows_in, "rows_out": rows_out, "rejected": rejected, "state_bytes": state_bytes});
                open_matches.iter().for_each(|count| figures["open_matches"] = json!(count));
                figures
            };
        json!({
            "events_in": self.events_in,
            "events_out": self.events_out,
            "rejected": self.rejected,
            "late": self.late(),
            "reasons": self.reasons,
            "notes": self.notes.0,
            "seconds": self.seconds,
            "peak_rss_bytes": peak_rss_bytes(),
            "operators": self.operators.iter().map(operator).collect::<Vec<_>>(),
        })
    }
}

/// The summary.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (count, plural) = (indicatif::HumanCount, if self.events_in == 1 { "" } else { "s" });
        write!(
            f,
            "{} event{plural} in, {} out, {} rejected, in {:.2} s",
            count(self.events_in),
            count(self.events_out),
            count(self.rejected),
            self.seconds
        )?;
        self.reasons.iter().try_for_each(|(reason, times)| write!(f, "\n  {} {reason}", count(*times)))?;
        self.notes.0.iter().try_for_each(|(what, times)| write!(f, "\n{what}: {}", count(*times)))?;
        self.pictures.iter().try_for_each(|path| write!(f, "\nsaved {path}"))?;
        self.remarks.iter().try_for_each(|remark| write!(f, "\n{remark}"))?;
        if self.late() > 0 && self.worst_lateness > 0 {
            let whole_seconds = (self.worst_lateness as u64).div_ceil(SECOND as u64) as i64 * SECOND;
            write!(f, "\n--lateness '{}' would have kept the late events", describe_duration(whole_seconds))?;
        }
        Ok(())
    }
}

/// The file of `--rejects`.
pub struct RejectLog(Box<dyn Sink>);

fn reject_schema() -> Schema {
    let text = Type::Text;
    Schema::from([
        ("source", text.clone()),
        ("position", Type::Long),
        ("stage", text.clone()),
        ("reason", text.clone()),
        ("detail", text.clone()),
        ("record", text),
    ])
}

impl RejectLog {
    /// JSON lines, unless the suffix is of another format.
    pub fn create(place: &Place, registry: &Registry) -> Result<Self> {
        let streams = vec![("rejects".into(), Shape { schema: reject_schema(), changes: Changes::InsertOnly })];
        let format = registry.format(None, place).is_err().then_some("jsonl");
        millrace_connect::open_sink(
            place,
            format,
            &Writing { streams, is_snapshot: true, is_timeless: true, ..Writing::default() },
            registry,
        )
        .map(Self)
    }

    pub fn write(&mut self, rejects: &[Reject]) -> Result<()> {
        fn cells(Reject { fault, stage, position, record }: &Reject) -> [Value<'_>; 6] {
            let (source, position) = position.as_ref().map(|(origin, position)| (&*origin.name, *position)).unzip();
            [
                source.into(),
                position.into(),
                stage.as_deref().into(),
                fault.reason.into(),
                fault.detail.as_str().into(),
                record.as_deref().into(),
            ]
        }
        let rows: Vec<_> = rejects.iter().map(cells).collect();
        let columns = reject_schema()
            .types()
            .enumerate()
            .map(|(index, ty)| Column::from_values(ty, rows.iter().map(|row| row[index].borrowed())))
            .collect();
        self.0.write(&[Batch::new(columns, Vec::new(), Steps::new(vec![0; rows.len()], vec![0; rows.len()]))])?;
        self.0.flush()
    }

    pub fn close(&mut self) -> Result<()> {
        self.0.close()
    }
}
