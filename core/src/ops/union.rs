use crate::plan::{Changes, Demand, Shape, Spec};
use crate::runtime::{Context, Operator};
use crate::{Batch, Result, bail};

/// Interleaves streams of one schema by step, and within a step in the order of the inputs.
pub struct Union;

impl Spec for Union {
    fn kind(&self) -> &'static str {
        "union"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let Some(first) = inputs.first() else { bail!("a union needs an input") };
        if let Some(other) = inputs.iter().find(|input| !input.schema.types().eq(first.schema.types())) {
            bail!(
                "the inputs of a union must have the same fields, but one has {} and another {}",
                first.schema,
                other.schema
            );
        }
        let changes = inputs.iter().map(|input| input.changes).max().unwrap_or(Changes::InsertOnly);
        Ok(Shape { schema: first.schema.clone(), changes })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(wanted.columns.len()); inputs.len()]
    }

    fn build(&self, _: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        Box::new(Union)
    }
}

impl Operator for Union {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        context.emit(batch)
    }
}
