use millrace_kernels::map;

use crate::data::{MONEY_SCALE, array};
use crate::text::{self, MAX_TIME, SECOND, Spelling};
use crate::{Column, Failures, Fault, Type, Value};

/// As a number, a date is seconds since 1970, and a timestamp is microseconds unless this says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// Drops a fraction, and fails out of range.
    Checked,
    /// Narrows and spells doubles as Java does. A timestamp is milliseconds.
    Java,
    /// For input: fails on a fraction too. A timestamp counts units of this many microseconds.
    Exact { stamp_unit: i64 },
}

impl Conversion {
    pub fn exists(from: &Type, to: &Type) -> bool {
        match (from, to) {
            (Type::Null, _) | (_, Type::Text) => true,
            (Type::Array(from), Type::Array(to)) => Self::exists(from, to),
            (_, Type::Null) | (Type::Array(_), _) => false,
            (Type::Text, _) => true,
            (Type::Bool, other) | (other, Type::Bool) if other.is_time() => false,
            _ => from == to || from.is_word() && to.is_word(),
        }
    }

    fn stamp_unit(self) -> i64 {
        match self {
            Self::Checked => 1,
            Self::Java => text::MILLISECOND,
            Self::Exact { stamp_unit } => stamp_unit,
        }
    }

    /// How many of the units that `ty` is held in make the number one.
    fn scale(self, ty: &Type) -> i64 {
        match ty {
            Type::Money => MONEY_SCALE,
            Type::Date => SECOND,
            Type::Timestamp => self.stamp_unit(),
            _ => 1,
        }
    }
}

pub(super) fn convert(value: &Value, from: &Type, to: &Type, conversion: Conversion) -> Result<Value<'static>, Fault> {
    Ok(match (from, to) {
        _ if value.is_null() || from == to => value.clone().into_owned(),
        (Type::Double, Type::Text) if conversion == Conversion::Java => text::java_double(value.double()).into(),
        (Type::Blob, Type::Text) => text::parse(value.bytes(), to, &Spelling::default())?.into_owned(),
        (Type::Text, Type::Blob) => value.clone().into_owned(),
        (_, Type::Text) => text::to_string(value, from).into(),
        (Type::Text, _) => {
            text::parse(value.bytes(), to, &Spelling { stamp_unit: conversion.stamp_unit(), ..Spelling::default() })?
                .into_owned()
        }
        (Type::Array(from), Type::Array(to)) => {
            let items = array::items(from, value.bytes()).map(|item| convert(&item, from, to, conversion));
            array::encode(to, items.collect::<Result<Vec<_>, _>>()?)
        }
        (Type::Double, Type::Bool) => (value.double() != 0.0).into(),
        (_, Type::Bool) => (value.word() != 0).into(),
        (_, Type::Double) => (value.word() as f64 / conversion.scale(from) as f64).into(),
        _ => {
            let misfit =
                || Fault::new("overflow", format_args!("{} does not fit in {to}", text::to_string(value, from)));
            let word = to_word(value, from, to, conversion).ok_or_else(misfit)?;
            if *to == Type::Date { word.div_euclid(SECOND) * SECOND } else { word }.into()
        }
    })
}

fn to_word(value: &Value, from: &Type, to: &Type, conversion: Conversion) -> Option<i64> {
    let is_java = conversion == Conversion::Java;
    let is_exact = matches!(conversion, Conversion::Exact { .. });
    let (from_scale, to_scale) = (i128::from(conversion.scale(from)), conversion.scale(to));
    let wide = match (from, value.double()) {
        (Type::Double, double) if is_java && *to == Type::Int => i128::from(double as i32),
        (Type::Double, double) if is_java && *to == Type::Long => i128::from(double as i64),
        (Type::Double, double) if double.is_nan() || is_exact && to.is_integer() && double.fract() != 0.0 => {
            return None;
        }
        (Type::Double, double) if to.is_integer() => double as i128,
        (Type::Double, double) => (double * to_scale as f64).round() as i128,
        _ if from.is_time() && to.is_time() => value.word().into(),
        (Type::Money, _) if is_exact && value.word() % MONEY_SCALE != 0 => return None,
        _ => i128::from(value.word()) * i128::from(to_scale) / from_scale,
    };
    match to {
        Type::Int if is_java => Some((wide as i32).into()),
        Type::Int => i32::try_from(wide).ok().map(i64::from),
        _ if to.is_time() => (wide.unsigned_abs() < MAX_TIME as u128).then_some(wide as i64),
        _ => i64::try_from(wide).ok(),
    }
}

/// A row that cannot be converted is null, and is added to `failures`.
pub fn convert_column(
    column: &Column,
    rows: usize,
    from: &Type,
    to: &Type,
    conversion: Conversion,
    failures: &mut Failures,
) -> Column {
    match (from, to) {
        _ if from == to => column.clone(),
        (Type::Null, _) => Column::Null,
        (Type::Bool, Type::Int) | (Type::Bool | Type::Int, Type::Long) | (Type::Date, Type::Timestamp) => {
            column.clone()
        }
        (Type::Int | Type::Long, Type::Double) => {
            Column::from_doubles(map::unary(&column.words(rows), |word| word as f64))
                .with_validity(column.validity(rows))
        }
        (Type::Timestamp, Type::Long) if conversion == Conversion::Checked => column.clone(),
        (Type::Timestamp, Type::Long) if conversion == Conversion::Java => {
            Column::from_words(map::unary(&column.words(rows), |micros| micros / text::MILLISECOND))
                .with_validity(column.validity(rows))
        }
        _ => {
            let converted = |row: usize| {
                convert(&column.value(row), from, to, conversion).unwrap_or_else(|fault| {
                    failures.push((row as u32, fault));
                    Value::Null
                })
            };
            Column::from_values(to, (0..rows).map(converted))
        }
    }
}
