//! Times a model on Arrow batches that are already in memory, on one thread.
//!
//! Prints the model's name, events a second, and the rows and checksum of its statement `out`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_ipc::reader::FileReader;
use clap::Parser;
use millrace::core::sequencer::DEFAULT_BATCH_SIZE;
use millrace::core::{Error, Plan, Result, bail};
use millrace::timing::Trial;
use millrace::{Model, ModelOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LEAST_PASSES: usize = 3;
const LEAST_TIME: Duration = Duration::from_secs(2);

#[derive(Parser)]
struct Arguments {
    model: PathBuf,
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// Work out all of these streams in place of `out`, and only count their rows
    #[arg(long, value_name = "STREAM")]
    count: Vec<String>,
    #[arg(long, value_name = "STREAM=FILE.arrow")]
    input: Vec<String>,
    #[arg(long, default_value_t = DEFAULT_BATCH_SIZE)]
    batch_size: usize,
}

fn load(plan: &Plan, pair: &str) -> Result<(usize, Vec<RecordBatch>)> {
    let (name, path) = pair.split_once('=').ok_or_else(|| Error::new("expected --input STREAM=FILE"))?;
    let batches: Vec<_> = FileReader::try_new(std::fs::File::open(path)?, None)?.collect::<Result<_, _>>()?;
    if batches.is_empty() { bail!("{path} has no rows") } else { Ok((plan.find_input(name)?, batches)) }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().map_err(Error::new)?;
    let plan = Model::load(&arguments.model, &ModelOptions::default())?.plan;
    let inputs = arguments.input.iter().map(|pair| load(&plan, pair)).collect::<Result<Vec<_>>>()?;
    let names = if arguments.count.is_empty() { &["out".into()][..] } else { &arguments.count };
    let trial = Trial {
        plan: &plan,
        inputs: inputs.iter().map(|(input, batches)| (*input, &batches[..])).collect(),
        time: arguments.time.as_deref(),
        results: names.iter().map(|name| Ok(plan.find(name)?.stream)).collect::<Result<_>>()?,
        is_hashed: arguments.count.is_empty(),
        batch_size: arguments.batch_size,
        patience: Duration::MAX,
    };
    let (started, mut passes) = (Instant::now(), Vec::new());
    while passes.len() < LEAST_PASSES || started.elapsed() < LEAST_TIME {
        passes.push(trial.pass()?);
    }
    let (best, (rows, checksum)) = (passes.iter().map(|pass| pass.rate).fold(0.0, f64::max), passes[0].answer);
    if passes.iter().any(|pass| pass.answer != (rows, checksum)) {
        bail!("the passes gave different answers");
    }
    println!("{} {best:.0} {rows} {checksum:016x}", arguments.model.file_stem().unwrap_or_default().display());
    Ok(())
}
