//! JSON lines: one object on each line.

mod decode;
mod scenario;
mod uniform;
mod write;

use decode::{Decoder, Fields, members};
use millrace_core::io::{BadRecord, Opened, Place, Poll, Reading, Records, Source};
use millrace_core::{Batch, Result, bail};
pub use scenario::Scenario;
use uniform::Uniform;
pub use write::write;

use crate::ahead::Ahead;
use crate::lines::{Filled, Lines, origin, record_text, too_long};
use crate::names::missing_column;

/// The lines that are not blank, each with its number.
fn numbered(lines: &Lines) -> impl Iterator<Item = (i64, &[u8])> {
    let (text, mut start) = (lines.text(), 0);
    let each = memchr::memchr_iter(b'\n', text).map(move |end| &text[std::mem::replace(&mut start, end + 1)..end]);
    (lines.line..).zip(each).filter(|(_, line)| !line.trim_ascii().is_empty())
}

struct JsonSource {
    lines: Lines,
    fields: Fields,
    ahead: Option<Ahead>,
}

pub fn read(place: &Place, reading: &Reading) -> Result<Opened> {
    let (lines, fields, origin) =
        (Lines::open(place, reading.limits.record, false)?, Fields::new(reading), origin(place, "line"));
    if lines.is_file() {
        check_fields(Lines::open(place, reading.limits.record, false)?, &fields)
            .map_err(|error| error.within(&origin.name))?;
    }
    let own = Fields::new(reading);
    let ahead = Ahead::new(&lines, move |block| Some(decode(&own, &block.text, block.first_line).0));
    Ok(Opened { source: Box::new(JsonSource { lines, fields, ahead }), origin, rate: None })
}

/// A record may leave a field out, but one that no record has is a mistake. The first line nearly always settles that.
fn check_fields(mut lines: Lines, fields: &Fields) -> Result<()> {
    let reading = &fields.reading;
    let mut is_unseen: Vec<bool> = (0..reading.schema.len()).map(|field| reading.generated != Some(field)).collect();
    let mut first_names = None::<Vec<String>>;
    while lines.fill(&mut Vec::new())? == Filled::Lines {
        for (_, line) in numbered(&lines) {
            if first_names.is_none() && (line.trim_ascii().starts_with(b"[") || line.trim_ascii() == b"{") {
                bail!("this is one JSON document; save it as JSON lines, with one object on each line");
            }
            let mut found = Vec::new();
            if members(line, reading.limits.nesting, &mut found).is_ok() {
                first_names.get_or_insert_with(|| found.iter().map(|(name, _)| name.to_string()).collect());
                found.iter().filter_map(|(name, _)| fields.find(name)).for_each(|(field, _)| is_unseen[field] = false);
            }
            if !is_unseen.contains(&true) {
                return Ok(());
            }
        }
        lines.consume(lines.text().len());
    }
    match (is_unseen.iter().position(|&is_unseen| is_unseen), first_names) {
        (Some(field), Some(names)) => Err(missing_column(&reading.schema[field].name, &names)),
        _ => Ok(()),
    }
}

/// The records of `text`, which is whole lines, and how many lines it has.
fn decode(fields: &Fields, text: &[u8], first_line: i64) -> (Records, usize) {
    let (mut uniform, mut decoder) = (Uniform::new(fields, text), Decoder::new(fields));
    let (mut found, mut bad, limits) = (Vec::new(), Vec::new(), &fields.reading.limits);
    let line_at = |start: usize| &text[start..start + memchr::memchr(b'\n', &text[start..]).unwrap_or(0)];
    let is_utf8 = simdutf8::basic::from_utf8(text).is_ok();
    // Gives where the next line starts.
    let mut parse = |position: i64, start: usize, uniform: Option<&mut Uniform>| {
        let (line, mut has_fitted) = (line_at(start), false);
        if line.len() > limits.record && !line.trim_ascii().is_empty() {
            bad.push(too_long(position, line, limits.record));
        } else if !line.trim_ascii().is_empty() {
            let checked = members(line, limits.nesting, &mut found).and_then(|()| fields.check_any_found(&found));
            if let (Ok(()), Some(uniform)) = (&checked, uniform) {
                has_fitted =
                    uniform.learn(&text[start..=start + line.len()], &found) && uniform.take(start, position).is_some();
            }
            if !has_fitted && let Err(fault) = checked.and_then(|()| decoder.push(&found, position)) {
                bad.push(BadRecord { position, fault, text: record_text(line) });
            }
        }
        start + line.len() + 1
    };
    let (mut start, mut position) = (0, first_line);
    while start < text.len() {
        start = match uniform.take(start, position) {
            Some(next) => next,
            None => parse(position, start, is_utf8.then_some(&mut uniform)),
        };
        position += 1;
    }
    let fitting = uniform.finish(|position, start| _ = parse(position, start, None)).batch;
    let batch = Batch::merge(&[fitting, decoder.finish().batch]);
    (Records { batch, bad, ..Records::default() }, (position - first_line) as usize)
}

impl Source for JsonSource {
    fn poll(&mut self, _rows: usize) -> Result<Poll> {
        if let Some(ahead) = &mut self.ahead {
            return Ok(ahead.next(&mut self.lines)?.map_or(Poll::End, Poll::Records));
        }
        let mut bad = Vec::new();
        match self.lines.fill(&mut bad)? {
            Filled::Pending => return Ok(Poll::Pending),
            Filled::End => return Ok(Poll::End),
            Filled::Lines => {}
        }
        let (mut records, lines) = decode(&self.fields, self.lines.text(), self.lines.line);
        self.lines.consume_lines(self.lines.text().len(), lines);
        records.bad.append(&mut bad);
        Ok(Poll::Records(records))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        self.lines.progress()
    }
}
