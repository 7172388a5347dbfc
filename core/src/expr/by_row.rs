use super::{Expr, Operation, Variable, scalar};
use crate::{Batch, Fault, Value};

/// Evaluates one row at a time, for statements whose variables last from row to row.
pub struct RowEvaluator<'a> {
    batch: &'a Batch,
    globals: &'a mut [Value<'static>],
    locals: Vec<Value<'a>>,
    returned: Option<Value<'a>>,
}

impl<'a> RowEvaluator<'a> {
    pub fn new(batch: &'a Batch, globals: &'a mut [Value<'static>]) -> Self {
        Self { batch, globals, locals: Vec::new(), returned: None }
    }

    pub fn evaluate(&mut self, expr: &'a Expr, row: usize) -> Result<Value<'a>, Fault> {
        let args = &expr.args[..];
        Ok(match &expr.operation {
            Operation::Column(index) => self.batch.columns[*index].value(row),
            Operation::Literal(value) => value.borrowed(),
            Operation::And | Operation::Or => {
                let decisive = Value::from(expr.operation == Operation::Or);
                let mut answer = Value::from(expr.operation == Operation::And);
                for arg in args {
                    match self.evaluate(arg, row)? {
                        Value::Null => answer = Value::Null,
                        truth if truth == decisive => return Ok(truth),
                        _ => {}
                    }
                }
                answer
            }
            Operation::Case | Operation::If => {
                for [condition, result] in args.as_chunks().0 {
                    if self.evaluate(condition, row)?.word() != 0 {
                        return self.evaluate(result, row);
                    }
                }
                self.evaluate(&args[args.len() - 1], row)?
            }
            Operation::Coalesce => {
                let mut values = args.iter().map(|arg| self.evaluate(arg, row));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))?
            }
            Operation::Read(Variable::Local(index)) => self.locals.get(*index).cloned().unwrap_or_default(),
            Operation::Read(Variable::Global(index)) => self.globals[*index].clone(),
            Operation::Assign(_) | Operation::Block | Operation::Return => {
                self.execute(expr, row)?;
                Value::Null
            }
            Operation::Body => {
                self.evaluate(&args[0], row)?;
                self.returned.take().unwrap_or_default()
            }
            _ => match args {
                [a] => scalar::apply(expr, &[self.evaluate(a, row)?], self.batch, row)?,
                [a, b] => scalar::apply(expr, &[self.evaluate(a, row)?, self.evaluate(b, row)?], self.batch, row)?,
                _ => {
                    let values = args.iter().map(|arg| self.evaluate(arg, row)).collect::<Result<Vec<_>, _>>()?;
                    scalar::apply(expr, &values, self.batch, row)?
                }
            },
        })
    }

    fn execute(&mut self, statement: &'a Expr, row: usize) -> Result<(), Fault> {
        for arg in &statement.args {
            let value = self.evaluate(arg, row)?;
            match statement.operation {
                Operation::Assign(Variable::Global(index)) => self.globals[index] = value.into_owned(),
                Operation::Assign(Variable::Local(index)) => {
                    self.locals.resize(self.locals.len().max(index + 1), Value::Null);
                    self.locals[index] = value;
                }
                Operation::Return => self.returned = Some(value),
                _ if self.returned.is_some() => break,
                _ => {}
            }
        }
        Ok(())
    }
}
