//! Recipes as people type them, and their round trips.

use super::*;

const ZARRIO: &str = r#"
chunking: {time: 150, y: 60, lon: -1, depth: null}
compression: {method: "blosc:zstd:2", clevel: 2, shuffle: bitshuffle}
packing:
  enabled: yes
  bits: 8
  manual_ranges: {t: {min: -5, max: 40.5}}
variables: {include: [t, y, n], exclude: null}
attrs: {title: "It's: $HOME", version: 1.0, empty: null}
time: {dim: time, global_start: 2020-01-01, freq: 1D}
access_pattern: temporal
target_chunk_size_mb: 50
datamesh: null
"#;

fn from_flags<'a>(flags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Recipe {
    let mut recipe = Recipe::default();
    flags.into_iter().for_each(|(flag, text)| recipe.set(flag, text).unwrap());
    recipe
}

#[test]
fn zarrios_file_loads_however_it_was_saved() {
    let recipe = Recipe::from_yaml(ZARRIO).unwrap();
    assert_eq!(recipe.chunking.as_ref().unwrap().to_string(), "time:150,y:60,lon:-1");
    assert_eq!(recipe.compression().to_string(), "blosc:zstd:2:bitshuffle");
    assert_eq!(recipe.target(), Some(ByteSize(50 * MIB)));
    assert_eq!(recipe.combine_options().variables, ["t", "y", "n"]);
    assert_eq!(recipe.time.global_start.as_deref(), Some("2020-01-01"));
    assert!(recipe.packing.is_enabled() && recipe.notes().is_empty());
    assert_eq!(Recipe::from_yaml(&format!("\u{feff}{}", ZARRIO.replace('\n', "\r\n"))).unwrap(), recipe);
    assert_eq!(Recipe::from_yaml(&recipe.to_yaml()).unwrap(), recipe);
    assert_eq!(Recipe::from_yaml("# nothing yet\n").unwrap(), Recipe::default());
}

#[test]
fn keys_without_effect_are_noted() {
    let yaml = "compression: {method: 'blosc:lz4:3', clevel: 1}\nretries_on_missing: 2\n\
                packing: {enabled: true, range_exceeded_action: warn}";
    let recipe = Recipe::from_yaml(yaml).unwrap();
    assert_eq!(recipe.compression().to_string(), "blosc:lz4:3:shuffle");
    assert_eq!(recipe.notes().len(), 3);
}

#[test]
fn every_flag_survives_yaml_json_and_flags() {
    let sample = |flag: &Flag| match flag.name {
        "attrs" => r#"{"a":[1,"no"],"b c":"\n"}"#,
        "on-overlap" => "last",
        "unpack" => "true",
        "access-pattern" | "chunk-domain" => "spatial",
        "read" => "time:30d,lat:2.5deg,z:-1@0.2",
        "chunking" | "shards" | "expect" => "time:720,y:5",
        "rule" => "zarrio",
        "target-chunk-size" => "1500MB",
        "storage" => "hpc",
        "compression" => "zstd:3",
        "zarr-format" | "keep-bits" | "packing-buffer" => "2",
        "packing" => "8",
        "packing-range" => "t=-1.5:3",
        _ => "no",
    };
    let flags = FLAGS.iter().filter(|flag| flag.name != "target-chunk-size-mb").map(|flag| (flag.name, sample(flag)));
    let recipe = from_flags(flags.clone());
    assert_eq!(recipe.to_flags(), flags.map(|(flag, text)| (flag, text.to_owned())).collect::<Vec<_>>());
    assert_eq!(Recipe::from_yaml(&recipe.to_yaml()).unwrap(), recipe);
    assert_eq!(serde_json::from_value::<Recipe>(serde_json::to_value(&recipe).unwrap()).unwrap(), recipe);
    assert_eq!(Recipe::default().or(recipe.clone()), recipe);
}

#[test]
fn an_output_outranks_its_file_and_yields_to_flags() {
    let text = "{storage: hpc, stats_until: 2019, outputs: {a: {}, b: {access_pattern: training, storage: cloud, \
                zarr_format: 3, expect: 'time:9'}}}";
    let file = Recipe::from_yaml(text).unwrap();
    assert_eq!(Recipe::from_yaml(&file.to_yaml()).unwrap(), file);
    let outputs = from_flags([("zarr-format", "2")]).or(file).each_output();
    let wanted = [
        "{storage: hpc, zarr_format: 2, unpack: true}",
        "{storage: cloud, zarr_format: 2, unpack: true, access_pattern: training, expect: 'time:9', stats_until: 2019}",
    ];
    assert_eq!(Vec::from_iter(outputs.into_iter().map(|it| it.1)), wanted.map(|it| Recipe::from_yaml(it).unwrap()));
    for (own, named) in [("group: g", "`group`"), ("outputs: {c: {}}", "`outputs`"), ("zarr_format: 4", "format 4")] {
        let error = Recipe::from_yaml(&format!("outputs: {{a: {{{own}}}}}")).unwrap_err().0;
        assert!(error.contains(named) && error.contains("`a`"), "{error}");
    }
}

#[test]
fn upper_recipes_outrank_lower_ones() {
    let flags = from_flags([("target-chunk-size", "1MiB"), ("read", "time:1"), ("attrs", r#"{"version": 2}"#)]);
    let recipe = flags.or(Recipe::from_yaml(ZARRIO).unwrap());
    assert_eq!((recipe.target(), recipe.pattern(), recipe.check()), (Some(ByteSize(MIB)), None, Ok(())));
    let attrs = recipe.attrs.unwrap();
    assert_eq!((attrs["version"].as_i64(), attrs.len()), (Some(2), 3));
}

#[test]
fn sizes_and_lists_parse_as_typed() {
    for (text, bytes) in [
        ("50MB", 50_000_000),
        (" 50 MiB\r", 50 * MIB),
        ("1.5gb", 1_500_000_000),
        ("512k", MIB / 2),
        ("4096", 4096),
        ("1e3 B", 1000),
    ] {
        assert_eq!(text.parse::<ByteSize>().unwrap().0, bytes, "{text}");
    }
    for text in ["", "50", "-1MB", "0MB", "MB", "1,5GB", "5 parsecs", "nan", "1e30GB", "5é"] {
        assert!(text.parse::<ByteSize>().is_err(), "{text}");
    }
    let lists = [
        "time = 1000, lat = -1",
        "{'time': 1_000, \"lat\": -1}",
        "time:1e3 lat:all,",
        "\u{feff}time:1000\r\nlat:-1\r\n",
    ];
    for text in lists {
        assert_eq!(text.parse::<Lengths>().unwrap().to_string(), "time:1000,lat:-1", "{text}");
    }
    for text in ["", "time", "time:", ":5", "time:0", "time:-2", "time:1.5", "a:1,a:2", "a:1,000,b:2", "a:1:2", "a:1,b"]
    {
        assert!(text.parse::<Lengths>().is_err(), "{text}");
    }
    assert_eq!("time: 48 hours, lat: 5° @ 2".parse::<Read>().unwrap().to_string(), "time:2d,lat:5deg@2");
}

#[test]
fn random_text_never_panics_and_sizes_round_trip() {
    let mut random = fastrand::Rng::with_seed(4);
    let pieces = ["time", ":", "=", ",", " ", "@", "-", "1", "0.5", "e9", "d", "°", "MiB", "{", "'", "\n", "\u{a0}"];
    for _ in 0..2000 {
        let text: String = (0..random.usize(..9)).map(|_| random.choice(pieces).unwrap()).collect();
        FLAGS.iter().for_each(|flag| _ = Recipe::default().set(flag.name, &text));
        if let Ok(dims) = text.parse::<Dims>() {
            assert!(dims.0.iter().all(|dim| dim.len > 0), "{text}");
        }
        let size = ByteSize(random.u64(1..1 << 20) << random.u32(..30));
        assert_eq!(size.exact().parse::<ByteSize>().unwrap(), size);
    }
}

#[test]
fn mistakes_get_the_nearest_name() {
    let cases = [
        ("\nchunkng: {time: 1}", "line 2: unknown key `chunkng`; did you mean `chunking`?"),
        ("access-pattern: spatial", "did you mean `access_pattern`?"),
        ("packing: {bitz: 8}", "did you mean `bits`?"),
        ("compression: {metod: zstd}", "did you mean `method`?"),
        ("access_pattern: temporl", "did you mean `temporal`?"),
        ("chunking: {time: 0}", "not a length for `time`"),
        ("packing: {bits: 12}", "8, 16 or 32"),
        ("target_chunk_size: 50", "not a size"),
        ("target_chunk_size: 1MB\ntarget_chunk_size_mb: 1", "twice"),
        ("rule: cost\ntarget_chunk_size_mb: n/a", "`target_chunk_size_mb: n/a`"),
        ("\n", "it is empty"),
        ("datamesh: {token: x}", "not supported"),
    ];
    for (yaml, expected) in cases {
        let message = Recipe::from_yaml(yaml).unwrap_err().0;
        assert!(message.contains(expected), "{yaml}: {message}");
    }
}

#[test]
fn the_command_quotes_what_a_shell_would_read() {
    let recipe = from_flags([("variables", "-a,$b"), ("chunking", "time:-1"), ("unpack", "true")]);
    assert_eq!(
        recipe.to_command(&["-x.nc".into(), "a b/*.nc".into()], "out.zarr"),
        "zarrplan convert ./-x.nc 'a b/*.nc' out.zarr '--variables=-a,$b' --unpack --chunking time:-1"
    );
}
