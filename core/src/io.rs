//! What formats and connectors implement.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use millrace_kernels::Bits;

use crate::data::{Series, Step, Steps};
use crate::plan::Shape;
use crate::text::Spelling;
use crate::{Batch, Change, Column, Failures, Fault, Limits, Notes, Result, Schema};

/// A column that can have no bad value. It is read when its rows' turn comes, so that it is then in the cache.
pub struct Deferred {
    pub column: usize,
    pub read: Box<dyn FnOnce() -> Result<Column> + Send>,
}

/// Records in the order they were read.
#[derive(Default)]
pub struct Records {
    /// Its steps are not yet stamped, and hold only each record's [`position`](Self::position).
    pub batch: Batch,
    pub deferred: Vec<Deferred>,
    pub bad: Vec<BadRecord>,
    pub notes: Notes,
}

impl Records {
    pub fn new(columns: Vec<Column>, changes: Vec<Change>, positions: impl IntoIterator<Item = i64>) -> Self {
        let positions: Vec<i64> = positions.into_iter().collect();
        match positions.first() {
            Some(&first) if positions.array_windows().fold(true, |all, [a, b]| all & (a + 1 == *b)) => {
                Self::consecutive(columns, changes, first, positions.len())
            }
            _ => Self::at(columns, changes, positions.into_iter().map(|at| Step::sequence_of(at, false)).collect()),
        }
    }

    /// The `rows` records from the position `first` on.
    pub fn consecutive(columns: Vec<Column>, changes: Vec<Change>, first: i64, rows: usize) -> Self {
        Self::at(columns, changes, Step::sequences_from(first, rows))
    }

    fn at(columns: Vec<Column>, changes: Vec<Change>, positions: Series) -> Self {
        Self { batch: Batch::new(columns, changes, Steps::new(positions.clone(), positions)), ..Self::default() }
    }

    /// The line or row of a record, from 1.
    pub fn position(&self, row: usize) -> i64 {
        Step::number_of(self.batch.steps.sequences.get(row))
    }

    pub fn convert_deferred(&mut self) -> Result<()> {
        for deferred in self.deferred.drain(..) {
            self.batch.columns[deferred.column] = (deferred.read)()?;
        }
        Ok(())
    }

    /// Moves the rows that failed to [`bad`](Self::bad), each with its `text`. No column may still be deferred.
    pub fn set_aside(&mut self, failures: Failures, text: impl Fn(usize) -> Option<String>) {
        if !failures.is_empty() {
            self.keep(Bits::filled(self.batch.len(), true), failures, text);
        }
    }

    /// The same, and the rows that `kept` lacks were never records.
    pub fn keep(&mut self, mut kept: Bits, mut failures: Failures, text: impl Fn(usize) -> Option<String>) {
        failures.retain(|(row, _)| kept.get(*row as usize));
        failures.sort_by_key(|(row, _)| *row);
        failures.dedup_by_key(|(row, _)| *row);
        for (row, fault) in failures {
            kept.set(row as usize, false);
            self.bad.push(BadRecord { position: self.position(row as usize), fault, text: text(row as usize) });
        }
        self.batch = std::mem::take(&mut self.batch).keep(&kept);
    }
}

#[derive(Clone, Debug)]
pub struct BadRecord {
    pub position: i64,
    pub fault: Fault,
    pub text: Option<String>,
}

#[expect(clippy::large_enum_variant, reason = "it is returned and matched at once, never stored")]
pub enum Poll {
    Records(Records),
    /// Nothing came in a moment's wait.
    Pending,
    End,
}

pub trait Source: Send {
    /// Gives about `rows` records or fewer.
    fn poll(&mut self, rows: usize) -> Result<Poll>;

    /// What it has read but not yet given, when the run is interrupted.
    fn leftovers(&mut self) -> Result<Option<Records>> {
        Ok(None)
    }

    /// Whether its own times never go back, so that none of its records need be held for stragglers.
    fn is_in_order(&self) -> bool {
        false
    }

    /// About how many bytes have been read, and how many there are, if that is known.
    fn progress(&self) -> Option<(f64, f64)> {
        None
    }
}

pub trait Sink: Send {
    /// Takes one batch for each stream that the sink was given.
    fn write(&mut self, batches: &[Batch]) -> Result<()>;

    /// Called when the input pauses, and now and then, so that what is written so far can be seen.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) -> Result<()>;
}

/// Where bytes are read from or written to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    File(PathBuf),
    Standard,
    /// Only for writing.
    StandardError,
}

impl Place {
    /// `-` is standard input or output. A relative path starts from `folder`.
    pub fn new(path: &str, folder: &Path) -> Self {
        if path == "-" { Self::Standard } else { Self::File(folder.join(path)) }
    }
}

/// What a reader must make of its records.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub schema: Schema,
    /// Columns that nothing reads may be left null, if they cannot hold a bad value.
    pub needed: Vec<bool>,
    /// A column that the input may lack.
    pub generated: Option<usize>,
    /// Whether rows may start with ESP's opcode and flags.
    pub takes_opcodes: bool,
    /// The names of the columns of a file that has no header.
    pub columns: Option<Vec<String>>,
    /// The samples a second that the model takes the input to have.
    pub sample_rate: Option<f64>,
    pub spelling: Spelling,
    pub limits: Limits,
    /// The names that the input's other sources have given themselves.
    pub source_names: Arc<Mutex<Vec<String>>>,
}

/// What a writer is given.
#[derive(Clone, Default)]
pub struct Writing {
    pub streams: Vec<(String, Shape)>,
    /// A snapshot has rows, not changes.
    pub is_snapshot: bool,
    /// Its rows have no time on the clock.
    pub is_timeless: bool,
    /// Leave text as it is, even if a spreadsheet would run it.
    pub is_raw: bool,
    pub dispatch: crate::delivery::Dispatch,
}

/// What a connector's source is called in messages, and how fast it goes.
pub struct Opened {
    pub source: Box<dyn Source>,
    pub origin: Origin,
    /// Events a second.
    pub rate: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub name: Arc<str>,
    /// What a position counts: `line` or `row`.
    pub unit: &'static str,
}
