//! ESP's `Summary` and `Correlation`, over the last rows. They are made of the usual window and aggregates.

use millrace_core::expr::{Arithmetic, Comparison};
use millrace_core::ops::aggregate::{Call, Report};
use millrace_core::ops::window::Retention;
use millrace_core::ops::{Aggregate, Keep, Window};
use millrace_core::plan::Removal;
use millrace_core::registry::{Algorithm, Arguments, Kind, Parameter};
use millrace_core::{Expr, Plan, Registry, Result, Stream};

use crate::double;

const BY: Parameter = Parameter::optional("by", Kind::Expressions);
const LENGTH: Parameter = Parameter::optional("windowLength", Kind::Count);

pub const ALGORITHMS: [Algorithm; 2] = [
    Algorithm {
        name: "Summary",
        parameters: &[Parameter::required("input", Kind::Expression), BY, LENGTH],
        multiplies_rows: false,
        takes_changes: false,
        build: summary,
    },
    Algorithm {
        name: "Correlation",
        parameters: &[
            Parameter::required("x", Kind::Expression),
            Parameter::required("y", Kind::Expression),
            BY,
            LENGTH,
        ],
        multiplies_rows: false,
        takes_changes: false,
        build: correlation,
    },
];

/// Each row with the value of each call over its key's last `windowLength` rows, or over all if that is zero.
fn aggregated<const N: usize>(
    plan: &mut Plan,
    input: Stream,
    arguments: &Arguments,
    registry: &Registry,
    calls: [(&str, &[Expr]); N],
) -> Result<(Stream, [Expr; N])> {
    let (mut stream, group) = plan.columns_for(input, arguments.exprs("by"))?;
    let mut aggregate = Aggregate { group: group.clone(), report: Report::Rows, ..Aggregate::default() };
    for (name, args) in calls {
        let (widened, columns) = plan.columns_for(stream, args)?;
        aggregate.calls.push(Call::new(registry.aggregate(name)?, columns));
        stream = widened;
    }
    if let Some(length @ 1..) = arguments.whole("windowLength") {
        let window = Window::keeping(Retention::Length(usize::try_from(length).unwrap_or(usize::MAX)));
        (stream, aggregate.removal) = (plan.add(Window { group, ..window }, &[stream])?, Removal::OldestFirst);
    }
    let (width, results) = (plan.schema(stream).len(), plan.add(aggregate, &[stream])?);
    let results = plan.add(Keep::inserts(), &[results])?;
    Ok((results, std::array::from_fn(|index| Expr::column(plan.schema(results), width + index))))
}

fn number(arguments: &Arguments, name: &str) -> Result<Expr> {
    double(name, arguments.expr(name).expect("it is required"))
}

fn summary(plan: &mut Plan, input: Stream, arguments: &Arguments, registry: &Registry) -> Result<Stream> {
    use Arithmetic::{Divide, Multiply, Subtract};
    let square = |expr: &Expr| expr.clone().arithmetic(Multiply, expr.clone());
    let value = &[number(arguments, "input")?];
    let calls = [
        ("count", &[][..]),
        ("count", value),
        ("min", value),
        ("max", value),
        ("sum", value),
        ("avg", value),
        ("stddev", value),
        ("sum", &[square(&value[0])?]),
    ];
    let (stream, [rows, n, min, max, sum, mean, std, uss]) = aggregated(plan, input, arguments, registry, calls)?;
    let css = square(&std)?.arithmetic(Multiply, n.clone().arithmetic(Subtract, 1.into())?)?;
    let cv = std.clone().arithmetic(Multiply, 100.0.into())?.arithmetic(Divide, mean.clone())?;
    let fields = [
        ("n", n.clone()),
        ("nmiss", rows.arithmetic(Subtract, n.clone())?),
        ("min", min),
        ("max", max),
        ("sum", sum),
        ("mean", mean.clone()),
        ("std", std.clone()),
        ("var", square(&std)?),
        ("css", Expr::case(vec![(n.clone().compare(Comparison::Equal, 1.into())?, 0.0.into())], css)?),
        ("uss", uss),
        ("stderr", std.arithmetic(Divide, registry.call("sqrt", vec![n])?)?),
        ("cv", Expr::case(vec![(mean.compare(Comparison::NotEqual, 0.0.into())?, cv)], Expr::null())?),
    ];
    plan.extended(stream, plan.schema(input).len(), None, fields.map(|(name, expr)| (name.into(), expr)).into())
}

fn correlation(plan: &mut Plan, input: Stream, arguments: &Arguments, registry: &Registry) -> Result<Stream> {
    let pair = [number(arguments, "x")?, number(arguments, "y")?];
    let (stream, [correlation]) = aggregated(plan, input, arguments, registry, [("correl", &pair)])?;
    plan.extended(stream, plan.schema(input).len(), None, vec![("cor".into(), correlation)])
}
