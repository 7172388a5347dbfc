//! Window functions.

use std::f64::consts::{PI, TAU};

use millrace_core::{Result, bail};
use num_complex::Complex64;

#[derive(Clone, Copy, Debug)]
pub enum Taper {
    /// The weights of a sum of cosines, with alternating signs.
    Cosines(&'static [f64]),
    Bartlett,
    BartlettHann,
    Bohman,
    Parzen,
    /// The share of it that is tapered.
    Tukey(f64),
    /// How many standard deviations lie between its middle and an end.
    Gaussian(f64),
    Kaiser(f64),
    /// How far down its side lobes are, in decibels.
    Chebyshev(f64),
}

impl Taper {
    pub const HANN: Self = Self::Cosines(&[0.5, 0.5]);
    pub const HAMMING: Self = Self::Cosines(&[0.54, 0.46]);

    /// Each with its number in ESP.
    pub const ALL: [(&str, i64, Self); 14] = [
        ("bartlett", 1, Self::Bartlett),
        ("bohman", 2, Self::Bohman),
        ("chebyshev", 3, Self::Chebyshev(100.0)),
        ("gaussian", 4, Self::Gaussian(2.5)),
        ("kaiser", 5, Self::Kaiser(0.5)),
        ("parzen", 6, Self::Parzen),
        ("rectangular", 7, Self::Cosines(&[1.0])),
        ("tukey", 10, Self::Tukey(0.5)),
        ("bartlett_hann", 11, Self::BartlettHann),
        ("blackman_harris", 12, Self::Cosines(&[0.35875, 0.48829, 0.14128, 0.01168])),
        ("blackman", 13, Self::Cosines(&[0.42, 0.5, 0.08])),
        ("hamming", 14, Self::HAMMING),
        ("hann", 15, Self::HANN),
        ("flat_top", 16, Self::Cosines(&[0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368])),
    ];

    pub const NAMES: [&str; 14] = {
        let (mut names, mut index) = ([""; 14], 0);
        while index < names.len() {
            names[index] = Self::ALL[index].0;
            index += 1;
        }
        names
    };

    /// `None` if this kind has no parameter.
    pub fn shaped(self, parameter: f64) -> Option<Result<Self>> {
        let (shaped, most) = match self {
            Self::Tukey(_) => (Self::Tukey(parameter), 1.0),
            Self::Gaussian(_) => (Self::Gaussian(parameter), 10.0),
            Self::Kaiser(_) => (Self::Kaiser(parameter), 100.0),
            Self::Chebyshev(_) => (Self::Chebyshev(parameter), 300.0),
            _ => return None,
        };
        let checked = || match (0.0..=most).contains(&parameter) {
            true => Ok(shaped),
            false => bail!("this window's parameter must be from 0 to {most}, but it is {parameter}"),
        };
        Some(checked())
    }

    /// For spectra: one period of a repeating window.
    pub fn periodic(self, len: usize) -> Vec<f64> {
        let mut weights = self.symmetric(len + 1);
        weights.pop();
        weights
    }

    pub fn symmetric(self, len: usize) -> Vec<f64> {
        match self {
            _ if len == 1 => vec![1.0],
            Self::Chebyshev(decibels) => chebyshev(len, decibels),
            _ => (0..len).map(|index| self.weight(index as f64 / (len - 1) as f64, len as f64)).collect(),
        }
    }

    /// `along` runs from 0 to 1.
    fn weight(self, along: f64, len: f64) -> f64 {
        let outward = (2.0 * along - 1.0).abs();
        match self {
            Self::Cosines(weights) => {
                let term = |(harmonic, weight): (i32, &f64)| (f64::from(harmonic) * (TAU * along - PI)).cos() * weight;
                (0..).zip(weights).map(term).sum()
            }
            Self::Bartlett => 1.0 - outward,
            Self::BartlettHann => 0.62 - 0.24 * outward + 0.38 * (PI * outward).cos(),
            Self::Bohman => (1.0 - outward) * (PI * outward).cos() + (PI * outward).sin() / PI,
            Self::Parzen => match outward * (len - 1.0) / len {
                reach if outward <= 0.5 => 1.0 - 6.0 * reach * reach * (1.0 - reach),
                reach => 2.0 * (1.0 - reach).powi(3),
            },
            Self::Tukey(share) if outward <= 1.0 - share => 1.0,
            Self::Tukey(share) => 0.5 - 0.5 * (PI * (1.0 - outward) / share).cos(),
            Self::Gaussian(deviations) => (-0.5 * (deviations * outward).powi(2)).exp(),
            Self::Kaiser(beta) => bessel(beta * (1.0 - outward * outward).sqrt()) / bessel(beta),
            Self::Chebyshev(_) => unreachable!("it is defined by its spectrum"),
        }
    }
}

/// The modified Bessel function of order zero, by its series.
fn bessel(x: f64) -> f64 {
    let next = |term: &mut f64, k: i32| {
        *term *= (x / f64::from(2 * k)).powi(2);
        (*term > 1e-18).then_some(*term)
    };
    1.0 + (1..).scan(1.0, next).sum::<f64>()
}

fn chebyshev(len: usize, decibels: f64) -> Vec<f64> {
    let order = (len - 1) as f64;
    let stretch = (10_f64.powf(decibels / 20.0).acosh() / order).cosh();
    let bin = |index: usize| {
        let angle = PI * index as f64 / len as f64;
        let x = stretch * angle.cos();
        let polynomial = match x.abs() {
            size if size > 1.0 => x.signum().powf(order) * (order * size.acosh()).cosh(),
            _ => (order * x.acos()).cos(),
        };
        Complex64::from_polar(polynomial, angle * order)
    };
    let mut spectrum: Vec<Complex64> = (0..len).map(bin).collect();
    rustfft::FftPlanner::new().plan_fft_forward(len).process(&mut spectrum);
    let top = spectrum.iter().fold(0.0, |top, weight| weight.re.max(top));
    spectrum.iter().map(|weight| weight.re / top).collect()
}
