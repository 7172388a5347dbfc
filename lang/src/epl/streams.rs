//! The streams and tables of a module, and `insert into`.

use std::collections::BTreeMap;

use millrace_core::expr::Conversion;
use millrace_core::ops::window::Resolution;
use millrace_core::ops::{Derive, Source, Window};
use millrace_core::plan::{Changes, Contents, Shape};
use millrace_core::{Error, Expr, Field, Plan, Result, Schema, Stream, Type, bail};

use super::ast::{ColumnDeclaration, Insert, Name};
use crate::text::{At, Parsed, error_at};

struct Declared {
    /// What `insert into` feeds.
    entry: Stream,
    /// What statements read: with the events of subtypes, or for a table, once keys are checked.
    events: Stream,
    ancestors: Vec<String>,
    is_table: bool,
    is_read: bool,
}

#[derive(Default)]
pub struct Streams {
    declared: BTreeMap<String, Declared>,
    inserts: u32,
}

impl Streams {
    fn find(&mut self, name: &Name) -> Parsed<&mut Declared> {
        if !self.declared.contains_key(&name.text) {
            let hint = if self.declared.is_empty() { "; declare it first, with `create schema`" } else { "" };
            return Err(error_at(
                name.at,
                format_args!("{}{hint}", Error::unknown("stream", &name.text, self.declared.keys())),
            ));
        }
        Ok(self.declared.get_mut(&name.text).expect("it was just found"))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.declared.contains_key(name)
    }

    /// The stream, and whether it is a table.
    pub fn read(&mut self, name: &Name) -> Parsed<(Stream, bool)> {
        let declared = self.find(name)?;
        declared.is_read = true;
        Ok((declared.events, declared.is_table))
    }

    /// The streams that are inserted into and never read.
    pub fn unread(&self) -> impl Iterator<Item = Stream> {
        self.declared.values().filter(|declared| !declared.is_read).map(|declared| declared.events)
    }

    fn declare(
        &mut self,
        plan: &mut Plan,
        name: &Name,
        entry: Stream,
        events: Stream,
        ancestors: Vec<String>,
    ) -> Parsed<&mut Declared> {
        if self.contains(&name.text) {
            return Err(error_at(name.at, format_args!("`{}` is already declared", name.text)));
        }
        plan.name(&name.text, events);
        Ok(self.declared.entry(name.text.clone()).or_insert(Declared {
            entry,
            events,
            ancestors,
            is_table: false,
            is_read: false,
        }))
    }

    /// An input, and the junction that it and `insert into` feed.
    fn input(plan: &mut Plan, name: &str, schema: &Schema) -> Result<Stream> {
        let source =
            Source { shape: Shape { schema: schema.clone(), changes: Changes::InsertOnly }, required: Vec::new() };
        let (source, entry) = (plan.keyed_source(name, source)?, plan.junction(schema.clone()));
        plan.feed(entry, source).map(|()| entry)
    }

    pub fn create_schema(
        &mut self,
        plan: &mut Plan,
        name: &Name,
        columns: &[ColumnDeclaration],
        parents: &[Name],
        copied: &[Name],
    ) -> Parsed<Stream> {
        let mut fields: Vec<Field> =
            columns.iter().map(|column| Field::new(&column.name.text, column.ty.clone())).collect();
        let mut ancestors = Vec::new();
        for (index, other) in parents.iter().chain(copied).enumerate() {
            let declared = self.find(other)?;
            for field in plan.schema(declared.events).iter() {
                match fields.iter().find(|own| own.name == field.name) {
                    Some(own) if own.ty != field.ty => {
                        return Err(error_at(
                            other.at,
                            format_args!("`{}` is both {} and {}", field.name, own.ty, field.ty),
                        ));
                    }
                    Some(_) => {}
                    None => fields.push(field.clone()),
                }
            }
            if index < parents.len() && declared.is_table {
                return Err(error_at(other.at, "a schema cannot inherit from a table"));
            } else if index < parents.len() {
                ancestors.extend(declared.ancestors.iter().chain([&other.text]).cloned());
            }
        }
        ancestors.sort();
        ancestors.dedup();
        let schema: Schema = fields.into_iter().collect();
        let build = |plan: &mut Plan| {
            let entry = Self::input(plan, &name.text, &schema)?;
            let events = plan.junction(schema.clone());
            plan.feed(events, entry)?;
            for ancestor in ancestors.iter().map(|ancestor| self.declared[ancestor].events) {
                let columns =
                    plan.schema(ancestor).names().map(|name| schema.index_of(name)).collect::<Result<Vec<_>>>()?;
                let narrowed = plan.select(entry, columns)?;
                plan.feed(ancestor, narrowed)?;
            }
            Ok((entry, events))
        };
        let (entry, events) = build(plan).at(name.at)?;
        Ok(self.declare(plan, name, entry, events, ancestors)?.events)
    }

    pub fn create_table(&mut self, plan: &mut Plan, name: &Name, columns: &[ColumnDeclaration]) -> Parsed<Stream> {
        let schema = columns.iter().map(|column| Field::new(&column.name.text, column.ty.clone())).collect();
        let key: Vec<usize> = (0..columns.len()).filter(|&column| columns[column].is_key).collect();
        let entry = Self::input(plan, &name.text, &schema).at(name.at)?;
        let rows = plan
            .add(Window { is_table: true, ..Window::keyed(key.clone(), Resolution::Strict) }, &[entry])
            .at(name.at)?;
        self.declare(plan, name, entry, rows, Vec::new())?.is_table = true;
        plan.named.last_mut().expect("the table was just named").contents = Contents::Keyed { key, is_sorted: false };
        Ok(rows)
    }

    /// Gives `changes` the fields of the stream that they go into. One that is not declared takes theirs.
    pub fn fit(&mut self, plan: &mut Plan, insert: &Insert, changes: Stream) -> Parsed<Stream> {
        let Insert { target, columns, .. } = insert;
        let mut fields = plan.fields(changes);
        if !columns.is_empty() && columns.len() != fields.len() {
            return Err(error_at(
                target.at,
                format_args!("{} columns are listed, but {} are selected", columns.len(), fields.len()),
            ));
        }
        fields.iter_mut().zip(columns).for_each(|((name, _), column)| *name = column.text.clone());
        let selected: Schema = fields.iter().map(|(name, expr)| Field::new(name, expr.ty.clone())).collect();
        selected.check_names_differ().at(target.at)?;
        if !self.contains(&target.text) {
            let junction = plan.junction(selected.clone());
            self.declare(plan, target, junction, junction, Vec::new())?;
        }
        let schema = plan.schema(self.declared[&target.text].entry).clone();
        let value = |field: &Field| {
            Ok((field.name.clone(), fitted(selected.position(&field.name).map(|at| fields[at].1.clone()), field)?))
        };
        let fields = selected
            .names()
            .try_for_each(|name| schema.index_of(name).map(drop))
            .and_then(|()| schema.iter().map(value).collect());
        fields
            .and_then(|fields| plan.project(changes, fields))
            .map_err(|error| error.within(format_args!("insert into {}", target.text)))
            .at(target.at)
    }

    /// Makes each row an event of its own.
    pub fn derive(&mut self, plan: &mut Plan, rows: Stream) -> Result<Stream> {
        self.inserts += 1;
        plan.add(Derive { rank: self.inserts }, &[rows])
    }

    /// `rows` must be inserts that have been [fitted](Self::fit).
    pub fn insert(&mut self, plan: &mut Plan, target: &Name, mut rows: Stream) -> Result<()> {
        let Declared { entry, is_table, is_read, .. } = self.declared[&target.text];
        // A table changes at once, so that the statements after this one see the row.
        if !is_table || is_read {
            rows = self.derive(plan, rows)?;
        }
        plan.feed(entry, rows)
    }
}

fn fitted(value: Option<Expr>, field: &Field) -> Result<Expr> {
    let value = value.unwrap_or_else(Expr::null);
    match (&value.ty, &field.ty) {
        (from, to) if from.widens_to(to) => value.to(to),
        // The sum of ints is a long here, and an int in Esper.
        (Type::Long, Type::Int) => value.to(&Type::Int),
        (Type::Long, Type::Timestamp) | (Type::Timestamp, Type::Long) => value.convert(&field.ty, Conversion::Java),
        (from, to) => {
            bail!("`{}` is of type {to}, but the selected value is {from}; write cast(..., {to})", field.name)
        }
    }
}
