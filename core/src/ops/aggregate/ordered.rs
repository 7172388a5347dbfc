//! Aggregates that rest on the order of values.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use millrace_kernels::ExactSum;
use serde::{Deserialize, Serialize};

use super::numeric::Number;
use super::{Fold, Inputs};
use crate::data::order::{double_of_rank, rank_of_double};
use crate::{Fault, Value};

/// Turns values into ones that sort as they should, and back.
#[derive(Clone, Copy)]
pub(super) struct Ranking {
    pub is_double: bool,
    pub is_greatest: bool,
}

impl Ranking {
    /// The best word has the least rank.
    #[inline(always)]
    fn of_word(self, word: i64) -> i64 {
        (if self.is_double { rank_of_double(word) } else { word }) ^ -i64::from(self.is_greatest)
    }

    #[inline(always)]
    fn word(self, rank: i64) -> i64 {
        let rank = rank ^ -i64::from(self.is_greatest);
        if self.is_double { double_of_rank(rank) } else { rank }
    }

    /// Unlike [`of_word`](Self::of_word), always ascending.
    fn of_value(self, value: Value) -> Value<'static> {
        match value {
            Value::Word(word) if self.is_double => rank_of_double(word).into(),
            value => value.into_owned(),
        }
    }

    fn value<'a>(self, rank: &'a Value) -> Value<'a> {
        match rank {
            Value::Word(rank) if self.is_double => double_of_rank(*rank).into(),
            rank => rank.borrowed(),
        }
    }
}

/// The least or greatest word, where none leaves.
pub(super) struct Extreme(pub Ranking);

impl Fold for Extreme {
    type Cell = Option<i64>;

    #[inline(always)]
    fn add(&self, best: &mut Option<i64>, inputs: &Inputs, row: usize) {
        *best = Some(best.unwrap_or(i64::MAX).min(self.0.of_word(inputs.word(0, row))));
    }

    fn remove(&self, _: &mut Option<i64>, _: &Inputs, _: usize) {}

    #[inline(always)]
    fn read<'a>(&self, best: &'a Option<i64>) -> Result<Value<'a>, Fault> {
        Ok(best.map(|rank| self.0.word(rank)).into())
    }
}

/// The same where the oldest leaves first. A word that a newer one beats can never be the answer, so it is not kept.
pub(super) struct SlidingExtreme(pub Ranking);

impl Fold for SlidingExtreme {
    type Cell = VecDeque<i64>;

    #[inline]
    fn add(&self, ranks: &mut VecDeque<i64>, inputs: &Inputs, row: usize) {
        let rank = self.0.of_word(inputs.word(0, row));
        while ranks.pop_back_if(|last| *last > rank).is_some() {}
        ranks.push_back(rank);
    }

    #[inline]
    fn remove(&self, ranks: &mut VecDeque<i64>, inputs: &Inputs, row: usize) {
        ranks.pop_front_if(|first| *first == self.0.of_word(inputs.word(0, row)));
    }

    #[inline]
    fn read<'a>(&self, ranks: &'a VecDeque<i64>) -> Result<Value<'a>, Fault> {
        Ok(ranks.front().map(|&rank| self.0.word(rank)).into())
    }

    fn heap_bytes(&self, ranks: &VecDeque<i64>) -> usize {
        ranks.capacity() * 8
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Bag {
    counts: BTreeMap<Value<'static>, u64>,
    len: u64,
}

impl Bag {
    /// How many such values there now are.
    fn insert(&mut self, value: Value<'static>) -> u64 {
        let count = self.counts.entry(value).or_default();
        *count += 1;
        self.len += 1;
        *count
    }

    /// How many such values are left; `None` if there was none.
    fn remove(&mut self, value: &Value<'static>) -> Option<u64> {
        let count = self.counts.get_mut(value)?;
        *count -= 1;
        self.len -= 1;
        let left = *count;
        if left == 0 {
            self.counts.remove(value);
        }
        Some(left)
    }

    fn end(&self, is_greatest: bool) -> Option<&Value<'static>> {
        if is_greatest { self.counts.keys().next_back() } else { self.counts.keys().next() }
    }

    fn pop(&mut self, is_greatest: bool) -> Option<Value<'static>> {
        let value = self.end(is_greatest)?.clone();
        self.remove(&value).map(|_| value)
    }

    fn bytes(&self) -> usize {
        self.counts.keys().map(|value| 2 * value.size()).sum()
    }
}

/// The least or greatest value of any type, where any may leave.
pub(super) struct AnyExtreme {
    pub ranking: Ranking,
    pub only_grows: bool,
}

impl Fold for AnyExtreme {
    type Cell = Bag;

    fn add(&self, bag: &mut Bag, inputs: &Inputs, row: usize) {
        bag.insert(self.ranking.of_value(inputs.value(0, row)));
        if self.only_grows && bag.len > 1 {
            bag.pop(!self.ranking.is_greatest);
        }
    }

    fn remove(&self, bag: &mut Bag, inputs: &Inputs, row: usize) {
        bag.remove(&self.ranking.of_value(inputs.value(0, row)));
    }

    fn read<'a>(&self, bag: &'a Bag) -> Result<Value<'a>, Fault> {
        Ok(bag.end(self.ranking.is_greatest).map_or(Value::Null, |rank| self.ranking.value(rank)))
    }

    fn heap_bytes(&self, bag: &Bag) -> usize {
        bag.bytes()
    }
}

fn ranked_number(number: Number, inputs: &Inputs, row: usize) -> Value<'static> {
    rank_of_double(number.read(inputs, 0, row).to_bits() as i64).into()
}

fn number_of(rank: &Value) -> f64 {
    Value::Word(double_of_rank(rank.word())).double()
}

pub(super) struct Median(pub Number);

/// Makes the lower half as large as the upper, or larger by one.
fn balance([lower, upper]: &mut [Bag; 2]) {
    if lower.len > upper.len + 1 {
        lower.pop(true).map(|value| upper.insert(value));
    } else if upper.len > lower.len {
        upper.pop(false).map(|value| lower.insert(value));
    }
}

impl Fold for Median {
    type Cell = [Bag; 2];

    fn add(&self, halves: &mut [Bag; 2], inputs: &Inputs, row: usize) {
        let rank = ranked_number(self.0, inputs, row);
        let is_upper = halves[0].end(true).is_some_and(|middle| rank > *middle);
        halves[usize::from(is_upper)].insert(rank);
        balance(halves);
    }

    fn remove(&self, halves: &mut [Bag; 2], inputs: &Inputs, row: usize) {
        let rank = ranked_number(self.0, inputs, row);
        halves[0].remove(&rank).or_else(|| halves[1].remove(&rank));
        balance(halves);
    }

    fn read<'a>(&self, [lower, upper]: &'a [Bag; 2]) -> Result<Value<'a>, Fault> {
        let above = upper.end(false).filter(|_| upper.len == lower.len).map(number_of);
        Ok(lower.end(true).map(number_of).map(|below| above.map_or(below, |above| below.midpoint(above))).into())
    }

    fn heap_bytes(&self, halves: &[Bag; 2]) -> usize {
        halves.iter().map(Bag::bytes).sum()
    }
}

/// The mean distance from the mean. Values are kept on two sides of the mean, each with its sum, so a change moves
/// only the values that the mean passes.
pub(super) struct MeanDeviation(pub Number);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sides {
    bags: [Bag; 2],
    sums: [ExactSum; 2],
    total: ExactSum,
}

impl Sides {
    fn mean(&self) -> f64 {
        self.total.value() / (self.bags[0].len + self.bags[1].len) as f64
    }

    fn settle(&mut self) {
        let mean = self.mean();
        for (from, to) in [(0, 1), (1, 0)].into_iter().filter(|_| mean.is_finite()) {
            while let Some(rank) =
                self.bags[from].end(from == 0).filter(|rank| (number_of(rank) > mean) == (from == 0)).cloned()
            {
                let count = self.bags[from].counts.remove(&rank).unwrap_or(0);
                self.bags[from].len -= count;
                self.bags[to].len += count;
                self.sums[from].change_by_product(number_of(&rank), count as f64, -1);
                self.sums[to].change_by_product(number_of(&rank), count as f64, 1);
                *self.bags[to].counts.entry(rank).or_default() += count;
            }
        }
    }
}

impl Fold for MeanDeviation {
    type Cell = Sides;

    fn add(&self, sides: &mut Sides, inputs: &Inputs, row: usize) {
        let rank = ranked_number(self.0, inputs, row);
        let side = usize::from(sides.bags[0].end(true).is_none_or(|highest| rank > *highest));
        sides.total.add(number_of(&rank));
        sides.sums[side].add(number_of(&rank));
        sides.bags[side].insert(rank);
        sides.settle();
    }

    fn remove(&self, sides: &mut Sides, inputs: &Inputs, row: usize) {
        let rank = ranked_number(self.0, inputs, row);
        if let Some(side) = (0..2).find(|&side| sides.bags[side].remove(&rank).is_some()) {
            sides.total.remove(number_of(&rank));
            sides.sums[side].remove(number_of(&rank));
            sides.settle();
        }
    }

    fn read<'a>(&self, sides: &'a Sides) -> Result<Value<'a>, Fault> {
        let (below, above, mean) = (sides.bags[0].len as f64, sides.bags[1].len as f64, sides.mean());
        let mut distance = sides.sums[1].clone();
        sides.sums[0].parts().for_each(|part| distance.add(-part));
        distance.change_by_product(mean, below - above, 1);
        Ok((below + above > 0.0)
            .then(|| if mean.is_finite() { distance.value().max(0.0) / (below + above) } else { f64::NAN })
            .into())
    }

    fn heap_bytes(&self, sides: &Sides) -> usize {
        sides.bags.iter().map(Bag::bytes).sum()
    }
}

/// The commonest value; of equally common ones, the least.
pub(super) struct Mode(pub Ranking);

type Frequencies = (Bag, BTreeSet<(Reverse<u64>, Value<'static>)>);

impl Fold for Mode {
    type Cell = Frequencies;

    fn add(&self, (bag, by_count): &mut Frequencies, inputs: &Inputs, row: usize) {
        let rank = self.0.of_value(inputs.value(0, row));
        let count = bag.insert(rank.clone());
        by_count.remove(&(Reverse(count - 1), rank.clone()));
        by_count.insert((Reverse(count), rank));
    }

    fn remove(&self, (bag, by_count): &mut Frequencies, inputs: &Inputs, row: usize) {
        let rank = self.0.of_value(inputs.value(0, row));
        let Some(count) = bag.remove(&rank) else { return };
        by_count.remove(&(Reverse(count + 1), rank.clone()));
        by_count.extend((count > 0).then_some((Reverse(count), rank)));
    }

    fn read<'a>(&self, (_, by_count): &'a Frequencies) -> Result<Value<'a>, Fault> {
        Ok(by_count.first().map_or(Value::Null, |(_, rank)| self.0.value(rank)))
    }

    fn heap_bytes(&self, (bag, _): &Frequencies) -> usize {
        2 * bag.bytes()
    }
}

/// The second argument of the row whose first is least or greatest; of equal rows, the oldest.
pub(super) struct ValueAtExtreme {
    pub ranking: Ranking,
    pub only_grows: bool,
}

/// Values by rank and arrival, and how many rows have come.
type Candidates = (BTreeMap<(Value<'static>, i64), Value<'static>>, i64);

impl Fold for ValueAtExtreme {
    type Cell = Candidates;

    fn add(&self, (candidates, count): &mut Candidates, inputs: &Inputs, row: usize) {
        *count += 1;
        let rank = (self.ranking.of_value(inputs.value(0, row)), inputs.serial(row).unwrap_or(*count));
        candidates.insert(rank, inputs.value(1, row).into_owned());
        if self.only_grows && candidates.len() > 1 {
            let ranks: Vec<_> = candidates.keys().map(|(rank, _)| rank).collect();
            if self.ranking.is_greatest && ranks[0] != ranks[1] {
                candidates.pop_first()
            } else {
                candidates.pop_last()
            };
        }
    }

    fn remove(&self, (candidates, _): &mut Candidates, inputs: &Inputs, row: usize) {
        let from = (self.ranking.of_value(inputs.value(0, row)), inputs.serial(row).unwrap_or(i64::MIN));
        if let Some(found) = candidates.range(&from..).next().map(|(key, _)| key.clone()).filter(|key| key.0 == from.0)
        {
            candidates.remove(&found);
        }
    }

    fn read<'a>(&self, (candidates, _): &'a Candidates) -> Result<Value<'a>, Fault> {
        let best = match candidates.last_key_value() {
            Some(((rank, _), _)) if self.ranking.is_greatest => candidates.range((rank.clone(), i64::MIN)..).next(),
            _ => candidates.first_key_value(),
        };
        Ok(best.map_or(Value::Null, |(_, value)| value.borrowed()))
    }

    fn heap_bytes(&self, (candidates, _): &Candidates) -> usize {
        candidates.iter().map(|((rank, _), value)| 2 * (rank.size() + value.size())).sum()
    }
}
