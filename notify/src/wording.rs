//! Fills a template from a row, so that the row's text stays text.

use millrace_core::data::{MONEY_SCALE, array};
use millrace_core::text::{self, Piece, Template};
use millrace_core::{Batch, Result, Schema, Type, Value, bail};

/// A longer array shows only its start.
const SHOWN_ITEMS: usize = 20;

/// What the text is going into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Plain,
    Html,
    Slack,
    /// A field in a JSON string is part of it, and anywhere else is a value.
    Json,
}

impl Medium {
    pub fn escaped(self, text: &str) -> String {
        let marks = match self {
            Self::Plain => "",
            // With `=` too, text in an attribute that has no quotes cannot start another.
            Self::Html => "&<>\"'`=",
            Self::Slack => "&<>",
            Self::Json => {
                let quoted = serde_json::Value::from(text).to_string();
                return quoted[1..quoted.len() - 1].into();
            }
        };
        let mut out = String::with_capacity(text.len());
        for c in text.chars() {
            match c {
                '\n' | '\t' => out.push(c),
                _ if c.is_control() => out.push(' '),
                _ if !marks.contains(c) => out.push(c),
                '&' => out += "&amp;",
                '<' => out += "&lt;",
                '>' => out += "&gt;",
                _ => out += &format!("&#{};", u32::from(c)),
            }
        }
        out
    }
}

#[derive(Clone)]
enum Format {
    Usual,
    Decimals(usize),
    Time(String),
}

#[derive(Clone)]
enum Part {
    Text(String),
    Field { column: usize, ty: Type, format: Format, is_quoted: bool },
}

/// A template whose fields have been found.
#[derive(Clone, Default)]
pub struct Wording(Vec<Part>);

fn format_for(spelled: Option<&str>, name: &str, ty: &Type) -> Result<Format> {
    let decimals = spelled.and_then(|format| format.strip_prefix('.')?.trim_end_matches('f').parse().ok());
    Ok(match (spelled, decimals) {
        (None, _) => Format::Usual,
        (_, Some(decimals @ 0..=20)) if ty.is_number() => Format::Decimals(decimals),
        (Some(format), _) if ty.is_time() => text::check_date_format(format).map(|()| Format::Time(format.into()))?,
        (Some(format), _) => bail!(
            "`{format}` is no format for `{name}`, of type {ty}; a number takes one like {{x:.2}}, and a time one like {{ts:%H:%M}}"
        ),
    })
}

/// For people to read.
pub fn spelled(value: &Value, ty: &Type) -> String {
    match ty {
        _ if value.is_null() => String::new(),
        Type::Blob => format!("({} bytes)", value.bytes().len()),
        Type::Timestamp | Type::Date => {
            let mut out = Vec::new();
            text::write_formatted_time(value.word(), "%Y-%m-%d %H:%M:%S%.f UTC", &mut out);
            String::from_utf8_lossy(&out).into_owned()
        }
        Type::Array(element) => {
            let mut items = array::items(element, value.bytes());
            let shown: Vec<String> = items.by_ref().take(SHOWN_ITEMS).map(|item| spelled(&item, element)).collect();
            format!("[{}{}]", shown.join(", "), if items.next().is_some() { ", ..." } else { "" })
        }
        _ => text::to_string(value, ty),
    }
}

fn formatted(value: &Value, ty: &Type, format: &Format) -> String {
    match format {
        Format::Decimals(decimals) if !value.is_null() => {
            let number = match ty {
                Type::Double => value.double(),
                Type::Money => value.word() as f64 / MONEY_SCALE as f64,
                _ => value.word() as f64,
            };
            format!("{number:.decimals$}")
        }
        Format::Time(format) if !value.is_null() => {
            let mut out = Vec::new();
            text::write_formatted_time(value.word(), format, &mut out);
            String::from_utf8_lossy(&out).into_owned()
        }
        _ => spelled(value, ty),
    }
}

impl Wording {
    /// Several templates are joined with an empty line. `None` if there are none.
    pub fn new(templates: &[Template], schema: &Schema) -> Result<Option<Self>> {
        let (mut parts, mut is_quoted, mut is_escaped) = (Vec::new(), false, false);
        for template in templates {
            parts.extend((!parts.is_empty()).then(|| Part::Text("\n\n".into())));
            for piece in &template.0 {
                parts.push(match piece {
                    Piece::Text(text) => {
                        for c in text.chars() {
                            is_quoted ^= c == '"' && !is_escaped;
                            is_escaped = c == '\\' && !is_escaped;
                        }
                        Part::Text(text.clone())
                    }
                    Piece::Field(name, format) => {
                        let column = schema.index_of(name)?;
                        let ty = schema[column].ty.clone();
                        Part::Field { column, format: format_for(format.as_deref(), name, &ty)?, ty, is_quoted }
                    }
                });
            }
        }
        Ok((!templates.is_empty()).then_some(Self(parts)))
    }

    pub fn filled(&self, batch: &Batch, row: usize, medium: Medium) -> String {
        let mut out = Vec::new();
        for part in &self.0 {
            let (value, ty, format, is_value) = match part {
                Part::Text(text) => {
                    out.extend(text.bytes());
                    continue;
                }
                Part::Field { column, ty, format, is_quoted } => {
                    (batch.columns[*column].value(row), ty, format, medium == Medium::Json && !is_quoted)
                }
            };
            match format {
                Format::Time(_) if is_value && !value.is_null() => {
                    text::json::write_string(&formatted(&value, ty, format), &mut out)
                }
                Format::Decimals(_)
                    if is_value && !value.is_null() && (*ty != Type::Double || value.double().is_finite()) =>
                {
                    out.extend(formatted(&value, ty, format).bytes())
                }
                _ if is_value => text::json::write(&value, ty, &mut out),
                _ => out.extend(medium.escaped(&formatted(&value, ty, format)).bytes()),
            }
        }
        String::from_utf8_lossy(&out).into_owned()
    }
}

/// With no line break, and at most `most` characters.
pub fn one_line(text: &str, most: usize) -> String {
    let words: Vec<&str> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    shortened(words.join(" "), most)
}

pub fn shortened(text: String, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 3).chain("...".chars()).collect(),
        None => text,
    }
}
