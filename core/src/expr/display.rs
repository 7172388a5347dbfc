use super::{Comparison, Expr, Operation, Variable};
use crate::{Schema, Type, text};

fn symbol(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Equal => "=",
        Comparison::NotEqual => "!=",
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
    }
}

fn name(variable: Variable) -> String {
    match variable {
        Variable::Local(index) => format!("local{index}"),
        Variable::Global(index) => format!("global{index}"),
    }
}

impl Expr {
    /// For people to read, over the fields of `schema`.
    pub fn describe(&self, schema: &Schema) -> String {
        let args: Vec<String> = self.args.iter().map(|arg| arg.describe(schema)).collect();
        let infix = |operator: &str| {
            let is_infix =
                |arg: &Expr| matches!(arg.operation, Operation::Arithmetic(_) | Operation::And | Operation::Or);
            let operands = args
                .iter()
                .zip(&self.args)
                .map(|(text, arg)| if is_infix(arg) { format!("({text})") } else { text.clone() });
            operands.collect::<Vec<_>>().join(&format!(" {operator} "))
        };
        let call = |function: &str| format!("{function}({})", args.join(", "));
        match &self.operation {
            Operation::Column(index) => schema[*index].name.clone(),
            Operation::Literal(value) if value.is_null() => "null".into(),
            Operation::Literal(value) if self.ty == Type::Text => format!("'{}'", value.text()),
            Operation::Literal(value) => text::to_string(value, &self.ty),
            Operation::Row(super::RowFact::Guid(_)) => "guid()".into(),
            Operation::Row(fact) => format!("{fact:?}()").to_lowercase(),
            Operation::Arithmetic(arithmetic) => infix(arithmetic.symbol()),
            Operation::Compare(comparison) => infix(symbol(*comparison)),
            Operation::And => infix("and"),
            Operation::Or => infix("or"),
            Operation::Convert(_) => call(&self.ty.to_string()),
            Operation::Call(function) => call(function.name),
            Operation::Index => format!("{}[{}]", args[0], args[1]),
            Operation::AnyItem(comparison) => format!("{} {} any ({})", args[1], symbol(*comparison), args[0]),
            Operation::Read(variable) => name(*variable),
            Operation::Assign(variable) => format!("{} := {}", name(*variable), args[0]),
            Operation::Block | Operation::Body => format!("{{ {} }}", args.join("; ")),
            other => call(&format!("{other:?}").to_lowercase()),
        }
    }
}
