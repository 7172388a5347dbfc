//! `bearing`: which part of a rolling bearing is flawed, from the order spectrum of the envelope.

use millrace_core::expr::Conversion;
use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::{Expr, Plan, Registry, Result, Stream, Type, bail};
use millrace_kernels::signal::mean;

use crate::dsp::{Fourier, Taper, lines};
use crate::signal::framing::{Analysis, Cell, Skipped};
use crate::signal::{Settings, Signal, parameters};
use crate::spectra::{DEFAULT_MIN_RPM, demodulator, doubles};

/// Each with how many blows it gives for each of its order: a ball's flaw strikes both races.
const FAULTS: [(&str, f64); 3] = [("outer_race", 1.0), ("inner_race", 1.0), ("ball", 2.0)];
const HARMONICS: usize = 3;
/// How far slip and an inexact speed can move a line.
const SLIP: f64 = 0.03;
/// A Hann window spreads a line over this many bins to either side.
const LINE_WIDTH: f64 = 1.5;
/// A knock once in up to this many turns is looked for as the cause of a line: a rub, or something loose.
const SLOWEST_KNOCK: f64 = 4.0;
/// A default frame is never longer.
const MOST_TURNS: f64 = 300.0;
/// For the default size of a frame, where the speed varies.
const USUAL_RPM: f64 = 1500.0;
/// A line of noise is this many times the median once in a million, and a fault needs two.
const THRESHOLD: f64 = 4.5;
/// With fewer, a bearing's lines cannot be told from the shaft's own harmonics.
const LEAST_TURNS: f64 = 10.0;
/// A line that modulates the envelope by less is rounding, however quiet the floor is.
const LEAST_FLOOR: f64 = 1e-3;
/// The transform of a constant leaves less than this share of it in other bins.
const ROUNDING: f64 = 1e-12;

pub const ALGORITHM: Algorithm = Algorithm {
    name: "bearing",
    parameters: parameters![
        "speed": Expression, "min_speed": Expression, "size": Expression, "hop": Expression, "band": Expressions,
        "bearing": Expression, "geometry": Expressions, "orders": Expressions, "sensitivity": Expression,
        "mains": Expression,
    ],
    multiplies_rows: true,
    takes_changes: false,
    build,
};

/// BPFO, BPFI and BSF.
fn orders(arguments: &Arguments, registry: &Registry) -> Result<Vec<Expr>> {
    let args = match (arguments.expr("bearing"), arguments.exprs("geometry"), arguments.exprs("orders")) {
        // XML gives 6205 as a number.
        (Some(name), [], []) if name.ty.is_number() => {
            vec![name.clone().convert(&Type::Long, Conversion::Java)?.convert(&Type::Text, Conversion::Java)?]
        }
        (Some(name), [], []) => vec![name.clone().to(&Type::Text)?],
        (None, sizes @ [_, _, _], []) => [sizes, &[0.0.into()]].concat(),
        (None, sizes @ [_, _, _, _], []) => sizes.to_vec(),
        (None, [], orders @ [_, _, _]) => return Ok(orders.to_vec()),
        _ => bail!(
            "give one of bearing='6205', geometry=[BALLS, BALL_DIAMETER, PITCH_DIAMETER, CONTACT_ANGLE] or orders=[BPFO, BPFI, BSF]"
        ),
    };
    ["bpfo", "bpfi", "bsf"].iter().map(|name| registry.call(name, args.clone())).collect()
}

fn build(plan: &mut Plan, input: Stream, arguments: &Arguments, registry: &Registry) -> Result<Stream> {
    if arguments.expr("speed").is_none() {
        bail!("`speed` is required, in revolutions a minute");
    }
    let mut signal =
        Signal::new(plan, input, arguments, &["min_speed", "size", "hop", "band", "sensitivity", "mains"])?;
    signal.set(plan, "orders", &orders(arguments, registry)?)?;
    let fields = [
        ("fault", Type::Text),
        ("streak", Type::Long),
        ("score", Type::Double),
        ("unseen", Type::Text),
        ("peak_hz", Type::Double),
        ("peak_order", Type::Double),
        ("mean_rpm", Type::Double),
        ("resolution", Type::Double),
        ("amplitudes", doubles()),
    ];
    let constant_rpm = signal.constant_speed();
    signal.framed(plan, "bearing", &fields, move |settings| design(settings, constant_rpm))
}

fn design(settings: &Settings, constant_rpm: Option<f64>) -> Result<Analysis> {
    let min_rpm = settings.positive("min_speed", DEFAULT_MIN_RPM)?;

    let orders: Vec<f64> =
        settings.list("orders").iter().zip(FAULTS).map(|(order, (_, blows))| order * blows).collect();
    if orders.iter().any(|&order| order < 1.0) {
        bail!("`orders` are multiples of the shaft's speed, such as [3.58, 5.42, 2.36]");
    }
    let turns = orders.iter().map(|&order| 2.0 * LINE_WIDTH / from_whole(order)).fold(2.0 * LEAST_TURNS, f64::max);
    let rpm = constant_rpm.filter(|&rpm| rpm >= min_rpm).unwrap_or(USUAL_RPM);
    let framing @ (size, _) = settings.framing((turns.min(MOST_TURNS) * 60.0 / rpm).max(1.0) * settings.rate, 1)?;
    let hum_hz = 2.0 * settings.positive("mains", f64::NAN)?;
    let (seconds, threshold) = (size as f64 / settings.rate, THRESHOLD / settings.positive("sensitivity", 1.0)?);
    let mut demodulator = demodulator(settings, size)?;
    let mut fourier = Fourier::new(Taper::HANN.periodic(demodulator.envelope_len()));
    Ok(Analysis::new(framing, move |frame, rows| {
        let turning = frame.turning(min_rpm)?;
        let turns = turning.rpm / 60.0 * seconds;
        let envelope = turning.by_angle(demodulator.envelope(frame.samples));
        let level = mean(&envelope);
        if level <= ROUNDING * frame.samples[0].abs() {
            return Err("frames skipped because the sensor gave nothing in `band`");
        }
        fourier.transform(&envelope, level);
        let spectrum = OrderSpectrum::new(fourier.amplitudes(), turns, hum_hz * seconds, &orders, level)?;
        let unseen = orders.iter().zip(FAULTS).find(|(order, _)| spectrum.is_masked(*order * turns));

        let scored = orders.iter().zip(FAULTS).map(|(&order, (fault, blows))| (spectrum.comb(order, blows), fault));
        let ((score, bin), fault) =
            scored.reduce(|best, next| if next.0.0 > best.0.0 { next } else { best }).expect("there are faults");
        let (fault, line) = match score >= threshold {
            true => (fault, Some(lines::refined(spectrum.amplitudes, bin))),
            false => ("none", lines::strongest(spectrum.amplitudes, 1).pop()),
        };
        rows.push(&[
            Cell::Text(fault),
            Cell::Whole(
                frame.streak(FAULTS.iter().position(|(name, _)| *name == fault).map_or(-1, |index| index as i64)),
            ),
            Cell::Number(score),
            unseen.map_or(Cell::Null, |(_, (fault, _))| Cell::Text(fault)),
            line.map(|line| line.place / seconds).into(),
            line.map(|line| line.place / turns).into(),
            Cell::Number(turning.rpm),
            Cell::Number(1.0 / turns),
            Cell::Numbers(spectrum.amplitudes),
        ]);
        Ok(())
    }))
}

fn from_whole(number: f64) -> f64 {
    (number - number.round()).abs()
}

struct OrderSpectrum<'a> {
    /// As far as the highest harmonic that is looked for, and its floor.
    amplitudes: &'a [f64],
    /// Bins to an order.
    turns: f64,
    /// The bin of twice the mains frequency, or NaN.
    hum: f64,
    least_floor: f64,
}

impl<'a> OrderSpectrum<'a> {
    fn new(amplitudes: &'a [f64], turns: f64, hum: f64, orders: &[f64], level: f64) -> Result<Self, Skipped> {
        let highest = orders.iter().fold(0.0, |highest, &order| order.max(highest)) * (1.0 + SLIP) * turns;
        if turns < LEAST_TURNS {
            return Err("frames skipped for having under 10 turns of the shaft (raise `size`)");
        } else if 2.0 * highest + 1.0 >= amplitudes.len() as f64 {
            return Err("frames skipped because `band` is too narrow for the shaft's speed");
        }
        let reach = (HARMONICS as f64 * highest + Self::floor_reach(turns)) as usize + 2;
        Ok(Self {
            amplitudes: &amplitudes[..reach.min(amplitudes.len())],
            turns,
            hum,
            least_floor: level * LEAST_FLOOR,
        })
    }

    /// An order to either side, or enough bins for a steady median.
    fn floor_reach(turns: f64) -> f64 {
        turns.max(25.0)
    }

    fn floor(&self, place: f64) -> f64 {
        let reach = Self::floor_reach(self.turns);
        let bins = ((place - reach) as usize).max(2)..((place + reach) as usize + 1).min(self.amplitudes.len());
        let mut near = self.amplitudes.get(bins).unwrap_or_default().to_vec();
        let middle = near.len() / 2;
        if near.is_empty() {
            f64::INFINITY
        } else {
            near.select_nth_unstable_by(middle, f64::total_cmp).1.max(self.least_floor)
        }
    }

    /// Unbalance, misalignment, gears and vanes give lines at whole orders, and a motor hums with the mains.
    fn is_masked(&self, place: f64) -> bool {
        [self.turns, self.hum].iter().any(|spacing| from_whole(place.round() / spacing) * spacing < LINE_WIDTH)
    }

    fn asynchronous(&self, place: f64) -> f64 {
        self.amplitudes.get(place.round() as usize).copied().filter(|_| !self.is_masked(place)).unwrap_or(0.0)
    }

    fn highest(&self, place: f64, reach: f64) -> f64 {
        let bins = (place - reach).round().max(2.0) as usize..=(place + reach).round() as usize;
        self.amplitudes.get(bins).unwrap_or_default().iter().copied().fold(0.0, f64::max)
    }

    /// Whether a line is only a sideband of a stronger one, or a harmonic of a slower knock.
    fn is_explained(&self, place: f64, blows: f64) -> bool {
        let amplitude = self.highest(place, 0.5);
        let is_carrier = |side: f64| self.highest(place + side * self.turns, SLIP * self.turns) > 1.5 * amplitude;
        let is_harmonic = |number: usize| {
            (1..number).all(|lower| self.highest(place * lower as f64 / number as f64, 0.5) > 0.4 * amplitude)
        };
        let numbers = blows as usize + 1..=(place / self.turns * SLOWEST_KNOCK) as usize + 1;
        [-2.0, -1.0, 1.0, 2.0].into_iter().any(is_carrier) || numbers.into_iter().any(is_harmonic)
    }

    /// How far a line near `order`, and the better of its next harmonics, both stand above the floor. Also the line's bin.
    fn comb(&self, order: f64, blows: f64) -> (f64, usize) {
        let centre = order * self.turns;
        let floors: [f64; HARMONICS] = std::array::from_fn(|index| self.floor(centre * (index + 1) as f64));
        let step = 0.5 / HARMONICS as f64;
        let steps = (centre * SLIP / step) as i64;
        let score = |offset: i64| {
            let place = centre + offset as f64 * step;
            let height = |index: usize| self.asynchronous(place * (index + 1) as f64) / floors[index];
            (height(0).min((1..HARMONICS).map(height).fold(0.0, f64::max)), place)
        };
        let (score, place) =
            (-steps..=steps).map(score).fold((0.0, centre), |best, next| if next.0 > best.0 { next } else { best });
        let top = self.top_near(place.round() as usize);
        let is_explained =
            score > THRESHOLD / 2.0 && self.is_explained(lines::refined(self.amplitudes, top).place, blows);
        (if is_explained { 0.0 } else { score }, top)
    }

    fn top_near(&self, bin: usize) -> usize {
        (bin - 1..=bin + 1).max_by(|&a, &b| self.amplitudes[a].total_cmp(&self.amplitudes[b])).unwrap_or(bin)
    }
}
