//! millrace as a library: load a [`Model`], or build a [`Plan`](core::Plan), and run it.
//!
//! ```
//! use millrace::{Model, ModelOptions, RunOptions};
//!
//! let model = Model::load("../examples/trades/model.xml".as_ref(), &ModelOptions::default())?;
//! let folder = tempfile::tempdir()?;
//! let totals = folder.path().join("totals.csv");
//! let options = RunOptions { snapshot: vec![("BySecurity".into(), totals.display().to_string())], ..RunOptions::default() };
//! let report = millrace::Job::prepare(&model, &options)?.run(&mut ())?;
//! assert_eq!(report.rejected, 0);
//! assert!(std::fs::read_to_string(totals)?.starts_with("security,"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod inputs;
mod job;
mod mapping;
mod model;
mod options;
mod outputs;
mod report;
pub mod testing;
pub mod timing;

pub use job::{Job, Observer};
pub use millrace_connect as connect;
pub use millrace_core as core;
pub use millrace_lang as lang;
pub use model::Model;
pub use options::{ModelOptions, RunOptions};
pub use report::Report;

/// Everything that this build has.
pub fn registry() -> core::Registry {
    let mut registry = core::Registry::default();
    connect::register(&mut registry);
    millrace_analytics::register(&mut registry);
    millrace_geo::register(&mut registry);
    millrace_notify::register(&mut registry);
    millrace_vision::register(&mut registry);
    registry
}

/// Compiles the manual's Rust examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/architecture.md")]
struct Manual;
