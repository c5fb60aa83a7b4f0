//! Lets a key be written either as its flag's text or as a YAML mapping or list.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Text or a number. It exists for the schema.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code)]
pub(super) enum Scalar {
    Text(String),
    Number(f64),
}

/// One text or a list of them. It exists for the schema.
#[derive(JsonSchema)]
#[schemars(untagged, inline, description = "A list of names, or names with commas between them.")]
#[expect(dead_code)]
pub(super) enum Names {
    Text(String),
    List(Vec<String>),
}

/// A scalar as text, or a mapping or list as a `T`. Unlike an untagged enum, it keeps `T`'s own errors.
pub(super) enum TextOr<T> {
    Text(String),
    Other(T),
}

impl<T> TextOr<T> {
    /// Parses the text, or converts the other form.
    pub(super) fn resolve<U, E>(self, convert: impl FnOnce(T) -> Result<U, U::Err>) -> Result<U, E>
    where
        U: FromStr<Err: fmt::Display>,
        E: de::Error,
    {
        match self {
            Self::Text(text) => text.parse(),
            Self::Other(other) => convert(other),
        }
        .map_err(E::custom)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Either(PhantomData))
    }
}

struct Either<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a mapping")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(text.to_owned()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(TextOr::Other)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, seq: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(seq)).map(TextOr::Other)
    }
}

/// Any scalar, as text.
pub(super) struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match TextOr::<de::IgnoredAny>::deserialize(deserializer)? {
            TextOr::Text(text) => Ok(Self(text)),
            TextOr::Other(_) => Err(de::Error::custom("expected one value, not a list or a mapping")),
        }
    }
}

/// An optional scalar as text, since YAML and JSON take a year for a number.
pub(super) fn scalar<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Text>::deserialize(from)?.map(|text| text.0))
}

/// A section that may be null.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// The names in `a, b`.
pub(super) fn split_names(text: &str) -> impl Iterator<Item = String> {
    text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned)
}

/// A list of names, or names with commas between them.
pub(super) fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::deserialize(from)?.map(|names| match names {
        TextOr::Text(text) => split_names(&text).collect(),
        TextOr::Other(names) => names,
    }))
}

/// An optional size, as `50MiB`.
pub(super) mod size {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use crate::size::ByteSize;

    pub fn serialize<S: Serializer>(size: &Option<ByteSize>, to: S) -> Result<S::Ok, S::Error> {
        size.map(ByteSize::exact).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ByteSize>, D::Error> {
        Option::<super::Text>::deserialize(from)?.map(|text| text.0.parse().map_err(Error::custom)).transpose()
    }
}
