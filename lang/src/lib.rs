//! EPL and ESP XML, each lowered to a [`Plan`]. No other crate knows which language a model came from.

mod epl;
mod esp;
mod lexer;
mod pending;
mod text;
mod tokens;

use std::path::Path;

pub use epl::mapping;
use millrace_core::{Limits, Plan, Registry, Result, bail};
use text::ModelText;
pub use tokens::Tokens;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Epl,
    EspXml,
}

impl Language {
    pub fn of(path: &Path) -> Result<Self> {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "epl" => Ok(Self::Epl),
            "xml" => Ok(Self::EspXml),
            _ => bail!("{}: a model is a .epl or a .xml file", path.display()),
        }
    }
}

/// What a model is loaded with.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub registry: &'a Registry,
    pub tokens: &'a Tokens,
    pub limits: Limits,
}

/// Lowers `text`. `path` is named in errors, and its folder is where the model's relative paths start.
pub fn load(language: Language, path: &Path, text: &str, environment: Environment) -> Result<Plan> {
    let text = ModelText { path, text };
    let plan = match language {
        Language::Epl => epl::load(text, environment),
        Language::EspXml => esp::load(text, environment),
    };
    plan.map_err(|error| text.explain(error))
}
