//! `@name`, `@token`, `@time`, `@source` and `@sink`.

use millrace_core::plan::Connection;
use millrace_core::registry::Arguments;
use millrace_core::{Error, Stream, text};

use super::Module;
use super::ast::{Annotation, Name};
use crate::lexer::{Dialect, Kind, Lexeme, lex};
use crate::text::{At, Located, Parsed, error_at, unsupported};
use crate::tokens::{Filler, unfilled};

const OBEYED: [&str; 5] = ["name", "token", "time", "source", "sink"];
/// These change nothing in one module that is run alone.
const HARMLESS: [&str; 9] =
    ["description", "public", "protected", "private", "buseventtype", "tag", "hint", "eventrepresentation", "nolock"];
const UNSUPPORTED: [&str; 5] = ["priority", "drop", "audit", "hook", "iterableunbound"];

/// Takes the defaults of `@token(NAME=value, ...)`, then fills every token.
pub fn fill_tokens(lexemes: Vec<Lexeme>, filler: &mut Filler) -> Parsed<Vec<Lexeme>> {
    let is = |lexeme: &Lexeme, text: &str| lexeme.kind != Kind::Text && lexeme.text.eq_ignore_ascii_case(text);
    let mut rest = &lexemes[..];
    while let Some(start) =
        rest.windows(3).position(|three| is(&three[0], "@") && is(&three[1], "token") && is(&three[2], "("))
    {
        let inside = rest[start + 3..].split(|lexeme| is(lexeme, ")")).next().unwrap_or_default();
        for pair in inside.split(|lexeme| is(lexeme, ",")) {
            match pair {
                [name, equals, value @ ..] if is(equals, "=") && !value.is_empty() => {
                    let value =
                        filler.fill(&value.iter().map(|lexeme| &*lexeme.text).collect::<String>()).at(name.at)?;
                    filler.defaults.insert(name.text.clone(), value);
                }
                _ => return Err(error_at(rest[start].at, "expected @token(NAME=value)")),
            }
        }
        rest = &rest[start + 3 + inside.len()..];
    }

    let (mut filled, mut is_in_connector) = (Vec::<Lexeme>::with_capacity(lexemes.len()), false);
    for lexeme in lexemes {
        let (at, follows_at_sign) = (lexeme.at, filled.last().is_some_and(|last| is(last, "@")));
        is_in_connector =
            follows_at_sign && (is(&lexeme, "source") || is(&lexeme, "sink")) || is_in_connector && !is(&lexeme, ")");
        match lexeme.kind {
            Kind::Token => {
                let value = filler.value(&lexeme.text).at(at)?.ok_or_else(|| unfilled(&lexeme.text)).at(at)?;
                let parts = lex(value, Dialect::Epl).map_err(|error| Located { at, ..error })?;
                filled.extend(parts.into_iter().map(|part| Lexeme { at, ..part }));
            }
            Kind::Text => {
                if is_in_connector {
                    filler.check_fillable(&lexeme.text).at(at)?;
                }
                let is_path = is_in_connector && filled.iter().nth_back(1).is_some_and(|label| is(label, "path"));
                let text = if is_path { filler.fill_path(&lexeme.text) } else { filler.fill(&lexeme.text) };
                filled.push(Lexeme { text: text.at(at)?, ..lexeme });
            }
            _ => filled.push(lexeme),
        }
    }
    Ok(filled)
}

impl Annotation {
    pub fn is(&self, name: &str) -> bool {
        self.name.text.eq_ignore_ascii_case(name)
    }

    pub fn check_known(&self) -> Parsed<()> {
        match self.name.text.to_lowercase() {
            name if OBEYED.contains(&&*name) || HARMLESS.contains(&&*name) => Ok(()),
            name if UNSUPPORTED.contains(&&*name) => {
                Err(unsupported(self.name.at, format_args!("`@{}`", self.name.text)))
            }
            _ => Err(Error::unknown("annotation", &self.name.text, OBEYED.iter().chain(&HARMLESS))).at(self.name.at),
        }
    }

    /// Each value with its label. One with no label gets `default`.
    fn labelled<'a>(&'a self, default: &'a str) -> impl Iterator<Item = (&'a str, usize, &'a Name)> {
        self.values.iter().map(move |(label, value)| {
            label.as_ref().map_or((default, value.at, value), |label| (&*label.text, label.at, value))
        })
    }
}

impl Module<'_> {
    /// `input` is the position of the input that the statement declared, `rows` what it gives, and `name` theirs.
    pub(super) fn annotate(
        &mut self,
        annotation: &Annotation,
        input: Option<usize>,
        rows: Option<Stream>,
        name: &str,
    ) -> Parsed<()> {
        let misplaced = |place: &str| {
            error_at(annotation.name.at, format_args!("`@{}` belongs before {place}", annotation.name.text))
        };
        let input = || input.ok_or_else(|| misplaced("`create schema` or `create table`"));
        if annotation.is("time") {
            self.set_timing(annotation, input()?)?;
        } else if annotation.is("source") {
            let (input, connection) = (input()?, self.connection(annotation, true)?);
            self.plan.inputs[input].connections.push(connection);
        } else if annotation.is("sink") {
            let rows = rows.ok_or_else(|| misplaced("a `select`, a schema or a table"))?;
            let connection = Connection { name: name.into(), ..self.connection(annotation, false)? };
            self.plan.add_output(rows, connection, self.environment.registry).at(annotation.name.at)?;
        }
        Ok(())
    }

    fn set_timing(&mut self, annotation: &Annotation, input: usize) -> Parsed<()> {
        let schema = self.plan.schema(self.plan.inputs[input].stream).clone();
        let timing = &mut self.plan.inputs[input].timing;
        for (label, at, value) in annotation.labelled("field") {
            match label {
                "field" => timing.field = Some(schema.index_of(&value.text).at(value.at)?),
                "lateness" => timing.lateness = Some(text::parse_lateness(&value.text).at(value.at)?),
                _ => return Err(Error::unknown("parameter", label, ["field", "lateness"])).at(at),
            }
        }
        timing
            .field
            .map_or(Ok(()), |field| millrace_core::sequencer::Stamping::field(&schema, field, 0).map(drop))
            .at(annotation.name.at)
    }

    fn connection(&self, annotation: &Annotation, is_source: bool) -> Parsed<Connection> {
        let (types, others): (Vec<_>, Vec<_>) = annotation.labelled("type").partition(|(label, ..)| *label == "type");
        let [(_, _, kind)] = types[..] else {
            return Err(error_at(annotation.name.at, "expected one type, such as type='file'"));
        };
        let connector = self.environment.registry.connector(&kind.text).at(kind.at)?;
        let mut arguments = Arguments::new(connector.parameters(is_source).at(kind.at)?, self.folder);
        others.into_iter().try_for_each(|(label, at, value)| arguments.set(label, &value.text).at(at))?;
        arguments.check_complete().at(annotation.name.at)?;
        Ok(Connection { name: String::new(), connector: connector.name, arguments, after: Vec::new() })
    }
}
