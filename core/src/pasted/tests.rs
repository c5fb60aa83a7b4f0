use super::*;

const NCDUMP: &str = r#"$ ncdump -hs era5.nc
netcdf era5 {
types:
  ubyte enum cloud {clear = 0, overcast = 1} ;
  compound wind {
    float u ;
    float v ;
  }; // wind
dimensions:
	time = UNLIMITED ; // (744 currently)
	lat = 721 ;
	lon = 1440 ;
variables:
	float lat(lat) ;
		lat:units = "degrees_north" ;
		string lat:comment = "a ; b } \"c\" // d" ;
	short \2m\ temp(time, lat, lon) ;
		\2m\ temp:scale_factor = 0.25f ;
		\2m\ temp:_ChunkSizes = 1, 361, 720 ;
	cloud sky(time) ;
	wind gust(time) ;
	float data(lon) ;
		data:units = "m" ;

// global attributes:
		:history = "dimensions: x = 1 ;" ;

group: inner {
  dimensions:
  	lat = 3 ;
  variables:
  	double near(time, lat), far(/lat) ;
  } // group inner
}
"#;

const DATASET: &str = "<xarray.Dataset> Size: 7MB
Dimensions:   (Time: 4, south_north: 48,
               west_east: 49)
Coordinates:
  * Time      (Time) datetime64[ns] 32B 2005-08-28 ... 2005-08-29
    number    int64 8B ...
Dimensions without coordinates: south_north,
                                west_east
Data variables: (12/25)
    Times     (Time) |S19 76B dask.array<chunksize=(4,), meta=np.ndarray>
    ...        ...
    U         (Time, south_north, west_east) float32 527kB dask.array<chunksize=(1, 48, 49), meta=np.ndarray>
Attributes: (12/116)
    TITLE:    run (two) float32 of WRF
";

const TREE: &str = "<xarray.DataTree>
Group: /
└── Group: /Grid
    │   Dimensions:  (lat: 10,
    │                 time: 1)
    │   Coordinates:
    │     * lat      (lat) float32 40B -89.95 -89.85 ... -89.05
    └── Group: /Grid/Intermediate
            Data variables:
                rain (time, lat) >i2 400B ...
";

fn outline(text: &str) -> Vec<String> {
    let line = |it: &Variable| match &it.storage {
        Storage::Chunked(chunks) => format!("{} {} {:?} in {:?}", it.path, it.dtype, it.shape, chunks.shape),
        _ => format!("{} {} {:?}", it.path, it.dtype, it.shape),
    };
    parse(text).unwrap().variables.iter().map(line).collect()
}

#[test]
fn ncdump_gives_shapes_types_and_chunks() {
    let expected = [
        "lat float32 [721]",
        "2m temp int16 [744, 721, 1440] in [1, 361, 720]",
        "sky uint8 [744]",
        "data float32 [1440]",
        "inner/near float64 [744, 3]",
        "inner/far float64 [721]",
    ];
    assert_eq!(outline(NCDUMP), expected);
    assert_eq!(outline(&format!("\u{feff}{}", NCDUMP.replace('\n', "\r\n").replace('\t', "\u{a0}"))), expected);
    let dataset = parse(NCDUMP).unwrap();
    assert_eq!(dataset.variables[0].attrs.text("comment"), Some("a ; b } \"c\" // d"));
    assert_eq!(dataset.variables[1].attrs.number("scale_factor").unwrap().as_f64(), 0.25);
    assert_eq!(dataset.variables[3].attrs.text("units"), Some("m"));
    assert!(dataset.notes[0].contains("`gust`"));
}

#[test]
fn xarray_gives_shapes_types_and_chunks() {
    assert_eq!(outline(DATASET), ["Time int64 [4]", "Times string [4] in [4]", "U float32 [4, 48, 49] in [1, 48, 49]"]);
    assert_eq!(outline(TREE), ["Grid/lat float32 [10]", "Grid/Intermediate/rain int16 [1, 10]"]);
    let array = "<xarray.DataArray 't (2 m)' (time: 8,\n   x: 5)> Size: 1kB\narray([[1, 2],\n  [3, 4]], dtype=int16)";
    assert_eq!(outline(array), ["t (2 m) int16 [8, 5]"]);
    assert_eq!(outline("<xarray.DataArray (x: 5)>\narray([1., 2.])"), ["data float64 [5]"]);
    let info =
        "xarray.Dataset {\ndimensions:\n\tx = 2 ;\n\nvariables:\n\tfloat32 x(x) ;\n\t\tx:units = degrees east ;\n}";
    assert_eq!(parse(info).unwrap().variables[0].attrs.text("units"), Some("degrees east"));
}

#[test]
fn what_is_missing_is_named() {
    assert_eq!(parse("hello").unwrap_err(), PastedError::NoVariables);
    let missing = parse("dimensions: t = UNLIMITED ; variables: int a(t) ;").unwrap_err();
    assert_eq!(missing, PastedError::UnknownDimension { variable: "a".into(), dim: "t".into() });
    for length in ["-1", "1,440", "1.5"] {
        let text = format!("dimensions: x = {length} ; variables: int a(x) ;");
        assert!(matches!(parse(&text), Err(PastedError::BadLength { dim, .. }) if dim == "x"), "{length}");
    }
}

#[test]
fn text_past_a_limit_is_refused() {
    let variables = |names: &str| parse(&format!("dimensions: x = 1 ; variables: int {names}(x) ;")).err();
    assert_eq!(parse(&" ".repeat(MAX_TEXT + 1)).unwrap_err(), PastedError::TooLong);
    assert_eq!(variables(&"a,".repeat(MAX_VARIABLES)[..2 * MAX_VARIABLES - 1]), None);
    assert_eq!(variables(&("a,".repeat(MAX_VARIABLES) + "a")), Some(PastedError::TooMany));
    assert_eq!(variables(&"a".repeat(MAX_PATH)), None);
    assert_eq!(variables(&"a".repeat(MAX_PATH + 1)), Some(PastedError::TooDeep));
    assert_eq!(parse(&format!("netcdf a {{{}", "group: g {\n".repeat(129))).unwrap_err(), PastedError::TooDeep);
}

#[test]
fn damaged_text_gives_an_error_or_a_consistent_dataset() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..3000 {
        let mut letters: Vec<char> = [NCDUMP, DATASET, TREE][round % 3].chars().collect();
        for _ in 0..3 {
            let (to, from) = (random.usize(..letters.len()), random.usize(..letters.len()));
            letters[to] = letters[from];
        }
        letters.truncate(random.usize(letters.len() / 2..2 * letters.len()));
        if let Ok(dataset) = parse(&String::from_iter(letters)) {
            assert!(dataset.variables.iter().all(|variable| variable.dims.len() == variable.shape.len()));
        }
    }
}
