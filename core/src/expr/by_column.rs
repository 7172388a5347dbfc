use millrace_kernels::{Bits, Operand, compare, map, reduce, scan};

use super::{Arithmetic, Comparison, Expr, Operation, RowFact, Variable, convert_column, scalar};
use crate::registry::Body;
use crate::{Batch, Column, Failures, Type, Value};

/// Evaluates a whole batch at a time. A row that fails is noted in `failures`, and its value means nothing.
pub struct ColumnEvaluator<'a> {
    batch: &'a Batch,
    rows: usize,
    locals: Vec<Column>,
    pub failures: Failures,
}

/// A column, or one value that stands for all its rows.
enum Datum<'a> {
    Each(Column),
    All(&'a Value<'static>),
}

impl Datum<'_> {
    #[inline]
    fn value(&self, row: usize) -> Value<'_> {
        match self {
            Self::Each(column) => column.value(row),
            Self::All(value) => value.borrowed(),
        }
    }

    fn words(&self) -> Operand<'_, i64> {
        match self {
            Self::Each(Column::Words { values, .. }) => Operand::Each(values),
            Self::Each(_) => Operand::All(0),
            Self::All(value) => Operand::All(value.word()),
        }
    }

    fn doubles(&self) -> Operand<'_, f64> {
        match self.words() {
            Operand::Each(words) => Operand::Each(bytemuck::cast_slice(words)),
            Operand::All(word) => Operand::All(Value::Word(word).double()),
        }
    }

    fn bounds(&self) -> [i64; 2] {
        match self.words() {
            Operand::Each(words) => reduce::bounds(words).into(),
            Operand::All(word) => [word; 2],
        }
    }

    fn validity(&self, rows: usize) -> Option<Bits> {
        match self {
            Self::Each(column) => column.validity(rows),
            Self::All(value) => value.is_null().then(|| Bits::filled(rows, false)),
        }
    }
}

/// A boolean for each row. `holds` is clear where it is null.
struct Truth {
    holds: Bits,
    valid: Option<Bits>,
}

impl Truth {
    fn new(holds: Bits, valid: Option<Bits>) -> Self {
        Self { holds: if let Some(valid) = &valid { holds.and(valid) } else { holds }, valid }
    }

    fn inverted(self) -> Self {
        Self::new(self.holds.inverted(), self.valid)
    }
}

fn compare_strings(comparison: Comparison, a: &Datum, b: &Datum, rows: usize) -> Bits {
    match (a, b) {
        (Datum::Each(Column::Strings { offsets, data, .. }), Datum::All(wanted))
        | (Datum::All(wanted), Datum::Each(Column::Strings { offsets, data, .. }))
            if matches!(comparison, Comparison::Equal | Comparison::NotEqual) =>
        {
            let equal = scan::equal_strings(offsets, data, wanted.bytes());
            if comparison == Comparison::Equal { equal } else { equal.inverted() }
        }
        _ => Bits::from_fn(rows, |row| comparison.holds(a.value(row).bytes(), b.value(row).bytes())),
    }
}

fn both(a: Option<Bits>, b: Option<Bits>) -> Option<Bits> {
    a.into_iter().chain(b).reduce(|a, b| a.and(&b))
}

impl<'a> ColumnEvaluator<'a> {
    pub fn new(batch: &'a Batch) -> Self {
        Self { batch, rows: batch.len(), locals: Vec::new(), failures: Vec::new() }
    }

    /// The rows for which `condition` is true.
    pub fn test(&mut self, condition: &'a Expr) -> Bits {
        self.truth(condition).holds
    }

    pub fn evaluate(&mut self, expr: &'a Expr) -> Column {
        let (args, rows) = (&expr.args[..], self.rows);
        match &expr.operation {
            Operation::Column(index) => self.batch.columns[*index].clone(),
            Operation::Literal(value) => Column::repeated(value, rows),
            Operation::Row(RowFact::Now) => Column::Words { values: self.batch.steps.times.to_buffer(), valid: None },
            Operation::Compare(_) | Operation::And | Operation::Or | Operation::Not | Operation::IsNull => {
                let Truth { holds, valid } = self.truth(expr);
                Column::from_words((0..rows).map(|row| holds.get(row).into()).collect()).with_validity(valid)
            }
            Operation::Arithmetic(arithmetic) => self.arithmetic(expr, *arithmetic),
            Operation::Convert(conversion) => {
                convert_column(&self.evaluate(&args[0]), rows, &args[0].ty, &expr.ty, *conversion, &mut self.failures)
            }
            Operation::Call(function) if let Body::OfDouble(body) = function.body => {
                let input = self.evaluate(&args[0]);
                Column::from_doubles(map::unary(bytemuck::cast_slice(&input.words(rows)), body))
                    .with_validity(input.validity(rows))
            }
            Operation::Case | Operation::Coalesce => self.choice(expr),
            Operation::Read(Variable::Local(index)) => self.locals.get(*index).cloned().unwrap_or_default(),
            Operation::Body => {
                let mut returned = Column::Null;
                self.execute(&args[0], Bits::filled(rows, true), &mut returned);
                returned
            }
            _ => {
                let args: Vec<Datum> = args.iter().map(|arg| self.datum(arg)).collect();
                self.row_by_row(expr, &args)
            }
        }
    }

    fn datum(&mut self, expr: &'a Expr) -> Datum<'a> {
        expr.as_literal().map_or_else(|| Datum::Each(self.evaluate(expr)), Datum::All)
    }

    fn row_by_row(&mut self, expr: &Expr, args: &[Datum]) -> Column {
        let mut values = Vec::with_capacity(args.len());
        let results = (0..self.rows).map(|row| {
            values.clear();
            values.extend(args.iter().map(|arg| arg.value(row)));
            scalar::apply(expr, &values, self.batch, row).unwrap_or_else(|fault| {
                self.failures.push((row as u32, fault));
                Value::Null
            })
        });
        if expr.ty == Type::Blob { Column::shared(results) } else { Column::from_values(&expr.ty, results) }
    }

    fn arithmetic(&mut self, expr: &'a Expr, arithmetic: Arithmetic) -> Column {
        let (a, b, rows) = (self.datum(&expr.args[0]), self.datum(&expr.args[1]), self.rows);
        macro_rules! doubles_loop_for_each {
            ($($name:ident),*) => {
                match arithmetic {
                    $(Arithmetic::$name => map::binary(a.doubles(), b.doubles(), rows, |a, b| Arithmetic::$name.on_doubles(a, b)),)*
                }
            };
        }
        // A sum, difference or product is at its extremes where its operands are, so the corners show that no row fails.
        let is_safe = || {
            let (a, b) = (a.bounds(), b.bounds());
            let corners_fit = a.iter().all(|&a| b.iter().all(|&b| arithmetic.on_integers(a, b, &expr.ty).is_ok()));
            corners_fit && (arithmetic != Arithmetic::Remainder || b[0] > 0)
        };
        let column = match arithmetic {
            _ if expr.ty == Type::Double => {
                Column::from_doubles(doubles_loop_for_each!(Add, Subtract, Multiply, Divide, Remainder))
            }
            _ if !is_safe() => return self.row_by_row(expr, &[a, b]),
            Arithmetic::Add => Column::from_words(map::binary(a.words(), b.words(), rows, i64::wrapping_add)),
            Arithmetic::Subtract => Column::from_words(map::binary(a.words(), b.words(), rows, i64::wrapping_sub)),
            Arithmetic::Multiply => Column::from_words(map::binary(a.words(), b.words(), rows, i64::wrapping_mul)),
            Arithmetic::Remainder => Column::from_words(map::binary(a.words(), b.words(), rows, i64::wrapping_rem)),
            Arithmetic::Divide => unreachable!("division is of doubles"),
        };
        column.with_validity(both(a.validity(rows), b.validity(rows)))
    }

    fn truth(&mut self, expr: &'a Expr) -> Truth {
        let (args, rows) = (&expr.args[..], self.rows);
        match &expr.operation {
            Operation::Compare(comparison) => {
                let (a, b, ty) = (self.datum(&args[0]), self.datum(&args[1]), &args[0].ty);
                let holds = match ty {
                    Type::Double => compare::floats(*comparison, a.doubles(), b.doubles(), rows),
                    _ if ty.is_word() => compare::integers(*comparison, a.words(), b.words(), rows),
                    _ => compare_strings(*comparison, &a, &b, rows),
                };
                Truth::new(holds, both(a.validity(rows), b.validity(rows)))
            }
            Operation::Not => self.truth(&args[0]).inverted(),
            Operation::IsNull => Truth::new(
                self.datum(&args[0]).validity(rows).map_or_else(|| Bits::filled(rows, false), Bits::inverted),
                None,
            ),
            Operation::Or => self.any_of(args),
            Operation::And => self.all_of(args),
            Operation::Coalesce if args.len() == 2 && args[1].as_literal() == Some(&false.into()) => {
                Truth::new(self.test(&args[0]), None)
            }
            _ => {
                let datum = self.datum(expr);
                Truth::new(
                    compare::integers(Comparison::NotEqual, datum.words(), Operand::All(0), rows),
                    datum.validity(rows),
                )
            }
        }
    }

    /// A term cannot fail a row that an earlier term has decided.
    fn any_of(&mut self, terms: &'a [Expr]) -> Truth {
        let (mut holds, mut valid) = (Bits::filled(self.rows, false), None);
        for term in terms {
            let truth = self.only_where(|row| !holds.get(row), |this| this.truth(term));
            (holds, valid) = (holds.or(&truth.holds), both(valid, truth.valid));
        }
        Truth { valid: valid.map(|valid| valid.or(&holds)), holds }
    }

    fn all_of(&mut self, terms: &'a [Expr]) -> Truth {
        let (mut unrefuted, mut valid) = (Bits::filled(self.rows, true), None);
        for term in terms {
            let Truth { holds, valid: own } = self.only_where(|row| unrefuted.get(row), |this| this.truth(term));
            unrefuted = match &own {
                Some(own) => unrefuted.and_not(&own.clone().and_not(&holds)),
                None => unrefuted.and(&holds),
            };
            valid = both(valid, own);
        }
        let valid = valid.map(|valid| valid.or(&unrefuted.clone().inverted()));
        Truth::new(unrefuted, valid)
    }

    /// Hides the failures of `evaluate` on the rows that would not have reached it.
    fn only_where<T>(&mut self, reaches: impl Fn(usize) -> bool, evaluate: impl FnOnce(&mut Self) -> T) -> T {
        let earlier = self.failures.len();
        let result = evaluate(self);
        if self.failures.len() > earlier {
            self.failures.extract_if(earlier.., |(row, _)| !reaches(*row as usize)).for_each(drop);
        }
        result
    }

    fn evaluate_for(&mut self, rows: &Bits, expr: &'a Expr) -> Column {
        self.only_where(|row| rows.get(row), |this| this.evaluate(expr))
    }

    fn test_for(&mut self, rows: &Bits, condition: &'a Expr) -> Bits {
        self.only_where(|row| rows.get(row), |this| this.test(condition)).and(rows)
    }

    fn choice(&mut self, expr: &'a Expr) -> Column {
        let (mut open, mut result) = (Bits::filled(self.rows, true), Column::Null);
        for branch in expr.args.chunks(if expr.operation == Operation::Case { 2 } else { 1 }) {
            let mut chosen = if let [condition, _] = branch { self.test_for(&open, condition) } else { open.clone() };
            if !chosen.any() {
                continue;
            }
            let values = self.evaluate_for(&chosen, &branch[branch.len() - 1]);
            if let (Operation::Coalesce, Some(valid)) = (&expr.operation, values.validity(self.rows)) {
                chosen = chosen.and(&valid);
            }
            result = select(&chosen, &values, &result, &expr.ty);
            open = open.and_not(&chosen);
        }
        result
    }

    /// Runs `statement` for the `active` rows, and gives those of them that have not returned.
    fn execute(&mut self, statement: &'a Expr, active: Bits, returned: &mut Column) -> Bits {
        let args = &statement.args[..];
        match statement.operation {
            _ if !active.any() => active,
            Operation::Block => args.iter().fold(active, |active, arg| self.execute(arg, active, returned)),
            Operation::If => {
                let chosen = self.test_for(&active, &args[0]);
                let others = active.and_not(&chosen);
                self.execute(&args[1], chosen, returned).or(&self.execute(&args[2], others, returned))
            }
            Operation::Assign(Variable::Local(index)) => {
                let values = self.evaluate_for(&active, &args[0]);
                self.locals.resize(self.locals.len().max(index + 1), Column::Null);
                self.locals[index] = select(&active, &values, &self.locals[index], &args[0].ty);
                active
            }
            Operation::Return => {
                *returned = select(&active, &self.evaluate_for(&active, &args[0]), returned, &args[0].ty);
                Bits::filled(self.rows, false)
            }
            _ => {
                self.evaluate_for(&active, statement);
                active
            }
        }
    }
}

fn select(mask: &Bits, chosen: &Column, others: &Column, ty: &Type) -> Column {
    let rows = mask.len();
    if mask.all() {
        return chosen.clone();
    }
    if !ty.is_word() {
        return Column::from_values(ty, (0..rows).map(|row| if mask.get(row) { chosen } else { others }.value(row)));
    }
    let (a, b) = (chosen.words(rows), others.words(rows));
    let words = a.iter().zip(&*b).enumerate().map(|(row, (&a, &b))| if mask.get(row) { a } else { b });
    let valid = |column: &Column| column.validity(rows).unwrap_or_else(|| Bits::filled(rows, true));
    Column::from_words(words.collect()).with_validity(Some(valid(chosen).and(mask).or(&valid(others).and_not(mask))))
}
