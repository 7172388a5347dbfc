//! The function language has no declared types, so each use converts its arguments.

use millrace_core::expr::Comparison;
use millrace_core::{Expr, Registry, Result, Type};

use crate::esp::eel;

/// All the matches of a path, say. No field of ESP has this type.
pub fn is_several(expr: &Expr) -> bool {
    expr.ty.element() == Some(&Type::Text)
}

/// The first of several values.
pub fn one(expr: Expr) -> Result<Expr> {
    if is_several(&expr) { expr.index(0.into()) } else { Ok(expr) }
}

/// A time is its number, as in ESP.
pub fn text(expr: Expr) -> Result<Expr> {
    eel::number(one(expr)?)?.to(&Type::Text)
}

pub fn text_or_empty(expr: Expr) -> Result<Expr> {
    Expr::coalesce(vec![text(expr)?, "".into()])
}

pub fn number(expr: Expr) -> Result<Expr> {
    match one(expr)? {
        expr if expr.ty == Type::Text => expr.to(&Type::Double),
        expr if matches!(expr.ty, Type::Int | Type::Null) => expr.to(&Type::Long),
        expr => eel::number(expr),
    }
}

pub fn double(expr: Expr) -> Result<Expr> {
    number(expr)?.to(&Type::Double)
}

pub fn whole(expr: Expr, registry: &Registry) -> Result<Expr> {
    match one(expr)? {
        expr if expr.ty == Type::Text => registry.call("parseWhole", vec![expr]),
        expr => expr.to(&Type::Long),
    }
}

/// Null, zero, and text that is empty, `0` or `false` are false.
pub fn truth(expr: Expr, registry: &Registry) -> Result<Expr> {
    match one(expr)? {
        expr if expr.ty == Type::Text => {
            let falsehoods = Expr::array(["", "0", "0.0", "false"].map(Expr::from).into())?;
            registry.call("toLowerCase", vec![expr])?.compare_any(Comparison::Equal, falsehoods)?.inverted()?
        }
        expr => eel::truth(eel::number(expr)?)?,
    }
    .is_true()
}

/// Of one type, which is text only if nothing else serves.
pub fn alike(exprs: Vec<Expr>) -> Result<Vec<Expr>> {
    let exprs: Vec<Expr> = exprs.into_iter().map(one).collect::<Result<_>>()?;
    if Expr::common_type(&exprs).is_ok() {
        return Ok(exprs);
    }
    let convert = if exprs.iter().all(|expr| expr.ty.is_word()) { number } else { text };
    exprs.into_iter().map(convert).collect()
}

/// As numbers if either is one, and for order also if both are text that spells one. Other text equals no number.
pub fn compare(left: Expr, comparison: Comparison, right: Expr, registry: &Registry) -> Result<Expr> {
    const NUMBER: &str = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*";
    let (left, right, is_of_order) = (one(left)?, one(right)?, comparison != Comparison::Equal);
    let if_number = |expr: Expr| match expr.ty {
        Type::Text => Expr::case(
            vec![(registry.call("matches", vec![expr.clone(), NUMBER.into()])?, number(expr)?)],
            Expr::null(),
        ),
        _ => number(expr),
    };
    match (&left.ty, &right.ty) {
        (Type::Text, Type::Text) if is_of_order => {
            let as_numbers = if_number(left.clone())?.compare(comparison, if_number(right.clone())?)?;
            Expr::coalesce(vec![as_numbers, left.compare(comparison, right)?])?
        }
        (a, b) if a.common(b).is_some() => left.compare(comparison, right)?,
        (Type::Text, Type::Bool) | (Type::Bool, Type::Text) => {
            truth(left, registry)?.compare(comparison, truth(right, registry)?)?
        }
        _ if is_of_order => number(left)?.compare(comparison, number(right)?)?,
        _ => if_number(left)?.compare(comparison, if_number(right)?)?,
    }
    .is_true()
}

/// For a field of type `ty`.
pub fn converted(expr: Expr, ty: &Type, registry: &Registry) -> Result<Expr> {
    match one(expr)? {
        expr if expr.ty == *ty => Ok(expr),
        expr if expr.ty == Type::Text && ty.is_integer() => whole(expr, registry)?.to(ty),
        expr if *ty == Type::Text => text(expr),
        expr => eel::converted(expr, ty),
    }
}
