//! Runs schedules on paper, over random grids.

use std::sync::Arc;

use super::*;
use crate::cube::{Segment, Source};
use crate::dataset::{ChunkRef, Chunks, DataType, Format, Number, Storage, Variable};

/// An array cut along its first axis into files with chunk shapes of their own.
fn archive(files: &[(Vec<u64>, Vec<u64>)]) -> (Vec<Dataset>, CubeVariable) {
    let dims: Vec<String> = (0..files[0].0.len()).map(|axis| format!("d{axis}")).collect();
    let (mut datasets, mut segments, mut steps) = (Vec::new(), Vec::new(), 0);
    for (at, (shape, chunks)) in files.iter().enumerate() {
        let refs = vec![ChunkRef { number: 0, offset: 0, len: 1, file: 0, filter_mask: 0 }];
        let variable = Variable {
            path: "v".into(),
            dims: dims.clone().into(),
            shape: shape.clone(),
            dtype: DataType::Float64,
            attrs: Arc::default(),
            storage: Storage::Chunked(Chunks { shape: chunks.clone(), refs, ..Chunks::default() }),
            encoding: Arc::default(),
            values: None,
        };
        let (files, groups, notes) = Default::default();
        datasets.push(Dataset {
            root: String::new(),
            name: at.to_string(),
            format: Format::Hdf5,
            files,
            groups,
            variables: vec![variable],
            notes,
        });
        segments.push(Segment::whole(at, shape));
        segments[at].axes[0].start = steps;
        steps += shape[0];
    }
    let variable = CubeVariable {
        path: "v".into(),
        dims,
        shape: [&[steps], &files[0].0[1..]].concat(),
        dtype: DataType::Float64,
        attrs: Default::default(),
        fill: Number::Int(0),
        sources: (0..files.len())
            .map(|dataset| Source { dataset, variable: 0, computed: None, recode: None })
            .collect(),
        segments,
        values: None,
    };
    (datasets, variable)
}

fn limits(memory: u64) -> Limits {
    Limits { memory, threads: 2, requests: 0, remote: false, spill_in_memory: false }
}

/// Every element of every emit comes from a piece that is loaded then, and that spill holds if it comes from there.
fn check(schedule: &Schedule, variable: &CubeVariable) {
    let mut spilled = std::collections::HashSet::new();
    for pass in &schedule.passes {
        assert!(pass.loads.is_sorted_by_key(|load| load.needed.0));
        for (at, &emit) in pass.emits.iter().enumerate() {
            let (region, mut covered) = (pass.region(emit), 0);
            for segment in pass.segments_near(&variable.segments, &region) {
                pass.pieces.each_in(segment, &region, |piece, held| {
                    let load = &pass.loads[pass.slots[pass.pieces.id(piece)].load as usize];
                    assert!(
                        pass.order[load.pieces.clone()].contains(&piece)
                            && (load.needed.0..=load.needed.1).contains(&at)
                    );
                    assert!(
                        pass.stage != Stage::FromSpill || spilled.contains(&(piece.source, u64::from(piece.number)))
                    );
                    let filled: grid::Region = segment.axes.iter().map(|span| span.filled_by(held)).collect();
                    covered += grid::volume(&grid::extent(&grid::intersect(&filled, &region).unwrap()));
                });
            }
            assert_eq!(covered * 8, pass.bytes_of(emit));
            let held = pass.loads.iter().filter(|load| (load.needed.0..=load.needed.1).contains(&at));
            assert!(held.map(|load| footprint(load.bytes)).sum::<u64>() <= pass.peak.min(schedule.window));
            if pass.stage == Stage::ToSpill {
                spilled.insert((emit.lane, emit.chunk));
            }
        }
    }
}

#[test]
fn random_jobs_have_what_they_need_within_their_limit() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut depths = [0; 3];
    for _ in 0..60 {
        let map = [random.u64(200..500), random.u64(200..500)];
        let cut = |random: &mut fastrand::Rng, steps: u64| {
            [steps, map[0], map[1]].map(|len| len.div_ceil(random.u64(1..7))).to_vec()
        };
        let mut file = |steps| (vec![steps, map[0], map[1]], [&[random.u64(1..4)], &cut(&mut random, 1)[1..]].concat());
        let files = [file(20), file(1), file(31)];
        let (datasets, variable) = archive(&files);
        let mut target = || {
            let chunks = vec![random.u64(1..60), random.u64(20..90), random.u64(20..90)];
            let shards = random.bool().then(|| chunks.iter().map(|len| len * random.u64(1..4)).collect());
            let mut target = Target::whole(&variable.shape, Layout { chunks, shards });
            target.objects[0].start = if random.bool() { 0 } else { random.u64(target.objects[0].clone()) };
            target
        };
        let targets = vec![target(), target()][..random.usize(1..3)].to_vec();
        let (jobs, memory) = ([Job { variable: &variable, targets }], random.u64(8..60) * MIB);
        let schedule = Schedule::new(&datasets, &jobs, limits(memory)).inspect(|it| assert!(it.memory <= memory));
        depths[schedule.as_ref().map_or(0, Schedule::depth)] += 1;
        check(&schedule.unwrap_or_else(|it| Schedule::new(&datasets, &jobs, limits(it.needed.0)).unwrap()), &variable);
    }
    assert!(depths.iter().all(|count| *count > 0), "refused, direct and spilled: {depths:?}");
}

#[test]
fn a_transposition_spills_in_large_cells() {
    let (datasets, variable) = archive(&[(vec![3650, 96, 288], vec![1, 96, 288])]);
    let targets = vec![Target::whole(&variable.shape, Layout { chunks: vec![3650, 8, 16], shards: None })];
    let jobs = [Job { variable: &variable, targets }];
    assert_eq!(Schedule::new(&datasets, &jobs, limits(1024 * MIB)).unwrap().depth(), 1);
    let schedule = Schedule::new(&datasets, &jobs, limits(100 * MIB)).unwrap();
    assert_eq!((schedule.threads, schedule.spill_bytes), (2, variable.bytes()));
    assert!(variable.bytes() / schedule.passes[0].emits.len() as u64 > MIB / 2);
}
