use std::{borrow::Cow, sync::Arc};

use arrow_buffer::{Buffer, ScalarBuffer};
use millrace_kernels::keys::{KeyPart, KeyValues};
use millrace_kernels::{Bits, NONE, compact};

use super::{Type, Value, array};

/// Which rows are not null; `None` if all are not.
pub type Validity = Option<Arc<Bits>>;

/// The values of one field, in Arrow's buffers. Cloning and slicing share them.
#[derive(Clone, Debug, Default)]
pub enum Column {
    /// Null in every row. A column that nothing reads is carried as this too.
    #[default]
    Null,
    Words {
        values: ScalarBuffer<i64>,
        valid: Validity,
    },
    /// Row `n` is `data[offsets[n]..offsets[n + 1]]`.
    Strings {
        offsets: ScalarBuffer<i64>,
        data: Buffer,
        valid: Validity,
    },
    /// Blobs such as frames, which are too large to copy whenever rows are picked or repeated.
    Shared {
        items: Arc<[Buffer]>,
        valid: Validity,
    },
}

/// `ScalarBuffer::slice` takes a reference more, and drops it again.
#[inline]
fn sliced(words: &ScalarBuffer<i64>, start: usize, len: usize) -> ScalarBuffer<i64> {
    words.inner().slice_with_length(start * 8, len * 8).into()
}

impl Column {
    pub fn from_words(values: Vec<i64>) -> Self {
        Self::Words { values: values.into(), valid: None }
    }

    pub fn from_doubles(values: Vec<f64>) -> Self {
        Self::from_words(bytemuck::cast_vec(values))
    }

    pub fn from_strings(offsets: Vec<i64>, data: Vec<u8>) -> Self {
        Self::Strings { offsets: offsets.into(), data: Buffer::from_vec(data), valid: None }
    }

    pub fn from_values<'a>(ty: &Type, values: impl IntoIterator<Item = Value<'a>>) -> Self {
        let values = values.into_iter();
        let mut builder = ColumnBuilder::new(ty, values.size_hint().0);
        values.for_each(|value| builder.push(&value));
        builder.finish()
    }

    /// Takes over blobs that are owned, with no copy.
    pub fn shared<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Self {
        let item =
            |value| if let Value::Bytes(bytes) = value { Some(Buffer::from_vec(bytes.into_owned())) } else { None };
        Self::of_buffers(values.into_iter().map(item).collect())
    }

    pub(crate) fn of_buffers(items: Vec<Option<Buffer>>) -> Self {
        let valid = Bits::from_fn(items.len(), |row| items[row].is_some());
        Self::Shared { items: items.into_iter().map(Option::unwrap_or_default).collect(), valid: None }
            .with_validity(Some(valid))
    }

    pub(crate) fn buffer(&self, row: usize) -> Option<Buffer> {
        match self {
            Self::Shared { items, .. } if row < items.len() && !self.value(row).is_null() => Some(items[row].clone()),
            Self::Strings { .. } if let Value::Bytes(bytes) = self.value(row) => Some(Buffer::from(&*bytes)),
            _ => None,
        }
    }

    /// With any shared blobs copied end to end.
    pub fn packed(&self) -> Self {
        match self {
            Self::Shared { items, .. } => Self::from_values(&Type::Blob, (0..items.len()).map(|row| self.value(row))),
            other => other.clone(),
        }
    }

    pub fn repeated(value: &Value, rows: usize) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Word(word) => Self::from_words(vec![*word; rows]),
            Value::Bytes(bytes) => {
                Self::from_strings((0..rows + 1).map(|row| (row * bytes.len()) as i64).collect(), bytes.repeat(rows))
            }
        }
    }

    /// Makes the rows null that `not_null` lacks, and no others.
    pub fn with_validity(mut self, not_null: Option<Bits>) -> Self {
        if let Self::Words { valid, .. } | Self::Strings { valid, .. } | Self::Shared { valid, .. } = &mut self {
            *valid = not_null.filter(|bits| !bits.all()).map(Arc::new);
        }
        self
    }

    #[inline]
    fn valid(&self) -> Option<&Bits> {
        match self {
            Self::Null => None,
            Self::Words { valid, .. } | Self::Strings { valid, .. } | Self::Shared { valid, .. } => valid.as_deref(),
        }
    }

    /// The rows that are not null; `None` if all are not.
    pub fn validity(&self, rows: usize) -> Option<Bits> {
        if let Self::Null = self { Some(Bits::filled(rows, false)) } else { self.valid().cloned() }
    }

    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.valid().map_or(!matches!(self, Self::Null), |valid| valid.get(row))
    }

    /// The rows in which none of `columns` is null; `None` for all rows.
    pub fn joint_validity<'a>(columns: impl IntoIterator<Item = &'a Column>, rows: usize) -> Option<Bits> {
        columns.into_iter().filter_map(|column| column.validity(rows)).reduce(|all, next| all.and(&next))
    }

    /// The words of a column of words. A null row holds any word.
    #[inline]
    pub fn words(&self, rows: usize) -> Cow<'_, [i64]> {
        match self {
            Self::Words { values, .. } => Cow::Borrowed(values),
            _ => Cow::Owned(vec![0; rows]),
        }
    }

    /// A null is NaN.
    pub fn doubles(&self, rows: usize) -> Cow<'_, [f64]> {
        match (self.words(rows), self.validity(rows)) {
            (Cow::Borrowed(words), None) => Cow::Borrowed(bytemuck::cast_slice(words)),
            (words, valid) => {
                let is_valid = |row: i64| valid.as_ref().is_none_or(|valid| valid.get(row as usize));
                let double = |row, word| if is_valid(row) { f64::from_bits(word as u64) } else { f64::NAN };
                millrace_kernels::map::counted(&words, double).into()
            }
        }
    }

    #[inline]
    pub fn value(&self, row: usize) -> Value<'_> {
        match self {
            _ if self.valid().is_some_and(|valid| !valid.get(row)) => Value::Null,
            Self::Null => Value::Null,
            Self::Words { values, .. } => Value::Word(values[row]),
            Self::Strings { offsets, data, .. } => data[offsets[row] as usize..offsets[row + 1] as usize].into(),
            Self::Shared { items, .. } => items[row].as_slice().into(),
        }
    }

    /// It must be [packed](Self::packed).
    pub fn key_part(&self) -> KeyPart<'_> {
        let values = match self {
            Self::Null => KeyValues::Nulls,
            Self::Words { values, .. } => KeyValues::Words(values),
            Self::Strings { offsets, data, .. } => KeyValues::Strings { offsets, data },
            Self::Shared { .. } => unreachable!("keys are packed"),
        };
        KeyPart { values, valid: self.valid() }
    }

    #[inline]
    pub fn slice(&self, start: usize, len: usize) -> Self {
        let valid = self.valid().map(|valid| Arc::new(valid.slice(start, len)));
        match self {
            Self::Null => Self::Null,
            Self::Words { values, .. } => Self::Words { values: sliced(values, start, len), valid },
            Self::Shared { items, .. } => Self::Shared { items: items[start..start + len].into(), valid },
            Self::Strings { offsets, data, .. } => {
                Self::Strings { offsets: sliced(offsets, start, len + 1), data: data.clone(), valid }
            }
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let taken = match self {
            Self::Null => return Self::Null,
            Self::Shared { .. } => {
                return Self::of_buffers(rows.iter().map(|&row| self.buffer(row as usize)).collect());
            }
            Self::Words { values, .. } => Self::from_words(compact::gather(values, rows)),
            Self::Strings { offsets, data, .. } => {
                let (offsets, data) = compact::gather_strings(offsets, data, rows);
                Self::from_strings(offsets, data)
            }
        };
        taken.with_validity(self.valid().map(|valid| Bits::from_fn(rows.len(), |at| valid.get(rows[at] as usize))))
    }

    /// Like [`take`](Self::take), and [`NONE`] gives null.
    pub fn take_or_null(&self, rows: &[u32]) -> Self {
        let taken = self.take(rows);
        if self.valid().is_some() || !compact::has_none(rows) {
            return taken;
        }
        taken.with_validity(Some(Bits::from_fn(rows.len(), |at| rows[at] != NONE)))
    }

    /// Joins columns end to end. Each comes with its length.
    pub fn concat(parts: &[(&Column, usize)]) -> Self {
        let Some((example, _)) = parts.iter().find(|(column, _)| !matches!(column, Self::Null)) else {
            return Self::Null;
        };
        if parts.iter().any(|(column, _)| matches!(column, Self::Shared { .. })) {
            return Self::of_buffers(
                parts.iter().flat_map(|(column, len)| (0..*len).map(|row| column.buffer(row))).collect(),
            );
        }
        let ty = if matches!(example, Self::Words { .. }) { Type::Long } else { Type::Blob };
        let mut builder = ColumnBuilder::new(&ty, parts.iter().map(|(_, len)| len).sum());
        for &(column, len) in parts {
            builder.append(column, len);
        }
        builder.finish()
    }

    /// The bytes that this column's own rows take.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Words { values, .. } => values.len() * 8,
            Self::Shared { items, .. } => {
                items.chunk_by(Buffer::ptr_eq).map(|same| size_of_val(same) + same[0].len()).sum()
            }
            Self::Strings { offsets, .. } => offsets.len() * 8 + (offsets[offsets.len() - 1] - offsets[0]) as usize,
        }
    }
}

pub struct ColumnBuilder {
    /// The values of a column of words, or else the offsets of its strings.
    words: Vec<i64>,
    data: Option<Vec<u8>>,
    null_rows: Vec<u32>,
}

impl ColumnBuilder {
    pub fn new(ty: &Type, capacity: usize) -> Self {
        let mut words = Vec::with_capacity(capacity + 1);
        let data = (!ty.is_word()).then(|| {
            words.push(0);
            Vec::new()
        });
        Self { words, data, null_rows: Vec::new() }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.words.len() - usize::from(self.data.is_some())
    }

    #[inline(always)]
    pub fn push(&mut self, value: &Value) {
        match value {
            Value::Word(word) => self.words.push(*word),
            Value::Bytes(bytes) => self.push_bytes(bytes),
            Value::Null => self.push_null(),
        }
    }

    #[inline]
    fn push_bytes(&mut self, bytes: &[u8]) {
        let data = self.data.as_mut().expect("a string was put in a column of words");
        data.extend_from_slice(bytes);
        self.words.push(data.len() as i64);
    }

    /// Pushes each item of an array, and gives how many there were.
    pub fn push_items(&mut self, element: &Type, bytes: &[u8]) -> usize {
        match element.is_word().then(|| array::words_and_flags(bytes)) {
            Some((words, flags)) if !flags.contains(&0) => {
                self.words.extend(words.iter().map(|&word| i64::from_le_bytes(word)));
                words.len()
            }
            _ => array::items(element, bytes).map(|item| self.push(&item)).count(),
        }
    }

    pub fn push_null(&mut self) {
        self.null_rows.push(self.rows() as u32);
        self.words.push(self.data.as_ref().map_or(0, |data| data.len() as i64));
    }

    fn append(&mut self, column: &Column, len: usize) {
        if let Some(valid) = column.validity(len) {
            let first = self.rows() as u32;
            self.null_rows.extend(compact::indices(&valid.inverted()).iter().map(|row| first + row));
        }
        match (column, &mut self.data) {
            (Column::Strings { offsets, data, .. }, Some(all)) => {
                let shift = all.len() as i64 - offsets[0];
                all.extend_from_slice(&data[offsets[0] as usize..offsets[len] as usize]);
                self.words.extend(offsets[1..].iter().map(|offset| offset + shift));
            }
            (_, Some(all)) => self.words.resize(self.words.len() + len, all.len() as i64),
            (_, None) => self.words.extend_from_slice(&column.words(len)),
        }
    }

    pub fn finish(self) -> Column {
        let valid = (!self.null_rows.is_empty()).then(|| {
            let mut valid = Bits::filled(self.rows(), true);
            self.null_rows.iter().for_each(|&row| valid.set(row as usize, false));
            valid
        });
        match self.data {
            Some(data) => Column::from_strings(self.words, data),
            None => Column::from_words(self.words),
        }
        .with_validity(valid)
    }
}
