//! The names of an array's chunks.

use std::fmt::Write;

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
        // One pass with no allocation: a manifest asks this millions of times.
        let (mut rest, mut number) = (digits.as_bytes(), 0);
        for (axis, &count) in counts.iter().enumerate() {
            if axis > 0 {
                rest = rest.strip_prefix(&[self.separator as u8])?;
            }
            let (at, after) = leading_number(rest)?;
            // A reader asks for `1`, so `01` names no chunk.
            if at >= count || (rest[0] == b'0' && after.len() + 1 < rest.len()) {
                return None;
            }
            (rest, number) = (after, u64::checked_mul(number, count)?.checked_add(at)?);
        }
        rest.is_empty().then_some(number)
    }
}

/// The number that up to 19 digits at the start of `text` spell, and what follows them.
#[inline]
pub(crate) fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut len) = (0u64, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(len).filter(|_| len < 19) {
        (number, len) = (number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')), len + 1);
    }
    (len > 0).then(|| (number, &text[len..]))
}
