use std::sync::Arc;

use millrace_kernels::{Bits, compact};

use super::{Column, Steps};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Op {
    #[default]
    Insert,
    Delete,
    /// The row as it was before an update. The next row is always its [`Op::New`].
    Old,
    New,
    /// An update with no old half. It and the next two need a keyed window to resolve them.
    Update,
    Upsert,
    /// A delete that is no error if the key is absent.
    SafeDelete,
    /// Stands for a step with no rows. Sent only to an aggregate that asks for it.
    EmptyStep,
    /// Ends a tumbling batch. Sent only to an aggregate that asks for it.
    BatchEnd,
}

impl Op {
    /// Whether the row is one that the stream now has.
    #[inline]
    pub fn adds(self) -> bool {
        matches!(self, Self::Insert | Self::New | Self::Update | Self::Upsert)
    }

    #[inline]
    pub fn removes(self) -> bool {
        matches!(self, Self::Delete | Self::Old | Self::SafeDelete)
    }

    /// What `_op` says in a file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Delete | Self::SafeDelete | Self::Old => "delete",
            Self::New | Self::Update => "update",
            Self::Upsert => "upsert",
            Self::Insert | Self::EmptyStep | Self::BatchEnd => "insert",
        }
    }

    /// ESP's spelling.
    pub fn code(self) -> &'static str {
        match self {
            Self::Delete | Self::Old => "D",
            Self::SafeDelete => "SD",
            Self::New | Self::Update => "U",
            Self::Upsert => "P",
            Self::Insert | Self::EmptyStep | Self::BatchEnd => "I",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flag {
    #[default]
    Normal,
    /// In an update, a null means "keep the stored value".
    Partial,
    /// A retention rule caused this change.
    Retention,
}

impl Flag {
    /// ESP's spelling.
    pub fn code(self) -> &'static str {
        match self {
            Self::Normal => "N",
            Self::Partial => "P",
            Self::Retention => "R",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Change {
    pub op: Op,
    pub flag: Flag,
}

impl Change {
    #[inline]
    pub fn with(self, op: Op) -> Self {
        Self { op, ..self }
    }
}

impl From<Op> for Change {
    #[inline]
    fn from(op: Op) -> Self {
        Self { op, flag: Flag::Normal }
    }
}

/// Rows of one stream, in step order. A step is never split between two batches.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub columns: Vec<Column>,
    /// `None` if every row is a plain insert.
    pub changes: Option<Arc<[Change]>>,
    pub steps: Steps,
}

impl Batch {
    pub fn new(columns: Vec<Column>, changes: Vec<Change>, steps: Steps) -> Self {
        Self { columns, changes: Self::packed(changes), steps }
    }

    /// The cheapest form of `changes`.
    pub fn packed(changes: Vec<Change>) -> Option<Arc<[Change]>> {
        let any_other = changes.iter().fold(false, |any, change| any | (*change != Change::default()));
        any_other.then(|| changes.into())
    }

    pub fn empty(width: usize) -> Self {
        Self { columns: vec![Column::Null; width], ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    #[inline]
    pub fn change(&self, row: usize) -> Change {
        self.changes.as_ref().map_or(Change::default(), |changes| changes[row])
    }

    /// A copy of one row.
    pub fn cells(&self, row: usize) -> Vec<super::Value<'static>> {
        self.columns.iter().map(|column| column.value(row).into_owned()).collect()
    }

    /// The rows whose change passes `test`.
    pub fn rows_where(&self, test: impl Fn(Change) -> bool) -> Bits {
        match &self.changes {
            Some(changes) => Bits::from_fn(self.len(), |row| test(changes[row])),
            None => Bits::filled(self.len(), test(Change::default())),
        }
    }

    pub fn with_columns(&self, columns: Vec<Column>) -> Self {
        Self { columns, changes: self.changes.clone(), steps: self.steps.clone() }
    }

    /// Lets go of the columns that are not `needed`.
    pub fn pruned(&self, needed: &[bool]) -> Self {
        let kept = |(column, &needed): (&Column, &bool)| if needed { column.clone() } else { Column::Null };
        self.with_columns(self.columns.iter().zip(needed).map(kept).collect())
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(start, len)).collect(),
            changes: self.changes.as_ref().map(|changes| changes[start..start + len].into()),
            steps: self.steps.slice(start, len),
        }
    }

    /// Like a [`slice`](Self::slice) to the end.
    pub fn without_first(self, count: usize) -> Self {
        if count == 0 { self } else { self.slice(count, self.len() - count) }
    }

    /// Cuts it between steps, into parts of about `rows` rows.
    pub fn in_parts(self, rows: usize) -> impl Iterator<Item = Self> {
        let (len, mut start, mut whole) = (self.len(), 0, Some(self));
        std::iter::from_fn(move || {
            let batch = whole.as_ref().filter(|_| start < len)?;
            let end = (rows.saturating_add(start)..len).find(|&end| !batch.steps.are_same(end - 1, end)).unwrap_or(len);
            match std::mem::replace(&mut start, end) {
                0 if end == len => whole.take(),
                first => Some(batch.slice(first, end - first)),
            }
        })
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.take(rows)).collect(),
            changes: self.changes.as_ref().and_then(|changes| Self::packed(compact::gather(changes, rows))),
            steps: self.steps.take(rows),
        }
    }

    /// Keeps the rows in `mask`. Half an update becomes an insert or a delete.
    pub fn keep(mut self, mask: &Bits) -> Self {
        if mask.all() {
            return self;
        }
        if let Some(changes) = &mut self.changes {
            let mended = |(row, change): (usize, &Change)| match change.op {
                Op::Old if !mask.get(row + 1) => change.with(Op::Delete),
                Op::New if !mask.get(row - 1) => change.with(Op::Insert),
                _ => *change,
            };
            *changes = changes.iter().enumerate().map(mended).collect();
        }
        self.take(&compact::indices(mask))
    }

    /// Joins at least one batch end to end.
    pub fn concat(parts: &[Batch]) -> Self {
        let filled: Vec<&Batch> = parts.iter().filter(|part| !part.is_empty()).collect();
        if filled.len() <= 1 {
            return (*filled.first().unwrap_or(&&parts[0])).clone();
        }
        let column = |index: usize| {
            Column::concat(&filled.iter().map(|part| (&part.columns[index], part.len())).collect::<Vec<_>>())
        };
        let changes = filled
            .iter()
            .any(|part| part.changes.is_some())
            .then(|| filled.iter().flat_map(|part| (0..part.len()).map(|row| part.change(row))).collect());
        let steps = Steps::concat(filled.iter().map(|part| &part.steps));
        Self { columns: (0..parts[0].columns.len()).map(column).collect(), changes, steps }
    }

    /// Interleaves batches of one schema by step. Within a step an earlier batch comes first.
    pub fn merge(parts: &[Batch]) -> Self {
        let all = Self::concat(parts);
        if parts.iter().any(|part| part.len() == all.len()) {
            return all;
        }
        all.take(&all.steps.merged_order(parts.iter().map(Batch::len)))
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Column::bytes).sum::<usize>() + self.len() * 16
    }
}
