//! The trade between reading series and reading maps: the layouts that nothing beats at both.

use serde::{Deserialize, Serialize};

use super::advice::chunking;
use super::chunks::Job;
use super::search::{Goal, Search};
use super::workload::ReadBox;
use super::{Array, PlanError, zarrio};
use crate::cf::roles::Role;
use crate::grid::Layout;
use crate::recipe::{AccessPattern, Recipe};

/// The trade is sampled at two to this power steps. Square roots space them alike on every platform.
const HALVINGS: u32 = 4;

/// A layout and its two costs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Its chunks.
    pub chunks: Vec<u64>,
    /// The value of `--chunking` that picks it.
    pub chunking: String,
    /// Decoded bytes in a chunk.
    pub chunk_bytes: u64,
    /// The estimated time for one point's series.
    pub series_seconds: f64,
    /// The estimated time for one map.
    pub map_seconds: f64,
}

/// What to plot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frontier {
    /// From the best for series to the best for maps.
    pub points: Vec<Point>,
    /// The layout given.
    pub chosen: Point,
    /// What zarrio's rule gives for the same pattern and target.
    pub zarrio: Point,
    /// The layout that the array has now.
    pub source: Option<Point>,
}

impl Job<'_> {
    fn point(&self, layout: &Layout) -> Point {
        Point {
            chunks: layout.chunks.clone(),
            chunking: chunking(&self.array, &layout.chunks),
            chunk_bytes: self.array.bytes_in(&layout.chunks),
            series_seconds: self.cost(layout, ReadBox::series(&self.array)).seconds,
            map_seconds: self.cost(layout, ReadBox::map(&self.array)).seconds,
        }
    }
}

/// The frontier for the recipe's storage, target and expected length, whatever lengths it fixes.
/// An array with only time, or with none, has no such trade.
pub fn frontier(array: &Array, recipe: &Recipe, chosen: &Layout) -> Result<Option<Frontier>, PlanError> {
    let pattern = recipe.access_pattern.unwrap_or(AccessPattern::Balanced);
    let open = Recipe {
        access_pattern: None,
        reads: None,
        chunking: None,
        shards: None,
        chunk_domain: None,
        rule: None,
        ..recipe.clone()
    };
    let job = Job::new(array, &open)?;
    if job.is_kept_whole() || !job.array.has(Role::Time) || array.axes.len() < 2 || job.array.shape().contains(&0) {
        return Ok(None);
    }
    let search = Search::new(&job.array, job.ladders()?, &job.grows, &job.reads, job.size());
    let point = |chunks| job.point(&Layout { chunks, shards: None });
    let mut points = [[1.0, 0.0], [0.0, 1.0]].map(|weights| point(search.solve(&Goal::Sum(weights.into())).0)).to_vec();

    // The weight on series at which a layout's two costs are level.
    let lean = |point: &Point| {
        let costs = search.costs_of(&point.chunks);
        costs[1] / costs[0]
    };
    let (mut weight, last) = (lean(&points[0]), lean(&points[1]));
    let step = (0..HALVINGS).fold(last / weight, |ratio, _| ratio.sqrt());
    for _ in 1..1 << HALVINGS {
        weight *= step;
        points.push(point(search.solve(&Goal::Worst(vec![weight, 1.0])).0));
    }
    points.sort_by(|a, b| a.series_seconds.total_cmp(&b.series_seconds).then(a.map_seconds.total_cmp(&b.map_seconds)));
    points.dedup_by(|later, kept| later.map_seconds >= kept.map_seconds);

    let target = recipe.target().map_or(zarrio::DEFAULT_TARGET, |target| target.0);
    Ok(Some(Frontier {
        points,
        chosen: job.point(chosen),
        zarrio: point(zarrio::chunks(&job.array, pattern, target)),
        source: array.source.as_ref().map(|source| job.point(source)),
    }))
}
