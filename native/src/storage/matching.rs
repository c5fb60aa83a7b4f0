//! Globs in a bucket. Only the folders that can hold a match are listed.

use std::collections::BTreeSet;
use std::io;

use glob::{MatchOptions, Pattern};
use zarrplan_core::dataset::join_path;

use super::{Store, concurrently, explain};

const AS_IN_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// The keys of the objects and folders in `store` that match `pattern`.
pub(super) fn keys(store: &Store, pattern: &str) -> io::Result<BTreeSet<String>> {
    let requests = store.requests();
    let (mut found, mut rest) = (vec![String::new()], pattern.trim_end_matches('/'));
    while !rest.is_empty() {
        let crosses = rest.starts_with("**");
        let (step, after) = rest.split_once('/').filter(|_| !crosses).unwrap_or((rest, ""));
        let step =
            Pattern::new(step).map_err(|cause| explain("expand", store.location(pattern), io::Error::other(cause)))?;
        let matches = concurrently(&found, requests, |folder| {
            let names = if crosses { descendants(store, folder)? } else { store.children(folder)? };
            let names = names.iter().filter(|name| after.is_empty() || name.ends_with('/'));
            let names = names.map(|name| name.trim_end_matches('/')).filter(|it| step.matches_with(it, AS_IN_A_SHELL));
            io::Result::Ok(names.map(|name| join_path(folder, name)).collect::<Vec<_>>())
        })?;
        (found, rest) = (matches.concat(), after);
    }
    Ok(found.into_iter().collect())
}

/// Every object and folder under `folder`, by its path from there.
fn descendants(store: &Store, folder: &str) -> io::Result<Vec<String>> {
    let mut names = BTreeSet::new();
    for entry in store.list(folder)? {
        let name = entry.key[folder.len()..].trim_start_matches('/');
        names.extend(name.match_indices('/').map(|(at, _)| at).chain([name.len()]).map(|end| name[..end].to_owned()));
    }
    Ok(names.into_iter().collect())
}
