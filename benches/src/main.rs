//! Times a model on Arrow batches that are already in memory, on one thread.
//!
//! Prints the model's name, events a second, and the rows and checksum of its statement `out`.

use std::time::{Duration, Instant};

use millrace::core::{Result, bail};
use millrace::timing::Trial;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LEAST_PASSES: usize = 3;
const LEAST_TIME: Duration = Duration::from_secs(2);

fn main() -> Result<()> {
    millrace_bench::report(|trial| {
        // The checksum costs as much as a filter does, so it has a pass of its own.
        let (rows, checksum) = trial.pass()?.answer;
        let (timed, started, mut rates) = (Trial { is_hashed: false, ..trial }, Instant::now(), Vec::new());
        while rates.len() < LEAST_PASSES || started.elapsed() < LEAST_TIME {
            let pass = timed.pass()?;
            if pass.answer.0 != rows {
                bail!("the passes gave different answers");
            }
            rates.push(pass.rate);
        }
        Ok(format!("{:.0} {rows} {checksum:016x}", rates.into_iter().fold(0.0, f64::max)))
    })
}
