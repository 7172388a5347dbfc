//! A live camera. Only its newest frame waits, and a lost one is tried again for as long as the run lasts.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};

use millrace_core::{Fault, Notes, Result};

use super::ffmpeg::{Decoding, Process};
use super::{Frames, Next, Settings, Shot};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Short, since other cameras wait their turn.
const MOMENT: Duration = Duration::from_millis(5);

struct Tray {
    newest: Option<Shot>,
    last_heard: Instant,
    has_ended: bool,
}

struct Link {
    process: Process,
    tray: Arc<(Mutex<Tray>, Condvar)>,
}

impl Link {
    fn new(Decoding { process, mut frames }: Decoding) -> Self {
        let tray =
            Arc::new((Mutex::new(Tray { newest: None, last_heard: Instant::now(), has_ended: false }), Condvar::new()));
        let filled = tray.clone();
        std::thread::spawn(move || {
            while let Ok(Some((frame, _))) = frames.next() {
                let time = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as i64);
                let mut tray = filled.0.lock().expect("no thread panics");
                let skipped = tray.newest.take().map_or(0, |older| older.skipped + 1);
                (tray.newest, tray.last_heard) =
                    (Some(Shot { picture: frame.into_bytes(), time, skipped, file: None }), Instant::now());
                filled.1.notify_one();
            }
            filled.0.lock().expect("no thread panics").has_ended = true;
        });
        Self { process, tray }
    }
}

pub struct Camera {
    settings: Settings,
    /// Or else when to try again.
    link: Result<Link, Instant>,
    /// Since the last frame.
    failures: u32,
    last_time: i64,
}

impl Camera {
    pub(super) fn new(decoding: Decoding, settings: Settings) -> Self {
        Self { settings, link: Ok(Link::new(decoding)), failures: 0, last_time: 0 }
    }
}

impl Frames for Camera {
    fn next(&mut self, notes: &mut Notes) -> Result<Next> {
        let link = match &mut self.link {
            Ok(link) => link,
            Err(due) if Instant::now() < *due => {
                std::thread::sleep(MOMENT);
                return Ok(Next::Pending);
            }
            Err(_) => {
                self.link = Ok(Link::new(Decoding::start(&self.settings)?));
                return Ok(Next::Pending);
            }
        };
        let tray = link.tray.0.lock().expect("no thread panics");
        let (mut tray, _) =
            link.tray.1.wait_timeout_while(tray, MOMENT, |tray| tray.newest.is_none()).expect("no thread panics");
        if let Some(shot) = tray.newest.take() {
            notes.add("times that a lost camera came back", u64::from(std::mem::take(&mut self.failures) > 0));
            // The system's clock may be set back.
            self.last_time = self.last_time.max(shot.time);
            return Ok(Next::Shot(Shot { time: self.last_time, ..shot }));
        }
        let timeout = self.settings.timeout.map_or(DEFAULT_TIMEOUT, |micros| Duration::from_micros(micros as u64));
        if !tray.has_ended && tray.last_heard.elapsed() < timeout {
            return Ok(Next::Pending);
        }
        let usual = if tray.has_ended { "its stream ended".into() } else { format!("no frame came for {timeout:?}") };
        drop(tray);
        link.process.kill();
        let (is_good, complaint) = link.process.finish();
        if !self.settings.is_url && !self.settings.location.starts_with("/dev/") && (is_good || complaint.is_none()) {
            return Ok(Next::End);
        }
        self.link = Err(Instant::now() + (FIRST_PAUSE * (1 << self.failures.min(8))).min(LONGEST_PAUSE));
        self.failures += 1;
        let fault = Fault::new("camera lost", format_args!("{}; it will be tried again", complaint.unwrap_or(usual)));
        Ok(if self.failures == 1 { Next::Bad(fault, false) } else { Next::Pending })
    }
}
