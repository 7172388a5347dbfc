//! Typed expressions. They are evaluated [by column](by_column) or [by row](by_row), on the operations in [`scalar`].

mod by_column;
mod by_row;
mod convert;
mod display;
mod lists;
mod rules;
mod scalar;

use std::sync::Arc;

pub use by_column::ColumnEvaluator;
pub use by_row::RowEvaluator;
pub use convert::{Conversion, convert_column};
pub use lists::Summary;
pub use millrace_kernels::compare::Comparison;
pub(crate) use rules::RuleIndex;
pub use scalar::Arithmetic;
pub(crate) use scalar::compare as compare_values;

use crate::registry::Function;
use crate::{Batch, Error, Result, Schema, Type, Value, bail};

/// Declared expressions and `in` lists repeat their operands, so a short text could otherwise make a vast tree.
const MAX_NODES: usize = 200_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub ty: Type,
    pub operation: Operation,
    pub args: Vec<Expr>,
    nodes: usize,
    depth: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Column(usize),
    Literal(Value<'static>),
    Row(RowFact),
    Arithmetic(Arithmetic),
    Compare(Comparison),
    And,
    Or,
    Not,
    IsNull,
    /// Pairs of condition and result, then the result if no condition is true.
    Case,
    Coalesce,
    Convert(Conversion),
    Call(Arc<Function>),
    Array,
    /// The item of an array at a position from 0; null past its end.
    Index,
    /// Whether the second argument compares so with any item of the first, in three-valued logic.
    AnyItem(Comparison),
    Read(Variable),
    Assign(Variable),
    /// Statements, in order.
    Block,
    /// A condition, then the statement for true, then the one for false or null.
    If,
    Return,
    /// Runs a statement, and gives what it returns, or null.
    Body,
}

/// What is known of a row besides its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFact {
    /// The engine's clock.
    Now,
    Opcode,
    Flags,
    /// A UUID that is derived from the step, this salt, and the arguments.
    Guid(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    /// Lasts for one row.
    Local(usize),
    /// Lasts from row to row. Only a [`Project`](crate::ops::Project) has these.
    Global(usize),
}

impl Expr {
    fn leaf(ty: Type, operation: Operation) -> Self {
        Self { ty, operation, args: Vec::new(), nodes: 1, depth: 1 }
    }

    /// Makes a node whose arguments already have the right types, and works it out now if it is constant.
    fn node(ty: Type, operation: Operation, args: Vec<Expr>) -> Result<Self> {
        let nodes = 1 + args.iter().map(|arg| arg.nodes).sum::<usize>();
        if nodes > MAX_NODES {
            bail!("this expression has over {MAX_NODES} parts once it is written out");
        }
        let depth = 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        let expr = Self { ty, operation, args, nodes, depth };
        let is_statement = matches!(expr.operation, Operation::Row(_) | Operation::Assign(_) | Operation::Return);
        if !is_statement && expr.args.iter().all(|arg| arg.as_literal().is_some()) {
            // One that fails is left to fail on the rows that reach it.
            if let Ok(value) = RowEvaluator::new(&Batch::default(), &mut []).evaluate(&expr, 0).map(Value::into_owned) {
                return Ok(Self::literal(expr.ty, value));
            }
        }
        Ok(expr)
    }

    pub fn column(schema: &Schema, index: usize) -> Self {
        Self::column_of_type(schema[index].ty.clone(), index)
    }

    pub fn column_of_type(ty: Type, index: usize) -> Self {
        Self::leaf(ty, Operation::Column(index))
    }

    pub fn literal(ty: Type, value: Value<'static>) -> Self {
        Self::leaf(ty, Operation::Literal(value))
    }

    pub fn null() -> Self {
        Self::literal(Type::Null, Value::Null)
    }

    pub fn now() -> Self {
        Self::leaf(Type::Timestamp, Operation::Row(RowFact::Now))
    }

    pub fn opcode() -> Self {
        Self::leaf(Type::Text, Operation::Row(RowFact::Opcode))
    }

    pub fn flags() -> Self {
        Self::leaf(Type::Text, Operation::Row(RowFact::Flags))
    }

    /// `distinguishing` tells apart the rows of one step.
    pub fn guid(salt: u64, distinguishing: Vec<Expr>) -> Result<Self> {
        Self::node(Type::Text, Operation::Row(RowFact::Guid(salt)), distinguishing)
    }

    pub fn arithmetic(self, arithmetic: Arithmetic, right: Expr) -> Result<Self> {
        let symbol = arithmetic.symbol();
        let Some(ty) = self.ty.common(&right.ty).and_then(|common| arithmetic.operand_type(common)) else {
            bail!("`{symbol}` cannot be applied to {} and {}", self.ty, right.ty);
        };
        Self::node(ty.clone(), Operation::Arithmetic(arithmetic), vec![self.to(&ty)?, right.to(&ty)?])
    }

    pub fn negated(self) -> Result<Self> {
        match self.ty {
            Type::Money => Self::literal(Type::Money, 0.into()).arithmetic(Arithmetic::Subtract, self),
            _ if self.ty.is_number() || self.ty == Type::Null => self.arithmetic(Arithmetic::Multiply, (-1).into()),
            _ => bail!("`-` cannot be applied to {}", self.ty),
        }
    }

    pub fn compare(self, comparison: Comparison, right: Expr) -> Result<Self> {
        let Some(ty) = self.ty.common(&right.ty) else { bail!("cannot compare {} with {}", self.ty, right.ty) };
        Self::node(Type::Bool, Operation::Compare(comparison), vec![self.to(&ty)?, right.to(&ty)?])
    }

    pub fn and(terms: impl IntoIterator<Item = Expr>) -> Result<Self> {
        Self::connective(Operation::And, terms)
    }

    pub fn or(terms: impl IntoIterator<Item = Expr>) -> Result<Self> {
        Self::connective(Operation::Or, terms)
    }

    fn connective(operation: Operation, terms: impl IntoIterator<Item = Expr>) -> Result<Self> {
        let mut args = Vec::new();
        for term in terms {
            if term.operation == operation { args.extend(term.args) } else { args.push(term.condition()?) }
        }
        if args.len() == 1 { Ok(args.remove(0)) } else { Self::node(Type::Bool, operation, args) }
    }

    pub fn inverted(self) -> Result<Self> {
        Self::node(Type::Bool, Operation::Not, vec![self.condition()?])
    }

    pub fn is_null(self) -> Result<Self> {
        Self::node(Type::Bool, Operation::IsNull, vec![self])
    }

    /// False where the condition is null.
    pub fn is_true(self) -> Result<Self> {
        Self::coalesce(vec![self.condition()?, false.into()])
    }

    /// Fails unless this is a boolean.
    pub fn condition(self) -> Result<Self> {
        if !self.ty.widens_to(&Type::Bool) {
            bail!("expected a condition, but this is of type {}", self.ty);
        }
        self.to(&Type::Bool)
    }

    pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Result<Self> {
        let ty = Self::common_type(branches.iter().map(|(_, result)| result).chain([&otherwise]))?;
        let mut args = Vec::new();
        for (condition, result) in branches {
            args.extend([condition.condition()?, result.to(&ty)?]);
        }
        args.push(otherwise.to(&ty)?);
        Self::node(ty, Operation::Case, args)
    }

    pub fn coalesce(choices: Vec<Expr>) -> Result<Self> {
        let ty = Self::common_type(&choices)?;
        Self::node(ty.clone(), Operation::Coalesce, Self::all_to(choices, &ty)?)
    }

    pub fn array(items: Vec<Expr>) -> Result<Self> {
        let ty = Self::common_type(&items)?;
        Self::node(Type::array_of(ty.clone()), Operation::Array, Self::all_to(items, &ty)?)
    }

    pub fn index(self, position: Expr) -> Result<Self> {
        match self.ty.element().cloned() {
            Some(element) if position.ty.is_integer() => Self::node(element, Operation::Index, vec![self, position]),
            Some(_) => bail!("an index must be an integer, but this is of type {}", position.ty),
            None => bail!("only an array has an index, but this is of type {}", self.ty),
        }
    }

    /// Whether `self` compares so with any item of `array`.
    pub fn compare_any(self, comparison: Comparison, array: Expr) -> Result<Self> {
        let Some(ty) = array.ty.element().and_then(|element| element.common(&self.ty)) else {
            bail!("cannot compare {} with the items of {}", self.ty, array.ty);
        };
        Self::node(
            Type::Bool,
            Operation::AnyItem(comparison),
            vec![array.to(&Type::array_of(ty.clone()))?, self.to(&ty)?],
        )
    }

    /// Converts, failing on a row whose value is out of the range of `ty`.
    pub fn to(self, ty: &Type) -> Result<Self> {
        self.convert(ty, Conversion::Checked)
    }

    pub fn convert(self, ty: &Type, conversion: Conversion) -> Result<Self> {
        if self.ty == *ty {
            return Ok(self);
        }
        if !Conversion::exists(&self.ty, ty) {
            bail!("cannot convert {} to {ty}", self.ty);
        }
        Self::node(ty.clone(), Operation::Convert(conversion), vec![self])
    }

    /// Calls the first of `overloads` whose parameters the arguments widen to.
    pub fn call(overloads: &[Arc<Function>], args: Vec<Expr>) -> Result<Self> {
        let fits = |function: &&Arc<Function>| {
            function.parameters.len() == args.len()
                && args.iter().zip(&function.parameters).all(|(arg, ty)| arg.ty.widens_to(ty))
        };
        let Some(function) = overloads.iter().find(fits) else {
            let listed = |types: &mut dyn Iterator<Item = &Type>| {
                format!("({})", types.map(Type::to_string).collect::<Vec<_>>().join(", "))
            };
            let wanted: Vec<String> =
                overloads.iter().map(|function| listed(&mut function.parameters.iter())).collect();
            bail!(
                "expected the arguments {}, but found {}",
                wanted.join(" or "),
                listed(&mut args.iter().map(|arg| &arg.ty))
            );
        };
        let args: Vec<Expr> =
            args.into_iter().zip(&function.parameters).map(|(arg, ty)| arg.to(ty)).collect::<Result<_>>()?;
        function.check_constants(&args)?;
        Self::node(function.returns.clone(), Operation::Call(function.clone()), args)
    }

    pub fn read(variable: Variable, ty: Type) -> Self {
        Self::leaf(ty, Operation::Read(variable))
    }

    /// `value` must have the variable's type.
    pub fn assign(variable: Variable, value: Expr) -> Result<Self> {
        Self::node(Type::Null, Operation::Assign(variable), vec![value])
    }

    pub fn block(statements: Vec<Expr>) -> Result<Self> {
        Self::node(Type::Null, Operation::Block, statements)
    }

    pub fn if_else(condition: Expr, then: Expr, otherwise: Expr) -> Result<Self> {
        Self::node(Type::Null, Operation::If, vec![condition.condition()?, then, otherwise])
    }

    /// `value` must have the type of the [`body`](Self::body) around it.
    pub fn returning(value: Expr) -> Result<Self> {
        Self::node(Type::Null, Operation::Return, vec![value])
    }

    pub fn body(ty: Type, mut statement: Expr) -> Result<Self> {
        while statement.operation == Operation::Block && statement.args.len() == 1 {
            statement = statement.args.remove(0);
        }
        match statement.operation {
            Operation::Return => Ok(statement.args.remove(0)),
            _ => Self::node(ty, Operation::Body, vec![statement]),
        }
    }

    pub fn common_type<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Type> {
        exprs.into_iter().try_fold(Type::Null, |ty, expr| {
            ty.common(&expr.ty).ok_or_else(|| Error::new(format!("cannot mix {ty} with {}", expr.ty)))
        })
    }

    fn all_to(exprs: Vec<Expr>, ty: &Type) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| expr.to(ty)).collect()
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn as_literal(&self) -> Option<&Value<'static>> {
        if let Operation::Literal(value) = &self.operation { Some(value) } else { None }
    }

    /// Its value, if it reads nothing of a row. Fails if working that out does.
    pub fn constant(&self) -> Result<Option<Value<'static>>> {
        if !self.is_pure() || !self.columns().is_empty() {
            return Ok(None);
        }
        Ok(Some(RowEvaluator::new(&Batch::default(), &mut []).evaluate(self, 0)?.into_owned()))
    }

    /// The items of an array that is written out, or else itself alone.
    pub fn items(self) -> Vec<Expr> {
        match (&self.operation, self.ty.element()) {
            (Operation::Array, _) => self.args,
            (Operation::Literal(array), Some(element)) => crate::data::array::items(element, array.bytes())
                .map(|item| Self::literal(element.clone(), item.into_owned()))
                .collect(),
            _ => vec![self],
        }
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Operation::Column(index) = self.operation { Some(index) } else { None }
    }

    /// Whether this or any part of it passes `test`.
    pub fn any(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    /// The columns that this reads, with repeats.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.any(&mut |part| {
            columns.extend(part.as_column());
            false
        });
        columns
    }

    /// Puts what `replacement` gives, which must be of the same type, in place of the outermost parts that it knows.
    pub fn replaced(&self, replacement: &mut impl FnMut(&Expr) -> Option<Expr>) -> Result<Self> {
        match replacement(self) {
            Some(other) => Ok(other),
            None if self.args.is_empty() => Ok(self.clone()),
            None => {
                let args = self.args.iter().map(|arg| arg.replaced(replacement)).collect::<Result<_>>()?;
                Self::node(self.ty.clone(), self.operation.clone(), args)
            }
        }
    }

    /// The terms that `and` joins.
    pub fn conjuncts(self) -> Vec<Expr> {
        if self.operation == Operation::And { self.args } else { vec![self] }
    }

    /// What must all be true for this to be, where null is as good as false.
    pub fn requirements(&self) -> Vec<&Expr> {
        match (&self.operation, &self.args[..]) {
            (Operation::Coalesce, [inner, otherwise]) if *otherwise == false.into() => inner.requirements(),
            (Operation::And, terms) => terms.iter().flat_map(Self::requirements).collect(),
            _ => vec![self],
        }
    }

    pub fn uses_globals(&self) -> bool {
        self.any(&mut |part| {
            matches!(part.operation, Operation::Read(Variable::Global(_)) | Operation::Assign(Variable::Global(_)))
        })
    }

    /// Whether a row always gives the same value, so that its delete can be worked out afresh.
    pub fn is_pure(&self) -> bool {
        !self.uses_globals() && !self.any(&mut |part| matches!(part.operation, Operation::Row(_)))
    }

    pub fn can_fail(&self) -> bool {
        self.any(&mut |part| match part.operation {
            Operation::Arithmetic(_) => part.ty != Type::Double,
            Operation::Convert(_) => !part.args[0].ty.widens_to(&part.ty),
            Operation::Call(_) => true,
            _ => false,
        })
    }
}

macro_rules! literals_from {
    ($($source:ty => $ty:ident by $held:ty),*) => {$(
        impl From<$source> for Expr {
            fn from(value: $source) -> Self {
                Self::literal(Type::$ty, <$held>::from(value).into())
            }
        }
    )*};
}

literals_from!(bool => Bool by bool, i32 => Int by i64, i64 => Long by i64, f64 => Double by f64, &str => Text by String);
