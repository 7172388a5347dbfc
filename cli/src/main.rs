mod console;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use console::{Console, say};
use millrace::core::io::Place;
use millrace::core::{Error, Result, bail};
use millrace::{Job, Model, ModelOptions, RunOptions, testing};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs continuous queries, written in EPL or in SAS ESP's XML, over streams of events.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done; 1 failed while running; 2 bad command or model; 3 done, but some records were rejected."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a model until its inputs end
    Run {
        /// A .epl or .xml file
        model: PathBuf,
        #[command(flatten)]
        loading: ModelOptions,
        #[command(flatten)]
        options: Box<RunOptions>,
    },
    /// Report a model's errors, and state that has no bound
    Check {
        /// A .epl or .xml file
        model: PathBuf,
        #[command(flatten)]
        loading: ModelOptions,
    },
    /// Print a model's plan
    Explain {
        /// A .epl or .xml file
        model: PathBuf,
        /// As a graph, in Graphviz's language
        #[arg(long)]
        graph: bool,
        #[command(flatten)]
        loading: ModelOptions,
    },
    /// Run the cases in and under folders, and compare their rows with the expected ones
    Test {
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
        #[command(flatten)]
        loading: ModelOptions,
    },
}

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

fn execute(command: &Command) -> Result<Status> {
    let (Command::Run { loading, .. }
    | Command::Check { loading, .. }
    | Command::Explain { loading, .. }
    | Command::Test { loading, .. }) = command;
    let threads = if let Command::Run { options, .. } = command {
        options.threads.map_or(0, |threads| threads.get().min(256))
    } else {
        0
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(loading.limits()?.stack_bytes())
        .build()
        .map_err(Error::new)?;
    pool.install(|| match command {
        Command::Run { model, options, .. } => run(&load_and_warn(model, loading)?, options),
        Command::Check { model, .. } => {
            load_and_warn(model, loading).and_then(|_| print(&format!("{}: ok\n", model.display())))
        }
        Command::Explain { model, graph, .. } => {
            let Model { plan, tokens, .. } = Model::load(model, loading)?;
            print(&if *graph {
                plan.explain_as_graph(|text| tokens.redact(text))
            } else {
                plan.explain_with(|text| tokens.redact(text))
            })
        }
        Command::Test { folders, .. } => test(folders, loading),
    })
}

fn main() -> ExitCode {
    let status = execute(&Cli::parse().command).unwrap_or_else(|error| reported(error, Status::BadCommand));
    ExitCode::from(status as u8)
}
