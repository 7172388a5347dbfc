//! The commands and their help.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint};
use millrace::{ModelOptions, RunOptions};

/// Runs continuous queries, written in EPL or in SAS ESP's XML, over streams of events.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done; 1 failed while running; 2 bad command or model; 3 done, but some records were rejected."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a model until its inputs end
    Run {
        /// A .epl or .xml file, or a folder with model.epl or model.xml
        #[arg(value_hint = ValueHint::AnyPath)]
        model: PathBuf,
        #[command(flatten)]
        loading: ModelOptions,
        #[command(flatten)]
        options: Box<RunOptions>,
    },
    /// Report a model's errors, and state that has no bound
    Check {
        /// A .epl or .xml file, or a folder with model.epl or model.xml
        #[arg(value_hint = ValueHint::AnyPath)]
        model: PathBuf,
        #[command(flatten)]
        loading: ModelOptions,
    },
    /// Print a model's plan
    Explain {
        /// A .epl or .xml file, or a folder with model.epl or model.xml
        #[arg(value_hint = ValueHint::AnyPath)]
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
    /// List the examples, or write one into a folder
    Examples {
        name: Option<String>,
        /// Default: the example's name
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Measure how many events a second this machine takes, in under a minute
    Bench(crate::bench::Options),
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use clap::CommandFactory;
    use clap_complete::Shell;

    /// They are kept in the repository because a cross-built binary cannot be asked for them.
    #[test]
    fn the_packaged_manual_and_completions_are_current() {
        let (fresh, kept) =
            (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../targets/generated"));
        let command = || super::Cli::command().disable_help_subcommand(true);
        clap_mangen::generate_to(command(), fresh.path()).unwrap();
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut command(), "millrace", fresh.path()).unwrap();
        }
        for entry in fs::read_dir(fresh.path()).unwrap().map(Result::unwrap) {
            let (text, path) = (fs::read_to_string(entry.path()).unwrap(), kept.join(entry.file_name()));
            if std::env::var_os("REGENERATE").is_some() {
                fs::write(&path, &text).unwrap();
            }
            let remedy = "run: REGENERATE=1 cargo test --bin millrace";
            assert!(fs::read_to_string(&path).is_ok_and(|old| old == text), "{} is stale; {remedy}", path.display());
        }
    }
}
