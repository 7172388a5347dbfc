//! `butterworth`, `chebyshev`, `fir` and `decimate`.

use std::sync::Arc;

use millrace_core::expr::Arithmetic;
use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::{Plan, Registry, Result, Stream, bail};

use crate::dsp::design::{self, Pass, Prototype};
use crate::signal::filtering::Filter;
use crate::signal::{Settings, Signal, parameters};

const PASSES: &[&str] = &["low", "high", "band", "notch"];
const MAX_ORDER: usize = 24;
const MAX_TAPS: usize = 65_535;
/// For each unit of the factor. The band from 0.8 to 1.2 of the new Nyquist frequency is the filter's slope.
const DECIMATION_TAPS: usize = 20;

pub const ALGORITHMS: [Algorithm; 4] = [
    Algorithm {
        name: "butterworth",
        parameters: parameters!["type": Choice(PASSES), "cutoff": Expressions, "q": Expression, "order": Expression, "output": Text],
        multiplies_rows: false,
        takes_changes: false,
        build: |plan, input, arguments, _| {
            filter(plan, input, arguments, "butterworth", |settings, pass| {
                Ok(Filter::Sections(Prototype::butterworth(order(settings)?).sections(pass)))
            })
        },
    },
    Algorithm {
        name: "chebyshev",
        parameters: parameters![
            "type": Choice(PASSES), "cutoff": Expressions, "q": Expression, "order": Expression, "ripple": Expression, "output": Text,
        ],
        multiplies_rows: false,
        takes_changes: false,
        build: |plan, input, arguments, _| filter(plan, input, arguments, "chebyshev", chebyshev),
    },
    Algorithm {
        name: "fir",
        parameters: parameters!["type": Choice(PASSES), "cutoff": Expressions, "q": Expression, "taps": Expression, "output": Text],
        multiplies_rows: false,
        takes_changes: false,
        build: |plan, input, arguments, _| filter(plan, input, arguments, "fir", fir),
    },
    Algorithm {
        name: "decimate",
        parameters: parameters!["factor": Expression],
        multiplies_rows: false,
        takes_changes: false,
        build: decimate,
    },
];

fn order(settings: &Settings) -> Result<usize> {
    settings.count("order", 4.0, 1..=MAX_ORDER)
}

fn chebyshev(settings: &Settings, pass: Pass) -> Result<Filter> {
    let ripple = settings.positive("ripple", 0.5)?;
    if !(1e-6..=20.0).contains(&ripple) {
        bail!("`ripple` must be from 0.000001 to 20 decibels, but it is {ripple}");
    }
    Ok(Filter::Sections(Prototype::chebyshev(order(settings)?, ripple).sections(pass)))
}

fn fir(settings: &Settings, pass: Pass) -> Result<Filter> {
    let count = settings.count("taps", 101.0, 3..=MAX_TAPS)?;
    if count.is_multiple_of(2) && matches!(pass, Pass::High(_) | Pass::Notch(..)) {
        bail!("`taps` must be odd for a high-pass or a notch");
    }
    Ok(Filter::Taps { taps: design::taps(pass, count), step: 1 })
}

fn filter(
    plan: &mut Plan,
    input: Stream,
    arguments: &Arguments,
    name: &'static str,
    make: fn(&Settings, Pass) -> Result<Filter>,
) -> Result<Stream> {
    let signal = Signal::new(plan, input, arguments, &["cutoff", "q", "order", "ripple", "taps"])?;
    let (kind, edges) = (arguments.text("type").unwrap_or_default().to_owned(), signal.count_of("cutoff"));
    match (&*kind, edges) {
        ("", _) => bail!("`type` is required: 'low', 'high', 'band' or 'notch'"),
        ("low" | "high", 0 | 2..) => bail!("a {kind}-pass needs one `cutoff`, in hertz"),
        ("band", 0 | 1 | 3..) => bail!("a band-pass needs cutoff=[LOW, HIGH], in hertz"),
        ("notch", 0 | 3..) => bail!("a notch needs cutoff=[LOW, HIGH], or one `cutoff` for its centre, in hertz"),
        other if other != ("notch", 1) && arguments.expr("q").is_some() => {
            bail!("`q` is for a notch with one `cutoff`")
        }
        _ => {}
    }
    let design = move |settings: &Settings| {
        let edges = settings.edges("cutoff")?;
        let pass = match (&*kind, edges.get(1)) {
            ("low", _) => Pass::Low(edges[0]),
            ("high", _) => Pass::High(edges[0]),
            ("band", _) => Pass::Band(edges[0], edges[1]),
            (_, Some(&high)) => Pass::Notch(edges[0], high),
            (_, None) => match edges[0] / settings.positive("q", 30.0)? {
                width if width < 0.5 => Pass::notch_at(edges[0], width),
                _ => bail!("`q` is so low that the notch is wider than the spectrum"),
            },
        };
        make(settings, pass)
    };
    signal.filtered(plan, name, arguments, Arc::new(design))
}

fn decimate(plan: &mut Plan, input: Stream, arguments: &Arguments, _: &Registry) -> Result<Stream> {
    let Some(factor) = arguments.expr("factor") else { bail!("`factor` is required") };
    let design = |settings: &Settings| {
        let step = settings.count("factor", 0.0, 2..=MAX_TAPS / DECIMATION_TAPS)?;
        if settings.list("factor") != [step as f64] {
            bail!("`factor` must be a whole number");
        }
        Ok(Filter::Taps { taps: design::taps(Pass::Low(0.5 / step as f64), DECIMATION_TAPS * step + 1), step })
    };
    let stream =
        Signal::new(plan, input, arguments, &["factor"])?.filtered(plan, "decimate", arguments, Arc::new(design))?;
    let rate = arguments.expr("rate").cloned().map_or_else(|| plan.field(input, "rate"), Ok)?;
    let (lowered, width) = (rate.arithmetic(Arithmetic::Divide, factor.clone())?, plan.schema(stream).len());
    let known = lowered.constant()?;
    let stream = plan.extended(stream, width, None, vec![("rate".into(), lowered)])?;
    known.iter().for_each(|rate| plan.declare_sample_rate(stream, rate.double()));
    Ok(stream)
}
