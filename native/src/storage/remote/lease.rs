//! A lock in a bucket: an object that its holder keeps rewriting.
//!
//! Whoever sees it unchanged for [`EXPIRY`] may take it over, so no two clocks need to agree.
//! Every write is conditional on the version last seen, so only one taker wins and the old holder finds out.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use object_store::path::Path;
use object_store::{PutMode, UpdateVersion};

use super::bucket::Bucket;
use super::{lock, request};
use crate::storage::Lock;

/// Google's servers allow one write a second to an object.
const RENEWAL: Duration = Duration::from_secs(2);
const EXPIRY: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(250);

pub(super) fn lost() -> io::Error {
    io::Error::other("this run stalled and another has taken over the output; let that one finish")
}

struct Claim {
    bucket: Arc<Bucket>,
    path: Path,
    token: u64,
    /// `None` once the object is gone or another's.
    version: Mutex<Option<UpdateVersion>>,
    evicted: Arc<AtomicBool>,
}

impl Claim {
    fn write(&self, mode: PutMode, token: u64) -> io::Result<Option<UpdateVersion>> {
        // An ETag is a digest, so each write needs new bytes.
        self.bucket.put_if(&self.path, format!("{:016x}\n", request::random()).as_bytes(), mode, token)
    }

    fn acquire(&self, wait: bool) -> io::Result<Option<UpdateVersion>> {
        let (mut mode, mut seen) = (Some(PutMode::Create), None::<(UpdateVersion, Instant)>);
        loop {
            if let Some(version) = mode.take().map(|mode| self.write(mode, self.token)).transpose()?.flatten() {
                return Ok(Some(version));
            }
            thread::sleep(POLL);
            match (self.bucket.owner(&self.path, self.token)?, &seen) {
                (None, _) => mode = Some(PutMode::Create),
                (Some((now, _)), Some((before, since))) if now == *before => {
                    mode = (since.elapsed() > EXPIRY).then_some(PutMode::Update(now));
                }
                (Some(_), Some(_)) if !wait => return Ok(None),
                (Some((now, _)), _) => seen = Some((now, Instant::now())),
            }
        }
    }

    fn renew(&self) -> io::Result<()> {
        let mut version = lock(&self.version);
        *version = self.write(PutMode::Update(version.clone().ok_or_else(lost)?), self.token)?;
        // A holder may delete its own lock along with its other files, and that is no eviction.
        if version.is_none() && self.bucket.owner(&self.path, self.token)?.is_some() {
            self.evicted.store(true, Ordering::Relaxed);
        }
        version.as_ref().map(drop).ok_or_else(lost)
    }
}

struct Lease {
    claim: Arc<Claim>,
    renewer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

/// Takes the lease at `path`. `None` if a live process holds it.
pub(super) fn take(
    bucket: &Arc<Bucket>,
    path: Path,
    wait: bool,
    evicted: &Arc<AtomicBool>,
) -> io::Result<Option<Box<dyn Lock>>> {
    let (bucket, evicted) = (Arc::clone(bucket), Arc::clone(evicted));
    let claim = Arc::new(Claim { bucket, path, token: request::random(), version: Mutex::default(), evicted });
    let Some(version) = claim.acquire(wait)? else { return Ok(None) };
    // Some servers ignore the conditions, and then everyone would hold the lock.
    if claim.write(PutMode::Create, request::random())?.is_some() {
        claim.bucket.delete(std::slice::from_ref(&claim.path))?;
        let message = "the server ignores conditional writes, so two runs could mix their work; upgrade it, or \
                       write to a folder and copy the store";
        return Err(io::Error::new(ErrorKind::Unsupported, message));
    }
    *lock(&claim.version) = Some(version);
    let (stop, stopped) = mpsc::channel();
    let renewed = Arc::clone(&claim);
    let thread = thread::Builder::new().spawn(move || {
        while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
            // `check` reports a failure that lasts.
            let _ = renewed.renew();
        }
    })?;
    Ok(Some(Box::new(Lease { claim, renewer: Some((stop, thread)) })))
}

impl Lock for Lease {
    fn check(&self) -> io::Result<()> {
        self.claim.renew()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewer.take() {
            drop(stop);
            let _ = thread.join();
        }
        let Claim { bucket, path, token, .. } = &*self.claim;
        // A lease that cannot be given back expires.
        if let Ok(Some((_, true))) = bucket.owner(path, *token) {
            let _ = bucket.delete(std::slice::from_ref(path));
        }
    }
}
