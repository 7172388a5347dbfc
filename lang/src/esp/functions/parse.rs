//! The text of ESP's function language.

use millrace_core::{Expr, text};

use crate::esp::xml::Text;
use crate::text::{Parsed, error_at};

#[derive(Clone, Debug)]
pub enum Form {
    Literal(Expr),
    /// `$name`
    Field(String),
    /// `#name`
    Property(String),
    Call(String),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    pub args: Vec<Node>,
    pub at: usize,
}

impl Node {
    pub fn as_text(&self) -> Option<&str> {
        match &self.form {
            Form::Literal(literal) if literal.ty == millrace_core::Type::Text => {
                literal.as_literal().map(|value| value.text())
            }
            _ => None,
        }
    }
}

/// The name that `text` starts with, if any, and the rest.
pub fn split_name(text: &str) -> (&str, &str) {
    let is_name = text.starts_with(|c: char| c.is_alphabetic() || c == '_');
    text.split_at(if is_name { text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()) } else { 0 })
}

/// A word with no quotes. A number that would lose its spelling, such as `007`, stays text.
fn bare(word: &str) -> Form {
    let (digits, named) = (word.trim_start_matches('-'), split_name(word.get(1..).unwrap_or_default()));
    let is_number = digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && !(digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit()));
    match (word.chars().next(), named) {
        (None, _) => Form::Literal(Expr::null()),
        (Some('$'), (name, "")) if !name.is_empty() => Form::Field(name.into()),
        (Some('#'), (name, "")) if !name.is_empty() => Form::Property(name.into()),
        _ if is_number && let Ok(whole) = word.parse::<i64>() => Form::Literal(whole.into()),
        _ if is_number && let Some(number) = text::parse_double(word.as_bytes()) => Form::Literal(number.into()),
        _ => Form::Literal(word.into()),
    }
}

/// A backslash escapes only a quote, so that regular expressions keep theirs.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
    let (mut inner, mut chars) = (String::new(), text[1..].chars());
    loop {
        match chars.next()? {
            c if c == quote => return Some((inner, chars.as_str())),
            '\\' => match chars.next()? {
                next if next == quote => inner.push(quote),
                next => inner.extend(['\\', next]),
            },
            c => inner.push(c),
        }
    }
}

struct Parser<'a> {
    source: &'a Text,
    rest: &'a str,
}

impl Parser<'_> {
    fn at(&self) -> usize {
        self.source.at + self.source.value.len() - self.rest.len()
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn node(&mut self, levels_left: usize) -> Parsed<Node> {
        self.rest = self.rest.trim_start();
        let (at, (name, after)) = (self.at(), split_name(self.rest));
        let leaf = |form| Ok(Node { form, args: Vec::new(), at });
        if self.rest.starts_with(['\'', '"']) {
            let (text, rest) = quoted(self.rest).ok_or_else(|| error_at(at, "this quote is not closed"))?;
            self.rest = rest;
            return leaf(Form::Literal(text.as_str().into()));
        } else if name.is_empty() || !after.trim_start().starts_with('(') {
            let (word, rest) = self.rest.split_at(self.rest.find([',', ')', '(']).unwrap_or(self.rest.len()));
            self.rest = rest;
            return match bare(word.trim_end()) {
                Form::Literal(_) if word.starts_with('$') => {
                    Err(error_at(at, "expected one field; use a function such as sum or string"))
                }
                form => leaf(form),
            };
        }
        let levels_left = levels_left
            .checked_sub(1)
            .ok_or_else(|| error_at(at, "this is nested too deeply; raise --limit expression=N"))?;
        let mut args = Vec::new();
        self.rest = &after.trim_start()[1..];
        while !self.eat(')') {
            args.push(self.node(levels_left)?);
            if !self.eat(',') && !self.rest.starts_with(')') {
                return Err(error_at(self.at(), "expected `,` or `)`"));
            }
        }
        Ok(Node { form: Form::Call(name.into()), args, at })
    }
}

/// Text that is no call is a literal.
pub fn parse(source: &Text, levels: usize) -> Parsed<Node> {
    let (text, at) = (&*source.value, source.at);
    let (name, after) = split_name(text);
    let is_spaced_call = after.trim_start().starts_with('(') && super::calls::is_known(name);
    if name.is_empty() || !after.starts_with('(') && !is_spaced_call {
        let form = quoted(text)
            .filter(|(_, rest)| rest.is_empty())
            .map_or_else(|| bare(text), |(text, _)| Form::Literal(text.as_str().into()));
        return Ok(Node { form, args: Vec::new(), at });
    }
    let mut parser = Parser { source, rest: text };
    let call = parser.node(levels)?;
    if parser.rest.trim().is_empty() {
        Ok(call)
    } else {
        Err(error_at(parser.at(), "expected the end of the function"))
    }
}
