//! Sorts the rows of a batch into each key's stretch.

use std::borrow::Cow;

use millrace_core::runtime::Context;
use millrace_core::state::{Key, SlotTable, State, grow};
use millrace_core::{Batch, Fault, Schema};
use millrace_kernels::{NONE, map};

use super::settings::Designs;
use super::stretch::Stretch;
use super::{Given, Signal};

/// A stretch, with the rows of this batch that went into it.
pub struct Piece {
    pub stretch: Stretch,
    /// Its place among the designs.
    pub design: usize,
    /// The number of the first sample that this batch brought.
    pub fresh: i64,
    pub rows: Vec<u32>,
    /// For arrays, the number of the sample after each row's.
    ends: Vec<i64>,
    pub slot: u32,
}

impl Piece {
    /// The numbers of the samples of one of [`rows`](Self::rows).
    #[inline]
    pub fn samples_of(&self, index: usize) -> std::ops::Range<i64> {
        match self.ends.get(index) {
            Some(&end) => index.checked_sub(1).map_or(self.fresh, |before| self.ends[before])..end,
            None => self.fresh + index as i64..self.fresh + index as i64 + 1,
        }
    }

    /// Which of [`rows`](Self::rows) brought a sample.
    pub fn bringer_of(&self, number: i64) -> usize {
        if self.ends.is_empty() {
            (number - self.fresh) as usize
        } else {
            self.ends.partition_point(|&end| end <= number)
        }
    }
}

/// A null is NaN.
fn doubles(batch: &Batch, column: usize) -> Cow<'_, [f64]> {
    let (column, rows) = (&batch.columns[column], batch.len());
    match (column.words(rows), column.validity(rows)) {
        (Cow::Borrowed(words), None) => Cow::Borrowed(bytemuck::cast_slice(words)),
        (words, valid) => {
            let is_valid = |row: i64| valid.as_ref().is_some_and(|valid| valid.get(row as usize));
            map::counted(&words, |row, word| if is_valid(row) { f64::from_bits(word as u64) } else { f64::NAN }).into()
        }
    }
}

impl Given {
    fn of(self, batch: &Batch) -> Cow<'_, [f64]> {
        match self {
            Self::Constant(value) => vec![value; batch.len()].into(),
            Self::Column(column) => doubles(batch, column),
        }
    }
}

pub struct Intake<T> {
    pub signal: Signal,
    pub designs: Designs<T>,
    key: Key,
    slots: SlotTable,
    stretches: Vec<Stretch>,
    /// Each key's last verdict on a frame, and how many in a row have had it. It lasts from stretch to stretch.
    pub streaks: Vec<(i64, i64)>,
    piece_of_slot: Vec<u32>,
}

impl<T> Intake<T> {
    pub fn new(signal: &Signal, schema: &Schema, designs: Designs<T>) -> Self {
        let (key, (slots, stretches, streaks, piece_of_slot)) = (Key::new(schema, &[&signal.key]), Default::default());
        Self { signal: signal.clone(), designs, key, slots, stretches, streaks, piece_of_slot }
    }

    /// The pieces must be [given back](Self::keep). Rows that are in none have been rejected.
    pub fn take(&mut self, batch: &Batch, context: &mut Context) -> Vec<Piece> {
        self.slots.sweep(|slot| self.stretches[slot as usize].end() == 0);
        self.designs.sweep(self.slots.slot_count());
        let slots = self.slots.slots(&self.key.of(batch));
        self.stretches.resize_with(self.slots.slot_count(), Stretch::default);
        grow(&mut self.streaks, self.stretches.len(), (0, 0));
        grow(&mut self.piece_of_slot, self.stretches.len(), NONE);

        let signal = &self.signal;
        let (input, times) = (&batch.columns[signal.input], signal.time.map(|column| &batch.columns[column]));
        let samples = if signal.is_array { Cow::default() } else { doubles(batch, signal.input) };
        let (scales, speeds) = (signal.scale.of(batch), signal.speed.map(|speed| speed.of(batch)));
        let (mut settings, varying) = match signal.constant_settings() {
            Some(constants) => (constants, Vec::new()),
            None => {
                (vec![0.0; signal.settings.len()], signal.settings.iter().map(|(_, given)| given.of(batch)).collect())
            }
        };
        let mut pieces = Vec::<Piece>::new();
        for (row, &slot) in slots.iter().enumerate() {
            settings.iter_mut().zip(&varying).for_each(|(setting, values)| *setting = values[row]);
            let time = times.map(|times| times.value(row)).filter(|time| !time.is_null()).map(|time| time.word());
            let place = &mut self.piece_of_slot[slot as usize];
            let stretch = match pieces.get_mut(*place as usize) {
                Some(piece) => &mut piece.stretch,
                None => &mut self.stretches[slot as usize],
            };
            let is_fresh = stretch.settings.is_empty();
            let is_changed = is_fresh || !varying.is_empty() && stretch.settings != settings;
            let is_jump = !is_changed
                && time.is_some_and(|time| !stretch.is_continued_at(time, signal.is_array, signal.tolerance));
            let is_missing = signal.is_array && input.value(row).is_null();
            if is_changed || is_jump || is_missing || *place == NONE {
                let design = match self.designs.find(signal, &settings) {
                    Ok(_) if is_missing => Err(Fault::new("bad sample", "the array of samples is null")),
                    design => design,
                };
                let Ok(design) = design.map_err(|fault| context.reject(batch, row, fault)) else {
                    stretch.settings.clear();
                    continue;
                };
                context.note("signals restarted by a jump in time", is_jump.into());
                context.note("signals restarted by a change of settings", (is_changed && !is_fresh).into());
                let stretch =
                    if is_changed || is_jump { stretch.successor(&settings) } else { std::mem::take(stretch) };
                *place = pieces.len() as u32;
                pieces.push(Piece { fresh: stretch.end(), stretch, design, rows: Vec::new(), ends: Vec::new(), slot });
            }

            let Piece { stretch, rows, ends, .. } = &mut pieces[*place as usize];
            if let Some(time) =
                time.filter(|&time| stretch.stamp.is_none_or(|(stamp, _)| signal.is_array || stamp != time))
            {
                stretch.stamp = Some((time, stretch.end()));
            }
            speeds.iter().for_each(|speeds| stretch.set_speed(speeds[row]));
            let bad = match signal.is_array {
                true => stretch.extend(input.value(row).bytes(), scales[row]),
                false => usize::from(!stretch.push(samples[row] * scales[row])),
            };
            rows.push(row as u32);
            ends.extend(signal.is_array.then(|| stretch.end()));
            if bad > 0 {
                let which = if signal.is_array { format!("{bad} of its samples") } else { "the sample".into() };
                context.reject(
                    batch,
                    row,
                    Fault::new("bad sample", format_args!("{which} cannot be used: null, NaN or beyond 1e50")),
                );
            }
        }
        pieces
    }

    /// A key's last piece is the one that lasts.
    pub fn keep(&mut self, pieces: Vec<Piece>) {
        for Piece { stretch, slot, .. } in pieces {
            self.piece_of_slot[slot as usize] = NONE;
            self.stretches[slot as usize] = stretch;
        }
    }

    pub fn state(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.slots, &mut self.stretches, &mut self.streaks]
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes() + self.stretches.iter().map(Stretch::bytes).sum::<usize>()
    }

    pub fn drop_partition(&mut self, partition: &[u8]) {
        for slot in self.slots.slots_in_partition(partition) {
            (self.stretches[slot as usize], self.streaks[slot as usize]) = Default::default();
        }
    }
}
