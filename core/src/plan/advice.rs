//! What is wrong with a layout, whoever chose it. Each piece gives the number and a better value.

use serde::Serialize;

use super::cost::Profile;
use super::{Array, LARGEST_CHUNK, SMALLEST_CHUNK, families, objects};
use crate::grid::{self, Layout};
use crate::recipe::StorageKind;
use crate::size::{ByteSize, grouped};
use crate::zarr::Codec;

/// An axis cut into this many chunks, each shorter than [`TINY`], is slow to read along.
const MANY_ALONG_AXIS: u64 = 1000;
const TINY: u64 = 10;
/// Up to this many chunks, the padding of the last one is a share worth saving.
const FEW_ALONG_AXIS: u64 = 20;

/// The kinds of advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AdviceKind {
    /// Chunks are under 1 MiB.
    SmallChunks,
    /// Chunks are over 100 MiB.
    LargeChunks,
    /// Chunks are over what blosc can compress. This alone is an error.
    OverBloscLimit,
    /// A chunk is longer than its axis.
    LongerThanAxis,
    /// A long axis is cut very finely.
    TinyAlongAxis,
    /// The last chunk along an axis is mostly padding.
    EmptyEdge,
    /// A coordinate is in many chunks.
    SplitCoordinate,
    /// The store has very many objects.
    ManyObjects,
}

/// One remark on a layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Advice {
    /// What it is about.
    pub kind: AdviceKind,
    /// The dimension that it is about, if it is about one.
    pub dim: Option<String>,
    /// The remark and its cure.
    pub message: String,
}

/// Advice on a whole store: a layout for each array. Each message names its variables, and like ones share it.
pub fn advise_store(arrays: &[Array], layouts: &[Layout], storage: StorageKind) -> Vec<Advice> {
    let mut all = Vec::new();
    for family in families(arrays) {
        let mut by_layout = indexmap::IndexMap::<_, Vec<usize>>::new();
        family.into_iter().for_each(|at| by_layout.entry(&layouts[at].chunks).or_default().push(at));
        for like in by_layout.values() {
            let advice = advise(&arrays[like[0]], &layouts[like[0]]).into_iter();
            all.extend(advice.map(|it| Advice { message: about(arrays, like, &it.message), ..it }));
        }
    }
    let count = arrays.iter().zip(layouts).map(|(array, layout)| objects(&array.shape(), layout));
    all.extend(on_object_count(count.fold(0, u64::saturating_add), storage));
    all
}

/// `message`, headed by the names of the arrays at `like`.
pub(super) fn about(arrays: &[Array], like: &[usize], message: &str) -> String {
    let more = if like.len() > 1 { format!(" and {} more", like.len() - 1) } else { String::new() };
    format!("`{}`{more}: {message}", arrays[like[0]].name)
}

pub(super) fn on_object_count(objects: u64, storage: StorageKind) -> Option<Advice> {
    let most = Profile::of(storage).most_objects;
    let (count, limit) = (grouped(objects), grouped(most));
    let message = format!(
        "the store has {count} objects, which are slow to copy and can use up a cluster's inode quota; shards \
         (--shards auto, Zarr 3) or larger chunks bring that nearer {limit}"
    );
    (objects > most).then_some(Advice { kind: AdviceKind::ManyObjects, dim: None, message })
}

/// Advice on one array's layout.
pub fn advise(array: &Array, layout: &Layout) -> Vec<Advice> {
    let (shape, chunks) = (array.shape(), &layout.chunks);
    let count = grid::volume(&grid::chunk_counts(&shape, chunks));
    let (size, total) = (ByteSize(array.bytes_in(chunks)), array.bytes_in(&shape));
    let mut advice = Vec::new();
    let mut say = |kind, dim: Option<&String>, message| advice.push(Advice { kind, dim: dim.cloned(), message });
    if array.is_coordinate && total <= LARGEST_CHUNK {
        if count > TINY && size.0 < SMALLEST_CHUNK {
            let (count, total) = (grouped(count), ByteSize(total));
            let message =
                format!("this coordinate is in {count} chunks, and readers load it whole; keep its {total} in one");
            say(AdviceKind::SplitCoordinate, None, message);
        }
        return advice;
    }

    let resized = || {
        let better = resize(array, chunks);
        format!("{} gives {}", chunking(array, &better), ByteSize(array.bytes_in(&better)))
    };
    if size.0 > Codec::BLOSC_LIMIT {
        say(AdviceKind::OverBloscLimit, None, format!("a chunk holds {size}, more than blosc's 2 GiB; {}", resized()));
    } else if size.0 > LARGEST_CHUNK {
        let message =
            format!("a chunk holds {size}, and over 100 MiB a few of them fill a reader's memory; {}", resized());
        say(AdviceKind::LargeChunks, None, message);
    } else if size.0 < SMALLEST_CHUNK && count > 1 && (total >= 2 * SMALLEST_CHUNK || count >= MANY_ALONG_AXIS) {
        let message =
            format!("a chunk holds {size}, and under 1 MiB handling it costs more than reading it; {}", resized());
        say(AdviceKind::SmallChunks, None, message);
    }

    // How an array that fits in one small chunk is cut matters to nobody.
    for (axis, &chunk) in array.axes.iter().zip(chunks).filter(|_| total.max(size.0) >= SMALLEST_CHUNK && count > 0) {
        let (dim, len, along) = (&axis.name, axis.len, axis.len.div_ceil(chunk));
        let last = len - (along - 1) * chunk;
        if chunk > len {
            let message = format!("chunks of {chunk} are longer than `{dim}`; unless it will grow, use {dim}:{len}");
            say(AdviceKind::LongerThanAxis, Some(dim), message);
        } else if chunk < TINY && along >= MANY_ALONG_AXIS {
            let (along, better) = (grouped(along), len.div_ceil(100));
            let message =
                format!("a read along `{dim}` touches {along} chunks of {chunk}; {dim}:{better} makes it 100 at most");
            say(AdviceKind::TinyAlongAxis, Some(dim), message);
        } else if last <= chunk / 4 && along <= FEW_ALONG_AXIS {
            let better = len.div_ceil(along - 1);
            let message =
                format!("the last chunk along `{dim}` holds {last} of its {chunk}; {dim}:{better} splits it evenly");
            say(AdviceKind::EmptyEdge, Some(dim), message);
        }
    }
    advice
}

/// `chunks` as the value of `--chunking`.
pub fn chunking(array: &Array, chunks: &[u64]) -> String {
    array.axes.iter().zip(chunks).map(|(axis, len)| format!("{}:{len}", axis.name)).collect::<Vec<_>>().join(",")
}

/// A like shape within the size limits. Axes of one element per chunk stay so for as long as they can.
fn resize(array: &Array, chunks: &[u64]) -> Vec<u64> {
    let shape = array.shape();
    let even = |at: usize, wanted: u64| shape[at].div_ceil(shape[at].div_ceil(wanted.max(1)).max(1)).max(1);
    let mut chunks: Vec<u64> = chunks.iter().zip(&shape).map(|(chunk, len)| *chunk.min(len).max(&1)).collect();
    while array.bytes_in(&chunks) > LARGEST_CHUNK {
        let Some(at) = (0..chunks.len()).max_by_key(|&at| chunks[at]) else { break };
        chunks[at] = even(at, chunks[at].div_ceil(2));
    }
    while array.bytes_in(&chunks) < SMALLEST_CHUNK {
        let cut = (0..chunks.len()).filter(|&at| chunks[at] < shape[at]);
        let Some(at) = cut.min_by_key(|&at| (chunks[at] == 1, chunks[at])) else { break };
        chunks[at] = even(at, chunks[at].saturating_mul(2)).max(chunks[at] + 1);
    }
    chunks
}
