//! What the names in a statement mean.
//!
//! A statement's expressions are lowered before its operators exist, because they decide which are needed. So they
//! refer to [`Term`]s, and each term gets its column as the operators are added.

use std::collections::HashMap;

use millrace_core::{Error, Expr, Registry, Result, Schema, Type};

use super::ast::Declaration;
use crate::pending::PendingCall;
use crate::text::{At, Parsed, error_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Previous,
    Tail,
    Count,
    All,
    /// By arrival, whatever the window.
    Prior,
}

#[derive(Clone)]
pub enum Term {
    Field { side: usize },
    Lookback { side: usize, look: Look, value: Expr, distance: Expr },
    Aggregate(PendingCall),
}

pub struct Side {
    pub name: String,
    pub schema: Schema,
    /// The term of its first field.
    pub first_term: usize,
}

/// An argument of a declared expression.
#[derive(Clone)]
pub enum Binding {
    Value(Expr),
    Side(usize),
}

pub struct Scope<'a> {
    pub registry: &'a Registry,
    pub declarations: &'a HashMap<String, Declaration>,
    pub sides: Vec<Side>,
    pub terms: Vec<Term>,
    pub has_windows: bool,
    /// The one side whose fields can be named, in a stream's filter and windows.
    pub only_side: Option<usize>,
    /// The clause being lowered, if it cannot have aggregates.
    pub forbids_aggregates: Option<&'static str>,
    pub bindings: HashMap<String, Binding>,
    /// The tags that stand for their last event, within their own repetition.
    pub repeating: Vec<String>,
    /// How much deeper declared expressions may go, and how many more nodes they may expand to.
    pub depth_left: usize,
    pub nodes_left: usize,
}

impl<'a> Scope<'a> {
    pub fn new(registry: &'a Registry, declarations: &'a HashMap<String, Declaration>, max_depth: usize) -> Self {
        Self {
            registry,
            declarations,
            sides: Vec::new(),
            terms: Vec::new(),
            has_windows: false,
            only_side: None,
            forbids_aggregates: None,
            bindings: HashMap::new(),
            repeating: Vec::new(),
            depth_left: max_depth,
            nodes_left: 1 << 20,
        }
    }

    pub fn add_side(&mut self, name: &str, schema: &Schema) {
        let side = self.sides.len();
        self.sides.push(Side { name: name.into(), schema: schema.clone(), first_term: self.terms.len() });
        self.terms.extend((0..schema.len()).map(|_| Term::Field { side }));
    }

    pub fn add_term(&mut self, term: Term, ty: Type) -> Expr {
        let is_same = |other: &Term| match (&term, other) {
            (Term::Aggregate(a), Term::Aggregate(b)) => a.is_same(b),
            (
                Term::Lookback { side, look, value, distance },
                Term::Lookback { side: s, look: l, value: v, distance: d },
            ) => (side, look, value, distance) == (s, l, v, d),
            _ => false,
        };
        // Only recent terms are searched, so that a vast select list is not quadratic.
        let recent = self.terms.len().saturating_sub(256);
        let known = self.terms[recent..].iter().position(is_same).map(|position| recent + position);
        let index = known.unwrap_or(self.terms.len());
        self.terms.extend(known.is_none().then_some(term));
        Expr::column_of_type(ty, index)
    }

    fn visible_sides(&self) -> impl Iterator<Item = (usize, &Side)> {
        self.sides.iter().enumerate().filter(|(index, _)| self.only_side.is_none_or(|only| only == *index))
    }

    pub fn side_named(&self, name: &str) -> Option<usize> {
        match self.bindings.get(name) {
            Some(Binding::Side(side)) => Some(*side),
            Some(Binding::Value(_)) => None,
            None => self.visible_sides().find(|(_, side)| side.name == name).map(|(index, _)| index),
        }
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.visible_sides().any(|(_, side)| side.schema.position(name).is_some())
    }

    pub fn field_of(&self, side: usize, column: usize) -> Expr {
        let Side { schema, first_term, .. } = &self.sides[side];
        Expr::column_of_type(schema[column].ty.clone(), first_term + column)
    }

    pub fn field(&self, name: &str, at: usize) -> Parsed<Expr> {
        let mut owners = self.visible_sides().filter_map(|(index, side)| Some((index, side.schema.position(name)?)));
        match (owners.next(), owners.next()) {
            (Some((side, column)), None) => Ok(self.field_of(side, column)),
            (Some((a, _)), Some((b, _))) => Err(error_at(
                at,
                format_args!("`{name}` could be `{}.{name}` or `{}.{name}`", self.sides[a].name, self.sides[b].name),
            )),
            _ => Err(Error::unknown("field", name, self.visible_sides().flat_map(|(_, side)| side.schema.names())))
                .at(at),
        }
    }

    /// The sides that `expr` reads outside aggregates, ascending.
    pub fn sides_of(&self, expr: &Expr) -> Vec<usize> {
        let side = |term: usize| match self.terms[term] {
            Term::Field { side } | Term::Lookback { side, .. } => Some(side),
            Term::Aggregate(_) => None,
        };
        let mut sides: Vec<usize> = expr.columns().into_iter().filter_map(side).collect();
        sides.sort_unstable();
        sides.dedup();
        sides
    }

    pub fn calls(&self) -> impl Iterator<Item = (usize, &PendingCall)> {
        self.terms
            .iter()
            .enumerate()
            .filter_map(|(index, term)| if let Term::Aggregate(call) = term { Some((index, call)) } else { None })
    }
}

/// The column that each term has in some stream.
#[derive(Clone, Default)]
pub struct Placement(pub HashMap<usize, usize>);

impl Placement {
    pub fn of_side(side: &Side) -> Self {
        Self((0..side.schema.len()).map(|column| (side.first_term + column, column)).collect())
    }

    pub fn place(&self, expr: &Expr) -> Result<Expr> {
        let mut is_complete = true;
        let placed = expr.replaced(&mut |part| {
            let column = self.0.get(&part.as_column()?);
            is_complete &= column.is_some();
            Some(Expr::column_of_type(part.ty.clone(), *column?))
        })?;
        if is_complete { Ok(placed) } else { Err(Error::new("an aggregate, `prev` or `prior` cannot be used here")) }
    }

    pub fn place_all<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.place(expr)).collect()
    }
}
