//! The elements of a model, with their text trimmed and their tokens filled.

use millrace_core::text::{self, Spelling};
use millrace_core::{Error, Type, nearest};

use crate::text::{At, Parsed, error_at};
use crate::tokens::Filler;

/// Elements that are for people and tools.
const REMARKS: [&str; 2] = ["description", "metadata"];

/// An attribute's value, or an element's text.
#[derive(Clone, Debug, Default)]
pub struct Text {
    pub value: String,
    pub at: usize,
    /// As it was written, if that differs.
    pub unfilled: Option<String>,
}

impl Text {
    fn new(written: &str, at: usize, filler: &Filler) -> Parsed<Self> {
        Ok(Self { value: filler.fill(written).at(at)?, at, unfilled: written.contains('@').then(|| written.into()) })
    }

    /// The names in a list, with blanks or commas between them.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.value.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty())
    }

    pub fn parse(&self, ty: &Type) -> Parsed<i64> {
        let value = text::parse(self.value.as_bytes(), ty, &Spelling::default()).map_err(Error::from).at(self.at)?;
        if value.is_null() { Err(error_at(self.at, "this needs a value")) } else { Ok(value.word()) }
    }

    pub fn choice<T: Clone>(&self, what: &str, choices: &[(&str, T)]) -> Parsed<T> {
        let chosen =
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&self.value)).map(|(_, value)| value.clone());
        chosen.ok_or_else(|| Error::unknown(what, &self.value, choices.iter().map(|(name, _)| name))).at(self.at)
    }
}

#[derive(Debug)]
pub struct Element {
    pub tag: String,
    pub at: usize,
    pub attributes: Vec<(String, Text)>,
    pub text: Text,
    pub children: Vec<Element>,
}

pub fn parse(source: &str) -> Parsed<roxmltree::Document<'_>> {
    roxmltree::Document::parse(source).map_err(|error| {
        let position = error.pos();
        let line: usize = source.split_inclusive('\n').take(position.row as usize - 1).map(str::len).sum();
        let column: usize = source[line..].chars().take(position.col as usize - 1).map(char::len_utf8).sum();
        let at = if matches!(error, roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream) {
            source.trim_end().len()
        } else {
            line + column
        };
        error_at(
            at,
            format_args!("this is not well-formed XML: {}", error.to_string().replace(&format!(" at {position}"), "")),
        )
    })
}

impl Element {
    pub fn new(node: roxmltree::Node, filler: &Filler, levels_left: usize) -> Parsed<Self> {
        let (at, source) = (node.range().start, node.document().input_text());
        let Some(levels_left) = levels_left.checked_sub(1) else {
            return Err(error_at(at, "the XML is nested too deeply; raise --limit nesting=N"));
        };
        let attribute = |attribute: roxmltree::Attribute| {
            // A separator may itself be a blank.
            let value = Some(attribute.value().trim()).filter(|value| !value.is_empty()).unwrap_or(attribute.value());
            Ok((attribute.name().to_owned(), Text::new(value, attribute.range_value().start, filler)?))
        };
        let written: String =
            node.children().filter(|child| child.is_text()).filter_map(|child| child.text()).collect();
        let written = if matches!(&*written, " " | "\t") && !node.children().any(|child| child.is_element()) {
            &written
        } else {
            written.trim()
        };
        let start = node.children().find(|child| child.is_text()).map_or(at, |child| child.range().start);
        let first_line = written.lines().next().unwrap_or_default();
        let text = Text::new(written, start + source[start..node.range().end].find(first_line).unwrap_or(0), filler)?;
        let children =
            node.children().filter(|child| child.is_element() && !REMARKS.contains(&child.tag_name().name()));
        Ok(Self {
            tag: node.tag_name().name().into(),
            at,
            attributes: node.attributes().map(attribute).collect::<Parsed<_>>()?,
            text,
            children: children.map(|child| Self::new(child, filler, levels_left)).collect::<Parsed<_>>()?,
        })
    }

    pub fn attribute(&self, name: &str) -> Option<&Text> {
        self.attributes.iter().find(|(known, text)| known == name && !text.value.is_empty()).map(|(_, text)| text)
    }

    pub fn required(&self, name: &str) -> Parsed<&Text> {
        self.attribute(name)
            .ok_or_else(|| error_at(self.at, format_args!("<{}> needs the attribute `{name}`", self.tag)))
    }

    pub fn flag(&self, name: &str) -> Parsed<Option<bool>> {
        self.attribute(name).map(|text| Ok(text.parse(&Type::Bool)? != 0)).transpose()
    }

    pub fn is_true(&self, name: &str) -> Parsed<bool> {
        Ok(self.flag(name)? == Some(true))
    }

    pub fn child(&self, tag: &str) -> Parsed<Option<&Element>> {
        let mut found = self.children.iter().filter(|child| child.tag == tag);
        match (found.next(), found.next()) {
            (_, Some(second)) => Err(error_at(second.at, format_args!("<{}> can have only one <{tag}>", self.tag))),
            (first, None) => Ok(first),
        }
    }

    pub fn required_child(&self, tag: &str) -> Parsed<&Element> {
        self.child(tag)?.ok_or_else(|| error_at(self.at, format_args!("<{}> needs a <{tag}>", self.tag)))
    }

    /// The children of the child `list`, which must all be `item`.
    pub fn items(&self, list: &str, item: &str) -> Parsed<&[Element]> {
        let Some(list) = self.child(list)? else { return Ok(&[]) };
        list.allow_children(&[item])?;
        Ok(&list.children)
    }

    pub fn allow_children(&self, tags: &[&str]) -> Parsed<()> {
        let Some(other) = self.children.iter().find(|child| !tags.contains(&&*child.tag)) else { return Ok(()) };
        let hint = nearest(&other.tag, tags).map_or(String::new(), |tag| format!("; did you mean <{tag}>?"));
        Err(error_at(other.at, format_args!("millrace does not support <{}> in <{}>{hint}", other.tag, self.tag)))
    }

    /// ESP has many attributes for tuning, so only one that looks like a misspelling of an `obeyed` one is refused.
    pub fn check_attributes(&self, obeyed: &[&str]) -> Parsed<()> {
        let is_near = |name: &str| nearest(name, obeyed).is_some_and(|known| known.len().abs_diff(name.len()) <= 2);
        match self.attributes.iter().find(|(name, _)| !obeyed.contains(&&**name) && is_near(name)) {
            Some((name, text)) => Err(Error::unknown("attribute", name, obeyed)).at(text.at),
            None => Ok(()),
        }
    }
}
