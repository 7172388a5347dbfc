use crate::data::Step;
use crate::plan::{Changes, Demand, Shape, Spec, Traits};
use crate::runtime::{Context, Operator};
use crate::{Batch, Column, Fault, Result};

/// Makes each row an event of its own, which runs after every event that is already waiting.
#[derive(Clone, Copy)]
pub struct Derive {
    /// Orders the events that several operators derive from one step.
    pub rank: u32,
}

impl Spec for Derive {
    fn kind(&self) -> &'static str {
        "derive"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        inputs[0].check_changes(Changes::InsertOnly, "`insert into`")?;
        Ok(inputs[0].clone())
    }

    fn demand(&self, _: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(wanted.columns.len())]
    }

    fn build(&self, _: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        Box::new(*self)
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        Traits { derives: true, ..Traits::default() }
    }
}

impl Operator for Derive {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        let level = |position: usize| (u64::from(self.rank) << 32 | position as u64).to_be_bytes();
        if matches!(batch.steps.lineages, Column::Null) && context.limits().derivation > 0 && batch.steps.ends().all() {
            batch.steps.lineages = Column::repeated(&level(0)[..].into(), batch.len());
            return context.emit(batch);
        }
        let (mut offsets, mut data) =
            (Vec::with_capacity(batch.len() + 1), Vec::with_capacity(batch.len() * Step::LEVEL_BYTES));
        let (limit, mut failures) = (context.limits().derivation, Vec::new());
        offsets.push(0);
        for rows in batch.steps.ranges() {
            let lineage = batch.steps.get(rows.start).lineage;
            for (position, row) in rows.enumerate() {
                if lineage.len() / Step::LEVEL_BYTES >= limit {
                    let detail = format!(
                        "one event led through over {limit} `insert into`; end the cycle, or raise --limit derivation=N"
                    );
                    failures.push((row as u32, Fault::new("too deep", detail)));
                }
                data.extend_from_slice(lineage);
                data.extend_from_slice(&level(position));
                offsets.push(data.len() as i64);
            }
        }
        batch.steps.lineages = Column::from_strings(offsets, data);
        let batch = context.without_failures(batch, failures);
        context.emit(batch)
    }
}
