//! The thread that empties one queue.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::queue::{Queue, Waiting};
use super::{Failure, Feedback, Parcel, Transport, locked};
use crate::{Fault, Result};

/// A link that stays down is warned of again after this long.
const REMINDER: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Desk {
    queue: Queue,
    /// The summary of the parcel that is being sent.
    in_flight: Option<String>,
    is_closed: bool,
}

#[derive(Clone)]
pub struct Courier {
    shared: Arc<(Mutex<Desk>, Condvar)>,
    feedback: Feedback,
}

impl Courier {
    pub(super) fn start(transport: Box<dyn Transport>, feedback: Feedback) -> Result<Self> {
        let courier = Self { shared: Arc::default(), feedback };
        let own = courier.clone();
        std::thread::Builder::new().name("courier".into()).spawn(move || own.work(transport))?;
        Ok(courier)
    }

    /// Never waits. A parcel for which there is no room is rejected.
    pub fn post(&self, parcel: Parcel) {
        let mut desk = locked(&self.shared.0);
        // Waking costs a system call, and is of no use while a send is under way.
        let (pushed, is_idle) = (desk.queue.push(parcel), desk.in_flight.is_none());
        drop(desk);
        match pushed {
            Ok(()) if is_idle => self.shared.1.notify_one(),
            Ok(()) => {}
            Err((parcel, fault)) => self.feedback.reject(fault, &parcel.summary),
        }
    }

    pub(super) fn hurry(&self) -> usize {
        let count = locked(&self.shared.0).queue.hurry(Instant::now());
        self.shared.1.notify_one();
        count
    }

    /// A send that is under way is not waited for.
    pub(super) fn give_up(&self) {
        let mut desk = locked(&self.shared.0);
        desk.is_closed = true;
        let cause = desk.queue.last_problem.as_ref().map_or(String::new(), |problem| format!(": {problem}"));
        if let Some(summary) = desk.in_flight.take() {
            let detail = format_args!("the run ended before the server had confirmed it{cause}");
            self.feedback.reject(Fault::new(super::NOT_SENT, detail), &summary);
        }
        let fault = Fault::new(super::NOT_SENT, format_args!("the run ended first{cause}"));
        desk.queue.drain().for_each(|parcel| self.feedback.reject(fault.clone(), &parcel.summary));
        self.shared.1.notify_one();
    }

    /// `None` once it has been given up.
    fn await_parcel(&self, transport: &mut dyn Transport) -> Option<Waiting> {
        let (mut desk, mut has_rested) = (locked(&self.shared.0), false);
        while !desk.is_closed {
            match desk.queue.next(Instant::now()) {
                Ok(waiting) => {
                    desk.in_flight = Some(waiting.parcel.summary.clone());
                    return Some(waiting);
                }
                Err(_) if !std::mem::replace(&mut has_rested, true) => {
                    drop(desk);
                    transport.rest();
                    desk = locked(&self.shared.0);
                }
                Err(due) => {
                    let wait = due.map_or(REMINDER, |due| due.saturating_duration_since(Instant::now()));
                    desk = self.shared.1.wait_timeout(desk, wait).unwrap_or_else(PoisonError::into_inner).0;
                }
            }
        }
        None
    }

    fn work(&self, mut transport: Box<dyn Transport>) {
        let mut warned = None::<(Instant, std::mem::Discriminant<Failure>)>;
        while let Some(mut waiting) = self.await_parcel(&mut *transport) {
            let outcome = transport.send(&mut waiting.parcel, &self.feedback);
            let mut desk = locked(&self.shared.0);
            if desk.in_flight.take().is_none() {
                return;
            }
            let Err(failure) = outcome else {
                self.feedback.note("messages sent", 1);
                desk.queue.sent(waiting);
                continue;
            };
            let kind = std::mem::discriminant(&failure);
            if let Some((parcel, fault)) = desk.queue.failed(waiting, failure, Instant::now()) {
                self.feedback.reject(fault, &parcel.summary);
            } else if warned.is_none_or(|(when, last)| {
                when.elapsed() >= REMINDER || last != kind && when.elapsed() >= REMINDER / 60
            }) {
                warned = Some((Instant::now(), kind));
                let problem = desk.queue.last_problem.as_deref().unwrap_or_default();
                self.feedback.warn(format_args!("{problem}; the message stays in the queue"));
            }
        }
    }
}
