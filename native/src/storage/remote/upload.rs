//! Streams an object into a bucket: in one request if it is small, else in parts.

use std::io::{self, Write};
use std::sync::Arc;

use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{MultipartId, PutPayload};

use super::bucket::{Bucket, marked};
use super::request;
use crate::storage::ObjectWriter;

/// What a writer to a bucket holds in memory. Some servers want all parts but the last to be of one size.
pub const PART_BYTES: usize = 8 << 20;
/// S3's limit.
const MAX_PARTS: usize = 10_000;

pub(super) struct Upload {
    bucket: Arc<Bucket>,
    path: Path,
    buffer: Vec<u8>,
    /// The upload that must be aborted if it is not completed.
    started: Option<MultipartId>,
    parts: Vec<PartId>,
    token: u64,
}

impl Upload {
    pub(super) fn new(bucket: Arc<Bucket>, path: Path) -> Self {
        Self { bucket, path, buffer: Vec::new(), started: None, parts: Vec::new(), token: request::random() }
    }

    fn send_part(&mut self) -> io::Result<MultipartId> {
        let (bucket, path, number) = (&self.bucket, &self.path, self.parts.len());
        if number == MAX_PARTS {
            return Err(io::Error::other("it is larger than an upload can be; choose smaller chunks or shards"));
        }
        let id = match &self.started {
            Some(id) => id.clone(),
            None => bucket.run(async |client| client.create_multipart_opts(path, marked(self.token).into()).await)?,
        };
        self.started = Some(id.clone());
        let payload = PutPayload::from(std::mem::take(&mut self.buffer));
        self.parts.push(bucket.run(async |client| client.put_part(path, &id, number, payload.clone()).await)?);
        Ok(id)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == PART_BYTES && !bytes.is_empty() {
            self.send_part()?;
        }
        // Pages that are never written to cost nothing, and growing in steps would copy.
        self.buffer.reserve_exact(PART_BYTES - self.buffer.len());
        self.buffer.write(&bytes[..bytes.len().min(PART_BYTES - self.buffer.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ObjectWriter for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.started.is_none() {
            return self.bucket.put(&self.path, &std::mem::take(&mut self.buffer).into());
        }
        let id = self.send_part()?;
        let completed =
            self.bucket.run(async |client| client.complete_multipart(&self.path, &id, self.parts.clone()).await);
        // If only the answer was lost, the second attempt finds the upload gone and the object there.
        if let Err(error) = completed
            && !matches!(self.bucket.owner(&self.path, self.token), Ok(Some((_, true))))
        {
            return Err(error);
        }
        self.started = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (&self.started, request::runtime()) {
            // One attempt: the error that led here matters more, and should not be kept waiting.
            let _ = runtime.block_on(self.bucket.client.abort_multipart(&self.path, id));
        }
    }
}
