//! Sorts the rows of a batch into each key's stretch.

use std::borrow::Cow;

use millrace_core::runtime::Context;
use millrace_core::state::{Key, SlotTable, State, grow};
use millrace_core::{Batch, Column, Fault, Schema, Value};
use millrace_kernels::NONE;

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

impl Given {
    fn of(self, batch: &Batch) -> Cow<'_, [f64]> {
        match self {
            Self::Constant(value) => vec![value; batch.len()].into(),
            Self::Column(column) => batch.columns[column].doubles(batch.len()),
        }
    }
}

/// What a signal has in each row of a batch.
struct Columns<'a> {
    input: &'a Column,
    /// Scaled, if there is one in a row.
    samples: Cow<'a, [f64]>,
    scales: Cow<'a, [f64]>,
    times: Option<&'a Column>,
    speeds: Option<Cow<'a, [f64]>>,
    has_varying_speed: bool,
    /// Those of the first row, and with its place each that differs in another.
    settings: Vec<f64>,
    varying: Vec<(usize, Cow<'a, [f64]>)>,
}

impl<'a> Columns<'a> {
    fn new(signal: &Signal, batch: &'a Batch) -> Self {
        let varies = |values: &[f64]| values.iter().fold(false, |varies, value| varies | (*value != values[0]));
        let (mut settings, mut varying) = (Vec::new(), Vec::new());
        for (index, (_, given)) in signal.settings.iter().enumerate() {
            let values = if let Given::Constant(value) = given { vec![*value].into() } else { given.of(batch) };
            settings.push(values[0]);
            varying.extend(varies(&values).then_some((index, values)));
        }
        let (samples, scales) = match signal.scale {
            scale if signal.is_array => (Cow::default(), scale.of(batch)),
            Given::Constant(1.0) => (batch.columns[signal.input].doubles(batch.len()), Cow::default()),
            scale => (
                batch.columns[signal.input]
                    .doubles(batch.len())
                    .iter()
                    .zip(&*scale.of(batch))
                    .map(|(a, b)| a * b)
                    .collect(),
                Cow::default(),
            ),
        };
        let (times, speeds) =
            (signal.time.map(|column| &batch.columns[column]), signal.speed.map(|speed| speed.of(batch)));
        let has_varying_speed = speeds.as_deref().is_some_and(varies);
        Self {
            input: &batch.columns[signal.input],
            samples,
            scales,
            times,
            speeds,
            has_varying_speed,
            settings,
            varying,
        }
    }

    #[inline(always)]
    fn time(&self, row: usize) -> Option<i64> {
        if let Value::Word(time) = self.times?.value(row) { Some(time) } else { None }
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

        let (columns, mut pieces) = (Columns::new(&self.signal, batch), Vec::<Piece>::new());
        let (mut settings, samples) = (columns.settings.clone(), &columns.samples[..]);
        let is_steady = !self.signal.is_array && columns.varying.is_empty() && !columns.has_varying_speed;
        for (row, &slot) in slots.iter().enumerate() {
            // The usual lone sample needs none of the checks.
            if is_steady
                && let Some(Piece { stretch, rows, .. }) = pieces.get_mut(self.piece_of_slot[slot as usize] as usize)
                && Stretch::is_good(samples[row])
                && !stretch.settings.is_empty()
                && columns.time(row).is_none_or(|time| stretch.goes_on_at(time, false, self.signal.tolerance))
            {
                stretch.push(samples[row]);
                rows.push(row as u32);
            } else if let Err(fault) = self.take_row(&columns, (row, slot), &mut settings, &mut pieces, context) {
                context.reject(batch, row, fault);
            }
        }
        pieces
    }

    #[inline(never)]
    fn take_row(
        &mut self,
        columns: &Columns,
        (row, slot): (usize, u32),
        settings: &mut [f64],
        pieces: &mut Vec<Piece>,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let (signal, place, time) = (&self.signal, &mut self.piece_of_slot[slot as usize], columns.time(row));
        columns.varying.iter().for_each(|(index, values)| settings[*index] = values[row]);
        let stretch =
            pieces.get_mut(*place as usize).map_or(&mut self.stretches[slot as usize], |piece| &mut piece.stretch);
        let (is_fresh, is_changed) = (stretch.settings.is_empty(), stretch.settings != settings);
        let is_jump =
            !is_changed && time.is_some_and(|time| !stretch.goes_on_at(time, signal.is_array, signal.tolerance));
        if signal.is_array && columns.input.value(row).is_null() {
            stretch.settings.clear();
            return Err(Fault::new("bad sample", "the array of samples is null"));
        }
        if is_changed || is_jump || *place == NONE {
            let design = self.designs.find(signal, settings).inspect_err(|_| stretch.settings.clear())?;
            context.note("signals restarted by a jump in time", is_jump.into());
            context.note("signals restarted by a change of settings", (is_changed && !is_fresh).into());
            let stretch =
                if is_changed || is_jump { stretch.successor(settings, time) } else { std::mem::take(stretch) };
            *place = pieces.len() as u32;
            pieces.push(Piece { fresh: stretch.end(), stretch, design, rows: Vec::new(), ends: Vec::new(), slot });
        }

        let Piece { stretch, rows, ends, .. } = &mut pieces[*place as usize];
        columns.speeds.iter().for_each(|speeds| stretch.set_speed(speeds[row]));
        rows.push(row as u32);
        let which = if signal.is_array {
            let bad = stretch.extend(columns.input.value(row).bytes(), columns.scales[row]);
            ends.push(stretch.end());
            (bad > 0).then(|| format!("{bad} of its samples"))
        } else {
            (!stretch.push(columns.samples[row])).then(|| "the sample".into())
        };
        which.map_or(Ok(()), |which| {
            Err(Fault::new("bad sample", format_args!("{which} cannot be used: null, NaN or beyond 1e50")))
        })
    }

    /// A key's last piece is the one that lasts.
    pub fn keep(&mut self, pieces: Vec<Piece>) {
        for Piece { mut stretch, slot, .. } in pieces {
            stretch.forget_repeats();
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
