use crate::plan::{Changes, Demand, Shape, Spec};
use crate::runtime::{Context, Operator};
use crate::{Batch, Change, Fault, Op, Result, text};

/// Gives each insert the opcode that a column of text names.
#[derive(Clone, Copy)]
pub struct Recode {
    pub column: usize,
}

impl Recode {
    pub fn op_named(name: &str) -> Result<Op, Fault> {
        let ops = [Op::Insert, Op::Update, Op::Upsert, Op::Delete, Op::SafeDelete];
        let is_named = |op: &Op| [op.name(), op.code()].iter().any(|known| known.eq_ignore_ascii_case(name));
        ops.into_iter().find(is_named).or(name.eq_ignore_ascii_case("safedelete").then_some(Op::SafeDelete)).ok_or_else(
            || {
                let shown = text::excerpt(name.as_bytes());
                Fault::new("wrong opcode", format_args!("{shown} is not insert, update, upsert, delete or safedelete"))
            },
        )
    }
}

impl Spec for Recode {
    fn kind(&self) -> &'static str {
        "recode"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        inputs[0].check_columns([&self.column])?;
        inputs[0].check_changes(Changes::InsertOnly, "setting an opcode")?;
        Ok(Shape { schema: inputs[0].schema.clone(), changes: Changes::Unresolved })
    }

    fn demand(&self, _: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(wanted.columns.len()).with_columns([&self.column])]
    }

    fn build(&self, _: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        Box::new(*self)
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        format!("by {}", inputs[0].names(&[self.column]))
    }
}

impl Operator for Recode {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (mut rows, mut changes) = (Vec::new(), Vec::new());
        for row in 0..batch.len() {
            match Self::op_named(batch.columns[self.column].value(row).text()) {
                Ok(op) => {
                    rows.push(row as u32);
                    changes.push(Change::from(op));
                }
                Err(fault) => context.reject(&batch, row, fault),
            }
        }
        context.emit(Batch { changes: Batch::packed(changes), ..batch.take(&rows) })
    }
}
