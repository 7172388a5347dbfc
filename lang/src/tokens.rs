//! The values of `@NAME@`.

use std::collections::BTreeMap;
use std::path::Path;

use millrace_core::{Error, Result, bail};

/// Values from outside the model, which come before its own defaults.
#[derive(Clone, Debug, Default)]
pub struct Tokens {
    pub set: BTreeMap<String, String>,
    /// These come second, and are never displayed.
    pub secret: BTreeMap<String, String>,
}

impl Tokens {
    pub const VARIABLE_PREFIX: &str = "MILLRACE_SET_";

    /// Takes the secret values from the process's environment.
    pub fn from_environment() -> Self {
        let token = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.to_str()?.strip_prefix(Self::VARIABLE_PREFIX)?.to_owned(), value.into_string().ok()?))
        };
        Self { set: BTreeMap::new(), secret: std::env::vars_os().filter_map(token).collect() }
    }

    pub fn redact_error(&self, error: Error) -> Error {
        if let Error::Message(message) = &error { Error::Message(self.redact(message)) } else { error }
    }

    /// Puts `@NAME@` back wherever a secret value stands in a message as a word of its own.
    pub fn redact(&self, message: &str) -> String {
        let mut secrets: Vec<_> = self.secret.iter().filter(|(_, value)| !value.is_empty()).collect();
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        secrets.into_iter().fold(message.to_owned(), |message, (name, value)| {
            let (mut redacted, mut copied) = (String::new(), 0);
            for (at, _) in message.match_indices(value) {
                let neighbours = [message[..at].chars().next_back(), message[at + value.len()..].chars().next()];
                // Only a short value can be part of another word by chance.
                if value.len() >= 6 || !neighbours.into_iter().flatten().any(|c| c.is_alphanumeric() || c == ':') {
                    redacted += &format!("{}@{name}@", &message[copied..at]);
                    copied = at + value.len();
                }
            }
            redacted + &message[copied..]
        })
    }
}

/// The name in the `@NAME@` that `text` starts with.
pub fn leading_token(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('@')?;
    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    (after.starts_with('@') && !name.is_empty()).then_some(name)
}

/// The tokens of one model.
pub struct Filler<'a> {
    tokens: &'a Tokens,
    pub defaults: BTreeMap<String, String>,
    /// What tokens may still add to the model, so that a short one cannot grow vast.
    room: std::cell::Cell<usize>,
}

impl<'a> Filler<'a> {
    pub fn new(tokens: &'a Tokens, folder: &Path, room: usize) -> Self {
        let absolute = |path: &Path| {
            std::path::absolute(Path::new(".").join(path)).unwrap_or_default().to_string_lossy().into_owned()
        };
        let defaults = [("ESP_PROJECT_HOME", absolute(folder)), ("ESP_PROJECT_OUTPUT", absolute(Path::new("output")))];
        Self {
            tokens,
            defaults: defaults.into_iter().map(|(name, path)| (name.into(), path)).collect(),
            room: room.into(),
        }
    }

    pub fn value(&self, name: &str) -> Result<Option<&str>> {
        let value =
            [&self.tokens.set, &self.tokens.secret, &self.defaults].into_iter().find_map(|values| values.get(name));
        let Some(room) = self.room.get().checked_sub(value.map_or(0, String::len)) else {
            bail!("the model is too large once its tokens are filled; raise --limit model=SIZE");
        };
        self.room.set(room);
        Ok(value.map(String::as_str))
    }

    /// A token that has no value stays as it is.
    pub fn fill(&self, mut text: &str) -> Result<String> {
        let mut filled = String::new();
        while let Some(at) = text.find('@') {
            let name = leading_token(&text[at..]).unwrap_or_default();
            let (replacement, length) = self.value(name)?.map_or(("@", 1), |value| (value, name.len() + 2));
            filled.extend([&text[..at], replacement]);
            text = &text[at + length..];
        }
        Ok(filled + text)
    }

    /// A file that is named on the command line is looked for in the current folder first, and not in the model's.
    pub fn fill_path(&self, text: &str) -> Result<String> {
        let is_set = leading_token(text).is_some_and(|name| self.tokens.set.contains_key(name));
        let path = self.fill(text)?;
        let here = std::path::absolute(&path).ok().filter(|here| is_set && here.exists());
        Ok(here.map_or(path, |here| here.to_string_lossy().into_owned()))
    }

    /// Fails if `text`, as the model wrote it, has a token with no value.
    pub fn check_fillable(&self, text: &str) -> Result<()> {
        let mut rest = text;
        while let Some(at) = rest.find('@') {
            let name = leading_token(&rest[at..]);
            if let Some(name) = name
                && self.value(name)?.is_none()
            {
                return Err(unfilled(name));
            }
            rest = &rest[at + name.map_or(1, |name| name.len() + 2)..];
        }
        Ok(())
    }
}

pub fn unfilled(name: &str) -> Error {
    let prefix = Tokens::VARIABLE_PREFIX;
    Error::new(format_args!(
        "the token @{name}@ has no value; give --set {name}=VALUE, or set the variable {prefix}{name}"
    ))
}
