//! The binary, as users run it.

mod cases;
mod command;
mod epl;
mod esp;
mod files;
mod functional;
mod geofences;
mod installed;
mod notifications;
mod patterns;
mod shortcuts;
mod signals;
mod time;
mod vision;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

/// A folder in which the binary runs.
struct Desk(tempfile::TempDir);

struct Outcome {
    status: i32,
    out: String,
    err: String,
}

impl Desk {
    fn with(files: &[(&str, &str)]) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| desk.write(name, text));
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Blanks part the arguments, and `~` is a blank within one.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_millrace"));
        command
            .args(arguments.split_whitespace().map(|argument| argument.replace('~', " ")))
            .current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Outcome {
    /// Checks the exit status, and that standard error says each of `phrases`.
    #[track_caller]
    fn ends(self, status: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        phrases.iter().for_each(|phrase| assert!(self.err.contains(phrase), "`{phrase}` is not in: {}", self.err));
        self
    }

    /// One field of each JSON line that was printed, with blanks between them.
    fn column(&self, name: &str) -> String {
        self.out
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()[name].to_string())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// A header, and a line for each number from 0.
fn numbered_csv(header: &str, rows: usize, line: impl Fn(usize) -> String) -> String {
    [header.to_owned()].into_iter().chain((0..rows).map(line)).map(|line| line + "\n").collect()
}
