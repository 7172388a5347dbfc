//! The windows that are set up by parameters, each made of the usual operators.

use super::{Arguments, Inputs, KeyedStream, Kind, Parameter, WindowKind};
use crate::expr::Comparison;
use crate::ops::aggregate::{self, Call, Report};
use crate::ops::window::Retention;
use crate::ops::{Aggregate, Counter, Keep, Number, Union, Window};
use crate::plan::{Changes, Removal};
use crate::{Expr, Plan, Result, Stream, Type, bail};

pub(super) const KINDS: [WindowKind; 3] = [
    WindowKind {
        name: "counter",
        parameters: &[
            Parameter::optional("count-interval", Kind::Duration),
            Parameter::optional("clear-interval", Kind::Duration),
        ],
        takes_several_inputs: true,
        takes_only_inserts: false,
        build: counter,
    },
    WindowKind {
        name: "remove-state",
        parameters: &[
            Parameter::optional(
                "remove",
                Kind::Choices(&["updates", "deletes", "retentionUpdates", "retentionDeletes"]),
            ),
            Parameter::optional("add-log-fields", Kind::Bool),
        ],
        takes_several_inputs: false,
        takes_only_inserts: false,
        build: remove_state,
    },
    WindowKind {
        name: "transpose",
        parameters: &[
            Parameter::required("mode", Kind::Choice(&["wide", "long"])),
            Parameter::required("tag-name", Kind::Text),
            Parameter::required("tag-values", Kind::List),
            Parameter::required("tags-included", Kind::List),
            Parameter::optional("group-by", Kind::List),
            Parameter::optional("clear-timeout", Kind::Duration),
        ],
        takes_several_inputs: false,
        takes_only_inserts: true,
        build: transpose,
    },
];

fn counter(plan: &mut Plan, inputs: Inputs, arguments: &Arguments) -> Result<KeyedStream> {
    let mut counts = Vec::new();
    for (name, input) in inputs {
        let counter = Counter {
            partition: Vec::new(),
            interval: arguments.whole("count-interval"),
            clear_after: arguments.whole("clear-interval"),
        };
        let counted = plan.add(counter, &[input.stream])?;
        let fields = [("input".into(), name.as_str().into())].into_iter().chain(plan.fields(counted)).collect();
        counts.push(plan.project(counted, fields)?);
    }
    Ok(KeyedStream { stream: if let [only] = counts[..] { only } else { plan.add(Union, &counts)? }, key: vec![0] })
}

fn remove_state(plan: &mut Plan, inputs: Inputs, arguments: &Arguments) -> Result<KeyedStream> {
    let (input, keeps) =
        (inputs[0].1.stream, |kind: &str| !arguments.list("remove").iter().any(|removed| removed == kind));
    let keep = Keep {
        inserts: true,
        updates: keeps("updates"),
        deletes: keeps("deletes"),
        retention_updates: keeps("retentionUpdates"),
        retention_deletes: keeps("retentionDeletes"),
        logs_change: arguments.is_true("add-log-fields"),
    };
    let kept = plan.add(keep, &[input])?;
    let numbered = plan.add(Number { name: "eventNumber".into(), first: 1, ..Number::default() }, &[kept])?;
    let (width, number) = (plan.schema(input).len(), plan.schema(kept).len());
    Ok(KeyedStream {
        stream: plan.select(numbered, [number].into_iter().chain(width..number).chain(0..width))?,
        key: vec![0],
    })
}

fn transpose(plan: &mut Plan, inputs: Inputs, arguments: &Arguments) -> Result<KeyedStream> {
    let input = &inputs[0].1;
    plan.shape(input.stream).check_changes(Changes::InsertOnly, "a transpose window")?;
    if arguments.list("tags-included").is_empty() || arguments.list("tag-values").is_empty() {
        bail!("a transpose window needs at least one tag and one value");
    }
    if arguments.text("mode") == Some("wide") {
        widen(plan, input, arguments)
    } else {
        lengthen(plan, input, arguments)
    }
}

/// Each group's latest value for a tag is an aggregate: the last, among the rows with that tag.
fn widen(plan: &mut Plan, input: &KeyedStream, arguments: &Arguments) -> Result<KeyedStream> {
    let schema = plan.schema(input.stream).clone();
    let columns = |parameter: &str| {
        arguments.list(parameter).iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>>>()
    };
    let (values, group, tags) = (columns("tag-values")?, columns("group-by")?, arguments.list("tags-included"));
    let tag = schema.index_of(arguments.text("tag-name").unwrap_or_default())?;
    let has_tag =
        |name: &String| Expr::column(&schema, tag).to(&Type::Text)?.compare(Comparison::Equal, name.as_str().into());
    let tests = tags.iter().map(has_tag).collect::<Result<Vec<_>>>()?;
    let included = plan.filter(input.stream, Expr::or(tests.clone())?)?;
    let (mut stream, tests) = plan.columns_for(included, &tests)?;
    let mut removal = Removal::Never;
    if let Some(timeout) = arguments.whole("clear-timeout") {
        (stream, removal) = remember_until_silence(plan, stream, [&group[..], &[tag]].concat(), &group, timeout)?;
    }

    let last = std::sync::Arc::new(
        aggregate::builtins().into_iter().find(|function| function.name == "last").expect("`last` is built in"),
    );
    let pairs = || tags.iter().zip(&tests).flat_map(|pair| values.iter().map(move |&value| (pair, value)));
    let calls = pairs()
        .map(|((_, &test), value)| Call { filter: Some(test), ..Call::new(last.clone(), vec![value]) })
        .collect();
    let width = plan.schema(stream).len();
    let latest = plan.add(
        Aggregate { group: group.clone(), calls, report: Report::Rows, removal, ..Aggregate::default() },
        &[stream],
    )?;
    let latest = plan.add(Keep::inserts(), &[latest])?;

    let fields = plan.fields(latest);
    let leading: Vec<usize> =
        input.key.iter().chain(group.iter().filter(|column| !input.key.contains(column))).copied().collect();
    let spread = pairs()
        .zip(&fields[width..])
        .map(|(((name, _), value), (_, expr))| (format!("{name}_{}", schema[value].name), expr.clone()));
    let remaining =
        (0..schema.len()).filter(|column| *column != tag && !leading.contains(column) && !values.contains(column));
    let field = |column: usize| fields[column].clone();
    let output = leading.iter().copied().map(field).chain(spread).chain(remaining.map(field)).collect();
    Ok(KeyedStream { stream: plan.project(latest, output)?, key: (0..input.key.len()).collect() })
}

/// Keeps the latest row for each `key`, until its group has been silent for `timeout`.
fn remember_until_silence(
    plan: &mut Plan,
    stream: Stream,
    key: Vec<usize>,
    group: &[usize],
    timeout: i64,
) -> Result<(Stream, Removal)> {
    let numbered = plan.add(Number { name: "arrival".into(), ..Number::default() }, &[stream])?;
    let rules = vec![Retention::Unique(key), Retention::UntilSilence(timeout)];
    let kept = plan.add(Window { group: group.to_vec(), rules, ..Window::default() }, &[numbered])?;
    Ok((kept, Removal::ByKey(vec![plan.schema(stream).len()])))
}

fn lengthen(plan: &mut Plan, input: &KeyedStream, arguments: &Arguments) -> Result<KeyedStream> {
    let (schema, fields) = (plan.schema(input.stream).clone(), plan.fields(input.stream));
    let (tags, values) = (arguments.list("tags-included"), arguments.list("tag-values"));
    let columns_of =
        |value: &String| tags.iter().map(|tag| schema.index_of(&format!("{tag}_{value}"))).collect::<Result<Vec<_>>>();
    let columns = values.iter().map(columns_of).collect::<Result<Vec<_>>>()?;
    let is_remaining =
        |column: &usize| !input.key.contains(column) && !columns.iter().flatten().any(|spread| spread == column);

    let mut branches = Vec::new();
    for (number, tag) in tags.iter().enumerate() {
        let mut row: Vec<_> = input.key.iter().map(|&column| fields[column].clone()).collect();
        row.push(("tagNum".into(), (number as i32).into()));
        row.push((arguments.text("tag-name").unwrap_or_default().into(), tag.as_str().into()));
        for (value, columns) in values.iter().zip(&columns) {
            let ty = Expr::common_type(columns.iter().map(|&column| &fields[column].1))?;
            row.push((value.clone(), fields[columns[number]].1.clone().to(&ty)?));
        }
        row.extend((0..schema.len()).filter(is_remaining).map(|column| fields[column].clone()));
        branches.push(plan.project(input.stream, row)?);
    }
    Ok(KeyedStream { stream: plan.add(Union, &branches)?, key: (0..=input.key.len()).collect() })
}
