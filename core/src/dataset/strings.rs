//! Many strings in one buffer. A `String` for each would take several times the memory, and longer to make than to write.

use serde::{Deserialize, Serialize};

/// A list of strings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Strings {
    text: String,
    /// Where each ends in `text`, which is where the next starts.
    ends: Vec<usize>,
}

impl Strings {
    pub(super) const NONE: &Self = &Self { text: String::new(), ends: Vec::new() };

    /// How many there are.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes of text in one, on average.
    pub fn mean_bytes(&self) -> u64 {
        self.text.len().div_ceil(self.len().max(1)) as u64
    }

    /// Adds one at the end.
    pub fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.ends.push(self.text.len());
    }

    /// The one at position `at`.
    pub fn get(&self, at: usize) -> Option<&str> {
        let end = *self.ends.get(at)?;
        self.text.get(at.checked_sub(1).map_or(0, |before| self.ends[before])..end)
    }

    /// All, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator {
        (0..self.len()).map(|at| self.get(at).unwrap_or_default())
    }

    /// The strings that `elements` stand for. Each is a `u32` position, and one past the end is the empty string.
    pub fn lookup<'a>(&'a self, elements: &'a [u8]) -> impl ExactSizeIterator<Item = &'a str> {
        elements.as_chunks().0.iter().map(|it| self.get(u32::from_le_bytes(*it) as usize).unwrap_or_default())
    }
}

impl<S: AsRef<str>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(strings: I) -> Self {
        let mut all = Self::default();
        strings.into_iter().for_each(|string| all.push(string.as_ref()));
        all
    }
}

#[test]
fn strings_come_back_as_they_went_in() {
    let given = ["", "größe", "", "a\0b", ""];
    let strings = Strings::from_iter(given);
    assert!(strings.iter().eq(given));
    assert_eq!(strings.get(5), None);
    assert!(strings.lookup(&[3, 1, u32::MAX].map(u32::to_le_bytes).concat()).eq(["a\0b", "größe", ""]));
    assert_ne!(Strings::from_iter(["ab", "c"]), Strings::from_iter(["a", "bc"]));
}
