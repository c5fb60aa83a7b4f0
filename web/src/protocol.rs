//! What the page and its workers say to each other.
//!
//! A request is `[id, JSON, blobs, paths]`, and a reply is `[id, kind, body]`.

use serde::{Deserialize, Serialize};
use zarrplan_core::explore::{Machine, MapView, Overview, Reference};
use zarrplan_core::grid::Layout;
use zarrplan_core::plan::Array;

/// Rows of a long table that are in view at once.
pub const PAGE_ROWS: u64 = 16;

/// The kinds of reply.
pub mod reply {
    /// The body is the answer: JSON, or a blob.
    pub const DONE: &str = "done";
    /// The body is a message for the user.
    pub const FAILED: &str = "failed";
    /// The body is a [`Progress`](super::Progress), and more replies follow.
    pub const PROGRESS: &str = "progress";
}

/// The names and values of flags.
pub type Flags = Vec<(String, String)>;

/// What a worker is asked. Variables and groups go by their positions in the [`Overview`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Reads the files that come with it as a manifest, or makes one of them: [`Opened`].
    Open,
    /// Reads the manifest at a URL: [`Opened`].
    Fetch(String),
    /// What is wrong with the manifest: a list of [`Finding`].
    Findings,
    /// A variable's attributes, as pairs of texts.
    VariableAttributes(usize),
    /// A group's attributes, as pairs of texts.
    GroupAttributes(usize),
    /// A variable's `ChunkMap`.
    Map(usize, MapView),
    /// A variable's `Histogram`.
    Histogram(usize),
    /// A list of `FileLayout`, from this file on.
    Files(u64),
    /// The references that match, from number `first` on: [`Rows`].
    Rows { search: String, first: u64 },
    /// The [`Reference`] of a key, which may leave out the variable. With no key, that of the variable's first chunk.
    Locate { variable: usize, key: String },
    /// The [`Reference`] of a chunk, by its number.
    Chunk { variable: usize, number: u64 },
    /// The manifest as a blob of JSON, with this text before each file's name.
    Download(String),

    /// Reads the headers of the files that come with it: the list of their names.
    Scan,
    /// Joins the scanned files: [`Joined`].
    Join(Flags),
    /// The `Needs` of writing the joined files in these layouts.
    CubeNeeds(Vec<Layout>, Machine),
    /// The `Needs` of writing an array that is only described. For the scheduler.
    ArrayNeeds(Array, Layout, Machine),
    /// An array's `Frontier`, if it has one, with this layout as the chosen one. For the scheduler.
    Frontier(Array, Layout, Flags),
}

/// How far a request has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub doing: String,
    /// From 0 to 1, where the end is known.
    pub share: Option<f64>,
}

/// A manifest that was read or made.
#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub overview: Overview,
    /// Whether it was made from data files.
    pub made: bool,
}

/// Something that the user should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub tone: Tone,
    pub message: String,
}

impl Finding {
    pub fn new(tone: Tone, message: impl ToString) -> Self {
        Self { tone, message: message.to_string() }
    }
}

/// How much a message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tone {
    Good,
    Note,
    Warning,
    Error,
}

/// A screenful of references.
#[derive(Serialize, Deserialize)]
pub struct Rows {
    /// How many match.
    pub total: u64,
    pub rows: Vec<Reference>,
}

/// What a set of files makes.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Joined {
    /// The arrays of the cube, or those of the first file if there is no cube.
    pub arrays: Vec<Array>,
    /// Whether the files could be joined.
    pub is_cube: bool,
    /// The dimensions along which they were.
    pub along: Vec<String>,
    /// How they disagree.
    pub findings: Vec<Finding>,
}
