//! Times that recur, as in a crontab, in UTC.

use chrono::{DateTime, Datelike};

use crate::text::{DAY, SECOND};

/// A bit for each value that is allowed.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub minutes: u64,
    pub hours: u64,
    pub days: u64,
    pub months: u64,
    /// From Sunday.
    pub weekdays: u64,
    pub seconds: u64,
}

impl Calendar {
    /// The first time in a later second than `now`. As in Esper, it keeps the fraction of a second that `now` has.
    pub fn next(&self, now: i64) -> Option<i64> {
        /// A 29 February comes within eight years.
        const FURTHEST_DAY: i64 = 9 * 366;
        let allowed = |bits: u64| (0..64).filter(move |value| bits >> value & 1 == 1);
        let is_allowed = |day: &i64| {
            DateTime::from_timestamp_micros(day * DAY).is_some_and(|date| {
                let weekday = date.weekday().num_days_from_sunday();
                self.days >> date.day() & self.months >> date.month() & self.weekdays >> weekday & 1 == 1
            })
        };
        let (today, earliest) = (now.div_euclid(DAY), now.div_euclid(SECOND) + 1);
        let starts = |start: i64, bits: u64, unit: i64| {
            allowed(bits).map(move |value: i64| start + value * unit).filter(move |start| start + unit > earliest)
        };
        let days = (today..today + FURTHEST_DAY).filter(is_allowed).map(|day| day * (DAY / SECOND));
        let minutes =
            days.flat_map(|day| starts(day, self.hours, 3600)).flat_map(|hour| starts(hour, self.minutes, 60));
        minutes
            .flat_map(|minute| starts(minute, self.seconds, 1))
            .next()
            .map(|second| second * SECOND + now.rem_euclid(SECOND))
    }
}
