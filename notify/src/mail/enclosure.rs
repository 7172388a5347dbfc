//! Pictures from an event's field, and files and URLs that the model names.

use std::io::Read;
use std::path::{Path, PathBuf};

use millrace_core::delivery::Feedback;
use millrace_core::registry::Arguments;
use millrace_core::text::{self, Spelling};
use millrace_core::{Result, Type, Value, bail};

use super::letter::{Enclosed, Letter};
use crate::web::{Client, Endpoint};

const MAX_BYTES: usize = 10 << 20;

/// Where a file starts so, its suffix and its type. SVG can hold scripts, so an event cannot give one.
const PICTURES: [(usize, &[u8], &str, &str); 5] = [
    (0, b"\x89PNG\r\n", "png", "image/png"),
    (0, b"\xff\xd8\xff", "jpg", "image/jpeg"),
    (0, b"GIF8", "gif", "image/gif"),
    (8, b"WEBP", "webp", "image/webp"),
    (0, b"BM", "bmp", "image/bmp"),
];
const DOCUMENTS: [(&str, &str); 4] =
    [("svg", "image/svg+xml"), ("pdf", "application/pdf"), ("csv", "text/csv"), ("txt", "text/plain")];

fn picture_type(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    let found =
        PICTURES.iter().find(|(offset, mark, ..)| bytes.get(*offset..).is_some_and(|rest| rest.starts_with(mark)));
    found.map(|&(.., suffix, media_type)| (suffix, media_type))
}

fn within_limit(bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    if bytes.len() > MAX_BYTES { Err(format!("it is over {} MiB", MAX_BYTES >> 20)) } else { Ok(bytes) }
}

/// Parts `name=rest`, if it starts with a name.
pub fn named(text: &str) -> (Option<&str>, &str) {
    match text.trim().split_once('=') {
        Some((name, rest)) if name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) => {
            (Some(name), rest.trim())
        }
        _ => (None, text.trim()),
    }
}

/// `None` for null.
pub fn picture(name: &str, value: &Value, ty: &Type) -> Result<Option<Enclosed>, String> {
    if value.bytes().is_empty() {
        return Ok(None);
    }
    let decoded = if *ty == Type::Text {
        text::parse(value.bytes(), &Type::Blob, &Spelling::default()).unwrap_or_default()
    } else {
        value.borrowed()
    };
    let (suffix, media_type) =
        picture_type(decoded.bytes()).ok_or("it is not a PNG, JPEG, GIF, WebP or BMP picture")?;
    let bytes = within_limit(decoded.bytes().into())?;
    Ok(Some(Enclosed {
        name: name.into(),
        file_name: format!("{name}.{suffix}"),
        media_type: media_type.into(),
        bytes,
    }))
}

#[derive(Clone)]
enum Origin {
    File(PathBuf),
    Web(Endpoint),
}

/// They are read for each message as it is sent, since a camera's snapshot changes.
#[derive(Clone)]
pub struct Enclosures {
    /// Each with its name and its file's.
    origins: Vec<(String, String, Origin)>,
    /// `None` in a rehearsal, which fetches nothing.
    client: Option<Client>,
}

impl Enclosures {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let mut origins = Vec::new();
        for template in arguments.templates("attach") {
            let Some((name, place)) = template.as_text().map(named) else {
                bail!("an event cannot choose a file or URL to attach; put the picture itself in a field")
            };
            let (path, origin) = match place.strip_prefix("file://") {
                None if place.contains("://") => {
                    let endpoint = Endpoint::new(place, false)?;
                    // The rest of its path may be a secret.
                    let suffix = DOCUMENTS
                        .iter()
                        .map(|(suffix, _)| *suffix)
                        .find(|suffix| endpoint.uri.path().ends_with(&format!(".{suffix}")));
                    let stem = name.map_or_else(|| format!("attachment-{}", origins.len() + 1), String::from);
                    (
                        Path::new(&stem).with_extension(suffix.unwrap_or_default()).display().to_string(),
                        Origin::Web(endpoint),
                    )
                }
                path => (place.to_owned(), Origin::File(arguments.folder().join(path.unwrap_or(place)))),
            };
            let file_name =
                Path::new(&path).file_name().map_or("attachment".into(), |name| name.to_string_lossy().into_owned());
            origins.push((name.unwrap_or(&file_name).into(), file_name, origin));
        }
        Ok(Self { origins, client: None })
    }

    pub fn fetching(&self, arguments: &Arguments) -> Result<Self> {
        let has_url = self.origins.iter().any(|(.., origin)| matches!(origin, Origin::Web(_)));
        Ok(Self { client: has_url.then(|| Client::new(arguments)).transpose()?, ..self.clone() })
    }

    fn read(&self, origin: &Origin) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let mut take = |reader: &mut dyn Read| reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
        match (origin, &self.client) {
            // Opening a pipe could wait for ever.
            (Origin::File(path), _) if path.exists() && !path.is_file() => return Err("it is not a plain file".into()),
            (Origin::File(path), _) => std::fs::File::open(path).and_then(|mut file| take(&mut file)),
            (Origin::Web(endpoint), Some(client)) => take(&mut client.get(endpoint)?),
            (Origin::Web(_), None) => return Err("a URL is fetched only for a message that is sent".into()),
        }
        .map_err(|error| error.to_string())?;
        within_limit(bytes)
    }

    pub fn add_to(&self, letter: &mut Letter, feedback: &Feedback) {
        for (name, file_name, origin) in &self.origins {
            let bytes = match self.read(origin) {
                Ok(bytes) => bytes,
                Err(problem) => {
                    letter.leave_out(name, &problem, feedback);
                    continue;
                }
            };
            let own_suffix = Path::new(file_name).extension().unwrap_or_default();
            let document = DOCUMENTS.into_iter().find(|(suffix, _)| own_suffix.eq_ignore_ascii_case(suffix));
            let (file_name, media_type) = match (document, picture_type(&bytes)) {
                (None, Some((suffix, media_type))) => {
                    (Path::new(file_name).with_extension(suffix).display().to_string(), media_type)
                }
                _ => (file_name.clone(), document.map_or("application/octet-stream", |(_, media_type)| media_type)),
            };
            letter.enclosed.push(Enclosed { name: name.clone(), file_name, media_type: media_type.into(), bytes });
        }
    }
}
