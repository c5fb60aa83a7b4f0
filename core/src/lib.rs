//! The parts of zarrplan that need no files, network, threads or clock.
//!
//! ```text
//! inputs ─scan─▶ datasets ─combine─▶ cube ─plan─▶ layout ─schedule─▶ passes
//! ```
//!
//! The command line and the web page both call this crate, so they give the same answers.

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
