//! Files, buckets and web servers behind one interface. Every call blocks.
//!
//! A *location* is a path or a `file`, `s3`, `gs`, `az`, `http` or `https` URL. [`Storage`] reads locations, and
//! a [`Store`] reads and writes the keys under one.
//!
//! Credentials cannot reach a host that only a manifest names: those of a cloud go to the endpoint that the user
//! configured, whatever the bucket, and a web server gets only what its own URL carried.

mod concurrent;
mod flush;
mod local;
mod location;
mod matching;
pub(crate) mod paging;
mod remote;
mod store;
#[cfg(test)]
mod tests;
mod unflushed;

use std::io;
use std::sync::Arc;

pub use concurrent::{batched, both, concurrently};
pub use location::{absolute, at_home, canonical, is_glob, is_remote, join, local_path, redact};
use remote::Remotes;
pub use remote::{PART_BYTES, random};
pub use store::{Entry, Lock, ObjectWriter, Store};
use zarrplan_core::dataset::{SourceFile, split_path};
use zarrplan_core::size::MIB;
use zarrplan_core::source::{Open, ReadAt};

/// How to reach buckets.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Buckets")]
pub struct StorageFlags {
    /// Read public buckets without credentials
    #[arg(long)]
    pub anonymous: bool,
    /// The server that holds the buckets, such as `https://minio.example.org`
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    pub endpoint: Option<String>,
}

fn endpoint(text: &str) -> Result<String, &'static str> {
    let valid = location::is_web(text) && url::Url::parse(text).is_ok() && redact(text) == text;
    if valid { Ok(text.to_owned()) } else { Err("use http://HOST[:PORT] or https://HOST[:PORT]") }
}

/// What is at a location.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// A file or an object.
    File(SourceFile),
    /// A folder, or a prefix with objects under it.
    Folder,
    /// Nothing. A web server cannot show its folders, so they are this too.
    Nothing,
}

/// How to read one kind of storage quickly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Requests to keep in flight, or `None` where the computing threads are enough.
    pub requests: Option<usize>,
    /// Reading through a gap of up to this many bytes is cheaper than another request.
    pub gap_bytes: u64,
}

impl Tuning {
    /// The tuning for `location`.
    pub fn of(location: &str) -> Self {
        match location::scheme(location).as_deref() {
            None | Some("file") => Self { requests: None, gap_bytes: 16 << 10 },
            // Archives' web servers turn away clients that open many connections.
            Some("http" | "https") => Self { requests: Some(8), gap_bytes: MIB },
            Some(_) => Self { requests: Some(32), gap_bytes: MIB },
        }
    }
}

/// The way to every location. Clones share their connections.
#[derive(Clone, Default)]
pub struct Storage {
    remotes: Arc<Remotes>,
}

impl Storage {
    /// Storage as the flags describe it. Nothing is contacted yet.
    pub fn new(flags: &StorageFlags) -> Self {
        Self { remotes: Arc::new(Remotes::new(flags.clone())) }
    }

    /// A location without its password and query, safe to show and to record. This storage remembers them, so
    /// the result opens as `location` does. Every location that this type returns is of that kind.
    pub fn admit(&self, location: &str) -> String {
        self.remotes.admit(location)
    }

    /// Whether `location` opens only because this storage remembers a password or a query for it.
    pub fn has_secret(&self, location: &str) -> bool {
        self.remotes.given(location).is_some()
    }

    /// What is at `location`.
    pub fn find(&self, location: &str) -> io::Result<Found> {
        if let Some(path) = local_path(location) {
            return local::find(location, path);
        }
        self.remote("open", location, |location| {
            let open =
                || if location.ends_with('/') { Ok(None) } else { store::present(self.remotes.open(location, 1)) };
            let is_folder = || self.remotes.is_folder(location);
            // A name with no ending is most likely a folder's, so both questions go out at once.
            let is_bare = !split_path(location).1.contains('.');
            let (object, early) = if is_bare { both(open, || Ok(Some(is_folder())))? } else { (open()?, None) };
            Ok(match object {
                Some((_, file)) => Found::File(file),
                None if early.unwrap_or_else(is_folder)? => Found::Folder,
                None => Found::Nothing,
            })
        })
    }

    /// The size and version of the file at `location`.
    pub fn stat(&self, location: &str) -> io::Result<SourceFile> {
        Ok(self.open_with_head(location, 1)?.1)
    }

    /// Opens a file to read its header, and tells its size and version. That is one request to a server.
    pub fn open_file(&self, location: &str) -> io::Result<(Arc<dyn ReadAt>, SourceFile)> {
        self.open_with_head(location, remote::HEAD_BYTES)
    }

    fn open_with_head(&self, location: &str, head_bytes: usize) -> io::Result<(Arc<dyn ReadAt>, SourceFile)> {
        match local_path(location) {
            Some(path) => local::open(location, path),
            None => self.remote("open", location, |location| self.remotes.open(location, head_bytes)),
        }
    }

    /// The locations of the files and folders that match `pattern`, sorted. `**` crosses folders.
    pub fn glob(&self, pattern: &str) -> io::Result<Vec<String>> {
        if let Some(path) = local_path(pattern) {
            return local::glob(path);
        }
        let pattern = self.admit(pattern);
        let fixed = &pattern[..pattern.find(['*', '?', '[']).unwrap_or(pattern.len())];
        let (root, rest) = pattern.split_at(fixed.rfind('/').map_or(0, |at| at + 1));
        let store = self.store(root)?;
        Ok(matching::keys(&store, rest)?.iter().map(|key| store.location(key)).collect())
    }

    /// The files in a folder at any depth, sorted.
    pub fn list(&self, folder: &str) -> io::Result<Vec<SourceFile>> {
        let store = self.store(folder)?;
        Ok(store.list("")?.into_iter().map(|entry| store.source_file(entry)).collect())
    }

    /// The keys under `location`, which need not exist.
    pub fn store(&self, location: &str) -> io::Result<Store> {
        match local_path(location) {
            Some(path) => Ok(Store::new(location.to_owned(), Arc::new(local::Folder::new(path)))),
            None => self.remote("open", location, |root| Ok(Store::new(root.to_owned(), self.remotes.backend(root)?))),
        }
    }

    fn remote<T>(&self, action: &str, location: &str, run: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
        let location = self.admit(location);
        run(&location).map_err(|cause| explain(action, &location, cause))
    }
}

/// Opens a file to read its chunks. An object that was listed or opened before takes no request, and reading it
/// fails if it has changed since.
impl Open for Storage {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadAt>> {
        match local_path(location) {
            Some(path) => Ok(local::open(location, path)?.0),
            None => self.remote("open", location, |location| self.remotes.reopen(location)),
        }
    }
}

/// Adds what was tried, where, and the cure to an error, and keeps its kind.
pub fn explain(action: &str, place: impl std::fmt::Display, cause: io::Error) -> io::Error {
    use io::ErrorKind::*;
    let cure = match cause.kind() {
        _ if cause.to_string().contains("; ") => "",
        StorageFull | QuotaExceeded => "; free some space there or choose another place, then run the command again",
        NotFound | NotADirectory => "; check the path",
        PermissionDenied => "; check its permissions",
        ReadOnlyFilesystem => "; choose a place that can be written",
        _ if cause.raw_os_error() == Some(libc::EMFILE) => "; raise `ulimit -n` or lower --threads",
        _ => "",
    };
    // A broken pipe means "the reader of stdout has gone" to the command line, which then exits quietly.
    let kind = if cause.kind() == BrokenPipe { Other } else { cause.kind() };
    io::Error::new(kind, format!("cannot {action} {place}: {cause}{cure}"))
}
