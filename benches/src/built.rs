//! The workloads, written with the Rust builder.

use millrace::core::expr::Arithmetic::{Add, Multiply};
use millrace::core::expr::Comparison::{Equal, Greater, GreaterOrEqual};
use millrace::core::ops::aggregate::{Call, Report};
use millrace::core::ops::join::{Link, Side};
use millrace::core::ops::pattern::{Deadline, Form, Logic, Pattern, Tag, Watch};
use millrace::core::ops::window::{Distance, Lookback, Resolution, Retention};
use millrace::core::ops::{Aggregate, Boundaries, Boundary, Join, Keep, Window};
use millrace::core::plan::{Removal, Span};
use millrace::core::text::SECOND;
use millrace::core::{Error, Expr, Plan, Result, Schema, Stream, Type};

const ID: usize = 1;
const DEVICE: usize = 2;
const KIND: usize = 3;
const VALUE: usize = 4;
const QTY: usize = 5;
/// Where the columns that an operator adds to a reading begin.
const ADDED: usize = 6;

type Workload = fn(&mut Plan, Stream) -> Result<Stream>;

pub fn plan(name: &str) -> Result<Plan> {
    let workloads: [(&str, Workload); _] = [
        ("filter", filter),
        ("tumble", tumble),
        ("slide", slide),
        ("lookup", lookup),
        ("surge", surge),
        ("join", join),
        ("pattern", pattern),
    ];
    let found = workloads.iter().find(|(known, _)| *known == name);
    let (_, workload) = found.ok_or_else(|| Error::unknown("workload", name, workloads.map(|(known, _)| known)))?;
    let schema = Schema::from([
        ("ts", Type::Long),
        ("id", Type::Long),
        ("device", Type::Text),
        ("kind", Type::Int),
        ("value", Type::Double),
        ("qty", Type::Int),
    ]);
    let mut plan = Plan::default();
    let readings = plan.source("readings", schema)?;
    plan.begin("out");
    let out = workload(&mut plan, readings)?;
    plan.name("out", out);
    Ok(plan)
}

fn column(plan: &Plan, stream: Stream, index: usize) -> Expr {
    Expr::column(plan.schema(stream), index)
}

fn call(name: &str, args: &[usize]) -> Result<Call> {
    Ok(Call::new(millrace::registry().aggregate(name)?, args.into()))
}

fn filter(plan: &mut Plan, readings: Stream) -> Result<Stream> {
    let [id, device, value, qty] = [ID, DEVICE, VALUE, QTY].map(|index| column(plan, readings, index));
    let tests = [value.clone().compare(GreaterOrEqual, 80.into())?, qty.clone().compare(Greater, 50.into())?];
    let high = plan.filter(readings, Expr::and(tests)?)?;
    let amount = value.arithmetic(Multiply, qty)?;
    plan.project(high, vec![("id".into(), id), ("device".into(), device), ("amount".into(), amount)])
}

fn tumble(plan: &mut Plan, readings: Stream) -> Result<Stream> {
    let batches = plan.add(Boundaries::new(Boundary::Time { period: 10 * SECOND, reference: Some(0) }), &[readings])?;
    let calls = vec![call("count", &[])?, call("avg", &[VALUE])?, call("min", &[VALUE])?, call("max", &[VALUE])?];
    let aggregate = Aggregate { group: vec![DEVICE], calls, report: Report::Batches, ..Aggregate::default() };
    let groups = plan.add(aggregate, &[batches])?;
    let seen = plan.filter(groups, column(plan, groups, ADDED).compare(Greater, 0.into())?)?;
    plan.select(seen, [DEVICE].into_iter().chain(ADDED..ADDED + 4))
}

fn slide(plan: &mut Plan, readings: Stream) -> Result<Stream> {
    let aggregate = Aggregate {
        group: vec![DEVICE],
        calls: vec![call("sum", &[VALUE])?],
        report: Report::Rows,
        removal: Removal::After(Span::Time(60 * SECOND)),
        ..Aggregate::default()
    };
    let totals = plan.add(aggregate, &[readings])?;
    let high = plan.filter(totals, column(plan, totals, ADDED).compare(Greater, 4150.into())?)?;
    plan.select(high, [ID, DEVICE, ADDED])
}

fn lookup(plan: &mut Plan, readings: Stream) -> Result<Stream> {
    let schema = Schema::from([("device", Type::Text), ("site", Type::Text), ("limit_value", Type::Double)]);
    let devices = plan.source("devices", schema)?;
    let limits = plan.add(Window::keyed(vec![0], Resolution::Strict), &[devices])?;
    let limit = Expr::column_of_type(Type::Double, ADDED + 2);
    let join = Join {
        sides: vec![Side::default(), Side { stored: Some(Removal::Never), is_silent: true, ..Side::default() }],
        links: vec![Link { keys: [vec![DEVICE], vec![0]], ..Link::default() }],
        condition: Some(column(plan, readings, VALUE).compare(Greater, limit)?),
        ..Join::default()
    };
    let above = plan.add(join, &[readings, limits])?;
    plan.select(above, [ID, DEVICE, ADDED + 1, VALUE])
}

fn surge(plan: &mut Plan, readings: Stream) -> Result<Stream> {
    let lookbacks = [1, 2].map(|rows| Lookback::Previous { column: VALUE, distance: Distance::Rows(rows) }).into();
    let window = Window { group: vec![DEVICE], lookbacks, ..Window::keeping(Retention::Length(3)) };
    let recent = plan.add(window, &[readings])?;
    let far_above = |earlier: usize| {
        column(plan, recent, VALUE).compare(Greater, column(plan, recent, earlier).arithmetic(Add, 69.into())?)
    };
    let surges = plan.filter(recent, Expr::and([far_above(ADDED)?, far_above(ADDED + 1)?])?)?;
    let inserts = plan.add(Keep::inserts(), &[surges])?;
    plan.select(inserts, [ID, DEVICE, VALUE, ADDED, ADDED + 1])
}

fn join(plan: &mut Plan, readings: Stream) -> Result<Stream> {
    let mut of_kind = |kind: i32| plan.filter(readings, column(plan, readings, KIND).compare(Equal, kind.into())?);
    let kinds = [of_kind(1)?, of_kind(2)?];
    let join = Join {
        sides: vec![Side { stored: Some(Removal::After(Span::Time(SECOND))), ..Side::default() }; 2],
        links: vec![Link { keys: [vec![DEVICE], vec![DEVICE]], ..Link::default() }],
        ..Join::default()
    };
    let pairs = plan.add(join, &kinds)?;
    plan.select(pairs, [ID, ADDED + ID, DEVICE])
}

fn pattern(plan: &mut Plan, readings: Stream) -> Result<Stream> {
    let schema = plan.schema(readings).clone();
    let tags = ["a", "b"].map(|name| Tag { name: name.into(), schema: schema.clone(), is_list: false, time: None });
    let of_a = |index: usize| Expr::column(&schema, index);
    let own = |index: usize| Expr::column_of_type(schema[index].ty.clone(), 2 * ADDED + index);
    let follows = Expr::and([
        own(KIND).compare(Equal, 2.into())?,
        own(DEVICE).compare(Equal, of_a(DEVICE))?,
        own(VALUE).compare(Greater, of_a(VALUE))?,
    ])?;
    let watches = vec![
        Watch { tag: 0, stream: readings, condition: own(KIND).compare(Equal, 1.into())? },
        Watch { tag: 1, stream: readings, condition: follows },
    ];
    let [a, b] = [0, 1].map(|watch| Form::Event(watch).of([]));
    let root = Form::Sequence.of([Form::Every.of([a]), Form::Within(Deadline::After(5.into())).of([b])]);
    let logic = Logic::Terms { root, is_by_opening: false };
    let matches = plan.pattern(Pattern { tags: tags.into(), watches, logic })?;
    plan.select(matches, [ID, ADDED + ID, DEVICE])
}
