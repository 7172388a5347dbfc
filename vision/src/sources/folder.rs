//! The pictures in a folder, or one picture. They stay encoded until something needs their pixels.

use std::io::Read;
use std::path::{Path, PathBuf};

use millrace_core::text::{SECOND, excerpt};
use millrace_core::{Error, Fault, Notes, Result, bail};

use super::{Frames, Next, Shot};
use crate::codec::Picture;
use crate::frame::bad_image;

pub const SUFFIXES: [&str; 5] = ["jpg", "jpeg", "png", "bmp", millrace_core::registry::Format::FOLDER];

pub fn is_picture(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| SUFFIXES.iter().any(|known| suffix.eq_ignore_ascii_case(known)))
}

/// So that `9.jpg` comes before `10.jpg`.
fn natural_order(path: &Path) -> (Vec<Vec<u8>>, PathBuf) {
    const DIGITS: usize = 24;
    let runs = path
        .file_name()
        .unwrap_or_default()
        .as_encoded_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padded = |run: &[u8]| {
        [
            vec![b'0'; if run[0].is_ascii_digit() { DIGITS.saturating_sub(run.len()) } else { 0 }],
            run.to_ascii_lowercase(),
        ]
        .concat()
    };
    (runs.map(padded).collect(), path.into())
}

pub struct Folder {
    paths: Vec<PathBuf>,
    done: usize,
    others: u64,
    fps: f64,
    most_bytes: usize,
}

impl Folder {
    pub fn new(path: &Path, fps: f64, most_bytes: usize) -> Result<Self> {
        if !path.is_dir() {
            return Ok(Self { paths: vec![path.into()], done: 0, others: 0, fps, most_bytes });
        }
        let listed = std::fs::read_dir(path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
        let mut paths = listed.map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display())))?;
        let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let others =
            paths.extract_if(.., |path| !is_picture(path) || is_hidden(path) || !path.is_file()).count() as u64;
        if paths.is_empty() {
            bail!("{} has no JPEG, PNG or BMP files", path.display());
        }
        paths.sort_by_cached_key(|path| natural_order(path));
        Ok(Self { paths, done: 0, others, fps, most_bytes })
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(self.most_bytes as u64 + 1).read_to_end(&mut bytes))
            .map_err(bad_image)?;
        if bytes.len() > self.most_bytes {
            return Err(Fault::new(
                "too long",
                format_args!("it is over {} bytes; raise --limit record=SIZE", self.most_bytes),
            ));
        }
        Picture::open(&bytes).map(drop).map(|()| bytes)
    }
}

impl Frames for Folder {
    fn next(&mut self, notes: &mut Notes) -> Result<Next> {
        notes.add("files in the folder that are not pictures", std::mem::take(&mut self.others));
        let Some(path) = self.paths.get(self.done) else { return Ok(Next::End) };
        let (file, time) = (
            path.file_name().unwrap_or_default().to_string_lossy(),
            (self.done as f64 * SECOND as f64 / self.fps).round() as i64,
        );
        self.done += 1;
        Ok(match self.read(path) {
            Ok(picture) => Next::Shot(Shot { picture, time, skipped: 0, file: Some(file.into()) }),
            Err(fault) => Next::Bad(fault.within(excerpt(file.as_bytes())), true),
        })
    }

    fn progress(&self) -> Option<(f64, f64)> {
        Some((self.done as f64, self.paths.len() as f64))
    }
}
