//! The engine: batches, the typed [`Plan`], operators, and the [`Engine`] that runs them round by round.
//!
//! `docs/architecture.md` explains how the parts fit.

pub mod data;
pub mod delivery;
mod error;
pub mod expr;
pub mod io;
mod limits;
pub mod ops;
pub mod plan;
pub mod registry;
pub mod runtime;
pub mod sequencer;
pub mod state;
pub mod text;

pub use data::{Batch, Change, Column, Field, Flag, Op, Schema, Type, Value};
pub use error::{Error, Failures, Fault, Notes, Result, nearest};
pub use expr::Expr;
pub use limits::Limits;
pub use plan::{Plan, Stream};
pub use registry::Registry;
pub use runtime::Engine;
