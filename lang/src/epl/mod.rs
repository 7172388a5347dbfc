//! Esper's Event Processing Language.

mod algorithms;
mod annotations;
mod ast;
mod expr;
mod functions;
mod join;
mod parse;
mod parse_expr;
mod parse_pattern;
mod pattern;
mod recognize;
mod scope;
mod select;
mod streams;
mod tags;
mod windows;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ast::{Body, Declaration, Form, Node, Select, Selector, Statement};
use millrace_core::expr::Conversion;
use millrace_core::ops::Keep;
use millrace_core::plan::Changes;
use millrace_core::{Expr, Field, Plan, Result, Stream, Type};
pub use parse_expr::COMPARISONS;
use parse_expr::Parser;
use scope::Scope;
use streams::Streams;

use crate::Environment;
use crate::lexer::{Cursor, Dialect, lex};
use crate::text::{At, ModelText, Parsed, error_at};
use crate::tokens::Filler;

struct Module<'a> {
    environment: Environment<'a>,
    folder: &'a Path,
    plan: Plan,
    streams: Streams,
    declarations: HashMap<String, Declaration>,
    statement_names: HashSet<String>,
}

pub(crate) fn load(text: ModelText, environment: Environment) -> Parsed<Plan> {
    let mut filler = Filler::new(environment.tokens, text.folder(), environment.limits.model);
    let lexemes = annotations::fill_tokens(lex(text.text, Dialect::Epl)?, &mut filler)?;
    let mut parser = Parser(Cursor::new(lexemes, text.text.trim_end().len(), environment.limits.expression));
    let (plan, streams, declarations, statement_names) = Default::default();
    let mut module = Module { environment, folder: text.folder(), plan, streams, declarations, statement_names };
    while let Some(statement) = parser.statement()? {
        module.add(statement)?;
    }
    let Module { mut plan, streams, .. } = module;
    if plan.inputs.is_empty() {
        return Err(error_at(0, "the model declares no stream; start with `create schema`"));
    }
    if !plan.named.iter().any(|named| named.is_result) {
        let unread: HashSet<Stream> = streams.unread().collect();
        plan.named.iter_mut().for_each(|named| named.is_result = unread.contains(&named.stream));
    }
    plan.needs_event_time = true;
    plan.remove_idle_junctions();
    Ok(plan)
}

impl Module<'_> {
    fn add(&mut self, Statement { annotations, declarations, body }: Statement) -> Parsed<()> {
        if matches!(body, Body::Preamble) && annotations.is_empty() {
            return Ok(());
        }
        annotations.iter().try_for_each(|annotation| annotation.check_known())?;
        let given_name = annotations
            .iter()
            .find(|annotation| annotation.is("name"))
            .and_then(|annotation| annotation.values.first());
        let name =
            given_name.map_or_else(|| format!("stmt-{}", self.statement_names.len()), |(_, name)| name.text.clone());
        if !self.statement_names.insert(name.clone()) {
            return Err(error_at(
                given_name.map_or(0, |(_, name)| name.at),
                format_args!("two statements are named `{name}`"),
            ));
        }
        let mut shadowed = Vec::new();
        for declaration in declarations {
            shadowed.push((
                declaration.name.text.clone(),
                self.declarations.insert(declaration.name.text.clone(), declaration),
            ));
        }

        self.plan.begin(&name);
        let input = matches!(body, Body::Schema { .. } | Body::Table { .. }).then_some(self.plan.inputs.len());
        let target = if let Body::Select(select) = &body {
            select.insert.as_ref().filter(|_| given_name.is_none())
        } else {
            None
        };
        let target = target.map(|insert| insert.target.text.clone());
        let rows = match body {
            Body::Preamble => None,
            Body::Expression(declaration) if self.declarations.contains_key(&declaration.name.text) => {
                return Err(error_at(
                    declaration.name.at,
                    format_args!("`{}` is already declared", declaration.name.text),
                ));
            }
            Body::Expression(declaration) => {
                self.declarations.insert(declaration.name.text.clone(), declaration).and(None)
            }
            Body::Schema { name, columns, parents, copied } => {
                Some(self.streams.create_schema(&mut self.plan, &name, &columns, &parents, &copied)?)
            }
            Body::Table { name, columns } => Some(self.streams.create_table(&mut self.plan, &name, &columns)?),
            Body::Select(mut select) => {
                let inputs = select.from.iter_mut().map(|item| self.rows_of(item)).collect::<Parsed<Vec<_>>>()?;
                let changes = self.select(&select, &inputs, &[])?;
                let rows = self.selected(changes, select.selector).at(select.at)?;
                let named = self.plan.name(&name, rows);
                (named.is_result, named.is_ordered) =
                    (given_name.is_some() || select.insert.is_none(), !select.order.is_empty());
                Some(rows)
            }
            Body::Split { mut branches, takes_all } => self.split(&mut branches, takes_all).map(|()| None)?,
        };
        for (name, outer) in shadowed.into_iter().rev() {
            self.declarations.remove(&name);
            self.declarations.extend(outer.map(|outer| (name, outer)));
        }
        let name = target.or_else(|| Some(self.plan.named.last()?.name.clone())).unwrap_or(name);
        annotations.iter().try_for_each(|annotation| self.annotate(annotation, input, rows, &name))
    }

    fn selected(&mut self, changes: Stream, selector: Selector) -> Result<Stream> {
        match selector {
            Selector::Inserts if self.plan.shape(changes).changes != Changes::InsertOnly => {
                self.plan.add(Keep::inserts(), &[changes])
            }
            Selector::Deletes => self.plan.add(Keep::deletes(), &[changes]),
            _ => Ok(changes),
        }
    }

    /// Gives the statement's inserts and deletes.
    fn select(&mut self, select: &Select, inputs: &[(Stream, bool)], excluded: &[&Node]) -> Parsed<Stream> {
        let scope = Scope::new(self.environment.registry, &self.declarations, self.environment.limits.expression);
        let mut changes = select::select(&mut self.plan, scope, select, inputs, excluded)?;
        if let Some(insert) = &select.insert {
            changes = self.streams.fit(&mut self.plan, insert, changes)?;
            let rows = match insert.selector {
                Selector::Both => self.plan.add(Keep { inserts: true, ..Keep::deletes() }, &[changes]),
                selector => self.selected(changes, selector),
            };
            rows.and_then(|rows| self.streams.insert(&mut self.plan, &insert.target, rows)).at(select.at)?;
        }
        Ok(changes)
    }

    fn split(&mut self, branches: &mut [Select], takes_all: bool) -> Parsed<()> {
        let mut from = branches[0].from[0].clone();
        let input = self.rows_of(&mut from)?;
        branches.iter_mut().for_each(|branch| branch.from = vec![from.clone()]);
        let always = Node { form: Form::Literal(true.into()), args: Vec::new(), at: 0, depth: 1 };
        let mut excluded = Vec::new();
        for branch in &*branches {
            self.select(branch, &[input], &excluded)?;
            excluded.extend((!takes_all).then(|| branch.condition.as_ref().unwrap_or(&always)));
        }
        Ok(())
    }
}

/// Lowers the EPL expression `text`, which fills a field of type `ty` from the columns of a file.
///
/// The columns that it reads are added to `columns`. Each gets the type that its use suggests.
pub fn mapping(text: &str, ty: &Type, columns: &mut Vec<Field>, environment: Environment) -> Result<Expr> {
    fn collect(node: &Node, ty: &Type, columns: &mut Vec<Field>) {
        let guess = match &node.form {
            Form::Name(name)
                if functions::class_of(node).is_none() && columns.iter().all(|column| column.name != *name) =>
            {
                return columns.push(Field::new(name, ty.clone()));
            }
            Form::Array => ty.element().unwrap_or(ty).clone(),
            Form::Arithmetic(_) | Form::Negate if ty.is_integer() || ty.is_time() => {
                let is_double = |arg: &Node| matches!(&arg.form, Form::Literal(literal) if literal.ty == Type::Double);
                if node.args.iter().any(is_double) { Type::Double } else { Type::Long }
            }
            Form::Method(_) if functions::class_of(&node.args[0]).is_some() => Type::Double,
            Form::Arithmetic(_) | Form::Negate => Type::Double,
            Form::Concatenate | Form::Like | Form::Regexp | Form::Cast(_) | Form::Method(_) => Type::Text,
            Form::Compare(_) | Form::In | Form::Range { .. } => {
                let is_text = |arg: &Node| matches!(&arg.form, Form::Literal(literal) if literal.ty == Type::Text);
                if node.args.iter().any(is_text) { Type::Text } else { Type::Double }
            }
            _ => ty.clone(),
        };
        node.args.iter().for_each(|arg| collect(arg, &guess, columns));
    }
    let mut lower = || {
        let mut parser = Parser(Cursor::new(lex(text, Dialect::Epl)?, text.len(), environment.limits.expression));
        let node = parser.expression()?;
        if !parser.is_done() {
            return Err(parser.expected("the end"));
        }
        collect(&node, ty, columns);
        let declarations = HashMap::new();
        let mut scope = Scope::new(environment.registry, &declarations, environment.limits.expression);
        scope.add_side("", &columns.iter().cloned().collect());
        let expr = scope.lower_in("a mapping", &node)?;
        let expr = scope::Placement::of_side(&scope.sides[0]).place(&expr).at(0)?;
        expr.convert(ty, Conversion::Exact { stamp_unit: millrace_core::text::MILLISECOND }).at(0)
    };
    lower().map_err(|located| located.error)
}
