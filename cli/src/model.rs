use std::io::Read;
use std::path::{Path, PathBuf};

use millrace_core::{Error, Limits, Plan, Registry, Result, bail};
use millrace_lang::{Environment, Language, Tokens};

use crate::ModelOptions;

/// A plan, and what it was made with.
#[derive(Clone)]
pub struct Model {
    pub path: PathBuf,
    pub plan: Plan,
    pub registry: Registry,
    pub tokens: Tokens,
    pub limits: Limits,
}

impl Model {
    /// Reads a `.epl` or `.xml` file, or a folder's `model.epl` or `model.xml`. The deepest model allowed needs a stack of [`Limits::stack_bytes`].
    pub fn load(path: &Path, options: &ModelOptions) -> Result<Self> {
        Self::load_with(path, options, crate::registry())
    }

    /// The same, with a registry that plug-ins have added to.
    pub fn load_with(path: &Path, options: &ModelOptions, registry: Registry) -> Result<Self> {
        let path = &model_file(path)?;
        let (language, limits) = (Language::of(path)?, options.limits()?);
        let text = read_text(path, limits.model)?;
        // Alerts that are not sent go to the output folder, whether or not the model names it.
        let is_used = |name: &str| name == "ESP_PROJECT_OUTPUT" || text.contains(&format!("@{name}@"));
        if let Some((name, _)) = options.set.iter().find(|(name, _)| !is_used(name)) {
            let used = text
                .split('@')
                .filter(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
            return Err(Error::unknown("token", name, used.collect::<std::collections::BTreeSet<_>>()).within("--set"));
        }
        let mut tokens = Tokens { set: options.set.iter().cloned().collect(), ..Tokens::from_environment() };
        tokens.secret.retain(|name, _| is_used(name) && !tokens.set.contains_key(name));
        let plan =
            millrace_lang::load(language, path, &text, Environment { registry: &registry, tokens: &tokens, limits });
        let plan = plan.map_err(|error| tokens.redact_error(error))?;
        Ok(Self { path: path.into(), plan, registry, tokens, limits })
    }

    /// For a plan that was built in Rust.
    pub fn of_plan(plan: Plan) -> Self {
        Self {
            path: PathBuf::new(),
            plan,
            registry: crate::registry(),
            tokens: Tokens::default(),
            limits: Limits::default(),
        }
    }

    pub fn environment(&self) -> Environment<'_> {
        Environment { registry: &self.registry, tokens: &self.tokens, limits: self.limits }
    }
}

fn model_file(path: &Path) -> Result<PathBuf> {
    let mut inside = ["model.epl", "model.xml"].map(|name| path.join(name)).into_iter().filter(|file| file.exists());
    match (inside.next(), inside.next()) {
        (Some(only), None) => Ok(only),
        _ if path.is_dir() => bail!("{} is a folder, so it must have either model.epl or model.xml", path.display()),
        _ => Ok(path.into()),
    }
}

pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    let decoded =
        |file| encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let read = std::fs::File::open(path)
        .and_then(|file| decoded(file).take((limit as u64).saturating_add(1)).read_to_end(&mut bytes));
    read.map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display())))?;
    if bytes.len() > limit {
        bail!("{} is over {limit} bytes; raise --limit model=SIZE", path.display());
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        Error::new(format_args!("{}:{line}: this is not UTF-8; save the file as UTF-8", path.display()))
    })
}
