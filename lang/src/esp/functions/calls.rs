//! The functions of the function language that need only their arguments.

use millrace_core::expr::{Arithmetic, Comparison, Summary};
use millrace_core::{Error, Expr, Registry, Result, Type, bail};

use super::values::{alike, compare, double, is_several, number, one, text, text_or_empty, truth, whole};

const ANY: usize = usize::MAX;
const DEFAULT_TIME_FORMAT: &str = "%a %b %e %H:%M:%S %Y";

struct Call<'a> {
    args: Vec<Expr>,
    registry: &'a Registry,
}

type Lower = fn(&Call) -> Result<Expr>;

/// Those that [`Scope`](super::Scope) lowers itself.
const OF_SCOPE: [&str; 10] = [
    "eventCounter",
    "eventNumber",
    "guid",
    "input",
    "json",
    "listItem",
    "listSize",
    "mapValue",
    "mapValues",
    "setContains",
];

/// Each with the fewest and the most arguments that it takes.
const FUNCTIONS: &[(&str, usize, usize, Lower)] = &[
    ("true", 0, 0, |_| Ok(true.into())),
    ("false", 0, 0, |_| Ok(false.into())),
    ("outputNull", 0, 0, |_| Ok(Expr::null())),
    ("boolean", 1, 1, |call| call.truth(0)),
    ("not", 1, 1, |call| call.truth(0)?.inverted()),
    ("and", 1, ANY, |call| Expr::and(call.each(0, |arg| truth(arg, call.registry))?)),
    ("or", 1, ANY, |call| Expr::or(call.each(0, |arg| truth(arg, call.registry))?)),
    ("isNull", 1, 1, |call| one(call.arg(0))?.is_null()),
    ("isSet", 1, 1, |call| one(call.arg(0))?.is_null()?.inverted()),
    ("if", 2, 3, |call| call.choice(0, |condition| truth(condition, call.registry))),
    ("ifNext", 2, ANY, |call| call.choice(0, |condition| truth(condition, call.registry))),
    ("switch", 3, ANY, |call| call.choice(1, |label| compare(call.arg(0), Comparison::Equal, label, call.registry))),
    ("index", 2, ANY, |call| Expr::array(alike(call.args[1..].to_vec())?)?.index(call.whole(0)?)),
    ("equals", 2, ANY, |call| Expr::or(call.against(Comparison::Equal)?)),
    ("nequals", 2, ANY, |call| Expr::or(call.against(Comparison::Equal)?)?.inverted()),
    ("gt", 2, ANY, |call| Expr::and(call.against(Comparison::Greater)?)),
    ("gte", 2, ANY, |call| Expr::and(call.against(Comparison::GreaterOrEqual)?)),
    ("lt", 2, ANY, |call| Expr::and(call.against(Comparison::Less)?)),
    ("lte", 2, ANY, |call| Expr::and(call.against(Comparison::LessOrEqual)?)),
    ("between", 3, 3, |call| {
        Expr::and([call.against(Comparison::Greater)?.remove(0), call.against(Comparison::Less)?.remove(1)])
    }),
    ("compare", 2, 2, |call| {
        let branch = |(comparison, sign): (Comparison, i32)| Ok((call.against(comparison)?.remove(0), sign.into()));
        let signs = [(Comparison::Less, -1), (Comparison::Greater, 1), (Comparison::LessOrEqual, 0)];
        Expr::case(signs.into_iter().map(branch).collect::<Result<_>>()?, Expr::null())
    }),
    ("number", 1, 1, |call| double(call.arg(0))),
    ("long", 1, 1, |call| call.whole(0)),
    ("integer", 1, 1, |call| call.whole(0)?.to(&Type::Int)),
    ("sum", 1, ANY, |call| {
        let terms = call.each(0, |arg| call.summarised(arg, Summary::Sum))?;
        let zero = Expr::from(0).to(&Expr::common_type(&terms)?)?;
        let or_zero = |term| Expr::coalesce(vec![term, zero.clone()]);
        folded(terms.into_iter().map(or_zero).collect::<Result<_>>()?, Arithmetic::Add)
    }),
    ("min", 1, ANY, |call| {
        Expr::array(call.each(0, |arg| call.summarised(arg, Summary::Min))?)?.summarised(Summary::Min)
    }),
    ("max", 1, ANY, |call| {
        Expr::array(call.each(0, |arg| call.summarised(arg, Summary::Max))?)?.summarised(Summary::Max)
    }),
    ("diff", 1, ANY, |call| folded(call.each(0, number)?, Arithmetic::Subtract)),
    ("product", 1, ANY, |call| folded(call.each(0, number)?, Arithmetic::Multiply)),
    ("quotient", 1, ANY, |call| folded(call.each(0, number)?, Arithmetic::Divide)),
    ("mod", 2, 2, |call| folded(call.each(0, number)?, Arithmetic::Remainder)),
    ("increment", 1, 1, |call| number(call.arg(0))?.arithmetic(Arithmetic::Add, 1.into())),
    ("decrement", 1, 1, |call| number(call.arg(0))?.arithmetic(Arithmetic::Subtract, 1.into())),
    ("neg", 1, 1, |call| number(call.arg(0))?.negated()),
    ("negate", 1, 1, |call| number(call.arg(0))?.negated()),
    ("abs", 1, 1, |call| call.registry.call("abs", call.each(0, number)?)),
    ("round", 1, 1, |call| call.registry.call("round", call.each(0, number)?)),
    ("floor", 1, 1, |call| call.registry.call("floor", call.each(0, number)?)?.to(&Type::Long)),
    ("ceiling", 1, 1, |call| call.registry.call("ceil", call.each(0, number)?)?.to(&Type::Long)),
    ("precision", 2, 2, |call| call.registry.call("toFixed", vec![double(call.arg(0))?, call.whole(1)?])),
    ("string", 1, 1, |call| call.text(0)),
    ("string", 0, ANY, |call| call.joined(0, "".into())),
    ("concat", 0, ANY, |call| call.joined(0, "".into())),
    ("concatDelim", 1, ANY, |call| call.joined(1, call.text(0)?)),
    ("contains", 2, ANY, |call| call.any_of("contains")),
    ("startsWith", 2, ANY, |call| call.any_of("startsWith")),
    ("endsWith", 2, ANY, |call| call.any_of("endsWith")),
    ("indexOf", 2, 2, |call| call.of_texts("indexOf")),
    ("lastIndexOf", 2, 2, |call| call.of_texts("lastIndexOf")),
    ("stringLength", 1, 1, |call| call.of_texts("length")),
    ("length", 1, 1, |call| call.of_texts("length")),
    ("toLower", 1, 1, |call| call.of_texts("toLowerCase")),
    ("toUpper", 1, 1, |call| call.of_texts("toUpperCase")),
    ("strip", 1, 1, |call| call.of_texts("strip")),
    ("normalizeSpace", 1, 1, |call| call.of_texts("normalizeSpace")),
    ("translate", 3, 3, |call| call.of_texts("translate")),
    ("substringBefore", 2, 2, |call| call.of_texts("substringBefore")),
    ("substringAfter", 2, 2, |call| call.of_texts("substringAfter")),
    ("substring", 2, 3, |call| {
        let start = [call.text(0)?, call.whole(1)?.arithmetic(Arithmetic::Add, 1.into())?];
        call.registry.call("mid", [&start[..], &call.each(2, |count| whole(count, call.registry))?].concat())
    }),
    ("urlEncode", 1, 1, |call| call.of_texts("urlEncode")),
    ("urlDecode", 1, 1, |call| call.of_texts("urlDecode")),
    ("base64Encode", 1, 1, |call| call.of_texts("base64Encode")),
    ("base64EncodeBinary", 1, 1, |call| call.registry.call("base64Encode", vec![one(call.arg(0))?])),
    ("base64Decode", 1, 1, |call| call.of_texts("base64Decode")?.to(&Type::Text)),
    ("base64DecodeBinary", 1, 1, |call| call.of_texts("base64Decode")),
    ("xpath", 2, 2, |call| call.of_texts("xpathAll")),
    ("rgx", 2, 3, |call| call.found(2)),
    ("rgxV", 3, 4, |call| call.registry.call("joinList", vec![call.found(3)?, call.text(2)?])),
    ("rgxMatch", 2, 2, |call| call.with_regex("finds", Vec::new())?.is_true()),
    ("rgxReplace", 3, 3, |call| call.with_regex("replaceFirst", vec![text_or_empty(call.arg(2))?])),
    ("rgxReplaceAll", 3, 3, |call| call.with_regex("replaceAll", vec![text_or_empty(call.arg(2))?])),
    ("rgxToken", 3, 3, |call| call.with_regex("split", Vec::new())?.index(call.whole(2)?)),
    ("rgxLastToken", 2, 3, |call| {
        let tokens = call.with_regex("split", Vec::new())?;
        let back = Expr::coalesce(vec![call.whole(2)?, 0.into()])?;
        tokens.clone().index(folded(vec![tokens.summarised(Summary::Length)?, 1.into(), back], Arithmetic::Subtract)?)
    }),
    ("rgxIndex", 2, ANY, |call| {
        let tests = call.each(1, |subject| call.registry.call("finds", vec![text(subject)?, call.text(0)?]))?;
        Expr::case(tests.into_iter().zip((0..).map(|index: i32| index.into())).collect(), (-1).into())
    }),
    ("timeCurrent", 0, 0, |_| Expr::now().to(&Type::Date)),
    ("timeMicro", 0, 0, |_| Ok(Expr::now())),
    ("systemMicro", 0, 0, |_| Ok(Expr::now())),
    ("eventTimestamp", 0, 0, |_| Ok(Expr::now())),
    ("timeMilli", 0, 0, |call| call.now_in_milliseconds()),
    ("systemMilli", 0, 0, |call| call.now_in_milliseconds()),
    ("timeToday", 0, 0, |call| {
        call.seconds()?.arithmetic(Arithmetic::Subtract, call.second_of_day()?)?.to(&Type::Date)
    }),
    ("timeGmtToLocal", 1, 1, |call| call.seconds()?.to(&Type::Date)),
    ("timeSecondOfDay", 0, 1, |call| call.second_of_day()),
    ("timeMinuteOfDay", 0, 1, |call| call.registry.call("floorDiv", vec![call.second_of_day()?, 60.into()])),
    ("timeSecond", 0, 1, |call| call.part_of_time("%S", 0)),
    ("timeMinute", 0, 1, |call| call.part_of_time("%M", 0)),
    ("timeHour", 0, 1, |call| call.part_of_time("%H", 0)),
    ("timeDayOfWeek", 0, 1, |call| call.part_of_time("%w", 0)),
    ("timeDayOfMonth", 0, 1, |call| call.part_of_time("%d", 0)),
    ("timeDayOfYear", 0, 1, |call| call.part_of_time("%j", 1)),
    ("timeYear", 0, 1, |call| call.part_of_time("%Y", 0)),
    ("timeString", 0, 2, |call| call.time_as_text()),
    ("timeGmtString", 0, 2, |call| call.time_as_text()),
    ("timeParse", 1, 1, |call| call.text(0)?.to(&Type::Date)),
    ("timeParse", 2, 2, |call| call.of_texts("strptime")?.to(&Type::Date)),
];

fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, ..)| *name).chain(OF_SCOPE)
}

pub fn is_known(name: &str) -> bool {
    names().any(|known| known.eq_ignore_ascii_case(name))
}

pub fn lower(name: &str, args: Vec<Expr>, registry: &Registry) -> Result<Expr> {
    let fits = |(known, fewest, most, _): &&(&str, usize, usize, Lower)| {
        known.eq_ignore_ascii_case(name) && (*fewest..=*most).contains(&args.len())
    };
    match FUNCTIONS.iter().find(fits) {
        Some((.., lower)) => lower(&Call { args, registry }).map_err(|error| error.within(name)),
        None if is_known(name) => bail!("`{name}` does not take {} arguments", args.len()),
        None => Err(Error::unknown("function", name, names())),
    }
}

/// From the left. A sum is halved instead, so that many terms make no deep tree.
fn folded(mut terms: Vec<Expr>, arithmetic: Arithmetic) -> Result<Expr> {
    const LONGEST_CHAIN: usize = 32;
    if terms.len() > LONGEST_CHAIN {
        let is_of_sums = matches!(arithmetic, Arithmetic::Add | Arithmetic::Subtract);
        let rest =
            folded(terms.split_off(terms.len() / 2), if is_of_sums { Arithmetic::Add } else { Arithmetic::Multiply })?;
        return folded(terms, arithmetic)?.arithmetic(arithmetic, rest);
    }
    let first = terms.remove(0);
    terms.into_iter().try_fold(first, |so_far, term| so_far.arithmetic(arithmetic, term))
}

impl Call<'_> {
    /// Null if it is left out.
    fn arg(&self, index: usize) -> Expr {
        self.args.get(index).cloned().unwrap_or_else(Expr::null)
    }

    fn text(&self, index: usize) -> Result<Expr> {
        text(self.arg(index))
    }

    fn whole(&self, index: usize) -> Result<Expr> {
        whole(self.arg(index), self.registry)
    }

    fn truth(&self, index: usize) -> Result<Expr> {
        truth(self.arg(index), self.registry)
    }

    fn each(&self, first: usize, convert: impl Fn(Expr) -> Result<Expr>) -> Result<Vec<Expr>> {
        self.args.iter().skip(first).cloned().map(convert).collect()
    }

    fn of_texts(&self, function: &str) -> Result<Expr> {
        self.registry.call(function, self.each(0, text)?)
    }

    fn any_of(&self, function: &str) -> Result<Expr> {
        Expr::or(self.each(1, |part| self.registry.call(function, vec![self.text(0)?, text(part)?]))?)?.is_true()
    }

    fn joined(&self, first: usize, separator: Expr) -> Result<Expr> {
        let parts = Expr::array(self.each(first, text)?)?.to(&Type::array_of(Type::Text))?;
        self.registry.call("joinList", vec![parts, separator])
    }

    /// The first argument, compared with each of the others.
    fn against(&self, comparison: Comparison) -> Result<Vec<Expr>> {
        self.each(1, |other| compare(self.arg(0), comparison, other, self.registry))
    }

    /// Pairs of a test and a value, and then perhaps a value for when none passes.
    fn choice(&self, first: usize, condition: impl Fn(Expr) -> Result<Expr>) -> Result<Expr> {
        let (pairs, otherwise) = self.args[first..].as_chunks::<2>();
        let mut values = alike(pairs.iter().map(|[_, value]| value).chain(otherwise).cloned().collect())?;
        let otherwise = values.pop_if(|_| !otherwise.is_empty()).unwrap_or_else(Expr::null);
        let branches = pairs.iter().zip(values).map(|([test, _], value)| Ok((condition(test.clone())?, value)));
        Expr::case(branches.collect::<Result<_>>()?, otherwise)
    }

    fn summarised(&self, arg: Expr, summary: Summary) -> Result<Expr> {
        match arg.ty.element() {
            _ if is_several(&arg) => self.registry.call("parseNumbers", vec![arg])?.summarised(summary),
            Some(_) => arg.summarised(summary),
            None => number(arg),
        }
    }

    /// The expression comes first, but SAS's own models also put it second, so a lone constant is taken to be it.
    fn with_regex(&self, function: &str, more: Vec<Expr>) -> Result<Expr> {
        let is_second = self.args[0].as_literal().is_none() && self.args[1].as_literal().is_some();
        let (regex, subject) = if is_second { (1, 0) } else { (0, 1) };
        self.registry.call(function, [vec![self.text(subject)?, self.text(regex)?], more].concat())
    }

    /// One group of every match.
    fn found(&self, group: usize) -> Result<Expr> {
        self.with_regex("findAll", vec![Expr::coalesce(vec![self.whole(group)?, 0.into()])?])
    }

    /// Of the first argument, or of the clock if there is none.
    fn seconds(&self) -> Result<Expr> {
        match self.args.first().cloned().unwrap_or_else(Expr::now) {
            time if time.ty.is_time() => time.to(&Type::Date)?.to(&Type::Long),
            other => whole(other, self.registry),
        }
    }

    fn second_of_day(&self) -> Result<Expr> {
        self.registry.call("floorMod", vec![self.seconds()?, 86_400.into()])
    }

    fn now_in_milliseconds(&self) -> Result<Expr> {
        self.registry.call("floorDiv", vec![Expr::now().to(&Type::Long)?, 1000.into()])
    }

    fn part_of_time(&self, format: &str, first: i32) -> Result<Expr> {
        let digits = self.registry.call("strftime", vec![self.seconds()?.to(&Type::Date)?, format.into()])?;
        whole(digits, self.registry)?.arithmetic(Arithmetic::Subtract, first.into())
    }

    fn time_as_text(&self) -> Result<Expr> {
        let format = Expr::coalesce(vec![self.text(1)?, DEFAULT_TIME_FORMAT.into()])?;
        self.registry.call("strftime", vec![self.seconds()?.to(&Type::Date)?, format])
    }
}
