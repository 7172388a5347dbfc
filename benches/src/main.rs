//! Times a model on Arrow batches that are already in memory, on one thread.
//!
//! Prints the model's name, events a second, and the rows and checksum of its statement `out`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_ipc::reader::FileReader;
use clap::Parser;
use millrace::connect::ArrowSource;
use millrace::core::io::{Opened, Origin, Reading, Sink};
use millrace::core::runtime::{Output, Rounds};
use millrace::core::sequencer::{DEFAULT_BATCH_SIZE, Feed, Pacing, Sequencer, Stamping};
use millrace::core::{Batch, Column, Engine, Error, Plan, Result, Schema, Type, bail, text};
use millrace::{Model, ModelOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LEAST_PASSES: usize = 3;
const LEAST_TIME: Duration = Duration::from_secs(2);
/// That of `millrace run`.
const LATENESS: i64 = 60 * text::SECOND;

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

/// The row count, and the wrapping sum of the row hashes of `workloads/oracle.py`.
type Answer = (usize, u64);

struct Checksum(Schema, Arc<Mutex<Answer>>);

fn mix(hashes: &mut [u64], words: impl Iterator<Item = i64>) {
    for (hash, word) in hashes.iter_mut().zip(words) {
        let mixed = (*hash ^ word as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        *hash = mixed ^ mixed >> 32;
    }
}

/// Baseline x86 has no instruction for `f64::floor`.
fn floor(value: f64) -> i64 {
    value as i64 - i64::from((value as i64 as f64) > value)
}

impl Sink for Checksum {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let mut hashes = vec![1_u64; batches[0].len()];
        for (column, ty) in batches[0].columns.iter().zip(self.0.types()) {
            let words = column.words(hashes.len());
            match (column, ty) {
                (Column::Strings { offsets, data, .. }, _) => {
                    let code = |text: &[u8]| {
                        text.iter().fold(0_u32, |code, &byte| code.wrapping_mul(31).wrapping_add(byte.into()))
                    };
                    mix(
                        &mut hashes,
                        offsets.windows(2).map(|ends| code(&data[ends[0] as usize..ends[1] as usize]).into()),
                    );
                }
                (_, Type::Double) => {
                    mix(&mut hashes, words.iter().map(|&bits| floor(f64::from_bits(bits as u64) * 65_536.0 + 0.5)))
                }
                _ => mix(&mut hashes, words.iter().copied()),
            }
        }
        let mut answer = self.1.lock().expect("only this sink writes the answer");
        *answer = (answer.0 + hashes.len(), hashes.into_iter().fold(answer.1, u64::wrapping_add));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

fn load(plan: &Plan, pair: &str) -> Result<(usize, Vec<RecordBatch>)> {
    let (name, path) = pair.split_once('=').ok_or_else(|| Error::new("expected --input STREAM=FILE"))?;
    let batches: Vec<_> = FileReader::try_new(std::fs::File::open(path)?, None)?.collect::<Result<_, _>>()?;
    if batches.is_empty() { bail!("{path} has no rows") } else { Ok((plan.find_input(name)?, batches)) }
}

/// Gives the events a second, of the timed inputs if there are any. Building the operators is timed too.
fn pass(plan: &Plan, inputs: &[(usize, Vec<RecordBatch>)], arguments: &Arguments) -> Result<(f64, Answer)> {
    let (started, answer) = (Instant::now(), Arc::<Mutex<Answer>>::default());
    let names = if arguments.count.is_empty() { &["out".into()][..] } else { &arguments.count };
    let outs = names.iter().map(|name| Ok(plan.find(name)?.stream)).collect::<Result<Vec<_>>>()?;
    let (mut feeds, mut events) = (Vec::new(), 0);
    for (input, batches) in inputs {
        let (stream, mut needed) = (plan.inputs[*input].stream, plan.needed_columns(&outs).swap_remove(*input));
        let (schema, mut stamping) = (plan.schema(stream).clone(), Stamping::Untimed);
        if let Some(column) = arguments.time.as_ref().and_then(|time| schema.position(time)) {
            (needed[column], stamping) = (true, Stamping::field(&schema, column, LATENESS)?);
        }
        if arguments.time.is_none() || stamping != Stamping::Untimed {
            events += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        }
        let source = Box::new(ArrowSource::new(
            &batches[0].schema(),
            batches.clone().into_iter(),
            &Reading { schema, needed, ..Reading::default() },
        )?);
        let opened = Opened { source, origin: Origin { name: "memory".into(), unit: "row" }, rate: None };
        feeds.push(Feed { input: stream, opened, stamping, after: Vec::new() });
    }
    let output = |out| {
        let hashed = if arguments.count.is_empty() { plan.schema(out).clone() } else { Schema::default() };
        Output { streams: vec![out], sink: Box::new(Checksum(hashed, answer.clone())) }
    };
    let mut engine = Engine::new(plan, outs.into_iter().map(output).collect(), &[], Default::default())?;
    let mut sequencer = Sequencer::new(feeds, Pacing { batch_size: arguments.batch_size, ..Pacing::default() });
    while let Some(round) = sequencer.next_round()? {
        engine.run(round)?.first().map_or(Ok(()), |reject| Err(Error::new(reject)))?;
    }
    engine.finish()?;
    Ok((events as f64 / started.elapsed().as_secs_f64(), *answer.lock().expect("the run is over")))
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().map_err(Error::new)?;
    let plan = Model::load(&arguments.model, &ModelOptions::default())?.plan;
    let inputs = arguments.input.iter().map(|pair| load(&plan, pair)).collect::<Result<Vec<_>>>()?;
    let (started, mut passes) = (Instant::now(), Vec::new());
    while passes.len() < LEAST_PASSES || started.elapsed() < LEAST_TIME {
        passes.push(pass(&plan, &inputs, &arguments)?);
    }
    let (best, (rows, checksum)) = (passes.iter().map(|(rate, _)| *rate).fold(0.0, f64::max), passes[0].1);
    if passes.iter().any(|(_, answer)| *answer != (rows, checksum)) {
        bail!("the passes gave different answers");
    }
    println!("{} {best:.0} {rows} {checksum:016x}", arguments.model.file_stem().unwrap_or_default().display());
    Ok(())
}
