//! Compares a manifest with what its sources are like now.

use std::io;

use super::{Finding, Kind, Manifest};
use crate::dataset::{ChunkRef, SourceFile};

/// How a file differs from what a manifest recorded about it, if it does.
pub fn change(recorded: &SourceFile, now: &SourceFile) -> Option<String> {
    fn differ<T: PartialEq>(then: &Option<T>, now: &Option<T>) -> bool {
        then.is_some() && now.is_some() && then != now
    }
    if differ(&recorded.size, &now.size) {
        Some(format!("had {} bytes and now has {}", recorded.size?, now.size?))
    } else if recorded.etag.is_some() && now.etag.is_some() {
        differ(&recorded.etag, &now.etag).then(|| "has another ETag".to_owned())
    } else {
        differ(&recorded.modified, &now.modified).then(|| "has another modification time".to_owned())
    }
}

impl Manifest {
    /// A finding for each source that is missing, too short or changed. `now` describes each of [`Self::files`].
    pub fn check_sources(&self, now: &[io::Result<SourceFile>]) -> Vec<Finding> {
        let mut needed = vec![0; self.files.len()];
        for chunk in self.arrays.iter().flat_map(|array| &array.chunks.refs) {
            if let Some(end) = needed.get_mut(chunk.file as usize).filter(|_| chunk.len != ChunkRef::WHOLE_FILE) {
                *end = chunk.offset.saturating_add(chunk.len).max(*end);
            }
        }
        let check = |((recorded, now), needed): ((&SourceFile, &io::Result<SourceFile>), u64)| {
            let location = &recorded.location;
            let (kind, example) = match now {
                Err(cause) => (Kind::MissingSource, cause.to_string()),
                Ok(SourceFile { size: Some(size), .. }) if *size < needed => {
                    (Kind::ShortSource, format!("{location} has {size} bytes, and they need {needed}"))
                }
                Ok(now) => (Kind::ChangedSource, format!("{location} {}", change(recorded, now)?)),
            };
            Some(Finding::new(kind, None, 1, &example))
        };
        self.files.iter().zip(now).zip(needed).filter_map(check).collect()
    }
}
