//! Joins of two or more streams, linked in a tree by equal keys.

mod by_change;
mod by_step;
mod joining;

use crate::plan::{Changes, Demand, Removal, Shape, Spec, Traits};
use crate::runtime::Operator;
use crate::{Expr, Result, bail};

#[derive(Clone, Debug, Default)]
pub struct Side {
    pub partition: Vec<usize>,
    /// How its deletes find their rows. `None` if its rows are not kept, so that other sides never meet them.
    /// With [`Removal::After`], a row that leaves emits nothing.
    pub stored: Option<Removal>,
    /// Its changes update what is kept, and emit nothing.
    pub is_silent: bool,
}

impl Side {
    fn period(&self) -> Option<i64> {
        self.stored.as_ref().and_then(Removal::period)
    }
}

/// Joins a side to an earlier one. The first link is that of the second side, and so on.
#[derive(Clone, Debug, Default)]
pub struct Link {
    pub earlier: usize,
    /// Columns of the earlier side, and those of the same types in this side that must equal them.
    pub keys: [Vec<usize>; 2],
    /// Whether an unmatched row of the earlier sides, and of this side, is kept and padded with nulls.
    pub keeps: [bool; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Report {
    /// In each step, deletes meet the other sides as they were, and inserts meet them as they become. A padded row is
    /// not withdrawn when a partner comes.
    #[default]
    Steps,
    /// For two sides. Each change takes effect in turn, and gives the exact change of the result.
    EachChange {
        /// The side whose changes come first within a step.
        first: usize,
        /// A side that has one row of the result for each of its own, so that its updates are updates.
        keyed_by: Option<usize>,
    },
}

/// Its output is the columns of each side in turn.
#[derive(Clone, Debug, Default)]
pub struct Join {
    pub sides: Vec<Side>,
    pub links: Vec<Link>,
    /// Tested on the joined rows, padded or not.
    pub condition: Option<Expr>,
    pub report: Report,
    /// Whether a null key equals another.
    pub matches_null: bool,
}

impl Join {
    /// The side at one end of a link: 0 for the earlier, and 1 for its own.
    fn side_at(&self, link: usize, end: usize) -> usize {
        if end == 0 { self.links[link].earlier } else { link + 1 }
    }

    /// What each link keeps, given that a later link that drops unmatched rows drops padded ones too.
    fn effective_keeps(&self) -> Vec<[bool; 2]> {
        let mut keeps: Vec<[bool; 2]> = self.links.iter().map(|link| link.keeps).collect();
        for (later, link) in
            self.links.iter().enumerate().filter(|(_, link)| !link.keeps[0] && !link.keys[0].is_empty())
        {
            let mut ancestors =
                std::iter::successors(Some(link.earlier), |&side| Some(self.links[side.checked_sub(1)?].earlier))
                    .collect::<Vec<_>>();
            ancestors.pop();
            for (index, keeps) in keeps[..later].iter_mut().enumerate() {
                // The rows that lack `link.earlier` are those kept at the end of this link that is further from it.
                keeps[usize::from(!ancestors.contains(&(index + 1)))] = false;
            }
        }
        keeps
    }

    /// The columns of the output that are read, split by side.
    fn read_columns(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Vec<bool>> {
        let tested: Vec<usize> = self.condition.iter().flat_map(Expr::columns).collect();
        let mut columns = wanted.clone().with_columns(&tested).columns.into_iter();
        inputs.iter().map(|input| columns.by_ref().take(input.schema.len()).collect()).collect()
    }
}

impl Spec for Join {
    fn kind(&self) -> &'static str {
        "join"
    }

    fn shape(&self, inputs: &[&Shape]) -> Result<Shape> {
        let is_tree = self.links.len() + 1 == inputs.len()
            && self.links.iter().enumerate().all(|(index, link)| link.earlier <= index);
        if inputs.len() < 2 || self.sides.len() != inputs.len() || !is_tree {
            bail!("a join needs two or more sides, each after the first linked to an earlier one");
        }
        for (side, input) in self.sides.iter().zip(inputs) {
            input.check_columns(&side.partition)?;
            side.stored.iter().try_for_each(|removal| removal.check(input, "a join"))?;
            let can_expire = side.period().is_some() && side.partition.is_empty() && self.report == Report::Steps;
            if matches!(side.stored, Some(Removal::After(_))) && !can_expire {
                bail!(
                    "rows can leave a join by themselves only after a time, if it reports steps and has no partition"
                );
            }
        }
        for (index, link) in self.links.iter().enumerate() {
            let types = |end: usize| -> Result<Vec<_>> {
                let (side, input) = (&self.sides[self.side_at(index, end)], inputs[self.side_at(index, end)]);
                input.check_columns(&link.keys[end])?;
                Ok(side.partition.iter().chain(&link.keys[end]).map(|&column| &input.schema[column].ty).collect())
            };
            if types(0)? != types(1)? {
                bail!("the keys of a join must be of the same types on both sides");
            }
        }
        let emitting = || self.sides.iter().zip(inputs).filter(|(side, _)| !side.is_silent);
        let only_inserts = emitting().all(|(_, input)| input.changes == Changes::InsertOnly);
        let changes = match self.report {
            Report::Steps if only_inserts => Changes::InsertOnly,
            Report::Steps => Changes::Unmatched,
            Report::EachChange { .. } if inputs.len() > 2 || self.condition.is_some() => {
                bail!("a join that reports each change has two sides and no further condition")
            }
            Report::EachChange { .. } => {
                let withdraws = |end: usize| {
                    self.links[0].keeps[end] && self.sides[end].stored.is_some() && !self.sides[1 - end].is_silent
                };
                match emitting().count() {
                    _ if only_inserts && !withdraws(0) && !withdraws(1) => Changes::InsertOnly,
                    2 if self.sides.iter().all(|side| side.stored.is_some()) => Changes::Exact,
                    _ => Changes::Unresolved,
                }
            }
        };
        let shape = Shape { schema: inputs.iter().flat_map(|input| input.schema.iter().cloned()).collect(), changes };
        self.condition.iter().try_for_each(|condition| shape.check_expr(condition))?;
        Ok(shape)
    }

    fn demand(&self, inputs: &[&Shape], wanted: &Demand) -> Vec<Demand> {
        let demand = |(side, columns): (&Side, Vec<bool>)| {
            let demand = Demand { columns, deletes: wanted.deletes || side.stored.is_some(), empty_steps: false };
            demand.with_columns(&side.partition).with_columns(side.stored.iter().flat_map(Removal::columns))
        };
        let mut demands: Vec<Demand> = self.sides.iter().zip(self.read_columns(inputs, wanted)).map(demand).collect();
        for (index, link) in self.links.iter().enumerate() {
            (0..2).for_each(|end| {
                link.keys[end].iter().for_each(|&column| demands[self.side_at(index, end)].columns[column] = true)
            });
        }
        demands
    }

    fn build(&self, inputs: &[&Shape], wanted: &Demand) -> Box<dyn Operator> {
        Box::new(joining::Joining::new(self, inputs, wanted))
    }

    fn describe(&self, inputs: &[&Shape]) -> String {
        let link = |(index, link): (usize, &Link)| {
            let kind = [["inner", "right"], ["left", "full"]][usize::from(link.keeps[0])][usize::from(link.keeps[1])];
            format!(
                "{kind} on ({}) = ({})",
                inputs[link.earlier].names(&link.keys[0]),
                inputs[index + 1].names(&link.keys[1])
            )
        };
        let schema = inputs.iter().flat_map(|input| input.schema.iter().cloned()).collect();
        let condition = self.condition.iter().map(|condition| format!("where {}", condition.describe(&schema)));
        let span =
            |(number, side): (usize, &Side)| Some(format!("side {number} keeps the {}", side.stored.as_ref()?.span()?));
        self.links
            .iter()
            .enumerate()
            .map(link)
            .chain(condition)
            .chain((1..).zip(&self.sides).filter_map(span))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn traits(&self, _: &[&Shape]) -> Traits {
        let keeps_all = self.sides.iter().any(|side| side.stored == Some(Removal::Never) && !side.is_silent);
        let reads_now = self.condition.as_ref().is_some_and(super::filter::reads_now);
        Traits {
            reads_now,
            uses_clock: self.sides.iter().any(|side| side.period().is_some()),
            unbounded: keeps_all.then_some("every row of a side of its join"),
            ..Traits::default()
        }
    }
}
