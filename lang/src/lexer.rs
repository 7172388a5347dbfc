//! Words, numbers, strings and symbols, for EPL and for ESP's expression language.

use millrace_core::Expr;
use millrace_core::text::excerpt;

use crate::text::{Located, Parsed, error_at};
use crate::tokens::leading_token;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Epl,
    Eel,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Word,
    /// A name in backquotes, which is never a keyword.
    Quoted,
    Text,
    Number(Expr),
    Symbol,
    /// `@NAME@`.
    Token,
    End,
}

#[derive(Clone, Debug)]
pub struct Lexeme {
    pub kind: Kind,
    /// Without quotes or escapes.
    pub text: String,
    pub at: usize,
}

const PAIRS: [&str; 10] = ["<=", ">=", "<>", "!=", "==", "||", "&&", "=>", "->", "::"];

pub fn lex(text: &str, dialect: Dialect) -> Parsed<Vec<Lexeme>> {
    let (mut lexemes, mut at) = (Vec::<Lexeme>::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let span = |is_part: fn(char) -> bool| rest.find(|c| !is_part(c)).unwrap_or(rest.len());
        let token = leading_token(rest).filter(|name| !rest[name.len() + 2..].starts_with(char::is_alphabetic));
        let starts_number = rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit());
        let (lexeme, length) = match first {
            _ if first.is_whitespace() => (None, first.len_utf8()),
            '/' if rest.starts_with("//") => (None, span(|c| c != '\n')),
            '/' if rest.starts_with("/*") => {
                (None, rest[2..].find("*/").ok_or_else(|| error_at(at, "this comment is never closed"))? + 4)
            }
            '\'' | '"' | '`' => {
                let (value, length) =
                    quoted(rest, first, dialect).ok_or_else(|| error_at(at, "this quote is never closed"))?;
                (Some((if first == '`' { Kind::Quoted } else { Kind::Text }, value)), length)
            }
            _ if starts_number => {
                let spelled = number_text(rest);
                let number = number(spelled).ok_or_else(|| {
                    error_at(at, format_args!("{} is not a number that fits", excerpt(spelled.as_bytes())))
                })?;
                (Some((Kind::Number(number), spelled.into())), spelled.len())
            }
            _ if first.is_alphabetic() || first == '_' || first == '$' => {
                let length = span(|c| c.is_alphanumeric() || c == '_' || c == '$');
                (Some((Kind::Word, rest[..length].into())), length)
            }
            '@' if let Some(name) = token => (Some((Kind::Token, name.into())), name.len() + 2),
            _ => {
                let length = if PAIRS.iter().any(|pair| rest.starts_with(pair)) { 2 } else { first.len_utf8() };
                (Some((Kind::Symbol, rest[..length].into())), length)
            }
        };
        lexemes.extend(lexeme.map(|(kind, text)| Lexeme { kind, text, at }));
        at += length;
    }
    Ok(lexemes)
}

/// The string that `text` starts with, and the bytes that it takes.
fn quoted(text: &str, quote: char, dialect: Dialect) -> Option<(String, usize)> {
    let (mut value, mut chars) = (String::new(), text[1..].chars());
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, text.len() - chars.as_str().len())),
            // ESP has no escapes, and its patterns are full of backslashes.
            '\\' if dialect == Dialect::Epl && quote != '`' => {
                let unit = |text: &str| u16::from_str_radix(text.strip_prefix('u')?.get(..4)?, 16).ok();
                let rest = chars.as_str();
                let low = || unit(rest.get(5..)?.strip_prefix('\\')?);
                match unit(rest).and_then(|high| char::decode_utf16([high].into_iter().chain(low())).next()?.ok()) {
                    Some(c) => {
                        chars = rest[6 * c.len_utf16() - 1..].chars();
                        value.push(c);
                    }
                    None => value.push(chars.next()?),
                }
            }
            c => value.push(c),
        }
    }
}

fn number_text(text: &str) -> &str {
    let digits = |from: usize| from + text[from..].find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len() - from);
    let word_end = |from: usize| from + text[from..].find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len() - from);
    if text.starts_with("0x") || text.starts_with("0X") {
        return &text[..word_end(0)];
    }
    let mut end = digits(0);
    if text[end..].starts_with('.') && word_end(end + 1) <= digits(end + 1) + 1
        || text[end..].starts_with('.') && digits(end + 1) > end + 1
    {
        end = digits(end + 1);
    }
    if text[end..].starts_with(['e', 'E']) {
        let first = end + 1 + usize::from(text[end + 1..].starts_with(['+', '-']));
        end = if digits(first) > first { digits(first) } else { end };
    }
    let has_suffix = text[end..].starts_with(['l', 'L', 'd', 'D', 'f', 'F']) && word_end(end) == end + 1;
    &text[..end + usize::from(has_suffix)]
}

fn number(text: &str) -> Option<Expr> {
    let text = text.to_lowercase();
    let (digits, is_long) = text.strip_suffix('l').map_or((&*text, false), |digits| (digits, true));
    let whole = match digits.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok()?,
        None if digits.bytes().all(|byte| byte.is_ascii_digit()) => digits.parse().ok()?,
        None if digits.ends_with('f') => {
            return Some(f64::from(digits.trim_end_matches('f').parse::<f32>().ok()?).into());
        }
        None => return Some(text.trim_end_matches('d').parse::<f64>().ok()?.into()),
    };
    Some(i32::try_from(whole).ok().filter(|_| !is_long).map_or(whole.into(), Expr::from))
}

/// Reads lexemes from left to right.
#[derive(Clone)]
pub struct Cursor {
    lexemes: std::rc::Rc<[Lexeme]>,
    pub next: usize,
    depth: usize,
    max_depth: usize,
}

impl Cursor {
    /// `end` is where the text ends.
    pub fn new(mut lexemes: Vec<Lexeme>, end: usize, max_depth: usize) -> Self {
        lexemes.push(Lexeme { kind: Kind::End, text: String::new(), at: end });
        Self { lexemes: lexemes.into(), next: 0, depth: 0, max_depth }
    }

    pub fn peek_at(&self, ahead: usize) -> &Lexeme {
        &self.lexemes[(self.next + ahead).min(self.lexemes.len() - 1)]
    }

    pub fn peek(&self) -> &Lexeme {
        self.peek_at(0)
    }

    pub fn at(&self) -> usize {
        self.peek().at
    }

    pub fn is_done(&self) -> bool {
        self.peek().kind == Kind::End
    }

    pub fn advance(&mut self) -> Lexeme {
        let lexeme = self.peek().clone();
        self.next += usize::from(!self.is_done());
        lexeme
    }

    /// The lexemes from `start` to here.
    pub fn since(&self, start: usize) -> &[Lexeme] {
        &self.lexemes[start..self.next]
    }

    /// Whether a keyword, in any case, or a symbol lies so far ahead.
    pub fn sees_at(&self, ahead: usize, text: &str) -> bool {
        let lexeme = self.peek_at(ahead);
        matches!(lexeme.kind, Kind::Word | Kind::Symbol) && lexeme.text.eq_ignore_ascii_case(text)
    }

    pub fn sees(&self, text: &str) -> bool {
        self.sees_at(0, text)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_there = self.sees(text);
        self.next += usize::from(is_there);
        is_there
    }

    /// Takes all of `texts` in turn, or none.
    pub fn eat_all(&mut self, texts: &[&str]) -> bool {
        let are_there = texts.iter().enumerate().all(|(ahead, text)| self.sees_at(ahead, text));
        self.next += if are_there { texts.len() } else { 0 };
        are_there
    }

    /// Takes one of the texts, and gives what goes with it.
    pub fn eat_one_of<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(text, _)| self.eat(text)).map(|(_, value)| value.clone())
    }

    pub fn expected(&self, what: &str) -> Located {
        let found = if self.is_done() { "the end".into() } else { excerpt(self.peek().text.as_bytes()) };
        error_at(self.at(), format_args!("expected {what}, but found {found}"))
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn name(&mut self) -> Parsed<Lexeme> {
        if matches!(self.peek().kind, Kind::Word | Kind::Quoted) {
            Ok(self.advance())
        } else {
            Err(self.expected("a name"))
        }
    }

    pub fn check_depth(&self, depth: usize) -> Parsed<()> {
        if depth > self.max_depth {
            let limit = self.max_depth;
            return Err(error_at(
                self.at(),
                format_args!("this is nested over {limit} deep; simplify it, or raise --limit expression=N"),
            ));
        }
        Ok(())
    }

    /// Goes one level down, until [`leave`](Self::leave).
    pub fn enter(&mut self) -> Parsed<()> {
        self.depth += 1;
        self.check_depth(self.depth)
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    /// Goes on at the depth of `outer`.
    pub fn within(&self, outer: &Self) -> Self {
        Self { depth: outer.depth, ..self.clone() }
    }
}
