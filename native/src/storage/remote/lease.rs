//! A lock in a bucket: an object that its holder keeps rewriting.
//!
//! Whoever sees it unchanged for [`EXPIRY`] may take it over, so no two clocks need to agree.
//! Every write is conditional on the version last seen, so only one taker wins and the old holder finds out.

use std::io::{self, ErrorKind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use object_store::path::Path;
use object_store::{PutMode, PutOptions, PutPayload, UpdateVersion};

use super::bucket::{Bucket, marked};
use super::request;
use crate::storage::Lock;
use crate::threads::lock;

/// Google's servers allow one write a second to an object.
const RENEWAL: Duration = Duration::from_secs(2);
const EXPIRY: Duration = Duration::from_secs(10);
/// For this long after a renewal, nobody else can have the lease.
const SURE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(250);

fn lost() -> io::Error {
    io::Error::other(
        "this run has lost its lock, as it does when it stalls and another takes over; see `zarrplan status`",
    )
}

/// The leases that were taken through one store. It changes nothing unless it is sure of all that it still holds.
#[derive(Default)]
pub(super) struct Fence(Mutex<Vec<Weak<Claim>>>);

impl Fence {
    fn held(&self) -> Vec<Arc<Claim>> {
        let mut claims = lock(&self.0);
        claims.retain(|claim| claim.strong_count() > 0);
        claims.iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        self.held().iter().any(|claim| claim.path == *path)
    }

    /// Takes a request only after a stall.
    pub(super) fn check(&self) -> io::Result<()> {
        self.held().iter().filter(|claim| !claim.is_sure()).try_for_each(|claim| claim.renew_unless(Claim::is_sure))
    }
}

struct Claim {
    bucket: Arc<Bucket>,
    path: Path,
    token: u64,
    /// `None` once the object is gone or another's.
    version: Mutex<Option<UpdateVersion>>,
    /// When the last good write was begun. Unlike an `Instant`, this clock runs on while the machine sleeps.
    renewed: Mutex<Option<SystemTime>>,
}

impl Claim {
    fn is_sure(&self) -> bool {
        lock(&self.renewed).is_some_and(|at| at.elapsed().is_ok_and(|since| since < SURE))
    }

    /// The version of the object, if it is there and ours.
    fn own_version(&self) -> io::Result<Option<UpdateVersion>> {
        Ok(self.bucket.owner(&self.path, self.token)?.and_then(|(version, ours)| ours.then_some(version)))
    }

    /// Writes if the condition in `mode` holds, and then gives the new version.
    fn put_if(&self, mode: PutMode) -> io::Result<Option<UpdateVersion>> {
        // An ETag is a digest, so each write needs new bytes.
        let payload = PutPayload::from(format!("{:016x}\n", request::random()));
        let options = PutOptions { mode, ..marked(self.token).into() };
        match self.bucket.run(async |client| client.put_opts(&self.path, payload.clone(), options.clone()).await) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            written => Ok(Some(written?.into())),
        }
    }

    fn write(&self, mode: PutMode) -> io::Result<Option<UpdateVersion>> {
        let begun = SystemTime::now();
        // It may have lost to its own first attempt.
        let version = self.put_if(mode)?.map_or_else(|| self.own_version(), |version| Ok(Some(version)))?;
        *lock(&self.renewed) = version.is_some().then_some(begun);
        Ok(version)
    }

    fn acquire(&self, wait: bool) -> io::Result<Option<UpdateVersion>> {
        let (mut mode, mut seen) = (Some(PutMode::Create), None::<(UpdateVersion, Instant)>);
        loop {
            if let Some(version) = mode.take().map(|mode| self.write(mode)).transpose()?.flatten() {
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

    /// Renews, unless by its turn that `is_done`.
    fn renew_unless(&self, is_done: fn(&Self) -> bool) -> io::Result<()> {
        let mut version = lock(&self.version);
        // Some servers let a conditional write pass when the object is gone, as it is after another run has ended.
        if version.is_some() && !self.is_sure() {
            *version = self.own_version()?;
        }
        if let Some(known) = version.clone().filter(|_| !is_done(self)) {
            *version = self.write(PutMode::Update(known))?;
        }
        version.as_ref().map(drop).ok_or_else(lost)
    }
}

struct Lease {
    claim: Arc<Claim>,
    renewer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

/// Takes the lease at `path`. `None` if a live process holds it.
pub(super) fn take(bucket: &Arc<Bucket>, path: Path, wait: bool, fence: &Fence) -> io::Result<Option<Box<dyn Lock>>> {
    let (bucket, (version, renewed)) = (Arc::clone(bucket), Default::default());
    let claim = Arc::new(Claim { bucket, path, token: request::random(), version, renewed });
    let Some(version) = claim.acquire(wait)? else { return Ok(None) };
    // Some servers ignore the conditions, and then everyone would hold the lock.
    if claim.put_if(PutMode::Create)?.is_some() {
        claim.bucket.delete(&Fence::default(), std::slice::from_ref(&claim.path))?;
        let message = "the server ignores conditional writes, so two runs could mix their work; upgrade it, or \
                       write to a folder and copy the store";
        return Err(io::Error::new(ErrorKind::Unsupported, message));
    }
    *lock(&claim.version) = Some(version);
    lock(&fence.0).push(Arc::downgrade(&claim));
    let (stop, stopped) = mpsc::channel();
    let renewed = Arc::clone(&claim);
    let thread = thread::Builder::new().spawn(move || {
        while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
            // `check` reports a failure that lasts.
            let _ = renewed.renew_unless(|_| false);
        }
    })?;
    Ok(Some(Box::new(Lease { claim, renewer: Some((stop, thread)) })))
}

impl Lock for Lease {
    fn check(&self) -> io::Result<()> {
        self.claim.renew_unless(|_| false)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewer.take() {
            drop(stop);
            let _ = thread.join();
        }
        // A lease that cannot be given back expires.
        let own = Fence(Mutex::new(vec![Arc::downgrade(&self.claim)]));
        _ = self.claim.bucket.delete(&own, std::slice::from_ref(&self.claim.path));
    }
}
