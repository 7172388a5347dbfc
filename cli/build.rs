//! Lists the files of `examples/`, so that the binary can carry them.

use std::io::Result;
use std::path::{Path, PathBuf};

fn files_under(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        match entry?.path() {
            // A run from within an example's folder leaves this.
            path if path.ends_with("output") => {}
            path if path.is_dir() => files_under(&path, files)?,
            path => files.push(path),
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=../examples");
    let (root, mut files) = (std::path::absolute("../examples")?, Vec::new());
    files_under(&root, &mut files)?;
    files.sort();
    let entry = |path: &PathBuf| {
        let name = path.strip_prefix(&root).expect("it was found there");
        // The list outlives this checkout if the build cache does.
        format!(r#"({name:?}, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/", {name:?}))),"#)
    };
    let list = Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets it")).join("examples.rs");
    std::fs::write(list, format!("&[{}]", files.iter().map(entry).collect::<String>()))
}
