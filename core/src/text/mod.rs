//! Values to and from text.

pub mod json;
mod number;
mod template;
mod time;
mod write;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use number::{parse_double, parse_integer};
pub use template::{Piece, Template};
pub use time::{
    DAY, MAX_TIME, MILLISECOND, SECOND, check_date_format, describe_duration, parse_duration, parse_lateness,
    parse_plain_time, unit_micros, write_formatted_time,
};
pub use write::{java_double, to_string, write, write_finite};

use crate::{Column, Failures, Fault, Type, Value, data::array};

/// For words in pictures, since a gateway may have no fonts.
pub static FONT: &[u8] = epaint_default_fonts::UBUNTU_LIGHT;

/// How a file spells values where there is more than one way.
#[derive(Clone, Debug)]
pub struct Spelling {
    /// A `strptime` format. Without one, dates that can mean only one thing are recognised.
    pub date_format: Option<String>,
    /// The microseconds in one unit of a timestamp that is written as a number.
    pub stamp_unit: i64,
    /// Whether `1,234` is a little over one.
    pub decimal_comma: bool,
    /// Whether a double such as `1.234` could be over a thousand.
    pub points_may_group: bool,
}

impl Default for Spelling {
    fn default() -> Self {
        Self { date_format: None, stamp_unit: MILLISECOND, decimal_comma: false, points_may_group: false }
    }
}

/// The start of a user's text, safe to show on a terminal.
pub fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    let escaped: String =
        shown.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect();
    format!("`{escaped}{}`", if text.len() > SHOWN { "..." } else { "" })
}

#[cold]
fn bad_value(text: &[u8], problem: impl std::fmt::Display) -> Fault {
    Fault::new("bad value", format_args!("{} {problem}", excerpt(text)))
}

/// Text is taken as it is. For any other type blanks are ignored, and nothing or `null` is null.
pub fn parse<'a>(text: &'a [u8], ty: &Type, spelling: &Spelling) -> Result<Value<'a>, Fault> {
    if *ty == Type::Text {
        return std::str::from_utf8(text).map(Value::from).map_err(|_| Fault::new("not UTF-8", excerpt(text)));
    }
    let text = text.trim_ascii();
    let is_any = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    Ok(match ty {
        _ if is_any(&["", "null"]) => Value::Null,
        Type::Null | Type::Text => Value::Null,
        Type::Bool if is_any(&["true", "1", "yes", "t", "y"]) => true.into(),
        Type::Bool if is_any(&["false", "0", "no", "f", "n"]) => false.into(),
        Type::Bool => return Err(bad_value(text, "is not true or false")),
        Type::Int | Type::Long | Type::Double | Type::Money => number::parse(text, ty, spelling)?,
        Type::Date => (time::parse(text, SECOND, spelling)?.div_euclid(SECOND) * SECOND).into(),
        Type::Timestamp => time::parse(text, spelling.stamp_unit, spelling)?.into(),
        Type::Blob => BASE64_STANDARD.decode(text).map_err(|_| bad_value(text, "is not base64"))?.into(),
        Type::Array(element) => {
            let Some(inner) = text.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]")) else {
                return Err(bad_value(text, "is not an array such as [1;2;3]"));
            };
            let items = split_items(inner, element).into_iter().map(|item| match item.trim_ascii() {
                [] => Ok(Value::Null),
                quoted @ [b'"', .., b'"'] => Ok(parse(&unquoted(quoted), element, spelling)?.into_owned()),
                plain => parse(plain, element, spelling),
            });
            array::encode(element, items.collect::<Result<Vec<_>, _>>()?)
        }
    })
}

/// A row that cannot be parsed is null, and is added to `failures`.
pub fn parse_column(texts: &Column, rows: usize, ty: &Type, spelling: &Spelling, failures: &mut Failures) -> Column {
    let parsed = |row: usize| match texts.value(row) {
        Value::Null => Value::Null,
        text => parse(text.bytes(), ty, spelling).map(Value::into_owned).unwrap_or_else(|fault| {
            failures.push((row as u32, fault));
            Value::Null
        }),
    };
    Column::from_values(ty, (0..rows).map(parsed))
}

/// Items are separated by semicolons; numbers may have commas between them instead, as in JSON.
fn split_items<'a>(inner: &'a [u8], element: &Type) -> Vec<&'a [u8]> {
    if inner.trim_ascii().is_empty() {
        return Vec::new();
    }
    let separator = if element.is_number() && !inner.contains(&b';') { b',' } else { b';' };
    let (mut is_quoted, mut depth) = (false, 0_usize);
    let ends_item = |&byte: &u8| {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'[' if !is_quoted => depth += 1,
            b']' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        byte == separator && !is_quoted && depth == 0
    };
    inner.split(ends_item).collect()
}

fn unquoted(quoted: &[u8]) -> Vec<u8> {
    let (mut out, mut follows_quote) = (quoted[1..quoted.len() - 1].to_vec(), false);
    out.retain(|&byte| {
        let is_second_quote = follows_quote && byte == b'"';
        follows_quote = byte == b'"' && !is_second_quote;
        !is_second_quote
    });
    out
}
