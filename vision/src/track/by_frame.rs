//! Tracking where each row is a frame, with its boxes in arrays.

use millrace_core::data::array;
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::{Key, SlotTable, State, grow};
use millrace_core::{Batch, Fault, Result, Schema, Type, Value};

use super::tracker::{Tracker, Workspace};
use super::{MOST_BOXES, Tracking, cell};

pub struct ByFrame {
    spec: Tracking,
    key: Key,
    slots: SlotTable,
    /// Each with the moment of its last frame.
    cameras: Vec<(Option<i64>, Tracker)>,
    work: Workspace,
    /// The boxes of this batch that were left out: those with no size, and those of no track.
    unsound: u64,
    unconfirmed: u64,
}

impl ByFrame {
    pub(super) fn new(spec: Tracking, schema: &Schema) -> Self {
        let (slots, cameras, work) = Default::default();
        Self { key: Key::new(schema, &[&spec.key]), spec, slots, cameras, work, unsound: 0, unconfirmed: 0 }
    }

    fn track(&mut self, batch: &Batch, row: usize, slot: u32) -> Result<Vec<Value<'static>>, Fault> {
        let (spec, (last, tracker)) = (&self.spec, &mut self.cameras[slot as usize]);
        let (moment, numbers) =
            (spec.moment(batch, row, *last)?, spec.numbers.map(|column| batch.columns[column].value(row)));
        let (boxes, mut scores) = (crate::objects::boxes(&numbers), array::items(&Type::Double, numbers[4].bytes()));
        if boxes.len() > MOST_BOXES {
            return Err(Tracking::crowded());
        }
        let detection =
            |(place, &numbers)| Some((place, spec.detection(numbers, scores.next().unwrap_or_default()).ok()?));
        let (places, found): (Vec<usize>, Vec<_>) = boxes.iter().enumerate().filter_map(detection).unzip();
        self.unsound += (boxes.len() - found.len()) as u64;
        spec.pass(tracker, last.replace(moment), moment);
        tracker.step(moment as f64 / spec.rate, &found, &spec.settings, &mut self.work);
        self.unconfirmed += (found.len() - tracker.visible().count()) as u64;

        let (visible, arrays) = (tracker.visible(), spec.arrays.as_deref().unwrap_or_default());
        let own = spec.added.len() - arrays.len() - 1;
        let array_for = |(field, element): (usize, &Type)| match field.checked_sub(own) {
            None => array::encode(element, visible.clone().map(|(track, _)| cell(track, field))),
            Some(other) => {
                let whole = batch.columns[arrays[other]].value(row);
                let items: Vec<Value> = array::items(element, whole.bytes()).collect();
                array::encode(
                    element,
                    visible.clone().map(|(_, place)| items.get(places[place]).cloned().unwrap_or_default()),
                )
            }
        };
        let cells = spec.added.iter().filter_map(|field| field.ty.element()).enumerate().map(array_for);
        Ok(cells.chain([(visible.clone().count() as i64).into()]).collect())
    }
}

impl Operator for ByFrame {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (slots, added) = (self.slots.slots(&self.key.of(&batch)), self.spec.added.clone());
        grow(&mut self.cameras, self.slots.slot_count(), Default::default());
        context.emit_extended(batch, &added, |batch, row| self.track(batch, row, slots[row]))?;
        context.note("boxes with no size, which were not tracked", std::mem::take(&mut self.unsound));
        context.note(super::UNCONFIRMED, std::mem::take(&mut self.unconfirmed));
        Ok(())
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.cameras, &mut self.work.last_id]
    }

    fn state_bytes(&self) -> usize {
        self.slots.bytes() + self.cameras.iter().map(|(_, tracker)| tracker.bytes()).sum::<usize>()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        self.slots
            .slots_in_partition(partition)
            .into_iter()
            .for_each(|slot| self.cameras[slot as usize] = Default::default());
    }
}
