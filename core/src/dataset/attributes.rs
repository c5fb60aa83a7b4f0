//! Attributes of variables and groups, in their stored order and with their stored types.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{DataType, Number};

/// One attribute's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attribute {
    /// A string.
    Text(String),
    /// Any count of numbers of one type. A single one is written to JSON without brackets.
    Numbers(DataType, Vec<Number>),
    /// Anything else: lists of strings, booleans, objects.
    Json(#[serde(with = "json_text")] serde_json::Value),
}

/// JSON as a string, since a binary format cannot tell what kind of value comes next.
mod json_text {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &serde_json::Value, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&value.to_string())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<serde_json::Value, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

impl Attribute {
    /// A single number.
    pub fn number(dtype: DataType, number: Number) -> Self {
        Self::Numbers(dtype, vec![number])
    }
}

impl From<&str> for Attribute {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Numbers(_, numbers) => {
                f.write_str(&numbers.iter().map(Number::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Json(value) => value.fmt(f),
        }
    }
}

/// Named attributes. Each is behind an `Arc`, as files often differ in a single one, such as `history`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attributes(#[serde(with = "crate::sharing")] Vec<Arc<(String, Attribute)>>);

impl Attributes {
    /// The attribute called `name`.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.iter().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// The attribute called `name`, if it is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Attribute::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The numbers in the attribute called `name`; none if it is absent or not numeric.
    pub fn numbers(&self, name: &str) -> &[Number] {
        match self.get(name) {
            Some(Attribute::Numbers(_, numbers)) => numbers,
            _ => &[],
        }
    }

    /// The first number in the attribute called `name`.
    pub fn number(&self, name: &str) -> Option<Number> {
        self.numbers(name).first().copied()
    }

    /// Replaces an attribute where it stands, or adds it at the end.
    pub fn set(&mut self, name: &str, value: impl Into<Attribute>) {
        let new = Arc::new((name.to_owned(), value.into()));
        match self.0.iter_mut().find(|entry| entry.0 == name) {
            Some(entry) => *entry = new,
            None => self.0.push(new),
        }
    }

    /// Takes an attribute out.
    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        let at = self.0.iter().position(|entry| entry.0 == name)?;
        Some(Arc::unwrap_or_clone(self.0.remove(at)).1)
    }

    /// Names and values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.0.iter().map(|entry| (entry.0.as_str(), &entry.1))
    }

    /// The entries, for swapping with equal ones that are held elsewhere.
    pub fn entries_mut(&mut self) -> &mut [Arc<(String, Attribute)>] {
        &mut self.0
    }
}

impl FromIterator<(String, Attribute)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (String, Attribute)>>(entries: I) -> Self {
        // Collecting in place would keep the far larger buffer of the entries.
        let mut shared = Vec::new();
        shared.extend(entries.into_iter().map(Arc::new));
        Self(shared)
    }
}
