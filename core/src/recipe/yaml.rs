//! Recipe files: YAML, which includes JSON, and their schema.

use serde_json::Value;
use serde_saphyr::Error;

use super::{Recipe, RecipeError, suggest};

impl Recipe {
    /// Reads and [checks](Self::check) a recipe file's text.
    pub fn from_yaml(text: &str) -> Result<Self, RecipeError> {
        // That is what a failed `> recipe.yaml` leaves, and the defaults are not what was meant.
        if text.trim().is_empty() {
            return Err(RecipeError("it is empty; write it again, or write `{}` for the defaults".into()));
        }
        let recipe =
            serde_saphyr::from_str::<Option<Self>>(text).map_err(|error| explain(&error, text))?.unwrap_or_default();
        recipe.check().map(|()| recipe)
    }

    /// A recipe file with the keys that are set.
    pub fn to_yaml(&self) -> String {
        let mut keys = serde_json::to_value(self).unwrap_or_default();
        prune(&mut keys);
        let mut yaml = String::new();
        for (key, value) in keys.as_object().into_iter().flatten() {
            yaml += &match value {
                Value::Array(items) if key == "reads" && !items.is_empty() => {
                    items.iter().fold(format!("{key}:\n"), |lines, item| format!("{lines}  - {}\n", flow(item)))
                }
                _ => format!("{key}: {}\n", flow(value)),
            };
        }
        if yaml.is_empty() { "{}\n".to_owned() } else { yaml }
    }

    /// The JSON Schema of recipe files, for editors.
    pub fn schema() -> Value {
        schemars::schema_for!(Recipe).to_value()
    }
}

/// Drops the keys that are not set. A null among the user's attributes is a value.
fn prune(value: &mut Value) {
    let Some(keys) = value.as_object_mut() else { return };
    keys.retain(|key, value| {
        match (key.as_str(), &mut *value) {
            ("attrs", _) => {}
            // An output with no keys of its own is still an output.
            ("outputs", Value::Object(outputs)) => outputs.values_mut().for_each(prune),
            (_, value) => prune(value),
        }
        !value.is_null() && value.as_object().is_none_or(|keys| !keys.is_empty())
    });
}

/// YAML's flow style, which is JSON with fewer quotes. It spares the web page a YAML library.
fn flow(value: &Value) -> String {
    let join = |items: Vec<String>| items.join(", ");
    match value {
        Value::Object(keys) => {
            let entry = |(key, value): (&String, _)| {
                let key = flow(&key.as_str().into());
                // YAML looks no further than 1,024 characters for the colon, unless a key is marked as one.
                format!("{}{key}: {}", if key.len() > 1000 { "? " } else { "" }, flow(value))
            };
            format!("{{{}}}", join(keys.iter().map(entry).collect()))
        }
        Value::Array(items) => format!("[{}]", join(items.iter().map(flow).collect())),
        Value::String(text) if is_plain(text) => text.clone(),
        _ => value.to_string(),
    }
}

fn is_plain(text: &str) -> bool {
    let reserved = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        && !reserved.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn explain(error: &Error, text: &str) -> RecipeError {
    RecipeError(match error.without_snippet() {
        Error::SerdeUnknownField { field, expected, location } => {
            format!("line {}: unknown key `{field}`; {}", location.line(), suggest(field, expected.iter().copied()))
        }
        Error::SerdeUnknownVariant { variant, expected, location } => {
            let cure = suggest(variant, expected.iter().copied());
            format!("line {}: unknown value `{variant}`; {cure}", location.line())
        }
        other => match other.location().and_then(|at| text.lines().nth((at.line() as usize).checked_sub(1)?)) {
            Some(line) => format!("{other}: `{:.80}`", line.trim()),
            None => other.to_string(),
        },
    })
}
