use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::*;

fn read(text: &[u8]) -> Result<Manifest, ManifestError> {
    read_json("m", text, &|_| {}).map(|items| Manifest::side_by_side("m", items))
}

fn listed(manifest: &Manifest) -> BTreeMap<String, Value> {
    let value = |target| match target {
        Target::Range { file, offset, len } => json!([file.location, offset, len]),
        Target::File(file) => json!([file.location]),
        Target::Inline(bytes) => json!(str::from_utf8(bytes).unwrap()),
        Target::Absent => Value::Null,
    };
    manifest.rows(0).map(|row| (row.key(), value(row.target))).collect()
}

/// A manifest with its keys in any order, and its chunks by key.
fn random(rng: &mut fastrand::Rng, most: u64) -> (String, BTreeMap<String, Value>) {
    let (mut entries, mut chunks) = (vec![(".zgroup".to_owned(), json!({"zarr_format": 2}))], BTreeMap::new());
    for name in ["v", "7", "g/0", "é \"q\""] {
        let shape: Vec<u64> = (0..rng.usize(..4)).map(|_| rng.u64(1..most)).collect();
        let keys = parse::ChunkKeys { prefixed: false, separator: if rng.bool() { '.' } else { '/' } };
        let array = json!({"zarr_format": 2, "shape": shape, "chunks": vec![1; shape.len()], "dtype": "<f4",
            "fill_value": null, "dimension_separator": keys.separator, "compressor": {"id": "grib"}});
        entries.push((format!("{name}/.zarray"), if rng.bool() { array.to_string().into() } else { array }));
        for index in grid::indices(&grid::whole(&shape)) {
            let path = format!("s3://b/\u{1f30d}\\{}.nc", rng.u8(..3));
            let value = match rng.u8(..6) {
                0 => continue,
                1 => json!([path]),
                2 => json!("\0\n\u{7f}é"),
                _ => json!([path, rng.u64(..1 << 62) >> rng.u8(..60), rng.u32(1..500)]),
            };
            chunks.insert(format!("{name}/{}", keys.key(&index)), value);
        }
    }
    entries.extend(chunks.clone());
    rng.shuffle(&mut entries);
    let refs = Value::Object(entries.into_iter().collect());
    let text =
        if rng.bool() { format!("{refs:#}") } else { json!({"x": [{}], "refs": refs, "version": 1}).to_string() };
    (if rng.bool() { text } else { text.replace('/', "\\/").replace('\u{1f30d}', "\\ud83c\\udf0d") }, chunks)
}

#[test]
fn any_order_and_spelling_reads_as_serde_json_reads_it() {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..150 {
        let (text, chunks) = random(&mut rng, 6);
        // The padding puts the edge of the reader's window anywhere in the text.
        let padding = " ".repeat(if round % 2 == 0 { json::tokens::WINDOW - rng.usize(..text.len()) } else { 0 });
        let manifest = read((padding + &text).as_bytes()).unwrap();
        assert_eq!((listed(&manifest), &manifest.flaws), (chunks, &Vec::new()), "{text}");
    }
}

fn parquet_files(manifest: &Manifest) -> HashMap<String, Vec<u8>> {
    let mut files = HashMap::new();
    let mut put = |key: &str, bytes| {
        files.insert(key.to_owned(), bytes);
        Ok(())
    };
    manifest.write_parquet(&mut put).unwrap();
    files
}

#[test]
fn what_is_written_reads_back() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..30 {
        let (text, chunks) = random(&mut rng, 6);
        let (manifest, mut gzip) = (read(text.as_bytes()).unwrap(), Vec::new());
        manifest.write_gzip(&mut gzip).unwrap();
        assert!(looks_like_json(&gzip[..gzip.len().min(1024)]));
        assert_eq!(listed(&read(&gzip).unwrap()), chunks);
        let mut files = parquet_files(&manifest);
        assert_eq!(listed(&read_parquet("m", &mut |key| Ok(files.remove(key)), &|_| {}).unwrap()), chunks);
    }
}

#[test]
fn paging_search_and_look_up_agree_with_a_walk() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..30 {
        let manifest = read(random(&mut rng, 13).0.as_bytes()).unwrap();
        let rows: Vec<Row> = manifest.rows(0).collect();
        let first = rng.usize(..rows.len());
        assert_eq!(manifest.rows(first as u64).next().unwrap().key(), rows[first].key());
        assert_eq!(manifest.locate(&rows[first].key()).unwrap().target, rows[first].target);
        for text in ["", "v", "7/", "/1", "1.", "0/1", "11", "2.nc", "q", "nothing"] {
            let matches = |row: &Row| match row.target {
                Target::Range { file, .. } | Target::File(file) if file.location.contains(text) => true,
                _ => row.key().contains(text),
            };
            let expected = rows.iter().zip(0..).filter(|(row, _)| matches(row)).map(|(_, at)| at);
            assert_eq!(manifest.search(text), expected.collect::<Vec<u32>>(), "{text}");
        }
    }
}

#[test]
fn of_two_values_for_a_key_the_later_counts() {
    let array = r#""v/.zarray":{"shape":[1],"chunks":[1],"dtype":"|i1"}"#;
    let (a, b) = (r#""v/0":"a""#, r#""v/0":"b""#);
    for order in [[array, a, b], [a, array, b], [a, b, array]] {
        let manifest = read(format!("{{{}}}", order.join(",")).as_bytes()).unwrap();
        assert_eq!(manifest.locate("v/0").unwrap().target, Target::Inline(b"b"));
        assert_eq!(manifest.findings()[0].kind, Kind::RepeatedKey);
    }
}

#[test]
fn damage_gives_an_error_or_a_table_and_never_a_panic() {
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(4), [0, 0]);
    for _ in 0..20 {
        let text = random(&mut rng, 4).0.into_bytes();
        let files = parquet_files(&read(&text).unwrap());
        for _ in 0..50 {
            let mut text = text.clone();
            let at = rng.usize(..text.len());
            text[at] = *rng.choice(b"\"\\{}[],:09/.-eN \xff").unwrap();
            refused[0] += usize::from(read(&text).map(|manifest| manifest.findings()).is_err());

            let mut files = files.clone();
            let record = files.get_mut("v/refs.0.parq").unwrap();
            let at = rng.usize(..record.len());
            record[at] = rng.u8(..);
            let result = read_parquet("m", &mut |key| Ok(files.remove(key)), &|_| {});
            refused[1] += usize::from(result.map(|manifest| manifest.findings()).is_err());
        }
    }
    assert!(refused[0] > 100 && refused[1] > 100, "{refused:?}");
}
