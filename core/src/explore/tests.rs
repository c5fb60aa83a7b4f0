use super::*;
use crate::grid;
use crate::manifest::read_json;

fn manifest() -> Manifest {
    let array = r#"{"zarr_format": 2, "shape": [25], "chunks": [10], "dtype": "<i4", "order": "C",
        "compressor": {"id": "zlib", "level": 1}, "filters": null, "fill_value": null}"#;
    let text = format!(
        r#"{{".zgroup": {{"zarr_format": 2}}, "a/.zarray": {array}, "b/.zarray": {array},
        "a/0": ["x.nc", 0, 10], "a/2": ["x.nc", 10, 10], "b/0": ["x.nc", 30, 10], "b/1": ["y.nc"]}}"#
    );
    read_json("refs.json", text.as_bytes(), &|_| {}).unwrap().remove(0)
}

#[test]
fn an_overview_counts_only_what_is_stored() {
    let overview = Overview::new(&manifest());
    assert_eq!((overview.files, overview.references, overview.stored_bytes, overview.bytes), (2, 4, 30, 200));
    let figures = overview.variables.iter().map(|it| (it.stored, it.missing, it.ratio));
    assert_eq!(Vec::from_iter(figures), [(2, 1, Some(4.0)), (2, 1, Some(4.0))]);
}

#[test]
fn an_edge_chunk_covers_what_is_in_the_array() {
    let reference = Reference::from(manifest().locate("a/2").unwrap());
    assert_eq!((reference.covers[0].1, reference.covers[0].2), (20, 24));
    assert_eq!(reference.place, Place::Range("x.nc".into(), 10, 10));
}

#[test]
fn a_file_shows_its_variables_and_its_gap() {
    let layouts = file_layouts(&manifest(), 0..9);
    assert_eq!((layouts[0].extent, layouts[0].references, layouts[0].bytes), (40, 3, 30));
    assert_eq!(layouts[0].runs, [(0..120, 0), (180..240, 1)]);
    assert_eq!(layouts[1].runs, [(0..SLICES, 1)]);
    assert_eq!(file_layouts(&manifest(), 1..2), layouts[1..]);
}

#[test]
fn maps_and_histograms_equal_counting_by_hand() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..16 {
        let mut counts = vec![random.u64(1..500), random.u64(1..6), random.u64(1..4)];
        random.shuffle(&mut counts);
        let chunk = |number| {
            let len = random.u64(0..5000);
            (!len.is_multiple_of(4)).then_some(ChunkRef { number, offset: 0, len, file: 0, filter_mask: 0 })
        };
        let refs: Vec<ChunkRef> = (0..grid::volume(&counts)).filter_map(chunk).collect();
        let mut axes = [0, 1, 2];
        random.shuffle(&mut axes);
        let mut view = MapView { across: Some(axes[0]), down: Some(axes[1]), fixed: vec![None; 3] };
        view.fixed[axes[2]] = random.bool().then(|| random.u64(..counts[axes[2]]));

        let map = ChunkMap::new(&refs, &counts, &view);
        let mut expected = vec![(0, 0, 0); map.cells.len()];
        for index in grid::indices(&grid::whole(&counts)) {
            if view.fixed[axes[2]].is_none_or(|at| at == index[axes[2]]) {
                let [column, row] = map.cell_of(&index, &view);
                let cell = &mut expected[row as usize * map.columns + column as usize];
                match refs.binary_search_by_key(&grid::ravel(&index, &counts), |it| it.number) {
                    Ok(at) => *cell = (cell.0 + 1, cell.1, cell.2 + refs[at].len),
                    Err(_) => cell.1 += 1,
                }
            }
        }
        for (cell, (stored, missing, bytes)) in map.cells.iter().zip(expected) {
            assert_eq!((cell.stored, cell.missing, cell.mean_bytes), (stored, missing, bytes.checked_div(stored)));
        }

        let histogram = Histogram::new(&refs);
        for (at, count) in histogram.counts.iter().enumerate() {
            let (least, most) = histogram.bin(at);
            assert_eq!(*count, refs.iter().filter(|it| (least..=most).contains(&it.len)).count() as u64);
        }
        assert_eq!(histogram.counts.iter().sum::<u64>(), refs.len() as u64);
    }
}

#[test]
fn maps_become_series_in_two_passes_unless_they_fit() {
    let array = crate::plan::Array::of_dims(&"time:2000,lat:256,lon:512".parse().unwrap(), DataType::Float32);
    let series = grid::Layout { chunks: vec![2000, 16, 16], shards: None };
    let needs = |memory| Needs::of_array(&array, &series, Machine { memory, threads: 2 });
    let (roomy, tight) = (needs(4 << 30).unwrap(), needs(200 << 20).unwrap());
    assert_eq!((roomy.passes, roomy.spill_bytes), (1, 0));
    assert_eq!((tight.passes, tight.spill_bytes), (2, array.bytes_in(&array.shape())));
    assert!(tight.memory <= 200 << 20);
    assert!(matches!(needs(1 << 20), Err(NeedsError::Memory(_))));
}
