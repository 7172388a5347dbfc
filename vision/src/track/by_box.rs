//! Tracking where each row is one box. A frame is complete when its camera's next one begins.

use millrace_core::data::{ColumnBuilder, Steps};
use millrace_core::runtime::{Context, Operator};
use millrace_core::state::{Key, RowStore, SlotTable, State, grow};
use millrace_core::{Batch, Result, Schema};
use serde::{Deserialize, Serialize};

use super::tracker::{Tracker, Workspace};
use super::{MOST_BOXES, Tracking, cell};
use crate::area::Detection;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Camera {
    tracker: Tracker,
    /// Of the frame that is open.
    moment: Option<i64>,
    found: Vec<Detection>,
    rows: Vec<u32>,
    /// How many cameras came before it.
    rank: u64,
}

pub struct ByBox {
    spec: Tracking,
    key: Key,
    width: usize,
    slots: SlotTable,
    cameras: Vec<Camera>,
    camera_count: u64,
    store: RowStore,
    work: Workspace,
}

/// The boxes of the frames that have closed.
struct Output {
    stored: Vec<u32>,
    causes: Vec<u32>,
    added: Vec<ColumnBuilder>,
    released: Vec<u32>,
}

impl ByBox {
    pub(super) fn new(spec: Tracking, schema: &Schema, wanted: &[bool]) -> Self {
        let (key, store, (slots, cameras, work)) =
            (Key::new(schema, &[&spec.key]), RowStore::new(schema, &wanted[..schema.len()]), Default::default());
        Self { spec, key, width: schema.len(), slots, cameras, camera_count: 0, store, work }
    }

    fn output(&self, capacity: usize) -> Output {
        let added = self.spec.added.iter().map(|field| ColumnBuilder::new(&field.ty, capacity)).collect();
        Output {
            stored: Vec::with_capacity(capacity),
            causes: Vec::with_capacity(capacity),
            added,
            released: Vec::with_capacity(capacity),
        }
    }

    fn close_frame(&mut self, slot: usize, cause: usize, output: &mut Output) {
        let Camera { tracker, moment: Some(moment), found, rows, .. } = &mut self.cameras[slot] else { return };
        tracker.step(*moment as f64 / self.spec.rate, found, &self.spec.settings, &mut self.work);
        for (track, place) in tracker.visible() {
            output.stored.push(rows[place]);
            output.causes.push(cause as u32);
            output.added.iter_mut().enumerate().for_each(|(field, column)| column.push(&cell(track, field)));
        }
        found.clear();
        output.released.append(rows);
    }

    fn emit(&mut self, output: Output, steps: &Steps, context: &mut Context) -> Result<()> {
        let own = (0..self.width).map(|column| self.store.read(column, &output.stored));
        let columns = own.chain(output.added.into_iter().map(ColumnBuilder::finish)).collect();
        self.store.release(&output.released);
        context.note(super::UNCONFIRMED, (output.released.len() - output.stored.len()) as u64);
        context.emit(Batch::new(columns, Vec::new(), steps.take(&output.causes)))
    }
}

impl Operator for ByBox {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (slots, stored) = (self.slots.slots(&self.key.of(&batch)), self.store.append(&batch.columns, batch.len()));
        grow(&mut self.cameras, self.slots.slot_count(), Camera::default());
        let (sides, mut output) = (
            [0, 1, 2, 3].map(|side| batch.columns[self.spec.numbers[side]].doubles(batch.len())),
            self.output(batch.len()),
        );
        for (row, slot) in slots.into_iter().map(|slot| slot as usize).enumerate() {
            let (camera, score) = (&self.cameras[slot], batch.columns[self.spec.numbers[4]].value(row));
            let checked = self.spec.moment(&batch, row, camera.moment).and_then(|moment| match camera.found.len() {
                MOST_BOXES if camera.moment == Some(moment) => Err(Tracking::crowded()),
                _ => Ok((moment, self.spec.detection(sides.each_ref().map(|side| side[row]), score)?)),
            });
            let Ok((moment, detection)) = checked.map_err(|fault| context.reject(&batch, row, fault)) else {
                self.store.release(&stored[row..=row]);
                continue;
            };
            if camera.moment != Some(moment) {
                self.close_frame(slot, row, &mut output);
                let camera = &mut self.cameras[slot];
                if camera.moment.is_none() {
                    (camera.rank, self.camera_count) = (self.camera_count, self.camera_count + 1);
                }
                self.spec.pass(&mut camera.tracker, camera.moment.replace(moment), moment);
            }
            self.cameras[slot].found.push(detection);
            self.cameras[slot].rows.push(stored[row]);
        }
        self.emit(output, &batch.steps, context)
    }

    fn release(&mut self, sequence: i64, context: &mut Context) -> Result<()> {
        let (mut slots, mut output) = ((0..self.cameras.len()).collect::<Vec<_>>(), self.output(0));
        slots.sort_by_key(|&slot| self.cameras[slot].rank);
        slots.into_iter().for_each(|slot| self.close_frame(slot, 0, &mut output));
        self.emit(output, &Steps::new(vec![context.horizon.until], vec![sequence]), context)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.cameras, &mut self.camera_count, &mut self.store, &mut self.work.last_id]
    }

    fn state_bytes(&self) -> usize {
        let cameras = self.cameras.iter().map(|camera| camera.tracker.bytes() + size_of_val(&*camera.found));
        self.slots.bytes() + self.store.bytes() + cameras.sum::<usize>()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        for slot in self.slots.slots_in_partition(partition) {
            self.store.release(&std::mem::take(&mut self.cameras[slot as usize]).rows);
        }
    }
}
