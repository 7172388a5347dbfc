//! The grammar of EPL's statements.

use millrace_core::Error;

use super::ast::{
    Annotation, Body, ColumnDeclaration, Declaration, FromItem, Insert, Item, Name, Select, Selector, Statement, View,
};
use super::parse_expr::Parser;
use crate::lexer::{Kind, Lexeme};
use crate::text::{At, Parsed, error_at, unsupported};

/// What follows `create` in Esper, and is not built.
const UNSUPPORTED_CREATIONS: [(&str, &str); 10] = [
    ("window", "named windows"),
    ("variable", "variables"),
    ("constant", "variables"),
    ("context", "contexts"),
    ("index", "`create index`"),
    ("unique", "`create index`"),
    ("dataflow", "data flows"),
    ("inlined_class", "inlined classes"),
    ("variant", "variant streams"),
    ("xml", "XML schemas"),
];

const UNSUPPORTED_STATEMENTS: [(&str, &str); 5] = [
    ("context", "contexts"),
    ("update", "`update`"),
    ("delete", "`delete`"),
    ("into", "`into table`"),
    ("inlined_class", "inlined classes"),
];

/// Esper names a column that has no alias after its expression.
fn spelled(lexemes: &[Lexeme]) -> String {
    let is_wordy = |lexeme: &Lexeme| lexeme.kind != Kind::Symbol;
    let spell = |(index, lexeme): (usize, &Lexeme)| {
        let gap = if index > 0 && is_wordy(lexeme) && is_wordy(&lexemes[index - 1]) { " " } else { "" };
        if lexeme.kind == Kind::Text { format!("{gap}\"{}\"", lexeme.text) } else { format!("{gap}{}", lexeme.text) }
    };
    lexemes.iter().enumerate().map(spell).collect()
}

impl Parser {
    /// `None` at the end of the module.
    pub fn statement(&mut self) -> Parsed<Option<Statement>> {
        while self.eat(";") {}
        let (mut annotations, mut declarations) = (Vec::new(), Vec::new());
        loop {
            if self.eat("@") {
                annotations.push(self.annotation()?);
            } else if self.eat("expression") {
                declarations.push(self.declaration()?);
            } else {
                break;
            }
        }
        if self.is_done() && annotations.is_empty() && declarations.is_empty() {
            return Ok(None);
        }
        let body = self.body()?;
        if !self.is_done() && !self.eat(";") {
            return Err(self.expected("`;`"));
        }
        Ok(Some(Statement { annotations, declarations, body }))
    }

    fn refuse_any_of(&mut self, features: &[(&str, &str)]) -> Parsed<()> {
        let at = self.at();
        self.eat_one_of(features).map_or(Ok(()), |feature| Err(unsupported(at, feature)))
    }

    fn body(&mut self) -> Parsed<Body> {
        self.refuse_any_of(&UNSUPPORTED_STATEMENTS)?;
        if self.eat("module") || self.eat("uses") || self.eat("import") {
            self.dotted_name().map(|_| Body::Preamble)
        } else if self.eat("create") {
            self.creation()
        } else if self.eat("on") {
            self.split()
        } else if self.sees("select") || self.sees("insert") {
            self.select().map(|select| Body::Select(select.into()))
        } else {
            Err(Error::unknown("statement", &self.peek().text, ["create", "select", "insert", "on", "module"]))
                .at(self.at())
        }
    }

    fn annotation(&mut self) -> Parsed<Annotation> {
        let name = self.name()?;
        let value = |parser: &mut Self| {
            let label = if parser.sees_at(1, "=") { Some(parser.name()?) } else { None };
            parser.eat("=");
            let sign = if parser.eat("-") { "-" } else { "" };
            if matches!(parser.peek().kind, Kind::Symbol | Kind::End) {
                return Err(parser.expected("a value"));
            }
            let value = parser.advance();
            Ok((label, Name { text: format!("{sign}{}", value.text), ..value }))
        };
        Ok(Annotation { name, values: if self.eat("(") { self.list_until(")", value)? } else { Vec::new() } })
    }

    fn declaration(&mut self) -> Parsed<Declaration> {
        let name = self.name()?;
        let is_alias = self.eat_all(&["alias", "for"]);
        if !self.eat("{") {
            return Err(unsupported(name.at, "scripts"));
        }
        let start = self.next;
        let names = |parser: &mut Self| {
            if parser.eat("(") { parser.list_until(")", |parser| parser.name()) } else { Ok(vec![parser.name()?]) }
        };
        let parameters = match names(self) {
            Ok(names) if !is_alias && (self.eat("=>") || self.eat("->")) => names,
            _ => {
                self.next = start;
                Vec::new()
            }
        };
        let body = self.expression()?;
        self.expect("}")?;
        Ok(Declaration { name, parameters, body })
    }

    fn creation(&mut self) -> Parsed<Body> {
        self.refuse_any_of(&UNSUPPORTED_CREATIONS)?;
        if self.eat("expression") {
            return self.declaration().map(Body::Expression);
        }
        let is_table = self.eat("table");
        self.eat_one_of(&[("map", ()), ("objectarray", ()), ("json", ()), ("avro", ())]);
        if !is_table && !self.eat("schema") {
            return Err(Error::unknown("thing to create", &self.peek().text, ["schema", "table", "expression"]))
                .at(self.at());
        }
        let name = self.name()?;
        self.eat("as");
        if !self.eat("(") {
            return Err(unsupported(self.at(), "a schema that is a Java class; list its fields in brackets"));
        }
        let columns = self.list_until(")", |parser| {
            let name = parser.name()?;
            if parser.sees_at(1, "(") {
                return Err(unsupported(parser.at(), "aggregates in tables"));
            }
            Ok(ColumnDeclaration {
                name,
                ty: parser.type_name()?,
                is_key: is_table && parser.eat_all(&["primary", "key"]),
            })
        })?;
        if is_table {
            return Ok(Body::Table { name, columns });
        }
        let (mut parents, mut copied) = (Vec::new(), Vec::new());
        while let Some(inherits) = self.eat_one_of(&[("inherits", true), ("copyfrom", false)]) {
            if inherits { &mut parents } else { &mut copied }.extend(self.list(|parser| parser.name())?);
        }
        self.refuse_any_of(&[("starttimestamp", "`starttimestamp`"), ("endtimestamp", "`endtimestamp`")])?;
        Ok(Body::Schema { name, columns, parents, copied })
    }

    fn selector(&mut self) -> Selector {
        self.eat_one_of(&[("istream", Selector::Inserts), ("rstream", Selector::Deletes), ("irstream", Selector::Both)])
            .unwrap_or_default()
    }

    /// From `insert` or `select` to the end of the select list.
    fn projection(&mut self) -> Parsed<Select> {
        let mut select = Select { at: self.at(), ..Select::default() };
        if self.eat("insert") {
            let selector = self.selector();
            self.expect("into")?;
            let target = self.name()?;
            let columns = if self.eat("(") { self.list_until(")", |parser| parser.name())? } else { Vec::new() };
            select.insert = Some(Insert { selector, target, columns });
        }
        self.expect("select")?;
        select.selector = self.selector();
        select.is_distinct = self.eat("distinct");
        select.items = self.list(|parser| {
            let (start, node) = (parser.next, parser.expression()?);
            let unaliased = spelled(parser.since(start));
            // A misspelt `from` would otherwise pass for an alias.
            let ends_item = [",", "from", "where", "insert", "output", ";"].iter().any(|next| parser.sees_at(1, next));
            let is_aliased = parser.eat("as") || parser.sees_plain_name() && ends_item;
            Ok(Item { node, name: if is_aliased { parser.name()?.text } else { unaliased }, is_aliased })
        })?;
        Ok(select)
    }

    fn clause(&mut self, word: &str) -> Parsed<Option<super::ast::Node>> {
        self.eat(word).then(|| self.expression()).transpose()
    }

    fn select(&mut self) -> Parsed<Select> {
        let mut select = self.projection()?;
        self.expect("from")?;
        select.from.push(self.joined_stream([false; 2])?);
        while let Some(keeps) = self.join_kind()? {
            let item = self.joined_stream(keeps)?;
            let stream = Name {
                text: if item.pattern.is_some() {
                    format!("pattern{}", select.from.len() + 1)
                } else {
                    item.stream.text.clone()
                },
                ..item.stream.clone()
            };
            select.from.push(FromItem { on: self.clause("on")?, stream, ..item });
        }
        if self.sees("match_recognize") && select.from.len() > 1 {
            return Err(error_at(self.at(), "`match_recognize` takes one stream; insert the join into one first"));
        }
        select.from[0].recognize = self.eat("match_recognize").then(|| self.recognize()).transpose()?;
        select.condition = self.clause("where")?;
        if self.eat_all(&["group", "by"]) {
            self.refuse_any_of(&[("rollup", "`rollup`"), ("cube", "`cube`"), ("grouping", "`grouping sets`")])?;
            select.group = self.list(Self::expression)?;
        }
        select.having = self.clause("having")?;
        self.refuse_any_of(&[("output", "`output` clauses")])?;
        if self.eat_all(&["order", "by"]) {
            select.order = self.list(|parser| Ok((parser.expression()?, parser.is_descending())))?;
        }
        select.limit = self.clause("limit")?;
        select.offset = self.clause("offset")?;
        if select.limit.is_some() && self.sees(",") {
            select.offset = std::mem::replace(&mut select.limit, self.clause(",")?);
        }
        self.refuse_any_of(&[("for", "`for grouped_delivery` and `for discrete_delivery`")])?;
        Ok(select)
    }

    fn join_kind(&mut self) -> Parsed<Option<[bool; 2]>> {
        if self.eat(",") || self.eat("join") {
            return Ok(Some([false; 2]));
        }
        let keeps = self.eat_one_of(&[
            ("inner", [false; 2]),
            ("left", [true, false]),
            ("right", [false, true]),
            ("full", [true; 2]),
        ]);
        if keeps.is_some() {
            self.eat("outer");
            self.expect("join")?;
        }
        Ok(keeps)
    }

    fn joined_stream(&mut self, keeps: [bool; 2]) -> Parsed<FromItem> {
        let is_pattern = self.sees("pattern") && (self.sees_at(1, "[") || self.sees_at(1, "@"));
        if self.sees_at(1, ":") {
            self.refuse_any_of(&[("sql", "joins with SQL databases"), ("method", "joins with Java methods")])?;
        }
        let stream = self.name()?;
        let pattern = is_pattern.then(|| self.pattern()).transpose()?;
        let filters = if self.eat("(") { self.list_until(")", Self::expression)? } else { Vec::new() };
        self.refuse_any_of(&[("[", "contained events")])?;
        let mut views = Vec::new();
        while self.eat("#") || self.eat(".") {
            let mut name = self.name()?;
            if self.eat(":") {
                name = self.name()?;
            }
            views.push(View {
                name,
                args: if self.eat("(") { self.list_until(")", Self::argument)? } else { Vec::new() },
            });
        }
        let alias = (self.eat("as") || self.sees_plain_name()).then(|| self.name()).transpose()?;
        let is_unidirectional = self.eat("unidirectional");
        let is_union = !self.eat_all(&["retain", "-", "intersection"]) && self.eat_all(&["retain", "-", "union"]);
        Ok(FromItem {
            stream,
            pattern,
            recognize: None,
            filters,
            views,
            alias,
            is_unidirectional,
            is_union,
            keeps,
            on: None,
        })
    }

    fn split(&mut self) -> Parsed<Body> {
        let from = self.joined_stream([false; 2])?;
        let is_action = |alias: &&Name| {
            ["set", "merge", "update", "delete"].iter().any(|word| alias.text.eq_ignore_ascii_case(word))
        };
        if let Some(action) = from.alias.as_ref().filter(is_action) {
            return Err(unsupported(action.at, format_args!("`on ... {}`", action.text)));
        }
        if let Some(view) = from.views.first() {
            return Err(error_at(view.name.at, "the stream after `on` cannot have a window"));
        }
        let mut branches = Vec::new();
        while self.sees("insert") {
            let select = self.projection()?;
            self.refuse_any_of(&[("from", "`on ... select from`")])?;
            branches.push(Select { from: vec![from.clone()], condition: self.clause("where")?, ..select });
        }
        if branches.is_empty() {
            return Err(unsupported(self.at(), format_args!("`on ... {}`", self.peek().text)));
        }
        let takes_all = !self.eat_all(&["output", "first"]) && self.eat_all(&["output", "all"]);
        Ok(Body::Split { branches, takes_all })
    }
}
