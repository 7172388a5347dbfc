//! Shorthands for adding the usual operators.

use super::{Changes, Contents, Input, Named, Plan, Shape, Stream, Timing};
use crate::expr::Conversion;
use crate::ops::{Filter, Project, Source};
use crate::{Expr, Field, Result, Schema, Type, bail};

impl Plan {
    /// An input of inserts.
    pub fn source(&mut self, name: &str, schema: Schema) -> Result<Stream> {
        self.keyed_source(name, Source { shape: Shape { schema, changes: Changes::InsertOnly }, required: Vec::new() })
    }

    /// An input whose key is the columns that `source` requires.
    pub fn keyed_source(&mut self, name: &str, source: Source) -> Result<Stream> {
        self.begin(name);
        let key = source.required.clone();
        let stream = self.add(source, &[])?;
        let (name, timing) = (name.into(), Timing::default());
        self.inputs.push(Input {
            name,
            stream,
            timing,
            generated: None,
            key,
            is_lookup: false,
            sample_rate: None,
            connections: Vec::new(),
        });
        Ok(stream)
    }

    /// Lets users ask for `stream`.
    pub fn name(&mut self, name: &str, stream: Stream) -> &mut Named {
        let named = Named {
            name: name.into(),
            stream,
            contents: Contents::Unkeyed,
            held: stream,
            is_result: false,
            is_ordered: false,
            is_traced: false,
        };
        self.named.push_mut(named)
    }

    pub fn field(&self, stream: Stream, name: &str) -> Result<Expr> {
        let schema = self.schema(stream);
        Ok(Expr::column(schema, schema.index_of(name)?))
    }

    /// Each field of `stream`, by name.
    pub fn fields(&self, stream: Stream) -> Vec<(String, Expr)> {
        let schema = self.schema(stream);
        schema.iter().enumerate().map(|(index, field)| (field.name.clone(), Expr::column(schema, index))).collect()
    }

    pub fn filter(&mut self, stream: Stream, condition: Expr) -> Result<Stream> {
        if condition == true.into() {
            return Ok(stream);
        }
        self.add(Filter { condition: condition.condition()? }, &[stream])
    }

    pub fn project(&mut self, stream: Stream, fields: Vec<(String, Expr)>) -> Result<Stream> {
        if fields == self.fields(stream) {
            return Ok(stream);
        }
        self.add(Project::new(fields), &[stream])
    }

    /// Stateful operators take columns, not expressions. This gives a column for each, adding those that are not there.
    pub fn columns_for(&mut self, stream: Stream, exprs: &[Expr]) -> Result<(Stream, Vec<usize>)> {
        let mut fields = self.fields(stream);
        let schema = self.schema(stream);
        let mut column_for = |expr: &Expr| {
            let known = expr.as_column().or_else(|| fields.iter().rposition(|(_, other)| other == expr));
            known.unwrap_or_else(|| {
                fields.push((expr.describe(schema), expr.clone()));
                fields.len() - 1
            })
        };
        let columns = exprs.iter().map(&mut column_for).collect();
        Ok((self.project(stream, fields)?, columns))
    }

    /// The given columns of `stream`, under their names.
    pub fn select(&mut self, stream: Stream, columns: impl IntoIterator<Item = usize>) -> Result<Stream> {
        let schema = self.schema(stream);
        let field = |column: usize| {
            let Field { name, .. } = &schema[column];
            (name.clone(), Expr::column(schema, column))
        };
        let fields = columns.into_iter().map(field).collect();
        self.project(stream, fields)
    }

    /// Lets a source that knows its rate refuse a model that assumes another. The first reader of an input decides.
    pub fn assume_sample_rate(&mut self, stream: Stream, rate: f64) -> Result<()> {
        if let Some(known) = self.sample_rates.get(&stream).filter(|&&known| (known - rate).abs() > 1e-3 * known) {
            bail!("`rate` is {rate}, but the stream has {known} samples a second; leave `rate` out");
        }
        let is_upstream = self.upstream_of(&[stream]);
        for input in self.inputs.iter_mut().filter(|input| is_upstream[input.stream.0]) {
            input.sample_rate.get_or_insert(rate);
        }
        Ok(())
    }

    pub fn declare_sample_rate(&mut self, stream: Stream, rate: f64) {
        self.sample_rates.insert(stream, rate);
    }

    /// The first `width` fields of `stream`, less `dropped`, and then `added`, each of which hides a field of its name.
    pub fn extended(
        &mut self,
        stream: Stream,
        width: usize,
        dropped: Option<usize>,
        added: Vec<(String, Expr)>,
    ) -> Result<Stream> {
        let is_kept = |(column, (name, _)): &(usize, (String, Expr))| {
            Some(*column) != dropped && added.iter().all(|(other, _)| other != name)
        };
        let kept = self.fields(stream).into_iter().take(width).enumerate().filter(is_kept);
        let mut fields: Vec<_> = kept.map(|(_, field)| field).collect();
        fields.extend(added);
        self.project(stream, fields)
    }

    /// The timestamp that each row carries itself: the one `given`, or the stream's only one, or its declared time.
    pub fn own_time(&self, stream: Stream, given: Option<&Expr>) -> Result<Option<Expr>> {
        let stamps: Vec<Expr> =
            self.fields(stream).into_iter().map(|(_, expr)| expr).filter(|expr| expr.ty.is_time()).collect();
        let time = match (given, &stamps[..]) {
            (Some(time), _) | (None, [time]) => time.clone(),
            (None, []) => self.time_field(stream).unwrap_or_else(Expr::null),
            (None, _) => bail!("the stream has several timestamps; name one with time=FIELD, or give time=null"),
        };
        match &time.ty {
            Type::Null => Ok(None),
            ty if ty.is_time() || ty.is_number() => time.convert(&Type::Timestamp, Conversion::Java).map(Some),
            ty => bail!("`time` must be a timestamp or epoch milliseconds, but this is of type {ty}"),
        }
    }

    /// The field of `stream` that is named like the declared time field of an input that feeds it.
    fn time_field(&self, stream: Stream) -> Option<Expr> {
        let is_upstream = self.upstream_of(&[stream]);
        let mut feeding = self.inputs.iter().filter(|input| is_upstream[input.stream.0]);
        feeding.find_map(|input| self.field(stream, &self.schema(input.stream)[input.timing.field?].name).ok())
    }

    /// Marks the inputs from which rows reach any of `streams` as lookups.
    pub fn mark_lookups(&mut self, streams: &[Stream], facts: &[Stream]) {
        let (is_upstream, feeds_facts) = (self.upstream_of(streams), self.upstream_of(facts));
        // Facts that only timers make would leave the clock with no input to follow.
        let has_facts = self.inputs.iter().any(|input| feeds_facts[input.stream.0]);
        for input in &mut self.inputs {
            input.is_lookup |= has_facts && is_upstream[input.stream.0] && !feeds_facts[input.stream.0];
        }
    }

    /// Has the inputs that reach `stream` merged by their time field of this name, unless they name another.
    pub fn merge_by(&mut self, stream: Stream, field: &str) {
        let is_upstream = self.upstream_of(&[stream]);
        for input in self.inputs.iter_mut().filter(|input| is_upstream[input.stream.0] && !input.is_lookup) {
            let schema = &self.nodes[input.stream.0].shape.schema;
            let column = schema.position(field).filter(|&column| schema[column].ty.is_time());
            input.timing.field = input.timing.field.or(column);
        }
    }
}
