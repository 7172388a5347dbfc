use std::borrow::Cow;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use millrace_kernels::{Bits, Operand, compact, compare, map, reduce};

/// A number for each row, such as its time. Few operators read these, so they are worked out only when asked for.
#[derive(Clone, Debug)]
pub enum Series {
    Counted {
        first: i64,
        step: i64,
        len: usize,
    },
    /// Each of `values`, times a positive `unit`.
    Listed {
        values: ScalarBuffer<i64>,
        unit: i64,
    },
    /// A few `rows` of such a list. A filter's output often needs no times, and they have left the cache.
    Picked {
        values: ScalarBuffer<i64>,
        unit: i64,
        rows: Arc<[u32]>,
    },
}

impl Series {
    #[inline]
    pub fn repeated(value: i64, len: usize) -> Self {
        Self::Counted { first: value, step: 0, len }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Counted { len, .. } => *len,
            Self::Listed { values, .. } => values.len(),
            Self::Picked { rows, .. } => rows.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, row: usize) -> i64 {
        debug_assert!(row < self.len());
        match self {
            Self::Counted { first, step, .. } => first + step * row as i64,
            Self::Listed { values, unit } => values[row] * unit,
            Self::Picked { values, unit, rows } => values[rows[row] as usize] * unit,
        }
    }

    /// It must not be empty.
    #[inline]
    pub fn last(&self) -> i64 {
        self.get(self.len() - 1)
    }

    pub fn listed(&self) -> Cow<'_, [i64]> {
        match *self {
            Self::Counted { first, step, len } => (0..len as i64).map(|row| first + step * row).collect(),
            Self::Listed { ref values, unit: 1 } => Cow::Borrowed(values),
            Self::Listed { ref values, unit } => map::unary(values, move |value| value * unit).into(),
            Self::Picked { ref values, unit, ref rows } => {
                map::unary(&compact::gather(values, rows), move |value| value * unit).into()
            }
        }
    }

    pub fn to_buffer(&self) -> ScalarBuffer<i64> {
        match self {
            Self::Listed { values, unit: 1 } => values.clone(),
            _ => self.listed().into_owned().into(),
        }
    }

    pub fn is_ascending(&self) -> bool {
        match self {
            Self::Counted { step, .. } => *step >= 0,
            Self::Listed { values, .. } => reduce::is_ascending(values),
            Self::Picked { .. } => reduce::is_ascending(&self.listed()),
        }
    }

    pub fn has_odd(&self) -> bool {
        match self {
            Self::Counted { len, .. } => (0..*len.min(&2)).any(|row| self.get(row) & 1 == 1),
            Self::Listed { unit, .. } | Self::Picked { unit, .. } => {
                unit & 1 == 1 && reduce::bitwise_or(&self.listed()) & 1 == 1
            }
        }
    }

    /// The rows whose number is not that of the next. The last is among them.
    pub fn ends_of_runs(&self) -> Bits {
        let Some(last) = self.len().checked_sub(1) else { return Bits::default() };
        let differs = match self {
            Self::Counted { step, .. } => Bits::filled(last, *step != 0),
            _ => {
                let values = self.listed();
                let (rows, next) = (Operand::Each(&values[..last]), Operand::Each(&values[1..]));
                compare::integers(compare::Comparison::NotEqual, rows, next, last)
            }
        };
        let mut ends = Bits::from_words(differs.words().to_vec(), last + 1);
        ends.set(last, true);
        ends
    }

    #[inline]
    pub fn slice(&self, start: usize, len: usize) -> Self {
        match *self {
            Self::Counted { first, step, .. } => Self::Counted { first: first + step * start as i64, step, len },
            _ if len == 1 => Self::repeated(self.get(start), 1),
            Self::Listed { ref values, unit } => Self::Listed { values: values.slice(start, len), unit },
            Self::Picked { ref values, unit, ref rows } => {
                Self::Picked { values: values.clone(), unit, rows: rows[start..start + len].into() }
            }
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        match (self, rows) {
            (_, &[only]) => Self::repeated(self.get(only as usize), 1),
            (&Self::Counted { first, step: 0, .. }, _) => Self::repeated(first, rows.len()),
            (&Self::Counted { first, step, .. }, _) => {
                map::unary(rows, move |row| first + step * i64::from(row)).into()
            }
            (Self::Picked { values, unit, rows: picked }, _) => {
                Self::Listed { values: compact::gather(values, &compact::gather(picked, rows)).into(), unit: *unit }
            }
            (Self::Listed { values, unit }, _) if rows.len() < values.len() / 4 => {
                Self::Picked { values: values.clone(), unit: *unit, rows: rows.into() }
            }
            (Self::Listed { values, unit }, _) => {
                Self::Listed { values: compact::gather(values, rows).into(), unit: *unit }
            }
        }
    }

    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().map(Self::listed).collect::<Vec<_>>().concat().into()
    }
}

impl From<ScalarBuffer<i64>> for Series {
    fn from(values: ScalarBuffer<i64>) -> Self {
        Self::Listed { values, unit: 1 }
    }
}

impl From<Vec<i64>> for Series {
    fn from(values: Vec<i64>) -> Self {
        match values[..] {
            [] => Self::repeated(0, 0),
            [only] => Self::repeated(only, 1),
            _ => ScalarBuffer::from(values).into(),
        }
    }
}

impl FromIterator<i64> for Series {
    fn from_iter<I: IntoIterator<Item = i64>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}
