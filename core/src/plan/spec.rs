//! What the planner needs to know of an operator.

use crate::ops::window::Retention;
use crate::runtime::Operator;
use crate::{Expr, Result, Schema, bail};

/// Which changes a stream can carry. Each kind promises less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes {
    InsertOnly,
    /// Each delete, and each old half of an update, repeats a row that was added.
    Exact,
    /// Inserts and deletes that need not mirror each other, as EPL's are.
    Unmatched,
    /// Upserts, and deletes that may carry only a key. A keyed window makes them exact.
    Unresolved,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub schema: Schema,
    pub changes: Changes,
}

impl Shape {
    pub fn check_columns<'a>(&self, columns: impl IntoIterator<Item = &'a usize>) -> Result<()> {
        match columns.into_iter().find(|&&column| column >= self.schema.len()) {
            Some(column) => bail!("there is no column {column} in {}", self.schema),
            None => Ok(()),
        }
    }

    pub fn check_expr(&self, expr: &Expr) -> Result<()> {
        let misfits = |part: &Expr| {
            part.as_column().is_some_and(|at| self.schema.get(at).is_none_or(|field| field.ty != part.ty))
        };
        if expr.any(&mut { misfits }) {
            bail!("an expression was made for other fields than {}", self.schema);
        }
        Ok(())
    }

    pub fn check_changes(&self, at_most: Changes, what: &str) -> Result<()> {
        match at_most {
            _ if self.changes <= at_most => Ok(()),
            Changes::InsertOnly => bail!("{what} takes only inserts, but its input can also update or delete"),
            _ => bail!("{what} needs whole rows in deletes; put a keyed window before it"),
        }
    }

    /// ` by a, b`, or nothing if there are no columns.
    pub fn by(&self, columns: &[&[usize]]) -> String {
        let names = self.names(&columns.concat());
        if names.is_empty() { names } else { format!(" by {names}") }
    }

    pub fn names(&self, columns: &[usize]) -> String {
        columns.iter().map(|&column| &*self.schema[column].name).collect::<Vec<_>>().join(", ")
    }
}

/// What the readers of a stream use of it. Its operator may leave out the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demand {
    pub columns: Vec<bool>,
    /// Whether deletes that are not half of an update are read.
    pub deletes: bool,
    /// Whether [`Op::EmptyStep`](crate::Op::EmptyStep) rows are understood.
    pub empty_steps: bool,
}

impl Demand {
    pub fn nothing(width: usize) -> Self {
        Self { columns: vec![false; width], deletes: false, empty_steps: false }
    }

    pub fn everything(width: usize) -> Self {
        Self { columns: vec![true; width], deletes: true, empty_steps: false }
    }

    /// The demand on an input whose columns are the first `width` of the output.
    pub fn passed_on(&self, width: usize) -> Self {
        Self { columns: self.columns[..width].to_vec(), deletes: self.deletes, empty_steps: false }
    }

    pub fn with_columns<'a>(mut self, columns: impl IntoIterator<Item = &'a usize>) -> Self {
        columns.into_iter().for_each(|&column| self.columns[column] = true);
        self
    }

    pub fn with_deletes(self, deletes: bool) -> Self {
        Self { deletes: self.deletes || deletes, ..self }
    }

    /// Whether this grew.
    pub(crate) fn absorb(&mut self, other: &Self) -> bool {
        let before = self.clone();
        self.columns.iter_mut().zip(&other.columns).for_each(|(mine, theirs)| *mine |= theirs);
        self.deletes |= other.deletes;
        self.empty_steps |= other.empty_steps;
        *self != before
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// It sets timers, so its result depends on which clock runs the model.
    pub uses_clock: bool,
    /// It sets timers, and the time of arrival will do for them on a live input that names no other.
    pub follows_any_clock: bool,
    /// It puts the time of day in rows.
    pub reads_now: bool,
    /// It holds rows back, and lets them go when a finite input ends.
    pub holds_batch: bool,
    /// Its rows are new steps, which wait their turn. Only such an operator can close a cycle.
    pub derives: bool,
    /// What it keeps, if that can grow for ever.
    pub unbounded: Option<&'static str>,
}

/// An operator as the plan holds it. A plug-in adds a window by implementing this and [`Operator`].
pub trait Spec: Send + Sync {
    /// A word for `explain`, `--stats` and the name of saved state.
    fn kind(&self) -> &'static str;

    /// Checks the inputs, and gives the output.
    fn shape(&self, inputs: &[&Shape]) -> Result<Shape>;

    /// What it needs of each input to give what is `wanted`.
    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand>;

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator>;

    fn describe(&self, _inputs: &[&Shape]) -> String {
        String::new()
    }

    fn traits(&self, _inputs: &[&Shape]) -> Traits {
        Traits::default()
    }

    /// If all that it does to inserts is to pass on those for which this is true.
    fn condition(&self) -> Option<&Expr> {
        None
    }
}

/// How an operator that keeps its input's rows finds the one that a delete means.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Removal {
    /// Nothing is deleted.
    #[default]
    Never,
    /// Rows leave in the order they came.
    OldestFirst,
    /// No two rows that are present have the same values in these columns.
    ByKey(Vec<usize>),
    /// The input is inserts, and the operator lets them go by itself, as a [`Window`](crate::ops::Window) before it would.
    /// That spares it reading each row twice.
    After(Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// In microseconds.
    Time(i64),
    Length(usize),
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Time(period) => write!(f, "last {}", crate::text::describe_duration(*period)),
            Self::Length(length) => write!(f, "last {length}"),
        }
    }
}

impl Removal {
    pub fn columns(&self) -> &[usize] {
        if let Self::ByKey(columns) = self { columns } else { &[] }
    }

    pub fn span(&self) -> Option<Span> {
        if let Self::After(span) = *self { Some(span) } else { None }
    }

    pub fn period(&self) -> Option<i64> {
        if let Self::After(Span::Time(period)) = *self { Some(period) } else { None }
    }

    pub fn check(&self, input: &Shape, what: &str) -> Result<()> {
        input.check_columns(self.columns())?;
        match *self {
            Self::After(Span::Time(period)) => Retention::Time(period).check()?,
            Self::After(Span::Length(length)) => Retention::Length(length).check()?,
            _ => {}
        }
        input.check_changes(
            if matches!(self, Self::Never | Self::After(_)) { Changes::InsertOnly } else { Changes::Unmatched },
            what,
        )
    }
}
