use crate::data::{ColumnBuilder, array};
use crate::plan::{Changes, Demand, Shape, Spec};
use crate::runtime::{Context, Operator};
use crate::{Batch, Change, Column, Field, Op, Result, Type, bail};

const FLUSH_BYTES: usize = 16 << 20;

/// Repeats a row for each item of the first of some arrays. It adds that item of each array, and its position from 0.
/// An update deletes all the old rows, and inserts all the new.
#[derive(Clone)]
pub struct Unnest {
    pub columns: Vec<usize>,
}

impl Spec for Unnest {
    fn kind(&self) -> &'static str {
        "unnest"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let Shape { schema, changes } = inputs[0];
        inputs[0].check_columns(&self.columns)?;
        let item = |&column: &usize| {
            Some(Field::new(format!("{}[i]", schema[column].name), schema[column].ty.element()?.clone()))
        };
        let items = self.columns.iter().map(item).collect::<Option<Vec<_>>>().filter(|items| !items.is_empty());
        let Some(items) = items else { bail!("only an array has items") };
        Ok(Shape { schema: schema.with(items.into_iter().chain([Field::new("i", Type::Long)])), changes: *changes })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let deletes = inputs[0].changes != Changes::InsertOnly;
        vec![wanted.passed_on(inputs[0].schema.len()).with_columns(&self.columns).with_deletes(deletes)]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        let array = |&column: &usize| (column, inputs[0].schema[column].ty.element().cloned().unwrap_or(Type::Null));
        Box::new(Unnesting { arrays: self.columns.iter().map(array).collect(), wanted: wanted.columns.clone() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        inputs[0].names(&self.columns)
    }
}

struct Unnesting {
    /// Each column, with the type of its items.
    arrays: Vec<(usize, Type)>,
    wanted: Vec<bool>,
}

impl Unnesting {
    /// Gives how many items the row has. Arrays of another length are cut, or filled with nulls.
    fn push_items(&self, batch: &Batch, row: usize, builders: &mut [ColumnBuilder]) -> usize {
        let mut count = None;
        for ((column, element), builder) in self.arrays.iter().zip(builders) {
            let cell = batch.columns[*column].value(row);
            let own = array::items(element, cell.bytes())
                .take(count.unwrap_or(usize::MAX))
                .map(|item| builder.push(&item))
                .count();
            (own..*count.get_or_insert(own)).for_each(|_| builder.push_null());
        }
        count.unwrap_or(0)
    }
}

impl Operator for Unnesting {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let apart = |change: &Change| match change.op {
            Op::Old => change.with(Op::Delete),
            Op::New => change.with(Op::Insert),
            _ => *change,
        };
        batch.changes = batch.changes.map(|changes| changes.iter().map(apart).collect());
        let (kept, mut steps) = (batch.pruned(&self.wanted), batch.steps.ranges());
        let copied: Vec<&Column> =
            kept.columns.iter().filter(|column| matches!(column, Column::Strings { .. })).collect();
        loop {
            let (mut parents, mut positions, mut bytes) = (Vec::new(), Vec::new(), 0_usize);
            let mut items: Vec<_> = self.arrays.iter().map(|(_, element)| ColumnBuilder::new(element, 0)).collect();
            while parents.len() < super::FLUSH_ROWS
                && bytes < FLUSH_BYTES
                && let Some(step) = steps.next()
            {
                for row in step {
                    let count = self.push_items(&batch, row, &mut items);
                    let width: usize = copied.iter().map(|column| column.value(row).bytes().len()).sum();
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
            part.columns.extend(items.into_iter().map(ColumnBuilder::finish).chain([Column::from_words(positions)]));
            context.emit(part)?;
        }
    }
}
