//! Where events enter and leave a plan.

use super::{Plan, Stream};
use crate::registry::Arguments;
use crate::{Registry, Result};

/// A stream that events from outside can be sent to.
#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub stream: Stream,
    pub timing: Timing,
    /// A column that the engine fills, so files need not have it.
    pub generated: Option<usize>,
    /// The columns that say which row a change is to. Only a stream that has some takes ESP's own CSV.
    pub key: Vec<usize>,
    /// Whether it fills a table or the dimension of a join. Such an input is read first.
    pub is_lookup: bool,
    /// The samples a second that the model takes it to have.
    pub sample_rate: Option<f64>,
    pub connections: Vec<Connection>,
}

#[derive(Clone, Debug, Default)]
pub struct Timing {
    pub field: Option<usize>,
    /// In microseconds.
    pub lateness: Option<i64>,
}

/// A use of a connector from the registry.
#[derive(Clone, Debug)]
pub struct Connection {
    /// A source's own name, or that of the stream that a sink writes.
    pub name: String,
    pub connector: &'static str,
    pub arguments: Arguments,
    /// The connections that must have finished before this one starts.
    pub after: Vec<String>,
}

impl Plan {
    /// Sends `stream` to a sink.
    pub fn add_output(&mut self, stream: Stream, connection: Connection, registry: &Registry) -> Result<()> {
        let stream = (registry.connector(connection.connector)?.prepare_sink)(self, stream, &connection, registry)?;
        self.outputs.push((stream, connection));
        Ok(())
    }
}

/// A stream that users can ask for by name.
#[derive(Clone, Debug)]
pub struct Named {
    pub name: String,
    pub stream: Stream,
    pub contents: Contents,
    /// The changes that make its contents, which may be more than it passes on.
    pub held: Stream,
    /// Whether it is printed when no output is asked for.
    pub is_result: bool,
    /// Whether the order of the rows of one step is part of its meaning.
    pub is_ordered: bool,
    /// Whether its changes are logged.
    pub is_traced: bool,
}

/// What a snapshot of a stream holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// It has no keys, and so no contents.
    Unkeyed,
    /// It keeps nothing.
    Empty,
    Keyed {
        key: Vec<usize>,
        is_sorted: bool,
    },
}
