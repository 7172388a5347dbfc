//! The built-in aggregates, and which fold serves each.

use super::numeric::{Correlation, Count, Deviation, DoubleSum, Number, WeightedMean, WholeSum};
use super::ordered::{AnyExtreme, Extreme, MeanDeviation, Median, Mode, Ranking, SlidingExtreme, ValueAtExtreme};
use super::sequence::{Numbered, Opcodes, Pick, Queue, Recent};
use super::{Accumulator, AggregateFunction, Setup, accumulator};
use crate::Type;
use crate::plan::Removal;

type Built = Box<dyn Accumulator>;

fn same(types: &[Type]) -> Option<Type> {
    if let [ty] = types { Some(ty.clone()) } else { None }
}

fn comparable(types: &[Type]) -> Option<Type> {
    same(types).filter(|ty| ty.element().is_none())
}

fn double(types: &[Type]) -> Option<Type> {
    same(types).filter(Type::is_number).map(|_| Type::Double)
}

fn second(types: &[Type]) -> Option<Type> {
    comparable(types.get(..1)?).and(same(&types[1..]))
}

fn number(setup: &Setup) -> Number {
    Number::of(&setup.types[0])
}

fn ranking(setup: &Setup, is_greatest: bool) -> Ranking {
    Ranking { is_double: setup.types[0] == Type::Double, is_greatest }
}

fn only_grows(setup: &Setup) -> bool {
    *setup.removal == Removal::Never
}

fn sum(setup: &Setup, is_mean: bool) -> Built {
    match &setup.types[0] {
        Type::Double => accumulator(DoubleSum { is_mean }, setup),
        ty => accumulator(WholeSum { ty: ty.clone(), is_mean }, setup),
    }
}

fn deviation(setup: &Setup, of_one: Option<f64>) -> Built {
    accumulator(Deviation { number: number(setup), of_one }, setup)
}

fn extreme(setup: &Setup, is_greatest: bool) -> Built {
    let ranking = ranking(setup, is_greatest);
    match setup.removal {
        Removal::Never if setup.types[0].is_word() => accumulator(Extreme(ranking), setup),
        Removal::OldestFirst | Removal::After(_) if setup.types[0].is_word() && !setup.call.is_distinct => {
            accumulator(SlidingExtreme(ranking), setup)
        }
        _ => accumulator(AnyExtreme { ranking, only_grows: only_grows(setup) }, setup),
    }
}

fn value_at_extreme(setup: &Setup, is_greatest: bool) -> Built {
    accumulator(ValueAtExtreme { ranking: ranking(setup, is_greatest), only_grows: only_grows(setup) }, setup)
}

fn sequence(setup: &Setup, pick: Pick) -> Built {
    let is_word = setup.types[0].is_word();
    match (setup.removal, &pick) {
        (Removal::Never, &Pick::FromNewest(position @ 0)) if is_word => accumulator(Recent::<1> { position }, setup),
        (Removal::Never, &Pick::FromNewest(position @ 1..3)) if is_word => accumulator(Recent::<3> { position }, setup),
        (Removal::ByKey(_), _) => accumulator(Numbered(pick), setup),
        _ => accumulator(Queue { pick, only_grows: only_grows(setup) }, setup),
    }
}

fn position(setup: &Setup) -> usize {
    usize::try_from(setup.call.constant.word()).unwrap_or(usize::MAX)
}

pub(crate) fn builtins() -> Vec<AggregateFunction> {
    let plain = |name, returns, build| AggregateFunction {
        name,
        returns,
        build,
        takes_nulls: false,
        is_ordered: false,
        keeps_values: false,
    };
    let keeping = |function| AggregateFunction { keeps_values: true, ..function };
    let ordered =
        |name, returns, build| AggregateFunction { takes_nulls: true, is_ordered: true, ..plain(name, returns, build) };
    let summed =
        |types: &[Type]| same(types).filter(Type::is_number).map(|ty| if ty == Type::Int { Type::Long } else { ty });
    let of_two = |types: &[Type]| (types.len() == 2 && types.iter().all(Type::is_number)).then_some(Type::Double);
    let joined =
        |setup: &Setup| sequence(setup, Pick::Joined(setup.types[0].clone(), setup.call.constant.bytes().to_vec()));
    vec![
        plain("count", |types| (types.len() <= 1).then_some(Type::Long), |setup| accumulator(Count, setup)),
        plain("sum", summed, |setup| sum(setup, false)),
        plain("avg", double, |setup| sum(setup, true)),
        plain("weighted_avg", of_two, |setup| {
            accumulator(WeightedMean([number(setup), Number::of(&setup.types[1])]), setup)
        }),
        plain("correl", of_two, |setup| accumulator(Correlation([number(setup), Number::of(&setup.types[1])]), setup)),
        plain("stddev", double, |setup| deviation(setup, None)),
        plain("stddev_or_zero", double, |setup| deviation(setup, Some(0.0))),
        plain("min", comparable, |setup| extreme(setup, false)),
        plain("max", comparable, |setup| extreme(setup, true)),
        keeping(plain("median", double, |setup| accumulator(Median(number(setup)), setup))),
        keeping(plain("avedev", double, |setup| accumulator(MeanDeviation(number(setup)), setup))),
        keeping(plain("mode", comparable, |setup| accumulator(Mode(ranking(setup, false)), setup))),
        ordered("minby", second, |setup| value_at_extreme(setup, false)),
        ordered("maxby", second, |setup| value_at_extreme(setup, true)),
        ordered("first", same, |setup| sequence(setup, Pick::FromOldest(position(setup)))),
        ordered("last", same, |setup| sequence(setup, Pick::FromNewest(position(setup)))),
        keeping(ordered(
            "window",
            |types| same(types).map(Type::array_of),
            |setup| sequence(setup, Pick::Array(setup.types[0].clone())),
        )),
        keeping(AggregateFunction {
            takes_nulls: false,
            ..ordered("concat", |types| same(types).map(|_| Type::Text), joined)
        }),
        plain("last_opcode", |types| types.is_empty().then_some(Type::Text), |setup| accumulator(Opcodes::Last, setup)),
        plain(
            "count_opcode",
            |types| types.is_empty().then_some(Type::Long),
            |setup| accumulator(Opcodes::Count(setup.call.constant.clone()), setup),
        ),
    ]
}
