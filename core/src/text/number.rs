use arrow_array::types::Decimal128Type;

use super::{Spelling, bad_value};
use crate::{Fault, Type, Value, data::MONEY_SCALE};

/// The plain spelling of an integer.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = if let [b'-', digits @ ..] = text { (-1, digits) } else { (1, text) };
    if !(1..=19).contains(&digits.len()) {
        return None;
    }
    let next = |value: u64, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0'));
    Some(sign * i64::try_from(digits.iter().try_fold(0, next)?).ok()?)
}

/// The plain spelling of a double.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    fast_float2::parse(text).ok()
}

pub(super) fn parse(text: &[u8], ty: &Type, spelling: &Spelling) -> Result<Value<'static>, Fault> {
    let plain = plain_spelling(text, ty, spelling)?;
    let double = parse_double(plain.as_bytes()).ok_or_else(|| bad_value(text, "is not a number"))?;
    let scaled = |digits: i8| arrow_cast::parse::parse_decimal::<Decimal128Type>(&plain, 38, digits).ok();
    let whole = match ty {
        Type::Double => return Ok(double.into()),
        Type::Money => scaled(MONEY_SCALE.ilog10() as i8),
        _ if double.fract() != 0.0 => return Err(bad_value(text, "is not a whole number")),
        _ => scaled(0),
    };
    let fits = |whole: &i64| *ty != Type::Int || i32::try_from(*whole).is_ok();
    let word = whole.and_then(|whole| i64::try_from(whole).ok()).filter(fits);
    word.map(Value::Word).ok_or_else(|| bad_value(text, format_args!("is out of range for {ty}")))
}

/// Takes out separators of thousands, and makes a decimal comma a point.
fn plain_spelling(text: &[u8], ty: &Type, spelling: &Spelling) -> Result<String, Fault> {
    let Spelling { decimal_comma, points_may_group, .. } = *spelling;
    let spelled = String::from_utf8_lossy(text).replace('\u{2212}', "-");
    let is_grouped = |whole: &str, separator: char| {
        let mut groups = whole.trim_start_matches(['-', '+']).split(separator);
        let leads = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
        whole.contains(separator)
            && leads
            && groups.all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let is_lone_group = |separator| spelled.matches(separator).count() == 1 && is_grouped(&spelled, separator);
    if is_lone_group('.') && (decimal_comma && ty.is_integer() || points_may_group)
        || is_lone_group(',') && decimal_comma == ty.is_integer()
    {
        return Err(bad_value(text, "is ambiguous: save numbers with a decimal point and no separator of thousands"));
    }
    if is_lone_group('.') || is_lone_group(',') && decimal_comma {
        return Ok(spelled.replace(',', "."));
    }
    for (point, separators) in [('.', ", '\u{a0}\u{202f}"), (',', ". \u{a0}\u{202f}")] {
        let whole = spelled.split(point).next().unwrap_or_default();
        if let Some(separator) = separators.chars().find(|&separator| is_grouped(whole, separator)) {
            return Ok(whole.replace(separator, "") + &spelled[whole.len()..].replace(point, "."));
        }
    }
    Ok(spelled.replace(',', "."))
}
