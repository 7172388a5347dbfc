//! Mathematics on slices, which knows nothing of rows or keys.

pub mod design;
mod envelope;
mod fourier;
pub mod lines;
mod real;
mod taper;
mod turning;

pub use envelope::Demodulator;
pub use fourier::Fourier;
pub use taper::Taper;
pub use turning::Turning;

/// `sin(πx) / πx`
fn sinc(x: f64) -> f64 {
    let angle = std::f64::consts::PI * x;
    if x == 0.0 { 1.0 } else { angle.sin() / angle }
}
