use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::sync::Arc;

use millrace_kernels::fourier::{Complex, unpack};
use num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

/// The transform of real samples. `realfft` does the same, but spends a third of its time unpacking, and on every bin.
pub struct RealTransform {
    plan: Arc<dyn Fft<f64>>,
    /// Empty for an odd length, which cannot be packed in pairs.
    twiddles: Vec<Complex>,
    packed: Vec<Complex64>,
    scratch: Vec<Complex64>,
}

impl RealTransform {
    pub fn new(len: usize) -> Self {
        let plan = FftPlanner::new().plan_fft_forward(if len.is_multiple_of(2) { len / 2 } else { len });
        let twiddle = |bin: usize| match Complex64::cis(-TAU * bin as f64 / len as f64) {
            _ if 2 * bin == len => [-1.0, 0.0],
            twiddle => [twiddle.re, twiddle.im],
        };
        Self {
            twiddles: if plan.len() < len { (0..=len / 2).map(twiddle).collect() } else { Vec::new() },
            packed: vec![0.0.into(); plan.len() + 1],
            scratch: vec![0.0.into(); plan.get_immutable_scratch_len()],
            plan,
        }
    }

    /// Writes the `wanted` bins, unscaled, at the start of `out`.
    pub fn run(&mut self, samples: &[f64], wanted: RangeInclusive<usize>, out: &mut [Complex64]) {
        let (len, first, out) = (self.plan.len(), *wanted.start(), &mut out[..wanted.end() + 1 - wanted.start()]);
        if self.twiddles.is_empty() {
            let widened: Vec<Complex64> = samples.iter().map(Complex64::from).collect();
            self.plan.process_immutable_with_scratch(&widened, &mut self.packed[..len], &mut self.scratch);
            self.packed[0].im = 0.0;
            return out.copy_from_slice(&self.packed[wanted]);
        }
        self.plan.process_immutable_with_scratch(
            bytemuck::cast_slice(samples),
            &mut self.packed[..len],
            &mut self.scratch,
        );
        self.packed[len] = self.packed[0];
        unpack(bytemuck::cast_slice(&self.packed), &self.twiddles, first, bytemuck::cast_slice_mut(out));
    }
}
