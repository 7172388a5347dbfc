//! The `simulator` connector: accelerometers on a few machines, of which the last develops a fault.

use std::f64::consts::TAU;

use fastrand::Rng;
use millrace_core::io::{Opened, Origin, Poll, Reading, Source};
use millrace_core::registry::{Arguments, Connector, Kind, Parameter};
use millrace_core::text::SECOND;
use millrace_core::{Registry, Result, bail};

use super::{Block, Spreader};

/// For a 6205: blows for each turn of the shaft, and how often in a turn the flaw passes through the load.
const FAULTS: [(&str, f64, f64); 3] =
    [("outer_race", 3.5848, 0.0), ("inner_race", 5.4152, 1.0), ("ball", 4.7135, 0.3983)];
const SWEEP_SECONDS: f64 = 10.0;

pub const CONNECTOR: Connector = Connector::source(
    "simulator",
    &[
        Parameter::optional("machines", Kind::List),
        Parameter::required("rate", Kind::Count),
        Parameter::optional("rpm", Kind::Number),
        Parameter::optional("sweep", Kind::Number),
        Parameter::optional("fault", Kind::Choice(&["none", "outer_race", "inner_race", "ball"])),
        Parameter::optional("onset", Kind::Duration),
        Parameter::optional("duration", Kind::Duration),
        Parameter::optional("seed", Kind::Count),
    ],
    source,
);

struct Machine {
    rng: Rng,
    turns: f64,
    fault: Option<(f64, f64)>,
    /// The turn at which the next blow falls.
    next_blow: f64,
    /// The housing's last two displacements.
    ringing: [f64; 2],
}

impl Machine {
    /// Near enough to a standard normal.
    fn noise(&mut self) -> f64 {
        let bits = self.rng.u64(..);
        let sum: u64 = (0..4).map(|part| bits >> (16 * part) & 0xFFFF).sum();
        (sum as f64 / 65_535.0 - 2.0) * 3_f64.sqrt()
    }

    /// In g, after a further part of a turn.
    fn sample(&mut self, advance: f64, severity: f64, resonance: [f64; 2]) -> f64 {
        self.turns += advance;
        let mut force = 0.015 * self.noise();
        if let Some((order, load_order)) = self.fault.filter(|_| self.turns >= self.next_blow) {
            force += severity * (0.6 + 0.4 * (TAU * load_order * self.turns).cos());
            self.next_blow += (1.0 + 0.005 * self.noise()) / order;
        }
        self.ringing = [force + resonance[0] * self.ringing[0] + resonance[1] * self.ringing[1], self.ringing[0]];
        let (sine, cosine) = (TAU * self.turns.fract()).sin_cos();
        0.04 * sine + 0.03 * sine * cosine + self.ringing[0] + 0.03 * self.noise()
    }
}

struct Simulator {
    spreader: Spreader,
    machines: Vec<Machine>,
    rpm: f64,
    sweep: f64,
    /// In samples.
    onset: u64,
    next: u64,
    end: u64,
}

fn source(arguments: &Arguments, reading: Reading, _: &Registry) -> Result<Opened> {
    let names = match arguments.list("machines") {
        [] => ["fan", "mill", "pump"].map(String::from).into(),
        names => names.to_vec(),
    };
    let origin = Origin { name: "the simulator".into(), unit: "row" };
    let rate = arguments.whole("rate").and_then(|rate| u32::try_from(rate).ok()).unwrap_or(0);
    let spreader = Spreader::new(&reading, names, rate, true).map_err(|error| error.within(&origin.name))?;
    let (rpm, sweep) = (arguments.number("rpm").unwrap_or(1797.0), arguments.number("sweep").unwrap_or(0.0));
    if sweep > 2.0 {
        bail!("`sweep` is a share of the speed, such as 0.2");
    }
    let fault = FAULTS.iter().find(|(name, ..)| *name == arguments.text("fault").unwrap_or("outer_race"));
    let mut rng = Rng::with_seed(arguments.whole("seed").unwrap_or(1) as u64);
    let machine = |is_last: bool| {
        let fault = fault.filter(|_| is_last).map(|&(_, order, load_order)| (order, load_order));
        Machine { turns: rng.f64(), rng: rng.fork(), fault, next_blow: 1.0, ringing: [0.0; 2] }
    };
    let machines = (1..=spreader.channels.len()).map(|number| number == spreader.channels.len()).map(machine).collect();
    let samples = |duration: i64| (duration as f64 / SECOND as f64 * f64::from(rate)).round() as u64;
    let end = samples(arguments.whole("duration").unwrap_or(30 * SECOND));
    let onset = arguments.whole("onset").map_or(end / 3, samples);
    Ok(Opened {
        source: Box::new(Simulator { spreader, machines, rpm, sweep, onset, next: 0, end }),
        origin,
        rate: None,
    })
}

impl Source for Simulator {
    fn poll(&mut self, _rows: usize) -> Result<Poll> {
        if self.next == self.end {
            return Ok(Poll::End);
        }
        let (rate, numbers) =
            (f64::from(self.spreader.rate), self.next..self.end.min(self.next + self.spreader.block_len() as u64));
        // The housing rings at 3.2 kHz, or lower if the rate does not reach that, and dies away in a millisecond or so.
        let decay = (-1200.0 / rate.max(12_000.0)).exp();
        let resonance = [2.0 * decay * (TAU * 3200.0 / rate.max(12_000.0)).cos(), -decay * decay];
        let speed =
            |number: u64| self.rpm * (1.0 + self.sweep / 2.0 * (TAU * number as f64 / rate / SWEEP_SECONDS).sin());
        let speeds: Vec<f64> = numbers.clone().map(speed).collect();
        let severity =
            |number: u64| number.saturating_sub(self.onset) as f64 / self.end.saturating_sub(self.onset).max(1) as f64;
        let severities: Vec<f64> = numbers.clone().map(severity).collect();
        let record = |machine: &mut Machine| {
            speeds
                .iter()
                .zip(&severities)
                .map(|(rpm, &severity)| machine.sample(rpm / 60.0 / rate, severity, resonance))
                .collect()
        };
        let samples = self.machines.iter_mut().map(record).collect();
        let block = Block { samples, speeds: vec![speeds; self.machines.len()], epoch: 0, first: self.next };
        self.next = numbers.end;
        Ok(Poll::Records(self.spreader.records(&block)))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        Some((self.next as f64, self.end as f64))
    }
}
