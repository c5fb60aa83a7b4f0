//! Compares the inputs with the steps that a store has already.
//!
//! The store's array and the inputs' data are stacked, so each chunk that the engine gathers holds both.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;
use zarrplan_core::cf::packing::Packing;
use zarrplan_core::cube::{CubeVariable, Segment};
use zarrplan_core::dataset::{DataType, Dataset, Values};
use zarrplan_core::grid::{self, Layout, Region};
use zarrplan_core::grow::steps::{self, Steps};
use zarrplan_core::grow::{self, Fitted, Mode};
use zarrplan_core::schedule::{Job, Stage, Target};

use super::rewrite::{loaded, windows};
use super::store::Grown;
use super::{Part, Watch};
use crate::encode::Encoder;
use crate::engine::{Chunk, Engine, Sink};
use crate::threads::lock;

/// The steps at which the store and the inputs are not the same. An array with no steps counts as step 0.
#[derive(Default)]
pub(super) struct Verdict {
    /// The store has nothing there yet.
    pub blank: Steps,
    /// The store has other values.
    pub differing: Steps,
}

/// How to judge one array.
struct Judge<'a> {
    part: usize,
    axis: Option<usize>,
    variable: &'a CubeVariable,
    packing: Packing,
    /// What the store has where nothing was written, if that need not be a missing value.
    unwritten: Option<Vec<u8>>,
    /// Other tools unpack in float32, and so round otherwise.
    tolerance: f64,
    /// The steps that are not the same, and whether each differs.
    found: Mutex<BTreeMap<u64, bool>>,
}

/// A verdict on the `doubtful` segments of each part, and the bytes that were compared.
pub(super) fn run(
    engine: Engine<'_>,
    datasets: &mut Vec<Dataset>,
    stores: &[Grown],
    parts: &[Part],
    doubtful: &[Vec<Segment>],
    mode: Mode,
    watch: &dyn Watch,
) -> Result<(Vec<Verdict>, u64)> {
    let mut verdicts: Vec<Verdict> = parts.iter().map(|_| Verdict::default()).collect();
    let regions: Vec<Vec<Region>> = doubtful.iter().map(|it| it.iter().map(Segment::region).collect()).collect();
    let (inputs, mut pairs) = (datasets.len(), Vec::new());
    for (at, window) in windows(stores, parts, &regions, false)?.into_iter().enumerate() {
        let (Some(window), Part { fitted, .. }) = (window, &parts[at]) else { continue };
        if let Some(axis) = fitted.axis.filter(|_| mode == Mode::Region && window.dataset.files.is_empty()) {
            verdicts[at].blank = steps::union(regions[at].iter().map(|region| region[axis].clone()));
            continue;
        }
        let side =
            |segments| Fitted { variable: CubeVariable { segments, ..fitted.variable.clone() }, ..fitted.clone() };
        let old = side(Vec::new()).with_stored(datasets.len(), &window.origin, &regions[at]);
        datasets.push(window.dataset);
        pairs.push((at, loaded(grow::stack(&[old, side(doubtful[at].clone()).variable]), datasets)?));
    }
    let variables: Vec<Cow<'_, CubeVariable>> = pairs.iter().map(|(_, pair)| pair.from_memory()).collect();
    let (mut jobs, mut judges) = (Vec::new(), Vec::new());
    for (&(part, _), variable) in pairs.iter().zip(&variables) {
        let (Part { store, fitted }, shape) = (&parts[part], &parts[part].fitted.variable.shape);
        let array = stores[*store].array(fitted);
        let chunks: Vec<u64> = array.layout.chunks.iter().zip(shape).map(|(chunk, len)| *chunk.min(len)).collect();
        let objects = steps::objects(&regions[part], shape, &chunks);
        let layout = Layout { chunks: [&[2], &chunks[..]].concat(), shards: None };
        jobs.push(Job { variable, targets: vec![Target { layout, objects }] });
        let recodes = fitted.variable.sources.iter().filter_map(|source| source.recode.as_deref());
        let unpacked = recodes.filter(|it| it.from.is_scaled() && !it.from.dtype.is_float() && it.to.dtype.is_float());
        let (stored, packing) = (&array.variable, Packing::of(array.variable.dtype, &array.variable.attrs));
        let may_be_blank = stored.dtype == DataType::Char || mode == Mode::Region && stored.dtype != DataType::String;
        judges.push(Judge {
            part,
            axis: fitted.axis,
            variable,
            packing,
            unwritten: may_be_blank.then(|| stored.dtype.bytes_of(stored.encoding.unwritten)),
            tolerance: unpacked.map(|it| 0.4 * it.from.scale.abs()).reduce(f64::min).unwrap_or(0.0),
            found: Mutex::default(),
        });
    }
    let mut bytes = 0;
    if !jobs.is_empty() {
        let schedule = engine.schedule(datasets, &jobs, stores[0].name())?;
        let total = schedule.passes.iter().map(|pass| pass.bytes).sum();
        watch.progress(total, &|progress| engine.run(datasets, &jobs, &schedule, &Judges(&judges), progress))?;
        bytes = schedule.passes.iter().filter(|pass| pass.stage != Stage::ToSpill).map(|pass| pass.bytes / 2).sum();
    }
    for judge in &judges {
        let found = lock(&judge.found);
        let with = |differs| steps::union(found.iter().filter(|it| *it.1 == differs).map(|(&step, _)| step..step + 1));
        verdicts[judge.part] = Verdict { blank: with(false), differing: with(true) };
    }
    datasets.truncate(inputs);
    Ok((verdicts, bytes))
}

impl Judge<'_> {
    fn text<'a>(&'a self, element: &'a [u8]) -> Option<&'a str> {
        let Some(Values::Text(strings)) = self.variable.values.as_deref() else { return None };
        strings.lookup(element).next()
    }

    fn is_blank(&self, element: &[u8]) -> bool {
        self.text(element).map_or_else(
            || self.packing.decode(element).is_none() || self.unwritten.as_deref() == Some(element),
            str::is_empty,
        )
    }

    fn is_same(&self, old: &[u8], new: &[u8]) -> bool {
        if let Some(text) = self.text(old) {
            return self.text(new) == Some(text);
        }
        match (self.packing.decode(old), self.packing.decode(new)) {
            (Some(old), Some(new)) if self.packing.dtype.is_float() => {
                old == new || (old.as_f64() - new.as_f64()).abs() <= self.tolerance
            }
            (old, new) => old == new,
        }
    }
}

struct Judges<'a>(&'a [Judge<'a>]);

impl Sink for Judges<'_> {
    /// Judges each field of each step in the chunk on its own, since a killed run may have written only some.
    fn encode(&self, chunk: &Chunk<'_>, data: &[u8], _: &mut Encoder, _: &mut Vec<u8>) -> Result<()> {
        let (judge, shape) = (&self.0[chunk.job], grid::extent(&chunk.region[1..]));
        let (size, fill) = (judge.variable.dtype.size(), judge.variable.dtype.bytes_of(judge.variable.fill));
        let inner = judge.axis.map_or(0, |axis| (axis + 1).max(shape.len().saturating_sub(2)));
        let field = grid::volume(&shape[inner..]) as usize * size;
        let (old, new) = data.split_at(data.len() / 2);
        let mut found = Vec::new();
        for ((old, new), number) in old.chunks(field).zip(new.chunks(field)).zip(0..).filter(|((a, b), _)| a != b) {
            let pairs = || old.chunks_exact(size).zip(new.chunks_exact(size));
            if pairs().all(|(old, new)| old == new || judge.is_same(old, new)) {
                continue;
            }
            let step = judge.axis.map_or(0, |axis| {
                chunk.region[axis + 1].start + number / grid::volume(&shape[axis + 1..inner]) % shape[axis]
            });
            // Cells that the inputs do not hold are the fill on both sides.
            found.push((step, !pairs().all(|(old, new)| judge.is_blank(old) || old == new && old == fill)));
        }
        let mut all = lock(&judge.found);
        found.into_iter().for_each(|(step, differs)| *all.entry(step).or_default() |= differs);
        Ok(())
    }

    fn store(&self, _: &Chunk<'_>, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}
