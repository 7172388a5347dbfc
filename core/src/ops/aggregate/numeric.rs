//! Counts, sums and deviations. Their sums are exact, so a row that has left leaves no trace.

use millrace_kernels::{ExactSum, ProductSum};
use serde::{Deserialize, Serialize};

use super::{Fold, Inputs};
use crate::data::MONEY_SCALE;
use crate::{Fault, Type, Value};

/// Reads an argument of any numeric type as a double.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Double,
    /// A whole number of these fractions.
    Scaled(f64),
}

impl Number {
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Double => Self::Double,
            Type::Money => Self::Scaled(MONEY_SCALE as f64),
            _ => Self::Scaled(1.0),
        }
    }

    #[inline(always)]
    pub fn read(self, inputs: &Inputs, arg: usize, row: usize) -> f64 {
        match self {
            Self::Double => inputs.double(arg, row),
            Self::Scaled(scale) => inputs.word(arg, row) as f64 / scale,
        }
    }
}

/// A fold whose removal is its addition with the other sign. As in Esper, its count stops at zero, since an outer join
/// can delete more than it inserted.
macro_rules! signed_changes {
    ($cell:ident => $is_last:expr) => {
        #[inline(always)]
        fn add(&self, cell: &mut Self::Cell, inputs: &Inputs, row: usize) {
            self.change(cell, inputs, row, 1);
        }

        #[inline(always)]
        fn remove(&self, $cell: &mut Self::Cell, inputs: &Inputs, row: usize) {
            if $is_last { *$cell = Default::default() } else { self.change($cell, inputs, row, -1) }
        }
    };
}

pub(super) struct Count;

impl Count {
    #[inline(always)]
    fn change(&self, count: &mut i64, _: &Inputs, _: usize, sign: i8) {
        *count += i64::from(sign);
    }
}

impl Fold for Count {
    type Cell = i64;
    signed_changes!(count => *count <= 1);

    #[inline(always)]
    fn read<'a>(&self, count: &'a i64) -> Result<Value<'a>, Fault> {
        Ok((*count).into())
    }
}

pub(super) struct WholeSum {
    pub ty: Type,
    pub is_mean: bool,
}

impl WholeSum {
    #[inline(always)]
    fn change(&self, (count, sum): &mut (i64, i128), inputs: &Inputs, row: usize, sign: i8) {
        *count += i64::from(sign);
        *sum += i128::from(inputs.word(0, row)) * i128::from(sign);
    }
}

impl Fold for WholeSum {
    type Cell = (i64, i128);
    signed_changes!(cell => cell.0 <= 1);

    #[inline(always)]
    fn read<'a>(&self, &(count, sum): &'a (i64, i128)) -> Result<Value<'a>, Fault> {
        let narrow = i64::try_from(sum);
        Ok(match self.ty {
            _ if count == 0 => Value::Null,
            Type::Money if self.is_mean => (sum as f64 / (count as f64 * MONEY_SCALE as f64)).into(),
            _ if self.is_mean => (narrow.map_or_else(|_| sum as f64, |sum| sum as f64) / count as f64).into(),
            _ => narrow
                .map_err(|_| Fault::new("overflow", format_args!("the sum {sum} is out of range for long")))?
                .into(),
        })
    }
}

pub(super) struct DoubleSum {
    pub is_mean: bool,
}

impl DoubleSum {
    #[inline(always)]
    fn change(&self, (count, sum): &mut (i64, ExactSum), inputs: &Inputs, row: usize, sign: i8) {
        *count += i64::from(sign);
        sum.change(inputs.double(0, row), sign);
    }
}

impl Fold for DoubleSum {
    type Cell = (i64, ExactSum);
    signed_changes!(cell => cell.0 <= 1);

    #[inline(always)]
    fn read<'a>(&self, (count, sum): &'a (i64, ExactSum)) -> Result<Value<'a>, Fault> {
        Ok((*count != 0).then(|| if self.is_mean { sum.value() / *count as f64 } else { sum.value() }).into())
    }
}

/// Of a weight and a value.
pub(super) struct WeightedMean(pub [Number; 2]);

impl WeightedMean {
    fn change(&self, [weights, products]: &mut [ExactSum; 2], inputs: &Inputs, row: usize, sign: i8) {
        let weight = self.0[0].read(inputs, 0, row);
        weights.change(weight, sign);
        products.change_by_product(weight, self.0[1].read(inputs, 1, row), sign);
    }
}

impl Fold for WeightedMean {
    type Cell = [ExactSum; 2];
    signed_changes!(cell => false);

    fn read<'a>(&self, [weights, products]: &'a [ExactSum; 2]) -> Result<Value<'a>, Fault> {
        Ok((weights.value() != 0.0).then(|| products.value() / weights.value()).into())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Moments {
    count: i64,
    sum: ExactSum,
    squares: ProductSum,
}

impl Moments {
    #[inline]
    fn change(&mut self, value: f64, sign: i8) {
        self.count += i64::from(sign);
        self.sum.change(value, sign);
        self.squares.change(value, value, sign);
    }
}

/// The sample standard deviation.
pub(super) struct Deviation {
    pub number: Number,
    /// What one value gives.
    pub of_one: Option<f64>,
}

impl Deviation {
    #[inline]
    fn change(&self, moments: &mut Moments, inputs: &Inputs, row: usize, sign: i8) {
        moments.change(self.number.read(inputs, 0, row), sign);
    }
}

impl Fold for Deviation {
    type Cell = Moments;
    signed_changes!(moments => moments.count <= 1);

    fn read<'a>(&self, Moments { count, sum, squares }: &'a Moments) -> Result<Value<'a>, Fault> {
        if *count <= 1 {
            return Ok(self.of_one.filter(|_| *count == 1).into());
        }
        if !squares.is_finite() {
            return Ok(f64::NAN.into());
        }
        let count = *count as f64;
        Ok((squares.spread(count, [sum, sum]).max(0.0) / (count * (count - 1.0))).sqrt().into())
    }
}

/// Pearson's.
pub(super) struct Correlation(pub [Number; 2]);

impl Correlation {
    fn change(&self, (x, y, products): &mut (Moments, Moments, ProductSum), inputs: &Inputs, row: usize, sign: i8) {
        let (a, b) = (self.0[0].read(inputs, 0, row), self.0[1].read(inputs, 1, row));
        x.change(a, sign);
        y.change(b, sign);
        products.change(a, b, sign);
    }
}

impl Fold for Correlation {
    type Cell = (Moments, Moments, ProductSum);
    signed_changes!(cell => cell.0.count <= 1);

    fn read<'a>(&self, (x, y, products): &'a Self::Cell) -> Result<Value<'a>, Fault> {
        if !x.squares.is_finite() || !y.squares.is_finite() {
            return Ok(f64::NAN.into());
        }
        let size = |own: &Moments| own.squares.spread(own.count as f64, [&own.sum; 2]).sqrt();
        let (joint, sizes) = (products.spread(x.count as f64, [&x.sum, &y.sum]), size(x) * size(y));
        Ok((sizes > 0.0).then(|| (joint / sizes).clamp(-1.0, 1.0)).into())
    }
}
