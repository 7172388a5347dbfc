//! The numbers that an analysis is designed from, which can differ from key to key.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use millrace_core::{Fault, Result, bail};

use super::Signal;

/// The most samples in a frame, and so in one transform.
pub const MAX_SIZE: usize = 1 << 22;

pub type Design<T> = Arc<dyn Fn(&Settings) -> Result<T> + Send + Sync>;

pub struct Settings<'a> {
    signal: &'a Signal,
    values: &'a [f64],
    unwanted: &'a [String],
    /// Samples a second.
    pub rate: f64,
}

impl<'a> Settings<'a> {
    pub(super) fn new(signal: &'a Signal, values: &'a [f64], unwanted: &'a [String]) -> Result<Self> {
        if let Some(((name, _), _)) = signal.settings.iter().zip(values).find(|(_, value)| !value.is_finite()) {
            bail!("`{name}` is null or not finite");
        }
        if values[0] <= 0.0 {
            bail!("`rate` must be above zero, but it is {}", values[0]);
        }
        Ok(Self { signal, values, unwanted, rate: values[0] })
    }

    /// Whether anything reads the output field of this name.
    pub fn wants(&self, field: &str) -> bool {
        !self.unwanted.iter().any(|name| name == field)
    }

    pub fn list(&self, name: &str) -> Vec<f64> {
        self.signal
            .settings
            .iter()
            .zip(self.values)
            .filter(|((own, _), _)| *own == name)
            .map(|(_, value)| *value)
            .collect()
    }

    pub fn positive(&self, name: &str, default: f64) -> Result<f64> {
        match self.list(name)[..] {
            [] => Ok(default),
            [value] if value > 0.0 => Ok(value),
            _ => bail!("`{name}` must be one number above zero"),
        }
    }

    /// Rounded, so that a count can be worked out from the rate.
    pub fn count(&self, name: &str, default: f64, allowed: RangeInclusive<usize>) -> Result<usize> {
        match self.list(name).first().unwrap_or(&default).round() {
            count if count >= 0.0 && allowed.contains(&(count as usize)) => Ok(count as usize),
            count => bail!("`{name}` must be from {} to {}, but it is {count}", allowed.start(), allowed.end()),
        }
    }

    /// Frequencies in hertz that rise from above zero to below Nyquist, in cycles a sample.
    pub fn edges(&self, name: &str) -> Result<Vec<f64>> {
        let (edges, nyquist) = (self.list(name), self.rate / 2.0);
        if let Some(edge) = edges.iter().find(|&&edge| edge <= 0.0 || edge >= nyquist) {
            bail!("`{name}` has {edge} Hz, but must be above zero and below the Nyquist frequency, {nyquist} Hz");
        }
        if !edges.is_sorted_by(|low, high| low < high) {
            bail!("`{name}` must have its lower frequency first");
        }
        Ok(edges.iter().map(|edge| edge / self.rate).collect())
    }

    /// The bins of a frame of `size` samples that lie in `band`, edges included. None is at zero.
    pub fn band(&self, default: [f64; 2], size: usize) -> Result<RangeInclusive<usize>> {
        let [low, high] = match self.list("band")[..] {
            [] => default,
            [low, high] if 0.0 <= low && low < high => [low, high],
            _ => bail!("`band` must be [LOW, HIGH], in hertz"),
        };
        if high > self.rate / 2.0 {
            let whose = if self.list("band").is_empty() { "the default `band`" } else { "`band`" };
            bail!("{whose} reaches {high} Hz, which is above the Nyquist frequency, {} Hz", self.rate / 2.0);
        }
        let bin = |hertz: f64| hertz * size as f64 / self.rate;
        let bins = (bin(low).ceil() as usize).max(1)..=bin(high) as usize;
        if bins.is_empty() {
            bail!("no bin of a frame of {size} samples lies in `band`; raise `size`");
        }
        Ok(bins)
    }
}

/// What has been designed for each of the settings in use.
pub(super) struct Designs<T> {
    design: Design<T>,
    unwanted: Vec<String>,
    places: HashMap<Vec<u64>, Result<usize, Fault>>,
    /// What each of `made` was made from.
    values: Vec<Vec<f64>>,
    pub made: Vec<T>,
}

impl<T> Designs<T> {
    pub fn new(design: Design<T>, unwanted: Vec<String>) -> Self {
        Self { design, unwanted, places: HashMap::new(), values: Vec::new(), made: Vec::new() }
    }

    /// Its place in [`made`](Self::made).
    pub fn find(&mut self, signal: &Signal, values: &[f64]) -> Result<usize, Fault> {
        if let Some(place) = self.places.get(bytemuck::cast_slice(values)) {
            return place.clone();
        }
        let made = Settings::new(signal, values, &self.unwanted).and_then(|settings| (self.design)(&settings));
        let place = made.map_err(|error| Fault::new("bad setting", error)).map(|made| {
            self.made.push(made);
            self.values.push(values.to_vec());
            self.made.len() - 1
        });
        self.places.entry(bytemuck::cast_slice(values).to_vec()).or_insert(place).clone()
    }

    pub fn remake(&mut self, place: usize, signal: &Signal, design: &Design<T>) -> Result<()> {
        self.made[place] = design(&Settings::new(signal, &self.values[place], &self.unwanted)?)?;
        Ok(())
    }

    /// Call it between batches. Most designs are stale once they far outnumber the keys.
    pub fn sweep(&mut self, keys: usize) {
        if self.places.len() > 2 * keys + 16 {
            self.places.clear();
            self.made.clear();
            self.values.clear();
        }
    }
}
