//! A `select`, from its streams to its rows.

use millrace_core::data::order::SortKey;
use millrace_core::ops::aggregate::{Coverage, Report};
use millrace_core::ops::{Aggregate, Arrange, Derive};
use millrace_core::{Expr, Plan, Result, Stream, Type};

use super::ast::{Form, Item, Node, Select, Selector};
use super::join::join;
use super::scope::{Scope, Term};
use super::windows::{Flow, Needs, SideBuilder};
use crate::pending::{PendingCall, place_calls};
use crate::text::{At, Parsed, error_at, unsupported};

const MAX_SIDES: usize = 32;

/// The expressions of a select, over the terms of its scope.
struct Clauses {
    items: Vec<(String, Expr)>,
    condition: Option<Expr>,
    ons: Vec<Option<Expr>>,
    group: Vec<Expr>,
    having: Option<Expr>,
    order: Vec<Expr>,
}

impl Clauses {
    /// Those that are worked out after aggregation.
    fn late(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.items.iter_mut().map(|(_, expr)| expr).chain(&mut self.having).chain(&mut self.order)
    }
}

fn lower_items(scope: &mut Scope, items: &[Item]) -> Parsed<Vec<(String, Expr)>> {
    let mut fields = Vec::new();
    for Item { node, name, is_aliased } in items {
        let is_everything = node.form == Form::Star && node.args.is_empty();
        let sides = match scope.event_named(node) {
            _ if is_everything => 0..scope.sides.len(),
            Some(side) if node.form == Form::Star => side..side + 1,
            _ => {
                let (is_starred, node) = if node.form == Form::Star { (true, &node.args[0]) } else { (false, node) };
                if let Some(own) = scope.tag_fields(node) {
                    let prefix = if is_starred && !is_aliased { String::new() } else { format!("{name}.") };
                    fields.extend(own.into_iter().map(|(name, field)| (format!("{prefix}{name}"), field)));
                    continue;
                }
                fields.push((name.clone(), scope.lower(node)?));
                continue;
            }
        };
        if *is_aliased {
            return Err(unsupported(node.at, "a whole event as one column"));
        }
        for side in sides.clone() {
            let prefix = if sides.len() > 1 { format!("{}.", scope.sides[side].name) } else { String::new() };
            let names = scope.sides[side].schema.names().enumerate();
            fields.extend(names.map(|(column, name)| (format!("{prefix}{name}"), scope.field_of(side, column))));
        }
    }
    Ok(fields)
}

/// `excluded` has the conditions of the earlier branches of a split.
fn lower_clauses(scope: &mut Scope, select: &Select, excluded: &[&Node]) -> Parsed<Clauses> {
    let items = lower_items(scope, &select.items)?;
    let mut conditions = Vec::new();
    for earlier in excluded {
        conditions.push(scope.lower_condition("`where`", earlier)?.is_true().and_then(Expr::inverted).at(earlier.at)?);
    }
    conditions.extend(select.condition.as_ref().map(|node| scope.lower_condition("`where`", node)).transpose()?);
    let condition = (!conditions.is_empty()).then(|| Expr::and(conditions).at(select.at)).transpose()?;
    let ons = select
        .from
        .iter()
        .map(|item| item.on.as_ref().map(|on| scope.lower_condition("`on`", on)).transpose())
        .collect::<Parsed<_>>()?;
    let group = select.group.iter().map(|node| scope.lower_in("`group by`", node)).collect::<Parsed<_>>()?;
    // The select list's names come before fields in `order by`, and after them in `having`.
    let alias = |(name, expr): &(String, Expr)| (name.clone(), super::scope::Binding::Value(expr.clone()));
    scope.bindings = items
        .iter()
        .filter(|(name, _)| !scope.has_field(name) && scope.side_named(name).is_none())
        .map(alias)
        .collect();
    let having = select.having.as_ref().map(|node| scope.lower(node)?.condition().at(node.at)).transpose()?;
    scope.bindings = items.iter().filter(|(name, _)| scope.side_named(name).is_none()).map(alias).collect();
    let key = |scope: &mut Scope, node: &Node| match node.form {
        Form::Name(_) => scope.lower(node),
        _ => {
            let outer = scope.bindings.clone();
            scope.bindings = outer.clone().into_iter().filter(|(name, _)| !scope.has_field(name)).collect();
            let expr = scope.lower(node);
            scope.bindings = outer;
            expr
        }
    };
    let order = select.order.iter().map(|(node, _)| key(scope, node)).collect::<Parsed<_>>()?;
    scope.bindings.clear();
    Ok(Clauses { items, condition, ons, group, having, order })
}

/// The select list decides: aggregates and group keys alone give a row for each group, and any other column one for each event.
fn report(scope: &Scope, clauses: &mut Clauses) -> Option<Report> {
    let key_terms: Vec<usize> = clauses.group.iter().flat_map(Expr::columns).collect();
    let is_of_group = |term: usize| matches!(scope.terms[term], Term::Aggregate(_)) || key_terms.contains(&term);
    let is_by_group = clauses.late().all(|expr| expr.columns().into_iter().all(is_of_group));
    match (scope.calls().next().is_some(), is_by_group) {
        (true, false) => Some(Report::Rows),
        (true, true) => Some(Report::Groups),
        (false, is_by_group) => (is_by_group && !clauses.group.is_empty()).then_some(Report::Groups),
    }
}

/// Whether every field outside the aggregates stands within one of the group keys, just as that is written.
fn reads_only_keys(scope: &Scope, expr: &Expr, group: &[Expr]) -> bool {
    let is_field = expr.as_column().is_some_and(|term| !matches!(scope.terms[term], Term::Aggregate(_)));
    group.contains(expr) || !is_field && expr.args.iter().all(|arg| reads_only_keys(scope, arg, group))
}

/// `inputs` has each stream of the `from` clause, and whether it is a table. The result has both inserts and deletes.
pub fn select(
    plan: &mut Plan,
    mut scope: Scope,
    select: &Select,
    inputs: &[(Stream, bool)],
    excluded: &[&Node],
) -> Parsed<Stream> {
    let at = select.at;
    if inputs.len() > MAX_SIDES {
        return Err(error_at(at, format_args!("a join can have at most {MAX_SIDES} streams")));
    }
    for (item, (stream, is_table)) in select.from.iter().zip(inputs) {
        let name = item.alias.as_ref().unwrap_or(&item.stream);
        if scope.side_named(&name.text).is_some() {
            return Err(error_at(
                name.at,
                format_args!("two streams are named `{}`; give each a name with `as`", name.text),
            ));
        }
        if *is_table && (inputs.len() == 1 || !item.views.is_empty() || !item.filters.is_empty()) {
            return Err(error_at(
                item.stream.at,
                "a table is read by joining a stream to it, with no filter or window of its own",
            ));
        }
        scope.add_side(&name.text, plan.schema(*stream));
    }
    scope.has_windows = inputs.len() > 1 || !select.from[0].views.is_empty();
    let mut clauses = lower_clauses(&mut scope, select, excluded)?;
    let mut report = report(&scope, &mut clauses);

    let only_inserts = select.selector == Selector::Inserts
        && select.insert.as_ref().is_none_or(|insert| insert.selector == Selector::Inserts);
    let is_plain = |call: &PendingCall| call.call.coverage == Coverage::Present;
    let group = clauses.group.clone();
    let is_by_keys = report == Some(Report::Groups) && clauses.late().all(|expr| reads_only_keys(&scope, expr, &group));
    let is_pure =
        scope.calls().flat_map(|(_, call)| call.exprs()).chain(&group).chain(&clauses.condition).all(Expr::is_pure);
    // An aggregate with its own window reports a round's expiry at once, which is too much if each result is large.
    let is_light = scope.calls().all(|(_, call)| !call.call.function.gives_all_values());
    let slides =
        inputs.len() == 1 && only_inserts && is_pure && is_light && (is_by_keys || report == Some(Report::Rows));
    // A row that does not reach the aggregate must still take its place in a length window.
    let drops_rows = clauses.condition.is_some()
        || scope.calls().flat_map(|(_, call)| call.exprs()).chain(&group).any(Expr::can_fail);
    let needs = Needs {
        identity: scope.calls().any(|(_, call)| call.call.function.is_ordered && is_plain(call)),
        only_batch_ends: inputs.len() == 1
            && only_inserts
            && is_by_keys
            && scope.calls().all(|(_, call)| is_plain(call)),
        keeps_time: slides || inputs.len() > 1 && only_inserts && report.is_none(),
        keeps_length: slides && !drops_rows,
        is_joined: inputs.len() > 1,
    };
    // With no window, `where` is the stream's filter, so `prior` sees only the events that pass.
    let reads_only_fields =
        |condition: &mut Expr| condition.columns().iter().all(|&term| matches!(scope.terms[term], Term::Field { .. }));
    let early_condition = clauses.condition.take_if(|condition| !scope.has_windows && reads_only_fields(condition));
    let mut sides = Vec::new();
    for (side, (item, &(stream, is_table))) in select.from.iter().zip(inputs).enumerate() {
        // Each match is an event of its own, which matters only to what takes a step as a whole.
        let is_by_steps = scope.has_windows
            || report.is_some()
            || select.is_distinct
            || !select.order.is_empty()
            || select.limit.is_some();
        let stream = if item.pattern.is_some() && is_by_steps {
            plan.add(Derive { rank: 0 }, &[stream]).at(at)?
        } else {
            stream
        };
        let (flow, is_fused) =
            SideBuilder::new(plan, &mut scope, side, stream).build(item, early_condition.as_ref(), needs)?;
        report = if is_fused { Some(Report::Batches) } else { report };
        sides.push((flow, is_table));
    }

    let (mut flow, restarts_each_step) = if sides.len() == 1 {
        let (mut flow, _) = sides.remove(0);
        clauses.condition.iter().try_for_each(|condition| flow.filter(plan, condition)).at(at)?;
        (flow, false)
    } else {
        let joined =
            join(plan, &scope, &select.from, sides, std::mem::take(&mut clauses.ons), clauses.condition.take())?;
        (joined.flow, joined.is_unidirectional)
    };
    if let Some(report) = report {
        aggregate(
            plan,
            &scope,
            &mut flow,
            &mut clauses,
            Aggregate { report, restarts_each_step, ..Aggregate::default() },
        )
        .at(at)?;
    }
    clauses.having.iter().try_for_each(|having| flow.filter(plan, having)).at(at)?;
    let limit = select.limit.as_ref().map(|node| scope.constant(node, &Type::Long)).transpose()?;
    let arrange = Arrange {
        distinct: select.is_distinct.then(|| (0..clauses.items.len()).collect()),
        order: select
            .order
            .iter()
            .zip(clauses.items.len()..)
            .map(|(&(_, descending), column)| SortKey { column, descending })
            .collect(),
        limit: limit.and_then(|limit| usize::try_from(limit.word()).ok()),
        offset: select.offset.as_ref().map_or(Ok(0), |node| scope.count(node))?,
        partition: Vec::new(),
    };
    output(plan, &flow, clauses, arrange).at(at)
}

fn aggregate(
    plan: &mut Plan,
    scope: &Scope,
    flow: &mut Flow,
    clauses: &mut Clauses,
    aggregate: Aggregate,
) -> Result<()> {
    let place = |(_, call): (usize, &PendingCall)| {
        let filter = call.filter.as_ref().map(|filter| flow.placement.place(filter)).transpose()?;
        Ok(PendingCall { call: call.call.clone(), args: flow.placement.place_all(&call.args)?, filter })
    };
    let calls = scope.calls().map(place).collect::<Result<Vec<_>>>()?;
    let removal = flow.removal(plan, &clauses.group);
    let (stream, group, calls) = place_calls(plan, flow.stream, &flow.placement.place_all(&clauses.group)?, &calls)?;
    flow.placement.0.extend(scope.calls().map(|(term, _)| term).zip(plan.schema(stream).len()..));

    // A key is read from its own column, which is all that an aggregate of batches keeps of a row.
    let (keys, first_key_term) = (clauses.group.clone(), scope.terms.len());
    flow.placement.0.extend((first_key_term..).zip(group.iter().copied()));
    for expr in clauses.late() {
        *expr = expr.replaced(&mut |part| {
            Some(Expr::column_of_type(part.ty.clone(), first_key_term + keys.iter().position(|key| key == part)?))
        })?;
    }
    flow.stream = plan.add(Aggregate { group, calls, removal, ..aggregate }, &[stream])?;
    Ok(())
}

fn output(plan: &mut Plan, flow: &Flow, clauses: Clauses, arrange: Arrange) -> Result<Stream> {
    let width = clauses.items.len();
    let sort_keys = clauses.order.into_iter().enumerate().map(|(index, key)| (format!("key {}", index + 1), key));
    let fields =
        clauses.items.into_iter().chain(sort_keys).map(|(name, expr)| Ok((name, flow.placement.place(&expr)?)));
    let mut stream = plan.project(flow.stream, fields.collect::<Result<_>>()?)?;
    if arrange.distinct.is_some() || !arrange.order.is_empty() || arrange.limit.is_some() || arrange.offset > 0 {
        stream = plan.add(arrange, &[stream])?;
    }
    let stream = plan.select(stream, 0..width)?;
    plan.schema(stream).check_names_differ()?;
    Ok(stream)
}
