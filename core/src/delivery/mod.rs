//! Sends over a network without holding up a query: a bounded queue, a deadline for each send, and retries.

mod courier;
mod queue;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use courier::Courier;

use crate::runtime::Reject;
use crate::{Fault, Notes};

pub const NOT_SENT: &str = "not sent";

/// One message, as its [`Transport`] has encoded it.
#[derive(Clone, Debug, Default)]
pub struct Parcel {
    /// What the rejects show of it.
    pub summary: String,
    pub bytes: Vec<u8>,
}

/// Why a parcel did not go. No text here may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// This parcel will never be taken.
    Refused(String),
    /// This parcel may be taken later, and others now.
    Deferred(String),
    /// The other end did not answer this parcel, which may or may not be to blame.
    Unanswered(String),
    /// Nothing can be sent for now. The other end may have said for how long.
    Down(String, Option<Duration>),
    /// Nothing can be sent until someone mends a password, a certificate or a setting.
    Barred(String),
}

pub trait Transport: Send + 'static {
    /// Must return by its deadline. If part of the parcel has gone, it leaves the rest in `parcel`.
    fn send(&mut self, parcel: &mut Parcel, feedback: &Feedback) -> Result<(), Failure>;

    /// Called when there is nothing to send for now, so that a connection can be closed.
    fn rest(&mut self) {}
}

/// What sinks have to tell the run.
#[derive(Debug, Default)]
pub struct News {
    pub rejects: Vec<Reject>,
    pub notes: Notes,
    pub warnings: Vec<String>,
    /// Lines for the summary.
    pub remarks: BTreeSet<String>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// One sink's way to the [`News`].
#[derive(Clone, Debug)]
pub struct Feedback {
    stage: Arc<str>,
    news: Arc<Mutex<News>>,
}

impl Feedback {
    pub fn reject(&self, fault: Fault, record: &str) {
        let reject = Reject { fault, stage: Some(self.stage.clone()), position: None, record: Some(record.into()) };
        locked(&self.news).rejects.push(reject);
    }

    pub fn note(&self, what: &'static str, count: u64) {
        locked(&self.news).notes.add(what, count);
    }

    pub fn warn(&self, warning: impl std::fmt::Display) {
        locked(&self.news).warnings.push(format!("{}: {warning}", self.stage));
    }

    pub fn remark(&self, remark: String) {
        locked(&self.news).remarks.insert(remark);
    }
}

/// What the sinks of one run share. The run takes their news between rounds, and waits for their queues at the end.
#[derive(Clone, Default)]
pub struct Dispatch {
    /// Why nothing may reach the outside, if that is so.
    pub rehearsal: Option<&'static str>,
    /// Where messages that are not sent are written.
    pub folder: PathBuf,
    news: Arc<Mutex<News>>,
    couriers: Arc<Mutex<Vec<Courier>>>,
}

impl Dispatch {
    pub fn new(rehearsal: Option<&'static str>, folder: PathBuf) -> Self {
        Self { rehearsal, folder, ..Self::default() }
    }

    pub fn feedback(&self, stage: &str) -> Feedback {
        Feedback { stage: stage.into(), news: self.news.clone() }
    }

    /// Starts a thread that sends what is posted, until [`give_up`](Self::give_up).
    pub fn courier(&self, stage: &str, transport: impl Transport) -> crate::Result<Courier> {
        let courier = Courier::start(Box::new(transport), self.feedback(stage))?;
        locked(&self.couriers).push(courier.clone());
        Ok(courier)
    }

    pub fn take_news(&self) -> News {
        std::mem::take(&mut locked(&self.news))
    }

    /// Shortens every back-off, because the run is ending, and tells how many parcels may yet go.
    pub fn hurry(&self) -> usize {
        locked(&self.couriers).iter().map(Courier::hurry).sum()
    }

    /// Rejects all that has not gone.
    pub fn give_up(&self) {
        locked(&self.couriers).drain(..).for_each(|courier| courier.give_up());
    }
}
