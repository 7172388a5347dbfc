use millrace_kernels::compact;

use crate::plan::{Changes, Demand, Shape, Spec};
use crate::runtime::{Context, Operator};
use crate::{Batch, Fault, Op, Result};

/// Rejects the changes that a stream of this shape cannot carry. With no input, it is where events enter.
#[derive(Clone)]
pub struct Source {
    pub shape: Shape,
    /// Keys, which are never null.
    pub required: Vec<usize>,
}

impl Spec for Source {
    fn kind(&self) -> &'static str {
        "source"
    }

    fn shape(&self, _: &[&Shape]) -> Result<Shape> {
        self.shape.schema.check_names_differ()?;
        self.shape.check_columns(&self.required)?;
        Ok(self.shape.clone())
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(wanted.columns.len()).with_columns(&self.required).with_deletes(true); inputs.len()]
    }

    fn build(&self, _: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        Box::new(Entry {
            source: self.clone(),
            unneeded: (0..wanted.columns.len()).filter(|&at| !wanted.columns[at]).collect(),
        })
    }

    fn describe(&self, _: &[&Shape]) -> String {
        self.shape.schema.to_string()
    }
}

struct Entry {
    source: Source,
    unneeded: Vec<usize>,
}

impl Operator for Entry {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let Source { shape, required } = &self.source;
        let mut failures = Vec::new();
        if shape.changes == Changes::InsertOnly && batch.changes.is_some() {
            for row in compact::indices(&batch.rows_where(|change| change.op != Op::Insert)) {
                let op = batch.change(row as usize).op.name();
                failures.push((
                    row,
                    Fault::new("wrong opcode", format_args!("`{op}` was sent to a stream that takes only inserts")),
                ));
            }
        }
        for &column in required {
            let nulls = batch.columns[column].validity(batch.len()).map(|valid| compact::indices(&valid.inverted()));
            let fault =
                || Fault::new("null key", format_args!("the key field `{}` is empty", shape.schema[column].name));
            failures.extend(nulls.into_iter().flatten().map(|row| (row, fault())));
        }
        if !failures.is_empty() {
            let mut kept = millrace_kernels::Bits::filled(batch.len(), true);
            for (row, fault) in failures {
                if kept.get(row as usize) {
                    kept.set(row as usize, false);
                    if batch.change(row as usize).op != Op::Old {
                        context.reject(&batch, row as usize, fault);
                    }
                }
            }
            batch = batch.keep(&kept);
        }
        self.unneeded.iter().for_each(|&column| batch.columns[column] = Default::default());
        context.emit(batch)
    }
}
