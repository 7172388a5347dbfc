//! Functions of text. Positions and lengths count characters.

use std::cell::RefCell;

use regex::{Regex, RegexBuilder};

use super::function::{Body, Function, Outcome};
use crate::Type::{self, Bool, Int, Long, Text};
use crate::data::array;
use crate::{Fault, Value, text};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Syntax {
    /// A regular expression, found anywhere.
    Search,
    /// One that must match the whole text.
    Whole,
    /// `%` and `_`, with an escape character.
    Like(Option<char>),
    /// `*` and `?`.
    Wildcards,
}

fn wildcards_to_regex(pattern: &str, many: char, one: char, escape: Option<char>) -> String {
    let (mut regex, mut chars) = (String::from("(?s)^"), pattern.chars());
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => regex += &regex::escape(&chars.next().unwrap_or(c).to_string()),
            _ if c == many => regex += ".*",
            _ if c == one => regex += ".",
            _ => regex += &regex::escape(&c.to_string()),
        }
    }
    regex + "$"
}

fn compile(syntax: Syntax, pattern: &str) -> Result<Regex, Fault> {
    let build = |source: &str| {
        RegexBuilder::new(source).build().map_err(|error| {
            let reason = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            Fault::new(
                "bad pattern",
                format_args!("{} is not a regular expression: {reason}", text::excerpt(pattern.as_bytes())),
            )
        })
    };
    match syntax {
        Syntax::Search => build(pattern),
        // Alone first, so that unbalanced brackets cannot pair up with those around it.
        Syntax::Whole => build(pattern).and_then(|_| build(&format!("^(?:{pattern})$"))),
        Syntax::Like(escape) => build(&wildcards_to_regex(pattern, '%', '_', escape)),
        Syntax::Wildcards => build(&wildcards_to_regex(pattern, '*', '?', None)),
    }
}

fn with_regex(syntax: Syntax, pattern: &Value, apply: impl FnOnce(&Regex) -> Value<'static>) -> Outcome {
    const CACHED: usize = 1024;
    type Readings = Vec<(Syntax, Regex)>;
    thread_local! {
        static COMPILED: RefCell<hashbrown::HashMap<Vec<u8>, Readings>> = RefCell::default();
    }
    COMPILED.with_borrow_mut(|compiled| {
        if let Some((_, regex)) =
            compiled.get(pattern.bytes()).and_then(|forms| forms.iter().find(|(known, _)| *known == syntax))
        {
            return Ok(apply(regex));
        }
        if compiled.len() >= CACHED {
            compiled.clear();
        }
        let regex = compile(syntax, pattern.text())?;
        Ok(apply(&compiled.entry_ref(pattern.bytes()).or_default().push_mut((syntax, regex)).1))
    })
}

fn matches(syntax: Syntax, args: &[Value]) -> Outcome {
    with_regex(syntax, &args[1], |regex| regex.is_match(args[0].text()).into())
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Up to `count` characters, after `skipped` of them.
fn part(text: &Value, skipped: i64, count: i64) -> Outcome {
    Ok(text.text().chars().skip(skipped.max(0) as usize).take(count.max(0) as usize).collect::<String>().into())
}

fn substring(text: &Value, start: i64, end: i64) -> Outcome {
    if start < 0 || start > end || end > length(text.text()) {
        return Err(Fault::new(
            "out of range",
            format_args!("{} has no characters {start} to {end}", text::excerpt(text.bytes())),
        ));
    }
    part(text, start, end - start)
}

/// The position, from 0, of a byte offset; -1 for none.
fn position(text: &Value, offset: Option<usize>) -> i64 {
    offset.map_or(-1, |offset| length(&text.text()[..offset]))
}

/// As in Java, empty parts at the end are dropped.
fn split(text: &str, regex: &Regex) -> Value<'static> {
    let mut parts: Vec<&str> = regex.split(text).collect();
    if regex.find(text).is_some_and(|found| found.end() == 0) {
        parts.remove(0);
    }
    while !text.is_empty() && parts.pop_if(|part| part.is_empty()).is_some() {}
    array::encode(&Text, parts.into_iter().map(Value::from))
}

/// Java ends a group's number at the last digit, where the `regex` crate would read on into letters.
fn replace(args: &[Value], limit: usize) -> Outcome {
    let (mut replacement, mut chars) = (String::new(), args[2].text().chars().peekable());
    while let Some(c) = chars.next() {
        match (c, chars.peek()) {
            ('\\', Some('$')) => replacement.extend([chars.next().unwrap_or(c); 2]),
            ('\\', Some(_)) => replacement.extend(chars.next()),
            ('$', Some('0'..='9')) => replacement += &format!("${{{}}}", chars.next().unwrap_or(c)),
            _ => replacement.push(c),
        }
    }
    with_regex(Syntax::Search, &args[1], |regex| {
        regex.replacen(args[0].text(), limit, &replacement).into_owned().into()
    })
}

/// One group of each match. A group that took no part is left out.
fn find_all(args: &[Value]) -> Outcome {
    let group = usize::try_from(args[2].word()).unwrap_or(usize::MAX);
    let found = with_regex(Syntax::Search, &args[1], |regex| {
        let groups = regex.captures_iter(args[0].text()).filter_map(|groups| Some(groups.get(group)?.as_str().into()));
        (group < regex.captures_len()).then(|| array::encode(&Text, groups)).into()
    })?;
    let lacking = || {
        Fault::new("bad pattern", format_args!("{} has no group {}", text::excerpt(args[1].bytes()), args[2].word()))
    };
    if found.is_null() { Err(lacking()) } else { Ok(found) }
}

pub(super) fn functions() -> Vec<Function> {
    let (new, patterned) = (Function::new, Function::patterned);
    vec![
        new("length", &[Text], Int, |args| Ok(length(args[0].text()).into())),
        new("toUpperCase", &[Text], Text, |args| Ok(args[0].text().to_uppercase().into())),
        new("toLowerCase", &[Text], Text, |args| Ok(args[0].text().to_lowercase().into())),
        new("trim", &[Text], Text, |args| Ok(args[0].text().trim_matches(|c| c <= ' ').to_owned().into())),
        new("strip", &[Text], Text, |args| Ok(args[0].text().trim().to_owned().into())),
        new("isEmpty", &[Text], Bool, |args| Ok(args[0].bytes().is_empty().into())),
        new("isBlank", &[Text], Bool, |args| Ok(args[0].text().trim().is_empty().into())),
        new("concat", &[Text, Text], Text, |args| Ok([args[0].bytes(), args[1].bytes()].concat().into())),
        new("startsWith", &[Text, Text], Bool, |args| Ok(args[0].bytes().starts_with(args[1].bytes()).into())),
        new("endsWith", &[Text, Text], Bool, |args| Ok(args[0].bytes().ends_with(args[1].bytes()).into())),
        new("contains", &[Text, Text], Bool, |args| {
            Ok(memchr::memmem::find(args[0].bytes(), args[1].bytes()).is_some().into())
        }),
        new("indexOf", &[Text, Text], Int, |args| Ok(position(&args[0], args[0].text().find(args[1].text())).into())),
        new("lastIndexOf", &[Text, Text], Int, |args| {
            Ok(position(&args[0], args[0].text().rfind(args[1].text())).into())
        }),
        new("compareTo", &[Text, Text], Int, |args| {
            let (a, b) = (args[0].text(), args[1].text());
            let difference = a
                .encode_utf16()
                .zip(b.encode_utf16())
                .map(|(a, b)| i64::from(a) - i64::from(b))
                .find(|&step| step != 0);
            Ok(difference.unwrap_or_else(|| length(a) - length(b)).into())
        }),
        Function {
            body: Body::Lenient(|args| {
                let is_same = !args[1].is_null() && args[0].text().to_lowercase() == args[1].text().to_lowercase();
                Ok((!args[0].is_null()).then_some(is_same).into())
            }),
            ..new("equalsIgnoreCase", &[Text, Text], Bool, |_| Ok(Value::Null))
        },
        new("substring", &[Text, Long], Text, |args| substring(&args[0], args[1].word(), length(args[0].text()))),
        new("substring", &[Text, Long, Long], Text, |args| substring(&args[0], args[1].word(), args[2].word())),
        new("charAt", &[Text, Long], Text, |args| {
            substring(&args[0], args[1].word(), args[1].word().saturating_add(1))
        }),
        new("left", &[Text, Long], Text, |args| part(&args[0], 0, args[1].word())),
        new("right", &[Text, Long], Text, |args| {
            part(&args[0], length(args[0].text()).saturating_sub(args[1].word()), i64::MAX)
        }),
        new("mid", &[Text, Long], Text, |args| part(&args[0], args[1].word().saturating_sub(1), i64::MAX)),
        new("mid", &[Text, Long, Long], Text, |args| part(&args[0], args[1].word().saturating_sub(1), args[2].word())),
        new("replace", &[Text, Text, Text], Text, |args| {
            Ok(args[0].text().replace(args[1].text(), args[2].text()).into())
        }),
        patterned("replaceAll", &[Text, Text, Text], Text, |args| replace(args, 0)),
        patterned("replaceFirst", &[Text, Text, Text], Text, |args| replace(args, 1)),
        patterned("matches", &[Text, Text], Bool, |args| matches(Syntax::Whole, args)),
        patterned("finds", &[Text, Text], Bool, |args| matches(Syntax::Search, args)),
        patterned("match_string", &[Text, Text], Bool, |args| matches(Syntax::Wildcards, args)),
        patterned("like", &[Text, Text, Text], Bool, |args| matches(Syntax::Like(args[2].text().chars().next()), args)),
        patterned("findAll", &[Text, Text, Long], Type::array_of(Text), find_all),
        patterned("split", &[Text, Text], Type::array_of(Text), |args| {
            with_regex(Syntax::Search, &args[1], |regex| split(args[0].text(), regex))
        }),
    ]
}
