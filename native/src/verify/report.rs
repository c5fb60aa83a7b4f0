//! What a verification found.

use std::fmt;

use serde::Serialize;

/// Keys named in the text; the JSON has more.
const KEYS_SHOWN: usize = 3;
const KEYS_KEPT: usize = 1000;

/// The outcome for a whole store.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Whether all that was compared agrees.
    pub ok: bool,
    /// Whether only a sample of the values was compared.
    pub sampled: bool,
    /// The store.
    pub store: String,
    /// Each variable of the inputs.
    pub variables: Vec<VariableReport>,
    /// What was not checked, or not by independent code.
    pub notes: Vec<String>,
}

/// The outcome for one variable.
#[derive(Debug, Default, Serialize)]
pub struct VariableReport {
    /// Its path.
    pub name: String,
    /// Values compared.
    pub compared: u64,
    /// Those that differ by more than the store promises.
    pub differing: u64,
    /// The first of them in C order.
    pub first_difference: Option<Difference>,
    /// Objects that are absent where the inputs have data.
    pub missing: Objects,
    /// Objects that do not decode.
    pub corrupt: Objects,
    /// Faults in its metadata.
    pub faults: Vec<String>,
    /// Set if the store is lossy.
    pub loss: Option<Loss>,
}

/// One value that differs.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// Its place in the store.
    pub index: Vec<u64>,
    /// The names of the axes.
    pub dims: Vec<String>,
    /// The object that holds it.
    pub key: String,
    /// The input that it should come from, if any.
    pub file: Option<String>,
    /// What the input has.
    pub expected: String,
    /// What the store has.
    pub found: String,
}

/// Some of a store's objects.
#[derive(Debug, Default, Serialize)]
pub struct Objects {
    /// How many.
    pub count: usize,
    /// The first thousand, each with its cause if it has one.
    pub keys: Vec<String>,
}

impl FromIterator<String> for Objects {
    fn from_iter<I: IntoIterator<Item = String>>(keys: I) -> Self {
        let mut all = keys.into_iter();
        let keys: Vec<String> = all.by_ref().take(KEYS_KEPT).collect();
        Self { count: keys.len() + all.count(), keys }
    }
}

/// The error of a lossy variable.
#[derive(Debug, Serialize)]
pub struct Loss {
    /// The largest that was found.
    pub largest_error: f64,
    /// The largest that the store's attributes allow.
    pub bound: f64,
    /// Whether the two are shares of the value.
    pub relative: bool,
}

impl VariableReport {
    /// Whether nothing is wrong.
    pub fn is_ok(&self) -> bool {
        self.differing == 0 && self.missing.count + self.corrupt.count == 0 && self.faults.is_empty()
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { index, dims, key, file, expected, found } = self;
        write!(f, "at {index:?} ({}) in {key}: the store has {found}, and ", dims.join(", "))?;
        match file {
            Some(file) => write!(f, "{file} has {expected}"),
            None => write!(f, "no input has a value there"),
        }
    }
}

impl fmt::Display for VariableReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        for fault in &self.faults {
            writeln!(f, "{name}: {fault}")?;
        }
        for (objects, noun) in [(&self.missing, "missing chunk"), (&self.corrupt, "corrupt chunk")] {
            if objects.count > 0 {
                let more = if objects.count > KEYS_SHOWN { ", ..." } else { "" };
                let keys = objects.keys[..objects.count.min(KEYS_SHOWN)].join(", ");
                writeln!(f, "{name}: {}: {keys}{more}", counted(objects.count as u64, noun))?;
            }
        }
        if let Some(first) = &self.first_difference {
            writeln!(f, "{name}: {} wrong, first {first}", counted(self.differing, "value"))?;
        }
        if let Some(Loss { largest_error, bound, relative }) = &self.loss {
            let kind = if *relative { "relative error" } else { "error" };
            writeln!(f, "{name}: lossy; the largest {kind} is {largest_error:.3e}, and the bound is {bound:.3e}")?;
        }
        Ok(())
    }
}

impl Report {
    /// The outcome in a line.
    pub fn summary(&self) -> String {
        let all = counted(self.variables.len() as u64, "variable");
        if !self.ok {
            let bad = self.variables.iter().filter(|variable| !variable.is_ok()).count();
            return format!("{} differs from its inputs in {bad} of {all}", self.store);
        }
        let values = counted(self.variables.iter().map(|variable| variable.compared).sum(), "value");
        format!(
            "{} matches its inputs: {}{values} in {all}",
            self.store,
            if self.sampled { "a sample of " } else { "" }
        )
    }
}
