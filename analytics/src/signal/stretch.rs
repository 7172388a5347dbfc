//! What is remembered of one key's signal.

use millrace_core::data::array;
use millrace_core::text::{MILLISECOND, SECOND};
use millrace_kernels::signal::append_scaled;
use serde::{Deserialize, Serialize};

/// The fourth power of a sample beyond this could overflow.
const LARGEST_SAMPLE: f64 = 1e50;
/// However long a row is, a stamp that is further off than this shows a gap.
const MOST_JITTER: f64 = 100.0 * MILLISECOND as f64;

/// Samples with no jump in time or change of settings among them. A sample's number counts all that its key has had.
#[derive(Default, Serialize, Deserialize)]
pub struct Stretch {
    /// Empty if the next row must start afresh.
    pub settings: Vec<f64>,
    pub rate: f64,
    /// The number of its first sample, and that of the first that is still in `samples`.
    pub origin: i64,
    pub first: i64,
    /// A bad sample is replaced by the good one before it, so that no filter sees it.
    pub samples: Vec<f64>,
    pub bad: Vec<i64>,
    last_good: f64,
    /// Each speed, with the number of the sample from which it holds.
    pub speeds: Vec<(i64, f64)>,
    /// The last time that a row gave, with the number of that row's first sample.
    stamp: Option<(i64, i64)>,
    /// The first and the last of each run of lone samples that share a stamp.
    #[serde(skip)]
    repeats: Vec<(i64, i64)>,

    /// The rest is the operator's: a filter's memory and output, and how many frames have been taken.
    pub memory: Vec<[f64; 2]>,
    pub filtered: Vec<f64>,
    pub frames: i64,
}

impl Stretch {
    /// The number of the next sample.
    #[inline]
    pub fn end(&self) -> i64 {
        self.first + self.samples.len() as i64
    }

    /// The stretch that follows this one after a break.
    pub fn successor(&self, settings: &[f64], time: Option<i64>) -> Self {
        Self {
            stamp: time.map(|time| (time, self.end())),
            settings: settings.to_vec(),
            rate: settings[0],
            origin: self.end(),
            first: self.end(),
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn is_good(sample: f64) -> bool {
        sample.abs() < LARGEST_SAMPLE
    }

    /// Whether it was good.
    #[inline(always)]
    pub fn push(&mut self, sample: f64) -> bool {
        let is_good = Self::is_good(sample);
        if is_good {
            self.last_good = sample
        } else {
            self.bad.push(self.end())
        }
        self.samples.push(self.last_good);
        is_good
    }

    /// Takes an array of doubles, and gives how many were bad.
    pub fn extend(&mut self, bytes: &[u8], scale: f64) -> usize {
        let ((words, flags), start) = (array::words_and_flags(bytes), self.samples.len());
        if append_scaled(words, scale, LARGEST_SAMPLE, &mut self.samples) && !flags.contains(&0) {
            self.last_good = self.samples[start..].last().copied().unwrap_or(self.last_good);
            return 0;
        }
        let samples = self.samples.split_off(start).into_iter().zip(flags);
        samples.filter(|&(sample, &flag)| !self.push(if flag == 0 { f64::NAN } else { sample })).count()
    }

    #[inline]
    pub fn set_speed(&mut self, rpm: f64) {
        let (rpm, end) = (if rpm.is_finite() { rpm.abs() } else { 0.0 }, self.end());
        if self.speeds.last().is_none_or(|&(_, last)| last != rpm) {
            self.speeds.pop_if(|(from, _)| *from == end);
            self.speeds.push((end, rpm));
        }
    }

    /// Whether a row at `time` goes on from the rows before. If so, its stamp is the one that the next is held to.
    #[inline]
    pub fn goes_on_at(&mut self, time: i64, is_array: bool, tolerance: Option<i64>) -> bool {
        match self.stamp {
            // A sample a row may repeat a stamp that is too coarse for it.
            Some((stamp, number)) if stamp == time && !is_array => {
                self.repeats.pop_if(|(first, _)| *first == number);
                self.repeats.push((number, self.end()));
            }
            Some(last) if !self.fits(time, last, tolerance) => return false,
            _ => self.stamp = Some((time, self.end())),
        }
        true
    }

    #[inline]
    fn fits(&self, time: i64, (stamp, number): (i64, i64), tolerance: Option<i64>) -> bool {
        let span = (self.end() - number) as f64 * SECOND as f64 / self.rate;
        let error = (time.saturating_sub(stamp) as f64 - span).abs();
        if let Some(tolerance) = tolerance {
            return error <= tolerance as f64;
        }
        error <= (span / 2.0).clamp(2.0, MOST_JITTER)
            || time % MILLISECOND == 0 && stamp % MILLISECOND == 0 && error < MILLISECOND as f64
    }

    /// The sample whose time the row with this first sample gives. It must have come in the current batch.
    pub fn stamped(&self, number: i64) -> i64 {
        let run = self.repeats.get(self.repeats.partition_point(|&(_, last)| last < number));
        run.map_or(number, |&(first, _)| first.min(number))
    }

    /// Call it after each batch.
    pub fn forget_repeats(&mut self) {
        self.repeats.clear();
    }

    /// Lets go of the samples before this number.
    pub fn forget_before(&mut self, number: i64) {
        let count = (number.min(self.end()) - self.first).max(0) as usize;
        if count == 0 {
            return;
        }
        self.first += count as i64;
        self.samples.drain(..count);
        self.filtered.drain(..count.min(self.filtered.len()));
        self.bad.drain(..self.bad.partition_point(|&bad| bad < self.first));
        self.speeds.drain(..self.speeds.partition_point(|&(from, _)| from <= self.first).saturating_sub(1));
    }

    pub fn bytes(&self) -> usize {
        let words = self.settings.len() + self.samples.capacity() + self.filtered.capacity() + self.bad.capacity();
        size_of::<Self>() + 8 * words + 16 * (self.speeds.capacity() + self.memory.len())
    }
}
