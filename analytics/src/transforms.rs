//! `stft` and `cepstrum`, and the same under ESP's names and parameters.

use std::f64::consts::{PI, TAU};

use millrace_core::ops::Number;
use millrace_core::registry::{Algorithm, Arguments, Kind, Parameter};
use millrace_core::{Plan, Registry, Result, Stream, Type, bail};
use num_complex::Complex64;
use rustfft::FftPlanner;

use crate::dsp::{Fourier, Taper};
use crate::signal::framing::{Analysis, Cell};
use crate::signal::{MAX_SIZE, Signal, parameters};
use crate::spectra::{DEFAULT_SIZE, doubles, taper};

macro_rules! esp_parameters {
    ($($name:literal: $kind:ident),*) => {
        &[
            Parameter::required("input", Kind::Expression),
            Parameter::optional("timeId", Kind::Expression),
            Parameter::optional("windowLength", Kind::Count),
            Parameter::optional("overlap", Kind::Count),
            Parameter::optional("windowType", Kind::Count),
            Parameter::optional("windowParam", Kind::Expression),
            $(Parameter::optional($name, Kind::$kind),)*
        ]
    };
}

pub const ALGORITHMS: [Algorithm; 4] = [
    Algorithm {
        name: "stft",
        parameters: parameters![
            "size": Expression, "hop": Expression, "window": Choice(&Taper::NAMES), "shape": Number, "padded_size": Expression,
        ],
        multiplies_rows: true,
        takes_changes: false,
        build: stft,
    },
    Algorithm {
        name: "cepstrum",
        parameters: parameters!["size": Expression, "hop": Expression, "window": Choice(&Taper::NAMES), "shape": Number, "complex": Bool],
        multiplies_rows: true,
        takes_changes: false,
        build: cepstrum,
    },
    Algorithm {
        name: "STFT",
        parameters: esp_parameters!["fftLength": Count, "binsInSchema": Count],
        multiplies_rows: true,
        takes_changes: false,
        build: esp_stft,
    },
    Algorithm {
        name: "Cepstrum",
        parameters: esp_parameters!["complexCepstrum": Bool],
        multiplies_rows: true,
        takes_changes: false,
        build: esp_cepstrum,
    },
];

/// A negative zero would make it -π for π.
fn phase(bin: Complex64) -> f64 {
    (bin.im + 0.0).atan2(bin.re)
}

/// The power and phase of the first `count` bins of a transform of `len` samples, as rows or else as two lists.
fn short_time(weights: Vec<f64>, hop: usize, [len, count]: [usize; 2], rate: f64, as_lists: bool) -> Analysis {
    let (size, mut fourier) = (weights.len(), Fourier::padded(weights, len));
    Analysis::new((size, hop), move |frame, rows| {
        let half = fourier.transform(frame.samples, 0.0);
        let bins = (0..count).map(|bin| half.get(bin).copied().unwrap_or_else(|| half[len - bin].conj()));
        let (powers, phases): (Vec<f64>, Vec<f64>) = bins.map(|bin| (bin.norm_sqr(), phase(bin))).unzip();
        if as_lists {
            rows.push(&[Cell::Numbers(&powers), Cell::Numbers(&phases)]);
            return Ok(());
        }
        for (bin, (power, phase)) in (0..).zip(powers.into_iter().zip(phases)) {
            let frequency = bin as f64 * rate / len as f64;
            rows.push(&[Cell::Whole(bin), Cell::Number(power), Cell::Number(phase), Cell::Number(frequency)]);
        }
        Ok(())
    })
}

const BIN_FIELDS: [(&str, Type); 4] =
    [("bin", Type::Long), ("power", Type::Double), ("phase", Type::Double), ("frequency", Type::Double)];

fn stft(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let taper = taper(arguments, "hann")?;
    Signal::new(plan, input, arguments, &["size", "hop", "padded_size"])?.framed(
        plan,
        "stft",
        &BIN_FIELDS,
        move |settings| {
            let (size, hop) = settings.framing(DEFAULT_SIZE, 2)?;
            let len = settings.count("padded_size", size as f64, size..=MAX_SIZE)?;
            Ok(short_time(taper.periodic(size), hop, [len, len / 2 + 1], settings.rate, false))
        },
    )
}

/// Takes out the jumps of a whole turn, and then the straight line that a delay adds.
fn unwrap_phase(logarithms: &mut [Complex64]) {
    for bin in 1..logarithms.len() {
        logarithms[bin].im -= TAU * ((logarithms[bin].im - logarithms[bin - 1].im) / TAU).round_ties_even();
    }
    let middle = logarithms.len().div_ceil(2);
    let slope = PI * (logarithms[middle].im / PI).round() / middle as f64;
    logarithms.iter_mut().enumerate().for_each(|(bin, logarithm)| logarithm.im -= slope * bin as f64);
}

fn cepstral(weights: Vec<f64>, hop: usize, rate: f64, is_complex: bool) -> Analysis {
    let (size, mut fourier) = (weights.len(), Fourier::new(weights));
    let inverse = FftPlanner::new().plan_fft_inverse(size);
    Analysis::new((size, hop), move |frame, rows| {
        let logarithm = |bin: &Complex64| {
            Complex64::new(0.5 * bin.norm_sqr().max(f64::MIN_POSITIVE).ln(), if is_complex { phase(*bin) } else { 0.0 })
        };
        let mut bins: Vec<Complex64> = fourier.transform(frame.samples, 0.0).iter().map(logarithm).collect();
        (bins.len()..size).for_each(|bin| bins.push(bins[size - bin].conj()));
        if is_complex {
            unwrap_phase(&mut bins);
        }
        inverse.process(&mut bins);
        let cepstrum: Vec<f64> = bins.iter().map(|value| value.re / size as f64).collect();
        rows.push(&[Cell::Numbers(&cepstrum), Cell::Number(1.0 / rate)]);
        Ok(())
    })
}

fn cepstrum(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (taper, is_complex) = (taper(arguments, "hann")?, arguments.is_true("complex"));
    let fields = [("cepstrum", doubles()), ("resolution", Type::Double)];
    Signal::new(plan, input, arguments, &["size", "hop"])?.framed(plan, "cepstrum", &fields, move |settings| {
        let (size, hop) = settings.framing(DEFAULT_SIZE, 1)?;
        Ok(cepstral(taper.periodic(size), hop, settings.rate, is_complex))
    })
}

fn count(arguments: &Arguments, name: &str, default: usize, least: usize, most: usize) -> Result<usize> {
    match arguments.whole(name).map_or(Ok(default), usize::try_from) {
        Ok(count) if (least..=most).contains(&count) => Ok(count),
        _ => bail!("`{name}` must be from {least} to {most}"),
    }
}

/// ESP's window, which is symmetric, and its hop.
fn esp_framing(arguments: &Arguments) -> Result<(Vec<f64>, usize)> {
    let size = count(arguments, "windowLength", 64, 2, MAX_SIZE)?;
    let (overlap, number) =
        (count(arguments, "overlap", size / 2, 0, size - 1)?, arguments.whole("windowType").unwrap_or(12));
    let Some((.., taper)) = Taper::ALL.into_iter().find(|(_, own, _)| *own == number) else {
        bail!("`windowType` must be from 1 to 7, or from 10 to 16");
    };
    let parameter =
        arguments.expr("windowParam").map_or(Ok((-1.0).into()), |expr| crate::double("windowParam", expr))?;
    let Some(parameter) = parameter.constant()?.map(|value| value.double()) else {
        bail!("`windowParam` must be a constant")
    };
    let taper = taper.shaped(parameter).filter(|_| parameter >= 0.0).unwrap_or(Ok(taper))?;
    Ok((taper.symmetric(size), size - overlap))
}

/// `timeId` is that of a frame's last sample, and `key` counts the rows.
fn esp_rows(
    plan: &mut Plan,
    input: Stream,
    arguments: &Arguments,
    kind: &'static str,
    fields: &[(&str, Type)],
    analysis: impl Fn() -> Analysis + Send + Sync + 'static,
) -> Result<Stream> {
    let timed = crate::with_last(plan, input, arguments.expr("timeId").map(|time| ("timeId".into(), time.clone())))?;
    let mut signal = Signal::counted(plan, timed, arguments)?;
    // ESP lets an output copy the last sample.
    signal.field.take_if(|field| plan.schema(input)[*field].ty.is_word());
    let stream = signal.framed(plan, kind, fields, move |_| Ok(analysis()))?;
    let numbered = plan.add(Number { name: "key".into(), ..Number::default() }, &[stream])?;
    let width = plan.schema(stream).len();
    let added = plan.fields(numbered).split_off(width);
    plan.extended(numbered, width, None, added)
}

fn esp_stft(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let (weights, hop) = esp_framing(arguments)?;
    let len = count(arguments, "fftLength", weights.len().max(256), weights.len(), MAX_SIZE)?;
    let bins = count(arguments, "binsInSchema", len.min(256), 1, len)?;
    let lists = [("powerList", doubles()), ("phaseList", doubles())];
    let as_lists = arguments.outputs.iter().any(|output| lists.iter().any(|(name, _)| name == output));
    let fields = if as_lists { &lists[..] } else { &BIN_FIELDS[..3] };
    esp_rows(plan, input, arguments, "stft", fields, move || {
        short_time(weights.clone(), hop, [len, bins], 1.0, as_lists)
    })
}

fn esp_cepstrum(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let ((weights, hop), is_complex) = (esp_framing(arguments)?, arguments.is_true("complexCepstrum"));
    esp_rows(plan, input, arguments, "cepstrum", &[("cepstrumList", doubles())], move || {
        cepstral(weights.clone(), hop, 1.0, is_complex)
    })
}
