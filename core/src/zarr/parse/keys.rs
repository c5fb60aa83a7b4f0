//! The names of an array's chunks.

use std::fmt::Write;

use crate::grid;

/// How a chunk's index is spelled after its array's prefix: `c/1/2`, `1.2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkKeys {
    /// Whether keys start with `c`, as is the default in format 3.
    pub prefixed: bool,
    /// `/` or `.`.
    pub separator: char,
}

impl ChunkKeys {
    /// The key of the chunk at `index`.
    pub fn key(self, index: &[u64]) -> String {
        let mut key = String::new();
        self.push_key(index, &mut key);
        key
    }

    /// Appends [`Self::key`] to `out`.
    pub fn push_key(self, index: &[u64], out: &mut String) {
        if self.prefixed || index.is_empty() {
            out.push(if self.prefixed { 'c' } else { '0' });
        }
        for (axis, at) in index.iter().enumerate() {
            if self.prefixed || axis > 0 {
                out.push(self.separator);
            }
            _ = write!(out, "{at}");
        }
    }

    /// The C-order number of the chunk that `key` names in a grid of `counts`, if it names one.
    pub fn number(self, key: &str, counts: &[u64]) -> Option<u64> {
        if counts.is_empty() {
            return (key == self.key(&[])).then_some(0);
        }
        let digits = if self.prefixed { key.strip_prefix('c')?.strip_prefix(self.separator)? } else { key };
        // A reader asks for `1`, so `01` and `+1` name no chunk.
        let plain = |part: &str| part == "0" || !part.starts_with(['0', '+']);
        let index: grid::Index = digits
            .split(self.separator)
            .map(|part| part.parse().ok().filter(|_| plain(part)))
            .collect::<Option<_>>()?;
        let inside = index.len() == counts.len() && index.iter().zip(counts).all(|(at, count)| at < count);
        inside.then(|| grid::ravel(&index, counts))
    }
}
