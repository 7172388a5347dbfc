//! The operators. Each file has a [`Spec`](crate::plan::Spec) for the plan, and what runs it.

pub mod aggregate;
mod arrange;
mod boundaries;
mod counter;
mod derive;
mod filter;
pub mod join;
mod keep;
mod number;
pub mod pattern;
mod project;
mod recode;
mod source;
mod union;
mod unnest;
pub mod window;

pub use aggregate::Aggregate;
pub use arrange::Arrange;
pub use boundaries::{Boundaries, Boundary};
pub use counter::Counter;
pub use derive::Derive;
pub use filter::Filter;
pub use join::Join;
pub use keep::Keep;
pub use number::Number;
pub use project::Project;
pub use recode::Recode;
pub use source::Source;
pub use union::Union;
pub use unnest::Unnest;
pub use window::Window;

use crate::data::Steps;
use crate::{Change, Result, bail};

/// An operator that can make many rows from few hands them on once it has about this many.
const FLUSH_ROWS: usize = 32 * 1024;
/// So many rows are taken at a time where each gives a copy of a whole window.
const HEAVY_ROWS: usize = 32;

/// The change and the step of each output row of an operator that has timers.
#[derive(Default)]
struct Causes {
    changes: Vec<Change>,
    /// A row of the input batch, or past its end, one of `own`.
    rows: Vec<u32>,
    /// The time and sequence of steps that no input row has.
    own: (Vec<i64>, Vec<i64>),
}

impl Causes {
    /// Gives what stands for a step of the operator's own, such as a timer, beside the rows of `input`.
    #[inline]
    fn own_step(&mut self, input: &Steps, time: i64, sequence: i64) -> u32 {
        self.own.0.push(time);
        self.own.1.push(sequence);
        (input.len() + self.own.0.len() - 1) as u32
    }

    #[inline(always)]
    fn push(&mut self, change: Change, cause: u32) {
        self.changes.push(change);
        self.rows.push(cause);
    }

    fn reserve(&mut self, rows: usize) {
        self.changes.reserve(rows);
        self.rows.reserve(rows);
    }

    fn len(&self) -> usize {
        self.rows.len()
    }

    /// Makes a batch of `columns`, and starts afresh.
    fn take(&mut self, input: &Steps, columns: Vec<crate::Column>) -> crate::Batch {
        let Self { changes, rows, own } = std::mem::take(self);
        let steps = Steps::concat([input, &Steps::new(own.0, own.1)]).take(&rows);
        crate::Batch::new(columns, changes, steps)
    }
}

fn check_period(period: i64) -> Result<()> {
    if !(1..crate::text::MAX_TIME).contains(&period) {
        bail!("a period must be more than zero, and less than 36,000 years");
    }
    Ok(())
}
