//! Secrets and certificates.

use base64::prelude::{BASE64_STANDARD, Engine};
use millrace_core::registry::Arguments;
use millrace_core::{Error, Result, bail};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Whether the secret `name` is given, itself or as `name_file`.
pub fn is_given(arguments: &Arguments, name: &str) -> Result<bool> {
    match (arguments.text(name), arguments.text(&format!("{name}_file"))) {
        (Some(_), Some(_)) => bail!("give `{name}` or `{name}_file`, and not both"),
        (own, file) => Ok(own.or(file).is_some()),
    }
}

pub fn secret(arguments: &Arguments, name: &str) -> Result<Option<String>> {
    let Some(file) = arguments.text(&format!("{name}_file")) else { return Ok(arguments.text(name).map(String::from)) };
    let path = arguments.folder().join(file);
    let text = std::fs::read_to_string(&path)
        .map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display())))?;
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        line if line.is_empty() || line.contains('\n') => {
            bail!("{} must hold the {name} alone, on one line", path.display())
        }
        line => Ok(Some(line.into())),
    }
}

/// Those of `ca_file`, which are trusted beside the system's.
pub fn own_roots(arguments: &Arguments) -> Result<Vec<CertificateDer<'static>>> {
    let Some(path) = arguments.text("ca_file").map(|file| arguments.folder().join(file)) else { return Ok(Vec::new()) };
    match CertificateDer::pem_file_iter(&path).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>) {
        Ok(none) if none.is_empty() => bail!("{} holds no certificate in PEM form", path.display()),
        read => read.map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display()))),
    }
}

/// Takes secrets out of what a server says, since some repeat what they were sent.
#[derive(Clone, Default)]
pub struct Censor(Vec<String>);

impl Censor {
    pub fn add(&mut self, secret: &str) {
        if !secret.is_empty() {
            self.0.extend([BASE64_STANDARD.encode(secret), secret.into()]);
        }
    }

    /// On one line, and short.
    pub fn cleaned(&self, text: impl std::fmt::Display) -> String {
        crate::wording::one_line(&self.0.iter().fold(text.to_string(), |text, secret| text.replace(secret, "***")), 300)
    }
}

/// Whether a failure to connect is one that no retry mends.
pub fn is_about_certificate(problem: &str) -> bool {
    problem.contains("peer certificate")
}
