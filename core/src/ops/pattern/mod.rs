//! Sequences and absences of events.
//!
//! A [`Pattern`] becomes a filter for each [`Watch`], and one operator that reads them all. That keeps events in
//! [`bindings`] and timers in an [`agenda`], for either of two matchers: [`attempts`] or [`runs`].

mod agenda;
mod attempts;
mod automaton;
mod bindings;
mod calendar;
mod formula;
mod instances;
mod matching;
mod nodes;
mod planner;
mod runs;

pub use automaton::{Recognition, Regex, Skip};
pub use calendar::Calendar;

use crate::{Expr, Field, Schema, Stream, Type};

/// A name for the event that a step has matched.
#[derive(Clone, Debug)]
pub struct Tag {
    /// Empty if nothing reads the event afterwards. Such tags come last.
    pub name: String,
    pub schema: Schema,
    /// Whether it gathers the events of a repetition. Its fields are then arrays, or null for none.
    pub is_list: bool,
    /// The field whose time the pattern follows in place of the clock. All tags have one, or none does.
    pub time: Option<usize>,
}

/// The events that a step can match.
#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    pub tag: usize,
    /// Of inserts, with the tag's schema.
    pub stream: Stream,
    /// Over the [fields of a match](Pattern::fields), and after those the event's own.
    pub condition: Expr,
}

/// Here and in [`Form`], expressions are over the fields of a match.
#[derive(Clone, Debug)]
pub enum Deadline<E = Expr> {
    /// Seconds from when its term starts.
    After(E),
    At(E),
    Calendar(Calendar),
}

/// A term starts, then matches any number of times, and may fail. An event never reaches a term that it has started.
#[derive(Clone, Debug)]
pub struct Term {
    pub form: Form,
    pub terms: Vec<Term>,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// The next event that this watch takes.
    Event(usize),
    Timer(Deadline),
    /// Each match of a term starts the next. With no terms, it matches at once.
    Sequence,
    /// Every combination of a match of each term. It fails when one does.
    All,
    /// It ends with the first term that ends in a match, and fails when all have. With no terms, it fails at once.
    Any,
    /// It matches at once, and fails when its term ends in a match.
    Not,
    /// Its term starts again after each match and each failure.
    Every,
    /// Like `Every`, and a match is dropped if one with its keys was passed on, since the last failure and within `expiry`.
    Distinct {
        keys: Vec<Expr>,
        expiry: Option<i64>,
    },
    /// Gathers matches of its first term, until its second matches or it has as many as both bounds say.
    Repeat {
        least: Option<Expr>,
        most: Option<Expr>,
    },
    /// It fails at the deadline.
    Within(Deadline),
    /// It fails at the match after this many.
    Limit(Expr),
    /// It fails at a match for which this is false.
    While(Expr),
    /// Pairs of terms. The first of a pair to match stops the others, and starts its second.
    Choice,
}

impl Form {
    pub fn of(self, terms: impl IntoIterator<Item = Term>) -> Term {
        Term { form: self, terms: terms.into_iter().collect() }
    }
}

#[derive(Clone, Debug)]
pub enum Logic {
    /// An event reaches first the waiting terms that have the most conditions, or with `is_by_opening`, those whose
    /// attempts an `Every` opened first. Of those, it reaches first the one that started first.
    Terms { root: Term, is_by_opening: bool },
    /// Consecutive rows. The first watch takes every row.
    Rows(Recognition),
}

/// Add it with [`Plan::pattern`](crate::Plan::pattern).
#[derive(Clone, Debug)]
pub struct Pattern {
    pub tags: Vec<Tag>,
    pub watches: Vec<Watch>,
    pub logic: Logic,
}

impl Pattern {
    /// `TAG.FIELD`, for each field of each tag that has a name.
    pub fn fields(tags: &[Tag]) -> Schema {
        let fields = |tag: &'_ Tag| {
            let ty = |ty: &Type| if tag.is_list { Type::array_of(ty.clone()) } else { ty.clone() };
            tag.schema
                .iter()
                .map(|field| Field::new(format!("{}.{}", tag.name, field.name), ty(&field.ty)))
                .collect::<Vec<_>>()
        };
        tags.iter().filter(|tag| !tag.name.is_empty()).flat_map(fields).collect()
    }
}
