//! A recipe as a command for a POSIX shell.

use super::{FLAGS, Recipe, Takes};

/// `word` as a shell reads it back unchanged.
///
/// ```
/// assert_eq!(zarrplan_core::recipe::shell_quote("it's *.nc"), r"'it'\''s *.nc'");
/// ```
pub fn shell_quote(word: &str) -> String {
    let safe = |letter: char| letter.is_ascii_alphanumeric() || "_-.,:/@+%=".contains(letter);
    if !word.is_empty() && word.chars().all(safe) && !word.starts_with('=') {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

impl Recipe {
    /// The `zarrplan convert` command that runs this recipe on `inputs`.
    pub fn to_command(&self, inputs: &[String], store: &str) -> String {
        let mut words = vec!["zarrplan".to_owned(), "convert".to_owned()];
        // A path that starts with a dash would be read as a flag.
        let path = |path: &str| if path.starts_with('-') { format!("./{path}") } else { path.to_owned() };
        words.extend(inputs.iter().map(String::as_str).chain([store]).map(path));
        words.extend(self.to_arguments());
        words.iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ")
    }

    /// The arguments, not quoted, that give `zarrplan convert` this recipe.
    pub fn to_arguments(&self) -> Vec<String> {
        let mut words = Vec::new();
        for flag in FLAGS.iter().filter(|flag| flag.group.is_for_convert()) {
            for value in flag.values(self) {
                match flag.takes {
                    Takes::Nothing if value == "true" => words.push(format!("--{}", flag.name)),
                    Takes::Nothing => words.push(format!("--{}={value}", flag.name)),
                    _ if value.starts_with('-') => words.push(format!("--{}={value}", flag.name)),
                    _ => words.extend([format!("--{}", flag.name), value]),
                }
            }
        }
        words
    }
}
