use crate::plan::{Changes, Demand, Shape, Spec};
use crate::runtime::{Context, Operator};
use crate::state::{Key, SlotTable, State, grow};
use crate::{Batch, Column, Field, Result, Type};

/// Adds a column that counts the rows of each partition.
#[derive(Clone, Default)]
pub struct Number {
    pub partition: Vec<usize>,
    pub name: String,
    pub first: i64,
}

impl Spec for Number {
    fn kind(&self) -> &'static str {
        "number"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        inputs[0].check_changes(Changes::InsertOnly, "numbering")?;
        inputs[0].check_columns(&self.partition)?;
        Ok(Shape { schema: inputs[0].schema.with([Field::new(&self.name, Type::Long)]), changes: Changes::InsertOnly })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        vec![wanted.passed_on(inputs[0].schema.len()).with_columns(&self.partition)]
    }

    fn build(&self, inputs: &[&Shape], _: &Demand) -> Box<dyn Operator> {
        let key = Key::new(&inputs[0].schema, &[&self.partition]);
        Box::new(Numbering { key, first: self.first, slots: SlotTable::default(), next: Vec::new() })
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        format!("{} from {}{}", self.name, self.first, inputs[0].by(&[&self.partition]))
    }
}

struct Numbering {
    key: Key,
    first: i64,
    slots: SlotTable,
    next: Vec<i64>,
}

impl Operator for Numbering {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        self.slots.sweep(|slot| self.next[slot as usize] == self.first);
        let slots = self.slots.slots(&self.key.of(&batch));
        grow(&mut self.next, self.slots.slot_count(), self.first);
        let number = |&slot: &u32| {
            self.next[slot as usize] += 1;
            self.next[slot as usize] - 1
        };
        batch.columns.push(Column::from_words(slots.iter().map(number).collect()));
        context.emit(batch)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.next]
    }

    fn state_bytes(&self) -> usize {
        self.slots.bytes() + size_of_val(&*self.next)
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        self.slots.slots_in_partition(partition).into_iter().for_each(|slot| self.next[slot as usize] = self.first);
    }
}
