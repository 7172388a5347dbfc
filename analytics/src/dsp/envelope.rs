use std::ops::RangeInclusive;
use std::sync::Arc;

use millrace_kernels::signal::combine;
use num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

use super::real::RealTransform;

/// Finds the envelope of one band of a frame.
///
/// The band's bins are moved down to zero and transformed back, which gives its analytic signal at a lower rate. That
/// is a band-pass filter, a Hilbert transform and a decimation in one.
pub struct Demodulator {
    forward: RealTransform,
    band: RangeInclusive<usize>,
    inverse: Arc<dyn Fft<f64>>,
    analytic: Vec<Complex64>,
    scratch: Vec<Complex64>,
    envelope: Vec<f64>,
}

impl Demodulator {
    pub fn new(size: usize, band: RangeInclusive<usize>) -> Self {
        // The envelope reaches as far as the band is wide.
        let len = (2 * band.clone().count()).next_power_of_two();
        let inverse = FftPlanner::new().plan_fft_inverse(len);
        Self {
            forward: RealTransform::new(size),
            band,
            analytic: vec![0.0.into(); len],
            scratch: vec![0.0.into(); inverse.get_inplace_scratch_len()],
            envelope: vec![0.0; len],
            inverse,
        }
    }

    /// How many values, evenly spread over the frame, an envelope has.
    pub fn envelope_len(&self) -> usize {
        self.envelope.len()
    }

    pub fn envelope(&mut self, samples: &[f64]) -> &[f64] {
        self.forward.run(samples, self.band.clone(), &mut self.analytic);
        self.analytic[self.band.clone().count()..].fill(0.0.into());
        self.inverse.process_with_scratch(&mut self.analytic, &mut self.scratch);
        let scale = 2.0 / samples.len() as f64;
        combine(&self.analytic, &self.analytic, &mut self.envelope, move |value, _| value.norm_sqr().sqrt() * scale);
        &self.envelope
    }
}
