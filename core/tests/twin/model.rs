//! Random plans over one schema, so that any operator can follow any other.

use fastrand::Rng;
use millrace_core::data::order::SortKey;
use millrace_core::expr::{Arithmetic, Comparison};
use millrace_core::ops::aggregate::{Call, Report};
use millrace_core::ops::join::{self, Link, Side};
use millrace_core::ops::window::{Batching, Combination, Distance, Lookback, Resolution, Retention};
use millrace_core::ops::{Aggregate, Arrange, Boundaries, Boundary, Derive, Join, Keep, Source, Union, Window};
use millrace_core::plan::{Changes, Removal, Shape, Span};
use millrace_core::{Expr, Plan, Registry, Result, Schema, Stream, Type};

pub const ID: usize = 0;
pub const PART: usize = 1;
pub const KEY: usize = 2;
pub const WHOLE: usize = 3;
pub const REAL: usize = 4;
pub const WIDTH: usize = 5;
/// Overflows the larger of the whole numbers that events have.
pub const LARGE_FACTOR: i64 = i64::MAX / 6;

pub fn schema() -> Schema {
    Schema::from([
        ("id", Type::Long),
        ("part", Type::Long),
        ("key", Type::Text),
        ("whole", Type::Long),
        ("real", Type::Double),
    ])
}

#[derive(Clone, Debug, Default)]
pub struct Retain {
    pub groups: Vec<usize>,
    pub key: Option<Resolution>,
    pub rules: Vec<Retention>,
    pub is_union: bool,
    pub batch: Option<Boundary>,
    /// Puts in `whole` its value so many rows back.
    pub lookback: Option<usize>,
}

/// Its two results go to `whole` and `real`.
#[derive(Clone, Debug)]
pub struct Summarise {
    pub groups: Vec<usize>,
    pub report: Report,
    pub functions: [&'static str; 2],
    pub is_distinct: bool,
    pub boundary: Option<Boundary>,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Inserts,
    Changes,
    /// `whole` is over this.
    Filter(i64),
    /// Multiplies `whole` by [`LARGE_FACTOR`] and takes the remainder by 7.
    Scale,
    Window(Retain),
    Aggregate(Summarise),
    /// On `key`. For each side after the first, what it keeps.
    Join {
        keeps: Vec<[bool; 2]>,
        is_by_change: bool,
        is_partitioned: bool,
        /// How long the join itself keeps the rows of each side.
        period: Option<i64>,
    },
    Union,
    /// Turns inserts, or deletes, into events.
    Derive {
        of_deletes: bool,
    },
    /// The first so many by `whole`, descending.
    Top(usize),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub operation: Operation,
    pub inputs: Vec<usize>,
    pub stream: Stream,
    pub changes: Changes,
    /// Whether `id` tells its rows apart.
    is_unique: bool,
    is_oldest_first: bool,
}

pub struct Model {
    pub plan: Plan,
    pub nodes: Vec<Node>,
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn random_rule(rng: &mut Rng) -> Retention {
    let (length, period) = (rng.usize(1..6), rng.i64(1..9));
    let order = vec![SortKey { column: WHOLE, descending: rng.bool() }];
    let rules = [
        Retention::Length(length),
        Retention::Time(period),
        Retention::Unique(vec![KEY]),
        Retention::Sort { length, order },
        Retention::FirstLength(length),
        Retention::JumpingLength(length),
        Retention::UntilSilence(period),
    ];
    pick(rng, &rules)
}

fn random_boundary(rng: &mut Rng) -> Boundary {
    let (length, period, reference) = (rng.usize(1..6), rng.i64(1..9), rng.bool().then_some(1));
    pick(rng, &[Boundary::Length(length), Boundary::Time { period, reference }])
}

impl Model {
    pub fn random(rng: &mut Rng) -> Result<Self> {
        let mut model = Self { plan: Plan::default(), nodes: Vec::new() };
        model.add(Operation::Inserts, Vec::new())?;
        model.add(Operation::Changes, Vec::new())?;
        let key = Some(pick(rng, &[Resolution::Strict, Resolution::Follow, Resolution::Loose]));
        model.add(Operation::Window(Retain { key, ..Retain::default() }), vec![1])?;
        let size = rng.usize(5..14);
        while model.nodes.len() < size {
            if let Some((operation, inputs)) = model.random_operation(rng) {
                model.add(operation, inputs)?;
            }
        }
        Ok(model)
    }

    /// `None` if the operation that was drawn does not suit the inputs that were.
    fn random_operation(&self, rng: &mut Rng) -> Option<(Operation, Vec<usize>)> {
        let is_usable = |&index: &usize| index != 1 && !matches!(self.nodes[index].operation, Operation::Join { .. });
        let mut inputs: Vec<usize> = (0..3).map(|_| rng.usize(..self.nodes.len())).collect();
        let first = &self.nodes[*inputs.first().filter(|_| inputs.iter().all(is_usable))?];
        let is_keyed = |index: &usize| self.nodes[*index].changes <= Changes::Exact && self.nodes[*index].is_unique;
        let (only_inserts, groups) =
            (first.changes == Changes::InsertOnly, pick(rng, &[vec![], vec![KEY], vec![PART], vec![PART, KEY]]));
        let are_events = |inputs: &[usize]| {
            inputs
                .iter()
                .all(|&input| matches!(self.nodes[input].operation, Operation::Inserts | Operation::Derive { .. }))
        };
        let mut count = 1;
        let operation = match rng.u8(..12) {
            0 => Operation::Filter(rng.i64(0..5)),
            1 => Operation::Scale,
            2..=4 if only_inserts || is_keyed(&inputs[0]) => {
                let rules: Vec<_> = (0..rng.usize(1..3)).map(|_| random_rule(rng)).collect();
                let (key, batch) = (
                    (!only_inserts).then_some(Resolution::Follow),
                    (only_inserts && rng.u8(..4) == 0).then(|| random_boundary(rng)),
                );
                let is_plain = key.is_none()
                    && batch.is_none()
                    && matches!(rules[..], [Retention::Length(_) | Retention::Time(_)]);
                let lookback = (is_plain && rng.bool()).then(|| rng.usize(..3));
                Operation::Window(Retain {
                    groups,
                    key,
                    is_union: batch.is_none() && rules.len() > 1 && rng.bool(),
                    rules,
                    batch,
                    lookback,
                })
            }
            5..=7 if only_inserts || is_keyed(&inputs[0]) => {
                let boundary = (only_inserts && rng.bool()).then(|| random_boundary(rng));
                let report = if boundary.is_some() {
                    Report::Batches
                } else {
                    pick(rng, &[Report::Groups, Report::Rows, Report::EachChange])
                };
                let functions = [
                    pick(rng, &["count", "sum", "min", "max", "first", "last"]),
                    pick(rng, &["sum", "avg", "min", "max", "median", "last"]),
                ];
                let is_distinct = matches!(functions[0], "count" | "sum") && rng.bool();
                let spans = [None, Some(Span::Time(rng.i64(1..9))), Some(Span::Length(rng.usize(1..6)))];
                let can_slide = are_events(&inputs[..1])
                    && matches!(report, Report::Groups | Report::Rows)
                    && !groups.contains(&PART);
                let span = pick(rng, &spans).filter(|_| can_slide);
                Operation::Aggregate(Summarise { groups, report, functions, is_distinct, boundary, span })
            }
            8 | 9 if inputs.iter().all(is_keyed) => {
                let is_by_change = rng.bool();
                count = if is_by_change { 2 } else { rng.usize(2..4) };
                let keeps = (1..count).map(|_| [count == 2 && rng.bool(), count == 2 && rng.bool()]).collect();
                let period = (!is_by_change && are_events(&inputs[..count])).then(|| rng.i64(1..9));
                Operation::Join { keeps, is_by_change, is_partitioned: period.is_none() && rng.bool(), period }
            }
            10 if rng.bool() => {
                count = 2;
                Operation::Union
            }
            10 => Operation::Top(rng.usize(1..3)),
            11 => Operation::Derive { of_deletes: rng.bool() },
            _ => return None,
        };
        inputs.truncate(count);
        Some((operation, inputs))
    }

    fn removal(&self, input: usize) -> Removal {
        match &self.nodes[input] {
            Node { changes: Changes::InsertOnly, .. } => Removal::Never,
            Node { is_oldest_first: true, .. } => Removal::OldestFirst,
            _ => Removal::ByKey(vec![ID]),
        }
    }

    fn add(&mut self, operation: Operation, inputs: Vec<usize>) -> Result<()> {
        let streams: Vec<Stream> = inputs.iter().map(|&input| self.nodes[input].stream).collect();
        let removals: Vec<Removal> = inputs.iter().map(|&input| self.removal(input)).collect();
        let (mut is_unique, mut is_oldest_first) =
            inputs.first().map_or((true, false), |&input| (self.nodes[input].is_unique, false));
        let (plan, column) = (&mut self.plan, |index: usize| Expr::column(&schema(), index));
        plan.begin(&format!("node {}", self.nodes.len()));
        let stream = match &operation {
            Operation::Inserts => plan.source("inserts", schema())?,
            Operation::Changes => plan.keyed_source(
                "changes",
                Source { shape: Shape { schema: schema(), changes: Changes::Unresolved }, required: vec![ID] },
            )?,
            Operation::Filter(least) => {
                plan.filter(streams[0], column(WHOLE).compare(Comparison::Greater, (*least).into())?)?
            }
            Operation::Scale => {
                let mut fields = plan.fields(streams[0]);
                fields[WHOLE].1 = column(WHOLE)
                    .arithmetic(Arithmetic::Multiply, LARGE_FACTOR.into())?
                    .arithmetic(Arithmetic::Remainder, 7.into())?;
                plan.project(streams[0], fields)?
            }
            Operation::Window(retain) => {
                is_oldest_first = retain.key.is_none()
                    && retain.groups.is_empty()
                    && matches!(&retain.rules[..], [rule] if rule.is_oldest_first());
                window(plan, streams[0], retain)?
            }
            Operation::Aggregate(summarise) => {
                is_unique = false;
                aggregate(plan, streams[0], summarise, summarise.span.map_or(removals[0].clone(), Removal::After))?
            }
            Operation::Join { keeps, is_by_change, is_partitioned, period } => {
                let side = |removal| Side {
                    partition: if *is_partitioned { vec![PART] } else { Vec::new() },
                    stored: Some(period.map_or(removal, |period| Removal::After(Span::Time(period)))),
                    is_silent: false,
                };
                let links = keeps
                    .iter()
                    .enumerate()
                    .map(|(earlier, &keeps)| Link { earlier, keys: [vec![KEY], vec![KEY]], keeps })
                    .collect();
                let report = if *is_by_change {
                    join::Report::EachChange { first: 1, keyed_by: None }
                } else {
                    join::Report::Steps
                };
                plan.add(
                    Join { sides: removals.into_iter().map(side).collect(), links, report, ..Join::default() },
                    &streams,
                )?
            }
            Operation::Union => {
                is_unique = false;
                plan.add(Union, &streams)?
            }
            Operation::Derive { of_deletes } => {
                is_unique &= self.nodes[inputs[0]].changes == Changes::InsertOnly;
                let kept = plan.add(if *of_deletes { Keep::deletes() } else { Keep::inserts() }, &streams)?;
                plan.add(Derive { rank: self.nodes.len() as u32 }, &[kept])?
            }
            Operation::Top(limit) => plan.add(
                Arrange {
                    order: vec![SortKey { column: WHOLE, descending: true }],
                    limit: Some(*limit),
                    ..Arrange::default()
                },
                &streams,
            )?,
        };
        let changes = plan.shape(stream).changes;
        self.nodes.push(Node { operation, inputs, stream, changes, is_unique, is_oldest_first });
        Ok(())
    }
}

/// The partition, and the group within it.
fn split(groups: &[usize]) -> (Vec<usize>, Vec<usize>) {
    groups.iter().partition(|&&column| column == PART)
}

fn window(plan: &mut Plan, mut stream: Stream, retain: &Retain) -> Result<Stream> {
    let (partition, group) = split(&retain.groups);
    let batching = match retain.batch {
        None => None,
        Some(Boundary::Length(length)) => Some(Batching::Length(length)),
        Some(boundary) => {
            stream = plan.add(
                Boundaries { partition: partition.clone(), group: group.clone(), ..Boundaries::new(boundary) },
                &[stream],
            )?;
            Some(Batching::Marked)
        }
    };
    let lookbacks = retain
        .lookback
        .iter()
        .map(|&rows| Lookback::Previous { column: WHOLE, distance: Distance::Rows(rows) })
        .collect();
    let combination = if retain.is_union { Combination::Union } else { Combination::Intersection };
    // A row's partition can change, so a keyed window has it as a group.
    let (partition, group) =
        if retain.key.is_some() { (Vec::new(), retain.groups.clone()) } else { (partition, group) };
    let key = retain.key.and_then(|resolution| Window::keyed(vec![ID], resolution).key);
    let stream = plan.add(
        Window {
            partition,
            group,
            key,
            rules: retain.rules.clone(),
            combination,
            batching,
            lookbacks,
            is_table: false,
        },
        &[stream],
    )?;
    let mut fields = plan.fields(stream);
    if retain.lookback.is_some() {
        fields[WHOLE].1 = fields.remove(WIDTH).1;
    }
    plan.project(stream, fields)
}

fn aggregate(plan: &mut Plan, mut stream: Stream, summarise: &Summarise, removal: Removal) -> Result<Stream> {
    let (registry, (partition, group)) = (Registry::default(), split(&summarise.groups));
    if let Some(boundary) = summarise.boundary {
        stream = plan.add(Boundaries { partition: partition.clone(), ..Boundaries::new(boundary) }, &[stream])?;
    }
    let call = |index: usize, column: usize| {
        Result::<_>::Ok(Call::new(registry.aggregate(summarise.functions[index])?, vec![column]))
    };
    let calls = vec![Call { is_distinct: summarise.is_distinct, ..call(0, WHOLE)? }, call(1, REAL)?];
    let stream = plan.add(
        Aggregate { partition, group, calls, report: summarise.report, removal, restarts_each_step: false },
        &[stream],
    )?;
    let mut fields = plan.fields(stream);
    (fields[REAL].1, fields[WHOLE].1) = (fields.remove(WIDTH + 1).1, fields.remove(WIDTH).1);
    for column in [ID, PART, KEY]
        .into_iter()
        .filter(|column| summarise.report != Report::Rows && !summarise.groups.contains(column))
    {
        fields[column].1 = Expr::null().to(&schema()[column].ty)?;
    }
    plan.project(stream, fields)
}
