//! Byte counts as people read them.

use std::fmt;

/// One mebibyte.
pub const MIB: u64 = 1 << 20;

/// A number of bytes that prints with a binary unit.
///
/// ```
/// assert_eq!(zarrplan_core::size::ByteSize(1536).to_string(), "1.5 KiB");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.max(1).ilog(1024);
        let value = self.0 as f64 / 1024f64.powi(power as i32);
        let decimals = usize::from(power > 0 && value < 100.0);
        f.pad(&format!("{value:.decimals$} {}", UNITS[power as usize]))
    }
}
