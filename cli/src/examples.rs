//! `millrace examples`: the examples that the binary carries.

use std::path::Path;

use millrace::core::{Error, Result, bail};

/// By their paths in `examples/`.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/examples.rs"));

/// Each one's name and what it does, from the table in their README.
fn index() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("../../examples/README.md").lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("| [")?.split_once(']')?;
        Some((name, rest.split('|').nth(1)?.trim()))
    })
}

pub fn list() -> String {
    let lines: String = index().map(|(name, purpose)| format!("{name:18}{purpose}\n")).collect();
    lines + "\nWrite one into a folder with: millrace examples NAME [DIR]\n"
}

pub fn write(name: &str, folder: &Path) -> Result<()> {
    if !index().any(|(known, _)| known == name) {
        return Err(Error::unknown("example", name, index().map(|(known, _)| known)));
    }
    let own =
        FILES.iter().filter_map(|(path, bytes)| Some((folder.join(Path::new(path).strip_prefix(name).ok()?), bytes)));
    if let Some((path, _)) = own.clone().find(|(path, _)| path.exists()) {
        bail!("{} exists; name another folder", path.display());
    }
    for (path, bytes) in own {
        // Its commands are for the repository's root.
        let readme = path
            .ends_with("README.md")
            .then(|| String::from_utf8_lossy(bytes).replace(&format!("examples/{name}"), &folder.to_string_lossy()));
        std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(&path, readme.as_ref().map_or(*bytes, |text| text.as_bytes())))
            .map_err(|error| Error::new(format_args!("cannot write {}: {error}", path.display())))?;
    }
    Ok(())
}
