//! Table functions in `from`, as in `condition(accel, input=g, by=machine)`.

use millrace_core::expr::Comparison;
use millrace_core::registry::Algorithm;
use millrace_core::{Expr, Stream};

use super::Module;
use super::ast::{Form, FromItem, Name, Node};
use super::scope::{Placement, Scope};
use crate::lexer::Kind;
use crate::text::{At, Parsed, error_at};

/// The stream or call that a node names, with its arguments.
fn called(node: &Node) -> Option<(&String, &[Node])> {
    match &node.form {
        Form::Name(name) | Form::Call { name, .. } => Some((name, &node.args)),
        _ => None,
    }
}

impl Module<'_> {
    /// The rows of a stream in `from`, and whether it is a table. A table function uses up the item's filters.
    pub(super) fn rows_of(&mut self, item: &mut FromItem) -> Parsed<(Stream, bool)> {
        let rows = match (&item.pattern, self.algorithm(&item.stream, &item.filters)?) {
            (Some(pattern), _) => (self.pattern(pattern)?, false),
            (_, Some(algorithm)) => (self.apply(algorithm, item.stream.at, &std::mem::take(&mut item.filters))?, false),
            _ => self.streams.read(&item.stream)?,
        };
        match item.recognize.take() {
            Some(clause) if !rows.1 => Ok((self.recognized(rows.0, item, &clause)?, false)),
            _ => Ok(rows),
        }
    }

    /// `None` if the name stands for a stream, declared or not.
    fn algorithm(&self, name: &Name, args: &[Node]) -> Parsed<Option<Algorithm>> {
        let reads_stream = args.first().and_then(called).is_some_and(|(first, _)| self.streams.contains(first));
        match self.environment.registry.algorithm(&name.text) {
            _ if self.streams.contains(&name.text) || args.is_empty() => Ok(None),
            Ok(algorithm) => Ok(Some(*algorithm)),
            Err(unknown) if reads_stream => Err(unknown).at(name.at),
            Err(_) => Ok(None),
        }
    }

    /// The stream, or the rows of the call, that an argument names.
    fn argument_stream(&mut self, node: &Node, takes_table: bool) -> Parsed<Stream> {
        let Some((name, inner)) = called(node) else { return Err(error_at(node.at, "expected the name of a stream")) };
        let name = Name { kind: Kind::Word, text: name.clone(), at: node.at };
        let mut stream = match (self.algorithm(&name, inner)?, self.streams.read(&name)) {
            (Some(nested), _) => return self.apply(nested, name.at, inner),
            (None, Ok((_, true))) if !takes_table => {
                return Err(error_at(name.at, "a table is read by joining a stream to it"));
            }
            (None, read) => read?.0,
        };
        for filter in inner {
            let condition = self.over(stream, &name.text, filter)?;
            stream = self.plan.filter(stream, condition).at(filter.at)?;
        }
        Ok(stream)
    }

    /// An expression over the fields of one stream.
    pub(super) fn over(&self, stream: Stream, name: &str, node: &Node) -> Parsed<Expr> {
        let mut scope = Scope::new(self.environment.registry, &self.declarations, self.environment.limits.expression);
        scope.add_side(name, self.plan.schema(stream));
        Placement::of_side(&scope.sides[0]).place(&scope.lower_in("this place", node)?).at(node.at)
    }

    fn apply(&mut self, algorithm: Algorithm, at: usize, args: &[Node]) -> Parsed<Stream> {
        let Some((name, _)) = called(&args[0]) else {
            return Err(error_at(
                args[0].at,
                format_args!("the first argument of `{}` is the stream to read", algorithm.name),
            ));
        };
        let input = self.argument_stream(&args[0], false)?;
        let mut arguments = algorithm.arguments_in(self.folder);
        for arg in &args[1..] {
            let (Form::Compare(Comparison::Equal), [Node { form: Form::Name(label), at, .. }, value]) =
                (&arg.form, &arg.args[..])
            else {
                return Err(error_at(arg.at, "expected NAME=VALUE; put a condition in brackets"));
            };
            if arguments.takes_stream(label) && called(value).is_some() {
                arguments.give_stream(label, self.argument_stream(value, true)?).at(*at)?;
                continue;
            }
            let items = if value.form == Form::Array { &value.args } else { std::slice::from_ref(value) };
            arguments
                .give(label, items.iter().map(|item| self.over(input, name, item)).collect::<Parsed<Vec<Expr>>>()?)
                .at(*at)?;
        }
        let rows = algorithm.apply(&mut self.plan, input, &arguments, self.environment.registry).at(at)?;
        if algorithm.multiplies_rows { self.streams.derive(&mut self.plan, rows).at(at) } else { Ok(rows) }
    }
}
