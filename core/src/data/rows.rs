use super::{Batch, Column, ColumnBuilder, Schema, Step, Steps, Type, Value};

/// Gathers inserts one by one, for an operator that gives few. It costs next to nothing if there are none.
pub struct BatchBuilder {
    schema: Schema,
    /// The last is of the steps' lineages.
    columns: Vec<ColumnBuilder>,
    times: Vec<i64>,
    sequences: Vec<i64>,
}

impl BatchBuilder {
    pub fn new(schema: &Schema) -> Self {
        Self { schema: schema.clone(), columns: Vec::new(), times: Vec::new(), sequences: Vec::new() }
    }

    pub fn push<'a>(&mut self, step: Step, cells: impl IntoIterator<Item = &'a Value<'a>>) {
        if self.columns.is_empty() {
            self.columns = self.schema.types().chain([&Type::Blob]).map(|ty| ColumnBuilder::new(ty, 0)).collect();
        }
        let (lineages, columns) = self.columns.split_last_mut().expect("there are lineages");
        columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        lineages.push(&step.lineage.into());
        self.times.push(step.time);
        self.sequences.push(step.sequence);
    }

    pub fn finish(self) -> Batch {
        let mut columns: Vec<Column> = self.columns.into_iter().map(ColumnBuilder::finish).collect();
        let lineages =
            columns.pop().filter(|lineages| lineages.bytes() > 8 * (self.times.len() + 1)).unwrap_or_default();
        Batch::new(columns, Vec::new(), Steps { lineages, ..Steps::new(self.times, self.sequences) })
    }
}
