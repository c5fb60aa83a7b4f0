//! Buckets and web servers.

mod aws;
mod bucket;
mod connect;
mod lease;
mod request;
mod upload;
mod web;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use bucket::Bucket;
pub use request::random;
pub use upload::PART_BYTES;
use web::Server;
use zarrplan_core::dataset::SourceFile;
use zarrplan_core::source::ReadAt;

use super::location::is_web;
use super::store::Backend;
use super::{StorageFlags, redact};
use crate::threads::lock;

/// The request that asks for a file's size brings this much of its start, which nearly always holds its header.
pub(super) const HEAD_BYTES: usize = 256 << 10;

/// What tells one state of an object from the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Version {
    size: u64,
    /// Whole seconds, in nanoseconds: listings are finer than headers.
    modified: Option<i64>,
    etag: Option<String>,
}

impl Version {
    fn is_same(&self, other: &Self) -> bool {
        // Some servers leave the tag out of their listings.
        let same_tag = self.etag.as_ref().zip(other.etag.as_ref()).map(|(ours, theirs)| ours == theirs);
        self.size == other.size && same_tag.unwrap_or(self.modified == other.modified)
    }
}

/// One object, wherever it is.
trait Object: Send + Sync {
    /// Fills `buffer` from `offset`, or as much of it as the object reaches to.
    fn fetch(&self, offset: u64, buffer: &mut [u8]) -> io::Result<Version>;
}

/// Connections, and what has been learned through them.
#[derive(Default)]
pub(super) struct Remotes {
    flags: StorageFlags,
    buckets: Mutex<HashMap<String, Arc<Bucket>>>,
    web: Mutex<Option<Arc<Server>>>,
    secrets: Mutex<Secrets>,
    /// Saves a request on opening, and shows when an object changes between its scan and its reading.
    versions: Mutex<HashMap<String, Version>>,
}

/// URLs as the user gave them, and as they are shown.
#[derive(Default)]
struct Secrets {
    given: HashMap<String, String>,
    shown: HashMap<String, String>,
}

impl Remotes {
    pub(super) fn new(flags: StorageFlags) -> Self {
        Self { flags, ..Self::default() }
    }

    pub(super) fn admit(&self, location: &str) -> String {
        let plain = redact(location);
        if plain == location {
            return plain;
        }
        let mut secrets = lock(&self.secrets);
        if let Some(shown) = secrets.shown.get(location) {
            return shown.clone();
        }
        let mut shown = plain.trim_end_matches('/').to_owned();
        // URLs that differ only in their queries must stay apart.
        if secrets.given.contains_key(&shown) {
            shown = format!("{shown}#{}", secrets.given.len() + 1);
        }
        secrets.given.insert(shown.clone(), location.to_owned());
        secrets.shown.insert(location.to_owned(), shown.clone());
        shown
    }

    /// The URL with secrets that `location` is, or is under, and the rest of `location`.
    pub(super) fn given<'a>(&self, location: &'a str) -> Option<(String, &'a str)> {
        let secrets = lock(&self.secrets);
        let mut ends = [location.len()].into_iter().chain(location.rmatch_indices('/').map(|(at, _)| at));
        ends.find_map(|end| Some((secrets.given.get(&location[..end])?.clone(), &location[end..])))
    }

    fn bucket(&self, location: &str) -> io::Result<(Arc<Bucket>, object_store::path::Path)> {
        if self.given(location).is_some() {
            let cure = "give keys through AWS_ACCESS_KEY_ID, AZURE_STORAGE_SAS_TOKEN and their like";
            return Err(io::Error::other(format!("a bucket's URL cannot carry credentials; {cure}")));
        }
        let location = super::canonical(location);
        let (scheme, rest) = location.split_once("://").unwrap_or_default();
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let key = object_store::path::Path::parse(key).map_err(io::Error::other)?;
        let mut buckets = lock(&self.buckets);
        let root = format!("{scheme}://{name}");
        if !buckets.contains_key(&root) {
            let client = connect::client(scheme, name, &self.flags)?;
            buckets.insert(root.clone(), Arc::new(Bucket::new(client)));
        }
        Ok((Arc::clone(&buckets[&root]), key))
    }

    fn page(&self, location: &str) -> io::Result<web::Page> {
        let mut web = lock(&self.web);
        let server = match &*web {
            Some(server) => Arc::clone(server),
            None => Arc::clone(web.insert(Arc::new(Server::new()?))),
        };
        let (url, below) = self.given(location).unwrap_or((location.to_owned(), ""));
        web::Page::new(server, &url, below)
    }

    fn object(&self, location: &str) -> io::Result<Box<dyn Object>> {
        Ok(if is_web(location) { Box::new(self.page(location)?) } else { Box::new(self.bucket(location)?) })
    }

    /// Asks the server afresh, and keeps the first `head_bytes` of the object.
    pub(super) fn open(&self, location: &str, head_bytes: usize) -> io::Result<(Arc<dyn ReadAt>, SourceFile)> {
        let (object, mut head) = (self.object(location)?, vec![0; head_bytes.max(1)]);
        let version = object.fetch(0, &mut head)?;
        head.truncate(usize::try_from(version.size).unwrap_or(usize::MAX));
        lock(&self.versions).insert(location.to_owned(), version.clone());
        let Version { size, modified, etag } = version.clone();
        let file = SourceFile { location: location.to_owned(), size: Some(size), modified, etag };
        Ok((Arc::new(RemoteFile { object, version, head }), file))
    }

    /// Opens the version that was last seen, with no request if there is one.
    pub(super) fn reopen(&self, location: &str) -> io::Result<Arc<dyn ReadAt>> {
        let known = lock(&self.versions).get(location).cloned();
        match known {
            Some(version) => Ok(Arc::new(RemoteFile { object: self.object(location)?, version, head: Vec::new() })),
            None => Ok(self.open(location, 1)?.0),
        }
    }

    /// Whether any object lies under `location`.
    pub(super) fn is_folder(&self, location: &str) -> io::Result<bool> {
        if is_web(location) {
            return Ok(false);
        }
        let (bucket, prefix) = self.bucket(location)?;
        bucket.has_any(&prefix)
    }

    pub(super) fn backend(self: &Arc<Self>, location: &str) -> io::Result<Arc<dyn Backend>> {
        let (remotes, root) = (Arc::clone(self), location.to_owned());
        if is_web(location) {
            return Ok(Arc::new(web::Site { remotes, root }));
        }
        let (bucket, prefix) = self.bucket(location)?;
        Ok(Arc::new(bucket::Prefix { remotes, root, bucket, prefix, fence: Arc::default() }))
    }
}

struct RemoteFile {
    object: Box<dyn Object>,
    version: Version,
    head: Vec<u8>,
}

impl ReadAt for RemoteFile {
    fn size(&self) -> u64 {
        self.version.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.version.size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let held = usize::try_from(offset).ok().and_then(|start| self.head.get(start..)).unwrap_or_default();
        let (from_head, rest) = buffer.split_at_mut(held.len().min(buffer.len()));
        from_head.copy_from_slice(&held[..from_head.len()]);
        if rest.is_empty() || self.object.fetch(offset + from_head.len() as u64, rest)?.is_same(&self.version) {
            return Ok(());
        }
        Err(io::Error::other("it changed while it was being read; run the command again"))
    }
}
