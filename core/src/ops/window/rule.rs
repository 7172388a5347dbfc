//! One [`Retention`] at work. It knows rows only as entries: numbers that stay the same while a row is in the window.

use std::collections::BTreeMap;

use millrace_kernels::NONE;
use serde::{Deserialize, Serialize};

use super::Retention;
use crate::data::order::{SortKey, sortable};
use crate::state::{Chains, Key, SlotTable, Timers, grow};
use crate::{Batch, Column, Schema};

/// A group, bytes that sort as the row does, and a number that breaks ties.
type Rank = (u32, Vec<u8>, i64);

/// Each kind of rule uses a few of these, and leaves the others empty.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RuleState {
    /// The entries of each group, by arrival.
    pub members: Chains,
    /// Entries in the order they expire, where `members` is not that.
    queue: Chains,
    time_of_entry: Vec<i64>,
    /// The latest time seen, or the end of the current period.
    time_of_group: Vec<Option<i64>>,
    timers: Timers,
    keys: SlotTable,
    /// Links each key's slot to its entry.
    holders: Chains,
    ranked: BTreeMap<Rank, u32>,
    rank_of_entry: Vec<Option<Rank>>,
    arrivals: i64,
}

pub(super) struct Rule {
    retention: Retention,
    is_grouped: bool,
    key: Key,
    pub state: RuleState,
    /// For each row of the current batch: the slot of its key, or its time or rank.
    slots: Vec<u32>,
    values: Column,
}

/// A row of the current batch.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub row: usize,
    pub entry: u32,
    pub group: u32,
    pub now: i64,
}

impl Rule {
    pub fn new(retention: &Retention, schema: &Schema, group: &[usize]) -> Self {
        let key = Key::new(schema, &[group, &retention.columns()]);
        let (retention, is_grouped) = (retention.clone(), !group.is_empty());
        Self { retention, is_grouped, key, state: RuleState::default(), slots: Vec::new(), values: Column::Null }
    }

    pub fn prepare(&mut self, batch: &Batch, schema: &Schema) {
        let state = &mut self.state;
        match &self.retention {
            Retention::Unique(_) | Retention::FirstUnique(_) => {
                state.keys.sweep(|slot| state.holders.len(slot) == 0);
                self.slots = state.keys.slots(&self.key.of(batch));
            }
            Retention::Sort { order, .. } => {
                self.values = sortable(order as &[SortKey], schema, &batch.columns, batch.len())
            }
            other => self.values = other.followed_column().map_or(Column::Null, |column| batch.columns[column].clone()),
        }
    }

    pub fn finish_batch(&mut self) {
        self.values = Column::Null;
    }

    fn group_time(&mut self, group: u32) -> &mut Option<i64> {
        grow(&mut self.state.time_of_group, group as usize + 1, None);
        &mut self.state.time_of_group[group as usize]
    }

    /// `start` is when the clock started.
    #[inline]
    pub fn accepts(&mut self, arrival: Arrival, start: i64) -> bool {
        match self.retention {
            Retention::FirstUnique(_) => self.state.holders.len(self.slots[arrival.row]) == 0,
            Retention::FirstLength(length) => self.state.members.len(arrival.group) < length,
            Retention::FirstTime(period) => {
                let start = if self.is_grouped { arrival.now } else { start };
                arrival.now < *self.group_time(arrival.group).get_or_insert(start + period)
            }
            _ => true,
        }
    }

    /// Takes in a row, and adds the entries that it pushes out to `evicted`.
    #[inline(always)]
    pub fn admit(&mut self, arrival: Arrival, evicted: &mut Vec<u32>) {
        let (Arrival { entry, group, now, .. }, state) = (arrival, &mut self.state);
        match self.retention {
            Retention::Length(length) => {
                state.members.push(group, entry);
                if state.members.len(group) > length {
                    evicted.extend(state.members.pop(group));
                }
            }
            Retention::Time(_) => {
                state.members.push(group, entry);
                if self.is_grouped {
                    state.queue.push(0, entry);
                }
                grow(&mut state.time_of_entry, entry as usize + 1, 0);
                state.time_of_entry[entry as usize] = now;
            }
            _ => self.admit_otherwise(arrival, evicted),
        }
    }

    fn admit_otherwise(&mut self, arrival: Arrival, evicted: &mut Vec<u32>) {
        let Arrival { row, entry, group, now } = arrival;
        match self.retention {
            Retention::Unique(_) | Retention::FirstUnique(_) => {
                self.evict(self.state.holders.oldest(self.slots[row]), evicted);
                self.state.holders.push(self.slots[row], entry);
            }
            Retention::JumpingLength(length) if self.state.members.len(group) >= length => {
                self.evict_group(group, evicted)
            }
            Retention::JumpingTime { column, period } => {
                let time = if column.is_some() { self.values.value(row).word() } else { now };
                let end = *self.group_time(group).get_or_insert(time + period);
                if time >= end {
                    *self.group_time(group) = Some(time + period - (time - end) % period);
                    self.evict_group(group, evicted);
                }
                let due = self.state.time_of_group[group as usize].filter(|_| column.is_none());
                self.state.timers.set(group, due);
            }
            Retention::UntilSilence(period) => self.state.timers.set(group, Some(now + period)),
            Retention::Sort { .. } => self.rank(entry, group, self.values.value(row).bytes().to_vec(), -1),
            Retention::Field { .. } | Retention::FieldByArrival { .. } => {
                let (time, state) = (self.values.value(row).word(), &mut self.state);
                grow(&mut state.time_of_entry, entry as usize + 1, 0);
                state.time_of_entry[entry as usize] = time;
                let is_straggler =
                    state.time_of_entry.get(state.queue.newest(group) as usize).is_some_and(|&newest| time < newest);
                match is_straggler && matches!(self.retention, Retention::Field { .. }) {
                    true => self.rank(entry, group, (time ^ i64::MIN).to_be_bytes().to_vec(), 1),
                    false => state.queue.push(group, entry),
                }
            }
            _ => {}
        }
        self.state.members.push(group, entry);
        if let Retention::Sort { length, .. } = self.retention
            && self.state.members.len(group) > length
        {
            let worst = self.ranked(group).next_back().unwrap_or(NONE);
            self.evict(worst, evicted);
        }
        self.follow(arrival, evicted);
    }

    /// Moves the time of a rule that follows a field on to that of this row.
    pub fn follow(&mut self, Arrival { row, group, .. }: Arrival, evicted: &mut Vec<u32>) {
        let crate::Value::Word(time) = self.values.value(row) else { return };
        let expired_by = match self.retention {
            Retention::FieldByArrival { period, .. } => time - period,
            Retention::Field { period, .. } => {
                let latest = self.group_time(group);
                *latest.insert(latest.map_or(time, |latest| latest.max(time))) - period
            }
            _ => return,
        };
        loop {
            let heads = [
                self.state.queue.oldest(group),
                if self.state.ranked.is_empty() { NONE } else { self.ranked(group).next().unwrap_or(NONE) },
            ];
            let timed =
                heads.into_iter().filter_map(|entry| Some((*self.state.time_of_entry.get(entry as usize)?, entry)));
            match timed.min_by_key(|(time, _)| *time) {
                Some((time, entry)) if time <= expired_by => self.evict(entry, evicted),
                _ => return,
            }
        }
    }

    /// `tie_order` is 1 to rank the older of equal rows first, and -1 for the newer.
    fn rank(&mut self, entry: u32, group: u32, bytes: Vec<u8>, tie_order: i64) {
        let state = &mut self.state;
        state.arrivals += 1;
        let rank = (group, bytes, state.arrivals * tie_order);
        grow(&mut state.rank_of_entry, entry as usize + 1, None);
        state.rank_of_entry[entry as usize] = Some(rank.clone());
        state.ranked.insert(rank, entry);
    }

    pub fn is_sorted(&self) -> bool {
        matches!(self.retention, Retention::Sort { .. })
    }

    pub fn ranked(&self, group: u32) -> impl DoubleEndedIterator<Item = u32> {
        self.state
            .ranked
            .range((group, Vec::new(), i64::MIN)..(group + 1, Vec::new(), i64::MIN))
            .map(|(_, &entry)| entry)
    }

    fn evict(&mut self, entry: u32, evicted: &mut Vec<u32>) {
        if self.forget(entry) {
            evicted.push(entry);
        }
    }

    fn evict_group(&mut self, group: u32, evicted: &mut Vec<u32>) {
        evicted.extend(std::iter::from_fn(|| self.state.members.pop(group)));
    }

    /// Whether the rule held the entry.
    pub fn forget(&mut self, entry: u32) -> bool {
        let state = &mut self.state;
        state.queue.remove(entry);
        state.holders.remove(entry);
        if let Some(rank) = state.rank_of_entry.get_mut(entry as usize).and_then(Option::take) {
            state.ranked.remove(&rank);
        }
        state.members.remove(entry)
    }

    #[inline]
    pub fn next_due(&self) -> i64 {
        let Retention::Time(period) = self.retention else { return self.state.timers.next_due() };
        let oldest = if self.is_grouped { &self.state.queue } else { &self.state.members }.oldest(0);
        self.state.time_of_entry.get(oldest as usize).map_or(i64::MAX, |time| time + period)
    }

    /// Adds the entries that are due to leave by `now` to `evicted`.
    pub fn fire(&mut self, now: i64, evicted: &mut Vec<u32>) {
        while self.next_due() <= now {
            match self.state.timers.pop(now) {
                Some(group) => self.evict_group(group, evicted),
                None if self.is_grouped => self.evict(self.state.queue.oldest(0), evicted),
                None => evicted.extend(self.state.members.pop(0)),
            }
        }
    }

    pub fn is_dead(&self, group: u32) -> bool {
        let state = &self.state;
        state.members.len(group) == 0
            && !state.timers.is_set(group)
            && !matches!(state.time_of_group.get(group as usize), Some(Some(_)))
    }

    /// The group must have no entries left.
    pub fn reset(&mut self, group: u32) {
        *self.group_time(group) = None;
        self.state.timers.set(group, None);
    }

    pub fn bytes(&self) -> usize {
        let state = &self.state;
        let ranks: usize = state.ranked.keys().map(|rank| 2 * (size_of::<Rank>() + rank.1.len())).sum();
        let chains = state.members.bytes() + state.queue.bytes() + state.holders.bytes();
        chains
            + ranks
            + state.keys.bytes()
            + state.timers.bytes()
            + size_of_val(&*state.time_of_entry)
            + size_of_val(&*state.time_of_group)
    }
}
