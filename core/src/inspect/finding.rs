//! One thing that an inspection found.

use serde::Serialize;

/// Something that the user should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What it is about.
    pub kind: Kind,
    /// How much it matters.
    pub severity: Severity,
    /// The variable that it concerns, if it concerns one.
    pub variable: Option<String>,
    /// One sentence that stands alone.
    pub message: String,
    /// The cases behind it: each value that inputs have, the commonest first, or each gap.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Variant>,
}

impl Finding {
    /// A finding of the usual severity for its kind.
    pub fn new(kind: Kind, variable: Option<&str>, message: String) -> Self {
        Self { kind, severity: kind.severity(), variable: variable.map(str::to_owned), message, variants: Vec::new() }
    }
}

/// One case of a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Variant {
    /// What these inputs have in common.
    pub value: String,
    /// Their names.
    pub inputs: Vec<String>,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// `convert` refuses the inputs as they are, or their readers would go wrong.
    Fault,
    /// `convert` copes, but other tools may go wrong, or data is missing.
    Warning,
    /// Worth knowing.
    Note,
}

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// An input cannot be read at all.
    Unreadable,
    /// Zarr cannot hold a variable, or it cannot be decoded.
    Unsupported,
    /// A variable's dimensions differ in name or order.
    Dimensions,
    /// A variable's units differ.
    Units,
    /// A time variable's calendar differs.
    Calendar,
    /// A coordinate or the length of a dimension differs.
    Grid,
    /// A step is in more than one input.
    Overlap,
    /// Any other reason why the inputs do not join.
    Join,
    /// Steps are missing.
    Gap,
    /// A variable's type differs.
    Type,
    /// A variable's scale or offset differs.
    Packing,
    /// A variable's fill or missing values differ.
    Fill,
    /// A time variable's epoch or unit differs.
    Epoch,
    /// A variable's chunk shape differs.
    Chunks,
    /// A variable's filters or byte order differ.
    Filters,
    /// The inputs do not all hold the same variables.
    Variables,
    /// What a conversion would change or leave out.
    Conversion,
    /// The planner's advice on the chunks.
    Layout,
    /// Something about a manifest, or a chunk that does not decode.
    #[serde(untagged)]
    Manifest(crate::manifest::Kind),
}

impl Kind {
    fn severity(self) -> Severity {
        use Kind::*;
        match self {
            Manifest(kind) if kind.is_fault() => Severity::Fault,
            Manifest(_) => Severity::Warning,
            Unreadable | Unsupported | Dimensions | Units | Calendar | Grid | Overlap | Join => Severity::Fault,
            Gap | Type | Packing | Fill | Epoch => Severity::Warning,
            Chunks | Filters | Variables | Conversion | Layout => Severity::Note,
        }
    }
}
