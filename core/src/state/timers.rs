use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::grow;

/// When a timer is due, and how many were set before it, so that ties never fire in slot order.
type Alarm = (i64, u64);

/// At most one timer for each slot.
#[derive(Default, Serialize, Deserialize)]
pub struct Timers {
    queue: BTreeMap<Alarm, u32>,
    of_slot: Vec<Option<Alarm>>,
    count: u64,
    /// The first in `queue`, which is asked for before every row.
    next_due: Option<i64>,
}

impl Timers {
    /// Replaces the slot's timer.
    pub fn set(&mut self, slot: u32, due: Option<i64>) {
        grow(&mut self.of_slot, slot as usize + 1, None);
        let alarm = &mut self.of_slot[slot as usize];
        if alarm.map(|(due, _)| due) == due {
            return;
        }
        self.count += 1;
        if let Some(old) = std::mem::replace(alarm, due.map(|due| (due, self.count))) {
            self.queue.remove(&old);
        }
        self.queue.extend(alarm.map(|alarm| (alarm, slot)));
        self.next_due = self.queue.keys().next().map(|(due, _)| *due);
    }

    pub fn is_set(&self, slot: u32) -> bool {
        matches!(self.of_slot.get(slot as usize), Some(Some(_)))
    }

    /// `i64::MAX` if no timer is set.
    #[inline]
    pub fn next_due(&self) -> i64 {
        self.next_due.unwrap_or(i64::MAX)
    }

    /// Clears the first timer if it is due by `now`, and gives its slot.
    pub fn pop(&mut self, now: i64) -> Option<u32> {
        let (_, &slot) = self.queue.first_key_value().filter(|((due, _), _)| *due <= now)?;
        self.set(slot, None);
        Some(slot)
    }

    pub fn bytes(&self) -> usize {
        self.queue.len() * 48 + size_of_val(&*self.of_slot)
    }
}
