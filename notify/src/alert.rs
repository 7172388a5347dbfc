//! One message's rows, and the words that every channel makes of them.

use std::ops::RangeInclusive;

use millrace_core::data::array;
use millrace_core::registry::Arguments;
use millrace_core::{Batch, Result, Schema, Type, Value};

use crate::wording::{Medium, Wording, one_line, spelled};

/// What follows the model's own fields in a channel's rows, the first three being [`hold::FIELDS`](crate::hold::FIELDS).
#[derive(Clone, Copy)]
pub enum Extra {
    Held,
    Time,
    Listed,
    To,
    From,
    Number,
    Id,
}

const EXTRAS: usize = Extra::Id as usize + 1;
const LONGEST_SUBJECT: usize = 200;

/// What an alert is about, if the model does not say: its first text field, or else its first integer.
pub fn naming_field(fields: &[millrace_core::Field]) -> Option<usize> {
    let text = fields.iter().position(|field| field.ty == Type::Text && field.name != crate::alarm::STATE_FIELD);
    text.or_else(|| fields.iter().position(|field| field.ty.is_integer()))
}

/// How one channel words its messages.
pub struct Words {
    /// Of the statement or window.
    pub name: String,
    pub schema: Schema,
    subject: Option<Wording>,
    body: Option<Wording>,
}

/// One row, or the listed rows of a digest.
pub struct Alert<'a> {
    pub words: &'a Words,
    pub batch: &'a Batch,
    pub rows: RangeInclusive<usize>,
}

impl Words {
    pub fn new(name: &str, arguments: &Arguments, schema: &Schema) -> Result<Self> {
        let wording = |name| {
            Wording::new(arguments.templates(name), schema).map_err(|error| error.within(format_args!("`{name}`")))
        };
        Ok(Self { name: name.into(), schema: schema.clone(), subject: wording("subject")?, body: wording("body")? })
    }

    /// The model's own fields.
    pub fn fields(&self) -> &[millrace_core::Field] {
        &self.schema[..self.schema.len() - EXTRAS]
    }

    pub fn has_subject(&self) -> bool {
        self.subject.is_some()
    }

    pub fn has_body(&self) -> bool {
        self.body.is_some()
    }

    pub fn alerts<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = Alert<'a>> {
        let (listed, mut next) = (&batch.columns[self.fields().len() + Extra::Listed as usize], 0);
        std::iter::from_fn(move || {
            let last = (next < batch.len()).then(|| next + listed.value(next).word() as usize)?;
            Some(Alert { words: self, batch, rows: std::mem::replace(&mut next, last + 1)..=last })
        })
    }
}

impl Alert<'_> {
    /// The newest row.
    pub fn row(&self) -> usize {
        *self.rows.end()
    }

    fn extra_of(&self, extra: Extra, row: usize) -> Value<'_> {
        self.batch.columns[self.words.fields().len() + extra as usize].value(row)
    }

    pub fn extra(&self, extra: Extra) -> Value<'_> {
        self.extra_of(extra, self.row())
    }

    pub fn is_digest(&self) -> bool {
        self.rows.start() != self.rows.end()
    }

    pub fn recipients(&self) -> Vec<String> {
        array::items(&Type::Text, self.extra(Extra::To).bytes()).map(|item| item.text().into()).collect()
    }

    fn subject_of(&self, row: usize, medium: Medium) -> String {
        let Words { name, subject, schema, .. } = self.words;
        let subject = match (subject, naming_field(self.words.fields())) {
            (Some(subject), _) => subject.filled(self.batch, row, medium),
            (None, Some(column)) => medium
                .escaped(&format!("{name}: {}", spelled(&self.batch.columns[column].value(row), &schema[column].ty))),
            (None, None) => medium.escaped(name),
        };
        one_line(&subject, LONGEST_SUBJECT)
    }

    pub fn subject(&self, medium: Medium) -> String {
        let newest = self.subject_of(self.row(), medium);
        if self.is_digest() {
            format!("{} alerts, the last: {newest}", self.extra(Extra::Held).word() + 1)
        } else {
            newest
        }
    }

    /// Every field, if the model gives no body.
    fn body_of(&self, row: usize, medium: Medium) -> String {
        if let Some(body) = &self.words.body {
            return body.filled(self.batch, row, medium);
        }
        let cells = self.words.fields().iter().zip(&self.batch.columns).filter(|(field, _)| field.ty != Type::Blob);
        let lines = cells.map(|(field, column)| format!("{}: {}", field.name, spelled(&column.value(row), &field.ty)));
        medium.escaped(&lines.collect::<Vec<_>>().join("\n"))
    }

    /// When a row happened, unless the clock stands at zero because the input has no time.
    fn time_of(&self, row: usize) -> Option<String> {
        let micros = Some(self.extra_of(Extra::Time, row).word()).filter(|&micros| micros != 0)?;
        Some(spelled(&(micros - micros.rem_euclid(millrace_core::text::SECOND)).into(), &Type::Timestamp))
    }

    /// Says how many rows the message stands for but does not show.
    pub fn footnote(&self) -> Option<String> {
        self.footnote_after(self.rows.clone().count())
    }

    fn footnote_after(&self, shown: usize) -> Option<String> {
        let unshown = self.extra(Extra::Held).word() + 1 - shown as i64;
        let (alerts, were) = if unshown == 1 { ("alert", "was") } else { ("alerts", "were") };
        let when =
            self.time_of(self.row()).filter(|_| !self.is_digest()).map(|time| format!(" This one is from {time}."));
        (unshown > 0).then(|| format!("{unshown} more {alerts} {were} held back.{}", when.unwrap_or_default()))
    }

    /// The body, or a line for each row of a digest, and then the footnote.
    pub fn text(&self, medium: Medium) -> String {
        self.text_within(medium, usize::MAX)
    }

    /// A digest gives up lines before its last, until the rest have at most `most` characters.
    pub fn text_within(&self, medium: Medium, most: usize) -> String {
        let line = |row: usize| {
            let subject = self.words.has_subject().then(|| self.subject_of(row, medium));
            let parts =
                [self.time_of(row), subject, Some(one_line(&self.body_of(row, medium).replace('\n', "; "), 300))];
            parts.into_iter().flatten().collect::<Vec<_>>().join(" | ")
        };
        let mut lines = if self.is_digest() {
            self.rows.clone().map(line).collect()
        } else {
            vec![self.body_of(self.row(), medium)]
        };
        while lines.len() > 1 && lines.iter().map(|line| line.chars().count() + 1).sum::<usize>() > most {
            lines.remove(lines.len() - 2);
        }
        [lines.join("\n")].into_iter().chain(self.footnote_after(lines.len())).collect::<Vec<_>>().join("\n\n")
    }

    /// What the rejects keep of it.
    pub fn summary(&self) -> String {
        let (id, text) = (self.extra(Extra::Id), crate::wording::shortened(self.text(Medium::Plain), 4000));
        serde_json::json!({"id": id.text(), "to": self.recipients(), "subject": self.subject(Medium::Plain), "text": text}).to_string()
    }
}
