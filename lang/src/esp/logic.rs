//! A pattern's `<logic>`, and how each event or deadline changes what an instance still waits for.

use millrace_core::text;

use crate::lexer::{Cursor, Kind, Lexeme};
use crate::text::{At, Parsed, error_at};

const MOST_RUNNING: i64 = 100;

/// What is left to match. A number is an *occurrence*: one place where the logic names an event.
#[derive(Clone, Debug, PartialEq)]
pub enum Rest {
    Done,
    Event(usize),
    /// The partition's very next event must match, or with `false` must not.
    Next(usize, bool),
    Never(usize),
    Sequence(Vec<Rest>),
    All(Vec<Rest>),
    Any(Vec<Rest>),
    /// In microseconds, from an occurrence once there is one.
    Bounded {
        period: i64,
        since: Option<usize>,
        inner: Box<Rest>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    Event(usize),
    /// Any event of the partition.
    Other,
    Deadline {
        period: i64,
        since: usize,
    },
}

/// With no rest, the instance dies.
pub type Move = (Trigger, Option<Rest>);

impl Rest {
    /// Adds the name of each occurrence to `names`.
    pub fn parse(cursor: &mut Cursor, names: &mut Vec<Lexeme>) -> Parsed<Self> {
        let name = cursor.name()?;
        if !["(", "{", ":"].iter().any(|symbol| cursor.sees(symbol)) {
            names.push(name);
            return Ok(Self::Event(names.len() - 1));
        }
        let count = match (cursor.eat(":"), cursor.peek().text.parse()) {
            (false, _) => 1,
            (true, Ok(count @ 1..=MOST_RUNNING)) if name.text.eq_ignore_ascii_case("is") => {
                cursor.advance().text.parse().unwrap_or(count)
            }
            (true, _) => {
                return Err(error_at(name.at, format_args!("only `is` takes a count, from 1 to {MOST_RUNNING}")));
            }
        };
        let mut period = None;
        if cursor.eat("{") {
            let (at, mut words) = (cursor.at(), Vec::new());
            while cursor.peek().kind != Kind::Symbol && !cursor.is_done() {
                words.push(cursor.advance().text);
            }
            period = Some(cursor.expect("}").and_then(|()| text::parse_duration(&words.join(" ")).at(at))?);
        }
        cursor.expect("(")?;
        cursor.enter()?;
        let mut operands = vec![Self::parse(cursor, names)?];
        while cursor.eat(",") {
            operands.push(Self::parse(cursor, names)?);
        }
        cursor.leave();
        cursor.expect(")")?;
        let inner = match (&*name.text.to_lowercase(), &operands[..]) {
            ("fby", _) => Self::sequence(operands),
            ("and", _) => Self::All(operands),
            ("or", _) => Self::Any(operands),
            ("is", &[Self::Event(first)]) => {
                names.extend(vec![names[first].clone(); count as usize - 1]);
                Self::Sequence((first..names.len()).map(|occurrence| Self::Next(occurrence, true)).collect())
            }
            ("not", &[Self::Event(occurrence)]) => Self::Next(occurrence, false),
            ("not", &[Self::Next(occurrence, matches)]) => Self::Next(occurrence, !matches),
            ("notoccur", &[Self::Event(occurrence)]) => Self::Never(occurrence),
            ("is" | "not" | "notoccur", _) => {
                return Err(error_at(name.at, format_args!("`{}` takes one event", name.text)));
            }
            _ => {
                return Err(millrace_core::Error::unknown(
                    "operator",
                    &name.text,
                    ["fby", "and", "or", "not", "notoccur", "is"],
                ))
                .at(name.at);
            }
        };
        Ok(match period {
            Some(period) => Self::Bounded { period, since: None, inner: inner.into() },
            None => inner,
        })
    }

    /// A `notoccur` with no bound of its own holds until the next step is done.
    fn sequence(steps: Vec<Self>) -> Self {
        let mut joined = Vec::new();
        for step in steps.into_iter().rev() {
            match (step, joined.pop()) {
                (never @ Self::Never(_), Some(next)) => joined.push(Self::All(vec![never, next])),
                (step, next) => joined.extend(next.into_iter().chain([step])),
            }
        }
        joined.reverse();
        Self::Sequence(joined)
    }

    /// Whether it only forbids events.
    fn is_passive(&self) -> bool {
        match self {
            Self::Never(_) => true,
            Self::Sequence(parts) | Self::All(parts) => parts.iter().all(Self::is_passive),
            Self::Any(parts) => parts.iter().any(Self::is_passive),
            _ => false,
        }
    }

    /// Starts the bounds of absences that have just been reached, which have no first event of their own.
    pub fn reached_after(&mut self, occurrence: usize) {
        match self {
            Self::Bounded { since: since @ None, inner, .. } if inner.is_passive() => *since = Some(occurrence),
            Self::Bounded { inner, .. } => inner.reached_after(occurrence),
            Self::Sequence(parts) => parts[0].reached_after(occurrence),
            Self::All(parts) | Self::Any(parts) => parts.iter_mut().for_each(|part| part.reached_after(occurrence)),
            _ => {}
        }
    }

    /// `None` if `is` or `not` is due in one operand of an `and` or an `or`.
    pub fn moves(&self) -> Option<Vec<Move>> {
        let replaced = |parts: &[Self], place: usize, part: Option<Self>| {
            let part = part.filter(|part| *part != Self::Done);
            parts[..place].iter().cloned().chain(part).chain(parts[place + 1..].iter().cloned()).collect::<Vec<_>>()
        };
        let mut moves = Vec::new();
        match self {
            Self::Done => {}
            &Self::Event(occurrence) => moves.push((Trigger::Event(occurrence), Some(Self::Done))),
            &Self::Never(occurrence) => moves.push((Trigger::Event(occurrence), None)),
            &Self::Next(occurrence, matches) => moves.extend([
                (Trigger::Event(occurrence), matches.then_some(Self::Done)),
                (Trigger::Other, (!matches).then_some(Self::Done)),
            ]),
            Self::Sequence(parts) => {
                let rest = |first: Self| {
                    Some(replaced(parts, 0, Some(first)))
                        .filter(|rest| !rest.is_empty())
                        .map_or(Self::Done, Self::Sequence)
                };
                moves.extend(parts[0].moves()?.into_iter().map(|(trigger, first)| (trigger, first.map(rest))));
            }
            Self::All(parts) | Self::Any(parts) => {
                for (place, part) in parts.iter().enumerate() {
                    for (trigger, part) in part.moves()? {
                        let (is_done, is_dead, rest) =
                            (part == Some(Self::Done), part.is_none(), replaced(parts, place, part));
                        let rest = match self {
                            _ if trigger == Trigger::Other && parts.len() > 1 => return None,
                            Self::All(_) if is_dead => None,
                            Self::All(_) if is_done && rest.iter().all(Self::is_passive) => Some(Self::Done),
                            Self::All(_) => Some(Self::All(rest)),
                            _ if is_done => Some(Self::Done),
                            _ => (!rest.is_empty()).then_some(Self::Any(rest)),
                        };
                        moves.push((trigger, rest));
                    }
                }
            }
            &Self::Bounded { period, since, ref inner } => {
                moves.extend(
                    since.map(|since| (Trigger::Deadline { period, since }, inner.is_passive().then_some(Self::Done))),
                );
                for (trigger, rest) in inner.moves()? {
                    let since =
                        since.or(if let Trigger::Event(occurrence) = trigger { Some(occurrence) } else { None });
                    moves.push((
                        trigger,
                        rest.map(|rest| {
                            if rest == Self::Done { rest } else { Self::Bounded { period, since, inner: rest.into() } }
                        }),
                    ));
                }
            }
        }
        // An event that is both forbidden and awaited is forbidden, and a wait that ends as its bound does is in time.
        moves.sort_by_key(|(trigger, rest)| match trigger {
            Trigger::Event(_) => u8::from(rest.is_some()),
            Trigger::Other => 2,
            Trigger::Deadline { .. } => 3 + u8::from(rest.is_none()),
        });
        Some(moves)
    }
}
