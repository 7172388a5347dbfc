use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveTime, Timelike, Utc};
use millrace_kernels::digits;

use super::{Spelling, bad_value, parse_double, parse_integer};
use crate::{Error, Fault, Result, bail};

pub const MILLISECOND: i64 = 1000;
pub const SECOND: i64 = 1000 * MILLISECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// No time or duration is larger, about 36,000 years, so sums of a few cannot overflow.
pub const MAX_TIME: i64 = 1 << 60;

const UNITS: [(i64, &[&str]); 7] = [
    (7 * DAY, &["week", "weeks", "w"]),
    (DAY, &["day", "days", "d"]),
    (HOUR, &["hour", "hours", "h", "hr"]),
    (MINUTE, &["min", "minute", "minutes", "m", "mins"]),
    (SECOND, &["sec", "second", "seconds", "s", "secs"]),
    (MILLISECOND, &["msec", "millisecond", "milliseconds", "ms"]),
    (1, &["usec", "microsecond", "microseconds", "us"]),
];

/// The microseconds in a unit such as `sec` or `Minutes`.
pub fn unit_micros(name: &str) -> Option<i64> {
    UNITS
        .iter()
        .find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
        .map(|(micros, _)| *micros)
}

/// The microseconds in `90 sec` or `1 min 30 sec`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<i64> {
    let bad = || Error::new(format!("`{text}` is not a duration such as `30 sec` or `1 hour 15 min`"));
    let (mut rest, mut total) = (text.trim(), 0.0);
    loop {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len()));
        let after = after.trim_start();
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let unit = if number == text.trim() { Some(SECOND) } else { unit_micros(unit) };
        total += number.parse::<f64>().map_err(|_| bad())? * unit.ok_or_else(bad)? as f64;
        rest = after.trim_start();
        if rest.is_empty() {
            return if total < MAX_TIME as f64 { Ok(total.round() as i64) } else { Err(bad()) };
        }
    }
}

/// A duration, or `all`, which holds a whole input back to sort it.
pub fn parse_lateness(text: &str) -> Result<i64> {
    if text.eq_ignore_ascii_case("all") { Ok(2 * MAX_TIME) } else { parse_duration(text) }
}

pub fn describe_duration(micros: i64) -> String {
    let (unit, names) = UNITS[1..].iter().find(|(unit, _)| micros % unit == 0 && micros != 0).unwrap_or(&UNITS[4]);
    format!("{} {}", micros / unit, names[usize::from(*unit >= HOUR && micros != *unit)])
}

pub fn check_date_format(format: &str) -> Result<()> {
    if StrftimeItems::new(format).parse().is_err() {
        bail!("`{format}` is not a date format such as %Y-%m-%d %H:%M:%S");
    }
    Ok(())
}

/// `format` must have passed [`check_date_format`].
pub fn write_formatted_time(micros: i64, format: &str, out: &mut Vec<u8>) {
    let text =
        DateTime::from_timestamp_micros(micros).map_or(micros.to_string(), |time| time.format(format).to_string());
    out.extend(text.bytes());
}

/// The commonest spellings: a whole number of `unit`s since 1970, or `2024-03-31T08:00:00`, with or without a fraction
/// and a `Z`.
#[inline]
pub fn parse_plain_time(text: &[u8], unit: i64) -> Option<i64> {
    let number = |start: usize, end: usize| parse_integer(&text[start..end]).filter(|_| text[start] != b'-');
    let len = text.len() - usize::from(text.last() == Some(&b'Z'));
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _, ref fraction @ ..] =
        text[..len]
    else {
        return number(0, text.len())?.checked_mul(unit).filter(|&micros| micros < MAX_TIME);
    };
    let micros = match fraction {
        [] => 0,
        [b'.', digits @ ..] if digits.len() <= 9 => number(20, len)? * 10_i64.pow(9 - digits.len() as u32) / 1000,
        _ => return None,
    };
    let part = |start: usize| number(start, start + 2).map(|part| part as u32);
    let date = NaiveDate::from_ymd_opt(number(0, 4)? as i32, part(5)?, part(8)?)?;
    Some(date.and_hms_opt(part(11)?, part(14)?, part(17)?)?.and_utc().timestamp() * SECOND + micros)
}

/// Appends a time as ISO 8601 has it, in UTC.
pub(super) fn write(micros: i64, has_fraction: bool, out: &mut Vec<u8>) {
    let Some(time) = DateTime::from_timestamp_micros(micros) else { return digits::write_integer(micros, out) };
    let time = time.naive_utc();
    match u32::try_from(time.year()) {
        Ok(year @ ..10_000) => digits::write_padded(year, 4, out),
        _ => out.extend(format!("{:+05}", time.year()).bytes()),
    }
    for (before, part) in
        [(b'-', time.month()), (b'-', time.day()), (b'T', time.hour()), (b':', time.minute()), (b':', time.second())]
    {
        out.extend_from_slice(&[before, b'0' + (part / 10) as u8, b'0' + (part % 10) as u8]);
    }
    if has_fraction {
        out.push(b'.');
        digits::write_padded(time.nanosecond() / 1000, 6, out);
    }
    out.push(b'Z');
}

/// A number counts `unit`s since 1970.
pub(super) fn parse(bytes: &[u8], unit: i64, spelling: &Spelling) -> Result<i64, Fault> {
    let text = std::str::from_utf8(bytes).unwrap_or_default();
    let iso = || arrow_cast::parse::string_to_datetime(&Utc, text).ok().map(|time| time.timestamp_micros());
    let micros = if let Some(format) = &spelling.date_format {
        let mismatch = || bad_value(bytes, format_args!("does not fit the date format {format}"));
        with_format(text, format).ok_or_else(mismatch)?
    } else if let Some(count) = parse_integer(bytes) {
        count.saturating_mul(unit)
    } else if let Some(count) = parse_double(bytes).filter(|count| count.is_finite()) {
        (count * unit as f64).round() as i64
    } else if let Some(micros) = iso() {
        micros
    } else {
        spelled_out(text).map_err(|problem| bad_value(bytes, problem))?
    };
    if micros.unsigned_abs() < MAX_TIME as u64 {
        Ok(micros)
    } else {
        Err(bad_value(bytes, "is out of range for a time"))
    }
}

/// A fraction of a second may follow, and what the format leaves out of the time of day is zero.
fn with_format(text: &str, format: &str) -> Option<i64> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    chrono::format::parse(&mut parsed, rest, StrftimeItems::new("%.f")).ok()?;
    if parsed.timestamp().is_none() {
        parsed.hour_mod_12().is_none().then(|| parsed.set_hour(0));
        parsed.minute().is_none().then(|| parsed.set_minute(0));
        (parsed.nanosecond().is_some() && parsed.second().is_none()).then(|| parsed.set_second(0));
    }
    let offset = parsed.offset().unwrap_or(0);
    let local = parsed.to_naive_datetime_with_offset(offset).ok()?;
    Some(local.and_utc().timestamp_micros() - i64::from(offset) * SECOND)
}

fn spelled_out(text: &str) -> Result<i64, &'static str> {
    const DATES: [&str; 14] = [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d-%m-%Y",
        "%m-%d-%Y",
        "%d %B %Y",
        "%d-%B-%Y",
        "%d/%B/%Y",
        "%B %d, %Y",
        "%B %d %Y",
        "%a, %d %B %Y",
    ];
    const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    const UNKNOWN: &str = "is not a date or time; write it as 2024-03-31T08:00:00, or give --date-format";
    let has_full_year = |(date, _): &(NaiveDate, &str)| date.year() >= 1000;
    let mut readings =
        DATES.iter().filter_map(|format| NaiveDate::parse_and_remainder(text, format).ok()).filter(has_full_year);
    let (date, rest) = readings.next().ok_or(UNKNOWN)?;
    if readings.any(|(other, _)| other != date) {
        return Err("could have the day or the month first; give --date-format, such as '%d/%m/%Y %H:%M'");
    }
    let rest = rest.trim_start_matches([' ', 'T', ':', ',']);
    let time = TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok());
    let (time, zone) = time.unwrap_or((NaiveTime::MIN, rest));
    let offset = match zone.trim() {
        "" | "Z" | "UTC" | "GMT" => 0,
        zone => zone.parse::<FixedOffset>().map_err(|_| UNKNOWN)?.local_minus_utc(),
    };
    Ok(date.and_time(time).and_utc().timestamp_micros() - i64::from(offset) * SECOND)
}
