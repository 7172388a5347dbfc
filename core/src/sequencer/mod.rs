//! Merges the inputs into rounds, and stamps every event with its step. Nothing else reads a clock.

mod feed;
mod reorder;

use std::time::{Duration, Instant, SystemTime};

pub use feed::{Feed, Stamping};
use feed::{Now, Running};
use millrace_kernels::map;

use crate::data::{Series, Step, Steps};
use crate::runtime::{Arrival, Horizon, Reject, Round, Rounds};
use crate::{Batch, Limits, Result, bail};

/// The columns of this many rows, and what operators make of them, fit a core's own cache.
pub const DEFAULT_BATCH_SIZE: usize = 8192;

/// The longest that a paced run sleeps before it looks at timers and signals again.
const NAP: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    /// The most events that a round takes from one input.
    pub batch_size: usize,
    /// Run paced inputs on a virtual clock.
    pub is_fast: bool,
    /// Start a virtual clock at the time of day, and not at 1970.
    pub starts_now: bool,
    pub limits: Limits,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { batch_size: DEFAULT_BATCH_SIZE, is_fast: false, starts_now: false, limits: Limits::default() }
    }
}

/// The time of day, which goes on steadily even if the system's clock is set.
#[derive(Clone, Copy)]
struct Stopwatch(i64, Instant);

impl Stopwatch {
    fn read(self) -> i64 {
        self.0 + self.1.elapsed().as_micros() as i64
    }
}

pub struct Sequencer {
    feeds: Vec<Running>,
    pacing: Pacing,
    wall: Stopwatch,
    /// Runs from the clock's time when a paced input began.
    pace: Option<Stopwatch>,
    horizon: Option<Horizon>,
    events: i64,
}

/// How many rows from the first on pass `test`, which none passes after one has failed.
pub(crate) fn count_while(len: usize, test: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if test(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

impl Sequencer {
    /// Untimed feeds are read whole and first, in the order given. The others are merged by time, and then by that order.
    pub fn new(feeds: Vec<Feed>, pacing: Pacing) -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as i64);
        let wall = Stopwatch(since_1970, Instant::now());
        Self {
            feeds: feeds.into_iter().map(Running::new).collect(),
            pacing,
            wall,
            pace: None,
            horizon: None,
            events: 0,
        }
    }

    /// True if the feed must wait.
    fn fill(&mut self, index: usize, clock: i64, round: &mut Round) -> Result<bool> {
        let (feed, wall) = (&mut self.feeds[index], self.wall);
        let rows = self.pacing.batch_size.max(DEFAULT_BATCH_SIZE);
        let must_wait = feed.front.is_none()
            && feed.fill(&Now { clock, wall: &|| wall.read(), rows, limits: &self.pacing.limits })?;
        if !feed.bad.is_empty() {
            feed.bad.sort_by_key(|record| record.position);
            round.rejects.extend(feed.bad.drain(..).map(|record| Reject::unread(&feed.feed.opened.origin, record)));
        }
        round.notes.absorb(&mut feed.notes);
        round.is_idle |= must_wait;
        Ok(must_wait)
    }

    /// The clock starts at the first event that has a time. `None` if that has not been read yet.
    fn start(&mut self, round: &mut Round) -> Result<Option<i64>> {
        let mut first = None::<i64>;
        for index in 0..self.feeds.len() {
            if self.feeds[index].reorder.is_some() {
                self.fill(index, 0, round)?;
                match &self.feeds[index].front {
                    Some((front, next)) => first = Some(first.unwrap_or(i64::MAX).min(front.steps.times.get(*next))),
                    None if self.feeds[index].is_finished() => {}
                    None => return Ok(None),
                }
            }
        }
        let is_real =
            |feed: &Running| feed.feed.stamping == Stamping::Arrival || feed.rate().is_some() && !self.pacing.is_fast;
        Ok(first.or(Some(if self.pacing.starts_now || self.feeds.iter().any(is_real) { self.wall.read() } else { 0 })))
    }

    /// The feeds that this round draws on.
    fn due_feeds(&self) -> Result<Vec<usize>> {
        let is_open = |index: &usize| !self.feeds[*index].is_finished() || !self.feeds[*index].bad.is_empty();
        let may_run = |index: &usize| !self.feeds[*index].feed.after.iter().any(is_open);
        let mut due: Vec<usize> = (0..self.feeds.len()).filter(is_open).filter(may_run).collect();
        if due.is_empty() && (0..self.feeds.len()).any(|index| is_open(&index)) {
            bail!("the inputs wait for each other to finish");
        }
        if let Some(&untimed) = due.iter().find(|&&index| !self.feeds[index].is_timed()) {
            due = vec![untimed];
        }
        Ok(due)
    }

    /// The last time, and the last feed of that time, that the round can take. `None` if a feed is not ready.
    fn bound(&mut self, due: &[usize], clock: i64, round: &mut Round) -> Result<Option<(i64, usize)>> {
        let mut bound = (i64::MAX, 0);
        for &index in due {
            let must_wait = self.fill(index, clock, round)?;
            bound = bound.min(match &self.feeds[index].front {
                Some((front, next)) => {
                    (front.steps.times.get(front.len().min(next.saturating_add(self.pacing.batch_size)) - 1), index)
                }
                None if must_wait && self.feeds[index].feed.stamping == Stamping::Arrival => {
                    (self.wall.read(), usize::MAX)
                }
                None => return Ok(None),
            });
        }
        if self.pacing.is_fast || !due.iter().any(|&index| self.feeds[index].rate().is_some()) {
            self.pace = None;
            return Ok(Some(bound));
        }
        let pace = *self.pace.get_or_insert(Stopwatch(clock, Instant::now()));
        let next = due
            .iter()
            .filter_map(|&index| self.feeds[index].front.as_ref().map(|(front, next)| front.steps.times.get(*next)))
            .min()
            .unwrap_or(clock);
        if let Ok(wait) = u64::try_from(next - pace.read()) {
            std::thread::sleep(Duration::from_micros(wait).min(NAP));
            round.is_idle = true;
        }
        Ok(Some(bound.min((pace.read(), usize::MAX))))
    }

    /// Takes the feed's events up to `bound`. Any that the clock has passed are late.
    fn take(&mut self, index: usize, bound: (i64, usize), clock: i64) -> Option<Batch> {
        let (front, first) = self.feeds[index].front.as_mut()?;
        let left = front.len() - *first;
        let count =
            count_while(left.min(self.pacing.batch_size), |row| (front.steps.times.get(*first + row), index) <= bound);
        let mut taken = match count {
            0 => return None,
            _ if count == front.len() => self.feeds[index].front.take()?.0,
            _ => {
                let taken = front.slice(std::mem::replace(first, *first + count), count);
                self.feeds[index].front.take_if(|_| count == left);
                taken
            }
        };
        let Steps { times, sequences, .. } = &mut taken.steps;
        if times.get(0) < clock {
            let is_stamped = self.feeds[index].reorder.is_some();
            *sequences = sequences
                .listed()
                .iter()
                .zip(&*times.listed())
                .map(|(sequence, &time)| sequence | i64::from(is_stamped && time < clock))
                .collect();
            *times = map::unary(&times.listed(), |time| time.max(clock)).into();
        }
        Some(taken)
    }

    /// Numbers the events of all arrivals in order of time, and then of the arrivals.
    fn stamp(&mut self, arrivals: &mut [Arrival]) {
        let (first, lengths) = (self.events + 1, arrivals.iter().map(|arrival| arrival.batch.len()));
        self.events += lengths.clone().sum::<usize>() as i64;
        let mut sequences = Step::sequences_from(first, lengths.clone().sum());
        if arrivals.len() > 1 {
            let times = Series::concat(arrivals.iter().map(|arrival| &arrival.batch.steps.times));
            let mut by_row = vec![0; times.len()];
            let order = Steps::new(times, Series::repeated(0, by_row.len())).merged_order(lengths);
            order
                .into_iter()
                .zip(first..)
                .for_each(|(row, number)| by_row[row as usize] = Step::sequence_of(number, false));
            sequences = by_row.into();
        }
        let mut start = 0;
        for Arrival { batch, positions: marks, .. } in arrivals {
            let own = sequences.slice(start, marks.len());
            start += marks.len();
            batch.steps.sequences = match marks.has_odd() {
                true => own.listed().iter().zip(&*marks.listed()).map(|(own, mark)| own | mark & 1).collect(),
                false => own,
            };
        }
    }
}

impl Rounds for Sequencer {
    fn next_round(&mut self) -> Result<Option<Round>> {
        let mut round = Round::default();
        if self.horizon.is_none() {
            self.horizon = self.start(&mut round)?.map(|start| Horizon { start, until: start });
        }
        let Some(mut horizon) = self.horizon else { return Ok(Some(round)) };
        let due = self.due_feeds()?;
        if due.is_empty() && round.rejects.is_empty() && round.notes.0.is_empty() {
            return Ok(None);
        }
        if let Some(bound) = self.bound(&due, horizon.until, &mut round)?.filter(|_| !due.is_empty()) {
            round.arrivals.reserve_exact(due.len());
            for index in due {
                if let Some(batch) = self.take(index, bound, horizon.until) {
                    let (Feed { input, opened, .. }, positions) =
                        (&self.feeds[index].feed, batch.steps.sequences.clone());
                    round.arrivals.push(Arrival { input: *input, batch, origin: opened.origin.clone(), positions });
                }
            }
            self.stamp(&mut round.arrivals);
            horizon.until = horizon.until.max(bound.0);
        }
        (self.horizon, round.horizon) = (Some(horizon), Some(horizon));
        Ok(Some(round))
    }

    fn stop(&mut self) {
        for feed in &mut self.feeds {
            feed.is_interrupted = true;
            // A paced input reads ahead only for speed: these events have not happened yet.
            feed.front.take_if(|_| feed.feed.opened.rate.is_some() && feed.reorder.is_none());
        }
    }

    fn progress(&self) -> Option<f64> {
        let shares: Vec<(f64, f64)> =
            self.feeds.iter().map(|feed| feed.feed.opened.source.progress()).collect::<Option<_>>()?;
        Some(
            shares.iter().map(|(done, _)| done).sum::<f64>()
                / shares.iter().map(|(_, total)| total).sum::<f64>().max(1.0),
        )
    }

    fn worst_lateness(&self) -> i64 {
        self.feeds.iter().filter_map(|feed| Some(feed.reorder.as_ref()?.worst_lateness)).max().unwrap_or(0)
    }
}
