//! What systemd is told, if it started the run.

use std::time::{Duration, Instant};

#[cfg(unix)]
use sd_notify::NotifyState;

#[derive(Default)]
pub struct Service {
    /// How often the watchdog is fed, and when next.
    feeding: Option<(Duration, Instant)>,
}

#[cfg(unix)]
impl Service {
    pub fn ready() -> Self {
        _ = sd_notify::notify(&[NotifyState::Ready]);
        Self { feeding: sd_notify::watchdog_enabled().map(|limit| (limit / 4, Instant::now())) }
    }

    /// Call it from the loop that does the work, so that a run that hangs is restarted.
    pub fn is_alive(&mut self) {
        if let Some((period, due)) = &mut self.feeding
            && Instant::now() >= *due
        {
            *due = Instant::now() + *period;
            _ = sd_notify::notify(&[NotifyState::Watchdog]);
        }
    }
}

#[cfg(not(unix))]
impl Service {
    pub fn ready() -> Self {
        Self::default()
    }

    pub fn is_alive(&mut self) {}
}
