//! Aggregates that rest on the order of arrival.

use std::collections::{BTreeMap, VecDeque};

use serde::{Serialize, de::DeserializeOwned};

use super::{Fold, Inputs};
use crate::data::array;
use crate::{Fault, Type, Value, text};

/// What is read from a group's values.
#[derive(Clone)]
pub(super) enum Pick {
    FromOldest(usize),
    FromNewest(usize),
    Array(Type),
    /// The values as text, with a separator between them.
    Joined(Type, Vec<u8>),
}

impl Pick {
    #[inline]
    fn from<'a>(
        &self,
        mut values: impl DoubleEndedIterator<Item = &'a Value<'static>> + ExactSizeIterator,
    ) -> Value<'a> {
        match self {
            _ if values.len() == 0 => Value::Null,
            Self::FromOldest(position) => values.nth(*position).map_or(Value::Null, Value::borrowed),
            Self::FromNewest(position) => values.nth_back(*position).map_or(Value::Null, Value::borrowed),
            Self::Array(element) => array::encode(element, values.map(Value::borrowed)),
            Self::Joined(ty, separator) => {
                let mut joined = Vec::new();
                for (index, value) in values.enumerate() {
                    joined.extend_from_slice(if index > 0 { separator } else { &[] });
                    text::write(value, ty, &mut joined);
                }
                joined.into()
            }
        }
    }
}

/// For rows that leave oldest first, or never. Then it keeps only the values that can still be picked.
pub(super) struct Queue {
    pub pick: Pick,
    pub only_grows: bool,
}

impl Fold for Queue {
    type Cell = VecDeque<Value<'static>>;

    #[inline]
    fn add(&self, values: &mut Self::Cell, inputs: &Inputs, row: usize) {
        match self.pick {
            Pick::FromOldest(position) if self.only_grows && values.len() > position => return,
            Pick::FromNewest(position) if self.only_grows && values.len() > position => _ = values.pop_front(),
            _ if values.capacity() == 0 => values.reserve_exact(1),
            _ => {}
        }
        values.push_back(inputs.value(0, row).into_owned());
    }

    #[inline]
    fn remove(&self, values: &mut Self::Cell, _: &Inputs, _: usize) {
        values.pop_front();
    }

    #[inline]
    fn read<'a>(&self, values: &'a Self::Cell) -> Result<Value<'a>, Fault> {
        Ok(self.pick.from(values.iter()))
    }

    fn heap_bytes(&self, values: &Self::Cell) -> usize {
        values.iter().map(Value::size).sum()
    }
}

/// The word `position` back from the newest, where none leaves. It is less than `N`.
pub(super) struct Recent<const N: usize> {
    pub position: usize,
}

impl<const N: usize> Fold for Recent<N>
where
    [i64; N]: Default + Serialize + DeserializeOwned,
{
    /// Newest first, with a bit for each that is not null.
    type Cell = ([i64; N], u8);

    #[inline(always)]
    fn add(&self, (words, valid): &mut Self::Cell, inputs: &Inputs, row: usize) {
        *words = std::array::from_fn(|at| if at == 0 { inputs.word(0, row) } else { words[at - 1] });
        *valid = *valid << 1 | u8::from(inputs.is_valid(0, row));
    }

    fn remove(&self, _: &mut Self::Cell, _: &Inputs, _: usize) {}

    #[inline(always)]
    fn read<'a>(&self, (words, valid): &'a Self::Cell) -> Result<Value<'a>, Fault> {
        Ok((valid >> self.position & 1 == 1).then_some(words[self.position % N]).into())
    }
}

/// For rows that leave by key.
pub(super) struct Numbered(pub Pick);

impl Fold for Numbered {
    type Cell = BTreeMap<i64, Value<'static>>;

    fn add(&self, values: &mut Self::Cell, inputs: &Inputs, row: usize) {
        values.insert(inputs.serial(row).unwrap_or_default(), inputs.value(0, row).into_owned());
    }

    fn remove(&self, values: &mut Self::Cell, inputs: &Inputs, row: usize) {
        values.remove(&inputs.serial(row).unwrap_or_default());
    }

    fn read<'a>(&self, values: &'a Self::Cell) -> Result<Value<'a>, Fault> {
        Ok(self.0.from(values.values()))
    }

    fn heap_bytes(&self, values: &Self::Cell) -> usize {
        values.values().map(|value| 2 * value.size()).sum()
    }
}

/// Sees every change, deletes too, as the opcode that caused it.
pub(super) enum Opcodes {
    Last,
    Count(Value<'static>),
}

impl Fold for Opcodes {
    type Cell = Value<'static>;

    fn add(&self, cell: &mut Self::Cell, inputs: &Inputs, row: usize) {
        let code = inputs.change(row).op.code();
        match self {
            Self::Last => *cell = code.into(),
            Self::Count(counted) => *cell = (cell.word() + i64::from(counted.text() == code)).into(),
        }
    }

    fn remove(&self, cell: &mut Self::Cell, inputs: &Inputs, row: usize) {
        if inputs.change(row).op != crate::Op::Old {
            self.add(cell, inputs, row);
        }
    }

    fn read<'a>(&self, cell: &'a Self::Cell) -> Result<Value<'a>, Fault> {
        Ok(cell.borrowed())
    }
}
