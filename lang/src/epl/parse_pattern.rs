//! The grammar of `pattern [...]` and `match_recognize (...)`.

use millrace_core::Error;
use millrace_core::ops::pattern::Skip;

use super::ast::{Item, Name, Node};
use super::parse_expr::Parser;
use crate::text::{At, Parsed, error_at, unsupported};

#[derive(Clone, Debug)]
pub struct Part {
    pub kind: PartKind,
    pub parts: Vec<Part>,
    /// A filter's conditions, or an operator's arguments.
    pub args: Vec<Node>,
    pub at: usize,
}

#[derive(Clone, Debug)]
pub enum PartKind {
    Event { tag: Option<Name>, stream: Name },
    Interval,
    At(Vec<Vec<Times>>),
    FollowedBy,
    Or,
    And,
    Not,
    Every,
    EveryDistinct,
    Repeat(Box<[Option<Node>; 2]>),
    Within,
    WithinMax,
    While,
}

/// Some values of one field of `timer:at`.
#[derive(Clone, Debug)]
pub enum Times {
    /// Multiples of this, or all.
    Every(Option<Node>),
    Range(Node, Node),
}

#[derive(Clone, Debug)]
pub enum Rows {
    Variable(Name),
    Sequence(Vec<Rows>),
    Either(Vec<Rows>),
    /// `?` is not `is_group`, and so its variables stay single events.
    Repeat {
        inner: Box<Rows>,
        bounds: [Option<Node>; 2],
        is_greedy: bool,
        is_group: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Recognize {
    pub at: usize,
    pub partition: Vec<Node>,
    pub measures: Vec<Item>,
    pub takes_all: bool,
    pub skip: Skip,
    pub rows: Rows,
    pub interval: Option<Node>,
    pub ends_early: bool,
    pub definitions: Vec<(Name, Node)>,
}

fn part(kind: PartKind, parts: Vec<Part>, args: Vec<Node>, at: usize) -> Part {
    Part { kind, parts, args, at }
}

impl Parser {
    /// After `pattern`.
    pub fn pattern(&mut self) -> Parsed<Part> {
        self.refuse_annotation()?;
        self.expect("[")?;
        let pattern = self.followed_by()?;
        self.expect("]").map(|()| pattern)
    }

    fn refuse_annotation(&self) -> Parsed<()> {
        if self.sees("@") {
            Err(unsupported(self.at(), format_args!("`@{}` in a pattern", self.peek_at(1).text)))
        } else {
            Ok(())
        }
    }

    fn joined(&mut self, word: &str, kind: PartKind, operand: fn(&mut Self) -> Parsed<Part>) -> Parsed<Part> {
        let (at, mut parts) = (self.at(), vec![operand(self)?]);
        while self.eat(word) {
            parts.push(operand(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { part(kind, parts, Vec::new(), at) })
    }

    fn followed_by(&mut self) -> Parsed<Part> {
        self.enter()?;
        let whole = self.joined("->", PartKind::FollowedBy, |parser| {
            parser.joined("or", PartKind::Or, |parser| parser.joined("and", PartKind::And, Self::repeated))
        })?;
        self.leave();
        if self.sees("-") && self.sees_at(1, "[") {
            Err(unsupported(self.at(), "a limit on followed-by, `-[n]>`"))
        } else {
            Ok(whole)
        }
    }

    /// `[n]`, `[least:most]`, `[least:]` or `[:most]`, if one is next.
    fn bounds(&mut self) -> Parsed<Option<[Option<Node>; 2]>> {
        if !self.eat("[") {
            return Ok(None);
        }
        let least = (!self.sees(":")).then(|| self.expression()).transpose()?;
        let most =
            if self.eat(":") { (!self.sees("]")).then(|| self.expression()).transpose()? } else { least.clone() };
        self.expect("]").map(|()| Some([least, most]))
    }

    fn repeated(&mut self) -> Parsed<Part> {
        let (at, bounds, operand) = (self.at(), self.bounds()?, self.qualified()?);
        let until = self.eat("until").then(|| self.qualified()).transpose()?;
        if bounds.is_none() && until.is_none() {
            return Ok(operand);
        }
        Ok(part(
            PartKind::Repeat(bounds.unwrap_or_default().into()),
            [operand].into_iter().chain(until).collect(),
            Vec::new(),
            at,
        ))
    }

    fn qualified(&mut self) -> Parsed<Part> {
        let at = self.at();
        let (kind, args) = if self.eat_all(&["every", "-", "distinct"]) {
            (PartKind::EveryDistinct, self.timed_arguments()?)
        } else if let Some(kind) = self.eat_one_of(&[("every", PartKind::Every), ("not", PartKind::Not)]) {
            (kind, Vec::new())
        } else {
            return self.guarded();
        };
        let operand = match (self.at(), self.bounds()?, self.guarded()?) {
            (at, Some(bounds), operand) => part(PartKind::Repeat(bounds.into()), vec![operand], Vec::new(), at),
            (_, None, operand) => operand,
        };
        Ok(part(kind, vec![operand], args, at))
    }

    fn guarded(&mut self) -> Parsed<Part> {
        let operand = self.atom()?;
        let at = self.at();
        let (kind, args) = if self.eat("where") {
            if !self.eat_all(&["timer", ":"]) {
                return Err(
                    self.expected("`timer:within`; put a condition in the event's brackets, or after the pattern")
                );
            }
            let unknown = Error::unknown("guard", &self.peek().text, ["within", "withinmax"]);
            let kind = self.eat_one_of(&[("within", PartKind::Within), ("withinmax", PartKind::WithinMax)]);
            (kind.ok_or(unknown).at(self.at())?, self.timed_arguments()?)
        } else if self.eat("while") {
            (PartKind::While, self.timed_arguments()?)
        } else {
            return Ok(operand);
        };
        Ok(part(kind, vec![operand], args, at))
    }

    fn timed_arguments(&mut self) -> Parsed<Vec<Node>> {
        self.expect("(")?;
        self.list_until(")", |parser| parser.expression().and_then(|count| parser.with_unit(count)))
    }

    fn atom(&mut self) -> Parsed<Part> {
        let at = self.at();
        if self.eat("(") {
            let inner = self.followed_by()?;
            return self.expect(")").map(|()| inner);
        } else if self.eat_all(&["timer", ":", "interval"]) {
            return Ok(part(PartKind::Interval, Vec::new(), self.timed_arguments()?, at));
        } else if self.eat_all(&["timer", ":", "at", "("]) {
            let field = |parser: &mut Self| {
                if parser.eat("[") { parser.list_until("]", Self::times) } else { Ok(vec![parser.times()?]) }
            };
            return Ok(part(PartKind::At(self.list_until(")", field)?), Vec::new(), Vec::new(), at));
        } else if self.sees_at(1, ":") {
            return Err(unsupported(at, format_args!("the observer `{}:{}`", self.peek().text, self.peek_at(2).text)));
        } else if self.sees("every") || self.sees("not") {
            return Err(self.expected("an event or `(`"));
        }
        let tag = self.sees_at(1, "=").then(|| self.name()).transpose()?;
        self.eat("=");
        let stream = self.name()?;
        let filters = if self.eat("(") { self.list_until(")", Self::expression)? } else { Vec::new() };
        if self.sees("[") {
            return Err(unsupported(self.at(), "contained events"));
        }
        self.refuse_annotation().map(|()| part(PartKind::Event { tag, stream }, Vec::new(), filters, at))
    }

    fn times(&mut self) -> Parsed<Times> {
        if self.eat("*") {
            return Ok(Times::Every(self.eat("/").then(|| self.expression()).transpose()?));
        }
        if let Some(word) =
            ["last", "weekday", "lastweekday"].iter().find(|word| self.sees(word) || self.sees_at(1, word))
        {
            return Err(unsupported(self.at(), format_args!("`{word}` in `timer:at`")));
        }
        let first = self.expression()?;
        Ok(Times::Range(first.clone(), if self.eat(":") { self.expression()? } else { first }))
    }

    /// After `match_recognize`.
    pub fn recognize(&mut self) -> Parsed<Recognize> {
        let at = self.at();
        self.expect("(")?;
        let partition = if self.eat_all(&["partition", "by"]) { self.list(Self::expression)? } else { Vec::new() };
        self.expect("measures")?;
        let measures = self.list(|parser| {
            let node = parser.expression()?;
            parser.expect("as")?;
            Ok(Item { node, name: parser.name()?.text, is_aliased: true })
        })?;
        let takes_all = self.eat_all(&["all", "matches"]);
        let mut skip = Skip::PastLastRow;
        if self.eat_all(&["after", "match", "skip"]) {
            let skips = [
                (["past", "last", "row"], skip),
                (["to", "next", "row"], Skip::ToNextRow),
                (["to", "current", "row"], Skip::ToCurrentRow),
            ];
            let chosen = skips.iter().find(|(words, _)| self.eat_all(words));
            skip = chosen.ok_or_else(|| self.expected("`past last row`, `to next row` or `to current row`"))?.1;
        }
        self.expect("pattern")?;
        self.expect("(")?;
        let rows = self.alternatives()?;
        let interval = self.eat("interval").then(|| self.concatenation()).transpose()?;
        let ends_early = interval.is_some() && self.eat_all(&["or", "terminated"]);
        let definition =
            |parser: &mut Self| Ok((parser.name()?, parser.expect("as").and_then(|()| parser.expression())?));
        let definitions = if self.eat("define") { self.list(definition)? } else { Vec::new() };
        self.expect(")")?;
        Ok(Recognize { at, partition, measures, takes_all, skip, rows, interval, ends_early, definitions })
    }

    /// Up to and including a closing bracket.
    fn alternatives(&mut self) -> Parsed<Rows> {
        self.enter()?;
        let mut alternatives = Vec::new();
        while alternatives.is_empty() || self.eat("|") {
            let mut sequence = vec![self.quantified()?];
            while !self.sees("|") && !self.sees(")") {
                sequence.push(self.quantified()?);
            }
            alternatives.push(Rows::Sequence(sequence));
        }
        self.leave();
        self.expect(")").map(|()| Rows::Either(alternatives))
    }

    fn quantified(&mut self) -> Parsed<Rows> {
        if self.sees("match_recognize_permute") {
            return Err(unsupported(self.at(), "`match_recognize_permute`"));
        }
        let inner = Box::new(if self.eat("(") { self.alternatives()? } else { Rows::Variable(self.name()?) });
        let (at, is_group) = (self.at(), !self.sees("?"));
        let one = Some(Node { form: super::ast::Form::Literal(1.into()), args: Vec::new(), at, depth: 1 });
        let bounds = match self.eat_one_of(&[("*", [None, None]), ("+", [one.clone(), None]), ("?", [None, one])]) {
            Some(bounds) => bounds,
            None if self.eat("{") => {
                let least = (!self.sees(",")).then(|| self.expression()).transpose()?;
                let most = if self.eat(",") {
                    (!self.sees("}")).then(|| self.expression()).transpose()?
                } else {
                    least.clone()
                };
                self.expect("}").map(|()| [least, most])?
            }
            None => return Ok(*inner),
        };
        let is_greedy = !self.eat("?");
        if self.sees("{") {
            return Err(error_at(self.at(), "a variable takes one quantifier; put it in brackets to give it another"));
        }
        Ok(Rows::Repeat { inner, bounds, is_greedy, is_group })
    }
}
