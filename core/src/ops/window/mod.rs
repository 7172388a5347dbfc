//! Keeps rows, by key or for a while, and deletes them when they go.

mod keyed;
mod lag;
mod lookback;
mod retaining;
mod rule;

use retaining::Retaining;

use super::{Union, check_period};
use crate::data::order::SortKey;
use crate::plan::{Changes, Demand, Shape, Spec, Traits};
use crate::runtime::Operator;
use crate::text::describe_duration;
use crate::{Field, Result, Type, bail};

/// Which rows of a group stay. Periods are in microseconds, and a column that is followed holds times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Retention {
    All,
    Length(usize),
    Time(i64),
    /// Rows less than `period` older than the latest time in `column`.
    Field {
        column: usize,
        period: i64,
    },
    /// The same, but against the arriving row's time, and no row leaves before one that came earlier.
    FieldByArrival {
        column: usize,
        period: i64,
    },
    /// Everything, until no row has come for this long.
    UntilSilence(i64),
    /// The newest row for each value of these columns.
    Unique(Vec<usize>),
    FirstUnique(Vec<usize>),
    FirstLength(usize),
    FirstTime(i64),
    /// The rows that sort first. Of equal rows the oldest leaves.
    Sort {
        length: usize,
        order: Vec<SortKey>,
    },
    /// The row after this many deletes them all.
    JumpingLength(usize),
    /// Everything goes at the end of each period, by `column` or else by the clock.
    JumpingTime {
        column: Option<usize>,
        period: i64,
    },
}

impl Retention {
    fn followed_column(&self) -> Option<usize> {
        match *self {
            Self::Field { column, .. } | Self::FieldByArrival { column, .. } => Some(column),
            Self::JumpingTime { column, .. } => column,
            _ => None,
        }
    }

    fn columns(&self) -> Vec<usize> {
        match self {
            Self::Unique(columns) | Self::FirstUnique(columns) => columns.clone(),
            Self::Sort { order, .. } => order.iter().map(|key| key.column).collect(),
            _ => self.followed_column().into_iter().collect(),
        }
    }

    fn uses_clock(&self) -> bool {
        matches!(
            self,
            Self::Time(_) | Self::UntilSilence(_) | Self::FirstTime(_) | Self::JumpingTime { column: None, .. }
        )
    }

    fn refuses_rows(&self) -> bool {
        matches!(self, Self::FirstUnique(_) | Self::FirstLength(_) | Self::FirstTime(_))
    }

    fn evicts(&self) -> bool {
        *self != Self::All && !self.refuses_rows()
    }

    /// Whether the rows of a group leave in the order they came.
    pub fn is_oldest_first(&self) -> bool {
        !matches!(self, Self::Unique(_) | Self::Sort { .. } | Self::Field { .. })
    }

    pub(crate) fn check(&self) -> Result<()> {
        match *self {
            Self::Length(0) | Self::FirstLength(0) | Self::JumpingLength(0) | Self::Sort { length: 0, .. } => {
                bail!("a window must hold at least one event")
            }
            Self::Time(period) | Self::UntilSilence(period) | Self::FirstTime(period) => check_period(period),
            Self::Field { period, .. } | Self::FieldByArrival { period, .. } | Self::JumpingTime { period, .. } => {
                check_period(period)
            }
            _ => Ok(()),
        }
    }

    fn describe(&self, input: &Shape) -> String {
        let (names, span) = (input.names(&self.columns()), describe_duration);
        match *self {
            Self::All => "all".into(),
            Self::Length(length) => format!("last {length}"),
            Self::Time(period) => format!("last {}", span(period)),
            Self::Field { period, .. } | Self::FieldByArrival { period, .. } => {
                format!("last {} of {names}", span(period))
            }
            Self::UntilSilence(period) => format!("until {} of silence", span(period)),
            Self::Unique(_) => format!("last of each ({names})"),
            Self::FirstUnique(_) => format!("first of each ({names})"),
            Self::FirstLength(length) => format!("first {length}"),
            Self::FirstTime(period) => format!("first {}", span(period)),
            Self::Sort { length, .. } => format!("best {length} by ({names})"),
            Self::JumpingLength(length) => format!("jumping {length}"),
            Self::JumpingTime { period, .. } => format!("jumping {} {names}", span(period)).trim_end().into(),
        }
    }
}

/// How several rules act together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Combination {
    /// Every rule sees a row, and then what any of them drops goes.
    #[default]
    Intersection,
    /// What a rule drops goes before the next rule sees the row.
    InTurn,
    /// A row stays while any rule holds it.
    Union,
}

/// Rows are held back until their batch ends, and are deleted when the next one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    Length(usize),
    /// By the [`Boundaries`](super::Boundaries) before this window.
    Marked,
}

/// What a keyed window does with a change that does not fit what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// Rejects an insert of a present key, and an update or delete of an absent one.
    Strict,
    /// Rejects an insert of a present key. An update of an absent key inserts, and its delete does nothing.
    Follow,
    /// Like `Follow`, but an insert of a present key updates.
    Loose,
    /// Like `Follow`, but an insert of a present key adds a row beside the earlier one, which can then never leave.
    Unchecked,
}

#[derive(Clone, Debug)]
pub struct Keyed {
    pub columns: Vec<usize>,
    pub resolution: Resolution,
    /// A row can be changed only by one that agrees with it in these columns.
    pub owner: Vec<usize>,
}

/// A column that is added to each arriving row, from its group. It is null in leaving rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookback {
    /// The value so many rows back from the newest, or in a sorted window, on from the best.
    Previous {
        column: usize,
        distance: Distance,
    },
    /// The same from the other end.
    Tail {
        column: usize,
        distance: Distance,
    },
    Count,
    /// An array, newest first.
    All {
        column: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distance {
    Rows(usize),
    InColumn(usize),
}

impl Lookback {
    fn columns(&self) -> Vec<usize> {
        match *self {
            Self::Previous { column, distance } | Self::Tail { column, distance } => match distance {
                Distance::Rows(_) => vec![column],
                Distance::InColumn(other) => vec![column, other],
            },
            Self::All { column } => vec![column],
            Self::Count => Vec::new(),
        }
    }

    fn field(&self, input: &Shape) -> Field {
        let named = |function: &str, column: usize, ty: Type| {
            Field::new(format!("{function}({})", input.schema[column].name), ty)
        };
        match *self {
            Self::Previous { column, .. } => named("prev", column, input.schema[column].ty.clone()),
            Self::Tail { column, .. } => named("prevtail", column, input.schema[column].ty.clone()),
            Self::All { column } => named("prevwindow", column, Type::array_of(input.schema[column].ty.clone())),
            Self::Count => Field::new("prevcount()", Type::Long),
        }
    }
}

/// An arriving row is emitted first, then the rows that it pushes out.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub partition: Vec<usize>,
    /// The rules apply to each group apart.
    pub group: Vec<usize>,
    /// Without a key the input must be inserts.
    pub key: Option<Keyed>,
    pub rules: Vec<Retention>,
    pub combination: Combination,
    pub batching: Option<Batching>,
    pub lookbacks: Vec<Lookback>,
    /// Keeping every key is its purpose, so that draws no warning.
    pub is_table: bool,
}

impl Window {
    pub fn keeping(rule: Retention) -> Self {
        Self { rules: vec![rule], ..Self::default() }
    }

    pub fn keyed(columns: Vec<usize>, resolution: Resolution) -> Self {
        Self { key: Some(Keyed { columns, resolution, owner: Vec::new() }), ..Self::default() }
    }

    fn changes(&self, input: &Shape) -> Changes {
        let replaces = self.key.as_ref().is_some_and(|key| key.resolution == Resolution::Loose);
        match replaces
            || input.changes != Changes::InsertOnly
            || self.batching.is_some()
            || self.rules.iter().any(Retention::evicts)
        {
            false => Changes::InsertOnly,
            true if self.lookbacks.is_empty() => Changes::Exact,
            true => Changes::Unmatched,
        }
    }

    /// Whether all that is wanted of it is the rows that arrive, as they are.
    fn is_idle(&self, wanted: &Demand) -> bool {
        let is_plain = self.key.is_none() && self.batching.is_none() && self.lookbacks.is_empty();
        let passes = |rule: &Retention| {
            !(rule.refuses_rows() || rule.evicts() && wanted.deletes || rule.followed_column().is_some())
        };
        is_plain && self.rules.iter().all(passes)
    }

    /// Columns whose stored values it reads itself.
    fn consulted_columns(&self) -> Vec<usize> {
        self.lookbacks
            .iter()
            .flat_map(Lookback::columns)
            .chain(self.key.iter().flat_map(|key| key.owner.clone()))
            .collect()
    }

    fn used_columns(&self) -> Vec<usize> {
        let keys = self.key.iter().flat_map(|key| &key.columns).chain(&self.partition).chain(&self.group).copied();
        keys.chain(self.rules.iter().flat_map(Retention::columns)).chain(self.consulted_columns()).collect()
    }
}

impl Spec for Window {
    fn kind(&self) -> &'static str {
        "window"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let input = inputs[0];
        input.check_columns(&self.used_columns())?;
        self.rules.iter().try_for_each(Retention::check)?;
        if self.key.is_none() {
            input.check_changes(Changes::InsertOnly, "a window with no key")?;
        } else if self.batching.is_some() || !self.lookbacks.is_empty() {
            bail!("a keyed window can neither batch nor look back");
        }
        if self.batching == Some(Batching::Length(0)) {
            bail!("a batch must hold at least one event");
        }
        if self.combination == Combination::Union && (self.batching.is_some() || !self.lookbacks.is_empty()) {
            bail!("a union of windows can neither batch nor look back");
        }
        if self.rules.len() > u8::MAX.into() {
            bail!("a stream can have at most {} windows", u8::MAX);
        }
        let schema = input.schema.with(self.lookbacks.iter().map(|lookback| lookback.field(input)));
        Ok(Shape { schema, changes: self.changes(input) })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let demand = wanted.passed_on(inputs[0].schema.len());
        let used = if self.is_idle(wanted) { Vec::new() } else { self.used_columns() };
        vec![Demand { deletes: self.key.is_some(), ..demand.with_columns(&used) }]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        match lag::Lagging::new(self, inputs[0], wanted) {
            Some(lagging) => Box::new(lagging),
            None if self.is_idle(wanted) => Box::new(Union),
            None => Box::new(Retaining::new(self, inputs[0], wanted)),
        }
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let key = self.key.iter().map(|key| format!("key ({})", inputs[0].names(&key.columns)));
        let batching = self.batching.iter().map(|batching| match batching {
            Batching::Length(length) => format!("batches of {length}"),
            Batching::Marked => "batches".into(),
        });
        let parts: Vec<String> =
            key.chain(batching).chain(self.rules.iter().map(|rule| rule.describe(inputs[0]))).collect();
        parts.join(if self.combination == Combination::Union { " or " } else { " and " })
            + &inputs[0].by(&[&self.partition, &self.group])
    }

    fn traits(&self, inputs: &[&Shape]) -> Traits {
        let by_time = |rule: &Retention| rule.uses_clock() || rule.followed_column().is_some();
        let unbounded = match &self.rules[..] {
            [] if self.key.is_some() && !self.is_table && inputs[0].changes == Changes::InsertOnly => Some("every key"),
            [Retention::All] => Some("every event"),
            [_, ..] if !self.group.is_empty() && !self.rules.iter().any(by_time) => Some("events of every key"),
            _ => None,
        };
        Traits { uses_clock: self.rules.iter().any(Retention::uses_clock), unbounded, ..Traits::default() }
    }
}
