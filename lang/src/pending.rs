//! An aggregate call whose arguments are still expressions.

use millrace_core::ops::aggregate::Call;
use millrace_core::{Expr, Plan, Registry, Result, Stream, Type};

#[derive(Clone)]
pub struct PendingCall {
    /// Without its columns.
    pub call: Call,
    pub args: Vec<Expr>,
    pub filter: Option<Expr>,
}

impl PendingCall {
    pub fn new(registry: &Registry, name: &str, args: Vec<Expr>) -> Result<Self> {
        Ok(Self { call: Call::new(registry.aggregate(name)?, Vec::new()), args, filter: None })
    }

    pub fn result_type(&self) -> Result<Type> {
        self.call.function.result_type(&self.args.iter().map(|arg| arg.ty.clone()).collect::<Vec<_>>())
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.args.iter().chain(&self.filter)
    }

    /// Counts only the rows that also pass `condition`.
    pub fn only_where(mut self, condition: Expr) -> Result<Self> {
        self.filter = Some(Expr::and(self.filter.take().into_iter().chain([condition]))?);
        Ok(self)
    }

    /// Counts only the rows whose first argument is not null.
    pub fn skipping_nulls(self) -> Result<Self> {
        let Some(first) = self.args.first().cloned() else { return Ok(self) };
        self.only_where(first.is_null()?.inverted()?)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let key =
            |Self { call, .. }: &Self| (call.function.name, call.constant.clone(), call.is_distinct, call.coverage);
        key(self) == key(other) && self.args == other.args && self.filter == other.filter
    }
}

/// Gives a column to each of `keys`, and to each expression of `calls`.
pub fn place_calls(
    plan: &mut Plan,
    stream: Stream,
    keys: &[Expr],
    calls: &[PendingCall],
) -> Result<(Stream, Vec<usize>, Vec<Call>)> {
    let exprs: Vec<Expr> = keys.iter().chain(calls.iter().flat_map(PendingCall::exprs)).cloned().collect();
    let (stream, columns) = plan.columns_for(stream, &exprs)?;
    let mut columns = columns.into_iter();
    let keys = columns.by_ref().take(keys.len()).collect();
    let place = |pending: &PendingCall| {
        let args = columns.by_ref().take(pending.args.len()).collect();
        Call { args, filter: pending.filter.as_ref().and_then(|_| columns.next()), ..pending.call.clone() }
    };
    Ok((stream, keys, calls.iter().map(place).collect()))
}
