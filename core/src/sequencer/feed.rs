//! One source, and how its events get their times.

use millrace_kernels::reduce;

use super::reorder::Reorder;
use crate::data::Series;
use crate::expr::{Conversion, convert_column};
use crate::io::{BadRecord, Opened, Poll, Records};
use crate::text::{MAX_TIME, MILLISECOND, SECOND};
use crate::{Batch, Fault, Limits, Notes, Result, Stream, Type, bail};

/// Where an input's events get their time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stamping {
    /// The clock stands still while they are read, or keeps the pace that their source asks for.
    Untimed,
    Arrival,
    /// A timestamp, or a number of milliseconds since 1970.
    Field {
        column: usize,
        ty: Type,
        lateness: i64,
    },
}

impl Stamping {
    pub fn field(schema: &crate::Schema, column: usize, lateness: i64) -> Result<Self> {
        let crate::Field { name, ty } = schema[column].clone();
        if !ty.is_time() && !ty.is_number() {
            bail!(
                "the time field `{name}` must be a timestamp or a number of epoch milliseconds, but it is of type {ty}"
            );
        }
        Ok(Self::Field { column, ty, lateness })
    }
}

pub struct Feed {
    pub input: Stream,
    pub opened: Opened,
    pub stamping: Stamping,
    /// The feeds that must have ended before this one starts.
    pub after: Vec<usize>,
}

pub(super) struct Running {
    pub feed: Feed,
    pub reorder: Option<Reorder>,
    /// Its next events, in order, and how many of them have been taken. Their sequences are still their positions.
    pub front: Option<(Batch, usize)>,
    pub is_exhausted: bool,
    pub is_interrupted: bool,
    pub bad: Vec<BadRecord>,
    pub notes: Notes,
    /// When its pace began, and how many events it has given since.
    paced: Option<(i64, u64)>,
}

/// What a feed needs to know to stamp its events.
pub(super) struct Now<'a> {
    pub clock: i64,
    pub wall: &'a dyn Fn() -> i64,
    pub rows: usize,
    pub limits: &'a Limits,
}

impl Running {
    pub fn new(feed: Feed) -> Self {
        let reorder = match &feed.stamping {
            Stamping::Field { lateness, .. } => {
                Some(Reorder::new(if feed.opened.source.is_in_order() { 0 } else { *lateness }))
            }
            _ => None,
        };
        Self {
            feed,
            reorder,
            front: None,
            is_exhausted: false,
            is_interrupted: false,
            bad: Vec::new(),
            notes: Notes::default(),
            paced: None,
        }
    }

    pub fn rate(&self) -> Option<f64> {
        self.feed.opened.rate.filter(|_| self.feed.stamping == Stamping::Untimed)
    }

    pub fn is_timed(&self) -> bool {
        self.feed.stamping != Stamping::Untimed || self.rate().is_some()
    }

    pub fn is_finished(&self) -> bool {
        self.is_exhausted && self.front.is_none() && self.reorder.as_ref().is_none_or(|reorder| reorder.bytes == 0)
    }

    fn end(&mut self) {
        self.is_exhausted = true;
        self.reorder.iter_mut().for_each(|reorder| reorder.end(&mut self.bad));
    }

    /// Reads until it has a [`front`](Self::front), has bad records to report, must wait, or ends. True if it must wait.
    pub fn fill(&mut self, now: &Now) -> Result<bool> {
        self.read(now).map_err(|error| error.within(&self.feed.opened.origin.name))
    }

    fn read(&mut self, now: &Now) -> Result<bool> {
        while self.front.is_none() {
            if let Some(reorder) = &mut self.reorder {
                self.front = reorder.release(false)?.zip(Some(0));
            }
            if self.front.is_some() || self.is_exhausted || !self.bad.is_empty() {
                break;
            }
            let source = &mut self.feed.opened.source;
            let poll = match self.is_interrupted {
                true => source.leftovers().map(|records| records.map_or(Poll::End, Poll::Records)),
                false => source.poll(now.rows),
            };
            match poll? {
                Poll::Records(records) => self.accept(records, now)?,
                Poll::End => self.end(),
                Poll::Pending => {
                    self.front = self.reorder.as_mut().map_or(Ok(None), |reorder| reorder.release(true))?.zip(Some(0));
                    return Ok(self.front.is_none());
                }
            }
        }
        Ok(false)
    }

    fn accept(&mut self, mut records: Records, now: &Now) -> Result<()> {
        let rows = records.batch.len();
        match (&self.feed.stamping, self.rate()) {
            (Stamping::Field { column, ty, .. }, _) => stamp_from_field(&mut records, *column, ty)?,
            (Stamping::Arrival, _) => records.batch.steps.times = Series::repeated((now.wall)().max(now.clock), rows),
            (Stamping::Untimed, None) => records.batch.steps.times = Series::repeated(now.clock, rows),
            (Stamping::Untimed, Some(rate)) => {
                let (start, count) = self.paced.get_or_insert((now.clock, 0));
                let time = |number: u64| *start + ((number as f64 * SECOND as f64 / rate) as i64).min(MAX_TIME);
                records.batch.steps.times = (*count..*count + rows as u64).map(time).collect();
                *count += rows as u64;
            }
        }

        self.bad.append(&mut records.bad);
        self.notes.absorb(&mut records.notes);
        if let Some(reorder) = &mut self.reorder {
            reorder.accept(records, &mut self.bad)?;
            return now.limits.check_memory(reorder.bytes, "the buffer that puts events in order (see --lateness)");
        }
        records.convert_deferred()?;
        self.front = Some((records.batch, 0)).filter(|(batch, _)| !batch.is_empty());
        Ok(())
    }
}

fn stamp_from_field(records: &mut Records, column: usize, ty: &Type) -> Result<()> {
    if let Some(deferred) = records.deferred.extract_if(.., |deferred| deferred.column == column).next() {
        records.batch.columns[column] = (deferred.read)()?;
    }
    let (batch, mut failures) = (&mut records.batch, Vec::new());
    let (values, rows) = (&batch.columns[column], batch.len());
    batch.steps.times = match values {
        crate::Column::Words { values, .. } if ty.is_time() => values.clone().into(),
        crate::Column::Words { values, .. } if ty.is_integer() && is_within(values, MAX_TIME / MILLISECOND) => {
            Series::Listed { values: values.clone(), unit: MILLISECOND }
        }
        _ => convert_column(values, rows, ty, &Type::Timestamp, Conversion::Java, &mut failures)
            .words(rows)
            .into_owned()
            .into(),
    };
    if ty.is_time() && !is_within(&values.words(rows), MAX_TIME) {
        let is_wild = |row: &u32| batch.steps.times.get(*row as usize).unsigned_abs() >= MAX_TIME as u64;
        failures.extend(
            (0..rows as u32).filter(is_wild).map(|row| (row, Fault::new("bad value", "the time is out of range"))),
        );
    }
    let nulls = values.validity(rows).map_or(Vec::new(), |valid| millrace_kernels::compact::indices(&valid.inverted()));
    failures.extend(nulls.into_iter().map(|row| (row, Fault::new("no time", "the time field is empty"))));
    if !failures.is_empty() {
        records.convert_deferred()?;
        records.set_aside(failures, |_| None);
    }
    Ok(())
}

fn is_within(times: &[i64], limit: i64) -> bool {
    let (least, greatest) = match (times.first(), times.last()) {
        (Some(&first), Some(&last)) if reduce::is_ascending(times) => (first, last),
        _ => reduce::bounds(times),
    };
    -limit < least && greatest < limit
}
