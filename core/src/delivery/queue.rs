//! Which parcel goes next, and when. The time is passed in.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::{Failure, Parcel};
use crate::Fault;

const MAX_PARCELS: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A wrong password that is tried too often locks its account.
const BARRED_PAUSE: Duration = Duration::from_secs(300);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
const HURRIED_PAUSE: Duration = Duration::from_secs(2);
/// A parcel that is put off for this long is given up. One that waits for a link is not.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// After so many, a parcel that gets no answer stops holding up the others.
const RETRIES_IN_TURN: u32 = 3;
/// After so many in a row, the other end is spared a rush of retries.
const DEFERRALS_IN_A_RUSH: u32 = 10;

pub struct Waiting {
    pub parcel: Parcel,
    weight: usize,
    failures: u32,
    /// How often it has been retried in its turn.
    retries_in_turn: u32,
    first_deferred: Option<Instant>,
}

#[derive(Default)]
pub struct Queue {
    in_turn: VecDeque<Waiting>,
    /// By when each is due, and a number that breaks ties.
    deferred: BTreeMap<(Instant, u64), Waiting>,
    deferrals: u64,
    /// These two count the parcel that is being sent.
    count: usize,
    bytes: usize,
    paused_until: Option<Instant>,
    /// The other end named the pause, so it is not cut short.
    is_pause_asked: bool,
    failures_in_a_row: u32,
    is_hurried: bool,
    is_barred: bool,
    pub last_problem: Option<String>,
}

impl Queue {
    /// Gives the parcel back if there is no room.
    pub fn push(&mut self, parcel: Parcel) -> Result<(), (Parcel, Fault)> {
        let weight = parcel.bytes.len() + parcel.summary.len();
        if self.count == MAX_PARCELS || self.bytes + weight > MAX_BYTES {
            let detail = format_args!("a channel queues at most {MAX_PARCELS} messages and {} MiB", MAX_BYTES >> 20);
            return Err((parcel, Fault::new("queue full", detail)));
        }
        (self.count, self.bytes) = (self.count + 1, self.bytes + weight);
        self.in_turn.push_back(Waiting { parcel, weight, failures: 0, retries_in_turn: 0, first_deferred: None });
        Ok(())
    }

    /// The parcel to send now, or else when to ask again, if ever.
    pub fn next(&mut self, now: Instant) -> Result<Waiting, Option<Instant>> {
        if let Some(until) = self.paused_until.filter(|&until| until > now) {
            return Err(Some(until));
        }
        // A new message goes before a retry, so that parcels that always fail cannot starve it.
        if let Some(waiting) = self.in_turn.pop_front() {
            return Ok(waiting);
        }
        match self.deferred.first_entry() {
            Some(entry) if entry.key().0 <= now => Ok(entry.remove()),
            entry => Err(entry.map(|entry| entry.key().0)),
        }
    }

    fn back_off(&self, failures: u32) -> Duration {
        let longest = if self.is_hurried { HURRIED_PAUSE } else { LONGEST_PAUSE };
        (FIRST_PAUSE * (1 << failures.saturating_sub(1).min(10))).min(longest)
    }

    fn remove(&mut self, waiting: Waiting) -> Parcel {
        (self.count, self.bytes) = (self.count - 1, self.bytes - waiting.weight);
        waiting.parcel
    }

    pub fn sent(&mut self, waiting: Waiting) {
        (self.failures_in_a_row, self.is_barred) = (0, false);
        self.remove(waiting);
    }

    /// Gives the parcel back if it is not to be tried again.
    pub fn failed(&mut self, mut waiting: Waiting, failure: Failure, now: Instant) -> Option<(Parcel, Fault)> {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.is_barred = matches!(failure, Failure::Barred(_));
        self.is_pause_asked = matches!(failure, Failure::Down(_, Some(_)));
        let usual = self.back_off(self.failures_in_a_row);
        let (problem, pause) = match failure {
            Failure::Refused(problem) => {
                self.failures_in_a_row = 0;
                return Some((self.remove(waiting), Fault::new("refused", problem)));
            }
            Failure::Unanswered(problem) if waiting.retries_in_turn < RETRIES_IN_TURN => {
                waiting.retries_in_turn += 1;
                (problem, usual)
            }
            // One quick retry keeps an alarm before its all-clear when the server only stumbled.
            Failure::Deferred(problem) if waiting.retries_in_turn == 0 => {
                waiting.retries_in_turn = 1;
                (problem, FIRST_PAUSE)
            }
            Failure::Deferred(problem) | Failure::Unanswered(problem) => return self.defer(waiting, problem, now),
            Failure::Down(problem, asked) => {
                (problem, asked.map_or(usual, |asked| asked.clamp(FIRST_PAUSE, LONGEST_ASKED_PAUSE)))
            }
            Failure::Barred(problem) => (problem, BARRED_PAUSE),
        };
        (self.last_problem, self.paused_until) = (Some(problem), Some(now + pause));
        self.in_turn.push_front(waiting);
        None
    }

    fn defer(&mut self, mut waiting: Waiting, problem: String, now: Instant) -> Option<(Parcel, Fault)> {
        if now - *waiting.first_deferred.get_or_insert(now) >= PATIENCE {
            return Some((
                self.remove(waiting),
                Fault::new(super::NOT_SENT, format_args!("put off for a day: {problem}")),
            ));
        }
        self.paused_until = (self.failures_in_a_row >= DEFERRALS_IN_A_RUSH).then(|| now + FIRST_PAUSE);
        (self.last_problem, self.deferrals, waiting.failures) =
            (Some(problem), self.deferrals + 1, waiting.failures + 1);
        self.deferred.insert((now + self.back_off(waiting.failures), self.deferrals), waiting);
        None
    }

    /// Brings every retry forward, and tells how many parcels are worth waiting for.
    pub fn hurry(&mut self, now: Instant) -> usize {
        if !std::mem::replace(&mut self.is_hurried, true) {
            let soon = now + HURRIED_PAUSE;
            self.paused_until =
                self.paused_until.map(|until| if self.is_pause_asked { until } else { until.min(soon) });
            let deferred = std::mem::take(&mut self.deferred).into_iter();
            self.deferred = deferred.map(|((due, number), waiting)| ((due.min(soon), number), waiting)).collect();
        }
        if self.is_barred { 0 } else { self.count }
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Parcel> {
        std::mem::take(&mut self.deferred).into_values().chain(self.in_turn.drain(..)).map(|waiting| waiting.parcel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(names: &[&str]) -> Queue {
        let mut queue = Queue::default();
        names.iter().for_each(|&name| queue.push(Parcel { summary: name.into(), bytes: Vec::new() }).unwrap());
        queue
    }

    /// Each attempt with its second, and each parcel that was given up.
    fn history(mut queue: Queue, mut answer: impl FnMut(&str, u64) -> Option<Failure>) -> Vec<String> {
        let (start, mut history) = (Instant::now(), Vec::new());
        let mut now = start;
        loop {
            let waiting = match queue.next(now) {
                Ok(waiting) => waiting,
                Err(None) => return history,
                Err(Some(due)) => {
                    now = due;
                    continue;
                }
            };
            let (name, second) = (waiting.parcel.summary.clone(), (now - start).as_secs());
            history.push(format!("{name}{second}"));
            match answer(&name, second) {
                None => queue.sent(waiting),
                Some(failure) => history.extend(queue.failed(waiting, failure, now).map(|(_, why)| why.reason.into())),
            }
        }
    }

    #[test]
    fn a_link_that_is_down_keeps_the_order_and_loses_nothing() {
        let week = 7 * 24 * 3600;
        let history =
            history(queue_of(&["a", "b"]), |_, second| (second < week).then(|| Failure::Down("".into(), None)));
        assert_eq!(history[..8], ["a0", "a1", "a3", "a7", "a15", "a31", "a63", "a123"]);
        assert_eq!(history[history.len() - 2..], ["a604803", "b604803"]);
    }

    #[test]
    fn a_parcel_that_fails_alone_lets_the_others_pass() {
        let history = history(queue_of(&["a", "b", "c", "d"]), |name, _| match name {
            "a" => Some(Failure::Refused("".into())),
            "b" => Some(Failure::Deferred("".into())),
            "c" => Some(Failure::Unanswered("".into())),
            _ => None,
        });
        assert_eq!(history[..9], ["a0", "refused", "b0", "b1", "c1", "c5", "c13", "c29", "d29"]);
        assert_eq!(history.iter().filter(|entry| *entry == "not sent").count(), 2);
    }

    #[test]
    fn the_bound_counts_parcels_and_bytes() {
        assert!(queue_of(&[""; MAX_PARCELS]).push(Parcel::default()).is_err());
        let (mut queue, half) = (Queue::default(), Parcel { summary: "a".into(), bytes: vec![0; MAX_BYTES / 2] });
        queue.push(half.clone()).unwrap();
        assert!(queue.push(half.clone()).is_err());
        let first = queue.next(Instant::now()).ok().unwrap();
        queue.sent(first);
        queue.push(half).unwrap();
    }
}
