//! Streams an object into a bucket: in one request if it is small, else in parts.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{MultipartId, PutPayload};

use super::bucket::{Bucket, marked};
use super::lease::Fence;
use super::request;
use crate::storage::ObjectWriter;
use crate::threads::joined;

/// What a writer to a bucket holds in memory. Some servers want all parts but the last to be of one size.
pub const PART_BYTES: usize = 8 << 20;
/// S3's limit.
const MAX_PARTS: usize = 10_000;
/// With this many parts of any uploads on their way, a writer waits for its own.
const PARTS_AT_ONCE: isize = 5;

static PARTS_ON_THEIR_WAY: AtomicIsize = AtomicIsize::new(0);

pub(super) struct Upload {
    bucket: Arc<Bucket>,
    fence: Arc<Fence>,
    path: Path,
    buffer: Vec<u8>,
    /// The upload that must be aborted if it is not completed.
    started: Option<MultipartId>,
    parts: Vec<PartId>,
    /// The parts after those.
    sending: VecDeque<JoinHandle<io::Result<PartId>>>,
    token: u64,
}

impl Upload {
    pub(super) fn new(bucket: Arc<Bucket>, fence: Arc<Fence>, path: Path) -> Self {
        let (buffer, started, parts, sending) = Default::default();
        Self { bucket, fence, path, buffer, started, parts, sending, token: request::random() }
    }

    /// Uploads an object that is all in memory.
    pub(super) fn whole(mut self, bytes: &Bytes) -> io::Result<()> {
        let last = if bytes.len() <= 8 * PART_BYTES { 0 } else { (bytes.len() - 1) / PART_BYTES * PART_BYTES };
        for start in (0..last).step_by(PART_BYTES) {
            self.send_part(bytes.slice(start..start + PART_BYTES).into())?;
        }
        self.end_with(bytes.slice(last..).into())
    }

    fn end_with(&mut self, last: PutPayload) -> io::Result<()> {
        if self.started.is_none() {
            return self.bucket.put(&self.fence, &self.path, &last);
        }
        let id = self.send_part(last)?;
        self.collect_while(|_| true)?;
        let Self { bucket, fence, path, parts, token, .. } = &*self;
        let completed = bucket.change(fence, async |client| client.complete_multipart(path, &id, parts.clone()).await);
        // If only the answer was lost, the second attempt finds the upload gone and the object there.
        if let Err(error) = completed
            && !matches!(bucket.owner(path, *token), Ok(Some((_, true))))
        {
            return Err(error);
        }
        self.started = None;
        Ok(())
    }

    /// Sends a part on its way. One connection is far slower than the threads that fill it.
    fn send_part(&mut self, payload: PutPayload) -> io::Result<MultipartId> {
        let (bucket, path, number) =
            (Arc::clone(&self.bucket), self.path.clone(), self.parts.len() + self.sending.len());
        if number == MAX_PARTS {
            return Err(io::Error::other("it is larger than an upload can be; choose smaller chunks or shards"));
        }
        let id = match &self.started {
            Some(id) => id.clone(),
            None => bucket.run(async |client| client.create_multipart_opts(&path, marked(self.token).into()).await)?,
        };
        self.started = Some(id.clone());
        let upload = id.clone();
        self.sending.push_back(thread::Builder::new().spawn(move || {
            let sent = bucket.run(async |client| client.put_part(&path, &upload, number, payload.clone()).await);
            PARTS_ON_THEIR_WAY.fetch_sub(1, Ordering::Relaxed);
            sent
        })?);
        PARTS_ON_THEIR_WAY.fetch_add(1, Ordering::Relaxed);
        self.collect_while(|oldest| {
            oldest.is_finished() || PARTS_ON_THEIR_WAY.load(Ordering::Relaxed) >= PARTS_AT_ONCE
        })?;
        Ok(id)
    }

    /// Waits for the oldest part that is on its way, as long as it is `due`.
    fn collect_while(&mut self, due: impl Fn(&JoinHandle<io::Result<PartId>>) -> bool) -> io::Result<()> {
        while let Some(oldest) = self.sending.pop_front_if(|oldest| due(oldest)) {
            self.parts.push(joined(oldest.join())?);
        }
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == PART_BYTES && !bytes.is_empty() {
            let full = std::mem::take(&mut self.buffer);
            self.send_part(full.into())?;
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
        let rest = std::mem::take(&mut self.buffer);
        self.end_with(rest.into())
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
