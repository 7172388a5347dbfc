use millrace_kernels::compact;

use crate::plan::{Changes, Demand, Shape, Spec};
use crate::runtime::{Context, Operator};
use crate::{Batch, Change, Column, Field, Flag, Op, Result, Type};

/// Turns the chosen kinds of change into inserts, and drops the others. An update gives its new row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keep {
    pub inserts: bool,
    pub updates: bool,
    pub deletes: bool,
    pub retention_updates: bool,
    pub retention_deletes: bool,
    /// Adds two columns: the opcode and the flag that the row had.
    pub logs_change: bool,
}

impl Keep {
    pub fn inserts() -> Self {
        Self { inserts: true, ..Self::default() }
    }

    /// The rows that arrive, whether as inserts or as updates.
    pub fn arrivals() -> Self {
        Self { updates: true, ..Self::inserts() }
    }

    pub fn deletes() -> Self {
        Self { deletes: true, retention_deletes: true, ..Self::default() }
    }

    fn keeps(&self, change: Change) -> bool {
        let by_retention = change.flag == Flag::Retention;
        match change.op {
            Op::Insert => self.inserts,
            Op::New | Op::Update | Op::Upsert => {
                if by_retention {
                    self.retention_updates
                } else {
                    self.updates
                }
            }
            Op::Delete | Op::SafeDelete => {
                if by_retention {
                    self.retention_deletes
                } else {
                    self.deletes
                }
            }
            Op::Old | Op::EmptyStep | Op::BatchEnd => false,
        }
    }
}

impl Spec for Keep {
    fn kind(&self) -> &'static str {
        "keep"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let logged = ["originalOC", "originalFL"].map(|name| Field::new(name, Type::Text));
        Ok(Shape {
            schema: inputs[0].schema.with(logged.into_iter().filter(|_| self.logs_change)),
            changes: Changes::InsertOnly,
        })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![Demand { deletes: self.deletes || self.retention_deletes, ..wanted.passed_on(inputs[0].schema.len()) }]
    }

    fn build(&self, _: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        Box::new(*self)
    }

    fn describe(&self, _: &[&Shape]) -> String {
        let kinds = [
            (self.inserts, "inserts"),
            (self.updates, "updates"),
            (self.deletes, "deletes"),
            (self.retention_updates, "retention updates"),
            (self.retention_deletes, "retention deletes"),
        ];
        kinds.iter().filter(|(is_kept, _)| *is_kept).map(|(_, name)| *name).collect::<Vec<_>>().join(", ")
    }
}

impl Operator for Keep {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let kept = batch.rows_where(|change| self.keeps(change));
        if !kept.all() {
            batch = batch.take(&compact::indices(&kept));
        }
        if self.logs_change {
            let logged = |code: fn(Change) -> &'static str| {
                Column::from_values(&Type::Text, (0..batch.len()).map(|row| code(batch.change(row)).into()))
            };
            let columns = [logged(|change| change.op.code()), logged(|change| change.flag.code())];
            batch.columns.extend(columns);
        }
        context.emit(Batch { changes: None, ..batch })
    }
}
