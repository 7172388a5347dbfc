//! ESP's expression language: its statements and operators, lowered as they are read.

use std::collections::HashMap;

use millrace_core::expr::{Arithmetic, Comparison, Operation, RowEvaluator, Variable};
use millrace_core::{Batch, Error, Expr, Result, Schema, Type, Value};

use super::schema::type_of;
use super::xml::{Element, Text};
use crate::Environment;
use crate::epl::COMPARISONS;
use crate::lexer::{Cursor, Dialect, Kind, Lexeme, lex};
use crate::pending::PendingCall;
use crate::text::{At, Located, Parsed, error_at, unsupported};

/// A `regex` holds its pattern.
const TYPES: [(&str, Type); 6] = [
    ("integer", Type::Long),
    ("real", Type::Double),
    ("string", Type::Text),
    ("boolean", Type::Bool),
    ("date", Type::Timestamp),
    ("regex", Type::Text),
];

const KEYWORDS: [&str; 8] = ["if", "then", "else", "begin", "end", "return", "and", "or"];

/// The variables and arguments of one expression, or of one call of a user's function.
#[derive(Default)]
struct Frame {
    variables: HashMap<String, (Variable, Type)>,
    parameters: Vec<Expr>,
    /// `None` in the initializer, whose variables last.
    returns: Option<Type>,
}

/// Lowers the expressions of one window, which share their lasting variables and functions.
pub struct Eel<'a> {
    pub environment: Environment<'a>,
    pub schema: Schema,
    /// `Some` where aggregates can be called. Each stands in expressions as a column past those of `schema`.
    pub aggregates: Option<Vec<PendingCall>>,
    pub(super) cursor: Cursor,
    frame: Frame,
    global_names: HashMap<String, (Variable, Type)>,
    globals: Vec<Value<'static>>,
    functions: HashMap<String, (Type, Cursor)>,
    locals: usize,
    /// How many more lexemes users' functions may expand to.
    fuel: usize,
}

/// Booleans and numbers interchange.
pub fn truth(expr: Expr) -> Result<Expr> {
    if expr.ty.is_number() { expr.to(&Type::Bool) } else { expr.condition() }
}

/// A date is seconds, and a stamp microseconds.
pub fn number(expr: Expr) -> Result<Expr> {
    if expr.ty == Type::Bool || expr.ty.is_time() { expr.to(&Type::Long) } else { Ok(expr) }
}

/// As text, a boolean is 1 or 0 like any other number.
pub fn converted(expr: Expr, ty: &Type) -> Result<Expr> {
    if expr.ty == Type::Bool && *ty != Type::Bool { expr.to(&Type::Int)?.to(ty) } else { expr.to(ty) }
}

fn compare(left: Expr, comparison: Comparison, right: Expr) -> Result<Expr> {
    let (left, right) = match (&left.ty.clone(), &right.ty.clone()) {
        (a, b) if a.common(b).is_some() => (left, right),
        (Type::Text, other) => (left.to(if other.is_number() { &Type::Double } else { other })?, right),
        (other, Type::Text) => (left, right.to(if other.is_number() { &Type::Double } else { other })?),
        _ => (number(left)?, number(right)?),
    };
    left.compare(comparison, right)?.is_true()
}

fn arithmetic(left: Expr, arithmetic: Arithmetic, right: Expr) -> Result<Expr> {
    // The language has one type of integer, so a result need fit only the field that it goes to.
    let wide = |expr: Expr| if expr.ty == Type::Int { expr.to(&Type::Long) } else { number(expr) };
    wide(left)?.arithmetic(arithmetic, wide(right)?)
}

impl<'a> Eel<'a> {
    /// Runs the `<expr-initialize>` of `owner`, if it has one.
    pub fn new(owner: &Element, schema: &Schema, environment: Environment<'a>) -> Parsed<Self> {
        let (frame, global_names, globals, functions) = Default::default();
        let cursor = Cursor::new(Vec::new(), 0, environment.limits.expression);
        let mut eel = Self {
            environment,
            schema: Schema::default(),
            aggregates: None,
            cursor,
            frame,
            global_names,
            globals,
            functions,
            locals: 0,
            fuel: 1 << 20,
        };
        if let Some(setup) = owner.child("expr-initialize")? {
            setup.allow_children(&["initializer", "udfs"])?;
            for udf in setup.items("udfs", "udf")? {
                let function = (type_of(udf.required("type")?)?, eel.cursor_for(&udf.text)?);
                eel.functions.insert(udf.required("name")?.value.to_lowercase(), function);
            }
            if let Some(initializer) = setup.child("initializer")? {
                eel.cursor = eel.cursor_for(&initializer.text)?;
                let statements = Expr::body(Type::Null, eel.statements("")?).at(initializer.at)?;
                let clock = Batch { steps: millrace_core::data::Steps::new(vec![0], vec![0]), ..Batch::default() };
                if statements.any(&mut |part| matches!(part.operation, Operation::Row(_))) {
                    return Err(unsupported(initializer.at, "`today` or `guid` in an initializer"));
                }
                RowEvaluator::new(&clock, &mut eel.globals)
                    .evaluate(&statements, 0)
                    .map_err(Error::from)
                    .at(initializer.at)?;
            }
        }
        Ok(Self { schema: schema.clone(), ..eel })
    }

    pub(super) fn cursor_for(&self, text: &Text) -> Parsed<Cursor> {
        let lexemes = lex(&text.value, Dialect::Eel).map_err(|error| Located { at: text.at + error.at, ..error })?;
        let lexemes = lexemes.into_iter().map(|lexeme| Lexeme { at: text.at + lexeme.at, ..lexeme }).collect();
        Ok(Cursor::new(lexemes, text.at + text.value.len(), self.environment.limits.expression))
    }

    /// What `text` returns, as `ty`.
    pub fn lower(&mut self, text: &Text, ty: &Type) -> Parsed<Expr> {
        (self.cursor, self.frame) = (self.cursor_for(text)?, Frame { returns: Some(ty.clone()), ..Frame::default() });
        if self.cursor.is_done() {
            return Err(error_at(text.at, "the expression is empty"));
        }
        Expr::body(ty.clone(), self.statements("")?).at(text.at)
    }

    /// The first values of the lasting variables. One that `exprs` never assign is put in them as a constant.
    pub fn finish(self, exprs: &mut [&mut Expr]) -> Result<Vec<Value<'static>>> {
        let mut is_assigned = vec![false; self.globals.len()];
        for expr in exprs.iter() {
            expr.any(&mut |part| {
                if let Operation::Assign(Variable::Global(index)) = part.operation {
                    is_assigned[index] = true;
                }
                false
            });
        }
        for expr in exprs {
            **expr = expr.replaced(&mut |part| match part.operation {
                Operation::Read(Variable::Global(index)) if !is_assigned[index] => {
                    Some(Expr::literal(part.ty.clone(), self.globals[index].clone()))
                }
                _ => None,
            })?;
        }
        Ok(if is_assigned.contains(&true) { self.globals } else { Vec::new() })
    }

    /// Up to `end`, which is a keyword or else the end of the text.
    fn statements(&mut self, end: &str) -> Parsed<Expr> {
        let (at, mut statements) = (self.cursor.at(), Vec::new());
        while !(self.cursor.is_done() && end.is_empty() || self.cursor.eat(end)) {
            if self.cursor.is_done() {
                return Err(self.cursor.expected(&format!("`{end}`")));
            }
            if !self.cursor.eat(";") {
                statements.push(self.statement(end)?);
            }
        }
        Expr::block(statements).at(at)
    }

    fn statement(&mut self, end: &str) -> Parsed<Expr> {
        self.cursor.enter()?;
        let statement = self.unnested_statement(end);
        self.cursor.leave();
        statement
    }

    fn unnested_statement(&mut self, end: &str) -> Parsed<Expr> {
        let at = self.cursor.at();
        let is_declaration =
            self.cursor.eat_one_of(&[("private", ()), ("public", ()), ("static", ()), ("hidden", ())]).is_some()
                || self.cursor.peek_at(1).kind == Kind::Word
                    && !KEYWORDS.iter().any(|word| self.cursor.sees_at(1, word));
        if is_declaration && let Some(ty) = self.cursor.eat_one_of(&TYPES) {
            return self.declaration(&ty);
        }
        if is_declaration
            && let Some(word) =
                ["dq", "for", "while", "goto", "file", "array"].iter().find(|word| self.cursor.sees(word))
        {
            return Err(unsupported(at, format_args!("`{word}` in expressions")));
        }
        if self.cursor.eat("begin") {
            return self.statements("end");
        }
        if self.cursor.eat("if") {
            let condition = truth(self.expression()?).at(at)?;
            self.cursor.eat("then");
            let then = self.statement("else")?;
            let has_else = self.cursor.eat("else") || self.cursor.eat_all(&[";", "else"]);
            return Expr::if_else(condition, then, if has_else { self.statement("else")? } else { Expr::null() })
                .at(at);
        }
        let target = self.variable(&self.cursor.peek().text).filter(|_| self.cursor.peek().kind == Kind::Word);
        let is_compile = self.cursor.sees_at(1, ".") && self.cursor.sees_at(2, "compile");
        if let Some((variable, ty)) = target.filter(|_| is_compile || self.cursor.sees_at(1, "=")) {
            self.cursor.next += if is_compile { 3 } else { 2 };
            let value = self.expression()?;
            if is_compile {
                self.environment.registry.call("finds", vec!["".into(), value.clone()]).at(at)?;
            }
            return Expr::assign(variable, converted(value, &ty).at(at)?).at(at);
        }
        let has_keyword = self.cursor.eat("return");
        let value = self.expression()?;
        let is_last =
            self.cursor.is_done() || self.cursor.sees(end) || self.cursor.sees("end") || self.cursor.sees(";");
        if !has_keyword && !is_last && !self.cursor.sees("return") {
            return Err(self.cursor.expected("an operator"));
        }
        match &self.frame.returns {
            Some(_) if !has_keyword && self.continues_after_semicolon() => Ok(value),
            Some(ty) => Expr::returning(converted(value, ty).at(at)?).at(at),
            None => Expr::returning(Expr::null()).at(at),
        }
    }

    /// A bare expression is the result only if no statement follows it.
    fn continues_after_semicolon(&self) -> bool {
        let next = usize::from(self.cursor.sees(";"));
        self.cursor.peek_at(next).kind != Kind::End
            && !self.cursor.sees_at(next, "end")
            && !self.cursor.sees_at(next, "else")
    }

    fn declaration(&mut self, ty: &Type) -> Parsed<Expr> {
        let (at, mut assignments) = (self.cursor.at(), Vec::new());
        loop {
            let name = self.cursor.name()?.text.to_lowercase();
            let value = if self.cursor.eat("=") { self.expression()? } else { Expr::null() };
            let variable =
                if self.frame.returns.is_some() { self.new_local() } else { Variable::Global(self.globals.len()) };
            if self.frame.returns.is_some() {
                self.frame.variables.insert(name, (variable, ty.clone()));
            } else {
                self.globals.push(Value::Null);
                self.global_names.insert(name, (variable, ty.clone()));
            }
            assignments.push(converted(value, ty).and_then(|value| Expr::assign(variable, value)).at(at)?);
            if !self.cursor.eat(",") {
                return Expr::block(assignments).at(at);
            }
        }
    }

    fn new_local(&mut self) -> Variable {
        self.locals += 1;
        Variable::Local(self.locals - 1)
    }

    fn variable(&self, name: &str) -> Option<(Variable, Type)> {
        let name = name.to_lowercase();
        self.frame.variables.get(&name).or(self.global_names.get(&name)).cloned()
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        self.cursor.enter()?;
        let expr =
            self.connective(["or", "||"], Expr::or, |eel| eel.connective(["and", "&&"], Expr::and, Self::negation))?;
        self.cursor.leave();
        self.cursor.check_depth(expr.depth() / 4).map(|()| expr)
    }

    fn connective(
        &mut self,
        words: [&str; 2],
        join: fn(Vec<Expr>) -> Result<Expr>,
        term: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let (at, mut terms) = (self.cursor.at(), vec![term(self)?]);
        while words.iter().any(|word| self.cursor.eat(word)) {
            terms.push(term(self)?);
        }
        if terms.len() == 1 {
            Ok(terms.remove(0))
        } else {
            terms.into_iter().map(truth).collect::<Result<_>>().and_then(join).at(at)
        }
    }

    fn prefixed(&mut self, operand: fn(&mut Self) -> Parsed<Expr>, apply: fn(Expr) -> Result<Expr>) -> Parsed<Expr> {
        let at = self.cursor.at();
        self.cursor.enter()?;
        let operand = operand(self)?;
        self.cursor.leave();
        apply(operand).at(at)
    }

    fn negation(&mut self) -> Parsed<Expr> {
        if self.cursor.eat("not") || self.cursor.eat("!") {
            return self.prefixed(Self::negation, |operand| truth(operand)?.inverted());
        }
        let comparisons = [&[("==", Comparison::Equal)], &COMPARISONS[..]].concat();
        self.chain(&comparisons, Self::concatenation, |_, left, comparison, right| compare(left, comparison, right))
    }

    /// Operands from left to right, with any of `operators` between them.
    fn chain<T: Clone>(
        &mut self,
        operators: &[(&str, T)],
        operand: fn(&mut Self) -> Parsed<Expr>,
        apply: fn(&Self, Expr, T, Expr) -> Result<Expr>,
    ) -> Parsed<Expr> {
        let mut left = operand(self)?;
        while let (at, Some(operator)) = (self.cursor.at(), self.cursor.eat_one_of(operators)) {
            let right = operand(self)?;
            left = apply(self, left, operator, right).at(at)?;
            self.cursor.check_depth(left.depth() / 4)?;
        }
        Ok(left)
    }

    fn concatenation(&mut self) -> Parsed<Expr> {
        self.chain(&[("&", ())], Self::sum, |eel, left, (), right| {
            eel.environment.registry.call("concat", vec![converted(left, &Type::Text)?, converted(right, &Type::Text)?])
        })
    }

    fn sum(&mut self) -> Parsed<Expr> {
        self.chain(&[("+", Arithmetic::Add), ("-", Arithmetic::Subtract)], Self::product, |_, a, operator, b| {
            arithmetic(a, operator, b)
        })
    }

    fn product(&mut self) -> Parsed<Expr> {
        let operators = [("*", Arithmetic::Multiply), ("/", Arithmetic::Divide), ("%", Arithmetic::Remainder)];
        self.chain(&operators, Self::operand, |_, a, operator, b| arithmetic(a, operator, b))
    }

    fn operand(&mut self) -> Parsed<Expr> {
        if self.cursor.eat("-") {
            return self.prefixed(Self::operand, |operand| number(operand)?.negated());
        }
        if let Some(constant) =
            self.cursor.eat_one_of(&[("true", true.into()), ("false", false.into()), ("null", Expr::null())])
        {
            return Ok(constant);
        }
        if self.cursor.eat("(") {
            let inner = self.expression()?;
            return self.cursor.expect(")").map(|()| inner);
        }
        if matches!(self.cursor.peek().kind, Kind::Symbol | Kind::End)
            || KEYWORDS.iter().any(|word| self.cursor.sees(word))
        {
            return Err(self.cursor.expected("an expression"));
        }
        let Lexeme { kind, text, at } = self.cursor.advance();
        match kind {
            Kind::Number(number) => Ok(number),
            Kind::Text => Ok(text.as_str().into()),
            Kind::Token => Err(crate::tokens::unfilled(&text)).at(at),
            _ if self.cursor.eat("(") => self.call(&text, at),
            _ if self.cursor.eat_all(&[".", "findfirst", "("]) => {
                let pattern = self.name(&text, at)?;
                let args = self.arguments()?.into_iter().chain([pattern]).collect();
                self.environment.registry.call("finds", args).and_then(Expr::is_true).at(at)
            }
            _ if self.cursor.eat(".") => {
                Err(unsupported(self.cursor.at(), format_args!("the method `{}`", self.cursor.peek().text)))
            }
            _ => self.name(&text, at),
        }
    }

    pub(super) fn field_named(&self, name: &str) -> Option<usize> {
        self.schema.position(name).or_else(|| self.schema.names().position(|field| field.eq_ignore_ascii_case(name)))
    }

    /// Whether it means something other than a field.
    pub(super) fn is_known_word(&self, word: &str) -> bool {
        let constants = ["true", "false", "null", "not", "ESP_OPCODE", "ESP_FLAGS"];
        self.variable(word).is_some() || KEYWORDS.iter().chain(&constants).any(|known| known.eq_ignore_ascii_case(word))
    }

    fn name(&self, name: &str, at: usize) -> Parsed<Expr> {
        Ok(match (self.variable(name), &*name.to_uppercase()) {
            (Some((variable, ty)), _) => Expr::read(variable, ty),
            (_, "ESP_OPCODE") => Expr::opcode(),
            (_, "ESP_FLAGS") => Expr::flags(),
            _ => Expr::column(
                &self.schema,
                self.schema.index_of(name).or_else(|error| self.field_named(name).ok_or(error)).at(at)?,
            ),
        })
    }

    /// After the opening bracket.
    pub(super) fn arguments(&mut self) -> Parsed<Vec<Expr>> {
        let mut args = Vec::new();
        while !self.cursor.eat(")") {
            if !args.is_empty() && !self.cursor.eat(",") {
                return Err(self.cursor.expected("`,` or `)`"));
            }
            args.push(self.expression()?);
        }
        Ok(args)
    }

    fn call(&mut self, spelled: &str, at: usize) -> Parsed<Expr> {
        let (name, args) = (spelled.to_lowercase(), self.arguments()?);
        if name == "parameter" {
            let position =
                args.first().and_then(Expr::as_literal).and_then(|position| usize::try_from(position.word() - 1).ok());
            let parameter = position.and_then(|position| self.frame.parameters.get(position).cloned());
            return parameter.ok_or_else(|| error_at(at, "the function was not called with such an argument"));
        }
        let Some((ty, body)) = self.functions.get(&name).cloned() else { return self.built_in(spelled, args, at) };
        // A user's function is written out where it is called, with each argument in a variable.
        let (mut statements, mut frame) = (Vec::new(), Frame { returns: Some(ty.clone()), ..Frame::default() });
        for arg in args {
            let variable = self.new_local();
            frame.parameters.push(Expr::read(variable, arg.ty.clone()));
            statements.push(Expr::assign(variable, arg).at(at)?);
        }
        let body = body.within(&self.cursor);
        let outer = (std::mem::replace(&mut self.cursor, body), std::mem::replace(&mut self.frame, frame));
        statements.push(self.statements("")?);
        self.fuel = self
            .fuel
            .checked_sub(self.cursor.next + 1)
            .ok_or_else(|| error_at(at, "this is too large once its functions are written out"))?;
        (self.cursor, self.frame) = outer;
        Expr::block(statements).and_then(|block| Expr::body(ty, block)).at(at)
    }

    pub(super) fn user_function_names(&self) -> impl Iterator<Item = &str> {
        self.functions.keys().map(String::as_str)
    }
}
