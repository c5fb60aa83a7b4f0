//! Why inputs do not fit a store. Each message names the file, the store and the cure.

use std::io;

use crate::combine::CombineError;
use crate::cube::GatherError;
use crate::read::ReadError;

/// A refusal to write to a store. Pairs hold the store's value and then the input's.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message is its own description")]
pub enum GrowError {
    #[error(
        "{store} has no time dimension; name the one to write along with --append-dim ({dims}) or, if its time is a \
         scalar, convert it again with --concat-dim time"
    )]
    NoTime { store: String, dims: String },
    #[error("{store} has no dimension `{dim}`; {hint}")]
    NoDimension { store: String, dim: String, hint: String },
    #[error(
        "`{variable}` has {found} steps in {store} but `{dim}` has {expected}, as if another tool had stopped \
         half-way; write the store again"
    )]
    Uneven { store: String, variable: String, dim: String, expected: u64, found: u64 },
    #[error("{file} has no `{coordinate}`, so nothing tells where in {store} it belongs; check the inputs and --group")]
    Unplaced { file: String, store: String, coordinate: String },
    #[error(
        "{file} is on another grid than {store}: its `{dim}` is {}, not {}; regrid it{cure}",
        values[1], values[0]
    )]
    OtherGrid { file: String, store: String, dim: String, values: [String; 2], cure: String },
    #[error(
        "`{variable}` has the dimensions [{}] in {store} but [{}] in the inputs ({file}); make them agree, or leave \
         it out with --drop-variables {variable}",
        dims[0], dims[1]
    )]
    OtherDims { file: String, store: String, variable: String, dims: [String; 2] },
    #[error(
        "{file} holds `{dim}` = {step}, which is earlier than the end of {store} and has no place in it; to make room, \
         run `zarrplan create-template` for the whole span and then `zarrplan write-region` with the store and the \
         late files as inputs"
    )]
    Late { file: String, store: String, dim: String, step: String },
    #[error("{file} holds `{dim}` = {step}, which is not a step of {store}; {cure}")]
    NoPlace { file: String, store: String, dim: String, step: String, cure: &'static str },
    #[error(
        "{file}: `{variable}` holds {instant}, which {store} cannot hold exactly as {form}; write a new store from \
         both with `zarrplan convert {store} NEW_FILES... -o NEW_STORE`"
    )]
    Inexact { file: String, store: String, variable: String, instant: String, form: String },
    #[error(
        "`{variable}` is {} in {file}, and would lose precision as {store} has it ({}); convert the archive again \
         with this file in it, and with --unpack so that the store takes any packing; or accept the loss with --round",
        forms[1], forms[0]
    )]
    Coarser { file: String, store: String, variable: String, forms: [String; 2] },
    #[error(
        "no input holds all the new steps of `{variable}`, and in {store} it has no fill value to mark them as \
         missing; add the files that hold it"
    )]
    NoFill { store: String, variable: String },
    #[error("{store} has none of the inputs' variables (`{variables}`); check the path and --group")]
    NothingShared { store: String, variables: String },
    #[error("{0}")]
    Template(String),
    #[error(transparent)]
    Combine(#[from] CombineError),
    #[error(transparent)]
    Gather(#[from] GatherError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Store(#[from] io::Error),
}
