use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::io::Place;
use crate::text::{self, Spelling, Template};
use crate::{Error, Expr, Result, Stream, Type, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Text with places for fields. It can be given several times.
    Template,
    /// A file, from the model's folder, or `-`.
    Path,
    /// A path, or else a URL, which is text.
    Location,
    Bool,
    Count,
    /// Zero or more.
    Number,
    /// Or `never`.
    Duration,
    DateFormat,
    /// One byte, or `\t`.
    Separator,
    /// Names, with commas or blanks between them.
    List,
    Choice(&'static [&'static str]),
    /// A choice, of which some are known but refused.
    Built {
        built: &'static [&'static str],
        unbuilt: &'static [&'static str],
    },
    /// A list of choices.
    Choices(&'static [&'static str]),
    /// Over the fields of an algorithm's input. As text, it is a number or else a string.
    Expression,
    /// One, or a list.
    Expressions,
    /// Another stream, or else constants.
    Stream,
    /// Only for tuning, which millrace does itself.
    Ignored,
    /// Known, but not built. Any value but `false` is refused.
    Unsupported,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub is_required: bool,
}

impl Parameter {
    pub const fn required(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, is_required: true }
    }

    pub const fn optional(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, is_required: false }
    }
}

#[derive(Clone, Debug)]
enum Argument {
    Text(String),
    Templates(Vec<Template>),
    Place(Place),
    Number(f64),
    Whole(i64),
    List(Vec<String>),
    Exprs(Vec<Expr>),
    Stream(Stream),
}

/// Values that have been checked against their [`Parameter`]s.
#[derive(Clone, Debug)]
pub struct Arguments {
    parameters: &'static [Parameter],
    values: BTreeMap<&'static str, Argument>,
    folder: PathBuf,
    /// The outputs that ESP's `<output-map>` names. Some algorithms shape their rows by them.
    pub outputs: Vec<String>,
}

fn choose(choices: &[&str], text: &str) -> Result<String> {
    let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
    choice.map(|&choice| choice.into()).ok_or_else(|| Error::unknown("value", text, choices))
}

impl Arguments {
    /// Relative paths start from `folder`.
    pub fn new(parameters: &'static [Parameter], folder: &Path) -> Self {
        Self { parameters, values: BTreeMap::new(), folder: folder.into(), outputs: Vec::new() }
    }

    /// Letter case, `-` and `_` make no difference to a name.
    fn parameter(&self, name: &str) -> Result<&'static Parameter> {
        let plain = |name: &str| name.replace(['-', '_'], "").to_lowercase();
        let Some(parameter) = self.parameters.iter().find(|parameter| plain(parameter.name) == plain(name)) else {
            let usable =
                self.parameters.iter().filter(|parameter| !matches!(parameter.kind, Kind::Ignored | Kind::Unsupported));
            return Err(Error::unknown("parameter", name, usable.map(|parameter| parameter.name)));
        };
        Ok(parameter)
    }

    /// Only a parameter that takes expressions can have any but constants.
    pub fn give(&mut self, name: &str, exprs: Vec<Expr>) -> Result<()> {
        let parameter = self.parameter(name)?;
        match (parameter.kind, exprs.len()) {
            _ if self.values.contains_key(parameter.name) => bail!("`{name}` is given twice"),
            (Kind::Expressions | Kind::Stream, 1..) | (Kind::Expression, 1) => {
                _ = self.values.insert(parameter.name, Argument::Exprs(exprs))
            }
            (Kind::Expression | Kind::Expressions, count) => bail!("`{name}` cannot be a list of {count}"),
            _ => {
                let spelled = |expr: &Expr| match expr.constant()? {
                    Some(value) if !value.is_null() => Ok(text::to_string(&value, &expr.ty)),
                    _ => bail!("`{name}` must be a constant"),
                };
                self.set(name, &exprs.iter().map(spelled).collect::<Result<Vec<_>>>()?.join(", "))?;
            }
        }
        Ok(())
    }

    pub fn takes_stream(&self, name: &str) -> bool {
        self.parameter(name).is_ok_and(|parameter| parameter.kind == Kind::Stream)
    }

    pub fn give_stream(&mut self, name: &str, stream: Stream) -> Result<()> {
        if !self.takes_stream(name) {
            bail!("`{name}` cannot be a stream");
        }
        match self.values.insert(self.parameter(name)?.name, Argument::Stream(stream)) {
            Some(_) => bail!("`{name}` is given twice"),
            None => Ok(()),
        }
    }

    /// An empty one is as if it were not given.
    pub fn give_template(&mut self, name: &str, template: Template) -> Result<()> {
        let parameter = self.parameter(name)?;
        if parameter.kind != Kind::Template {
            let Some(text) = template.as_text() else { bail!("`{name}` cannot take its value from an event") };
            return self.set(name, text);
        }
        if !template.0.is_empty()
            && let Argument::Templates(templates) =
                self.values.entry(parameter.name).or_insert(Argument::Templates(Vec::new()))
        {
            templates.push(template);
        }
        Ok(())
    }

    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        let parameter = self.parameter(name)?;
        if parameter.kind == Kind::Template {
            return self.give_template(name, Template::parse(text));
        }
        let value = self.parse(parameter.kind, text).map_err(|error| error.within(format_args!("`{name}`")))?;
        self.values.extend(value.map(|value| (parameter.name, value)));
        Ok(())
    }

    fn parse(&self, kind: Kind, text: &str) -> Result<Option<Argument>> {
        let typed = |ty: Type| text::parse(text.as_bytes(), &ty, &Spelling::default());
        let items = || text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty());
        Ok(Some(match kind {
            Kind::Separator => match text.as_bytes() {
                b"\\t" => Argument::Whole(b'\t'.into()),
                &[byte] if !b"\"\r\n\\".contains(&byte) => Argument::Whole(byte.into()),
                _ => bail!("a separator must be one ASCII character, such as `;` or `\\t`"),
            },
            _ if text.is_empty() => return Ok(None),
            Kind::Ignored => return Ok(None),
            Kind::Unsupported if text.eq_ignore_ascii_case("false") => return Ok(None),
            Kind::Unsupported => bail!("millrace does not support this"),
            Kind::Duration if text.eq_ignore_ascii_case("never") => return Ok(None),
            Kind::Duration => Argument::Whole(text::parse_duration(text)?),
            Kind::Text | Kind::Template => Argument::Text(text.into()),
            Kind::DateFormat => text::check_date_format(text).map(|()| Argument::Text(text.into()))?,
            Kind::Path
                if text
                    .rsplit_once(':')
                    .is_some_and(|(host, port)| !host.contains('/') && port.parse::<u16>().is_ok()) =>
            {
                bail!("millrace does not support a socket here; for a file of that name, start with ./")
            }
            Kind::Location if text.contains("://") => Argument::Text(text.into()),
            Kind::Path | Kind::Location => Argument::Place(Place::new(text, &self.folder)),
            Kind::Bool => Argument::Whole(typed(Type::Bool)?.word()),
            Kind::Count if typed(Type::Long)?.word() >= 0 => Argument::Whole(typed(Type::Long)?.word()),
            Kind::Number if typed(Type::Double)?.double() >= 0.0 => Argument::Number(typed(Type::Double)?.double()),
            Kind::Count | Kind::Number => bail!("this must be zero or more"),
            Kind::Expression | Kind::Expressions => {
                let constant = |item: &str| text::parse_double(item.as_bytes()).map_or_else(|| item.into(), Expr::from);
                Argument::Exprs(if kind == Kind::Expression {
                    vec![constant(text)]
                } else {
                    items().map(constant).collect()
                })
            }
            Kind::Stream => Argument::Exprs(vec![text.into()]),
            Kind::List => Argument::List(items().map(String::from).collect()),
            Kind::Built { unbuilt, .. } if choose(unbuilt, text).is_ok() => bail!("millrace does not support `{text}`"),
            Kind::Choice(choices) | Kind::Built { built: choices, .. } => Argument::Text(choose(choices, text)?),
            Kind::Choices(choices) => Argument::List(items().map(|item| choose(choices, item)).collect::<Result<_>>()?),
        }))
    }

    pub fn check_complete(&self) -> Result<()> {
        match self
            .parameters
            .iter()
            .find(|parameter| parameter.is_required && !self.values.contains_key(parameter.name))
        {
            Some(missing) => bail!("`{}` is required", missing.name),
            None => Ok(()),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(Argument::Text(text)) = self.values.get(name) { Some(text) } else { None }
    }

    pub fn templates(&self, name: &str) -> &[Template] {
        if let Some(Argument::Templates(templates)) = self.values.get(name) { templates } else { &[] }
    }

    /// Where relative paths start.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A count, a separator, or a duration in microseconds.
    pub fn whole(&self, name: &str) -> Option<i64> {
        if let Some(Argument::Whole(whole)) = self.values.get(name) { Some(*whole) } else { None }
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.whole(name) == Some(1)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        if let Some(Argument::Number(number)) = self.values.get(name) { Some(*number) } else { None }
    }

    pub fn list(&self, name: &str) -> &[String] {
        if let Some(Argument::List(items)) = self.values.get(name) { items } else { &[] }
    }

    pub fn exprs(&self, name: &str) -> &[Expr] {
        if let Some(Argument::Exprs(exprs)) = self.values.get(name) { exprs } else { &[] }
    }

    pub fn expr(&self, name: &str) -> Option<&Expr> {
        self.exprs(name).first()
    }

    pub fn stream(&self, name: &str) -> Option<Stream> {
        if let Some(Argument::Stream(stream)) = self.values.get(name) { Some(*stream) } else { None }
    }

    /// The file that it names, if any.
    pub fn place(&self) -> Option<&Place> {
        self.values.values().find_map(|value| if let Argument::Place(place) = value { Some(place) } else { None })
    }
}
