//! Terms, as they are run. A deadline is part of the node that it bounds, so that a waiting step is one instance.

use super::planner::{Formula, Planner};
use super::{Deadline, Form, Term};
use crate::{Expr, Result, Type, bail};

const MAX_NODES: usize = 20_000;
/// An instance has a bit for each.
const MOST_OF_ALL: usize = 32;

pub enum Kind {
    /// For an event of this leaf, or its deadline. One that awaits its deadline fails at an event.
    Wait {
        leaf: Option<usize>,
        awaits_deadline: bool,
    },
    Sequence,
    All,
    Any,
    Not,
    Every {
        distinct: Option<(Vec<Formula>, Option<i64>)>,
    },
    Repeat {
        bounds: [Option<Formula>; 2],
        tags: Vec<usize>,
    },
    Limit(Formula),
    While(Formula),
    Choice,
}

pub struct Node {
    pub kind: Kind,
    pub children: Vec<usize>,
    /// Its place among its parent's children.
    pub position: usize,
    pub deadline: Option<Deadline<Formula>>,
    /// An event right under an `Every` goes on waiting, and is not started again.
    pub is_lasting: bool,
}

/// The root is the last.
pub struct Nodes {
    pub all: Vec<Node>,
    pub is_by_opening: bool,
    pub unbounded: Option<&'static str>,
}

fn deadline(deadline: &Deadline, planner: &mut Planner) -> Result<Deadline<Formula>> {
    Ok(match deadline {
        Deadline::After(seconds) => Deadline::After(planner.formula(seconds, &Type::Double)?),
        Deadline::At(time) => Deadline::At(planner.formula(time, &Type::Timestamp)?),
        Deadline::Calendar(calendar) => Deadline::Calendar(calendar.clone()),
    })
}

impl Term {
    fn watches(&self) -> Vec<usize> {
        if let Form::Event(watch) = self.form {
            vec![watch]
        } else {
            self.terms.iter().flat_map(Self::watches).collect()
        }
    }

    /// The timer and the watch of `timer and not event`.
    fn as_absence(&self) -> Option<(&Deadline, usize)> {
        let (Form::All, [a, b]) = (&self.form, &self.terms[..]) else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(timer, not)| match (&timer.form, &not.form, &not.terms[..]) {
            (Form::Timer(deadline), Form::Not, [Term { form: Form::Event(watch), .. }]) => Some((deadline, *watch)),
            _ => None,
        })
    }

    /// Whether one start can give any number of matches.
    fn recurs(&self) -> bool {
        match self.form {
            Form::Every | Form::Distinct { .. } => true,
            Form::Not | Form::Repeat { .. } | Form::Limit(_) => false,
            _ => self.terms.iter().any(Self::recurs),
        }
    }

    /// Whether time alone ends it.
    fn is_brief(&self) -> bool {
        match self.form {
            Form::Timer(_) | Form::Within(_) => true,
            Form::Event(_) | Form::Not | Form::Every | Form::Distinct { .. } => false,
            Form::All => {
                let is_not = |term: &Term| matches!(term.form, Form::Not);
                self.terms.iter().all(|term| term.is_brief() || is_not(term))
                    || self.terms.iter().any(|term| is_not(term) && matches!(term.terms[0].form, Form::Timer(_)))
            }
            Form::Any => {
                self.terms.iter().all(Self::is_brief)
                    || self.terms.iter().any(|term| matches!(term.form, Form::Timer(_)))
            }
            Form::Repeat { .. } => self.terms.last().is_some_and(Self::is_brief),
            Form::Choice => {
                self.terms.iter().step_by(2).any(Self::is_brief)
                    && self.terms.iter().skip(1).step_by(2).all(Self::is_brief)
            }
            Form::Sequence | Form::Limit(_) | Form::While(_) => self.terms.iter().all(Self::is_brief),
        }
    }

    fn unbounded(&self) -> Option<&'static str> {
        let own = match self.form {
            Form::Within(_) => return None,
            Form::Sequence if !self.terms.iter().skip_while(|term| !term.recurs()).skip(1).all(Self::is_brief) => {
                Some("partial matches that have no time limit")
            }
            Form::Every | Form::Distinct { .. } if self.terms[0].recurs() && !self.terms[0].is_brief() => {
                Some("more attempts after each match")
            }
            Form::Distinct { expiry: None, .. } => Some("every distinct key"),
            Form::All
                if self.terms.iter().filter(|term| !matches!(term.form, Form::Not)).count() > 1 && self.recurs() =>
            {
                Some("every match of each side of `and`")
            }
            Form::Repeat { most: None, .. } if !self.is_brief() => Some("every event before `until`"),
            _ => None,
        };
        own.or_else(|| self.terms.iter().find_map(Self::unbounded))
    }
}

impl Nodes {
    pub fn new(root: &Term, is_by_opening: bool, planner: &mut Planner) -> Result<Self> {
        let mut nodes = Self { all: Vec::new(), is_by_opening, unbounded: None };
        nodes.add(root, planner)?;
        Ok(Self { unbounded: root.unbounded(), ..nodes })
    }

    fn push(&mut self, kind: Kind, children: Vec<usize>, deadline: Option<Deadline<Formula>>) -> Result<usize> {
        for (position, &child) in children.iter().enumerate() {
            let child = &mut self.all[child];
            let is_event = matches!(child.kind, Kind::Wait { .. }) && child.deadline.is_none();
            (child.position, child.is_lasting) = (position, is_event && matches!(kind, Kind::Every { .. }));
        }
        self.all.push(Node { kind, children, position: 0, deadline, is_lasting: false });
        if self.all.len() > MAX_NODES {
            bail!("this pattern has over {MAX_NODES} parts")
        } else {
            Ok(self.all.len() - 1)
        }
    }

    fn add(&mut self, term: &Term, planner: &mut Planner) -> Result<usize> {
        let (count, watches) = (term.terms.len(), term.watches());
        let is_well_formed = match &term.form {
            Form::Event(_) | Form::Timer(_) => count == 0,
            Form::Sequence | Form::Any => true,
            Form::All => (1..=MOST_OF_ALL).contains(&count),
            Form::Repeat { least, most } => count == 2 || count == 1 && least.is_some() && least == most,
            Form::Choice => count > 0 && count.is_multiple_of(2),
            _ => count == 1,
        };
        if !is_well_formed || watches.iter().any(|&watch| watch >= planner.program.leaves.len()) {
            bail!("an operator of this pattern has the wrong operands; `and` takes at most {MOST_OF_ALL}");
        }
        if let Some((timer, watch)) = term.as_absence() {
            return self.push(
                Kind::Wait { leaf: Some(watch), awaits_deadline: true },
                Vec::new(),
                Some(deadline(timer, planner)?),
            );
        }
        let children = term.terms.iter().map(|term| self.add(term, planner)).collect::<Result<Vec<_>>>()?;
        let mut count =
            |bound: &Option<Expr>| bound.as_ref().map(|bound| planner.formula(bound, &Type::Long)).transpose();
        let kind = match &term.form {
            Form::Event(watch) => Kind::Wait { leaf: Some(*watch), awaits_deadline: false },
            Form::Timer(timer) => {
                return self.push(
                    Kind::Wait { leaf: None, awaits_deadline: true },
                    children,
                    Some(deadline(timer, planner)?),
                );
            }
            Form::Within(timer) => {
                let (bound, child) = (Some(deadline(timer, planner)?), &mut self.all[children[0]]);
                if child.deadline.is_some() || matches!(child.kind, Kind::Not) {
                    return self.push(Kind::Sequence, children, bound);
                }
                child.deadline = bound;
                return Ok(children[0]);
            }
            Form::Sequence => Kind::Sequence,
            Form::All => Kind::All,
            Form::Any => Kind::Any,
            Form::Not => Kind::Not,
            Form::Choice => Kind::Choice,
            Form::Every => Kind::Every { distinct: None },
            Form::Distinct { keys, expiry } => {
                let keys = keys.iter().map(|key| planner.formula(key, &key.ty)).collect::<Result<_>>()?;
                Kind::Every { distinct: Some((keys, *expiry)) }
            }
            Form::Limit(most) => Kind::Limit(planner.formula(most, &Type::Long)?),
            Form::While(condition) => Kind::While(planner.formula(condition, &Type::Bool)?),
            Form::Repeat { least, most } => {
                let (bounds, program) = ([count(least)?, count(most)?], &planner.program);
                let inner: Vec<usize> =
                    term.terms[0].watches().iter().map(|&watch| program.leaves[watch].tag).collect();
                let tags: Vec<usize> = (0..program.width).filter(|tag| inner.contains(tag)).collect();
                if let Some(&tag) = tags.iter().find(|&&tag| !program.tags[tag].is_list) {
                    bail!("the tag `{}` is repeated, and so must be a list", program.tags[tag].name);
                }
                Kind::Repeat { bounds, tags }
            }
        };
        self.push(kind, children, None)
    }

    pub fn has_timers(&self) -> bool {
        self.all
            .iter()
            .any(|node| node.deadline.is_some() || matches!(node.kind, Kind::Every { distinct: Some((_, Some(_))) }))
    }
}
