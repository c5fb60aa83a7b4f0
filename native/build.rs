//! Lists the files of the built web page, if there is one, for `zarrplan serve` to embed.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn files_under(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files_under(&entry.path(), files)?;
        } else if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.push(entry.path());
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=native/site");
    let site = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("native/site");
    let mut files = Vec::new();
    if site.is_dir() {
        files_under(&site, &mut files)?;
    }
    files.sort();
    let mut list = String::new();
    for file in &files {
        let name = file.strip_prefix(&site)?.to_string_lossy().replace('\\', "/");
        list += &format!("({name:?}, include_bytes!({file:?})),\n");
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("site.rs"), format!("&[{list}]"))?)
}
