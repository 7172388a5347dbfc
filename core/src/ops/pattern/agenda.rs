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

#[derive(Default, Serialize, Deserialize)]
pub struct Agenda {
    /// Timers of one length come due in the order they were set, so a queue is enough for most.
    lanes: [VecDeque<Alarm>; LANES],
    strays: BinaryHeap<Reverse<Alarm>>,
    first: Option<Alarm>,
}

impl Agenda {
    /// Timers of one `kind` share a queue.
    #[inline]
    pub fn set(&mut self, kind: usize, alarm: Alarm) {
        let lane = &mut self.lanes[kind % LANES];
        if lane.back().is_none_or(|last| *last <= alarm) {
            lane.push_back(alarm)
        } else {
            self.strays.push(Reverse(alarm))
        }
        if self.first.is_none_or(|first| alarm < first) {
            self.first = Some(alarm);
        }
    }

    #[inline]
    pub fn next_due(&self) -> i64 {
        self.first.map_or(i64::MAX, |first| first.due)
    }

    #[inline]
    pub fn pop(&mut self, now: i64) -> Option<Alarm> {
        let first = self.first.filter(|first| first.due <= now)?;
        match self.lanes.iter_mut().find(|lane| lane.front() == Some(&first)) {
            Some(lane) => _ = lane.pop_front(),
            None => _ = self.strays.pop(),
        }
        self.find_first();
        Some(first)
    }

    #[inline]
    fn find_first(&mut self) {
        self.first = self
            .lanes
            .iter()
            .filter_map(VecDeque::front)
            .chain(self.strays.peek().map(|stray| &stray.0))
            .min()
            .copied();
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Alarm) -> bool) {
        self.lanes.iter_mut().for_each(|lane| lane.retain(&is_wanted));
        self.strays.retain(|stray| is_wanted(&stray.0));
        self.find_first();
    }

    pub fn bytes(&self) -> usize {
        (self.lanes.iter().map(VecDeque::len).sum::<usize>() + self.strays.len()) * size_of::<Alarm>()
    }
}
