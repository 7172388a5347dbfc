//! The grammar of EPL's expressions.

use millrace_core::expr::{Arithmetic, Comparison};
use millrace_core::{Error, Expr, Type, text};

use super::ast::{Form, Node};
use crate::lexer::{Cursor, Kind};
use crate::text::{At, Parsed, unsupported};

pub const COMPARISONS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<>", Comparison::NotEqual),
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];

/// Words that end an expression or a stream, and so cannot be a name without backquotes.
const RESERVED: [&str; 29] = [
    "select",
    "insert",
    "from",
    "where",
    "group",
    "having",
    "order",
    "limit",
    "offset",
    "output",
    "as",
    "on",
    "join",
    "inner",
    "left",
    "right",
    "full",
    "outer",
    "unidirectional",
    "retain",
    "and",
    "or",
    "when",
    "then",
    "else",
    "end",
    "match_recognize",
    "create",
    "for",
];

const TYPES: [(&str, Type); 15] = [
    ("string", Type::Text),
    ("char", Type::Text),
    ("character", Type::Text),
    ("boolean", Type::Bool),
    ("bool", Type::Bool),
    ("byte", Type::Int),
    ("short", Type::Int),
    ("int", Type::Int),
    ("integer", Type::Int),
    ("long", Type::Long),
    ("float", Type::Double),
    ("double", Type::Double),
    ("timestamp", Type::Timestamp),
    ("blob", Type::Blob),
    ("image", Type::Blob),
];

pub struct Parser(pub Cursor);

impl std::ops::Deref for Parser {
    type Target = Cursor;

    fn deref(&self) -> &Cursor {
        &self.0
    }
}

impl std::ops::DerefMut for Parser {
    fn deref_mut(&mut self) -> &mut Cursor {
        &mut self.0
    }
}

impl Parser {
    fn node(&self, form: Form, args: Vec<Node>, at: usize) -> Parsed<Node> {
        let depth = 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        self.check_depth(depth)?;
        Ok(Node { form, args, at, depth })
    }

    pub fn sees_plain_name(&self) -> bool {
        self.peek().kind == Kind::Quoted
            || self.peek().kind == Kind::Word && !RESERVED.iter().any(|word| self.sees(word))
    }

    /// One or more, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number, up to and including `close`.
    pub fn list_until<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let items = if self.sees(close) { Vec::new() } else { self.list(item)? };
        if self.eat(close) { Ok(items) } else { Err(self.expected(&format!("`,` or `{close}`"))) }
    }

    pub fn dotted_name(&mut self) -> Parsed<String> {
        let mut name = self.name()?.text;
        while self.eat(".") {
            name = format!("{name}.{}", if self.eat("*") { "*".into() } else { self.name()?.text });
        }
        Ok(name)
    }

    pub fn type_name(&mut self) -> Parsed<Type> {
        let (at, name) = (self.at(), self.dotted_name()?);
        let plain = name.strip_prefix("java.lang.").unwrap_or(&name).to_lowercase();
        let known = TYPES.iter().find(|(known, _)| *known == plain).map(|(_, ty)| ty.clone());
        let mut ty = known.ok_or_else(|| Error::unknown("type", &name, TYPES.map(|(name, _)| name))).at(at)?;
        let mut dimensions = 0;
        while self.eat_all(&["[", "]"]) || self.eat_all(&["[", "primitive", "]"]) {
            ty = if plain == "byte" && dimensions == 0 { Type::Blob } else { Type::array_of(ty) };
            dimensions += 1;
            self.check_depth(dimensions * 32)?;
        }
        Ok(ty)
    }

    pub fn expression(&mut self) -> Parsed<Node> {
        self.enter()?;
        let node = self.connective("or", Form::Or, |parser| parser.connective("and", Form::And, Self::bitwise));
        self.leave();
        node
    }

    fn connective(&mut self, word: &str, form: Form, term: fn(&mut Self) -> Parsed<Node>) -> Parsed<Node> {
        let (at, mut terms) = (self.at(), vec![term(self)?]);
        while self.eat(word) {
            terms.push(term(self)?);
        }
        if terms.len() == 1 { Ok(terms.remove(0)) } else { self.node(form, terms, at) }
    }

    fn prefixed(&mut self, form: Form, at: usize, operand: fn(&mut Self) -> Parsed<Node>) -> Parsed<Node> {
        self.enter()?;
        let operand = operand(self)?;
        self.leave();
        self.node(form, vec![operand], at)
    }

    fn bitwise(&mut self) -> Parsed<Node> {
        let mut left = self.negation()?;
        while let (at, Some(name)) = (self.at(), self.eat_one_of(&[("&", "bitAnd"), ("|", "bitOr"), ("^", "bitXor")])) {
            let right = self.negation()?;
            left = self.node(Form::Call { name: name.into(), is_distinct: false }, vec![left, right], at)?;
        }
        Ok(left)
    }

    fn negation(&mut self) -> Parsed<Node> {
        let at = self.at();
        if self.eat("not") { self.prefixed(Form::Not, at, Self::negation) } else { self.equality() }
    }

    fn equality(&mut self) -> Parsed<Node> {
        let mut left = self.relation()?;
        loop {
            let at = self.at();
            left = if let Some(comparison) = self.eat_one_of(&COMPARISONS[..3]) {
                self.comparison(left, comparison, Self::relation, at)?
            } else if self.eat("is") {
                let (is_negated, right) = (self.eat("not"), self.relation()?);
                self.negated_if(is_negated, self.node(Form::Is, vec![left, right], at)?)?
            } else if self.sees("==") {
                return Err(self.expected("`=`"));
            } else {
                return Ok(left);
            };
        }
    }

    fn negated_if(&self, is_negated: bool, node: Node) -> Parsed<Node> {
        if is_negated { self.node(Form::Not, vec![node.clone()], node.at) } else { Ok(node) }
    }

    fn comparison(
        &mut self,
        left: Node,
        comparison: Comparison,
        right: fn(&mut Self) -> Parsed<Node>,
        at: usize,
    ) -> Parsed<Node> {
        let quantifier = if self.sees_at(1, "(") {
            self.eat_one_of(&[("any", false), ("some", false), ("all", true)])
        } else {
            None
        };
        let Some(is_all) = quantifier else {
            let right = right(self)?;
            return self.node(Form::Compare(comparison), vec![left, right], at);
        };
        self.expect("(")?;
        let args = [vec![left], self.list_until(")", Self::expression)?].concat();
        self.node(Form::Quantified { comparison, is_all }, args, at)
    }

    fn relation(&mut self) -> Parsed<Node> {
        let mut left = self.concatenation()?;
        while let (at, Some(comparison)) = (self.at(), self.eat_one_of(&COMPARISONS[3..])) {
            left = self.comparison(left, comparison, Self::concatenation, at)?;
        }
        let at = self.at();
        let is_negated =
            ["in", "between", "like", "regexp"].iter().any(|word| self.sees_at(1, word)) && self.eat("not");
        let (form, args) = if self.eat("between") {
            let low = self.concatenation()?;
            self.expect("and")?;
            (Form::Range { includes: [true; 2], is_negated }, vec![low, self.concatenation()?])
        } else if self.eat("in") {
            self.set(is_negated)?
        } else if self.eat("like") {
            let pattern = self.concatenation()?;
            (Form::Like, if self.eat("escape") { vec![pattern, self.unary()?] } else { vec![pattern] })
        } else if self.eat("regexp") {
            (Form::Regexp, vec![self.concatenation()?])
        } else {
            return Ok(left);
        };
        let is_negated = is_negated && !matches!(form, Form::Range { .. });
        self.negated_if(is_negated, self.node(form, [vec![left], args].concat(), at)?)
    }

    /// What follows `in`.
    fn set(&mut self, is_negated: bool) -> Parsed<(Form, Vec<Node>)> {
        let opens = self.eat_one_of(&[("(", false), ("[", true)]).ok_or_else(|| self.expected("`(`"))?;
        let mut items = self.list(Self::expression)?;
        let is_range = items.len() == 1 && self.eat(":");
        if is_range {
            items.push(self.expression()?);
        }
        let closes = self.eat_one_of(&[(")", false), ("]", true)]).ok_or_else(|| self.expected("`)`"))?;
        Ok((if is_range { Form::Range { includes: [opens, closes], is_negated } } else { Form::In }, items))
    }

    pub fn concatenation(&mut self) -> Parsed<Node> {
        self.connective("||", Form::Concatenate, |parser| {
            parser.arithmetic(&[("+", Arithmetic::Add), ("-", Arithmetic::Subtract)], |parser| {
                parser.arithmetic(
                    &[("*", Arithmetic::Multiply), ("/", Arithmetic::Divide), ("%", Arithmetic::Remainder)],
                    Self::unary,
                )
            })
        })
    }

    fn arithmetic(&mut self, operators: &[(&str, Arithmetic)], operand: fn(&mut Self) -> Parsed<Node>) -> Parsed<Node> {
        let mut left = operand(self)?;
        while let (at, Some(arithmetic)) = (self.at(), self.eat_one_of(operators)) {
            let right = operand(self)?;
            left = self.node(Form::Arithmetic(arithmetic), vec![left, right], at)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Node> {
        let at = self.at();
        if self.eat("-") {
            return self.prefixed(Form::Negate, at, Self::unary);
        }
        self.eat("+");
        let mut node = self.primary()?;
        loop {
            let at = self.at();
            node = if self.eat("[") {
                let position = self.expression()?;
                self.expect("]")?;
                self.node(Form::Index, vec![node, position], at)?
            } else if self.eat_all(&[".", "*"]) {
                return self.node(Form::Star, vec![node], at);
            } else if self.eat(".") {
                let name = self.name()?;
                match self.eat("(") {
                    true => {
                        let args = [vec![node], self.list_until(")", Self::argument)?].concat();
                        self.node(Form::Method(name.text), args, name.at)?
                    }
                    false => self.node(Form::Member(name.text), vec![node], name.at)?,
                }
            } else if self.sees("?") {
                return Err(unsupported(at, "dynamic properties"));
            } else {
                return Ok(node);
            };
        }
    }

    fn primary(&mut self) -> Parsed<Node> {
        let at = self.at();
        let constant = self.eat_one_of(&[("true", true.into()), ("false", false.into()), ("null", Expr::null())]);
        let (form, args) = match self.peek().kind.clone() {
            _ if let Some(constant) = constant => (Form::Literal(constant), Vec::new()),
            Kind::Number(number) => {
                let number = self.literal(number);
                return self.with_unit(number);
            }
            Kind::Text => (Form::Literal(self.advance().text.as_str().into()), Vec::new()),
            _ if self.eat("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                return if self.sees_unit_at(0)? && !self.sees_at(1, "from") { self.period(inner) } else { Ok(inner) };
            }
            _ if self.eat("{") => (Form::Array, self.list_until("}", Self::expression)?),
            _ if self.eat("[") => (Form::Array, self.list_until("]", Self::expression)?),
            _ if self.eat("*") => (Form::Star, Vec::new()),
            _ if self.eat("case") => self.case()?,
            _ if self.eat_all(&["cast", "("]) => {
                let value = self.expression()?;
                if !self.eat("as") {
                    self.expect(",")?;
                }
                let ty = self.type_name()?;
                self.expect(")")?;
                (Form::Cast(ty), vec![value])
            }
            _ if self.sees("select") || self.sees("exists") && self.sees_at(1, "(") => {
                return Err(unsupported(at, "sub-queries"));
            }
            _ if self.sees("new") && self.sees_at(1, "{") => return Err(unsupported(at, "`new`")),
            // A table function has parameters such as `order`.
            Kind::Word if self.sees_at(1, "=") && (self.sees("order") || self.sees("output")) => {
                (Form::Name(self.advance().text), Vec::new())
            }
            _ if !(self.sees_plain_name() || self.sees("left") || self.sees("right")) => {
                return Err(self.expected("an expression"));
            }
            _ => {
                let name = self.advance().text;
                if self.sees("=>") || self.sees("->") {
                    return Err(unsupported(at, "enumeration methods and their lambdas"));
                }
                match self.eat("(") {
                    true => {
                        let is_distinct = self.eat_one_of(&[("distinct", true), ("all", false)]) == Some(true);
                        (Form::Call { name, is_distinct }, self.list_until(")", Self::argument)?)
                    }
                    false => (Form::Name(name), Vec::new()),
                }
            }
        };
        self.node(form, args, at)
    }

    fn literal(&mut self, value: Expr) -> Node {
        Node { form: Form::Literal(value), args: Vec::new(), at: self.advance().at, depth: 1 }
    }

    pub fn argument(&mut self) -> Parsed<Node> {
        let at = self.at();
        if self.peek().kind == Kind::Word && self.sees_at(1, ":") {
            let label = self.advance().text;
            self.advance();
            return self.prefixed(Form::Labelled(label), at, Self::expression);
        }
        let node = self.expression()?;
        if self.is_descending() { self.node(Form::Descending, vec![node], at) } else { Ok(node) }
    }

    pub fn is_descending(&mut self) -> bool {
        self.eat_one_of(&[("desc", true), ("asc", false)]) == Some(true)
    }

    fn sees_unit_at(&self, ahead: usize) -> Parsed<bool> {
        if ["month", "months", "year", "years"].iter().any(|unit| self.sees_at(ahead, unit)) {
            return Err(unsupported(self.peek_at(ahead).at, "periods of months or years"));
        }
        let word = self.peek_at(ahead);
        Ok(word.kind == Kind::Word && word.text.len() > 2 && text::unit_micros(&word.text).is_some())
    }

    /// A period, if a unit follows `count`.
    pub fn with_unit(&mut self, count: Node) -> Parsed<Node> {
        if self.sees_unit_at(0)? { self.period(count) } else { Ok(count) }
    }

    /// The first unit is next.
    fn period(&mut self, first_count: Node) -> Parsed<Node> {
        let (at, mut counts) = (first_count.at, vec![first_count]);
        let mut units = Vec::from_iter(text::unit_micros(&self.advance().text));
        while let Kind::Number(count) = self.peek().kind.clone()
            && self.sees_unit_at(1)?
        {
            counts.push(self.literal(count));
            units.extend(text::unit_micros(&self.advance().text));
        }
        self.node(Form::Period(units), counts, at)
    }

    fn case(&mut self) -> Parsed<(Form, Vec<Node>)> {
        let has_subject = !self.sees("when");
        let mut args = if has_subject { vec![self.expression()?] } else { Vec::new() };
        self.expect("when")?;
        loop {
            args.push(self.expression()?);
            self.expect("then")?;
            args.push(self.expression()?);
            if !self.eat("when") {
                break;
            }
        }
        args.push(if self.eat("else") {
            self.expression()?
        } else {
            self.node(Form::Literal(Expr::null()), Vec::new(), self.at())?
        });
        self.expect("end")?;
        Ok((Form::Case { has_subject }, args))
    }
}
