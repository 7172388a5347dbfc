//! What the engine takes in and reports.

use std::sync::Arc;

use crate::data::Series;
use crate::io::{BadRecord, Origin};
use crate::{Batch, Fault, Notes, Result, Stream};

/// Stamped events of one input.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub input: Stream,
    pub batch: Batch,
    pub origin: Origin,
    /// For each event, [`Step::sequence_of`](crate::data::Step::sequence_of) its line or row.
    pub positions: Series,
}

/// Events of any inputs, all later in step order than those of the round before.
#[derive(Clone, Debug, Default)]
pub struct Round {
    pub arrivals: Vec<Arrival>,
    /// `None` until the clock has started.
    pub horizon: Option<super::Horizon>,
    /// Records that never became events.
    pub rejects: Vec<Reject>,
    pub notes: Notes,
    /// Whether the input has paused, so that outputs should show what they have.
    pub is_idle: bool,
}

/// Cuts inputs into rounds.
pub trait Rounds: Send {
    /// `None` at the end of the input.
    fn next_round(&mut self) -> Result<Option<Round>>;

    /// Reads no more. What has been read still comes.
    fn stop(&mut self);

    /// From 0 to 1, if it is known.
    fn progress(&self) -> Option<f64>;

    /// Whether open batches are emitted when the input ends.
    fn releases_at_end(&self) -> bool {
        true
    }

    /// How late, in microseconds, the latest event was.
    fn worst_lateness(&self) -> i64 {
        0
    }
}

#[derive(Clone, Debug)]
pub struct Reject {
    pub fault: Fault,
    /// The window or statement that rejected it; `None` if it could not be read.
    pub stage: Option<Arc<str>>,
    /// The event that caused it; `None` for a timer.
    pub position: Option<(Origin, i64)>,
    /// The record's text, if it could not be read.
    pub record: Option<String>,
}

impl Reject {
    pub const LATE: &str = "late";

    pub fn unread(origin: &Origin, record: BadRecord) -> Self {
        Self {
            fault: record.fault,
            stage: None,
            position: Some((origin.clone(), record.position)),
            record: record.text,
        }
    }
}

impl std::fmt::Display for Reject {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Some((Origin { name, unit }, position)) = &self.position {
            write!(f, "{name}, {unit} {position}: ")?;
        }
        if let Some(stage) = &self.stage {
            write!(f, "in {stage}: ")?;
        }
        write!(f, "{}: {}", self.fault.reason, self.fault.detail)
    }
}

#[derive(Clone, Debug, Default)]
pub struct OperatorStats {
    pub name: String,
    /// The window or statement that it is part of.
    pub owner: Arc<str>,
    pub rows_in: u64,
    pub rows_out: u64,
    pub rejected: u64,
    pub notes: Notes,
    pub state_bytes: usize,
    pub open_matches: Option<usize>,
}
