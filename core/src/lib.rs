//! The parts of zarrplan that need no files, network, threads or clock.
//!
//! ```text
//! inputs ─scan─▶ datasets ─combine─▶ cube ─plan─▶ layout ─schedule─▶ passes
//! ```
//!
//! The command line and the web page both call this crate, so they give the same answers.
//!
//! # Plan chunks from a shape
//!
//! A [`Recipe`](recipe::Recipe) says how the data will be read, and [`plan`] finds the layout that serves it.
//!
//! ```
//! use zarrplan_core::{dataset::DataType, plan::plan_dims, recipe::Recipe};
//!
//! let recipe = Recipe::from_yaml("{access_pattern: temporal, target_chunk_size: 8MiB}")?;
//! let plan = plan_dims(&"time:8760,lat:721,lon:1440".parse()?, DataType::Float32, &recipe)?;
//!
//! let chunk = &plan.layouts[0].chunks;
//! assert_eq!(chunk[0], 8760, "one chunk holds a point's whole series");
//! assert!(chunk.iter().product::<u64>() * 4 <= 8 << 20);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Scan a header
//!
//! [`scan`] reads NetCDF-3, NetCDF-4 and HDF5 through [`ReadAt`](source::ReadAt), which you implement for your files.
//! Bytes in memory have it already. The [`Dataset`](dataset::Dataset) says where each variable's data lies.
//!
//! ```
//! use std::sync::Arc;
//! use zarrplan_core::dataset::{DataType, SourceFile, Storage};
//! use zarrplan_core::{filter::Decoder, scan};
//!
//! // A NetCDF-3 file that holds `float tas(x)`, with x = 2.
//! let bytes = [
//!     &b"CDF\x01\0\0\0\0"[..],
//!     b"\0\0\0\x0a\0\0\0\x01\0\0\0\x01x\0\0\0\0\0\0\x02", // one dimension
//!     &[0; 8], // no attributes
//!     b"\0\0\0\x0b\0\0\0\x01\0\0\0\x03tas\0\0\0\0\x01\0\0\0\0", // one variable, along it
//!     &[0; 8], // no attributes
//!     &[5, 8, 80].map(u32::to_be_bytes).concat(), // type, size, offset
//!     &[273.5, 274.0].map(f32::to_be_bytes).concat(),
//! ];
//! let (file, source) = (SourceFile::default(), Arc::new(bytes.concat()));
//! let dataset = scan::scan("tas.nc", file, source, scan::Options::default(), &mut Decoder::default())?;
//!
//! let tas = dataset.variable("tas").unwrap();
//! assert_eq!((tas.dtype, &tas.shape[..]), (DataType::Float32, &[2][..]));
//! assert!(matches!(tas.storage, Storage::Flat { offset: 80, .. }));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Read a manifest
//!
//! [`manifest`] reads and writes kerchunk's references. It opens nothing that they point to.
//!
//! ```
//! use zarrplan_core::manifest::{Target, read_json};
//!
//! let json = r#"{"version": 1, "templates": {"u": "s3://bucket"}, "refs": {
//!     "tas/.zarray": {"zarr_format": 2, "shape": [6], "chunks": [2], "dtype": "<f4", "order": "C",
//!                     "fill_value": "NaN", "compressor": null, "filters": null},
//!     "tas/0": ["{{u}}/2020.nc", 4096, 8],
//!     "tas/1": ["{{u}}/2021.nc", 4096, 8]}}"#;
//! let manifest = read_json("tas.json", json.as_bytes(), &|_progress| {})?.remove(0);
//!
//! let Target::Range { file, offset, len } = manifest.locate("tas/1")?.target else { panic!() };
//! assert_eq!((&*file.location, offset, len), ("s3://bucket/2021.nc", 4096, 8));
//! assert_eq!(manifest.locate("tas/2")?.target, Target::Absent);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Decode a time
//!
//! [`cf::time`] counts whole nanoseconds in every CF calendar, so times on different epochs compare exactly.
//!
//! ```
//! use zarrplan_core::cf::calendar::Calendar;
//! use zarrplan_core::cf::time::{TimeUnits, format_instant};
//! use zarrplan_core::dataset::Number;
//!
//! let days = TimeUnits::parse("days since 2000-01-01", Calendar::Day360).unwrap();
//! let instant = days.instant(Number::Float(59.5)).unwrap();
//! assert_eq!(format_instant(instant, days.calendar), "2000-02-30 12:00:00");
//!
//! let hours = TimeUnits::parse("hours since 2000-02-30", Calendar::Day360).unwrap();
//! assert_eq!(hours.instant(Number::Int(12)), Some(instant));
//! ```
//!
//! # Keep overflow checks on
//!
//! Sizes from files are checked where they come in. As a second guard against a wrapped count, zarrplan builds this
//! crate with overflow checks. A profile does not pass to those who depend on a crate, so add this to yours:
//!
//! ```toml
//! [profile.release.package.zarrplan-core]
//! overflow-checks = true
//! ```

pub mod cf;
pub mod combine;
pub mod copy;
pub mod cube;
pub mod dataset;
pub mod explore;
pub mod filter;
pub mod grid;
pub mod grow;
pub mod inspect;
pub mod manifest;
pub mod pasted;
pub mod plan;
pub mod read;
pub mod recipe;
pub mod recode;
pub mod scan;
pub mod schedule;
pub mod sharing;
pub mod size;
pub mod source;
pub mod training;
pub mod zarr;
