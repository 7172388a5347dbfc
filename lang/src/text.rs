//! Errors that point into a model.

use std::fmt::Display;
use std::path::Path;

use millrace_core::Error;

/// An error, and the byte of the model that it is about.
#[derive(Debug)]
pub struct Located {
    pub at: usize,
    pub error: Error,
}

pub type Parsed<T> = Result<T, Located>;

pub fn error_at(at: usize, message: impl Display) -> Located {
    Located { at, error: Error::new(message) }
}

/// For a feature of the language that millrace knows of and has not built.
pub fn unsupported(at: usize, feature: impl Display) -> Located {
    error_at(at, format_args!("millrace does not support {feature}"))
}

pub trait At<T> {
    fn at(self, at: usize) -> Parsed<T>;
}

impl<T> At<T> for millrace_core::Result<T> {
    fn at(self, at: usize) -> Parsed<T> {
        self.map_err(|error| Located { at, error })
    }
}

/// Stars out what a model should have taken from the environment, byte for byte. A lone token stays.
fn without_secrets(text: &str) -> String {
    let setting = r#"(?i)(\b(?:password|token|url|header)\s*=\s*['"])([^'"\n]*)|(://)([^/@\s'"<]+)@"#;
    let starred = |found: &regex::Captures| {
        let (lead, value) =
            found.get(1).zip(found.get(2)).or(found.get(3).zip(found.get(4))).expect("one form matched");
        let is_token = crate::tokens::leading_token(value.as_str()).is_some_and(|name| name.len() + 2 == value.len());
        if is_token {
            found[0].to_owned()
        } else {
            format!("{}{}", lead.as_str(), "*".repeat(found[0].len() - lead.len()))
        }
    };
    regex::Regex::new(setting).expect("it is valid").replace_all(text, starred).into_owned()
}

#[derive(Clone, Copy)]
pub struct ModelText<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl<'a> ModelText<'a> {
    pub fn folder(&self) -> &'a Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// `file:line:column: message`, then the line, with a mark under the place.
    pub fn explain(&self, Located { at, error }: Located) -> Error {
        const CONTEXT: usize = 80;
        let text = without_secrets(self.text);
        let (before, after) = text.split_at(text.floor_char_boundary(at));
        let line_so_far: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let shown = |c: char| if c.is_control() { ' ' } else { c };
        let lead: String =
            line_so_far[line_so_far.len().saturating_sub(CONTEXT)..].iter().copied().map(shown).collect();
        let rest: String = after.lines().next().unwrap_or_default().chars().take(CONTEXT).map(shown).collect();
        let (line, column, lead) = (before.matches('\n').count() + 1, line_so_far.len() + 1, lead.trim_start());
        let (path, indent) = (self.path.display(), " ".repeat(lead.chars().count()));
        Error::new(format_args!("{path}:{line}:{column}: {error}\n    {lead}{}\n    {indent}^", rest.trim_end()))
    }
}
