//! The moments of every step and channel, kept in the store so that changing a step costs a page, not the archive.

use std::ops::Range;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;
use zarrplan_core::dataset::Values;
use zarrplan_core::grid;
use zarrplan_core::training::{self, Moments, STATISTICS};
use zarrplan_core::zarr::Codec;

use super::Record;
use crate::encode::Encoder;
use crate::storage::Store;

/// Readers never list an array's folder, so nothing in it disturbs them.
pub const FOLDER: &str = "data/.zarrplan/statistics";
/// The steps in a page.
pub const PAGE_STEPS: u64 = 256;
const TOTALS: &str = "totals";

/// The moments of some consecutive steps, by step and then by channel.
pub struct Page {
    /// Those steps.
    pub steps: Range<u64>,
    moments: Vec<Moments>,
    channels: u64,
    /// The values in one channel at one step.
    area: u64,
}

impl Page {
    /// Takes in sorted records of its steps. Returns the steps at which they cover only part of a channel.
    pub fn enter(&mut self, records: &[Record]) -> Vec<u64> {
        let mut partial = Vec::new();
        let is_own = |it: &&[Record]| self.steps.contains(&it[0].place[0]) && it[0].place[1] < self.channels;
        for tiles in records.chunk_by(|a, b| a.place[..2] == b.place[..2]).filter(is_own) {
            let [step, channel, _] = tiles[0].place;
            let moments = tiles.iter().map(|it| it.moments).fold(Moments::default(), Moments::and);
            self.moments[((step - self.steps.start) * self.channels + channel) as usize] = moments;
            partial.extend((moments.seen != self.area).then_some(step));
        }
        partial
    }

    /// Whether every channel has been measured at `step`.
    pub fn has(&self, step: u64) -> bool {
        let channels = &self.moments[((step - self.steps.start) * self.channels) as usize..][..self.channels as usize];
        channels.iter().all(|it| it.seen == self.area)
    }
}

/// A total for each page and channel of the `data` in a store.
pub struct Ledger<'a> {
    store: &'a Store,
    shape: &'a [u64],
    totals: Vec<Moments>,
    /// How many steps the stored totals were made for.
    pub recorded: u64,
}

impl<'a> Ledger<'a> {
    /// One that knows nothing of an array of this shape.
    pub fn new(store: &'a Store, shape: &'a [u64]) -> Self {
        let totals = vec![Moments::default(); (shape[0].div_ceil(PAGE_STEPS) * shape[1]) as usize];
        Self { store, shape, totals, recorded: 0 }
    }

    /// The one in `store`, or a new one if that is absent or damaged.
    pub fn read(store: &'a Store, shape: &'a [u64]) -> Result<Self> {
        let mut ledger = Self::new(store, shape);
        if let Some((recorded, totals)) = ledger.get(TOTALS)? {
            ledger.totals.iter_mut().zip(totals).for_each(|(own, stored)| *own = stored);
            ledger.recorded = recorded;
        }
        Ok(ledger)
    }

    /// A file is a count of steps, moments, and a checksum of both and of the shape of a step.
    fn get(&self, name: &str) -> Result<Option<(u64, Vec<Moments>)>> {
        let parse = |bytes: Vec<u8>| {
            let (body, _) = bytes.split_last_chunk().filter(|(body, sum)| self.checksum(body) == **sum)?;
            let (steps, moments) = body.split_first_chunk()?;
            Some((u64::from_le_bytes(*steps), moments.as_chunks().0.iter().map(Moments::from_bytes).collect()))
        };
        Ok(self.store.get(&format!("{FOLDER}/{name}"))?.and_then(parse))
    }

    fn put(&self, name: &str, moments: &[Moments], steps: u64) -> Result<()> {
        let mut bytes = steps.to_le_bytes().to_vec();
        moments.iter().for_each(|it| bytes.extend(it.to_bytes()));
        bytes.extend(self.checksum(&bytes));
        Ok(self.store.replace(&format!("{FOLDER}/{name}"), &bytes)?)
    }

    fn checksum(&self, body: &[u8]) -> [u8; 8] {
        self.shape[1..].iter().fold(xxh3_64(body), |sum, len| sum.rotate_left(17) ^ len).to_le_bytes()
    }

    /// How many pages there are.
    pub fn pages(&self) -> u64 {
        self.shape[0].div_ceil(PAGE_STEPS)
    }

    /// Page `number`, with nothing measured.
    pub fn blank_page(&self, number: u64) -> Page {
        let (steps, channels) = (number * PAGE_STEPS..self.shape[0].min((number + 1) * PAGE_STEPS), self.shape[1]);
        let moments = vec![Moments::default(); ((steps.end - steps.start) * channels) as usize];
        Page { steps, moments, channels, area: grid::volume(&self.shape[2..]) }
    }

    /// Page `number` as it is stored, and whether it should have been there and was not.
    pub fn stored_page(&self, number: u64) -> Result<(Page, bool)> {
        let (mut page, stored) = (self.blank_page(number), self.get(&number.to_string())?);
        let totals = &self.totals[(number * page.channels) as usize..][..page.channels as usize];
        let is_lost = stored.is_none() && totals.iter().any(|it| it.count > 0);
        // Steps past those recorded may be left from an array that was once longer.
        let known = (self.recorded.saturating_sub(page.steps.start) * page.channels) as usize;
        let stored = stored.into_iter().flat_map(|(_, moments)| moments).take(known);
        page.moments.iter_mut().zip(stored).for_each(|(own, stored)| *own = stored);
        Ok((page, is_lost))
    }

    /// Makes a page's total that of its `counted` steps, or of all. A step that was never written holds NaN.
    pub fn add_up(&mut self, page: &Page, counted: Option<&[bool]>) {
        let channels = page.channels as usize;
        let totals = &mut self.totals[(page.steps.start / PAGE_STEPS) as usize * channels..][..channels];
        totals.fill(Moments::default());
        for (at, step) in page.moments.chunks(channels.max(1)).enumerate() {
            if counted.is_none_or(|counted| counted[at]) {
                totals.iter_mut().zip(step).for_each(|(total, own)| *total = total.and(own.padded(page.area)));
            }
        }
    }

    /// Stores a page, unless nothing in it has been measured.
    pub fn save_page(&self, page: &Page) -> Result<()> {
        if page.moments.iter().all(|it| it.seen == 0) {
            return Ok(());
        }
        self.put(&(page.steps.start / PAGE_STEPS).to_string(), &page.moments, page.steps.end - page.steps.start)
    }

    /// The values of the [`STATISTICS`].
    pub fn statistics(&self) -> [Values; 5] {
        let mut channels = vec![Moments::default(); self.shape[1] as usize];
        for page in self.totals.chunks(channels.len().max(1)) {
            channels.iter_mut().zip(page).for_each(|(total, own)| *total = total.and(*own));
        }
        training::statistics(&channels)
    }

    /// Stores the statistics and then the totals. `chunk` gives the key and the codec of an array's one chunk.
    pub fn save(&self, chunk: impl Fn(&str) -> Option<(String, Codec)>) -> Result<()> {
        let (mut encoder, mut encoded) = (Encoder::default(), Vec::new());
        for (name, values) in STATISTICS.iter().zip(self.statistics()) {
            let Some((key, codec)) = chunk(name) else { continue };
            encoder.encode(codec, 8, values.bytes(), &mut encoded)?;
            self.store.replace(&key, &encoded)?;
        }
        self.store.flush()?;
        self.put(TOTALS, &self.totals, self.shape[0])
    }
}
