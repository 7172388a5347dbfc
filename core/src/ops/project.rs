use millrace_kernels::compact;

use crate::data::ColumnBuilder;
use crate::expr::{ColumnEvaluator, RowEvaluator};
use crate::plan::{Changes, Demand, Shape, Spec, Traits};
use crate::runtime::{Context, Operator};
use crate::state::State;
use crate::{Batch, Column, Expr, Failures, Field, Op, Result, Value};

/// Works out new columns from each row.
#[derive(Clone)]
pub struct Project {
    pub fields: Vec<(String, Expr)>,
    /// The first values of the variables that last from row to row.
    pub globals: Vec<Value<'static>>,
    /// Deletes and old halves are left unevaluated, for a keyed window after this to fill from what it stored.
    pub is_for_keyed_window: bool,
}

impl Project {
    pub fn new(fields: Vec<(String, Expr)>) -> Self {
        Self { fields, globals: Vec::new(), is_for_keyed_window: false }
    }

    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.fields.iter().map(|(_, expr)| expr)
    }

    /// What is rejected must not depend on what is read, so a field that can fail is always worked out.
    fn evaluated(&self, wanted: &Demand) -> Vec<bool> {
        self.exprs()
            .zip(&wanted.columns)
            .map(|(expr, &wanted)| wanted || expr.can_fail() || expr.uses_globals())
            .collect()
    }
}

impl Spec for Project {
    fn kind(&self) -> &'static str {
        "project"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        self.exprs().try_for_each(|expr| inputs[0].check_expr(expr))?;
        let changes = match inputs[0].changes {
            Changes::InsertOnly => Changes::InsertOnly,
            _ if self.is_for_keyed_window => Changes::Unresolved,
            Changes::Exact if !self.exprs().all(Expr::is_pure) => Changes::Unmatched,
            changes => changes,
        };
        Ok(Shape {
            schema: self.fields.iter().map(|(name, expr)| Field::new(name, expr.ty.clone())).collect(),
            changes,
        })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let evaluated = self.exprs().zip(self.evaluated(wanted)).filter(|(_, evaluated)| *evaluated);
        let columns: Vec<usize> = evaluated.flat_map(|(expr, _)| expr.columns()).collect();
        let demand = Demand { empty_steps: wanted.empty_steps, ..Demand::nothing(inputs[0].schema.len()) };
        vec![demand.with_columns(&columns).with_deletes(wanted.deletes || !self.globals.is_empty())]
    }

    fn build(&self, _: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let is_by_row = self.exprs().any(Expr::uses_globals);
        Box::new(Projecting {
            project: self.clone(),
            evaluated: self.evaluated(wanted),
            is_by_row,
            empty_steps: wanted.empty_steps,
        })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let field = |(name, expr): &(String, Expr)| match expr.describe(&inputs[0].schema) {
            text if text == *name => text,
            text => format!("{text} as {name}"),
        };
        self.fields.iter().map(field).collect::<Vec<_>>().join(", ")
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        Traits { reads_now: self.exprs().any(super::filter::reads_now), ..Traits::default() }
    }
}

struct Projecting {
    project: Project,
    evaluated: Vec<bool>,
    is_by_row: bool,
    empty_steps: bool,
}

impl Projecting {
    fn by_column(&self, batch: &Batch) -> (Vec<Column>, Failures) {
        let mut evaluator = ColumnEvaluator::new(batch);
        let column = |(expr, &evaluated)| if evaluated { evaluator.evaluate(expr) } else { Column::Null };
        (self.project.exprs().zip(&self.evaluated).map(column).collect(), evaluator.failures)
    }

    fn by_row(&mut self, batch: &Batch) -> (Vec<Column>, Failures) {
        let Project { fields, globals, is_for_keyed_window } = &mut self.project;
        let mut builders: Vec<_> = fields.iter().map(|(_, expr)| ColumnBuilder::new(&expr.ty, batch.len())).collect();
        let mut failures = Vec::new();
        for row in 0..batch.len() {
            let (mut evaluator, op) = (RowEvaluator::new(batch, globals), batch.change(row).op);
            let mut is_skipped = !op.adds() && (*is_for_keyed_window || !op.removes());
            for ((_, expr), builder) in fields.iter().zip(&mut builders) {
                let value =
                    if is_skipped && expr.uses_globals() { Ok(Value::Null) } else { evaluator.evaluate(expr, row) };
                builder.push(&value.unwrap_or_else(|fault| {
                    failures.push((row as u32, fault));
                    is_skipped = true;
                    Value::Null
                }));
            }
        }
        (builders.into_iter().map(ColumnBuilder::finish).collect(), failures)
    }
}

impl Operator for Projecting {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        if !self.empty_steps && batch.changes.is_some() {
            let rows = batch.rows_where(|change| change.op != Op::EmptyStep);
            batch = if rows.all() { batch } else { batch.take(&compact::indices(&rows)) };
        }
        let (columns, mut failures) = if self.is_by_row { self.by_row(&batch) } else { self.by_column(&batch) };
        if self.project.is_for_keyed_window {
            failures.retain(|(row, _)| batch.change(*row as usize).op.adds());
        }
        batch.columns = columns;
        let batch = context.without_failures(batch, failures);
        context.emit(batch)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        if self.is_by_row { vec![&mut self.project.globals] } else { Vec::new() }
    }

    fn state_bytes(&self) -> usize {
        self.project.globals.iter().map(Value::size).sum()
    }
}
