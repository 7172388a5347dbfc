//! Functions of numbers, times and arrays.

use chrono::{DateTime, Datelike, Timelike};

use super::function::{Body, Function, Outcome};
use crate::Type::{self, Double, Int, Long, Money, Text, Timestamp};
use crate::data::array;
use crate::expr::Arithmetic;
use crate::{Fault, Value, text};

type OfDouble = fn(f64) -> f64;

const OF_DOUBLE: [(&str, OfDouble); 22] = [
    ("ceil", f64::ceil),
    ("floor", f64::floor),
    ("rint", f64::round_ties_even),
    ("sqrt", f64::sqrt),
    ("cbrt", f64::cbrt),
    ("exp", f64::exp),
    ("expm1", f64::exp_m1),
    ("log", f64::ln),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan", f64::atan),
    ("sinh", f64::sinh),
    ("cosh", f64::cosh),
    ("tanh", f64::tanh),
    ("toRadians", f64::to_radians),
    ("toDegrees", f64::to_degrees),
    ("signum", |x| if x == 0.0 { x } else { x.signum() }),
];

fn of_double(name: &'static str, body: fn(f64) -> f64) -> Function {
    Function { name, parameters: vec![Double], returns: Double, body: Body::OfDouble(body), has_pattern: false }
}

fn magnitude(value: i64, ty: &Type) -> Outcome {
    Ok(Arithmetic::Multiply.on_integers(value, value.signum(), ty)?.into())
}

/// The quotient, rounded down, and the remainder that goes with it.
fn floor_division(args: &[Value], ty: &Type) -> Result<(i64, i64), Fault> {
    let (a, b) = (args[0].word(), args[1].word());
    let (quotient, remainder) = (Arithmetic::Divide.on_integers(a, b, ty)?, a.wrapping_rem(b));
    Ok(if remainder != 0 && (remainder < 0) != (b < 0) { (quotient - 1, remainder + b) } else { (quotient, remainder) })
}

/// Java's: halves go up.
fn round_half_up(value: f64) -> i64 {
    (value.floor() + f64::from(value - value.floor() >= 0.5)) as i64
}

fn round_to_digits(value: f64, digits: i64) -> f64 {
    let scale = 10_f64.powi(digits.clamp(-300, 300) as i32);
    if (value * scale).is_finite() { (value * scale).round() / scale } else { value }
}

/// NaN wins, as in Java.
fn extreme_double(args: &[Value], pick: fn(f64, f64) -> f64) -> Outcome {
    let (a, b) = (args[0].double(), args[1].double());
    Ok(if a.is_nan() || b.is_nan() { f64::NAN } else { pick(a, b) }.into())
}

fn part_of_time(args: &[Value], part: fn(DateTime<chrono::Utc>) -> i64) -> Outcome {
    Ok(DateTime::from_timestamp_micros(args[0].word()).map(part).into())
}

fn format_time(args: &[Value]) -> Outcome {
    text::check_date_format(args[1].text()).map_err(|error| Fault::new("bad format", error))?;
    let mut out = Vec::new();
    text::write_formatted_time(args[0].word(), args[1].text(), &mut out);
    Ok(out.into())
}

/// `element` need only be stored as the array's items are.
fn take(args: &[Value], element: &Type) -> Outcome {
    Ok(array::encode(element, array::items(element, args[0].bytes()).take(args[1].word().try_into().unwrap_or(0))))
}

pub(super) fn functions() -> Vec<Function> {
    let new = Function::new;
    let mut functions = vec![
        new("abs", &[Int], Int, |args| magnitude(args[0].word(), &Int)),
        new("abs", &[Long], Long, |args| magnitude(args[0].word(), &Long)),
        new("abs", &[Money], Money, |args| magnitude(args[0].word(), &Money)),
        of_double("abs", f64::abs),
        new("round", &[Long], Long, |args| Ok(args[0].word().into())),
        new("round", &[Double], Long, |args| Ok(round_half_up(args[0].double()).into())),
        new("round", &[Double, Long], Double, |args| Ok(round_to_digits(args[0].double(), args[1].word()).into())),
        new("pow", &[Double, Double], Double, |args| Ok(args[0].double().powf(args[1].double()).into())),
        new("atan2", &[Double, Double], Double, |args| Ok(args[0].double().atan2(args[1].double()).into())),
        new("hypot", &[Double, Double], Double, |args| Ok(args[0].double().hypot(args[1].double()).into())),
        new("floorDiv", &[Int, Int], Int, |args| Ok(floor_division(args, &Int)?.0.into())),
        new("floorDiv", &[Long, Long], Long, |args| Ok(floor_division(args, &Long)?.0.into())),
        new("floorMod", &[Int, Int], Int, |args| Ok(floor_division(args, &Long)?.1.into())),
        new("floorMod", &[Long, Long], Long, |args| Ok(floor_division(args, &Long)?.1.into())),
        new("isNaN", &[Double], Type::Bool, |args| Ok(args[0].double().is_nan().into())),
        new("isInfinite", &[Double], Type::Bool, |args| Ok(args[0].double().is_infinite().into())),
        new("year", &[Timestamp], Int, |args| part_of_time(args, |time| time.year().into())),
        new("month", &[Timestamp], Int, |args| part_of_time(args, |time| time.month().into())),
        new("day", &[Timestamp], Int, |args| part_of_time(args, |time| time.day().into())),
        new("hour", &[Timestamp], Int, |args| part_of_time(args, |time| time.hour().into())),
        new("minute", &[Timestamp], Int, |args| part_of_time(args, |time| time.minute().into())),
        new("second", &[Timestamp], Int, |args| part_of_time(args, |time| time.second().into())),
        Function { has_pattern: true, ..new("strftime", &[Timestamp, Text], Text, format_time) },
    ];
    functions.extend(OF_DOUBLE.map(|(name, body)| of_double(name, body)));
    for ty in [Int, Long, Money, Timestamp] {
        functions.push(new("least", &[ty.clone(), ty.clone()], ty.clone(), |args| {
            Ok(args[0].word().min(args[1].word()).into())
        }));
        functions
            .push(new("greatest", &[ty.clone(), ty.clone()], ty, |args| Ok(args[0].word().max(args[1].word()).into())));
    }
    functions.push(new("least", &[Double, Double], Double, |args| extreme_double(args, f64::min)));
    functions.push(new("greatest", &[Double, Double], Double, |args| extreme_double(args, f64::max)));
    for ty in [Type::Bool, Int, Long] {
        let both = [ty.clone(), ty.clone()];
        functions.push(new("bitAnd", &both, ty.clone(), |args| Ok((args[0].word() & args[1].word()).into())));
        functions.push(new("bitOr", &both, ty.clone(), |args| Ok((args[0].word() | args[1].word()).into())));
        functions.push(new("bitXor", &both, ty, |args| Ok((args[0].word() ^ args[1].word()).into())));
    }
    for array in [Type::Bool, Int, Long, Double, Timestamp].map(Type::array_of) {
        functions.push(new("size", std::slice::from_ref(&array), Int, |args| {
            Ok((array::words_and_flags(args[0].bytes()).0.len() as i64).into())
        }));
        functions.push(new("take", &[array.clone(), Long], array, |args| take(args, &Long)));
    }
    let (doubles, lists) = (Type::array_of(Double), Type::array_of(Type::array_of(Double)));
    functions.extend(
        [Type::array_of(Text), lists.clone()]
            .map(|array| new("take", &[array.clone(), Long], array, |args| take(args, &Text))),
    );
    functions.push(new("scaled", &[doubles.clone(), Double], doubles.clone(), |args| {
        let scaled = |item: Value| (!item.is_null()).then(|| item.double() * args[1].double()).into();
        Ok(array::encode(&Double, array::items(&Double, args[0].bytes()).map(scaled)))
    }));
    functions.push(new("flatten", std::slice::from_ref(&lists), doubles, |args| {
        let lists: Vec<Value> = array::items(&Text, args[0].bytes()).collect();
        Ok(array::encode(&Double, lists.iter().flat_map(|list| array::items(&Double, list.bytes()))))
    }));
    functions.push(new("sizes", &[lists], Type::array_of(Int), |args| {
        let size = |list: Value| (array::words_and_flags(list.bytes()).0.len() as i64).into();
        Ok(array::encode(&Int, array::items(&Text, args[0].bytes()).map(size)))
    }));
    functions.push(new("size", &[Type::array_of(Text)], Int, |args| {
        Ok((array::items(&Text, args[0].bytes()).count() as i64).into())
    }));
    functions
}
