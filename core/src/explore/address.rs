//! The page's state as it stands in the address, after the `#`: `/plan?dims=time:8760,lat:721&storage=cloud`.
//!
//! Values are kept as they were typed, mistakes included, so that nothing typed is ever lost.

use std::fmt::{self, Write};

/// The two halves of the page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// `#/plan`
    Calculator,
    /// `#/inspect`
    Inspector,
}

/// Keys and their values, in order. A key may repeat.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query(Vec<(String, String)>);

impl Tool {
    /// Reads what follows the `#`. Anything unknown is the calculator.
    pub fn from_hash(hash: &str) -> (Self, Query) {
        let (path, query) = hash.split_once('?').unwrap_or((hash, ""));
        let tool = if path.trim_matches(['#', '/']) == "inspect" { Self::Inspector } else { Self::Calculator };
        (tool, Query::parse(query))
    }

    /// The link to this tool in that state.
    pub fn link(self, query: &Query) -> String {
        let path = if self == Self::Inspector { "#/inspect" } else { "#/plan" };
        if query.0.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }
}

impl Query {
    /// Reads `key=value&key=value`.
    pub fn parse(text: &str) -> Self {
        let decode =
            |text: &str| percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into();
        let pairs =
            text.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Self(pairs.map(|(key, value)| (decode(key), decode(value))).collect())
    }

    /// Every key and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Every value of `key`.
    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.iter().filter(move |pair| pair.0 == key).map(|pair| pair.1)
    }

    /// The last value of `key`, or the empty text.
    pub fn get<'a>(&'a self, key: &'a str) -> &'a str {
        self.all(key).last().unwrap_or("")
    }

    /// With `key` set to `value`, or taken out if that is empty.
    pub fn with(&self, key: &str, value: &str) -> Self {
        self.with_all(key, Some(value).filter(|value| !value.is_empty()))
    }

    /// With `key` set to each of `values`, where it stood before.
    pub fn with_all<'a>(&self, key: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        let at = self.0.iter().position(|pair| pair.0 == key).unwrap_or(self.0.len());
        let mut pairs: Vec<_> = self.0.iter().filter(|pair| pair.0 != key).cloned().collect();
        pairs.splice(at..at, values.into_iter().map(|value| (key.to_owned(), value.to_owned())));
        Self(pairs)
    }

    /// Its keys, and then those of `other`.
    pub fn followed_by(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0].concat())
    }

    /// With only the keys that `keep` accepts.
    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|pair| keep(&pair.0)).cloned().collect())
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // What lists of dimensions are made of stays readable.
        const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
            .remove(b':')
            .remove(b',')
            .remove(b'-')
            .remove(b'_')
            .remove(b'.')
            .remove(b'@')
            .remove(b'/');
        let encode = |text| percent_encoding::utf8_percent_encode(text, ESCAPED);
        for (at, (key, value)) in self.iter().enumerate() {
            if at > 0 {
                f.write_char('&')?;
            }
            write!(f, "{}={}", encode(key), encode(value))?;
        }
        Ok(())
    }
}
