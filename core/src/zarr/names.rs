//! Names from a file become folders and keys, so each must lead to a place of its own inside the store.

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::metadata::WORK_FOLDER;
use super::parse::is_document;
use crate::cube::CubeVariable;
use crate::dataset::{Group, split_path};

/// What file systems allow.
const NAME_BYTES: usize = 255;
/// A key in a bucket has 1,024 bytes at most, for the store's prefix, this path and a chunk's index.
const PATH_BYTES: usize = 768;

/// A name that cannot be a node of a store.
#[derive(Debug, thiserror::Error)]
#[error(
    "`{path}` cannot be a name in a Zarr store: {reason}; rename it (ncrename), or leave it out with --drop-variables"
)]
pub struct NameError {
    /// The path of the array or group.
    pub path: String,
    /// What is wrong with it.
    pub reason: String,
}

/// Refuses paths that would leave the store, or land on its metadata or on one another.
/// With `fold_case`, for file systems that ignore case, names that differ only in case are one name.
pub fn check_names(groups: &[Group], variables: &[CubeVariable], fold_case: bool) -> Result<(), NameError> {
    let groups: Vec<&str> = groups.iter().map(|group| &*group.path).collect();
    check(&groups, variables.iter().map(|variable| &*variable.path), fold_case)
}

/// Through upper case, since the long `ſ` is a lower-case letter that such file systems take for `s`.
fn caseless(text: &str) -> String {
    text.to_uppercase().to_lowercase()
}

fn check<'a>(groups: &[&'a str], arrays: impl Iterator<Item = &'a str>, fold_case: bool) -> Result<(), NameError> {
    let (folders, mut seen) = (HashSet::<&str>::from_iter(groups.iter().copied()), HashMap::new());
    for path in groups.iter().copied().filter(|path| !path.is_empty()).chain(arrays) {
        let (parent, name) = split_path(path);
        // An `é` can be spelled in two ways, which look alike everywhere and are one name on a Mac.
        let place: String = if fold_case { caseless(path).nfd().collect() } else { path.nfd().collect() };
        let reason = if name.trim_matches('.').is_empty() || name.contains(|it: char| it == '\\' || it.is_control()) {
            "it is no usable file name".to_owned()
        } else if name.len() > NAME_BYTES || path.len() > PATH_BYTES {
            format!("a name may have {NAME_BYTES} bytes, and {PATH_BYTES} with those of its groups")
        } else if is_document(&caseless(name)) || caseless(name).starts_with(WORK_FOLDER) {
            "the store's own files have that name".to_owned()
        } else if !folders.contains(parent) || path.starts_with('/') {
            "it holds a `/`".to_owned()
        } else if let Some(other) = seen.insert(place, path) {
            format!("it would be in the same folder as the array or group `{other}`")
        } else {
            continue;
        };
        return Err(NameError { path: path.to_owned(), reason });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn case_tells_names_apart_only_where_the_file_system_does() {
        for pair in [["T", "t"], ["g/É", "g/e\u{301}"], ["maſs", "mass"], ["G", "v"]] {
            assert!(check(&["", "g"], pair.into_iter(), false).is_ok(), "{pair:?}");
            assert!(check(&["", "g"], pair.into_iter(), true).is_err(), "{pair:?}");
        }
    }
}
