//! What one store has changed since its last flush.
//!
//! A few files are flushed one by one. Flushing the whole file system is faster for many, but it also waits for all
//! that other programs have written.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::store::present;
use super::{concurrently, flush};
use crate::threads::lock;

/// The most files and folders that are flushed one by one.
const FLUSHED_SINGLY: usize = 128;
/// Flushes that wait at the same time share one commit of the file system's journal.
const FLUSHES_AT_ONCE: usize = 16;

/// The changes under one root.
pub(super) struct Unflushed {
    pub root: PathBuf,
    /// Past [`FLUSHED_SINGLY`], no more are added.
    paths: Mutex<HashSet<PathBuf>>,
    /// Keeps a flush from returning while another still works on what it took.
    flushing: Mutex<()>,
}

impl Unflushed {
    pub fn new(root: PathBuf) -> Self {
        Self { root, paths: Mutex::default(), flushing: Mutex::default() }
    }

    /// Notes that the file at `path` has new bytes.
    pub fn content(&self, path: &Path) {
        let mut paths = lock(&self.paths);
        if paths.len() <= FLUSHED_SINGLY {
            // Any folder on the way may be new too, the root included.
            paths.extend(path.ancestors().take_while(|it| it.starts_with(&self.root)).map(Path::to_owned));
            paths.insert(self.root.join(".."));
        }
    }

    /// Notes that the name `path` has come or gone.
    pub fn name(&self, path: &Path) {
        path.parent().into_iter().for_each(|folder| self.content(folder));
    }

    pub fn flush(&self) -> io::Result<()> {
        let _flushing = lock(&self.flushing);
        let paths = Vec::from_iter(std::mem::take(&mut *lock(&self.paths)));
        if paths.len() > FLUSHED_SINGLY {
            present(File::open(&self.root))?.map_or(Ok(()), |root| flush::sync_file_system(&root))?;
        } else {
            concurrently(&paths, FLUSHES_AT_ONCE, |path| sync(path))?;
        }
        flush::earlier_failure()
    }
}

fn sync(path: &Path) -> io::Result<()> {
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some file systems cannot flush a folder, and the one above the root need not be ours to read.
        Err(error)
            if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::PermissionDenied) && path.is_dir() =>
        {
            Ok(())
        }
        result => present(result).map(drop),
    }
}

#[test]
fn only_a_few_changes_are_remembered_each_with_its_folders() {
    let unflushed = Unflushed::new("absent/root".into());
    unflushed.content(Path::new("absent/root/a/b"));
    unflushed.name(Path::new("absent/root/c/d"));
    let expected = ["/a/b", "/a", "/c", "", "/.."].map(|rest| PathBuf::from(format!("absent/root{rest}")));
    assert_eq!(*lock(&unflushed.paths), HashSet::from(expected));
    (0..1000).for_each(|number| unflushed.content(&unflushed.root.join(number.to_string())));
    assert_eq!(lock(&unflushed.paths).len(), FLUSHED_SINGLY + 1);
    unflushed.flush().unwrap();
    assert!(lock(&unflushed.paths).is_empty());
}
