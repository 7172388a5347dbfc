//! Times a plan on Arrow batches that are already in memory.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use millrace_connect::ArrowSource;
use millrace_core::io::{Opened, Origin, Reading, Sink};
use millrace_core::runtime::{Output, Rounds};
use millrace_core::sequencer::{Feed, Pacing, Sequencer, Stamping};
use millrace_core::{Batch, Column, Engine, Error, Plan, Result, Schema, Stream, Type};

use crate::inputs::DEFAULT_LATENESS;

/// The row count, and the wrapping sum of the row hashes of `benches/workloads/oracle.py`.
pub type Answer = (usize, u64);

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
        let mut hashes = vec![1_u64; if self.0.is_empty() { 0 } else { batches[0].len() }];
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
        *answer = (answer.0 + batches[0].len(), hashes.into_iter().fold(answer.1, u64::wrapping_add));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

pub struct Trial<'a> {
    pub plan: &'a Plan,
    /// Places among the plan's inputs, each with one batch or more.
    pub inputs: Vec<(usize, &'a [RecordBatch])>,
    /// The field that holds event time.
    pub time: Option<&'a str>,
    pub results: Vec<Stream>,
    /// Whether the results' columns are hashed, or only their rows counted.
    pub is_hashed: bool,
    pub batch_size: Option<usize>,
    /// A pass that takes longer is cut short.
    pub patience: Duration,
}

pub struct Pass {
    /// Events a second, of the timed inputs if there are any.
    pub rate: f64,
    pub answer: Answer,
    pub is_whole: bool,
}

impl Trial<'_> {
    fn feed(&self, &(input, batches): &(usize, &[RecordBatch])) -> Result<Feed> {
        let (stream, mut needed) =
            (self.plan.inputs[input].stream, self.plan.needed_columns(&self.results).swap_remove(input));
        let (schema, mut stamping) = (self.plan.schema(stream).clone(), Stamping::Untimed);
        if let Some(column) = self.time.and_then(|time| schema.position(time)) {
            (needed[column], stamping) = (true, Stamping::field(&schema, column, DEFAULT_LATENESS)?);
        }
        let reading = Reading { schema, needed, ..Reading::default() };
        let source = Box::new(ArrowSource::new(&batches[0].schema(), Vec::from(batches).into_iter(), &reading)?);
        let opened = Opened { source, origin: Origin { name: "memory".into(), unit: "row" }, rate: None };
        Ok(Feed { input: stream, opened, stamping, after: Vec::new() })
    }

    /// Runs on rayon's current pool. Building the operators is timed too, unless tables are loaded first. A reject is an error.
    pub fn pass(&self) -> Result<Pass> {
        self.pass_with(|| {})
    }

    /// Calls `at_end` after the last event, while the engine still has its state.
    pub fn pass_with(&self, at_end: impl FnOnce()) -> Result<Pass> {
        let (started, answer) = (Instant::now(), Arc::<Mutex<Answer>>::default());
        let feeds = self.inputs.iter().map(|input| self.feed(input)).collect::<Result<Vec<_>>>()?;
        let is_counted = |feed: &&Feed| self.time.is_none() || feed.stamping != Stamping::Untimed;
        let counted: Vec<Stream> = feeds.iter().filter(is_counted).map(|feed| feed.input).collect();
        let output = |&result: &Stream| {
            let hashed = if self.is_hashed { self.plan.schema(result).clone() } else { Schema::default() };
            Output { streams: vec![result], sink: Box::new(Checksum(hashed, answer.clone())) }
        };
        let mut engine = Engine::new(self.plan, self.results.iter().map(output).collect(), &[], Default::default())?;
        let batch_size = self.batch_size.unwrap_or_else(|| self.plan.batch_size());
        let mut sequencer = Sequencer::new(feeds, Pacing { batch_size, ..Pacing::default() });
        let (mut events, mut is_whole, mut loading) = (0, true, Duration::ZERO);
        while is_whole && let Some(round) = sequencer.next_round()? {
            let arrivals = round.arrivals.iter().filter(|arrival| counted.contains(&arrival.input));
            events += arrivals.map(|arrival| arrival.batch.len()).sum::<usize>();
            engine.run(round)?.first().map_or(Ok(()), |reject| Err(Error::new(reject)))?;
            if events == 0 {
                loading = started.elapsed();
            }
            // A clock read for each event would be a good part of its time.
            is_whole = self.patience == Duration::MAX || started.elapsed() < self.patience;
        }
        at_end();
        engine.finish()?;
        let rate = events as f64 / (started.elapsed() - loading).as_secs_f64();
        Ok(Pass { rate, answer: *answer.lock().expect("the run is over"), is_whole })
    }
}
