//! Functions that take text apart, or turn values into text and back.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::function::{Function, Outcome};
use crate::Type::{self, Blob, Double, Long, Text, Timestamp};
use crate::data::array;
use crate::text::{self, Spelling};
use crate::{Fault, Value};

fn texts<'a>(items: impl IntoIterator<Item = &'a str>) -> Value<'static> {
    array::encode(&Text, items.into_iter().map(Value::from))
}

/// Items are trimmed. Blanks that part them count as one.
fn items<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    let is_blank = separator.trim().is_empty();
    let parts = text.split(if separator.is_empty() { " " } else { separator }).map(str::trim);
    parts.filter(move |item| !item.is_empty() || !is_blank && !text.is_empty())
}

/// The values under a key in text such as `a=1;b=2`.
fn values_of(args: &[Value]) -> Outcome {
    let pairs = items(args[0].text(), args[1].text()).filter_map(|pair| pair.split_once(args[2].text()));
    Ok(texts(pairs.filter(|(key, _)| key.trim() == args[3].text()).map(|(_, value)| value.trim())))
}

/// A character beyond the end of the replacements becomes the last of them, or goes if there are none.
fn translate(args: &[Value]) -> Outcome {
    let (from, to) = (args[1].text(), args[2].text());
    let translated = |c: char| match from.chars().position(|other| other == c) {
        Some(place) => to.chars().nth(place).or(to.chars().next_back()),
        None => Some(c),
    };
    Ok(args[0].text().chars().filter_map(translated).collect::<String>().into())
}

/// Drops a fraction, and keeps every digit of a long integer.
fn whole(args: &[Value]) -> Outcome {
    let parsed = |ty: &Type| text::parse(args[0].bytes(), ty, &Spelling::default()).map(Value::into_owned);
    parsed(&Long).or_else(|fault| match parsed(&Double) {
        Ok(number) if number.double().abs() < 2_f64.powi(53) => Ok((number.double() as i64).into()),
        Ok(_) => Err(fault),
        Err(_) => parsed(&Type::Bool).map_err(|_| fault),
    })
}

/// A format with no date gives a time on the first day of 1970.
fn parse_time(args: &[Value]) -> Outcome {
    let (text, format) = (args[0].text().trim(), args[1].text());
    text::check_date_format(format).map_err(|error| Fault::new("bad format", error))?;
    let parsed = |text: &str, format: &str| {
        let spelling = Spelling { date_format: Some(format.into()), ..Spelling::default() };
        text::parse(text.as_bytes(), &Timestamp, &spelling).map(Value::into_owned)
    };
    parsed(text, format)
        .or_else(|fault| parsed(&format!("1970-01-01 {text}"), &format!("%Y-%m-%d {format}")).map_err(|_| fault))
}

fn url_decode(args: &[Value]) -> Outcome {
    let pair = format!("={}", args[0].text().replace('&', "%26"));
    Ok(form_urlencoded::parse(pair.as_bytes()).next().map(|(_, value)| value.into_owned()).into())
}

fn numbers(args: &[Value]) -> Outcome {
    let spelling = Spelling::default();
    let parsed = array::items(&Text, args[0].bytes())
        .map(|item| text::parse(item.bytes(), &Double, &spelling).map(Value::into_owned));
    Ok(array::encode(&Double, parsed.collect::<Result<Vec<_>, _>>()?))
}

fn joined(args: &[Value]) -> Outcome {
    let items: Vec<Value> = array::items(&Text, args[0].bytes()).filter(|item| !item.is_null()).collect();
    Ok(items.iter().map(Value::text).collect::<Vec<_>>().join(args[1].text()).into())
}

pub(super) fn functions() -> Vec<Function> {
    let (new, list) = (Function::new, Type::array_of(Text));
    vec![
        new("splitList", &[Text, Text], list.clone(), |args| Ok(texts(items(args[0].text(), args[1].text())))),
        new("joinList", &[list.clone(), Text], Text, joined),
        new("mapValues", &[Text, Text, Text, Text], list.clone(), values_of),
        new("parseNumbers", &[list], Type::array_of(Double), numbers),
        new("parseWhole", &[Text], Long, whole),
        Function::patterned("strptime", &[Text, Text], Timestamp, parse_time),
        new("translate", &[Text, Text, Text], Text, translate),
        new("normalizeSpace", &[Text], Text, |args| {
            Ok(args[0].text().split_whitespace().collect::<Vec<_>>().join(" ").into())
        }),
        new("substringBefore", &[Text, Text], Text, |args| {
            Ok(args[0].text().split_once(args[1].text()).map_or("", |(before, _)| before).to_owned().into())
        }),
        new("substringAfter", &[Text, Text], Text, |args| {
            Ok(args[0].text().split_once(args[1].text()).map_or("", |(_, after)| after).to_owned().into())
        }),
        new("toFixed", &[Double, Long], Text, |args| {
            Ok(format!("{:.*}", args[1].word().clamp(0, 20) as usize, args[0].double()).into())
        }),
        new("base64Encode", &[Blob], Text, |args| Ok(BASE64_STANDARD.encode(args[0].bytes()).into())),
        new("base64Encode", &[Text], Text, |args| Ok(BASE64_STANDARD.encode(args[0].bytes()).into())),
        new("base64Decode", &[Text], Blob, |args| {
            text::parse(args[0].bytes(), &Blob, &Spelling::default()).map(Value::into_owned)
        }),
        new("urlEncode", &[Text], Text, |args| {
            Ok(form_urlencoded::byte_serialize(args[0].bytes()).collect::<String>().replace('+', "%20").into())
        }),
        new("urlDecode", &[Text], Text, url_decode),
    ]
}
