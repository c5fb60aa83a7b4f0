//! The statistics of a training store, measured while its chunks are written.
//!
//! ```text
//! chunks ─gauge─▶ records ─▶ a page of moments per step and channel ─▶ a total per page ─▶ mean, std, ...
//! ```
//!
//! Each arrow merges in a fixed order, so the result has the same bytes however the work was divided or interrupted.

mod gauge;
mod ledger;
mod unfinished;

pub use gauge::{Gauge, Gauged, Record};
pub use ledger::{FOLDER, Ledger, PAGE_STEPS, Page};
pub use unfinished::Unfinished;
