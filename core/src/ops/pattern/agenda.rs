//! Timers that are set far more often than they fire, and so are never searched for to be cancelled.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use serde::{Deserialize, Serialize};

const LANES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Alarm {
    pub due: i64,
    /// It breaks ties, and tells whether the owner is still the one that set it.
    pub serial: u32,
    pub owner: u32,
}

const NEVER: Alarm = Alarm { due: i64::MAX, serial: 0, owner: 0 };

impl Alarm {
    /// Sorts as the alarm does, and is compared with no branch.
    #[inline(always)]
    fn rank(self) -> i128 {
        i128::from(self.due) << 64 | i128::from(self.serial) << 32 | i128::from(self.owner)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Agenda {
    /// Timers of one length come due in the order they were set, so a queue is enough for most.
    lanes: [VecDeque<Alarm>; LANES],
    strays: BinaryHeap<Reverse<Alarm>>,
    first: Alarm,
    /// Where the first is: a lane, or past the last, among the strays.
    lane_of_first: usize,
}

impl Default for Agenda {
    fn default() -> Self {
        Self { lanes: Default::default(), strays: BinaryHeap::new(), first: NEVER, lane_of_first: 0 }
    }
}

impl Agenda {
    /// Timers of one `kind` share a queue.
    #[inline]
    pub fn set(&mut self, kind: usize, alarm: Alarm) {
        let mut lane = kind % LANES;
        if self.lanes[lane].back().is_none_or(|last| last.rank() <= alarm.rank()) {
            self.lanes[lane].push_back(alarm);
        } else {
            self.strays.push(Reverse(alarm));
            lane = LANES;
        }
        if alarm.rank() < self.first.rank() {
            (self.first, self.lane_of_first) = (alarm, lane);
        }
    }

    #[inline]
    pub fn next_due(&self) -> i64 {
        self.first.due
    }

    #[inline]
    pub fn pop(&mut self, now: i64) -> Option<Alarm> {
        let first = Some(self.first).filter(|first| first.due <= now && first.due < NEVER.due)?;
        match self.lanes.get_mut(self.lane_of_first) {
            Some(lane) => _ = lane.pop_front(),
            None => _ = self.strays.pop(),
        }
        self.find_first();
        Some(first)
    }

    #[inline]
    fn find_first(&mut self) {
        (self.first, self.lane_of_first) = (self.strays.peek().map_or(NEVER, |stray| stray.0), LANES);
        for (index, lane) in self.lanes.iter().enumerate() {
            if let Some(&front) = lane.front().filter(|front| front.rank() < self.first.rank()) {
                (self.first, self.lane_of_first) = (front, index);
            }
        }
    }

    /// Drops the timers whose owners have gone, if those are most of them: there can be only so many `owners`.
    pub fn prune(&mut self, owners: usize, is_wanted: impl Fn(&Alarm) -> bool) {
        if self.len() > 2 * owners {
            self.lanes.iter_mut().for_each(|lane| lane.retain(&is_wanted));
            self.strays.retain(|stray| is_wanted(&stray.0));
            self.find_first();
        }
    }

    fn len(&self) -> usize {
        self.lanes.iter().map(VecDeque::len).sum::<usize>() + self.strays.len()
    }

    pub fn bytes(&self) -> usize {
        self.len() * size_of::<Alarm>()
    }
}
