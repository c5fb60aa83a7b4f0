//! The sink that makes a store's objects: chunks as they come, and shards streamed in C order.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use zarrplan_core::dataset::{DataType, Values, join_path};
use zarrplan_core::grid;
use zarrplan_core::zarr::parse::ChunkKeys;
use zarrplan_core::zarr::{Codec, metadata};

use crate::encode::Encoder;
use crate::engine::{Chunk, Sink};
use crate::storage::{ObjectWriter, Store};
use crate::threads::lock;

/// Where and how one target's objects are stored.
pub struct Destination {
    /// The store.
    pub store: Store,
    /// The array's folder in it.
    pub prefix: String,
    /// How its objects are named.
    pub keys: ChunkKeys,
    /// The type of its elements.
    pub dtype: DataType,
    /// For strings, the list that elements are positions in.
    pub values: Option<Arc<Values>>,
    /// How its chunks are compressed.
    pub codec: Codec,
    /// Whether readers may be looking, so that each object must appear whole.
    pub atomic: bool,
}

/// An object that is completely written: its job, its target and its C-order number.
pub type Written = (usize, usize, u64);

/// Writes each job's targets to their destinations.
pub struct Objects {
    /// By job, then by target.
    destinations: Vec<Vec<Destination>>,
    shards: Mutex<HashMap<Written, Arc<Mutex<Shard>>>>,
    written: Mutex<Vec<Written>>,
    /// How many objects are complete.
    pub count: AtomicU64,
    /// Their stored bytes.
    pub stored_bytes: AtomicU64,
}

/// A shard being written.
struct Shard {
    writer: Option<Box<dyn ObjectWriter>>,
    /// The numbers of the chunks still to write, the next one last.
    turns: Vec<u64>,
    /// Chunks that came before their turn.
    early: BTreeMap<u64, Vec<u8>>,
    /// An offset and a length for every chunk; all ones for those outside the array.
    index: Vec<[u64; 2]>,
    end: u64,
}

impl Objects {
    /// A sink for these destinations, by job and then by target.
    pub fn new(destinations: Vec<Vec<Destination>>) -> Self {
        let (shards, written, count, stored_bytes) = Default::default();
        Self { destinations, shards, written, count, stored_bytes }
    }

    /// The objects completed since the last call.
    pub fn take_written(&self) -> Vec<Written> {
        std::mem::take(&mut lock(&self.written))
    }

    fn complete(&self, object: Written, bytes: u64) {
        lock(&self.written).push(object);
        self.count.fetch_add(1, Ordering::Relaxed);
        self.stored_bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}

impl Sink for Objects {
    fn encode(&self, chunk: &Chunk<'_>, data: &[u8], encoder: &mut Encoder, out: &mut Vec<u8>) -> Result<()> {
        let Destination { dtype, values, codec, .. } = &self.destinations[chunk.job][chunk.target];
        match values.as_deref() {
            Some(Values::Text(strings)) => {
                encoder.encode(*codec, 1, &metadata::encode_strings(strings.lookup(data)), out)
            }
            _ => encoder.encode(*codec, dtype.size(), data, out),
        }
    }

    fn store(&self, chunk: &Chunk<'_>, encoded: &mut Vec<u8>) -> Result<()> {
        let Destination { store, prefix, keys, atomic, .. } = &self.destinations[chunk.job][chunk.target];
        let (object, inner) = chunk.lane.object_of(&chunk.index);
        let (id, key) = (
            (chunk.job, chunk.target, grid::ravel(&object, &chunk.lane.objects)),
            join_path(prefix, &keys.key(&object)),
        );
        if chunk.lane.layout.shards.is_none() {
            let bytes = encoded.len() as u64;
            store.put_lent(&key, encoded, *atomic)?;
            self.complete(id, bytes);
            return Ok(());
        }
        let new = || {
            let inside = grid::indices(&chunk.lane.chunks_of(&object).unwrap_or_default());
            let mut turns: Vec<u64> = inside.map(|index| chunk.lane.object_of(&index).1).collect();
            turns.reverse();
            let index = vec![[u64::MAX; 2]; grid::volume(&chunk.lane.per_object) as usize];
            Arc::new(Mutex::new(Shard { writer: None, turns, early: BTreeMap::new(), index, end: 0 }))
        };
        let shard = Arc::clone(lock(&self.shards).entry(id).or_insert_with(new));
        let shard = &mut *lock(&shard);
        if shard.turns.last() != Some(&inner) {
            shard.early.insert(inner, encoded.to_vec());
            return Ok(());
        }
        let mut writer = shard.writer.take().map_or_else(|| store.writer(&key, *atomic), Ok)?;
        shard.append(&mut writer, encoded)?;
        while let Some(early) = shard.turns.last().and_then(|turn| shard.early.remove(turn)) {
            shard.append(&mut writer, &early)?;
        }
        if !shard.turns.is_empty() {
            shard.writer = Some(writer);
            return Ok(());
        }
        let mut index: Vec<u8> = shard.index.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect();
        index.extend(crc32c::crc32c(&index).to_le_bytes());
        writer.write_all(&index)?;
        writer.finish()?;
        lock(&self.shards).remove(&id);
        self.complete(id, shard.end + index.len() as u64);
        Ok(())
    }
}

impl Shard {
    fn append(&mut self, writer: &mut dyn Write, encoded: &[u8]) -> Result<()> {
        writer.write_all(encoded)?;
        if let Some(turn) = self.turns.pop() {
            self.index[turn as usize] = [self.end, encoded.len() as u64];
        }
        self.end += encoded.len() as u64;
        Ok(())
    }
}
