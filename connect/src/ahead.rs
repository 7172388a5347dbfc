//! Decodes the next blocks of a file on other threads, while the engine works on this one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use millrace_core::Result;
use millrace_core::io::Records;

use crate::lines::{Block, Filled, Lines};

const MOST_BLOCKS: usize = 16;

/// `None` if the block's last record goes on in the next.
type Decode = dyn Fn(&Block) -> Option<Records> + Send + Sync;

pub struct Ahead {
    decode: Arc<Decode>,
    /// Each block comes back with what was made of it.
    queue: VecDeque<Receiver<(Block, Option<Records>)>>,
}

fn await_task<T>(outcome: Receiver<T>) -> T {
    loop {
        if let Ok(done) = outcome.try_recv() {
            return done;
        } else if rayon::yield_now() != Some(rayon::Yield::Executed) {
            return outcome.recv().expect("a task that panics ends the process");
        }
    }
}

impl Ahead {
    /// `None` if there is no other thread, or if `lines` could keep it waiting.
    pub fn new(lines: &Lines, decode: impl Fn(&Block) -> Option<Records> + Send + Sync + 'static) -> Option<Self> {
        (lines.is_file() && rayon::current_num_threads() > 1)
            .then(|| Self { decode: Arc::new(decode), queue: VecDeque::new() })
    }

    /// The records of the next block. `None` at the end, or if blocks must be read as one: they are then in `lines` again.
    pub fn next(&mut self, lines: &mut Lines) -> Result<Option<Records>> {
        while self.queue.len() < MOST_BLOCKS.min(4 * rayon::current_num_threads()) {
            let mut bad = Vec::new();
            if lines.fill(&mut bad)? == Filled::End {
                break;
            }
            let (block, decode, (sender, receiver)) = (lines.take(bad), self.decode.clone(), sync_channel(1));
            rayon::spawn_fifo(move || {
                let records = decode(&block);
                _ = sender.send((block, records));
            });
            self.queue.push_back(receiver);
        }
        Ok(match self.queue.pop_front().map(await_task) {
            None => None,
            Some((mut block, Some(mut records))) => {
                records.bad.append(&mut block.bad);
                Some(records)
            }
            Some((first, None)) => {
                lines
                    .put_back([first].into_iter().chain(self.queue.drain(..).map(|task| await_task(task).0)).collect());
                None
            }
        })
    }
}
