//! `condition`: the usual features of each frame.

use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::{Plan, Registry, Result, Stream, Type, bail};
use millrace_kernels::signal::{extremes, mean, mean_square, moments};

use crate::dsp::design::{Pass, Prototype};
use crate::dsp::{Fourier, Taper};
use crate::signal::framing::{Analysis, Cell};
use crate::signal::{Settings, Signal, parameters};
use crate::spectra::{DEFAULT_SIZE, taper};

const BAND_ORDER: usize = 4;

pub const ALGORITHM: Algorithm = Algorithm {
    name: "condition",
    parameters: parameters!["size": Expression, "hop": Expression, "window": Choice(&Taper::NAMES), "shape": Number, "band": Expressions],
    multiplies_rows: true,
    takes_changes: false,
    build,
};

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (signal, taper) = (Signal::new(plan, input, arguments, &["size", "hop", "band"])?, taper(arguments, "hann")?);
    let names = ["mean", "rms", "peak", "peak_to_peak", "crest", "skewness", "kurtosis", "dominant_hz", "bandpass_rms"];
    let count = match signal.count_of("band") {
        0 => names.len() - 1,
        2 => names.len(),
        _ => bail!("`band` must be [LOW, HIGH], in hertz"),
    };
    signal.framed(plan, "condition", &names.map(|name| (name, Type::Double))[..count], move |settings| {
        design(settings, taper)
    })
}

fn design(settings: &Settings, taper: Taper) -> Result<Analysis> {
    let framing @ (size, _) = settings.framing(DEFAULT_SIZE, 1)?;
    let sections = match settings.edges("band")?[..] {
        [low, high] if settings.wants("bandpass_rms") => {
            Prototype::butterworth(BAND_ORDER).sections(Pass::Band(low, high))
        }
        _ => Vec::new(),
    };
    let (mut fourier, rate) =
        (settings.wants("dominant_hz").then(|| Fourier::new(taper.periodic(size))), settings.rate);
    let analysis = Analysis::new(framing, move |frame, rows| {
        let (low, high) = extremes(frame.samples);
        // Rounding in the mean of a constant would give it a shape.
        let mean = if low == high { low } else { mean(frame.samples) };
        let [variance, third, fourth] = moments(frame.samples, mean);
        let (rms, peak) = ((variance + mean * mean).sqrt(), high.max(-low));
        let ratio = |top: f64, bottom: f64| Cell::from((bottom > 0.0).then(|| top / bottom));
        let dominant = fourier.as_mut().filter(|_| low < high).and_then(|fourier| {
            fourier.transform(frame.samples, 0.0);
            fourier.dominant()
        });
        rows.push(&[
            Cell::Number(mean),
            Cell::Number(rms),
            Cell::Number(peak),
            Cell::Number(high - low),
            ratio(peak, rms),
            ratio(third, variance * variance.sqrt()),
            ratio(fourth, variance * variance),
            dominant.map(|bin| bin as f64 * rate / size as f64).into(),
            Cell::Number(mean_square(frame.filtered).sqrt()),
        ]);
        Ok(())
    });
    Ok(Analysis { sections, ..analysis })
}
