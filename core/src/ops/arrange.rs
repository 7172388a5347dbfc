use crate::data::order::{SortKey, sortable};
use crate::plan::{Changes, Demand, Shape, Spec};
use crate::runtime::{Context, Operator};
use crate::{Batch, Op, Result, Schema};

/// Orders, thins and limits the rows of each step: its inserts, and apart from them its deletes.
#[derive(Clone, Default)]
pub struct Arrange {
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    /// Of the rows within the limit that agree in these columns, only the first stays.
    pub distinct: Option<Vec<usize>>,
    pub offset: usize,
    pub limit: Option<usize>,
}

impl Arrange {
    fn columns(&self) -> Vec<usize> {
        self.order
            .iter()
            .map(|key| &key.column)
            .chain(self.distinct.iter().flatten())
            .chain(&self.partition)
            .copied()
            .collect()
    }
}

impl Spec for Arrange {
    fn kind(&self) -> &'static str {
        "arrange"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let input = inputs[0];
        input.check_columns(&self.columns())?;
        input.check_changes(Changes::Unmatched, "ordering")?;
        Ok(Shape {
            changes: if input.changes == Changes::InsertOnly { input.changes } else { Changes::Unmatched },
            ..input.clone()
        })
    }

    fn demand(&self, _: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(wanted.columns.len()).with_columns(&self.columns())]
    }

    fn build(&self, inputs: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        Box::new(Arranging { arrange: self.clone(), schema: inputs[0].schema.clone() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let key =
            |key: &SortKey| format!("{}{}", inputs[0].names(&[key.column]), if key.descending { " desc" } else { "" });
        let parts = [
            self.distinct.as_ref().map(|_| "distinct".into()),
            (!self.order.is_empty())
                .then(|| format!("order by {}", self.order.iter().map(key).collect::<Vec<_>>().join(", "))),
            self.limit.map(|limit| format!("limit {limit}")),
            (self.offset > 0).then(|| format!("offset {}", self.offset)),
        ];
        parts.into_iter().flatten().collect::<Vec<String>>().join(" ")
    }
}

struct Arranging {
    arrange: Arrange,
    schema: Schema,
}

impl Operator for Arranging {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let Arrange { partition, order, distinct, offset, limit } = &self.arrange;
        let keys = |keys: &[SortKey]| sortable(keys, &self.schema, &batch.columns, batch.len());
        let ascending = |columns: &[usize]| {
            keys(&columns.iter().map(|&column| SortKey { column, descending: false }).collect::<Vec<_>>())
        };
        let (partitions, ranks, identities) = (ascending(partition), keys(order), distinct.as_deref().map(ascending));
        let group = |row: &u32| (batch.change(*row as usize).op.removes(), partitions.value(*row as usize));

        let (mut kept, mut rows, mut seen) = (Vec::new(), Vec::new(), hashbrown::HashSet::new());
        for step in batch.steps.ranges() {
            rows.clear();
            rows.extend(step.filter(|&row| batch.change(row).op != Op::EmptyStep).map(|row| row as u32));
            rows.sort_by_key(|row| (group(row), ranks.value(*row as usize)));
            for alike in rows.chunk_by(|a, b| group(a) == group(b)) {
                // Clearing takes time in proportion to the capacity, which one large step would leave large.
                seen.clear();
                seen.shrink_to(alike.len().max(16));
                let is_first = |row: &&u32| {
                    alike.len() == 1 || identities.as_ref().is_none_or(|keys| seen.insert(keys.value(**row as usize)))
                };
                kept.extend(alike.iter().skip(*offset).take(limit.unwrap_or(usize::MAX)).filter(is_first));
            }
        }
        let mut arranged = batch.take(&kept);
        let plain = |change: &crate::Change| change.with(if change.op.removes() { Op::Delete } else { Op::Insert });
        arranged.changes = arranged.changes.and_then(|changes| Batch::packed(changes.iter().map(plain).collect()));
        context.emit(arranged)
    }
}
