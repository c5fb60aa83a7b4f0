//! Why a recipe cannot be planned.

use crate::recipe::{Quantity, RecipeError};
use crate::size::ByteSize;

/// A recipe that does not fit the arrays, or contradicts itself.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum PlanError {
    #[error(transparent)]
    Recipe(#[from] RecipeError),
    #[error("--{flag} names `{dim}`, which is not a dimension; {cure}")]
    UnknownDimension { flag: &'static str, dim: String, cure: String },
    #[error(
        "a read spans {span} of `{dim}`, but no coordinate gives that axis a regular step; count elements instead, \
         or give the step in --dims, as in time:8760@1h,lat:721@0.25deg"
    )]
    NoStep { dim: String, span: Quantity },
    #[error("a read spans {span} of `{dim}`, whose steps are {step}; use that kind of unit, or count elements")]
    WrongUnit { dim: String, span: Quantity, step: String },
    #[error("`{variable}` would hold more than 16 EiB, which is past what can be counted; check its dimensions")]
    TooLarge { variable: String },
    #[error(
        "a chunk of `{variable}` would hold {size}, but blosc cannot compress more than 2 GiB; choose smaller \
         chunks, or --compression zstd"
    )]
    OverBloscLimit { variable: String, size: ByteSize },
    #[error("Zarr format 2 has no shards; leave out --shards, or use --zarr-format 3")]
    ShardsInV2,
    #[error("a shard of {shard} along `{dim}` is not a whole number of chunks of {chunk}; try --shards {dim}:{better}")]
    ShardNotMultiple { dim: String, shard: u64, chunk: u64, better: u64 },
    #[error("--chunk-domain keeps `{dim}` whole, but --chunking or --shards cuts it; leave one out")]
    CutsDomain { dim: String },
    #[error("{0} cannot be used with {1}; leave one out")]
    Conflict(&'static str, &'static str),
    /// A key that only a training store has a use for.
    #[error("only a training store has statistics; add --access-pattern training, or leave out --stats-until")]
    NotForTraining,
}
