//! Tells what is at an output's place, and refuses to touch what is not ours to replace.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use zarrplan_core::dataset::{Dataset, Format};
use zarrplan_core::zarr::metadata::WORK_FOLDER;
use zarrplan_core::zarr::parse;

use crate::storage::{self, Store, concurrently};

/// What a folder holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holds {
    /// Nothing, or it does not exist.
    Nothing,
    /// A store that a run of ours began and did not publish.
    Unfinished,
    /// A Zarr store and nothing else.
    Store,
    /// Something else, of which this is one name.
    Other(String),
}

/// Whether `name` is a document that makes its folder a group or an array.
pub(super) fn is_node(name: &str) -> bool {
    matches!(name, "zarr.json" | ".zgroup" | ".zarray" | ".zmetadata")
}

/// What the root of `store` holds.
pub fn look(store: &Store) -> Result<Holds> {
    let mut names = store.children("")?;
    let has_work = names.iter().any(|name| name.strip_suffix('/') == Some(WORK_FOLDER));
    names.retain(|name| {
        name.trim_end_matches('/') != WORK_FOLDER && !matches!(name.as_str(), ".DS_Store" | "lost+found/")
    });
    if !names.iter().any(|name| is_node(name)) {
        let is_ours = has_work
            && store.children(WORK_FOLDER)?.iter().any(|name| [super::PLAN, super::REPLACING].contains(&name.as_str()));
        return Ok(if is_ours {
            Holds::Unfinished
        } else {
            names.into_iter().next().map_or(Holds::Nothing, Holds::Other)
        });
    }
    let is_v2_array = names.iter().any(|name| name == ".zarray");
    let stranger = |name: &String| {
        let is_numbered = name.chars().all(|it| it.is_ascii_digit() || matches!(it, '.' | '/'));
        let is_chunk = if is_v2_array { is_numbered } else { name.trim_end_matches('/') == "c" };
        let is_part = || anyhow::Ok(name.ends_with('/') && store.children(name)?.iter().any(|name| is_node(name)));
        anyhow::Ok((!parse::is_document(name) && !is_chunk && !is_part()?).then(|| name.clone()))
    };
    let strangers = concurrently(&names, store.requests(), stranger)?;
    Ok(strangers.into_iter().flatten().next().map_or(Holds::Store, Holds::Other))
}

/// A location with links and `..` resolved, as far as it exists.
pub(super) fn resolved(location: &str) -> PathBuf {
    let Some(path) = storage::local_path(location) else { return storage::canonical(location).into() };
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real =
        |base: &Path| Some(base.canonicalize().ok()?.join(absolute.strip_prefix(base).ok()?).components().collect());
    absolute.ancestors().find_map(real).unwrap_or(absolute)
}

/// Refuses outputs of which one is, or is inside, another.
pub fn refuse_if_they_overlap(outputs: &[String]) -> Result<()> {
    for (at, outer) in outputs.iter().enumerate() {
        let is_inside =
            |(other, inner): &(usize, &String)| *other != at && resolved(inner).starts_with(resolved(outer));
        if let Some((_, inner)) = outputs.iter().enumerate().find(is_inside) {
            let (inner, outer) = (storage::redact(inner), storage::redact(outer));
            bail!("the output {inner} is, or is inside, the output {outer}; give each a place of its own");
        }
    }
    Ok(())
}

/// Refuses a new store whose name shows that its author expects another format.
pub fn refuse_if_named_as_a_file(output: &str) -> Result<()> {
    let cure = match output.rsplit_once('.').map(|(_, ending)| ending) {
        Some("json" | "gz" | "parq") => "For a manifest, run `zarrplan manifest`",
        Some("nc" | "nc4" | "h5" | "zip") => "End its name in .zarr",
        _ => return Ok(()),
    };
    bail!("{output} is named like a file, but a Zarr store is a folder. {cure}; to keep the name, give it with -o")
}

/// Refuses an existing `output` that holds an input or a file that an input points to.
pub fn refuse_if_it_holds_an_input(output: &str, datasets: &[Dataset]) -> Result<()> {
    let (place, mut seen) = (resolved(output), HashSet::new());
    let files = |dataset: &'_ Dataset| if matches!(dataset.format, Format::Zarr(_)) { 0 } else { dataset.files.len() };
    for dataset in datasets {
        for location in dataset.files[..files(dataset)].iter().map(|file| &file.location).chain([&dataset.name]) {
            if seen.insert(location) && resolved(location).starts_with(&place) {
                bail!(
                    "{} holds the input {location}, so it cannot be the output; write somewhere else",
                    storage::redact(output)
                );
            }
        }
    }
    Ok(())
}

/// Refuses to change an existing `output` that was not given with `-o` and may be the last match of a glob.
/// `alike` are the inputs of its own kind.
pub fn refuse_if_it_may_be_an_input(output: &str, alike: &[&str]) -> Result<()> {
    let pattern = |name: &str| name.trim_end_matches('/').replace(|it: char| it.is_ascii_digit(), "");
    let output = storage::redact(output);
    ensure!(
        alike.len() < 2 && !alike.iter().any(|input| pattern(input) == pattern(&output)),
        "{output} exists and is of the same kind as the inputs, as if the output had been forgotten; \
         name the output with -o OUT"
    );
    Ok(())
}
