//! Finds the equalities that a join can be indexed by.

use millrace_core::expr::{Comparison, Operation};
use millrace_core::ops::Join;
use millrace_core::ops::join::{Link, Report, Side};
use millrace_core::{Expr, Plan, Result, Stream};

use super::ast::FromItem;
use super::scope::{Placement, Scope};
use super::windows::Flow;
use crate::text::{At, Parsed, error_at};

/// An equality of two expressions that each read one side.
struct Equality {
    sides: [usize; 2],
    keys: [Expr; 2],
    condition: Expr,
}

fn equality(scope: &Scope, condition: &Expr) -> Option<Equality> {
    let (Operation::Compare(Comparison::Equal), [a, b]) = (&condition.operation, &condition.args[..]) else {
        return None;
    };
    match (&scope.sides_of(a)[..], &scope.sides_of(b)[..]) {
        (&[first], &[second]) if first != second && condition.is_pure() => {
            Some(Equality { sides: [first, second], keys: [a.clone(), b.clone()], condition: condition.clone() })
        }
        _ => None,
    }
}

/// A side, the earlier side that it is linked to, and the keys of each.
struct Planned {
    side: usize,
    earlier: usize,
    keys: [Vec<Expr>; 2],
}

/// Takes the equalities that link `side` to the first of the `placed` sides that it has any with.
fn link_to(placed: &[usize], side: usize, equalities: &mut Vec<Equality>) -> Option<Planned> {
    let joins =
        |equality: &Equality, earlier: usize| equality.sides == [earlier, side] || equality.sides == [side, earlier];
    let earlier = placed.iter().copied().find(|&earlier| equalities.iter().any(|equality| joins(equality, earlier)))?;
    let ordered = |Equality { sides, keys: [a, b], .. }| if sides[0] == earlier { (a, b) } else { (b, a) };
    let (earlier_keys, own_keys) = equalities.extract_if(.., |equality| joins(equality, earlier)).map(ordered).unzip();
    Some(Planned { side, earlier, keys: [earlier_keys, own_keys] })
}

fn split(scope: &Scope, conditions: Vec<Expr>) -> (Vec<Equality>, Vec<Expr>) {
    let (mut equalities, mut others) = (Vec::new(), Vec::new());
    for condition in conditions.into_iter().flat_map(Expr::conjuncts) {
        equality(scope, &condition).map_or_else(|| others.push(condition), |equality| equalities.push(equality));
    }
    (equalities, others)
}

/// An inner join can take its sides in any order, so each is linked by a key if any order allows it.
fn plan_inner(scope: &Scope, conditions: Vec<Expr>) -> (Vec<Planned>, Vec<Expr>) {
    let (mut equalities, others) = split(scope, conditions);
    let (mut placed, mut waiting, mut links) = (vec![0], (1..scope.sides.len()).collect::<Vec<_>>(), Vec::new());
    while let Some(&next) = waiting.first() {
        let keyed = waiting.iter().find_map(|&side| link_to(&placed, side, &mut equalities));
        let link = keyed.unwrap_or(Planned { side: next, earlier: 0, keys: Default::default() });
        waiting.retain(|&side| side != link.side);
        placed.push(link.side);
        links.push(link);
    }
    (links, equalities.into_iter().map(|equality| equality.condition).chain(others).collect())
}

fn plan_outer(scope: &Scope, from: &[FromItem], ons: Vec<Option<Expr>>) -> Parsed<Vec<Planned>> {
    let link = |(side, on): (usize, Option<Expr>)| {
        let (mut equalities, others) = split(scope, on.into_iter().collect());
        let link = link_to(&(0..side).collect::<Vec<_>>(), side, &mut equalities);
        if !equalities.is_empty() || !others.is_empty() {
            let message = "with an outer join, `on` takes only equalities between this stream and one earlier stream; move the rest to `where`";
            return Err(error_at(from[side].on.as_ref().map_or(0, |on| on.at), message));
        }
        Ok(link.unwrap_or(Planned { side, earlier: side - 1, keys: Default::default() }))
    };
    ons.into_iter().enumerate().skip(1).map(link).collect()
}

pub struct Joined {
    pub flow: Flow,
    /// Whether its aggregates start afresh with each event.
    pub is_unidirectional: bool,
}

pub fn join(
    plan: &mut Plan,
    scope: &Scope,
    from: &[FromItem],
    sides: Vec<(Flow, bool)>,
    ons: Vec<Option<Expr>>,
    condition: Option<Expr>,
) -> Parsed<Joined> {
    let (mut flows, is_table): (Vec<Flow>, Vec<bool>) = sides.into_iter().unzip();
    let streams: Vec<usize> = (0..from.len()).filter(|&side| !is_table[side]).collect();
    let is_trigger = |side: usize| from[side].is_unidirectional || streams == [side] && from[side].views.is_empty();
    let triggers: Vec<usize> = (0..from.len()).filter(|&side| is_trigger(side)).collect();
    for (side, item) in from.iter().enumerate() {
        let problem = match (is_trigger(side), item.views.is_empty()) {
            (true, _) if triggers[0] != side || is_table[side] => {
                "only one stream of a join can be unidirectional, and no table"
            }
            (true, false) => "a unidirectional stream cannot have a window",
            (false, true) if !is_table[side] => {
                "each stream of a join needs a window, such as #time(10 sec) or #lastevent, or `unidirectional`"
            }
            _ if streams.is_empty() => "a join needs a stream besides its tables",
            _ => continue,
        };
        return Err(error_at(item.stream.at, problem));
    }

    let is_outer = from.iter().any(|item| item.keeps != [false; 2]);
    let (links, conditions) = match is_outer {
        true => (plan_outer(scope, from, ons)?, condition.into_iter().collect()),
        false => plan_inner(scope, ons.into_iter().flatten().chain(condition).collect()),
    };
    let order: Vec<usize> = [0].into_iter().chain(links.iter().map(|link| link.side)).collect();
    let build = |plan: &mut Plan, flows: &mut [Flow]| -> Result<Flow> {
        let mut join = Join { report: Report::Steps, matches_null: is_outer, ..Join::default() };
        for Planned { side, earlier, keys } in &links {
            let keys = [flows[*earlier].columns(plan, &keys[0])?, flows[*side].columns(plan, &keys[1])?];
            join.links.push(Link {
                earlier: order.iter().position(|side| side == earlier).unwrap_or(0),
                keys,
                keeps: from[*side].keeps,
            });
        }
        let (mut placement, mut identity, mut offset) = (Placement::default(), Vec::new(), 0);
        for &side in &order {
            let (flow, is_silent) = (&flows[side], is_table[side] || !triggers.is_empty() && !is_trigger(side));
            join.sides.push(Side {
                partition: Vec::new(),
                stored: (!is_trigger(side)).then(|| flow.removal(plan, &[])),
                is_silent,
            });
            placement.0.extend(flow.placement.0.iter().map(|(&term, column)| (term, offset + column)));
            identity.extend(flow.identity.iter().map(|column| offset + column));
            offset += plan.schema(flow.stream).len();
        }
        join.condition = (!conditions.is_empty()).then(|| Expr::and(placement.place_all(&conditions)?)).transpose()?;
        let inputs: Vec<Stream> = order.iter().map(|&side| flows[side].stream).collect();
        Ok(Flow { stream: plan.add(join, &inputs)?, placement, identity, oldest_first_by: None, span: None })
    };
    let flow = build(plan, &mut flows).at(from[0].stream.at)?;
    let [facts, lookups] = [true, false].map(|is_fact| {
        let has_role = |side: &usize| is_fact == if triggers.is_empty() { !is_table[*side] } else { is_trigger(*side) };
        (0..from.len()).filter(has_role).map(|side| flows[side].stream).collect::<Vec<_>>()
    });
    plan.mark_lookups(&lookups, &facts);
    Ok(Joined { flow, is_unidirectional: !triggers.is_empty() })
}
