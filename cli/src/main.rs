mod bench;
mod command;
mod console;
mod examples;
mod service;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use command::{Cli, Command};
use console::{Console, say};
use millrace::core::io::Place;
use millrace::core::{Error, Result, bail};
use millrace::{Job, Model, ModelOptions, RunOptions, testing};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy)]
enum Status {
    Done = 0,
    Failed = 1,
    BadCommand = 2,
    Rejected = 3,
}

fn reported(error: Error, status: Status) -> Status {
    if error == Error::OutputClosed {
        return Status::Done;
    }
    say(format_args!("error: {error}"));
    status
}

fn load_and_warn(path: &Path, loading: &ModelOptions) -> Result<Model> {
    let model = Model::load(path, loading)?;
    model.plan.warnings().iter().for_each(|warning| say(format_args!("warning: {}", model.tokens.redact(warning))));
    Ok(model)
}

fn run(model: &Model, options: &RunOptions) -> Result<Status> {
    let job = Job::prepare(model, options)?;
    job.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    let prints_rows =
        job.prints_to(&Place::StandardError) || job.prints_to(&Place::Standard) && std::io::stdout().is_terminal();
    let mut console = Console::new(std::io::stderr().is_terminal() && !prints_rows)?;
    let outcome = job.run(&mut console);
    let note = if console.finish() { "interrupted: " } else { "" };
    Ok(outcome.map_or_else(
        |error| reported(error, Status::Failed),
        |report| {
            say(format_args!("{note}{report}"));
            if report.rejected > 0 { Status::Rejected } else { Status::Done }
        },
    ))
}

fn print(text: &str) -> Result<Status> {
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(Status::Done)
}

fn test(folders: &[PathBuf], loading: &ModelOptions) -> Result<Status> {
    let (mut cases, mut failed) = (Vec::new(), 0);
    for folder in folders {
        match testing::find_cases(folder)? {
            found if found.is_empty() => {
                bail!("{} has no case: a folder with a model, and expected/ or expected.jsonl", folder.display())
            }
            found => cases.extend(found),
        }
    }
    for case in &cases {
        let outcome = testing::run_case(case, loading, &RunOptions::default());
        failed += usize::from(outcome.is_err());
        print(&outcome.map_or_else(
            |error| format!("FAIL {}: {error}\n", case.display()),
            |()| format!("ok   {}\n", case.display()),
        ))?;
    }
    print(&format!("{} passed, {failed} failed\n", cases.len() - failed))?;
    Ok(if failed > 0 { Status::Failed } else { Status::Done })
}

/// Runs `work` on threads whose stacks hold the deepest model. With 0 there is one for each core.
fn on_pool(threads: usize, loading: &ModelOptions, work: impl FnOnce() -> Result<Status> + Send) -> Result<Status> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(loading.limits()?.stack_bytes());
    builder.build().map_err(Error::new)?.install(work)
}

fn execute(command: &Command) -> Result<Status> {
    match command {
        Command::Run { model, loading, options } => {
            let threads = options.threads.map_or(0, |threads| threads.get().min(256));
            on_pool(threads, loading, || run(&load_and_warn(model, loading)?, options))
        }
        Command::Check { model, loading } => on_pool(0, loading, || {
            load_and_warn(model, loading).and_then(|_| print(&format!("{}: ok\n", model.display())))
        }),
        Command::Explain { model, graph, loading } => on_pool(0, loading, || {
            let Model { plan, tokens, .. } = Model::load(model, loading)?;
            print(&if *graph {
                plan.explain_as_graph(|text| tokens.redact(text))
            } else {
                plan.explain_with(|text| tokens.redact(text))
            })
        }),
        Command::Test { folders, loading } => on_pool(0, loading, || test(folders, loading)),
        Command::Examples { name: None, .. } => print(&examples::list()),
        Command::Examples { name: Some(name), folder } => {
            let folder = folder.as_deref().unwrap_or(name.as_ref());
            examples::write(name, folder)?;
            print(&format!("wrote {0}; read its README.md, or try: millrace run {0}\n", folder.display()))
        }
        Command::Bench(options) => on_pool(1, &ModelOptions::default(), || bench::run(options).map(|()| Status::Done)),
    }
}

fn main() -> ExitCode {
    let status = execute(&Cli::parse().command).unwrap_or_else(|error| reported(error, Status::BadCommand));
    ExitCode::from(status as u8)
}
