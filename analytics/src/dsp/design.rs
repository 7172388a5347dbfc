//! Filters from plain parameters. Frequencies are in cycles a sample, so Nyquist is 0.5.

use std::f64::consts::{PI, TAU};

use millrace_kernels::biquad::Section;
use num_complex::Complex64;

use super::{Taper, sinc};

#[derive(Clone, Copy, Debug)]
pub enum Pass {
    Low(f64),
    High(f64),
    Band(f64, f64),
    Notch(f64, f64),
}

/// The frequency of the analogue filter that the bilinear transform moves to `frequency`.
fn warped(frequency: f64) -> f64 {
    (PI * frequency).tan()
}

impl Pass {
    /// The stop band of this width whose null falls on `centre`. Warping makes it a little lopsided.
    pub fn notch_at(centre: f64, width: f64) -> Self {
        let (square, half) = (warped(centre).powi(2), warped(width) * (1.0 + warped(centre).powi(2)) / 2.0);
        let edge = |side: f64| ((half * half + square).sqrt() + side * half).atan() / PI;
        Self::Notch(edge(-1.0), edge(1.0))
    }
}

/// A low-pass filter with its edge at one radian a second.
pub struct Prototype {
    /// One of each conjugate pair, and last the real one, if any.
    poles: Vec<Complex64>,
    gain: f64,
}

impl Prototype {
    fn on_ellipse(order: usize, width: f64, height: f64, gain: f64) -> Self {
        let pole = |index: usize| match PI * (2 * index + 1) as f64 / (2 * order) as f64 {
            _ if 2 * index + 1 == order => Complex64::from(-width),
            angle => Complex64::new(-width * angle.sin(), height * angle.cos()),
        };
        Self { poles: (0..order.div_ceil(2)).map(pole).collect(), gain }
    }

    pub fn butterworth(order: usize) -> Self {
        Self::on_ellipse(order, 1.0, 1.0, 1.0)
    }

    /// Type I, with `ripple` decibels in the pass band.
    pub fn chebyshev(order: usize, ripple: f64) -> Self {
        let spread = (10_f64.powf(ripple / 10.0) - 1.0).sqrt().recip().asinh() / order as f64;
        let gain = if order.is_multiple_of(2) { 10_f64.powf(-ripple / 20.0) } else { 1.0 };
        Self::on_ellipse(order, spread.sinh(), spread.cosh(), gain)
    }

    /// The sharpest section comes last, and each has a gain of one in the pass band.
    pub fn sections(&self, pass: Pass) -> Vec<Section> {
        let digital = |pole: Complex64| (1.0 + pole) / (1.0 - pole);
        let (low, high) = match pass {
            Pass::Low(edge) | Pass::High(edge) => (warped(edge), warped(edge)),
            Pass::Band(low, high) | Pass::Notch(low, high) => (warped(low), warped(high)),
        };
        let (centre, half_width) = (2.0 * (low * high).sqrt().atan(), (high - low) / 2.0);
        let mut sections = Vec::new();
        for &pole in self.poles.iter().rev() {
            let is_real = pole.im == 0.0;
            let conjugates = |pole: Complex64| [digital(pole), digital(pole).conj()];
            let edge = |pole: Complex64| if is_real { [digital(pole), 0.0.into()] } else { conjugates(pole) };
            let band = |middle: Complex64| {
                let offset = (middle * middle - low * high).sqrt();
                match is_real {
                    true => vec![[digital(middle + offset), digital(middle - offset)]],
                    false => vec![conjugates(middle + offset), conjugates(middle - offset)],
                }
            };
            let (pairs, zeros, passed) = match pass {
                Pass::Low(_) => (vec![edge(pole * low)], if is_real { [1.0, 0.0] } else { [2.0, 1.0] }, 0.0),
                Pass::High(_) => (vec![edge(low / pole)], if is_real { [-1.0, 0.0] } else { [-2.0, 1.0] }, PI),
                Pass::Band(..) => (band(pole * half_width), [0.0, -1.0], centre),
                Pass::Notch(..) => (band(half_width / pole), [-2.0 * centre.cos(), 1.0], 0.0),
            };
            for [a, b] in pairs {
                let (poles, delay) = ([-(a + b).re, (a * b).re], Complex64::from_polar(1.0, -passed));
                let size = |[first, second]: [f64; 2]| (1.0 + delay * (first + delay * second)).norm();
                let gain = size(poles) / size(zeros) * if sections.is_empty() { self.gain } else { 1.0 };
                sections.push([gain, gain * zeros[0], gain * zeros[1], poles[0], poles[1]]);
            }
        }
        sections
    }
}

/// A sinc under a Hamming window, with a gain of one in the pass band. To pass Nyquist, `count` must be odd.
pub fn taps(pass: Pass, count: usize) -> Vec<f64> {
    let (bands, passed): (&[(f64, f64)], f64) = match pass {
        Pass::Low(edge) => (&[(0.0, edge)], 0.0),
        Pass::High(edge) => (&[(edge, 0.5)], 0.5),
        Pass::Band(low, high) => (&[(low, high)], low.midpoint(high)),
        Pass::Notch(low, high) => (&[(0.0, low), (high, 0.5)], 0.0),
    };
    let offsets = || (0..count).map(|index| index as f64 - (count - 1) as f64 / 2.0);
    let tap = |(offset, weight): (f64, f64)| {
        let below = |edge: f64| 2.0 * edge * sinc(2.0 * edge * offset);
        weight * bands.iter().map(|&(low, high)| below(high) - below(low)).sum::<f64>()
    };
    let taps: Vec<f64> = offsets().zip(Taper::HAMMING.symmetric(count)).map(tap).collect();
    let gain: f64 = offsets().zip(&taps).map(|(offset, tap)| tap * (TAU * passed * offset).cos()).sum();
    taps.iter().map(|tap| tap / gain).collect()
}
