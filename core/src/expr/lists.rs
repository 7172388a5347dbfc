//! What can be worked out from all the items of an array.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{Arithmetic, Expr};
use crate::data::array;
use crate::registry::{Function, Outcome};
use crate::{Result, Type, Value, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summary {
    Last,
    Length,
    /// This and the rest pass over nulls.
    Count,
    Sum,
    Min,
    Max,
}

impl Summary {
    pub const ALL: [Self; 6] = [Self::Last, Self::Length, Self::Count, Self::Sum, Self::Min, Self::Max];

    pub fn name(self) -> &'static str {
        ["lastOf", "countOf", "countOfValues", "sumOf", "minOf", "maxOf"][self as usize]
    }
}

/// A function's body is not told the types of its arguments, so there is one for each way that items are stored.
const WHOLE: u8 = 0;
const DOUBLE: u8 = 1;
const BYTES: u8 = 2;

fn items<'a, const KIND: u8>(args: &'a [Value]) -> array::Items<'a> {
    array::items(if KIND == BYTES { &Type::Text } else { &Type::Long }, args[0].bytes())
}

fn values<'a, const KIND: u8>(args: &'a [Value]) -> impl Iterator<Item = Value<'a>> {
    items::<KIND>(args).filter(|item| !item.is_null())
}

fn order<const KIND: u8>(a: &Value, b: &Value) -> Ordering {
    if KIND == DOUBLE { a.double().total_cmp(&b.double()) } else { a.cmp(b) }
}

fn body<const KIND: u8>(summary: Summary) -> fn(&[Value]) -> Outcome {
    match summary {
        Summary::Last => |args| Ok(items::<KIND>(args).last().unwrap_or_default().into_owned()),
        Summary::Length => |args| Ok((items::<KIND>(args).count() as i64).into()),
        Summary::Count => |args| Ok((values::<KIND>(args).count() as i64).into()),
        Summary::Min => |args| Ok(values::<KIND>(args).min_by(order::<KIND>).unwrap_or_default().into_owned()),
        Summary::Max => |args| Ok(values::<KIND>(args).max_by(order::<KIND>).unwrap_or_default().into_owned()),
        Summary::Sum if KIND == DOUBLE => {
            |args| Ok(values::<KIND>(args).map(|item| item.double()).reduce(|a, b| a + b).into())
        }
        Summary::Sum => |args| {
            let add =
                |sum: Value, item: Value| Ok(Arithmetic::Add.on_integers(sum.word(), item.word(), &Type::Long)?.into());
            values::<KIND>(args).try_fold(Value::Null, add)
        },
    }
}

impl Expr {
    /// Null for a null array.
    pub fn summarised(self, summary: Summary) -> Result<Self> {
        let Some(element) = self.ty.element() else {
            bail!("`{}` takes an array, but this is of type {}", summary.name(), self.ty)
        };
        let returns = match summary {
            Summary::Sum if !element.is_number() => bail!("only numbers have a sum, but these are of type {element}"),
            Summary::Length => Type::Int,
            Summary::Count => Type::Long,
            Summary::Sum if element.is_integer() => Type::Long,
            _ => element.clone(),
        };
        let body = match element {
            Type::Double => body::<DOUBLE>(summary),
            _ if element.is_word() => body::<WHOLE>(summary),
            _ => body::<BYTES>(summary),
        };
        Self::call(
            &[Arc::new(Function::new(summary.name(), std::slice::from_ref(&self.ty), returns, body))],
            vec![self],
        )
    }
}
