//! What each operation does to single values. Both evaluators rest on this.

use super::{Comparison, Expr, Operation, RowFact, convert::convert};
use crate::data::array;
use crate::{Batch, Fault, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    /// Always of doubles.
    Divide,
    /// Has the sign of the dividend.
    Remainder,
}

impl Arithmetic {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }

    /// The type that operands of this common type are converted to, which is also that of the result.
    pub(super) fn operand_type(self, common: Type) -> Option<Type> {
        match (self, common) {
            (_, ty) if !ty.is_number() && ty != Type::Null => None,
            (Self::Divide, _) | (Self::Multiply, Type::Money) | (_, Type::Null) => Some(Type::Double),
            (_, ty) => Some(ty),
        }
    }

    #[inline(always)]
    pub(super) fn on_doubles(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        }
    }

    pub(crate) fn on_integers(self, a: i64, b: i64, ty: &Type) -> Result<i64, Fault> {
        let result = match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::Remainder if b == 0 => {
                return Err(Fault::new("division by zero", format_args!("{a} {} 0 has no value", self.symbol())));
            }
            Self::Divide => a.checked_div(b),
            Self::Remainder => Some(a.wrapping_rem(b)),
        };
        let overflow = || Fault::new("overflow", format_args!("{a} {} {b} is out of range for {ty}", self.symbol()));
        result.filter(|&result| *ty != Type::Int || i32::try_from(result).is_ok()).ok_or_else(overflow)
    }
}

/// Neither value may be null.
#[inline]
pub(crate) fn compare(comparison: Comparison, ty: &Type, a: &Value, b: &Value) -> bool {
    match ty {
        Type::Double => comparison.holds(&a.double(), &b.double()),
        _ if ty.is_word() => comparison.holds(&a.word(), &b.word()),
        _ => comparison.holds(a.bytes(), b.bytes()),
    }
}

/// Works out an operation that needs all its arguments, for one row of `batch`.
pub(super) fn apply(expr: &Expr, args: &[Value], batch: &Batch, row: usize) -> Result<Value<'static>, Fault> {
    let element = |ty: &Type| ty.element().cloned().unwrap_or(Type::Null);
    Ok(match &expr.operation {
        Operation::Row(fact) => row_fact(*fact, args, batch, row),
        Operation::IsNull => args[0].is_null().into(),
        Operation::Array => array::encode(&element(&expr.ty), args.iter().map(Value::borrowed)),
        Operation::Call(function) => function.apply(args)?,
        _ if args.iter().any(Value::is_null) => Value::Null,
        Operation::Not => (args[0].word() == 0).into(),
        Operation::Compare(comparison) => compare(*comparison, &expr.args[0].ty, &args[0], &args[1]).into(),
        Operation::Arithmetic(arithmetic) if expr.ty == Type::Double => {
            arithmetic.on_doubles(args[0].double(), args[1].double()).into()
        }
        Operation::Arithmetic(arithmetic) => arithmetic.on_integers(args[0].word(), args[1].word(), &expr.ty)?.into(),
        Operation::Convert(conversion) => convert(&args[0], &expr.args[0].ty, &expr.ty, *conversion)?,
        Operation::Index => {
            let item =
                usize::try_from(args[1].word()).ok().and_then(|at| array::items(&expr.ty, args[0].bytes()).nth(at));
            item.unwrap_or_default().into_owned()
        }
        Operation::AnyItem(comparison) => {
            let (ty, mut answer) = (&expr.args[1].ty, false.into());
            for item in array::items(ty, args[0].bytes()) {
                if item.is_null() {
                    answer = Value::Null;
                } else if compare(*comparison, ty, &args[1], &item) {
                    return Ok(true.into());
                }
            }
            answer
        }
        other => unreachable!("{other:?} chooses which arguments to evaluate"),
    })
}

fn row_fact(fact: RowFact, args: &[Value], batch: &Batch, row: usize) -> Value<'static> {
    let step = batch.steps.get(row);
    match fact {
        RowFact::Now => step.time.into(),
        RowFact::Opcode => batch.change(row).op.code().into(),
        RowFact::Flags => batch.change(row).flag.code().into(),
        RowFact::Guid(salt) => {
            let words = [salt as i64, step.time, step.sequence].into_iter().chain(args.iter().map(Value::word));
            let bytes = step.lineage.iter().chain(args.iter().flat_map(Value::bytes));
            guid(words.chain(bytes.map(|&byte| byte.into()))).into()
        }
    }
}

/// A UUID of version 8. The mixing is written out so that it is the same on every machine and in every release.
fn guid(seed: impl Iterator<Item = i64>) -> String {
    const MULTIPLIER: u128 = 0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835;
    let mix = |state: u128, word: i64| {
        let product = (state ^ word as u128).wrapping_mul(MULTIPLIER);
        product ^ product >> 64
    };
    let bits = seed.chain([0]).fold(MULTIPLIER, mix) & !(0xF << 76 | 0x3 << 62) | 0x8 << 76 | 0x2 << 62;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
