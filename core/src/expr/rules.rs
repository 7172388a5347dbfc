//! Tests many conditions on a batch in about the time of a few.
//!
//! A condition's conjuncts often compare one *subject*, such as a field, with constants. Between two neighbouring
//! constants, all values of a subject pass the same conjuncts, so they make a *class*. Each class has the set of the
//! rules that it passes, and a row passes those that are in the sets of all its subjects.

use millrace_kernels::keys::KeyTable;
use millrace_kernels::search::{RuleSet, for_each_match, ranks};
use millrace_kernels::{compact, map};

use super::{ColumnEvaluator, Comparison, Expr, Operation};
use crate::data::order::{double_of_rank, rank_of_double};
use crate::data::{Series, Steps};
use crate::{Batch, Column, Type, Value};

/// Indexing a conjunct takes time in proportion to the square of its constants.
const MOST_CONSTANTS: usize = 16;

/// A conjunct that reads one subject.
struct Test<'a> {
    subject: &'a Expr,
    constants: Vec<&'a Value<'static>>,
    whole: &'a Expr,
}

impl<'a> Test<'a> {
    fn of(whole: &'a Expr) -> Option<Self> {
        let (mut subjects, mut constants, mut pending) = (Vec::new(), Vec::new(), vec![whole]);
        while let Some(part) = pending.pop() {
            match (&part.operation, &part.args[..]) {
                (Operation::Literal(_), _) => {}
                (Operation::And | Operation::Or | Operation::Not | Operation::Coalesce, args) => pending.extend(args),
                (Operation::IsNull, [subject]) => subjects.push(subject),
                (Operation::Compare(comparison), [a, b])
                    if a.ty.is_word() || matches!(comparison, Comparison::Equal | Comparison::NotEqual) =>
                {
                    let (subject, constant) = if a.as_literal().is_some() { (b, a) } else { (a, b) };
                    constants.push(constant.as_literal()?);
                    subjects.push(subject);
                }
                _ => return None,
            }
        }
        subjects.dedup();
        let [subject] = subjects[..] else { return None };
        let is_plain = subject.ty.is_word() || subject.ty == Type::Text;
        (is_plain && subject.is_pure() && constants.len() <= MOST_CONSTANTS).then_some(Self {
            subject,
            constants,
            whole,
        })
    }
}

/// The conjuncts that can be indexed, and whether they are all. None may hide the failure of one before it.
fn tests(condition: &Expr) -> (Vec<Test<'_>>, bool) {
    let conjuncts = condition.requirements();
    let tests: Vec<Test> = conjuncts.iter().copied().take_while(|part| !part.can_fail()).filter_map(Test::of).collect();
    let is_whole = tests.len() == conjuncts.len();
    (tests, is_whole)
}

enum Classes {
    /// The rank at which each class but the first begins.
    Ranges(Vec<i64>),
    /// A class for each constant, and one for all other texts.
    Texts(KeyTable),
}

struct Subject {
    expr: Expr,
    classes: Classes,
    /// For each class, and last for null.
    sets: Vec<RuleSet>,
}

/// Sorts as a comparison does, but for NaN, which is highest.
#[inline(always)]
fn rank(word: i64, is_double: bool) -> i64 {
    if is_double { rank_of_double((f64::from_bits(word as u64) + 0.0).to_bits() as i64) } else { word }
}

impl Classes {
    /// Also gives a value of each.
    fn new<'a>(ty: &Type, constants: impl Iterator<Item = &'a Value<'static>>) -> (Self, Vec<Value<'static>>) {
        let mut constants: Vec<Value> = constants.filter(|constant| !constant.is_null()).cloned().collect();
        constants.sort_unstable();
        constants.dedup();
        if *ty == Type::Text {
            let mut table = KeyTable::default();
            table.slots(&[Column::from_values(ty, constants.iter().map(Value::borrowed)).key_part()], constants.len());
            let longest = constants.iter().map(|constant| constant.bytes().len()).max().unwrap_or(0);
            constants.push("?".repeat(longest + 1).into());
            return (Self::Texts(table), constants);
        }
        let is_double = *ty == Type::Double;
        let infinities = [f64::NEG_INFINITY, f64::INFINITY].map(Value::from).into_iter().filter(|_| is_double);
        let ranks = constants.into_iter().chain(infinities).map(|constant| rank(constant.word(), is_double));
        let mut cuts: Vec<i64> = ranks.flat_map(|rank| [rank, rank.saturating_add(1)]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let value = |&rank: &i64| Value::Word(if is_double { double_of_rank(rank) } else { rank });
        let values = [i64::MIN].iter().chain(&cuts).map(value).collect();
        (Self::Ranges(cuts), values)
    }
}

impl Subject {
    /// `tests` are of this subject, each with its rule. A rule that `can_fail` must see the rows that a test is null for.
    fn new(expr: &Expr, tests: &[(usize, Test)], can_fail: &[bool]) -> Self {
        let (classes, mut values) = Classes::new(&expr.ty, tests.iter().flat_map(|(_, test)| test.constants.clone()));
        values.push(Value::Null);
        let (count, mut sets) = (values.len(), vec![[u64::MAX; 16]; values.len()]);
        let steps = Steps::new(Series::repeated(0, count), Series::repeated(0, count));
        let samples = Batch::new(vec![Column::from_values(&expr.ty, values)], Vec::new(), steps);
        for (rule, test) in tests {
            let sample = || Expr::column_of_type(expr.ty.clone(), 0);
            let condition = test.whole.replaced(&mut |part| (part == expr).then(sample)).expect("it has not grown");
            let test = |condition: &Expr| ColumnEvaluator::new(&samples).test(condition);
            let failing = match can_fail[*rule] {
                true => test(&condition.inverted().expect("it is a condition")),
                false => test(&condition).inverted(),
            };
            compact::indices(&failing).iter().for_each(|&class| sets[class as usize][rule / 64] &= !(1 << (rule % 64)));
        }
        Self { expr: expr.clone(), classes, sets }
    }

    fn classes_of(&self, batch: &Batch) -> Vec<u32> {
        let (column, rows, null) =
            (ColumnEvaluator::new(batch).evaluate(&self.expr), batch.len(), self.sets.len() as u32 - 1);
        let mut classes = match &self.classes {
            Classes::Texts(table) => {
                map::unary(&table.find(&[column.packed().key_part()], rows), move |slot| slot.min(null - 1))
            }
            Classes::Ranges(cuts) if self.expr.ty == Type::Double => {
                ranks(cuts, &map::unary(&column.words(rows), |word| rank(word, true)))
            }
            Classes::Ranges(cuts) => ranks(cuts, &column.words(rows)),
        };
        let nulls = column.validity(rows).map(|valid| compact::indices(&valid.inverted()));
        nulls.into_iter().flatten().for_each(|row| classes[row as usize] = null);
        classes
    }
}

/// Up to [`MOST`](Self::MOST) conditions on one stream.
pub struct RuleIndex {
    subjects: Vec<Subject>,
    /// For each rule, whether the rows that are found for it pass its whole condition.
    pub is_whole: Vec<bool>,
}

impl RuleIndex {
    pub const MOST: usize = 8 * size_of::<RuleSet>();

    pub fn can_hold(condition: &Expr) -> bool {
        !tests(condition).0.is_empty()
    }

    /// It must [be able to hold](Self::can_hold) each of them.
    pub fn new(conditions: &[&Expr]) -> Self {
        let (mut by_subject, mut is_whole) = (Vec::<Vec<(usize, Test)>>::new(), Vec::new());
        for (rule, (tests, are_all)) in conditions.iter().copied().map(tests).enumerate() {
            is_whole.push(are_all);
            for test in tests {
                match by_subject.iter_mut().find(|known| known[0].1.subject == test.subject) {
                    Some(known) => known.push((rule, test)),
                    None => by_subject.push(vec![(rule, test)]),
                }
            }
        }
        let can_fail: Vec<bool> = conditions.iter().map(|condition| condition.can_fail()).collect();
        let mut subjects: Vec<Subject> =
            by_subject.iter().map(|tests| Subject::new(tests[0].1.subject, tests, &can_fail)).collect();
        let present: RuleSet =
            std::array::from_fn(|word| !u64::MAX.unbounded_shl(conditions.len().saturating_sub(word * 64) as u32));
        for set in &mut subjects[0].sets {
            set.iter_mut().zip(present).for_each(|(word, present)| *word &= present);
        }
        Self { subjects, is_whole }
    }

    /// Calls `found` with each row and each rule that it may pass or fail with, by ascending row.
    pub fn search(&self, batch: &Batch, found: impl FnMut(u32, usize)) {
        let tests: Vec<_> =
            self.subjects.iter().map(|subject| (&subject.sets[..], subject.classes_of(batch))).collect();
        for_each_match(&tests, batch.len(), found);
    }
}
