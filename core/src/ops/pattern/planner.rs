//! Splits each condition into a filter, an index and tests, and works out as much as it can a column at a time.

use std::sync::Arc;

use super::automaton::Automaton;
use super::matching::Matching;
use super::nodes::Nodes;
use super::{Logic, Pattern, Tag, Watch};
use crate::expr::{Comparison, Operation, Summary, Variable};
use crate::plan::{Changes, Shape};
use crate::registry::Body;
use crate::{Expr, Field, Plan, Result, Schema, Stream, Type, bail};

const MAX_WATCHES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// The event under test.
    Current,
    Last,
    First,
    Length,
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub tag: usize,
    pub column: usize,
    pub pick: Pick,
    pub ty: Type,
}

/// An expression whose lasting variables stand for `reads`.
#[derive(Clone, Debug)]
pub struct Formula {
    pub expr: Expr,
    pub reads: Vec<Read>,
    pub reads_clock: bool,
}

/// A column of the event under test, against one of an earlier event.
pub struct Test {
    pub own_column: usize,
    pub comparison: Comparison,
    pub tag: usize,
    pub column: usize,
    pub ty: Type,
}

/// What is left of a watch once its events have been filtered.
pub struct Leaf {
    pub tag: usize,
    /// Its place among the program's indexes, and the event's columns that are looked up there.
    pub index: Option<(usize, Vec<usize>)>,
    pub tests: Vec<Test>,
    pub rest: Option<Formula>,
    /// How many conditions it has in all.
    pub conditions: u8,
    pub description: String,
}

pub enum Machine {
    Terms(Nodes),
    Rows(Automaton),
}

#[derive(Default)]
pub struct Program {
    pub tags: Vec<Tag>,
    /// How many tags have a name, and so a place in a frame.
    pub width: usize,
    /// For each tag: its fields, and then what is worked out from them.
    pub schemas: Vec<Schema>,
    /// A tag, and its columns that later events must equal.
    pub indexes: Vec<(usize, Vec<usize>)>,
    /// One for each input.
    pub leaves: Vec<Leaf>,
    /// One for each field of a match.
    pub fields: Vec<Read>,
    /// What the machine's own formulas read.
    pub reads: Vec<Read>,
    pub reads_clock: bool,
}

pub struct Planner {
    pub program: Program,
    /// What the columns of each tag's schema are.
    columns: Vec<Vec<Expr>>,
}

/// One side of a comparison that reads only one event.
struct Side {
    tag: usize,
    is_current: bool,
    /// Over that event's fields.
    expr: Expr,
}

/// Whether it is null if its event is missing.
fn is_strict(expr: &Expr) -> bool {
    !expr.any(&mut |part| match &part.operation {
        Operation::Column(_)
        | Operation::Literal(_)
        | Operation::Arithmetic(_)
        | Operation::Convert(_)
        | Operation::Index => false,
        Operation::Call(function) => matches!(function.body, Body::Lenient(_)),
        _ => true,
    })
}

impl Planner {
    /// `current` is the tag of the event under test.
    fn read(&self, part: &Expr, current: usize) -> Option<Read> {
        let field = |expr: &Expr| self.program.fields.get(expr.as_column()?).cloned();
        let list = || part.args.first().and_then(field).filter(|read| read.pick == Pick::All);
        let (read, pick) = match &part.operation {
            Operation::Column(column) => {
                let own = || Read {
                    tag: current,
                    column: column - self.program.fields.len(),
                    pick: Pick::Current,
                    ty: part.ty.clone(),
                };
                return Some(field(part).unwrap_or_else(own));
            }
            Operation::Index if part.args[1].as_literal() == Some(&0.into()) => (list()?, Pick::First),
            Operation::Call(function) if function.name == Summary::Last.name() => (list()?, Pick::Last),
            Operation::Call(function) if function.name == Summary::Length.name() => (list()?, Pick::Length),
            _ => return None,
        };
        Some(Read { pick, ty: part.ty.clone(), ..read })
    }

    fn formula_of(&mut self, expr: &Expr, current: usize) -> Result<Formula> {
        if expr.uses_globals() {
            bail!("a pattern cannot use a variable that changes");
        }
        let mut reads = Vec::new();
        let placed = expr.replaced(&mut |part| {
            reads.push(self.read(part, current)?);
            Some(Expr::read(Variable::Global(reads.len() - 1), part.ty.clone()))
        })?;
        self.program.reads.extend(reads.iter().cloned());
        self.program.reads_clock |= !expr.is_pure();
        Ok(Formula { expr: placed, reads, reads_clock: !expr.is_pure() })
    }

    /// Of an expression over the fields of a match.
    pub fn formula(&mut self, expr: &Expr, ty: &Type) -> Result<Formula> {
        Shape { schema: Pattern::fields(&self.program.tags), changes: Changes::InsertOnly }.check_expr(expr)?;
        self.formula_of(&expr.clone().to(ty)?, 0)
    }

    fn side(&self, expr: &Expr, current: usize) -> Option<Side> {
        let mut events = Vec::new();
        let own = expr.replaced(&mut |part| {
            let Read { tag, column, pick, ty } = self.read(part, current)?;
            events.push((tag, pick));
            Some(Expr::column_of_type(ty, column))
        });
        events.dedup();
        match events[..] {
            [] | [(_, Pick::Current)] => Some(Side { tag: current, is_current: true, expr: own.ok()? }),
            [(tag, Pick::Last)] if own.as_ref().is_ok_and(is_strict) => {
                Some(Side { tag, is_current: false, expr: own.ok()? })
            }
            _ => None,
        }
    }

    fn column(&mut self, Side { tag, expr, .. }: &Side) -> usize {
        let columns = &mut self.columns[*tag];
        columns.iter().position(|known| known == expr).unwrap_or_else(|| {
            columns.push(expr.clone());
            columns.len() - 1
        })
    }

    /// The event's own side comes first. An expression that could fail is worked out early only for an index.
    fn comparison(&self, conjunct: &Expr, current: usize) -> Option<(Side, Comparison, Side)> {
        let (&Operation::Compare(comparison), [left, right]) = (&conjunct.operation, &conjunct.args[..]) else {
            return None;
        };
        let (left, right) = (self.side(left, current)?, self.side(right, current)?);
        let is_safe = comparison == Comparison::Equal || !left.expr.can_fail() && !right.expr.can_fail();
        let mirrored = match comparison {
            Comparison::Less => Comparison::Greater,
            Comparison::LessOrEqual => Comparison::GreaterOrEqual,
            Comparison::Greater => Comparison::Less,
            Comparison::GreaterOrEqual => Comparison::LessOrEqual,
            same => same,
        };
        match (left.is_current, right.is_current) {
            (true, false) if is_safe => Some((left, comparison, right)),
            (false, true) if is_safe => Some((right, mirrored, left)),
            _ => None,
        }
    }

    /// Also gives the filter, over the event's fields.
    fn leaf(&mut self, Watch { tag, condition, .. }: &Watch, can_index: bool) -> Result<(Leaf, Expr)> {
        let all = Pattern::fields(&self.program.tags).with(self.program.tags[*tag].schema.iter().cloned());
        Shape { schema: all.clone(), changes: Changes::InsertOnly }.check_expr(condition)?;
        let (mut filters, mut comparisons, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        let conjuncts = condition.clone().condition()?.requirements().into_iter().cloned().collect::<Vec<_>>();
        let conditions = u8::try_from(conjuncts.iter().filter(|conjunct| conjunct.as_literal().is_none()).count())
            .unwrap_or(u8::MAX);
        // What can fail stays behind the conditions on earlier events that may be its guard.
        let mut guarded = Vec::new();
        for conjunct in conjuncts {
            let (can_fail, columns) = (conjunct.can_fail(), conjunct.columns());
            let is_guarded = can_fail && columns.iter().any(|column| guarded.contains(column));
            match (self.side(&conjunct, *tag), self.comparison(&conjunct, *tag)) {
                (Some(Side { is_current: true, expr, .. }), _) if !can_fail || guarded.is_empty() => {
                    filters.push(expr);
                    continue;
                }
                (_, Some(comparison)) if !is_guarded => comparisons.push((comparison, conjunct.describe(&all))),
                _ => rest.push(conjunct),
            }
            guarded.extend(columns);
        }
        let equal_tags: Vec<usize> = comparisons
            .iter()
            .filter(|((_, comparison, _), _)| can_index && *comparison == Comparison::Equal)
            .map(|((.., other), _)| other.tag)
            .collect();
        let keyed =
            equal_tags.iter().copied().max_by_key(|tag| equal_tags.iter().filter(|other| *other == tag).count());
        let (mut tests, mut own_key, mut key, mut indexed, mut tested) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for ((own, comparison, other), text) in comparisons {
            let (own_column, column) = (self.column(&own), self.column(&other));
            if comparison == Comparison::Equal && keyed == Some(other.tag) {
                own_key.push(own_column);
                key.push(column);
                indexed.push(text);
            } else {
                tests.push(Test { own_column, comparison, tag: other.tag, column, ty: own.expr.ty });
                tested.push(text);
            }
        }
        let indexes = &mut self.program.indexes;
        let index = keyed.map(|tag| (tag, key)).map(|index| {
            indexes.extend((!indexes.contains(&index)).then(|| index.clone()));
            (indexes.iter().position(|known| *known == index).unwrap_or(0), own_key)
        });
        tested.extend(rest.iter().map(|conjunct| conjunct.describe(&all)));
        let listed =
            |what: &str, texts: Vec<String>| (!texts.is_empty()).then(|| format!("{what} {}", texts.join(" and ")));
        let unindexed = (can_index && !tested.is_empty()).then(|| "with no index".into());
        let parts: Vec<String> =
            listed("indexed by", indexed).or(unindexed).into_iter().chain(listed("testing", tested)).collect();
        let rest = (!rest.is_empty()).then(|| self.formula_of(&Expr::and(rest)?, *tag)).transpose()?;
        Ok((Leaf { tag: *tag, index, tests, rest, conditions, description: parts.join(", ") }, Expr::and(filters)?))
    }
}

impl Plan {
    /// Gives an insert for each match, with [its fields](Pattern::fields).
    pub fn pattern(&mut self, Pattern { tags, watches, logic }: Pattern) -> Result<Stream> {
        let width = tags.iter().take_while(|tag| !tag.name.is_empty()).count();
        if watches.len() > MAX_WATCHES {
            bail!("a pattern can have at most {MAX_WATCHES} steps");
        } else if tags[width..].iter().any(|tag| !tag.name.is_empty()) {
            bail!("the tags that have no name must come last");
        }
        let places = tags[..width]
            .iter()
            .enumerate()
            .flat_map(|(tag, own)| (0..own.schema.len()).map(move |column| (tag, column, own.is_list)));
        let read = |((tag, column, is_list), field): (_, &Field)| Read {
            tag,
            column,
            pick: if is_list { Pick::All } else { Pick::Last },
            ty: field.ty.clone(),
        };
        let fields = places.zip(Pattern::fields(&tags).iter()).map(read).collect();
        let columns = tags
            .iter()
            .map(|tag| (0..tag.schema.len()).map(|column| Expr::column(&tag.schema, column)).collect())
            .collect();
        let mut planner = Planner { program: Program { tags, width, fields, ..Program::default() }, columns };

        let mut filtered = Vec::new();
        for watch in &watches {
            self.shape(watch.stream).check_changes(Changes::InsertOnly, "a pattern")?;
            if planner.program.tags.get(watch.tag).is_none_or(|tag| tag.schema != *self.schema(watch.stream)) {
                bail!("the events of one tag must all have the same fields");
            }
            let (leaf, filter) = planner.leaf(watch, matches!(logic, Logic::Terms { .. }))?;
            planner.program.leaves.push(leaf);
            filtered.push(self.filter(watch.stream, filter)?);
        }
        let machine = match &logic {
            Logic::Terms { root, is_by_opening } => Machine::Terms(Nodes::new(root, *is_by_opening, &mut planner)?),
            Logic::Rows(recognition) => Machine::Rows(Automaton::new(recognition, &planner.program)?),
        };
        let Planner { mut program, columns } = planner;
        let named = |tag: usize| {
            columns[tag].iter().map(|expr| (expr.describe(&program.tags[tag].schema), expr.clone())).collect::<Vec<_>>()
        };
        let inputs = watches
            .iter()
            .zip(filtered)
            .map(|(watch, stream)| self.project(stream, named(watch.tag)))
            .collect::<Result<Vec<_>>>()?;
        program.schemas = (0..columns.len())
            .map(|tag| named(tag).into_iter().map(|(name, expr)| Field::new(name, expr.ty)).collect())
            .collect();
        self.add(Matching { program: Arc::new(program), machine: Arc::new(machine) }, &inputs)
    }
}
