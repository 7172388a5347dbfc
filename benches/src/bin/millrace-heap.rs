//! Prints a model's name, and the bytes of heap that the engine holds after its last event.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

fn main() -> millrace::core::Result<()> {
    millrace_bench::report(|trial| {
        let (before, mut held) = (live_bytes(), 0);
        trial.pass_with(|| held = live_bytes() - before)?;
        Ok(held.to_string())
    })
}
