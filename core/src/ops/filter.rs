use crate::expr::{ColumnEvaluator, Operation, RowFact};
use crate::plan::{Changes, Demand, Shape, Spec, Traits};
use crate::runtime::{Context, Operator};
use crate::{Batch, Column, Expr, Op, Result, bail};

/// Keeps the rows for which a condition is true. An update that crosses it becomes an insert or a delete.
pub struct Filter {
    pub condition: Expr,
}

pub(super) fn reads_now(expr: &Expr) -> bool {
    expr.any(&mut |part| part.operation == Operation::Row(RowFact::Now))
}

impl Spec for Filter {
    fn kind(&self) -> &'static str {
        "filter"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let input = inputs[0];
        input.check_expr(&self.condition)?;
        if self.condition.uses_globals() {
            bail!("only a projection can keep variables");
        }
        let is_unmatched = input.changes == Changes::Exact && !self.condition.is_pure();
        Ok(Shape { changes: if is_unmatched { Changes::Unmatched } else { input.changes }, ..input.clone() })
    }

    fn demand(&self, _: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(wanted.columns.len()).with_columns(&self.condition.columns())]
    }

    fn build(&self, _: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        Box::new(Filtering { condition: self.condition.clone(), wanted: wanted.clone() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        self.condition.describe(&inputs[0].schema)
    }

    fn condition(&self) -> Option<&Expr> {
        Some(&self.condition)
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        Traits { reads_now: reads_now(&self.condition), ..Traits::default() }
    }
}

struct Filtering {
    condition: Expr,
    wanted: Demand,
}

impl Operator for Filtering {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let mut evaluator = ColumnEvaluator::new(&batch);
        let mut kept = evaluator.test(&self.condition);
        if !evaluator.failures.is_empty() {
            kept = kept.and(&context.survivors(&batch, evaluator.failures));
        }
        if batch.changes.is_some() {
            let is_unread = |op| op == Op::EmptyStep || op == Op::Delete && !self.wanted.deletes;
            kept = kept
                .and_not(&batch.rows_where(|change| is_unread(change.op)))
                .or(&batch.rows_where(|change| change.op == Op::BatchEnd));
        }
        if !kept.any() {
            return Ok(());
        }
        batch
            .columns
            .iter_mut()
            .zip(&self.wanted.columns)
            .filter(|(_, wanted)| !**wanted)
            .for_each(|(column, _)| *column = Column::Null);
        context.emit(batch.keep(&kept))
    }
}
