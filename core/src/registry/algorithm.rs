use std::path::Path;

use super::{Arguments, Parameter, Registry};
use crate::plan::Changes;
use crate::{Expr, Plan, Result, Stream};

/// A table function of EPL, and an algorithm of ESP's calculate window. Each of its rows has
/// the fields of the input row that caused it, and then the algorithm's own.
#[derive(Clone, Copy)]
pub struct Algorithm {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    /// Whether one row can give several.
    pub multiplies_rows: bool,
    /// Whether its input may update and delete too.
    pub takes_changes: bool,
    pub build: fn(&mut Plan, Stream, &Arguments, &Registry) -> Result<Stream>,
}

impl Algorithm {
    pub fn arguments(&self) -> Arguments {
        self.arguments_in(Path::new(""))
    }

    /// Relative paths start from `folder`.
    pub fn arguments_in(&self, folder: &Path) -> Arguments {
        Arguments::new(self.parameters, folder)
    }

    pub fn apply(&self, plan: &mut Plan, input: Stream, arguments: &Arguments, registry: &Registry) -> Result<Stream> {
        plan.shape(input)
            .check_changes(if self.takes_changes { Changes::Unresolved } else { Changes::InsertOnly }, "it")
            .and_then(|()| arguments.check_complete())
            .and_then(|()| (self.build)(plan, input, arguments, registry))
            .map_err(|error| error.within(self.name))
    }
}

impl Registry {
    /// Adds an algorithm to a plan that is built in Rust. A list is an [`Expr::array`].
    pub fn apply<'a>(
        &self,
        algorithm: &str,
        plan: &mut Plan,
        input: Stream,
        given: impl IntoIterator<Item = (&'a str, Expr)>,
    ) -> Result<Stream> {
        let algorithm = self.algorithm(algorithm)?;
        let mut arguments = algorithm.arguments();
        given.into_iter().try_for_each(|(name, expr)| arguments.give(name, expr.items()))?;
        algorithm.apply(plan, input, &arguments, self)
    }
}
