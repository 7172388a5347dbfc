//! Grouped aggregates.
//!
//! A batch becomes a [`program`] of adds, removes and reads by slot, and each call runs it over its own cells.

mod fold;
mod functions;
mod grouping;
mod numeric;
mod ordered;
mod program;
mod sequence;
mod sliding;

use std::sync::Arc;

pub use fold::{Accumulator, Fold, Inputs, accumulator};
pub(crate) use functions::builtins;

use crate::plan::{Changes, Demand, Removal, Shape, Spec, Traits};
use crate::runtime::Operator;
use crate::{Field, Result, Type, Value, bail};

/// An entry of the registry.
#[derive(Debug)]
pub struct AggregateFunction {
    pub name: &'static str,
    /// The type of its result, if it takes arguments of these types.
    pub returns: fn(&[Type]) -> Option<Type>,
    pub build: fn(&Setup) -> Box<dyn Accumulator>,
    /// Whether a row counts although its arguments are null.
    pub takes_nulls: bool,
    /// Whether the order of arrival matters to it.
    pub is_ordered: bool,
    /// Whether it keeps every value.
    pub keeps_values: bool,
}

/// What an [`AggregateFunction`] is told when it is built.
pub struct Setup<'a> {
    pub call: &'a Call,
    pub types: Vec<Type>,
    pub returns: Type,
    pub removal: &'a Removal,
}

/// Which of a group's rows a call covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    Present,
    /// Those that have left too.
    Ever,
    /// Like `Ever`, but it starts again with the first row after this many microseconds.
    Timed(i64),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Arc<AggregateFunction>,
    pub args: Vec<usize>,
    /// A position, or a separator.
    pub constant: Value<'static>,
    /// A column that is true in the rows that count.
    pub filter: Option<usize>,
    /// Equal values of the first argument count once.
    pub is_distinct: bool,
    pub coverage: Coverage,
}

impl Call {
    pub fn new(function: Arc<AggregateFunction>, args: Vec<usize>) -> Self {
        Self { function, args, constant: Value::Null, filter: None, is_distinct: false, coverage: Coverage::Present }
    }

    fn types(&self, input: &Shape) -> Vec<Type> {
        self.args.iter().map(|&column| input.schema[column].ty.clone()).collect()
    }

    fn field(&self, input: &Shape) -> Result<Field> {
        let name = format!(
            "{}({}{})",
            self.function.name,
            if self.is_distinct { "distinct " } else { "" },
            input.names(&self.args)
        );
        Ok(Field::new(name, self.function.result_type(&self.types(input))?))
    }
}

impl AggregateFunction {
    /// Whether one result is as large as its group.
    pub fn gives_all_values(&self) -> bool {
        self.keeps_values && self.is_ordered
    }

    pub fn result_type(&self, types: &[Type]) -> Result<Type> {
        let listed = || types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
        (self.returns)(types).ok_or_else(|| {
            crate::Error::new(format!("the aggregate `{}` cannot be applied to ({})", self.name, listed()))
        })
    }
}

/// When an aggregate emits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Report {
    /// After each step, for each group that it touched: an insert of the new values, and a delete of the old.
    #[default]
    Groups,
    /// After each step, each of its rows with the new values of that row's group.
    Rows,
    /// After each change: a group's first row inserts it, its last deletes it, and any other change updates it.
    EachChange,
    /// At each [`Op::BatchEnd`](crate::Op::BatchEnd), an insert for each group of that batch or the one before.
    /// No rows are kept.
    Batches,
}

/// Its output is the input's columns, then one for each call. Where a row stands for a group, only its keys mean anything.
#[derive(Clone, Debug, Default)]
pub struct Aggregate {
    pub partition: Vec<usize>,
    pub group: Vec<usize>,
    pub calls: Vec<Call>,
    pub report: Report,
    /// With [`Removal::After`] it emits only inserts, and each step of its input must be one row.
    pub removal: Removal,
    /// Every step starts from nothing.
    pub restarts_each_step: bool,
}

impl Aggregate {
    fn keys(&self) -> Vec<usize> {
        [&self.partition[..], &self.group].concat()
    }

    fn needs_serials(&self) -> bool {
        let is_ordered = |call: &Call| call.function.is_ordered && call.coverage == Coverage::Present;
        matches!(self.removal, Removal::ByKey(_)) && self.calls.iter().any(is_ordered)
    }

    fn used_columns(&self) -> Vec<usize> {
        let identity = if self.needs_serials() { self.removal.columns() } else { &[] };
        self.calls
            .iter()
            .flat_map(|call| call.args.iter().chain(&call.filter))
            .chain(identity)
            .copied()
            .chain(self.keys())
            .collect()
    }
}

impl Spec for Aggregate {
    fn kind(&self) -> &'static str {
        "aggregate"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let input = inputs[0];
        input.check_columns(&self.used_columns())?;
        self.removal.check(input, "an aggregate")?;
        if (self.report == Report::Batches || self.restarts_each_step) && self.removal != Removal::Never {
            bail!("an aggregate that starts afresh takes only inserts");
        }
        if self.calls.iter().any(|call| call.is_distinct && (call.args.len() != 1 || call.function.is_ordered)) {
            bail!("`distinct` needs an aggregate of one value, whose order does not matter");
        }
        if self.removal.span().is_some() && (self.report == Report::EachChange || !self.partition.is_empty()) {
            bail!("an aggregate with a window of its own reports groups or rows, and has no partition");
        }
        let changes = match self.report {
            _ if self.removal.span().is_some() => Changes::InsertOnly,
            Report::Batches => Changes::InsertOnly,
            Report::Rows if input.changes == Changes::InsertOnly => Changes::InsertOnly,
            Report::Groups | Report::Rows => Changes::Unmatched,
            Report::EachChange => Changes::Exact,
        };
        let fields = self.calls.iter().map(|call| call.field(input)).collect::<Result<Vec<_>>>()?;
        Ok(Shape { schema: input.schema.with(fields), changes })
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let demand = wanted.passed_on(inputs[0].schema.len()).with_columns(&self.used_columns());
        vec![Demand { deletes: true, empty_steps: self.group.is_empty() && self.report != Report::Rows, ..demand }]
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        Box::new(grouping::Grouping::new(self, inputs[0], wanted))
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let calls: Vec<String> =
            self.calls.iter().filter_map(|call| call.field(inputs[0]).ok()).map(|field| field.name).collect();
        let report = match self.report {
            Report::Groups => "group",
            Report::Rows => "row",
            Report::EachChange => "change",
            Report::Batches => "batch",
        };
        let span = self.removal.span().map_or(String::new(), |span| format!(" of the {span}"));
        format!("{}{span}{}, for each {report}", calls.join(", "), inputs[0].by(&[&self.keys()]))
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        let only_grows = self.removal == Removal::Never && self.report != Report::Batches && !self.restarts_each_step;
        let keeps_values = self.calls.iter().any(|call| call.function.keeps_values || call.is_distinct);
        let unbounded =
            if keeps_values { Some("every value") } else { (!self.group.is_empty()).then_some("every group") };
        let uses_clock = self.removal.period().is_some()
            || self.calls.iter().any(|call| matches!(call.coverage, Coverage::Timed(_)));
        Traits { uses_clock, unbounded: unbounded.filter(|_| only_grows), ..Traits::default() }
    }
}
