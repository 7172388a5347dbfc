//! Everything that a model can name. Each entry declares its parameters once, for every language and tool.

mod algorithm;
mod connector;
mod documents;
mod function;
mod maths;
mod parameters;
mod spellings;
mod strings;
mod windows;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use algorithm::Algorithm;
pub use connector::{Connector, Format, SinkResult};
pub use function::{Body, Function, Outcome};
pub use parameters::{Arguments, Kind, Parameter};

use crate::io::Place;
use crate::ops::aggregate::{self, AggregateFunction};
use crate::{Error, Expr, Plan, Result, Stream};

/// A stream, and the columns that tell its rows apart.
#[derive(Clone, Debug)]
pub struct KeyedStream {
    pub stream: Stream,
    pub key: Vec<usize>,
}

/// Each with its name.
pub type Inputs<'a> = &'a [(String, KeyedStream)];

/// An element of ESP's XML that is set up by its attributes.
#[derive(Clone, Copy)]
pub struct WindowKind {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    pub takes_several_inputs: bool,
    /// Its other changes are rejected, and its keys are unique only if its input's are.
    pub takes_only_inserts: bool,
    pub build: fn(&mut Plan, Inputs, &Arguments) -> Result<KeyedStream>,
}

#[derive(Clone)]
pub struct Registry {
    functions: BTreeMap<&'static str, Vec<Arc<Function>>>,
    aggregates: BTreeMap<&'static str, Arc<AggregateFunction>>,
    windows: BTreeMap<&'static str, WindowKind>,
    algorithms: BTreeMap<&'static str, Algorithm>,
    formats: BTreeMap<&'static str, Format>,
    connectors: BTreeMap<&'static str, Connector>,
}

/// Has the functions, aggregates and windows of this crate.
impl Default for Registry {
    fn default() -> Self {
        let (functions, aggregates, windows, algorithms, formats, connectors) = Default::default();
        let mut registry = Self { functions, aggregates, windows, algorithms, formats, connectors };
        let functions = [maths::functions(), strings::functions(), spellings::functions(), documents::functions()];
        functions.into_iter().flatten().for_each(|function| registry.add_function(function));
        aggregate::builtins().into_iter().for_each(|function| registry.add_aggregate(function));
        windows::KINDS.into_iter().for_each(|kind| registry.add_window(kind));
        registry
    }
}

fn find<'a, T>(entries: &'a BTreeMap<&'static str, T>, what: &str, name: &str) -> Result<&'a T> {
    entries.get(name).ok_or_else(|| Error::unknown(what, name, entries.keys()))
}

impl Registry {
    /// Adds an overload. The first whose parameters fit is called.
    pub fn add_function(&mut self, function: Function) {
        self.functions.entry(function.name).or_default().push(Arc::new(function));
    }

    pub fn add_aggregate(&mut self, function: AggregateFunction) {
        self.aggregates.insert(function.name, Arc::new(function));
    }

    pub fn add_window(&mut self, kind: WindowKind) {
        self.windows.insert(kind.name, kind);
    }

    pub fn add_algorithm(&mut self, algorithm: Algorithm) {
        self.algorithms.insert(algorithm.name, algorithm);
    }

    pub fn add_format(&mut self, format: Format) {
        self.formats.insert(format.name, format);
    }

    pub fn add_connector(&mut self, connector: Connector) {
        self.connectors.insert(connector.name, connector);
    }

    pub fn call(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        Expr::call(find(&self.functions, "function", name)?, args)
    }

    pub fn function_names(&self) -> impl Iterator<Item = &'static str> {
        self.functions.keys().copied()
    }

    pub fn aggregate(&self, name: &str) -> Result<Arc<AggregateFunction>> {
        find(&self.aggregates, "aggregate", name).cloned()
    }

    pub fn window(&self, name: &str) -> Result<&WindowKind> {
        find(&self.windows, "window", name)
    }

    pub fn window_names(&self) -> impl Iterator<Item = &'static str> {
        self.windows.keys().copied()
    }

    /// Letter case matters only between names that differ in nothing else.
    pub fn algorithm(&self, name: &str) -> Result<&Algorithm> {
        let alike = self.algorithms.values().find(|algorithm| algorithm.name.eq_ignore_ascii_case(name));
        find(&self.algorithms, "algorithm", name).or_else(|unknown| alike.ok_or(unknown))
    }

    pub fn connector(&self, name: &str) -> Result<&Connector> {
        find(&self.connectors, "connector", name)
    }

    /// The format that is `named`, or else the one for the file's suffix.
    pub fn format(&self, named: Option<&str>, place: &Place) -> Result<&Format> {
        let path: &Path = match (named, place) {
            (Some(name), _) => return find(&self.formats, "format", &name.to_lowercase()),
            (None, Place::File(path)) => path,
            (None, _) => return find(&self.formats, "format", "jsonl"),
        };
        let suffix = if path.is_dir() { Format::FOLDER.as_ref() } else { path.extension().unwrap_or_default() };
        let suffix = suffix.to_string_lossy().to_lowercase();
        self.formats.values().find(|format| format.suffixes.contains(&&*suffix)).ok_or_else(|| {
            let names = self.formats.keys().copied().collect::<Vec<_>>().join(", ");
            Error::new(format!(
                "{}: the suffix does not tell the format; name one of {names} with --format STREAM=NAME",
                path.display()
            ))
        })
    }
}
