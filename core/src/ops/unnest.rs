use crate::data::{ColumnBuilder, array};
use crate::plan::{Changes, Demand, Shape, Spec};
use crate::runtime::{Context, Operator};
use crate::{Batch, Column, Field, Op, Result, Type, bail};

/// Repeats a row for each item of one of its arrays, and adds the item and its position from 0.
/// An update deletes all the old rows, and inserts all the new.
#[derive(Clone)]
pub struct Unnest {
    pub column: usize,
    pub name: String,
}

impl Spec for Unnest {
    fn kind(&self) -> &'static str {
        "unnest"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let Shape { schema, changes } = inputs[0];
        inputs[0].check_columns([&self.column])?;
        let Some(element) = schema[self.column].ty.element() else { bail!("only an array has items") };
        let added = [Field::new(&self.name, element.clone()), Field::new("position", Type::Long)];
        Ok(Shape { schema: schema.with(added), changes: *changes })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let deletes = inputs[0].changes != Changes::InsertOnly;
        vec![wanted.passed_on(inputs[0].schema.len()).with_columns([&self.column]).with_deletes(deletes)]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let element = inputs[0].schema[self.column].ty.element().cloned().unwrap_or(Type::Null);
        Box::new(Unnesting { column: self.column, element, wanted: wanted.columns.clone() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        format!("{} as {}", inputs[0].names(&[self.column]), self.name)
    }
}

struct Unnesting {
    column: usize,
    element: Type,
    wanted: Vec<bool>,
}

impl Operator for Unnesting {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let apart = |change: &crate::Change| match change.op {
            Op::Old => change.with(Op::Delete),
            Op::New => change.with(Op::Insert),
            _ => *change,
        };
        batch.changes = batch.changes.map(|changes| changes.iter().map(apart).collect());
        let (arrays, kept, mut rows) = (&batch.columns[self.column], batch.pruned(&self.wanted), batch.steps.ranges());
        loop {
            let (mut parents, mut positions, mut bytes) = (Vec::new(), Vec::new(), 0_usize);
            let mut items = ColumnBuilder::new(&self.element, 0);
            while parents.len() < super::FLUSH_ROWS
                && bytes < 1 << 24
                && let Some(step) = rows.next()
            {
                for row in step {
                    let count =
                        array::items(&self.element, arrays.value(row).bytes()).map(|item| items.push(&item)).count();
                    let width: usize = kept.columns.iter().map(|column| column.value(row).bytes().len()).sum();
                    bytes = bytes.saturating_add(width.saturating_mul(count));
                    parents.resize(parents.len() + count, row as u32);
                    positions.extend(0..count as i64);
                }
            }
            if parents.is_empty() {
                return Ok(());
            }
            context.check_memory(bytes)?;
            let mut part = kept.take(&parents);
            part.columns.extend([items.finish(), Column::from_words(positions)]);
            context.emit(part)?;
        }
    }
}
