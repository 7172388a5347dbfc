use super::{Batch, Column, ColumnBuilder, Schema, Step, Steps, Value};

/// Gathers inserts one by one, for an operator that gives few.
pub struct BatchBuilder {
    columns: Vec<ColumnBuilder>,
    times: Vec<i64>,
    sequences: Vec<i64>,
    lineages: ColumnBuilder,
}

impl BatchBuilder {
    pub fn new(schema: &Schema) -> Self {
        let columns = schema.types().map(|ty| ColumnBuilder::new(ty, 0)).collect();
        Self { columns, times: Vec::new(), sequences: Vec::new(), lineages: ColumnBuilder::new(&super::Type::Blob, 0) }
    }

    pub fn push<'a>(&mut self, step: Step, cells: impl IntoIterator<Item = &'a Value<'a>>) {
        self.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        self.times.push(step.time);
        self.sequences.push(step.sequence);
        self.lineages.push(&step.lineage.into());
    }

    pub fn finish(self) -> Batch {
        let Self { columns, times, sequences, lineages } = self;
        let has_any = |lineages: &Column| lineages.bytes() > 8 * (times.len() + 1);
        let lineages = Some(lineages.finish()).filter(has_any).unwrap_or_default();
        let steps = Steps { lineages, ..Steps::new(times, sequences) };
        Batch::new(columns.into_iter().map(ColumnBuilder::finish).collect(), Vec::new(), steps)
    }
}
