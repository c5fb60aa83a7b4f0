//! JSON as Python writes it, and attributes in it.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::ParseError;
use crate::dataset::{Attribute, Attributes, DataType, Number};

/// Python's tokens for the numbers that JSON lacks.
const TOKENS: [(&str, f64); 3] = [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];
/// A bare token is held as a string after this noncharacter, so that it stays apart from the text "NaN".
const MARK: char = '\u{fdd0}';
/// CF attributes that mean the same number with or without brackets.
const CF_NUMBERS: [&str; 6] = ["scale_factor", "add_offset", "missing_value", "_FillValue", "valid_min", "valid_max"];

/// Parses a metadata document, accepting Python's bare `NaN`, `Infinity` and `-Infinity`.
pub fn json(text: &[u8]) -> Result<Value, ParseError> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    serde_json::from_slice(text)
        .or_else(|_| serde_json::from_slice(&mark_tokens(text)))
        .map_err(|cause| ParseError(format!("it is not valid JSON: {cause}")))
}

/// The inverse of [`json`]: bare tokens are bare again.
pub fn to_text(document: &Value) -> String {
    TOKENS.iter().fold(document.to_string(), |text, (token, _)| text.replace(&format!("\"{MARK}{token}\""), token))
}

fn mark_tokens(text: &[u8]) -> Vec<u8> {
    let (mut marked, mut rest, mut in_string) = (Vec::with_capacity(text.len()), text, false);
    while let Some(&byte) = rest.first() {
        if let Some((token, _)) = TOKENS.iter().find(|(token, _)| !in_string && rest.starts_with(token.as_bytes())) {
            marked.extend(format!("\"{MARK}{token}\"").bytes());
            rest = &rest[token.len()..];
            continue;
        }
        in_string ^= byte == b'"';
        let (taken, after) = rest.split_at(if in_string && byte == b'\\' { rest.len().min(2) } else { 1 });
        marked.extend(taken);
        rest = after;
    }
    marked
}

fn token(text: &str) -> Option<Number> {
    TOKENS.iter().find(|(token, _)| *token == text).map(|(_, value)| Number::Float(*value))
}

/// A JSON number or a bare token.
fn number(value: &Value) -> Option<Number> {
    match value {
        Value::Number(number) => number.as_i128().map(Number::Int).or(number.as_f64().map(Number::Float)),
        Value::String(text) => token(text.strip_prefix(MARK)?),
        _ => None,
    }
}

/// Tokens deep inside an attribute become plain strings.
fn unmarked(value: &Value) -> Value {
    match value {
        Value::String(text) => text.trim_start_matches(MARK).into(),
        Value::Array(items) => items.iter().map(unmarked).collect(),
        Value::Object(entries) => entries.iter().map(|(key, value)| (key.clone(), unmarked(value))).collect(),
        other => other.clone(),
    }
}

fn attribute(name: &str, value: &Value) -> Attribute {
    let numbers: Option<Vec<Number>> = match value {
        Value::Array(items) if items.len() > 1 || (items.len() == 1 && CF_NUMBERS.contains(&name)) => {
            items.iter().map(number).collect()
        }
        _ => number(value).map(|number| vec![number]),
    };
    let typed = numbers.and_then(|numbers| {
        let whole = numbers.iter().all(|number| matches!(number, Number::Int(_)));
        let types = if whole { &[DataType::Int64, DataType::UInt64][..] } else { &[DataType::Float64] };
        types.iter().find_map(|dtype| {
            let held: Option<Vec<_>> = numbers.iter().map(|number| dtype.hold(*number)).collect();
            Some(Attribute::Numbers(*dtype, held?))
        })
    });
    typed.unwrap_or_else(|| value.as_str().map_or_else(|| Attribute::Json(unmarked(value)), Attribute::from))
}

/// The attributes in a JSON object, less those that Zarr libraries keep for themselves.
pub(super) fn read(attrs: &Value) -> Result<Attributes, ParseError> {
    let hidden = |name: &str| {
        matches!(name, "_ARRAY_DIMENSIONS" | "_NCProperties" | "_zarrs")
            || name.to_ascii_lowercase().starts_with("_nczarr")
    };
    match attrs {
        Value::Null => Ok(Attributes::default()),
        Value::Object(entries) => {
            let shown = entries.iter().filter(|(name, _)| !hidden(name));
            Ok(shown.map(|(name, value)| (name.clone(), attribute(name, value))).collect())
        }
        _ => Err("its attributes are not an object".into()),
    }
}

/// An array's `fill_value` or `_FillValue` as a number that `dtype` holds.
pub(super) fn fill_number(value: &Value, dtype: DataType) -> Option<Number> {
    let found = match value {
        Value::Bool(flag) => Number::Int((*flag).into()),
        Value::Array(items) if items.len() == 1 => return fill_number(&items[0], dtype),
        Value::String(text) if text == "NaT" => Number::Int(i64::MIN.into()),
        Value::String(text) if dtype.is_float() => {
            match text.strip_prefix("0x").map(|hex| u64::from_str_radix(hex, 16)) {
                Some(Ok(bits)) => dtype.read(&bits.to_le_bytes()),
                // xarray writes a float's `_FillValue` in format 3 as the base64 of a float64.
                _ => token(text.trim_start_matches(MARK)).or_else(|| {
                    Some(Number::Float(f64::from_le_bytes(BASE64_STANDARD.decode(text).ok()?.try_into().ok()?)))
                })?,
            }
        }
        other => number(other)?,
    };
    dtype.hold(found)
}

/// The `fill_value` of an array of text. Byte strings have theirs in base64.
pub(super) fn fill_text(value: &Value, is_bytes: bool) -> Option<String> {
    let text = value.as_str().filter(|text| !text.starts_with(MARK))?;
    let bytes = is_bytes.then(|| BASE64_STANDARD.decode(text).ok()).flatten();
    let decoded = bytes.as_deref().map_or(Cow::Borrowed(text), String::from_utf8_lossy);
    Some(decoded.trim_end_matches('\0').to_owned())
}
