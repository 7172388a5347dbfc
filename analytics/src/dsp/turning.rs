use std::borrow::Cow;
use std::sync::LazyLock;

use millrace_kernels::signal::interpolate;

use super::sinc;

const TAPS: usize = 16;

/// Lanczos weights, for positions between two samples.
static WEIGHTS: LazyLock<Vec<[f64; TAPS]>> = LazyLock::new(|| {
    const PHASES: usize = 512;
    let row = |phase: usize| {
        let weights: [f64; TAPS] = std::array::from_fn(|tap| {
            let distance = (tap + 1) as f64 - (TAPS / 2) as f64 - phase as f64 / PHASES as f64;
            sinc(distance) * sinc(distance / (TAPS / 2) as f64)
        });
        let sum: f64 = weights.iter().sum();
        weights.map(|weight| weight / sum)
    };
    (0..=PHASES).map(row).collect()
});

/// How a shaft turned during one frame.
pub struct Turning {
    /// Shares of the frame, in order, each with its speed.
    spans: Vec<(f64, f64)>,
    /// The mean.
    pub rpm: f64,
}

impl Turning {
    pub fn new(spans: Vec<(f64, f64)>) -> Self {
        Self { rpm: spans.iter().map(|(share, rpm)| share * rpm).sum(), spans }
    }

    /// Of `values` at even steps of time, as many at even steps of angle. That keeps a line sharp while speed changes.
    pub fn by_angle<'a>(&self, values: &'a [f64]) -> Cow<'a, [f64]> {
        if self.spans.len() == 1 {
            return values.into();
        }
        let (len, mut positions) = (values.len() as f64, Vec::with_capacity(values.len()));
        let (mut time, mut angle) = (0.0, 0.0);
        for &(share, rpm) in &self.spans {
            let (pace, end) = (self.rpm / rpm, angle + share * len * rpm / self.rpm);
            let steps = positions.len()..values.len().min(end.ceil() as usize);
            positions.extend(steps.map(|step| (time + (step as f64 - angle) * pace).clamp(0.0, len - 1.0)));
            (time, angle) = (time + share * len, end);
        }
        positions.resize(values.len(), len - 1.0);
        let padded = [&[values[0]; TAPS / 2 - 1][..], values, &[values[values.len() - 1]; TAPS / 2]].concat();
        interpolate(&padded, &WEIGHTS, &mut positions);
        positions.into()
    }
}
