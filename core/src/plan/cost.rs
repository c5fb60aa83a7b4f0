//! What a read costs: the chunks that it touches, counted exactly, and the time that they take.
//!
//! Only `+`, `*`, `/` and rounding are used, which give the same bits on every platform.

use serde::Serialize;

use crate::recipe::StorageKind;

/// Decoded bytes per stored byte, assumed while planning so that a layout never depends on the data.
pub const ASSUMED_RATIO: f64 = 2.0;

/// The chunks that a read of `read` elements touches on an axis of `len`, averaged over every place it can start.
///
/// ```
/// // Reading 2 of 6 elements in chunks of 3 crosses the border from one start in five.
/// assert_eq!(zarrplan_core::plan::mean_touched(6, 3, 2), 1.2);
/// ```
pub fn mean_touched(len: u64, chunk: u64, read: u64) -> f64 {
    if read >= len {
        return len.div_ceil(chunk) as f64;
    }
    if read <= 1 {
        return read as f64;
    }
    // The sum of `index / chunk` over `0..end`.
    let sum = |end: u64| {
        let (full, rest) = (u128::from(end / chunk), u128::from(end % chunk));
        full * u128::from(chunk) * full.saturating_sub(1) / 2 + full * rest
    };
    let starts = len - read + 1;
    1.0 + (sum(len) - sum(read - 1) - sum(starts)) as f64 / starts as f64
}

/// How fast xarray reads from one kind of storage. Times are in seconds and rates in bytes a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Profile {
    /// The wait for a request's first byte.
    pub latency: f64,
    /// Requests in flight at once.
    pub concurrency: f64,
    /// The rate of one request.
    pub stream_rate: f64,
    /// The rate of all requests together.
    pub link_rate: f64,
    /// The reader's own time for a read, whatever its size.
    pub per_read: f64,
    /// The reader's own time for each chunk.
    pub per_chunk: f64,
    /// The reader's own time for each shard.
    pub per_shard: f64,
    /// Decoded bytes a second.
    pub decode_rate: f64,
    /// The most objects that a store should hold before its chunks are gathered into shards.
    pub most_objects: u64,
}

impl Profile {
    /// Fitted to xarray reading from the page cache by the `plan` benchmark, which gives one rate for fetching and
    /// decoding together. A fifth of that time is put down to fetching.
    const LOCAL: Self = Self {
        latency: 0.0,
        concurrency: 10.0,
        stream_rate: 5e9,
        link_rate: 5e9,
        per_read: 1.8e-3,
        per_chunk: 4.2e-4,
        per_shard: 1e-4,
        decode_rate: 2.6e9,
        most_objects: 100_000,
    };

    /// The profile of a kind of storage. The reader is the same in all.
    pub fn of(storage: StorageKind) -> Self {
        match storage {
            StorageKind::Local => Self::LOCAL,
            // Assumed: opening a file is a trip to a shared metadata server, and inodes are rationed.
            StorageKind::Hpc => {
                Self { latency: 0.01, stream_rate: 500e6, link_rate: 3e9, most_objects: 20_000, ..Self::LOCAL }
            }
            // Published for S3: 100 ms to the first byte, 85 MB/s a stream, and 13 Gbit/s in all.
            StorageKind::Cloud => Self { latency: 0.1, stream_rate: 85e6, link_rate: 1.625e9, ..Self::LOCAL },
        }
    }

    /// The time to fetch `requests` ranges of `stored` bytes each.
    pub fn fetch(&self, requests: f64, stored: f64) -> f64 {
        let waves = (requests / self.concurrency).ceil();
        (waves * (self.latency + stored / self.stream_rate)).max(self.latency + requests * stored / self.link_rate)
    }

    /// The time to fetch and parse the indexes of `shards` shards, which comes before their chunks are read.
    pub fn open_shards(&self, shards: f64, index_bytes: f64) -> f64 {
        self.fetch(shards, index_bytes) + shards * self.per_shard
    }

    /// The time to read `chunks` chunks of `decoded` bytes each, which compress by `ratio`.
    pub fn read(&self, chunks: f64, decoded: f64, ratio: f64) -> f64 {
        self.per_read + self.fetch(chunks, decoded / ratio) + chunks * (self.per_chunk + decoded / self.decode_rate)
    }
}
