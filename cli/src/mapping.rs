//! `--map`: fields that are worked out from a file's columns.

use millrace_core::expr::{ColumnEvaluator, Operation};
use millrace_core::io::{Poll, Reading, Records, Source};
use millrace_core::text::{self, Spelling};
use millrace_core::{Expr, Field, Result, Schema, Type};
use millrace_lang::Environment;

#[derive(Clone)]
pub struct Mapping {
    schema: Schema,
    /// One for each field, over the columns that are read.
    exprs: Vec<Expr>,
    spelling: Spelling,
}

impl Mapping {
    /// `maps` has fields with their expressions. Also gives what must be read in place of `reading`.
    pub fn new(reading: Reading, maps: &[(usize, &str)], environment: Environment) -> Result<(Self, Reading)> {
        let text_of = |field: usize| maps.iter().rfind(|(mapped, _)| *mapped == field).map(|(_, text)| *text);
        let is_read = |field: &usize| text_of(*field).is_none() && reading.generated != Some(*field);
        let mut columns: Vec<Field> =
            (0..reading.schema.len()).filter(is_read).map(|field| reading.schema[field].clone()).collect();
        let mut exprs = Vec::new();
        for (index, Field { name, ty }) in reading.schema.iter().enumerate() {
            exprs.push(match (text_of(index), columns.iter().position(|column| column.name == *name)) {
                (Some(text), _) => millrace_lang::mapping(text, ty, &mut columns, environment)
                    .map_err(|error| error.within(format_args!("--map {name}")))?,
                (None, Some(column)) if is_read(&index) => Expr::column_of_type(ty.clone(), column),
                (None, _) => Expr::literal(ty.clone(), Default::default()),
            });
        }
        let mapping = Self { schema: reading.schema.clone(), exprs, spelling: reading.spelling.clone() };
        Ok((
            mapping,
            Reading {
                needed: vec![true; columns.len()],
                schema: columns.into_iter().collect(),
                generated: None,
                takes_opcodes: false,
                ..reading
            },
        ))
    }

    pub fn over(self, source: Box<dyn Source>) -> Box<dyn Source> {
        Box::new(Mapped { mapping: self, source })
    }

    fn apply(&self, mut records: Records) -> Result<Records> {
        let rows = records.batch.len();
        if rows == 0 {
            return Ok(records);
        }
        records.convert_deferred()?;
        let (mut columns, mut failures) = (Vec::new(), Vec::new());
        for (expr, Field { name, ty }) in self.exprs.iter().zip(self.schema.iter()) {
            let mut evaluator = ColumnEvaluator::new(&records.batch);
            columns.push(match (&expr.operation, &expr.args[..]) {
                (Operation::Convert(_), [text]) if text.ty == Type::Text && ty.is_time() => {
                    text::parse_column(&evaluator.evaluate(text), rows, ty, &self.spelling, &mut evaluator.failures)
                }
                _ => evaluator.evaluate(expr),
            });
            failures.extend(evaluator.failures.into_iter().map(|(row, fault)| (row, fault.within(name))));
        }
        records.batch.columns = columns;
        records.set_aside(failures, |_| None);
        Ok(records)
    }
}

struct Mapped {
    mapping: Mapping,
    source: Box<dyn Source>,
}

impl Source for Mapped {
    fn poll(&mut self, rows: usize) -> Result<Poll> {
        match self.source.poll(rows)? {
            Poll::Records(records) => self.mapping.apply(records).map(Poll::Records),
            other => Ok(other),
        }
    }

    fn leftovers(&mut self) -> Result<Option<Records>> {
        self.source.leftovers()?.map(|records| self.mapping.apply(records)).transpose()
    }

    fn is_in_order(&self) -> bool {
        self.source.is_in_order()
    }

    fn progress(&self) -> Option<(f64, f64)> {
        self.source.progress()
    }
}
