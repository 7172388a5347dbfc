//! NMEA 0183, from a log or a receiver: a row for each fix, from its RMC and GGA sentences.

use millrace_core::io::{Opened, Place, Poll, Reading, Records, Source};
use millrace_core::text::{self, DAY, SECOND, Spelling, excerpt, parse_double, parse_integer};
use millrace_core::{Fault, Notes, Result, Type};

use super::{Properties, RowBuilder, stem};
use crate::lines::{Filled, Lines, origin};

const METRES_A_SECOND_IN_A_KNOT: f64 = 1852.0 / 3600.0;

struct Sentence {
    /// Since midnight.
    time: i64,
    /// Only RMC has it.
    date: Option<i64>,
    properties: Properties,
}

/// `ddmm.mmmm` and a hemisphere.
fn degrees(text: &str, hemisphere: &str, signs: [&str; 2]) -> Option<String> {
    let (value, sign) =
        (parse_double(text.as_bytes())?, signs.iter().position(|sign| hemisphere.eq_ignore_ascii_case(sign))?);
    let (whole, minutes) = ((value / 100.0).floor(), value % 100.0);
    (0.0..60.0).contains(&minutes).then(|| ((whole + minutes / 60.0) * [1.0, -1.0][sign] + 0.0).to_string())
}

fn time_of_day(text: &str) -> Option<i64> {
    let (hours, minutes) = (parse_integer(text.get(..2)?.as_bytes())?, parse_integer(text.get(2..4)?.as_bytes())?);
    let seconds = parse_double(text.get(4..)?.as_bytes()).filter(|seconds| (0.0..61.0).contains(seconds))?;
    ((0..24).contains(&hours) && (0..60).contains(&minutes))
        .then(|| (hours * 60 + minutes) * 60 * SECOND + (seconds * SECOND as f64).round() as i64)
}

fn date(text: &str) -> Option<i64> {
    let spelling = Spelling { date_format: Some("%d%m%y".into()), ..Spelling::default() };
    text::parse(text.as_bytes(), &Type::Timestamp, &spelling).ok().filter(|_| text.len() == 6).map(|date| date.word())
}

/// `None` for a sentence that holds no fix. What a logger puts before the `$` is passed over.
fn sentence(line: &str, notes: &mut Notes) -> Result<Option<Sentence>, Fault> {
    let malformed = |problem: &str| Fault::new("malformed", format_args!("{} {problem}", excerpt(line.as_bytes())));
    let (_, text) = line.split_once(['$', '!']).ok_or_else(|| malformed("is not an NMEA sentence"))?;
    let (body, checksum) = text.split_once('*').map_or((text, None), |(body, checksum)| (body, Some(checksum)));
    let sum = body.bytes().fold(0, |sum, byte| sum ^ byte);
    if checksum
        .is_some_and(|checksum| checksum.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) != Some(sum))
    {
        return Err(malformed("has a wrong checksum"));
    }
    let cells: Vec<&str> = body.split(',').map(str::trim).collect();
    let (time, place, day, is_valid, others) =
        match (cells[0].get(2..).filter(|_| !cells[0].starts_with('P')), &cells[1..]) {
            (Some("RMC"), &[time, status, lat, north, lon, east, knots, course, day, ..]) => {
                let speed = parse_double(knots.as_bytes())
                    .map_or(knots.into(), |knots| (knots * METRES_A_SECOND_IN_A_KNOT).to_string());
                (
                    time,
                    [lat, north, lon, east],
                    Some(day),
                    status == "A",
                    vec![("speed", speed), ("course", course.into())],
                )
            }
            (Some("GGA"), &[time, lat, north, lon, east, quality, satellites, dilution, height, ..]) => {
                let others = vec![("sat", satellites.into()), ("hdop", dilution.into()), ("ele", height.into())];
                (time, [lat, north, lon, east], None, !matches!(quality, "" | "0"), others)
            }
            (Some("RMC" | "GGA"), _) => return Err(malformed("is cut short")),
            _ => {
                notes.add("NMEA sentences other than RMC and GGA", 1);
                return Ok(None);
            }
        };
    if !is_valid {
        notes.add("NMEA sentences from a receiver that had no fix", 1);
        return Ok(None);
    }
    let read = || {
        let place =
            [("lat", degrees(place[0], place[1], ["N", "S"])?), ("lon", degrees(place[2], place[3], ["E", "W"])?)];
        let properties = place.into_iter().chain(others).map(|(name, text)| (name.into(), text)).collect();
        Some(Sentence {
            time: time_of_day(time)?,
            date: day.map_or(Some(None), |day| date(day).map(Some))?,
            properties,
        })
    };
    read().map(Some).ok_or_else(|| malformed("has a bad time, date or position"))
}

struct NmeaSource {
    lines: Lines,
    rows: RowBuilder,
    name: String,
    /// A sentence, with its line, that waits to see whether the other kind follows for its time.
    held: Option<(i64, Sentence)>,
    /// The time of the last row.
    last: Option<i64>,
    notes: Notes,
}

pub fn read(place: &Place, reading: &Reading) -> Result<Opened> {
    let origin = origin(place, "line");
    let rows = RowBuilder::of_track(reading).map_err(|error| error.within(&origin.name))?;
    let (lines, name) = (Lines::open(place, reading.limits.record, false)?, stem(place));
    let source = NmeaSource { lines, rows, name, held: None, last: None, notes: Notes::default() };
    Ok(Opened { source: Box::new(source), origin, rate: None })
}

impl NmeaSource {
    /// With no date, a fix is on the day that puts it nearest to the last, or else in 1970.
    fn emit(&mut self, line: i64, Sentence { time, date, mut properties }: Sentence) {
        let near_last = self.last.map_or(0, |last| (last - time + DAY / 2).div_euclid(DAY) * DAY);
        let time = *self.last.insert(date.unwrap_or(near_last) + time);
        properties.extend([
            ("time".into(), text::to_string(&time.into(), &Type::Timestamp)),
            ("name".into(), self.name.clone()),
        ]);
        self.rows.push(line, &properties).unwrap_or_else(|fault| self.rows.reject(line, fault));
    }

    fn take(&mut self, line: i64, mut sentence: Sentence) {
        match self.held.take() {
            Some((_, held)) if held.time == sentence.time => {
                sentence.properties.extend(held.properties);
                return self.emit(line, Sentence { date: sentence.date.or(held.date), ..sentence });
            }
            Some((line, held)) => {
                self.last = self.last.or(sentence.date.map(|date| date + sentence.time));
                self.emit(line, held);
            }
            None => {}
        }
        let wants_both = self.rows.names.iter().any(|name| ["ele", "hdop", "sat"].contains(&&**name));
        match sentence.date {
            Some(_) if !wants_both => self.emit(line, sentence),
            None if self.last.is_some_and(|last| last.rem_euclid(DAY) == sentence.time) => {}
            _ => self.held = Some((line, sentence)),
        }
    }

    fn records(&mut self) -> Records {
        Records { notes: std::mem::take(&mut self.notes), ..self.rows.take() }
    }
}

impl Source for NmeaSource {
    fn poll(&mut self, _rows: usize) -> Result<Poll> {
        match self.lines.fill(&mut self.rows.bad)? {
            Filled::Pending => return Ok(Poll::Pending),
            Filled::End => return Ok(self.leftovers()?.map_or(Poll::End, Poll::Records)),
            Filled::Lines => {}
        }
        let text = String::from_utf8_lossy(self.lines.text()).into_owned();
        for (number, line) in (self.lines.line..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            match sentence(line.trim(), &mut self.notes) {
                Ok(sentence) => sentence.into_iter().for_each(|sentence| self.take(number, sentence)),
                Err(fault) => self.rows.reject(number, fault),
            }
        }
        self.lines.consume(self.lines.text().len());
        Ok(Poll::Records(self.records()))
    }

    fn leftovers(&mut self) -> Result<Option<Records>> {
        Ok(self.held.take().map(|(line, held)| {
            self.emit(line, held);
            self.records()
        }))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        self.lines.progress()
    }
}
