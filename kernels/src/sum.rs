//! A sum of doubles with no rounding error, so that a value that is added and later removed leaves no trace.
//!
//! The sum is held as several doubles whose true total is the answer (Shewchuk's expansions). Two are enough for
//! nearly all real data; the others, and the counts of values that are not finite, live in a box.

use serde::{Deserialize, Serialize};

/// Values this large are summed apart and scaled down, so that no partial sum overflows.
const HUGE: f64 = 1e280;
const HUGE_SCALE: f64 = (1_u128 << 100) as f64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExactSum {
    high: f64,
    low: f64,
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Rare {
    parts: Vec<f64>,
    huge_parts: Vec<f64>,
    nans: i64,
    infinities: i64,
    negative_infinities: i64,
}

/// The rounded sum, and what the rounding lost.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

#[inline]
fn two_product(a: f64, b: f64) -> (f64, f64) {
    (a * b, a.mul_add(b, -(a * b)))
}

/// Adds to parts that ascend in size and do not overlap, and keeps them so.
fn grow(parts: &mut Vec<f64>, mut value: f64) {
    parts.retain_mut(|part| {
        (value, *part) = two_sum(value, *part);
        *part != 0.0
    });
    if value != 0.0 {
        parts.push(value);
    }
}

/// A sum of products. What rounding takes from each is summed apart, so that two doubles are enough for each sum.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProductSum {
    rounded: ExactSum,
    errors: ExactSum,
}

impl ProductSum {
    /// Adds `a * b`, or with a `sign` of -1 removes it.
    #[inline]
    pub fn change(&mut self, a: f64, b: f64, sign: i8) {
        let (product, error) = two_product(a, b);
        self.rounded.change(product, sign);
        if product.is_finite() {
            self.errors.change(error, sign);
        }
    }

    pub fn is_finite(&self) -> bool {
        self.rounded.value().is_finite()
    }

    /// `count * self - a * b`, which cancels badly in doubles.
    pub fn spread(&self, count: f64, [a, b]: [&ExactSum; 2]) -> f64 {
        /// Pairs of doubles hold 106 bits, so a result this large beside its terms is within one unit of its last place.
        const LEAST_SHARE: f64 = 1.0 / (1_u64 << 40) as f64;
        if let [Some(rounded), Some(errors), Some(a), Some(b)] = [&self.rounded, &self.errors, a, b].map(ExactSum::pair)
        {
            let ((first, first_error), (second, second_error)) = (two_product(count, rounded.0), two_product(a.0, b.0));
            let (difference, error) = two_sum(first, -second);
            let rest = count * (rounded.1 + errors.0) - (a.0 * b.1 + a.1 * b.0);
            let spread = difference + (error + (first_error - second_error) + rest);
            if spread.abs() > LEAST_SHARE * first.abs().max(second.abs()).max((count * errors.0).abs() / f64::EPSILON) {
                return spread;
            }
        }
        let mut spread = ExactSum::default();
        self.rounded.parts().chain(self.errors.parts()).for_each(|part| spread.change_by_product(part, count, 1));
        a.parts().for_each(|a| b.parts().for_each(|b| spread.change_by_product(-a, b, 1)));
        spread.value()
    }
}

impl ExactSum {
    /// The rounded sum and the rest, if that is all there is.
    #[inline]
    fn pair(&self) -> Option<(f64, f64)> {
        self.rare.is_none().then(|| two_sum(self.high, self.low))
    }

    #[inline]
    pub fn add(&mut self, value: f64) {
        self.change(value, 1);
    }

    #[inline]
    pub fn remove(&mut self, value: f64) {
        self.change(value, -1);
    }

    /// Adds `a * b` without rounding it, or with a `sign` of -1 removes it.
    #[inline]
    pub fn change_by_product(&mut self, a: f64, b: f64, sign: i8) {
        let (product, error) = two_product(a, b);
        self.change(product, sign);
        if product.is_finite() {
            self.change(error, sign);
        }
    }

    /// Adds `value`, or with a `sign` of -1 removes it.
    #[inline]
    pub fn change(&mut self, value: f64, sign: i8) {
        let (high, error) = two_sum(self.high, if sign < 0 { -value } else { value });
        let (low, lost) = two_sum(self.low, error);
        if lost == 0.0 && value.abs() < HUGE && self.rare.is_none() {
            (self.high, self.low) = (high, low);
        } else {
            self.change_rare(value, sign);
        }
    }

    #[cold]
    fn change_rare(&mut self, value: f64, sign: i8) {
        let rare = self.rare.get_or_insert_default();
        for part in [std::mem::take(&mut self.low), std::mem::take(&mut self.high)] {
            grow(&mut rare.parts, part);
        }
        match value {
            f64::INFINITY => rare.infinities += i64::from(sign),
            f64::NEG_INFINITY => rare.negative_infinities += i64::from(sign),
            _ if value.is_nan() => rare.nans += i64::from(sign),
            _ if value.abs() >= HUGE => grow(&mut rare.huge_parts, value * f64::from(sign) / HUGE_SCALE),
            _ => grow(&mut rare.parts, value * f64::from(sign)),
        }
        let is_ordinary = (rare.nans, rare.infinities, rare.negative_infinities, rare.huge_parts.len()) == (0, 0, 0, 0);
        if is_ordinary && rare.parts.len() <= 2 {
            self.high = rare.parts.pop().unwrap_or(0.0);
            self.low = rare.parts.pop().unwrap_or(0.0);
            self.rare = None;
        }
    }

    #[inline(always)]
    pub fn value(&self) -> f64 {
        self.rare.as_ref().map_or(self.high + self.low, |rare| self.rare_value(rare))
    }

    #[cold]
    fn rare_value(&self, rare: &Rare) -> f64 {
        match (rare.nans > 0, rare.infinities > 0, rare.negative_infinities > 0) {
            (false, false, false) => self.parts().fold(0.0, |sum, part| sum + part),
            (false, true, false) => f64::INFINITY,
            (false, false, true) => f64::NEG_INFINITY,
            _ => f64::NAN,
        }
    }

    /// Doubles whose true total is the sum of the finite values.
    pub fn parts(&self) -> impl Iterator<Item = f64> + Clone {
        let (parts, huge_parts) = self.rare.as_ref().map_or((&[][..], &[][..]), |rare| (&rare.parts, &rare.huge_parts));
        let huge = huge_parts.iter().map(|part| part * HUGE_SCALE);
        [self.low, self.high].into_iter().chain(parts.iter().copied()).chain(huge).filter(|&part| part != 0.0)
    }
}
