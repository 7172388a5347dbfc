//! The columns that a window adds to arriving rows.

use std::collections::VecDeque;

use millrace_kernels::NONE;

use super::{Distance, Lookback};
use crate::data::array;
use crate::state::{Chains, RowStore};
use crate::{Column, Schema, Type, Value};

/// The rows of one group, as a row that has just arrived sees them.
pub(super) enum View<'a> {
    Chain {
        chains: &'a Chains,
        group: u32,
    },
    Sorted {
        rule: &'a super::rule::Rule,
        group: u32,
    },
    /// Oldest first. `Previous` counts back from the one at `newest`.
    Listed {
        rows: &'a VecDeque<u32>,
        newest: usize,
    },
}

impl View<'_> {
    #[inline(always)]
    fn row_at(&self, distance: usize, from_tail: bool) -> u32 {
        match *self {
            Self::Chain { chains, group } if distance >= chains.len(group) => NONE,
            Self::Chain { chains, group } if from_tail => {
                (0..distance).fold(chains.oldest(group), |row, _| chains.newer(row))
            }
            Self::Chain { chains, group } if distance + 1 == chains.len(group) => chains.oldest(group),
            Self::Chain { chains, group } => (0..distance).fold(chains.newest(group), |row, _| chains.older(row)),
            Self::Listed { rows, newest } => *rows
                .get(if from_tail { distance } else { newest.wrapping_sub(distance) })
                .filter(|_| distance < rows.len())
                .unwrap_or(&NONE),
            Self::Sorted { rule, group } if from_tail => rule.ranked(group).nth_back(distance).unwrap_or(NONE),
            Self::Sorted { rule, group } => rule.ranked(group).nth(distance).unwrap_or(NONE),
        }
    }

    fn count(&self) -> usize {
        match *self {
            Self::Chain { chains, group } => chains.len(group),
            Self::Listed { rows, .. } => rows.len(),
            Self::Sorted { rule, group } => rule.state.members.len(group),
        }
    }

    fn newest_first(&self) -> Vec<u32> {
        match *self {
            Self::Chain { chains, group } => chains.rows(group).collect::<Vec<_>>().into_iter().rev().collect(),
            Self::Listed { rows, .. } => rows.iter().rev().copied().collect(),
            Self::Sorted { rule, group } => rule.ranked(group).collect(),
        }
    }
}

/// One added column, as it is built.
pub(super) struct Looking {
    lookback: Lookback,
    /// Stored rows, or else values, with an item for each output row.
    rows: Vec<u32>,
    values: Vec<Value<'static>>,
}

impl Looking {
    pub fn new(lookback: Lookback) -> Self {
        Self { lookback, rows: Vec::new(), values: Vec::new() }
    }

    /// Whether a walk along a chain would take long.
    pub fn may_look_far(&self) -> bool {
        let (Lookback::Previous { distance, .. } | Lookback::Tail { distance, .. }) = self.lookback else {
            return false;
        };
        !matches!(distance, Distance::Rows(..16))
    }

    pub fn sees_all(&self) -> bool {
        matches!(self.lookback, Lookback::All { .. })
    }

    /// Adds the value for the stored `row`.
    #[inline(always)]
    pub fn look(&mut self, view: &View, row: u32, store: &RowStore, schema: &Schema) {
        let rows_in = |distance| match distance {
            Distance::Rows(rows) => rows,
            Distance::InColumn(column) => match store.value(column, row) {
                Value::Word(rows) => usize::try_from(rows).unwrap_or(usize::MAX),
                _ => usize::MAX,
            },
        };
        match self.lookback {
            Lookback::Previous { distance, .. } => self.rows.push(view.row_at(rows_in(distance), false)),
            Lookback::Tail { distance, .. } => self.rows.push(view.row_at(rows_in(distance), true)),
            Lookback::Count => self.values.push((view.count() as i64).into()),
            Lookback::All { column } => {
                self.values.push(array::encode(
                    &schema[column].ty,
                    view.newest_first().into_iter().map(|row| store.value(column, row)),
                ));
            }
        }
    }

    pub fn push_null(&mut self) {
        match self.lookback {
            Lookback::Previous { .. } | Lookback::Tail { .. } => self.rows.push(NONE),
            Lookback::Count | Lookback::All { .. } => self.values.push(Value::Null),
        }
    }

    pub fn take(&mut self, store: &RowStore) -> Column {
        let column = match self.lookback {
            Lookback::Previous { column, .. } | Lookback::Tail { column, .. } => store.read(column, &self.rows),
            Lookback::Count => Column::from_values(&Type::Long, self.values.drain(..)),
            Lookback::All { .. } => Column::from_values(&Type::Blob, self.values.drain(..)),
        };
        self.rows.clear();
        column
    }
}
