//! JSON lines: one object on each line.

mod decode;
mod scenario;
mod write;

use decode::{Decoder, Fields, members};
use millrace_core::io::{BadRecord, Opened, Place, Poll, Reading, Records, Source};
use millrace_core::{Batch, Result, bail};
use rayon::prelude::*;
pub use scenario::Scenario;
pub use write::write;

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
}

pub fn read(place: &Place, reading: &Reading) -> Result<Opened> {
    let (lines, fields, origin) =
        (Lines::open(place, reading.limits.record, false)?, Fields::new(reading), origin(place, "line"));
    if lines.is_file() {
        check_fields(Lines::open(place, reading.limits.record, false)?, &fields)
            .map_err(|error| error.within(&origin.name))?;
    }
    Ok(Opened { source: Box::new(JsonSource { lines, fields }), origin, rate: None })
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

fn decode(fields: &Fields, lines: &[(i64, &[u8])]) -> Records {
    let (mut decoder, mut found, mut bad, limits) =
        (Decoder::new(fields), Vec::new(), Vec::new(), &fields.reading.limits);
    for &(position, line) in lines {
        if line.len() > limits.record {
            bad.push(too_long(position, line, limits.record));
        } else if let Err(fault) = members(line, limits.nesting, &mut found)
            .and_then(|()| fields.check_any_found(&found))
            .and_then(|()| decoder.push(&found, position))
        {
            bad.push(BadRecord { position, fault, text: record_text(line) });
        }
    }
    Records { bad, ..decoder.finish() }
}

impl Source for JsonSource {
    fn poll(&mut self, _rows: usize) -> Result<Poll> {
        const PART: usize = 512;
        let mut bad = Vec::new();
        match self.lines.fill(&mut bad)? {
            Filled::Pending => return Ok(Poll::Pending),
            Filled::End => return Ok(Poll::End),
            Filled::Lines => {}
        }
        let lines: Vec<_> = numbered(&self.lines).collect();
        let parts: Vec<Records> = lines.par_chunks(PART).map(|lines| decode(&self.fields, lines)).collect();
        let mut batches = vec![Batch::empty(self.fields.reading.schema.len())];
        for part in parts {
            bad.extend(part.bad);
            batches.push(part.batch);
        }
        self.lines.consume(self.lines.text().len());
        Ok(Poll::Records(Records { batch: Batch::concat(&batches), bad, ..Records::default() }))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        self.lines.progress()
    }
}
