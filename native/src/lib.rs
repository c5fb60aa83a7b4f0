//! The `zarrplan` command line and its engine: everything that touches files, threads or the network.

pub mod cli;
pub mod cluster;
pub mod convert;
pub mod encode;
pub mod engine;
pub mod grow;
pub mod inputs;
pub mod interrupt;
pub mod output;
pub mod resources;
pub mod statistics;
pub mod storage;
pub mod terminal;
mod threads;
pub mod timing;
pub mod verify;
pub mod zarr_store;
