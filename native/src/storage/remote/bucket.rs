//! Objects in a bucket.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions, ObjectMeta, ObjectStoreExt, PutPayload};
use object_store::{GetResult, UpdateVersion};

use super::connect::Client;
use super::lease::{self, Fence};
use super::request::{self, Retrier, bucket_error};
use super::upload::Upload;
use super::{Object, Remotes, Version};
use crate::storage::store::{Backend, present};
use crate::storage::{Entry, Lock, ObjectWriter, join};
use crate::threads::lock;

/// Marks an object as one write's own, for when the answer to that write is lost.
const WRITER: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("zarrplanwriter"));
/// The most keys that S3 deletes in one request.
const DELETE_BATCH: usize = 1000;

/// The connections to one bucket.
pub(super) struct Bucket {
    pub client: Box<dyn Client>,
    retrier: Retrier,
}

/// The attributes that mark an object as written under `token`.
pub(super) fn marked(token: u64) -> Attributes {
    Attributes::from_iter([(WRITER, token.to_string())])
}

fn version(meta: &ObjectMeta) -> Version {
    Version {
        size: meta.size,
        modified: meta.last_modified.timestamp().checked_mul(1_000_000_000),
        etag: meta.e_tag.as_ref().map(|tag| tag.trim_matches('"').to_owned()),
    }
}

impl Bucket {
    pub(super) fn new(client: Box<dyn Client>) -> Self {
        Self { client, retrier: Retrier::default() }
    }

    /// Runs a request, again and again if it fails in a way that may pass.
    pub(super) fn run<T>(&self, mut request: impl AsyncFnMut(&dyn Client) -> object_store::Result<T>) -> io::Result<T> {
        self.retrier.run(async || request(&*self.client).await.map_err(bucket_error))
    }

    /// As [`Self::run`], for a request that changes objects. It is not sent once a lease of `fence` is lost.
    pub(super) fn change<T>(
        &self,
        fence: &Fence,
        mut request: impl AsyncFnMut(&dyn Client) -> object_store::Result<T>,
    ) -> io::Result<T> {
        self.retrier.run_while(|| fence.check(), async || request(&*self.client).await.map_err(bucket_error))
    }

    pub(super) fn has_any(&self, prefix: &Path) -> io::Result<bool> {
        Ok(self.run(async |client| client.list(Some(prefix)).try_next().await)?.is_some())
    }

    /// The version of the object at `path`, and whether it was written under `token`.
    pub(super) fn owner(&self, path: &Path, token: u64) -> io::Result<Option<(UpdateVersion, bool)>> {
        let head = present(self.run(async |client| client.get_opts(path, GetOptions::new().with_head(true)).await))?;
        Ok(head.map(|GetResult { meta, attributes, .. }| {
            let ours = attributes.get(&WRITER).is_some_and(|value| **value == token.to_string());
            (UpdateVersion { e_tag: meta.e_tag, version: meta.version }, ours)
        }))
    }

    pub(super) fn put(&self, fence: &Fence, path: &Path, payload: &PutPayload) -> io::Result<()> {
        self.change(fence, async |client| client.put(path, payload.clone()).await).map(drop)
    }

    pub(super) fn delete(&self, fence: &Fence, paths: &[Path]) -> io::Result<()> {
        self.change(fence, async |client| {
            let mut outcomes = client.delete_stream(futures::stream::iter(paths.to_vec()).map(Ok).boxed());
            while let Some(outcome) = outcomes.next().await {
                match outcome {
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        })
    }

    fn list(&self, prefix: &Path) -> io::Result<Vec<ObjectMeta>> {
        let mut found: Vec<ObjectMeta> = Vec::new();
        self.run(async |client| {
            // A listing in order can go on from where it broke off.
            if !found.is_sorted_by_key(|meta| &meta.location) {
                found.clear();
            }
            let mut listing = match found.last() {
                Some(last) => client.list_with_offset(Some(prefix), &last.location),
                None => client.list(Some(prefix)),
            };
            while let Some(meta) = listing.try_next().await? {
                found.push(meta);
            }
            Ok(())
        })?;
        Ok(found)
    }
}

impl Object for (Arc<Bucket>, Path) {
    fn fetch(&self, offset: u64, buffer: &mut [u8]) -> io::Result<Version> {
        let (bucket, path) = self;
        if path.as_ref().is_empty() {
            return Err(io::Error::new(ErrorKind::NotFound, "it is a bucket, not an object; add the object's path"));
        }
        let options = GetOptions::new().with_range(Some(offset..offset + buffer.len() as u64));
        let fetched = bucket.retrier.run(async || {
            let result = match bucket.client.get_opts(path, options.clone()).await.map_err(bucket_error) {
                // Some servers on top of a file system answer 500, not 404, when asked for a folder.
                Err(error) if error.kind() == request::TRANSIENT && offset == 0 => {
                    let below = bucket.client.list(Some(path)).try_next().await.ok().flatten();
                    let is_folder = below.is_some_and(|meta| meta.location != *path);
                    return Err(if is_folder { io::Error::new(ErrorKind::NotFound, "it is a folder") } else { error });
                }
                other => other?,
            };
            let (version, len) = (version(&result.meta), result.range.end - result.range.start);
            request::read_body(result.into_stream().map_err(bucket_error), 0, &mut buffer[..len as usize]).await?;
            Ok(version)
        });
        match fetched {
            // An empty object has no range at all.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                let version = version(&bucket.run(async |client| client.head(path).await)?);
                if version.size <= offset { Ok(version) } else { Err(error) }
            }
            other => other,
        }
    }
}

/// A store in a bucket.
pub(super) struct Prefix {
    pub remotes: Arc<Remotes>,
    pub root: String,
    pub bucket: Arc<Bucket>,
    pub prefix: Path,
    pub fence: Arc<Fence>,
}

impl Prefix {
    fn path(&self, key: &str) -> io::Result<Path> {
        Path::parse(format!("{}/{key}", self.prefix)).map_err(io::Error::other)
    }

    fn path_to_change(&self, key: &str) -> io::Result<Path> {
        lock(&self.remotes.versions).remove(&join(&self.root, key));
        self.path(key)
    }

    fn upload(&self, key: &str) -> io::Result<Upload> {
        Ok(Upload::new(Arc::clone(&self.bucket), Arc::clone(&self.fence), self.path_to_change(key)?))
    }

    /// The part of `path` below `folder`. Some tools mark a folder by an empty object, which has none.
    fn below(path: &Path, folder: &Path) -> Option<String> {
        let rest = path.as_ref().strip_prefix(folder.as_ref())?.trim_start_matches('/');
        (!rest.is_empty()).then(|| rest.to_owned())
    }

    /// Keeps a listed object's version, so that opening it takes no request.
    fn remember(&self, meta: &ObjectMeta) -> Option<Entry> {
        let (key, version) = (Self::below(&meta.location, &self.prefix)?, version(meta));
        lock(&self.remotes.versions).insert(join(&self.root, &key), version.clone());
        Some(Entry { key, size: version.size, modified: version.modified, etag: version.etag })
    }
}

impl Backend for Prefix {
    fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.path(key)?;
        present(self.bucket.run(async |client| Ok(client.get(&path).await?.bytes().await?.into())))
    }

    fn put(&self, key: &str, bytes: &[u8], atomic: bool) -> io::Result<()> {
        self.put_lent(key, &mut bytes.to_vec(), atomic)
    }

    fn put_lent(&self, key: &str, bytes: &mut Vec<u8>, _atomic: bool) -> io::Result<()> {
        let (upload, room) = (self.upload(key)?, bytes.capacity());
        let lent = Bytes::from(std::mem::take(bytes));
        upload.whole(&lent)?;
        // A connection may still hold on to it, as after an attempt that failed.
        *bytes = lent.try_into_mut().map_or_else(|_| Vec::with_capacity(room), Vec::from);
        Ok(())
    }

    fn writer(&self, key: &str, _atomic: bool) -> io::Result<Box<dyn ObjectWriter>> {
        Ok(Box::new(self.upload(key)?))
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Entry>> {
        let folder = self.path(prefix)?;
        Ok(self
            .bucket
            .list(&folder)?
            .iter()
            .filter(|it| it.location != folder)
            .filter_map(|it| self.remember(it))
            .collect())
    }

    fn children(&self, prefix: &str) -> io::Result<Vec<String>> {
        let folder = self.path(prefix)?;
        let listing = self.bucket.run(async |client| client.list_with_delimiter(Some(&folder)).await)?;
        let folders = listing.common_prefixes.iter().filter_map(|path| Some(Self::below(path, &folder)? + "/"));
        Ok(folders.chain(listing.objects.iter().filter_map(|meta| Self::below(&meta.location, &folder))).collect())
    }

    fn delete(&self, key: &str) -> io::Result<()> {
        self.bucket.delete(&self.fence, &[self.path_to_change(key)?])
    }

    fn delete_prefix(&self, prefix: &str) -> io::Result<()> {
        let mut paths =
            self.list(prefix)?.iter().map(|entry| self.path_to_change(&entry.key)).collect::<io::Result<Vec<_>>>()?;
        // A lock that is held goes when it is released.
        paths.retain(|path| !self.fence.holds(path));
        paths.chunks(DELETE_BATCH).try_for_each(|batch| self.bucket.delete(&self.fence, batch))
    }

    fn lock(&self, key: &str, wait: bool) -> io::Result<Option<Box<dyn Lock>>> {
        lease::take(&self.bucket, self.path(key)?, wait, &self.fence)
    }
}
