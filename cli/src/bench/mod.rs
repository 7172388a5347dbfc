//! `millrace bench`: the workloads of `benches/`, on events that it makes up.

mod data;

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use millrace::core::{Error, Limits, Result};
use millrace::lang::{Environment, Language, Tokens};
use millrace::timing::{Pass, Trial};

/// With these two, all the workloads take under a minute however slow the board is.
const ENOUGH: Duration = Duration::from_millis(1500);
const LONGEST_PASS: Duration = Duration::from_millis(2500);
const MOST_PASSES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Data {
    Readings,
    Samples,
    Places,
}

macro_rules! workloads {
    ($($name:literal)*; $($other:literal $file:literal $data:ident),*) => {
        [
            $(($name, include_str!(concat!("../../../benches/workloads/", $name, ".epl")), Data::Readings),)*
            $(($other, include_str!(concat!("../../../benches/", $file)), Data::$data),)*
        ]
    };
}

const WORKLOADS: [(&str, &str, Data); 11] = workloads![
    "filter" "tumble" "slide" "lookup" "surge" "join" "pattern" "absence" "steps";
    "vibration" "signals/chain.epl" Samples, "geofence" "places/locate.epl" Places
];

#[derive(clap::Args)]
pub struct Options {
    /// Default: all
    #[arg(value_name = "WORKLOAD", value_parser = WORKLOADS.map(|(name, ..)| name))]
    workloads: Vec<String>,
    /// How many events each gets
    #[arg(long, value_name = "N", default_value_t = 2_000_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    events: u32,
}

fn machine() -> String {
    let mut system = sysinfo::System::new().ok();
    system.iter_mut().for_each(|system| system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing()));
    let cpus = system.as_ref().map_or(&[][..], |system| system.cpus());
    let board = std::fs::read_to_string("/proc/device-tree/model")
        .map(|model| format!("Board: {}\n", model.trim_end_matches('\0')));
    format!(
        "millrace {} for {}{}\n{}CPU: {}, one core of {}\nSIMD: {}\n",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH,
        if cfg!(debug_assertions) { ", NOT OPTIMISED" } else { "" },
        board.unwrap_or_default(),
        cpus.first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty()).unwrap_or("unknown"),
        cpus.len(),
        millrace_kernels::simd_in_use(),
    )
}

fn best_pass(model: &str, kind: Data, streams: &data::Streams) -> Result<Pass> {
    let tokens = Tokens { set: [("SAMPLE".into(), "double[]".into())].into(), ..Tokens::default() };
    let environment = Environment { registry: &millrace::registry(), tokens: &tokens, limits: Limits::default() };
    let plan = millrace::lang::load(Language::Epl, Path::new("workload.epl"), model, environment)?;
    let trial = Trial {
        plan: &plan,
        inputs: streams
            .iter()
            .filter_map(|(name, batches)| Some((plan.find_input(name).ok()?, &batches[..])))
            .collect(),
        time: (kind == Data::Readings).then_some("ts"),
        results: plan.named.iter().filter(|named| named.is_result).map(|named| named.stream).collect(),
        is_hashed: false,
        batch_size: None,
        patience: LONGEST_PASS,
    };
    let (started, mut passes) = (Instant::now(), Vec::new());
    while passes.len() < MOST_PASSES && started.elapsed() < ENOUGH {
        passes.push(trial.pass()?);
    }
    passes.into_iter().max_by(|a, b| a.rate.total_cmp(&b.rate)).ok_or_else(|| Error::new("nothing was timed"))
}

pub fn run(Options { workloads, events }: &Options) -> Result<()> {
    let mut out = std::io::stdout();
    writeln!(out, "{}\n{:10}{:>14}{:>12}", machine(), "workload", "events/s", "rows out")?;
    let chosen =
        WORKLOADS.into_iter().filter(|(name, ..)| workloads.is_empty() || workloads.iter().any(|own| own == name));
    for alike in chosen.collect::<Vec<_>>().chunk_by(|a, b| a.2 == b.2) {
        let (streams, per_row) = match alike[0].2 {
            Data::Readings => (data::readings(*events), 1),
            Data::Samples => (data::samples(*events), data::BLOCK),
            Data::Places => (data::places(*events), 1),
        };
        for &(name, model, kind) in alike {
            let Pass { rate, answer: (rows, _), is_whole } = best_pass(model, kind, &streams)?;
            let rows = if is_whole { HumanCount(rows as u64).to_string() } else { "cut short".into() };
            writeln!(out, "{name:10}{:>14}{rows:>12}", HumanCount((rate * f64::from(per_row)) as u64).to_string())?;
        }
    }
    Ok(())
}
