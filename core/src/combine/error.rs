//! Why inputs cannot be joined. Each message names the files, both values and the cure.

use crate::cube::GatherError;
use crate::read::ReadError;

/// A refusal to join inputs. Pairs hold what two files say, in the order of `files`.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message is its own description")]
pub enum CombineError {
    #[error("there are no inputs")]
    NoInputs,
    #[error("{flag}: no input has a {kind} called `{name}`; {hint}")]
    UnknownName { flag: &'static str, kind: &'static str, name: String, hint: String },
    #[error(
        "`{variable}` has other {what} in {} ({}) than in {} ({}); make them agree, convert these files \
         separately, or leave it out with --drop-variables {variable}",
        files[1], values[1], files[0], values[0]
    )]
    Mismatch { variable: String, what: &'static str, files: [String; 2], values: [String; 2] },
    #[error(
        "the dimension `{dim}` of `{variable}` has length {} in {} but {} in {}, and no coordinate places them; \
         to join along it in argument order, pass --concat-dim {dim}",
        lengths[0], files[0], lengths[1], files[1]
    )]
    Length { dim: String, variable: String, files: [String; 2], lengths: [u64; 2] },
    #[error(
        "{} is on another grid than {}: its coordinate `{dim}` is {}, not {}; regrid it, or pass \
         --concat-dim {dim} to join along `{dim}` too, or --identical-dims {dim} to take the first file's",
        files[1], files[0], values[1], values[0]
    )]
    OtherGrid { dim: String, files: [String; 2], values: [String; 2] },
    #[error(
        "the coordinate `{dim}` is flipped or reordered in {} ({}) against {} ({}); put it in the same order in \
         every file (`ncpdq -a -{dim}` reverses it), or convert them separately",
        files[1], values[1], files[0], values[0]
    )]
    Flipped { dim: String, files: [String; 2], values: [String; 2] },
    #[error(
        "{file}: step {index} of `{variable}` {problem}, so it has no place among the other files' steps; \
         mend the file or leave it out"
    )]
    BadStep { file: String, variable: String, index: usize, problem: String },
    #[error(
        "{} and {} both hold {step}; remove one, or choose which to keep with --on-overlap first or --on-overlap last",
        files[0], files[1]
    )]
    Repeated { files: [String; 2], step: String },
    #[error(
        "{} and {} hold the same variables and no coordinate tells them apart; to join them in argument order, \
         pass --concat-dim with one of their dimensions{dims} or a new name",
        files[0], files[1]
    )]
    Indistinct { files: [String; 2], dims: String },
    #[error(
        "`{variable}` has different values in {} and {} at the same coordinates; take the first file's with \
         --identical-dims {variable}, or leave it out with --drop-variables {variable}",
        files[0], files[1]
    )]
    Conflict { variable: String, files: [String; 2] },
    #[error(
        "{} has the coordinate `{dim}` but {} does not, so it cannot be placed; add it there, or drop it from all \
         with --drop-variables {dim} and join in argument order with --concat-dim {dim}",
        files[0], files[1]
    )]
    NoCoordinate { dim: String, files: [String; 2] },
    #[error(
        "{file} is out of order along several dimensions at once, and falls into too many pieces; \
         sort its coordinates (xarray's sortby), or convert it separately"
    )]
    Scattered { file: String },
    #[error(
        "joined, `{variable}` would hold {count} strings, too many to keep in memory; take the first file's with \
         --identical-dims {variable}, or leave it out with --drop-variables {variable}"
    )]
    TooManyStrings { variable: String, count: u64 },
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Gather(#[from] GatherError),
}
