//! What a person sees on standard error.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use millrace::core::Result;
use millrace::core::runtime::{Reject, Rounds};

use millrace::{Observer, Report};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::service::Service;

const SHOWN_REJECTS: u64 = 10;
/// A run that is shorter needs no progress bar.
const QUIET_TIME: Duration = Duration::from_millis(700);
const REFRESH: Duration = Duration::from_millis(100);
const BAR_STEPS: u64 = 1000;

/// Unlike `eprintln`, it does not panic if standard error is closed.
pub fn say(message: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{message}");
}

pub struct Console {
    is_interrupted: Arc<AtomicBool>,
    /// When to draw the bar next; `None` if rows are printed on the terminal.
    next_draw: Option<Instant>,
    bar: Option<ProgressBar>,
    rejects: u64,
    service: Service,
}

impl Console {
    /// From now on, Ctrl-C and SIGTERM end the input, and a second one ends the process.
    pub fn new(shows_progress: bool) -> Result<Self> {
        let is_interrupted = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, is_interrupted.clone())?;
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        Ok(Self {
            is_interrupted,
            next_draw: shows_progress.then(|| Instant::now() + QUIET_TIME),
            bar: None,
            rejects: 0,
            service: Service::ready(),
        })
    }

    /// Takes the bar away, and tells whether the run was interrupted.
    pub fn finish(self) -> bool {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
        self.is_interrupted.load(Ordering::Relaxed)
    }

    fn say(&self, message: &str) {
        self.bar.as_ref().map_or_else(|| say(message), |bar| bar.suspend(|| say(message)));
    }

    fn draw(&mut self, events: u64, share: Option<f64>) {
        let bar = self.bar.get_or_insert_with(|| {
            let template =
                if share.is_some() { "{wide_bar} {percent:>3}%  {msg}, {eta} left" } else { "{spinner} {msg}" };
            ProgressBar::new(BAR_STEPS)
                .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        });
        bar.set_position((share.unwrap_or(0.0) * BAR_STEPS as f64) as u64);
        bar.set_message(format!("{} events", HumanCount(events)));
    }
}

impl Observer for Console {
    fn rejected(&mut self, reject: &Reject) {
        self.rejects += 1;
        let message = match self.rejects.checked_sub(SHOWN_REJECTS + 1) {
            None => format!("rejected: {reject}"),
            Some(0) => "further rejects are only counted; --rejects FILE keeps them all".into(),
            Some(_) => return,
        };
        self.say(&message);
    }

    fn warned(&mut self, warning: &str) {
        self.say(&format!("warning: {warning}"));
    }

    fn goes_on(&mut self, report: &Report, input: &dyn Rounds) -> bool {
        self.service.is_alive();
        if self.next_draw.is_some_and(|due| Instant::now() >= due) {
            self.next_draw = Some(Instant::now() + REFRESH);
            self.draw(report.events_in, input.progress());
        }
        !self.is_interrupted.load(Ordering::Relaxed)
    }
}
