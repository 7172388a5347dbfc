//! Types, values, columns and batches.

pub mod array;
pub mod arrow;
mod batch;
mod column;
pub mod order;
mod rows;
mod series;
mod steps;
mod types;
mod value;

pub use batch::{Batch, Change, Flag, Op};
pub use column::{Column, ColumnBuilder, Validity};
pub use rows::BatchBuilder;
pub use series::Series;
pub use steps::{Step, Steps};
pub use types::{Field, MONEY_SCALE, Schema, Type};
pub use value::Value;
