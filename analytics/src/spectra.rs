//! `frame`, `spectrum` and `envelope_spectrum`.

use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::{Plan, Registry, Result, Stream, Type, bail};
use millrace_kernels::signal::{combine, mean};

use crate::dsp::{Demodulator, Fourier, Taper, lines};
use crate::signal::framing::{Analysis, Cell, Frame, Rows};
use crate::signal::{Settings, Signal, parameters};

pub const DEFAULT_SIZE: f64 = 1024.0;
/// Below this a shaft counts as stopped.
pub const DEFAULT_MIN_RPM: f64 = 30.0;

pub const ALGORITHMS: [Algorithm; 3] = [
    Algorithm {
        name: "frame",
        parameters: parameters!["size": Expression, "hop": Expression, "window": Choice(&Taper::NAMES), "shape": Number],
        multiplies_rows: true,
        takes_changes: false,
        build: frame,
    },
    Algorithm {
        name: "spectrum",
        parameters: parameters![
            "size": Expression, "hop": Expression, "window": Choice(&Taper::NAMES), "shape": Number,
            "speed": Expression, "min_speed": Expression, "peaks": Count, "bands": Expressions,
        ],
        multiplies_rows: true,
        takes_changes: false,
        build: |plan, input, arguments, _| spectrum(plan, input, arguments, false),
    },
    Algorithm {
        name: "envelope_spectrum",
        parameters: parameters![
            "size": Expression, "hop": Expression, "window": Choice(&Taper::NAMES), "shape": Number,
            "speed": Expression, "min_speed": Expression, "peaks": Count, "bands": Expressions, "band": Expressions,
        ],
        multiplies_rows: true,
        takes_changes: false,
        build: |plan, input, arguments, _| spectrum(plan, input, arguments, true),
    },
];

pub fn doubles() -> Type {
    Type::array_of(Type::Double)
}

/// The window that `window` and `shape` name.
pub fn taper(arguments: &Arguments, default: &str) -> Result<Taper> {
    let chosen = arguments.text("window").unwrap_or(default);
    let (.., taper) = Taper::ALL.into_iter().find(|(name, ..)| *name == chosen).expect("the choice was checked");
    match arguments.number("shape").map(|shape| taper.shaped(shape)) {
        Some(None) => bail!("the window `{chosen}` has no `shape`"),
        shaped => shaped.flatten().unwrap_or(Ok(taper)),
    }
}

/// By default where bearings make a housing ring, or lower if the rate does not reach that.
pub fn demodulator(settings: &Settings, size: usize) -> Result<Demodulator> {
    let default = [(settings.rate / 6.0).min(2000.0), (settings.rate * 5.0 / 12.0).min(5000.0)];
    Ok(Demodulator::new(size, settings.band(default, size)?))
}

fn frame(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let taper = taper(arguments, "rectangular")?;
    Signal::new(plan, input, arguments, &["size", "hop"])?.framed(
        plan,
        "frame",
        &[("samples", doubles())],
        move |settings| {
            let framing @ (size, _) = settings.framing(DEFAULT_SIZE, 1)?;
            let (weights, mut tapered) = (taper.periodic(size), vec![0.0; size]);
            Ok(Analysis::new(framing, move |frame, rows| {
                combine(frame.samples, &weights, &mut tapered, |sample, weight| sample * weight);
                rows.push(&[Cell::Numbers(&tapered)]);
                Ok(())
            }))
        },
    )
}

fn spectrum(plan: &mut Plan, input: Stream, arguments: &Arguments, is_envelope: bool) -> Result<Stream> {
    let (taper, is_in_orders) = (taper(arguments, "hann")?, arguments.expr("speed").is_some());
    let peaks = arguments.whole("peaks").map_or(5, |peaks| usize::try_from(peaks).unwrap_or(usize::MAX));
    let signal = Signal::new(plan, input, arguments, &["size", "hop", "min_speed", "bands", "band"])?;
    if !is_in_orders && arguments.expr("min_speed").is_some() {
        bail!("`min_speed` needs `speed`");
    }
    let fields = [
        ("resolution", Type::Double),
        ("amplitudes", doubles()),
        ("peaks", doubles()),
        ("peak_amplitudes", doubles()),
        ("band_energy", doubles()),
        ("mean_rpm", Type::Double),
    ];
    let (kind, fields) =
        (if is_envelope { "envelope_spectrum" } else { "spectrum" }, &fields[..5 + usize::from(is_in_orders)]);
    signal.framed(plan, kind, fields, move |settings| {
        let framing @ (size, _) = settings.framing(if is_envelope { settings.rate } else { DEFAULT_SIZE }, 1)?;
        let mut demodulator = is_envelope.then(|| demodulator(settings, size)).transpose()?;
        let mut fourier = Fourier::new(taper.periodic(demodulator.as_ref().map_or(size, Demodulator::envelope_len)));
        let bands = bands(settings, if is_in_orders { f64::INFINITY } else { settings.rate / 2.0 })?;
        let (seconds, min_rpm) = (size as f64 / settings.rate, settings.positive("min_speed", DEFAULT_MIN_RPM)?);
        let peaks = if settings.wants("peaks") || settings.wants("peak_amplitudes") { peaks } else { 0 };
        Ok(Analysis::new(framing, move |frame: &Frame, rows: &mut Rows| {
            let turning = is_in_orders.then(|| frame.turning(min_rpm)).transpose()?;
            let values = demodulator.as_mut().map_or(frame.samples, |demodulator| demodulator.envelope(frame.samples));
            let values = turning.as_ref().map_or(values.into(), |turning| turning.by_angle(values));
            let rpm = turning.map(|turning| turning.rpm);
            let resolution = 1.0 / (seconds * rpm.map_or(1.0, |rpm| rpm / 60.0));

            fourier.transform(&values, mean(&values));
            let powers = if bands.is_empty() { &[][..] } else { fourier.powers() };
            let bin = |frequency: f64| ((frequency / resolution - 1e-9).ceil() as usize).min(powers.len());
            let energy =
                |&[low, high]: &[f64; 2]| powers[bin(low)..bin(high)].iter().fold(0.0, |sum, power| sum + power);
            let energies: Vec<f64> = bands.iter().map(energy).collect();
            let amplitudes = fourier.amplitudes();
            let lines = if peaks == 0 { Vec::new() } else { lines::strongest(amplitudes, peaks) };
            let (places, heights): (Vec<f64>, Vec<f64>) =
                lines.iter().map(|line| (line.place * resolution, line.amplitude)).unzip();
            rows.push(&[
                Cell::Number(resolution),
                Cell::Numbers(amplitudes),
                Cell::Numbers(&places),
                Cell::Numbers(&heights),
                Cell::Numbers(&energies),
                rpm.into(),
            ]);
            Ok(())
        }))
    })
}

fn bands(settings: &Settings, nyquist: f64) -> Result<Vec<[f64; 2]>> {
    let edges = settings.list("bands");
    match edges.as_chunks() {
        (bands, []) if bands.iter().all(|[low, high]| 0.0 <= *low && low < high) => {
            if let Some(edge) = edges.iter().find(|&&edge| edge > nyquist) {
                bail!("`bands` reaches {edge} Hz, which is above the Nyquist frequency, {nyquist} Hz");
            }
            Ok(bands.to_vec())
        }
        _ => bail!("`bands` must be pairs of a low and a high frequency, as in [10, 100, 100, 1000]"),
    }
}
