//! Paths and URLs as text.
//!
//! As in fsspec, only web URLs have escapes and a query: in a `file` or bucket URL, `%20` and `?` are part of the name.

use std::io;
use std::path::Path;

/// The scheme of a URL, in lower case.
pub(super) fn scheme(location: &str) -> Option<String> {
    let (scheme, _) = location.split_once("://")?;
    let valid = !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+');
    valid.then(|| scheme.to_ascii_lowercase())
}

/// A remote location without secrets and under its scheme's usual name, so that two spellings of it are equal.
pub fn canonical(location: &str) -> String {
    let (plain, Some(scheme)) = (redact(location), scheme(location)) else { return location.to_owned() };
    let usual = match scheme.as_str() {
        "s3a" => "s3",
        "gcs" => "gs",
        "azure" | "abfs" => "az",
        other => other,
    };
    format!("{usual}{}", &plain[scheme.len()..])
}

/// Whether `location` is on a web server.
pub(super) fn is_web(location: &str) -> bool {
    matches!(scheme(location).as_deref(), Some("http" | "https"))
}

/// The path that `location` names, unless it is remote.
pub fn local_path(location: &str) -> Option<&Path> {
    match scheme(location).as_deref() {
        None => Some(Path::new(location)),
        Some("file") => Some(Path::new(&location["file://".len()..])),
        Some(_) => None,
    }
}

/// `location` with the home folder in place of a leading `~`.
pub fn at_home(location: &str) -> String {
    let expand = |rest| Some(std::env::home_dir()?.join(rest).to_str()?.to_owned());
    location
        .strip_prefix("~/")
        .map(|rest| rest.trim_start_matches('/'))
        .and_then(expand)
        .unwrap_or_else(|| location.to_owned())
}

/// Whether `location` is in a bucket or on a web server.
pub fn is_remote(location: &str) -> bool {
    local_path(location).is_none()
}

/// Whether `location` has wildcards. The `?` of a web URL starts its query.
pub fn is_glob(location: &str) -> bool {
    if is_web(location) { redact(location).contains('*') } else { location.contains(['*', '?', '[']) }
}

/// The location of `key` under `root`.
pub fn join(root: &str, key: &str) -> String {
    let folder = root.trim_end_matches('/');
    match key {
        "" => root.to_owned(),
        _ if is_web(root) => format!("{folder}/{}", key.replace('%', "%25").replace('?', "%3F").replace('#', "%23")),
        _ => format!("{folder}/{key}"),
    }
}

/// `location` in a form that does not depend on the working directory. Links are not followed.
pub fn absolute(location: &str) -> io::Result<String> {
    let Some(path) = local_path(location) else { return Ok(location.to_owned()) };
    Ok(std::path::absolute(path)?.to_string_lossy().into_owned())
}

/// `location` without what may be secret: the user and password of any URL, and the query of a web or Azure URL.
///
/// ```
/// assert_eq!(zarrplan::storage::redact("https://me:pw@example.org/a.nc?sig=1"), "https://example.org/a.nc");
/// ```
pub fn redact(location: &str) -> String {
    let Some((scheme, rest)) = location.split_once("://").filter(|_| is_remote(location)) else {
        return location.to_owned();
    };
    // In a bucket `?` is a wildcard, unless a signature was pasted after it.
    let query = rest.match_indices('?').find(|(at, _)| is_web(location) || is_signature(&rest[at + 1..]));
    let rest = query.map_or(rest, |(at, _)| &rest[..at]);
    let authority = rest.split('/').next().unwrap_or(rest);
    // No bucket has a colon in its name, so there it starts a secret key, which may hold slashes.
    let login_end = if authority.contains(':') && !is_web(location) { rest.find('@') } else { authority.rfind('@') };
    format!("{scheme}://{}", &rest[login_end.map_or(0, |at| at + 1)..])
}

fn is_signature(query: &str) -> bool {
    let query = query.to_ascii_lowercase();
    query.split('&').any(|pair| pair.starts_with("sig=") || pair.contains("signature="))
}
