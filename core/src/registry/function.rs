use crate::{Expr, Fault, Result, Type, Value};

pub type Outcome = Result<Value<'static>, Fault>;

#[derive(Clone, Copy, Debug)]
pub enum Body {
    /// Runs over a whole column at once.
    OfDouble(fn(f64) -> f64),
    /// Gives null, without being called, if any argument is null.
    Strict(fn(&[Value]) -> Outcome),
    /// Is called with nulls too.
    Lenient(fn(&[Value]) -> Outcome),
}

/// One overload of a scalar function.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: &'static str,
    pub parameters: Vec<Type>,
    pub returns: Type,
    pub body: Body,
    /// Its arguments after the first are a pattern or a format, which is tried when the model is loaded if it is constant.
    pub has_pattern: bool,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        (self.name, &self.parameters) == (other.name, &other.parameters)
    }
}

impl Function {
    pub fn new(name: &'static str, parameters: &[Type], returns: Type, body: fn(&[Value]) -> Outcome) -> Self {
        Self { name, parameters: parameters.to_vec(), returns, body: Body::Strict(body), has_pattern: false }
    }

    /// One that [has a pattern](Self::has_pattern).
    pub fn patterned(name: &'static str, parameters: &[Type], returns: Type, body: fn(&[Value]) -> Outcome) -> Self {
        Self { has_pattern: true, ..Self::new(name, parameters, returns, body) }
    }

    pub(crate) fn apply(&self, args: &[Value]) -> Outcome {
        match self.body {
            Body::Lenient(body) => body(args),
            _ if args.iter().any(Value::is_null) => Ok(Value::Null),
            Body::Strict(body) => body(args),
            Body::OfDouble(body) => Ok(body(args[0].double()).into()),
        }
    }

    pub(crate) fn check_constants(&self, args: &[Expr]) -> Result<()> {
        let constants = args.iter().skip(1).map(|arg| arg.as_literal().cloned()).collect::<Option<Vec<_>>>();
        if let Some(constants) = constants.filter(|_| self.has_pattern) {
            let subject = if self.parameters[0].is_word() { Value::Word(0) } else { "".into() };
            self.apply(&[vec![subject], constants].concat())?;
        }
        Ok(())
    }
}
