//! `pattern [...]`, lowered to the plan's terms.

use millrace_core::ops::pattern::{Calendar, Deadline, Form, Logic, Pattern, Tag, Term, Watch};
use millrace_core::{Expr, Schema, Stream, Type, text};

use super::Module;
use super::ast::{Form as Syntax, Name, Node};
use super::parse_pattern::{Part, PartKind, Times};
use super::scope::{Placement, Scope};
use crate::text::{At, Parsed, error_at, unsupported};

/// Lowers expressions over the fields of a match, and those of the event under test.
pub(super) struct MatchScope<'a> {
    pub scope: Scope<'a>,
    placement: Placement,
}

impl MatchScope<'_> {
    pub fn lower(&mut self, node: &Node) -> Parsed<Expr> {
        self.placement.place(&self.scope.lower_in("a pattern", node)?).at(node.at)
    }

    pub fn condition(&mut self, node: &Node) -> Parsed<Expr> {
        self.lower(node)?.condition().at(node.at)
    }
}

impl Module<'_> {
    /// Only the first `known` tags can be named.
    pub(super) fn match_scope(&self, tags: &[Tag], known: usize, event: Option<(&str, &Schema)>) -> MatchScope<'_> {
        let mut scope = Scope::new(self.environment.registry, &self.declarations, self.environment.limits.expression);
        scope.add_side("", &Pattern::fields(&tags[..known]));
        let mut placement = Placement::of_side(&scope.sides[0]);
        if let Some((name, schema)) = event {
            placement.0.extend((scope.terms.len()..).zip(Pattern::fields(tags).len()..).take(schema.len()));
            scope.add_side(name, schema);
        }
        MatchScope { scope, placement }
    }

    pub(super) fn pattern(&mut self, whole: &Part) -> Parsed<Stream> {
        let mut builder =
            Builder { module: self, tags: Vec::new(), known: 0, repeating: Vec::new(), watches: Vec::new() };
        builder.declare_tags(whole, false)?;
        let logic = Logic::Terms { root: builder.term(whole)?, is_by_opening: false };
        let Builder { tags, watches, .. } = builder;
        self.plan.pattern(Pattern { tags, watches, logic }).at(whole.at)
    }
}

struct Builder<'a, 'b> {
    module: &'a mut Module<'b>,
    tags: Vec<Tag>,
    /// How many tags the text has had so far.
    known: usize,
    /// The tags of the repetitions that are being lowered, within which each is still one event.
    repeating: Vec<String>,
    watches: Vec<Watch>,
}

impl Part {
    fn tags(&self) -> Vec<String> {
        match &self.kind {
            PartKind::Event { tag, .. } => tag.iter().map(|tag| tag.text.clone()).collect(),
            _ => self.parts.iter().flat_map(Self::tags).collect(),
        }
    }

    fn arguments<const COUNT: usize>(&self, example: &str) -> Parsed<&[Node; COUNT]> {
        self.args[..].try_into().map_err(|_| error_at(self.at, format_args!("expected arguments such as {example}")))
    }
}

impl Builder<'_, '_> {
    fn stream(&mut self, name: &Name) -> Parsed<Stream> {
        match self.module.streams.read(name)? {
            (_, true) => Err(error_at(name.at, "a table is read by joining a stream to it")),
            (stream, false) => Ok(stream),
        }
    }

    fn declare_tags(&mut self, part: &Part, is_list: bool) -> Parsed<()> {
        if let PartKind::Event { tag: Some(name), stream } = &part.kind {
            let stream = self.stream(stream)?;
            let schema = self.module.plan.schema(stream).clone();
            match self.tags.iter().find(|tag| tag.name == name.text) {
                Some(tag) if tag.schema == schema && tag.is_list == is_list => {}
                Some(_) => {
                    return Err(error_at(
                        name.at,
                        format_args!("the tag `{}` is already used for other events", name.text),
                    ));
                }
                None => self.tags.push(Tag { name: name.text.clone(), schema, is_list, time: None }),
            }
        }
        let repeats = matches!(part.kind, PartKind::Repeat(_));
        part.parts
            .iter()
            .enumerate()
            .try_for_each(|(place, inner)| self.declare_tags(inner, is_list || repeats && place == 0))
    }

    fn scope(&self, event: Option<(&str, &Schema)>) -> MatchScope<'_> {
        let mut own = self.module.match_scope(&self.tags, self.known, event);
        own.scope.repeating = self.repeating.clone();
        own
    }

    fn number(&self, node: &Node, ty: &Type) -> Parsed<Expr> {
        match self.scope(None).lower(node)? {
            expr if !expr.ty.widens_to(ty) => Err(error_at(
                node.at,
                format_args!("expected a {}", if *ty == Type::Long { "whole number" } else { "period" }),
            )),
            expr => match expr.to(ty).at(node.at)? {
                expr if expr.as_literal().is_some_and(|value| value.is_null() || value.word() < 0) => {
                    Err(error_at(node.at, "this must be zero or more"))
                }
                expr => Ok(expr),
            },
        }
    }

    fn after(&self, period: &Node) -> Parsed<Deadline> {
        self.number(period, &Type::Double).map(Deadline::After)
    }

    fn event(&mut self, name: Option<&Name>, stream: &Name, filters: &[Node]) -> Parsed<Term> {
        let (alias, stream) = (name.unwrap_or(stream), self.stream(stream)?);
        let schema = self.module.plan.schema(stream).clone();
        let mut scope = self.scope(Some((&alias.text, &schema)));
        let condition =
            Expr::and(filters.iter().map(|filter| scope.condition(filter)).collect::<Parsed<Vec<_>>>()?).at(alias.at)?;
        let tag = name.and_then(|name| self.tags.iter().position(|tag| tag.name == name.text));
        self.known = self.known.max(tag.map_or(0, |tag| tag + 1));
        self.watches.push(Watch { tag: tag.unwrap_or(self.tags.len()), stream, condition });
        self.tags.extend(tag.is_none().then(|| Tag { name: String::new(), schema, is_list: false, time: None }));
        Ok(Form::Event(self.watches.len() - 1).of([]))
    }

    fn repeat(&mut self, part: &Part, bounds: &[Option<Node>; 2]) -> Parsed<Term> {
        let [least, most] =
            bounds.each_ref().map(|bound| bound.as_ref().map(|bound| self.number(bound, &Type::Long)).transpose());
        let (least, most, outer) = (least?, most?, self.repeating.len());
        match [&least, &most].map(|bound| bound.as_ref().and_then(Expr::as_literal).map(|bound| bound.word())) {
            _ if part.parts.len() == 1 && (least != most || least.is_none()) => {
                return Err(error_at(part.at, "a range of repeats needs `until`"));
            }
            [_, Some(0)] => return Err(error_at(part.at, "the upper bound must be above zero")),
            [Some(least), Some(most)] if least > most => {
                return Err(error_at(part.at, "the lower bound is above the upper"));
            }
            _ => {}
        }
        self.repeating.extend(part.parts[0].tags());
        let repeated = self.term(&part.parts[0])?;
        self.repeating.truncate(outer);
        let until = part.parts.get(1).map(|until| self.term(until)).transpose()?;
        Ok(Form::Repeat { least, most }.of([repeated].into_iter().chain(until)))
    }

    fn calendar(&self, fields: &[Vec<Times>], at: usize) -> Parsed<Calendar> {
        const RANGES: [(usize, usize); 6] = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 6), (0, 59)];
        if fields.len() > RANGES.len() {
            return Err(unsupported(at, "a time zone or milliseconds in `timer:at`"));
        } else if fields.len() < 5 {
            return Err(error_at(at, "expected minutes, hours, days, months, weekdays, and perhaps seconds"));
        }
        let (mut allowed, mut scope) = ([0, 0, 0, 0, 0, u64::from(fields.len() == 5)], self.scope(None).scope);
        for ((bits, field), (low, high)) in allowed.iter_mut().zip(fields).zip(RANGES) {
            for times in field {
                let (first, last, step, at) = match times {
                    Times::Every(None) => (low, high, 1, at),
                    Times::Every(Some(step)) => (low, high, scope.count(step)?, step.at),
                    Times::Range(first, last) => (scope.count(first)?, scope.count(last)?, 1, first.at),
                };
                if first < low || last > high || first > last || step == 0 {
                    return Err(error_at(
                        at,
                        format_args!("this must be from {low} to {high}, with the lower first, in steps above zero"),
                    ));
                }
                (first..=last).filter(|value| value % step == 0).for_each(|value| *bits |= 1 << value);
            }
        }
        let [minutes, hours, days, months, weekdays, seconds] = allowed;
        let calendar = Calendar { minutes, hours, days, months, weekdays, seconds };
        match days.count_ones() < 31 && weekdays.count_ones() < 7 {
            true => Err(error_at(at, "give days of the month or weekdays, and not both")),
            false => calendar.next(0).map(|_| calendar).ok_or_else(|| error_at(at, "this time never comes")),
        }
    }

    fn term(&mut self, part: &Part) -> Parsed<Term> {
        // A guard's time is worked out before its operand has matched anything.
        let mut form = match &part.kind {
            PartKind::Event { tag, stream } => return self.event(tag.as_ref(), stream, &part.args),
            PartKind::Repeat(bounds) => return self.repeat(part, bounds),
            PartKind::Interval => Form::Timer(self.after(&part.arguments::<1>("(5 sec)")?[0])?),
            PartKind::At(fields) => Form::Timer(Deadline::Calendar(self.calendar(fields, part.at)?)),
            PartKind::Within => Form::Within(self.after(&part.arguments::<1>("(5 sec)")?[0])?),
            PartKind::WithinMax => {
                let [period, most] = part.arguments("(5 sec, 3)")?;
                let (within, limit) = (Form::Within(self.after(period)?), Form::Limit(self.number(most, &Type::Long)?));
                return Ok(within.of([limit.of([self.term(&part.parts[0])?])]));
            }
            PartKind::FollowedBy => Form::Sequence,
            PartKind::Or => Form::Any,
            PartKind::And => Form::All,
            PartKind::Not => Form::Not,
            PartKind::Every | PartKind::EveryDistinct | PartKind::While => Form::Every,
        };
        let terms = part.parts.iter().map(|part| self.term(part)).collect::<Parsed<Vec<_>>>()?;
        match (&part.kind, &part.args[..]) {
            (PartKind::While, _) => {
                form = Form::While(self.scope(None).condition(&part.arguments::<1>("(a.price > 0)")?[0])?)
            }
            (PartKind::EveryDistinct, args) => {
                let period = args.last().filter(|last| matches!(last.form, Syntax::Period(_)));
                let expiry = period.map(|period| self.scope(None).scope.period(period)).transpose()?;
                let keys =
                    args[..args.len() - usize::from(period.is_some())].iter().map(|key| self.scope(None).lower(key));
                let keys = keys.collect::<Parsed<Vec<_>>>()?;
                if keys.is_empty()
                    || keys.iter().any(|key| key.as_literal().is_some())
                    || expiry.is_some_and(|expiry| !(1..text::MAX_TIME).contains(&expiry))
                {
                    return Err(error_at(
                        part.at,
                        "expected keys and perhaps a period above zero, such as (a.id, 1 min)",
                    ));
                }
                form = Form::Distinct { keys, expiry };
            }
            _ => {}
        }
        Ok(form.of(terms))
    }
}
