use millrace_kernels::signal::{combine, mean, mean_square};

use num_complex::Complex64;

use super::real::RealTransform;

/// The transform of tapered frames of one size.
pub struct Fourier {
    taper: Vec<f64>,
    plan: RealTransform,
    input: Vec<f64>,

    bins: Vec<Complex64>,
    sizes: Vec<f64>,
    /// What turns a bin's size into a sine's amplitude, and its square into a share of the mean square.
    to_amplitude: f64,
    to_power: f64,
}

impl Fourier {
    pub fn new(taper: Vec<f64>) -> Self {
        let len = taper.len();
        Self::padded(taper, len)
    }

    /// A frame is filled up to `len` with zeros.
    pub fn padded(taper: Vec<f64>, len: usize) -> Self {
        let (plan, count) = (RealTransform::new(len), taper.len() as f64);
        Self {
            input: vec![0.0; len],
            bins: vec![0.0.into(); len / 2 + 1],
            sizes: vec![0.0; len / 2 + 1],
            to_amplitude: 2.0 / (mean(&taper) * count),
            to_power: 2.0 / (mean_square(&taper) * count * len as f64),
            plan,
            taper,
        }
    }

    /// The bins up to Nyquist, unscaled, of the samples less `offset`.
    pub fn transform(&mut self, samples: &[f64], offset: f64) -> &[Complex64] {
        combine(samples, &self.taper, &mut self.input, move |sample, weight| (sample - offset) * weight);
        self.plan.run(&self.input, 0..=self.input.len() / 2, &mut self.bins);
        &self.bins
    }

    /// Of the last transform. The bins at zero and at Nyquist have no mirror image, and so count half.
    fn sizes(&mut self, size: impl Fn(f64) -> f64) -> &mut [f64] {
        combine(&self.bins, &self.bins, &mut self.sizes, move |bin, _| size(bin.norm_sqr()));
        self.sizes[0] /= 2.0;
        if self.input.len().is_multiple_of(2) {
            self.sizes[self.input.len() / 2] /= 2.0;
        }
        &mut self.sizes
    }

    /// The amplitude of a sine at each bin of the last transform.
    pub fn amplitudes(&mut self) -> &mut [f64] {
        let scale = self.to_amplitude;
        self.sizes(move |square| square.sqrt() * scale)
    }

    /// Each bin's share of the mean square, in the last transform.
    pub fn powers(&mut self) -> &mut [f64] {
        let scale = self.to_power;
        self.sizes(move |square| square * scale)
    }

    /// The first of the largest bins of the last transform, leaving out that at zero. `None` if all are zero.
    pub fn dominant(&mut self) -> Option<usize> {
        combine(&self.bins, &self.bins, &mut self.sizes, |bin, _| bin.norm_sqr());
        let (_, top) = millrace_kernels::signal::extremes(&self.sizes[1..]);
        (top > 0.0).then(|| self.sizes[1..].iter().position(|&size| size == top))?.map(|bin| bin + 1)
    }
}
