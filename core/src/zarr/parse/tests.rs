use serde_json::json;

use super::*;
use crate::dataset::{Attribute, DataType, Number, Storage};
use crate::filter::{Decoder, Filter};
use crate::grid;

fn parse(documents: &[(&str, Value)]) -> Result<Hierarchy, ParseError> {
    Hierarchy::parse(documents.iter().map(|(key, document)| (key.to_string(), document.clone())).collect())
}

fn v2(dtype: &str, fill: Value, attrs: Value) -> Array {
    let array = json!({"zarr_format": 2, "shape": [3], "chunks": [2], "dtype": dtype, "fill_value": fill});
    parse(&[("v/.zarray", array), ("v/.zattrs", attrs)]).unwrap().arrays.remove(0)
}

fn v3_document(data_type: &str, fill: Value, attrs: Value) -> Value {
    json!({
        "zarr_format": 3, "node_type": "array", "shape": [5, 4], "data_type": data_type, "fill_value": fill,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 4]}},
        "chunk_key_encoding": {"name": "default"}, "dimension_names": ["y", null], "attributes": attrs,
        "codecs": [{"name": "sharding_indexed", "configuration": {
            "chunk_shape": [2, 4], "codecs": ["bytes", {"name": "zstd", "configuration": {"level": 3}}],
            "index_codecs": ["bytes", "crc32c"],
        }}],
    })
}

fn mask(array: &Array) -> Option<&Attribute> {
    array.variable.attrs.get("_FillValue")
}

#[test]
fn a_fill_masks_exactly_when_xarray_masks_by_it() {
    let float = |value| Attribute::number(DataType::Float32, Number::Float(value));
    assert_eq!(mask(&v2("<f4", json!(0), json!({"_FillValue": 5}))), Some(&float(0.0)));
    assert_eq!(mask(&v2("<f4", json!(null), json!({"_FillValue": 5}))), Some(&float(5.0)));
    assert_eq!(mask(&v2("<f4", json!("NaN"), json!({}))), Some(&float(f64::NAN)));
    assert_eq!(mask(&v2("<i2", json!(null), json!({}))), None);

    let v3 = |attrs| parse(&[("v/zarr.json", v3_document("float32", json!(7), attrs))]).unwrap().arrays.remove(0);
    assert_eq!(mask(&v3(json!({}))), None);
    let masked = v3(json!({"_FillValue": "AAAAAAA4j8A="}));
    assert_eq!((mask(&masked), masked.variable.encoding.unwritten), (Some(&float(-999.0)), Number::Int(7)));
}

#[test]
fn bare_tokens_are_numbers_and_quoted_ones_are_text() {
    let text = r#"{"a":NaN,"b":[1,-Infinity],"c":"NaN","d":"\"NaN\\","e":{"f":NaN},"g":2.0,"h":[3]}"#;
    let document = json(text.as_bytes()).unwrap();
    assert_eq!(to_text(&document), text);
    let attrs = v2("<f4", json!(null), document).variable.attrs;
    assert!(attrs.number("a").unwrap().is_nan());
    assert_eq!(attrs.numbers("b"), [Number::Int(1), Number::Float(f64::NEG_INFINITY)]);
    assert_eq!((attrs.text("c"), attrs.text("d")), (Some("NaN"), Some("\"NaN\\")));
    assert_eq!(attrs.get("e"), Some(&Attribute::Json(json!({"f": "NaN"}))));
    assert_eq!(attrs.get("g"), Some(&Attribute::number(DataType::Float64, Number::Float(2.0))));
    assert_eq!(attrs.get("h"), Some(&Attribute::Json(json!([3]))));
}

#[test]
fn consolidated_metadata_gives_groups_shards_and_keys() {
    let inline = json!({"metadata": {"g/v": v3_document("int16", json!(0), json!({}))}});
    let root = json!({"node_type": "group", "attributes": {"title": "t"}, "consolidated_metadata": inline});
    let hierarchy = parse(&[("zarr.json", root)]).unwrap();
    assert_eq!(hierarchy.groups.iter().map(|group| &*group.path).collect::<Vec<_>>(), ["", "g"]);
    let array = hierarchy.array("g/v").unwrap();
    assert_eq!(array.layout, grid::Layout { chunks: vec![2, 4], shards: Some(vec![4, 4]) });
    assert_eq!(array.variable.dims[..], ["y", "phony_dim_0"]);
    assert_eq!(array.variable.encoding.filters, [Filter::Zstd(3)]);
    assert_eq!(array.object_key(&[1, 0]), "g/v/c/1/0");
    assert_eq!(hierarchy.chunk("g/v/c/1/0"), Some((0, 1)));
    for stray in ["g/v/c/2/0", "g/v/c/01/0", "g/v/c/1", "g/v/zarr.json", "g/w/c/0/0"] {
        assert_eq!(hierarchy.chunk(stray), None, "{stray}");
    }
}

#[test]
fn keys_round_trip() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let keys = ChunkKeys { prefixed: rng.bool(), separator: if rng.bool() { '/' } else { '.' } };
        let counts: Vec<u64> = (0..rng.usize(..4)).map(|_| rng.u64(1..30)).collect();
        let number = rng.u64(..grid::volume(&counts));
        assert_eq!(keys.number(&keys.key(&grid::unravel(number, &counts)), &counts), Some(number));
    }
}

#[test]
fn a_shard_index_is_checked() {
    let index = ShardIndex { chunks: 2, at_start: false, checksum: true, big_endian: false };
    let mut bytes: Vec<u8> = [3, 4, u64::MAX, u64::MAX].into_iter().flat_map(u64::to_le_bytes).collect();
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    assert_eq!(index.range(43).unwrap(), 7..43);
    assert_eq!(index.parse(&bytes, 43).unwrap(), [Some(3..7), None]);
    assert!(index.range(35).is_err() && index.parse(&bytes, 6).is_err());
    bytes[0] = 2;
    assert!(index.parse(&bytes, 43).is_err());
}

#[test]
fn strings_are_cut_to_the_shape_and_filled() {
    let strings = v2("|S2", json!("eA=="), json!({})).strings([(1, b"a\0zz")], &mut Decoder::default()).unwrap();
    assert_eq!(Vec::from_iter(strings.strings().iter()), ["x", "x", "a"]);
    assert_eq!(TextLayout::Utf32(8).split(&[0, 0, 0, 0xe9, 0, 0, 0, 0], 1, true).unwrap(), ["é"]);
    let vlen = b"\x02\0\0\0\x01\0\0\0a\0\0\0\0";
    assert_eq!(TextLayout::Vlen.split(vlen, 2, false).unwrap(), ["a", ""]);
    assert!((0..vlen.len()).all(|len| TextLayout::Vlen.split(&vlen[..len], 2, false).is_err()));
}

#[test]
fn a_type_that_cannot_be_held_spoils_only_its_own_array() {
    assert!(matches!(v2("<c8", json!([0, 0]), json!({})).variable.storage, Storage::Unsupported(_)));
}

#[test]
fn damaged_documents_give_errors_and_never_panic() {
    let pointers = [
        "/shape",
        "/shape/0",
        "/data_type",
        "/fill_value",
        "/attributes",
        "/dimension_names",
        "/chunk_grid/configuration/chunk_shape/1",
        "/codecs/0/configuration/chunk_shape/0",
        "/codecs/0/configuration/index_codecs",
    ];
    let values = [json!(null), json!(0), json!(-1), json!(u64::MAX), json!("<é"), json!([]), json!([1 << 30, 1])];
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..2000 {
        let mut document = v3_document("float32", json!(0), json!({}));
        for _ in 0..2 {
            if let Some(place) = document.pointer_mut(rng.choice(pointers).unwrap()) {
                *place = rng.choice(&values).unwrap().clone();
            }
        }
        refused += usize::from(parse(&[("v/zarr.json", document)]).is_err());
    }
    assert!(refused > 1000);
}
