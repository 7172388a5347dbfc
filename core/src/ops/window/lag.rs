//! A length window of which only values a few rows back are read. It keeps those values for each group, and no rows.

use super::{Distance, Lookback, Retention, Window};
use crate::plan::{Demand, Shape};
use crate::runtime::{Context, Operator};
use crate::state::{Key, RowStore, SlotTable, State, grow};
use crate::{Batch, Column, Result, Schema};

/// Each row further back costs a pass over the batch.
const FURTHEST: usize = 8;

pub(super) struct Lagging {
    key: Key,
    wanted: Vec<bool>,
    /// Each column that is looked at, once for each row back, nearest first.
    stages: Vec<usize>,
    /// For each lookback, its place among the input's columns and then the stages. `None` if it is always null.
    outputs: Vec<Option<usize>>,
    slots: SlotTable,
    /// The slots of dropped partitions, until their keys come again. It is empty until there is one.
    is_dropped: Vec<bool>,
    /// By slot, with a column for each stage.
    history: RowStore,
}

impl Lagging {
    pub fn new(window: &Window, input: &Shape, wanted: &Demand) -> Option<Self> {
        let ([Retention::Length(length)], None, false) = (&window.rules[..], window.batching, wanted.deletes) else {
            return None;
        };
        let reach = |lookback: &Lookback| match *lookback {
            Lookback::Previous { column, distance: Distance::Rows(rows) } if rows <= FURTHEST => Some((column, rows)),
            _ => None,
        };
        let reaches =
            window.lookbacks.iter().map(reach).collect::<Option<Vec<_>>>().filter(|reaches| !reaches.is_empty())?;
        let width = input.schema.len();
        let depth = |column: usize| {
            reaches.iter().filter(|reach| reach.0 == column && reach.1 < *length).map(|reach| reach.1).max()
        };
        let stages: Vec<usize> = (0..width).flat_map(|column| vec![column; depth(column).unwrap_or(0)]).collect();
        let output = |&(column, rows): &(usize, usize)| match rows {
            0 => Some(column),
            _ => (rows < *length).then(|| width + stages.partition_point(|&other| other < column) + rows - 1),
        };
        let schema: Schema = stages.iter().map(|&column| input.schema[column].clone()).collect();
        Some(Self {
            key: Key::new(&input.schema, &[&window.partition, &window.group]),
            wanted: wanted.columns[..width].to_vec(),
            outputs: reaches.iter().map(output).collect(),
            history: RowStore::new(&schema, &vec![true; stages.len()]),
            stages,
            slots: SlotTable::default(),
            is_dropped: Vec::new(),
        })
    }
}

impl Operator for Lagging {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        if !self.is_dropped.is_empty() {
            self.slots.sweep(|slot| self.is_dropped[slot as usize]);
        }
        let slots = self.slots.slots(&self.key.of(&batch));
        if !self.is_dropped.is_empty() {
            grow(&mut self.is_dropped, self.slots.slot_count(), false);
            slots.iter().for_each(|&slot| self.is_dropped[slot as usize] = false);
        }
        let mut columns = batch.columns.clone();
        for (stage, &column) in self.stages.iter().enumerate() {
            let newer = if stage > 0 && self.stages[stage - 1] == column { columns.len() - 1 } else { column };
            columns.push(self.history.exchange(stage, &slots, &columns[newer], self.slots.slot_count()));
        }
        let mut output = batch.pruned(&self.wanted);
        output
            .columns
            .extend(self.outputs.iter().map(|place| place.map_or(Column::Null, |place| columns[place].clone())));
        context.emit(output)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.is_dropped, &mut self.history]
    }

    fn state_bytes(&self) -> usize {
        self.slots.bytes() + self.is_dropped.len() + self.history.bytes()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        let slots = self.slots.slots_in_partition(partition);
        grow(&mut self.is_dropped, self.slots.slot_count(), false);
        slots.iter().for_each(|&slot| self.is_dropped[slot as usize] = true);
        (0..self.stages.len())
            .for_each(|stage| _ = self.history.exchange(stage, &slots, &Column::Null, self.slots.slot_count()));
    }
}
