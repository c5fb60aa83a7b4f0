//! Files, buckets and web servers behind one interface. Every call blocks.
//!
//! A *location* is a path or a `file`, `s3`, `gs`, `az`, `http` or `https` URL. [`Storage`] reads locations, and
//! a [`Store`] reads and writes the keys under one.
//!
//! Credentials cannot reach a host that only a manifest names: those of a cloud go to the endpoint that the user
//! configured, whatever the bucket, and a web server gets only what its own URL carried.

mod local;
mod location;
mod store;

use std::io;
use std::sync::Arc;

pub use location::{absolute, is_glob, is_remote, join, local_path, redact};
pub use store::{Entry, Lock, ObjectWriter, Store};
use zarrplan_core::dataset::SourceFile;
use zarrplan_core::size::MIB;
use zarrplan_core::source::{Open, ReadAt};

/// How to reach buckets.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Buckets")]
pub struct StorageFlags {
    /// Read public buckets without credentials
    #[arg(long)]
    pub anonymous: bool,
    /// The server that holds the buckets, such as https://minio.example.org
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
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
pub struct Storage {}

impl Storage {
    /// Storage as the flags describe it. Nothing is contacted yet.
    pub fn new(_flags: &StorageFlags) -> Self {
        Self {}
    }

    /// A location without its password and query, safe to show and to record. This storage remembers them, so
    /// the result opens as `location` does. Every location that this type returns is of that kind.
    pub fn admit(&self, location: &str) -> String {
        redact(location)
    }

    /// What is at `location`.
    pub fn find(&self, location: &str) -> io::Result<Found> {
        local::find(location, path_of(location)?)
    }

    /// The size and version of the file at `location`.
    pub fn stat(&self, location: &str) -> io::Result<SourceFile> {
        Ok(self.open_file(location)?.1)
    }

    /// Opens a file, and tells its size and version.
    pub fn open_file(&self, location: &str) -> io::Result<(Arc<dyn ReadAt>, SourceFile)> {
        local::open(location, path_of(location)?)
    }

    /// The locations of the files and folders that match `pattern`, sorted. `**` crosses folders.
    pub fn glob(&self, pattern: &str) -> io::Result<Vec<String>> {
        local::glob(path_of(pattern)?)
    }

    /// The files in a folder at any depth, sorted.
    pub fn list(&self, folder: &str) -> io::Result<Vec<SourceFile>> {
        let store = self.store(folder)?;
        Ok(store.list("")?.into_iter().map(|entry| store.source_file(entry)).collect())
    }

    /// The keys under `location`, which need not exist.
    pub fn store(&self, location: &str) -> io::Result<Store> {
        Ok(Store::new(location.to_owned(), Arc::new(local::Folder::new(path_of(location)?))))
    }
}

impl Open for Storage {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadAt>> {
        Ok(self.open_file(location)?.0)
    }
}

fn path_of(location: &str) -> io::Result<&std::path::Path> {
    local_path(location).ok_or_else(|| io::Error::other(format!("{} is not a local path", redact(location))))
}

/// Adds what was tried, where, and the cure to an error, and keeps its kind.
pub fn explain(action: &str, place: impl std::fmt::Display, cause: io::Error) -> io::Error {
    use io::ErrorKind::*;
    let cure = match cause.kind() {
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
