//! What the harnesses share: their arguments, and a model with its events in memory.

mod built;

use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_ipc::reader::FileReader;
use clap::Parser;
use millrace::core::{Error, Plan, Result, bail};
use millrace::timing::Trial;
use millrace::{Model, ModelOptions};

#[derive(Parser)]
struct Arguments {
    model: PathBuf,
    /// MODEL is the name of a workload, whose plan is made with the builder
    #[arg(long)]
    builder: bool,
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// Work out every named statement in place of `out`
    #[arg(long)]
    all: bool,
    /// Work out all of these streams in place of `out`, and only count their rows
    #[arg(long, value_name = "STREAM")]
    count: Vec<String>,
    #[arg(long, value_name = "STREAM=FILE.arrow")]
    input: Vec<String>,
    #[arg(long)]
    batch_size: Option<usize>,
}

fn load(plan: &Plan, pair: &str) -> Result<(usize, Vec<RecordBatch>)> {
    let (name, path) = pair.split_once('=').ok_or_else(|| Error::new("expected --input STREAM=FILE"))?;
    let batches: Vec<_> = FileReader::try_new(std::fs::File::open(path)?, None)?.collect::<Result<_, _>>()?;
    if batches.is_empty() { bail!("{path} has no rows") } else { Ok((plan.find_input(name)?, batches)) }
}

/// Prints the model's name and what `measure` says of it, on one thread.
pub fn report(measure: impl FnOnce(Trial) -> Result<String>) -> Result<()> {
    let arguments = Arguments::parse();
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().map_err(Error::new)?;
    let name = arguments.model.file_stem().unwrap_or_default().to_string_lossy();
    let plan = match arguments.builder {
        true => built::plan(&name)?,
        false => Model::load(&arguments.model, &ModelOptions::default())?.plan,
    };
    let inputs = arguments.input.iter().map(|pair| load(&plan, pair)).collect::<Result<Vec<_>>>()?;
    let results = match &arguments.count[..] {
        [] if arguments.all => plan.named.iter().filter(|named| named.is_result).map(|named| named.stream).collect(),
        [] => vec![plan.find("out")?.stream],
        names => names.iter().map(|name| Ok(plan.find(name)?.stream)).collect::<Result<_>>()?,
    };
    let trial = Trial {
        plan: &plan,
        inputs: inputs.iter().map(|(input, batches)| (*input, &batches[..])).collect(),
        time: arguments.time.as_deref(),
        results,
        is_hashed: arguments.count.is_empty(),
        batch_size: arguments.batch_size,
        patience: std::time::Duration::MAX,
    };
    println!("{name} {}", measure(trial)?);
    Ok(())
}
