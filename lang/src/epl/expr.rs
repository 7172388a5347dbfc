//! EPL's operators, lowered to the plan's.

use millrace_core::expr::{Arithmetic, Comparison, Conversion, Operation};
use millrace_core::{Error, Expr, Result, Type, bail, text};

use super::ast::{Form, Node};
use super::scope::{Binding, Scope};
use crate::text::{At, Parsed, error_at, unsupported};

/// A longer list is one array, so that it does not repeat its operand.
const LONGEST_UNROLLED_LIST: usize = 64;

/// As a number, a timestamp is milliseconds.
fn as_number(expr: Expr) -> Result<Expr> {
    if expr.ty.is_time() { expr.convert(&Type::Long, Conversion::Java) } else { Ok(expr) }
}

fn is_in_milliseconds(expr: &Expr) -> bool {
    let keeps_unit =
        matches!(expr.operation, Operation::Convert(_) | Operation::Arithmetic(Arithmetic::Add | Arithmetic::Subtract));
    expr.ty.is_time() || keeps_unit && expr.args.iter().any(is_in_milliseconds)
}

/// Makes a timestamp comparable with a number, or with the text of a time.
pub fn comparable(left: Expr, right: Expr) -> Result<(Expr, Expr)> {
    let adapt = |expr: Expr, other: &Type| match other.is_time() && (expr.ty.is_number() || expr.ty == Type::Text) {
        true => expr.convert(&Type::Timestamp, Conversion::Java),
        false => Ok(expr),
    };
    let left_type = left.ty.clone();
    Ok((adapt(left, &right.ty)?, adapt(right, &left_type)?))
}

fn compare(left: &Expr, comparison: Comparison, right: &Expr) -> Result<Expr> {
    let (left, right) = comparable(left.clone(), right.clone())?;
    left.compare(comparison, right)
}

fn is_same(left: &Expr, right: &Expr) -> Result<Expr> {
    match (&left.ty, &right.ty) {
        (_, Type::Null) => left.clone().is_null(),
        (Type::Null, _) => right.clone().is_null(),
        _ => Expr::coalesce(vec![
            compare(left, Comparison::Equal, right)?,
            Expr::and([left.clone().is_null()?, right.clone().is_null()?])?,
        ]),
    }
}

fn is_in(value: &Expr, items: &[Expr]) -> Result<Expr> {
    if items.len() > LONGEST_UNROLLED_LIST
        && items.iter().all(|item| item.as_literal().is_some() && item.ty.element().is_none())
    {
        return value.clone().compare_any(Comparison::Equal, Expr::array(items.to_vec())?);
    }
    let test = |item: &Expr| match item.ty.element() {
        Some(_) => Expr::case(
            vec![(item.clone().is_null()?, false.into())],
            value.clone().compare_any(Comparison::Equal, item.clone())?,
        ),
        None => compare(value, Comparison::Equal, item),
    };
    Expr::or(items.iter().map(test).collect::<Result<Vec<_>>>()?)
}

fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Equal => Comparison::NotEqual,
        Comparison::NotEqual => Comparison::Equal,
        Comparison::Less => Comparison::GreaterOrEqual,
        Comparison::LessOrEqual => Comparison::Greater,
        Comparison::Greater => Comparison::LessOrEqual,
        Comparison::GreaterOrEqual => Comparison::Less,
    }
}

/// Reversed bounds are swapped. A null value gives false, negated or not, and nothing is within a null bound.
fn in_range(args: &[Expr], includes: [bool; 2], is_negated: bool) -> Result<Expr> {
    let within = |low: &Expr, high: &Expr| {
        let above = compare(&args[0], if includes[0] { Comparison::GreaterOrEqual } else { Comparison::Greater }, low)?;
        Expr::and([
            above,
            compare(&args[0], if includes[1] { Comparison::LessOrEqual } else { Comparison::Less }, high)?,
        ])
    };
    let inside = match compare(&args[1], Comparison::Greater, &args[2])?.as_literal() {
        Some(is_reversed) if is_reversed.word() != 0 => within(&args[2], &args[1])?,
        Some(_) => within(&args[1], &args[2])?,
        None => Expr::or([within(&args[1], &args[2])?, within(&args[2], &args[1])?])?,
    };
    if !is_negated {
        return inside.is_true();
    }
    Expr::and([args[0].clone().is_null()?.inverted()?, inside.is_true()?.inverted()?])
}

fn case(mut args: Vec<Expr>, has_subject: bool) -> Result<Expr> {
    let (subject, otherwise) = (has_subject.then(|| args.remove(0)), args.pop().unwrap_or_else(Expr::null));
    let branch = |[test, result]: &[Expr; 2]| {
        Ok((subject.as_ref().map_or(Ok(test.clone()), |subject| is_same(subject, test))?, result.clone()))
    };
    Expr::case(args.as_chunks().0.iter().map(branch).collect::<Result<_>>()?, otherwise)
}

impl Scope<'_> {
    pub fn lower(&mut self, node: &Node) -> Parsed<Expr> {
        let (Some(depth_left), Some(nodes_left)) = (self.depth_left.checked_sub(1), self.nodes_left.checked_sub(1))
        else {
            return Err(error_at(
                node.at,
                "this is too deep or too large once its declared expressions are written out",
            ));
        };
        (self.depth_left, self.nodes_left) = (depth_left, nodes_left);
        let expr = self.lower_form(node);
        self.depth_left += 1;
        expr
    }

    pub fn lower_all(&mut self, nodes: &[Node]) -> Parsed<Vec<Expr>> {
        nodes.iter().map(|node| self.lower(node)).collect()
    }

    /// Lowers an expression of a clause that cannot have aggregates.
    pub fn lower_in(&mut self, clause: &'static str, node: &Node) -> Parsed<Expr> {
        let outer = self.forbids_aggregates.replace(clause);
        let expr = self.lower(node);
        self.forbids_aggregates = outer;
        expr
    }

    pub fn lower_condition(&mut self, clause: &'static str, node: &Node) -> Parsed<Expr> {
        self.lower_in(clause, node)?.condition().at(node.at)
    }

    /// The value of an expression that reads no field.
    pub fn constant(&mut self, node: &Node, ty: &Type) -> Parsed<millrace_core::Value<'static>> {
        let expr = self.lower_in("a constant", node)?;
        let value = if expr.ty.widens_to(ty) { expr.to(ty).at(node.at)?.as_literal().cloned() } else { None };
        let kind = if *ty == Type::Long {
            "whole number"
        } else if *ty == Type::Text {
            "string"
        } else {
            "number"
        };
        value
            .filter(|value| !value.is_null())
            .ok_or_else(|| error_at(node.at, format_args!("expected a constant {kind}")))
    }

    pub fn count(&mut self, node: &Node) -> Parsed<usize> {
        usize::try_from(self.constant(node, &Type::Long)?.word())
            .map_err(|_| error_at(node.at, "this cannot be negative"))
    }

    /// In microseconds. A bare number is seconds.
    pub fn period(&mut self, node: &Node) -> Parsed<i64> {
        Ok((self.constant(node, &Type::Double)?.double() * text::SECOND as f64).round() as i64)
    }

    fn lower_form(&mut self, node: &Node) -> Parsed<Expr> {
        let Node { form, args, at, .. } = node;
        match form {
            Form::Method(_) | Form::Is if let Some(expr) = self.of_whole_tag(node) => expr,
            Form::Name(name) => self.name(name, node),
            Form::Member(name) => self.member(name, node),
            Form::Call { name, is_distinct } => self.call(name, *is_distinct, node),
            Form::Method(name) => self.method(name, node),
            Form::Star => Err(error_at(*at, "`*` cannot be used here")),
            Form::Labelled(label) => Err(unsupported(*at, format_args!("the parameter `{label}` here"))),
            Form::Descending => Err(error_at(*at, "`desc` cannot be used here")),
            _ => {
                let has_period = args.iter().any(|arg| matches!(arg.form, Form::Period(_)));
                let args = self.lower_all(args)?;
                if has_period && args.iter().any(is_in_milliseconds) {
                    return Err(error_at(
                        *at,
                        "a timestamp counts milliseconds, and a period seconds; write the period as 1000 * (1 min)",
                    ));
                }
                self.operator(form, args).at(*at)
            }
        }
    }

    fn name(&mut self, name: &str, node: &Node) -> Parsed<Expr> {
        match self.bindings.get(name) {
            Some(Binding::Value(value)) => Ok(value.clone()),
            _ if self.has_field(name) => self.field(name, node.at),
            _ if self.side_named(name).is_some() || self.tag_fields(node).is_some() => {
                Err(unsupported(node.at, format_args!("a whole event as a value; write `{name}.FIELD`")))
            }
            _ if self.declarations.contains_key(name) || name.eq_ignore_ascii_case("current_timestamp") => {
                self.call(name, false, node)
            }
            _ => self.field(name, node.at),
        }
    }

    fn member(&mut self, name: &str, node: &Node) -> Parsed<Expr> {
        let owner = &node.args[0];
        match (&owner.form, super::functions::class_of(owner).as_deref()) {
            (Form::Name(alias), _) if let Some(side) = self.side_named(alias) => {
                Ok(self.field_of(side, self.sides[side].schema.index_of(name).at(node.at)?))
            }
            _ if let Some(field) = self.tag_member(name, node)? => Ok(field),
            (_, Some(class)) if let Some(constant) = super::functions::class_constant(class, name) => Ok(constant),
            (Form::Call { .. } | Form::Method(_), _) => self.field_of_chosen_event(owner, name, node.at),
            (Form::Name(alias), _) if !self.has_field(alias) => {
                let tags = self
                    .sides
                    .iter()
                    .flat_map(|side| side.schema.names())
                    .filter_map(|name| Some(name.split_once('.')?.0));
                let mut known: Vec<&str> =
                    self.sides.iter().map(|side| &*side.name).filter(|name| !name.is_empty()).chain(tags).collect();
                known.dedup();
                Err(Error::unknown("stream or tag", alias, known)).at(owner.at)
            }
            _ => Err(unsupported(node.at, "nested properties")),
        }
    }

    fn operator(&self, form: &Form, mut args: Vec<Expr>) -> Result<Expr> {
        let mut first = || args.remove(0);
        match form {
            Form::Literal(literal) => Ok(literal.clone()),
            Form::Index => first().index(first()),
            Form::Negate => first().negated(),
            Form::Not => first().inverted(),
            Form::And => Expr::and(args),
            Form::Or => Expr::or(args),
            Form::Arithmetic(arithmetic) => as_number(first())?.arithmetic(*arithmetic, as_number(first())?),
            Form::Concatenate => self.concatenate(args),
            Form::Compare(comparison) => compare(&args[0], *comparison, &args[1]),
            Form::Is => is_same(&args[0], &args[1]),
            Form::In => is_in(&args[0], &args[1..]),
            Form::Quantified { comparison, is_all } => self.quantified(&args[0], *comparison, *is_all, &args[1..]),
            Form::Range { includes, is_negated } => in_range(&args, *includes, *is_negated),
            Form::Like | Form::Regexp => {
                args[0] = args[0].clone().convert(&Type::Text, Conversion::Java)?;
                args.extend((*form == Form::Like && args.len() == 2).then(|| "\\".into()));
                self.registry.call(if *form == Form::Like { "like" } else { "matches" }, args)
            }
            Form::Case { has_subject } => case(args, *has_subject),
            Form::Cast(ty) => first().convert(ty, Conversion::Java),
            Form::Array => Expr::array(args),
            Form::Period(units) => {
                let seconds =
                    |(count, unit): (Expr, &i64)| count.arithmetic(Arithmetic::Multiply, (*unit as f64).into());
                let micros = args
                    .into_iter()
                    .zip(units)
                    .map(seconds)
                    .try_fold(Expr::from(0.0), |sum, part| sum.arithmetic(Arithmetic::Add, part?))?;
                micros.arithmetic(Arithmetic::Divide, text::SECOND.into())
            }
            _ => unreachable!("{form:?} is lowered before its arguments"),
        }
    }

    /// By halves, so that a long chain is not a deep one.
    fn concatenate(&self, mut parts: Vec<Expr>) -> Result<Expr> {
        if let Some(other) = parts.iter().find(|part| !part.ty.widens_to(&Type::Text)) {
            bail!("`||` joins strings, but one part is of type {}; write cast(..., string)", other.ty);
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let second_half = parts.split_off(parts.len() / 2);
        self.registry.call("concat", vec![self.concatenate(parts)?, self.concatenate(second_half)?])
    }

    fn quantified(&self, value: &Expr, comparison: Comparison, is_all: bool, items: &[Expr]) -> Result<Expr> {
        let test = |item: &Expr| {
            if item.ty.element().is_none() {
                return compare(value, comparison, item);
            }
            let any =
                value.clone().compare_any(if is_all { opposite(comparison) } else { comparison }, item.clone())?;
            let answer = if is_all { any.inverted()? } else { any };
            if items.len() > 1 {
                return Ok(answer);
            }
            let is_empty = self.registry.call("size", vec![item.clone()])?.compare(Comparison::Equal, 0.into())?;
            Expr::case(vec![(is_empty, Expr::null())], answer)
        };
        let tests = items.iter().map(test).collect::<Result<Vec<_>>>()?;
        if is_all { Expr::and(tests) } else { Expr::or(tests) }
    }
}
