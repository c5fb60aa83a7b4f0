//! Sizes, counts and times as people read and type them.

use std::fmt;
use std::str::FromStr;

/// One mebibyte.
pub const MIB: u64 = 1 << 20;

/// A limit on what an input may make us do. A fuzzer gets a thousandth of it, and so can tell it from none.
pub(crate) const fn limit(most: u64) -> u64 {
    if cfg!(fuzzing) { most / 1000 } else { most }
}

const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

/// A number of bytes that prints with a binary unit.
///
/// ```
/// assert_eq!(zarrplan_core::size::ByteSize(1536).to_string(), "1.5 KiB");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog(1024);
        let value = self.0 as f64 / 1024f64.powi(power as i32);
        let decimals = usize::from(power > 0 && value < 100.0);
        f.pad(&format!("{value:.decimals$} {}", UNITS[power as usize]))
    }
}

impl ByteSize {
    /// The shortest text that parses back to exactly this size.
    pub fn exact(self) -> String {
        let binary = (1..UNITS.len()).map(|power| (1u64 << (10 * power), UNITS[power]));
        let units = binary.chain([(1_000, "kB"), (1_000_000, "MB"), (1_000_000_000, "GB")]);
        let (scale, unit) = units.filter(|(scale, _)| self.0.is_multiple_of(*scale)).max().unwrap_or((1, "B"));
        format!("{}{unit}", self.0 / scale)
    }
}

/// A count with commas between its thousands.
///
/// ```
/// assert_eq!(zarrplan_core::size::grouped(1_234_567), "1,234,567");
/// ```
pub fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

/// A mean count or a ratio, with a decimal only where it matters: `1`, `2.4`, `8,760`.
pub fn rounded(number: f64) -> String {
    if number < 10.0 { ((number * 10.0).round() / 10.0).to_string() } else { grouped(number.round() as u64) }
}

/// A time to two or three digits: `4.2 ms`, `310 ms`, `12 s`, `3.5 min`.
pub fn duration(seconds: f64) -> String {
    let units = [(7200.0, 3600.0, "h"), (120.0, 60.0, "min"), (0.9995, 1.0, "s"), (1e-4, 1e-3, "ms")];
    let (_, size, unit) = units.into_iter().find(|unit| seconds >= unit.0).unwrap_or((0.0, 1e-6, "µs"));
    format!("{} {unit}", rounded(seconds / size))
}

/// Text that is no size.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a size; write a number and a unit, such as 50MiB, 50MB or 1.5GiB")]
pub struct SizeError(String);

impl FromStr for ByteSize {
    type Err = SizeError;

    /// `MB` is decimal. `MiB` is binary, and so is a lone `M`, as in Slurm. A number with no unit counts bytes,
    /// but under 1024 it is refused: whoever types `50` does not mean 50 bytes.
    ///
    /// ```
    /// use zarrplan_core::size::ByteSize;
    /// assert_eq!("1.5 gb".parse::<ByteSize>().unwrap().0, 1_500_000_000);
    /// assert_eq!("4G".parse::<ByteSize>().unwrap().0, 4 << 30);
    /// ```
    fn from_str(text: &str) -> Result<Self, SizeError> {
        let lower = text.trim().to_ascii_lowercase();
        let number = lower.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
        let unit = &lower[number.len()..];
        let parse = || {
            let number: f64 = number.trim().replace('_', "").parse().ok()?;
            let power = || unit.get(..1).and_then(|prefix| "kmgtpe".find(prefix)).map(|at| at as u32 + 1);
            let scale = match (unit, unit.get(1..)) {
                ("", _) if number < 1024.0 => return None,
                ("" | "b" | "byte" | "bytes", _) => 1,
                (_, Some("b")) => 1000u64.pow(power()?),
                (_, Some("" | "i" | "ib")) => 1024u64.pow(power()?),
                _ => return None,
            };
            let bytes = (number * scale as f64).round();
            (1.0..u64::MAX as f64).contains(&bytes).then_some(Self(bytes as u64))
        };
        parse().ok_or_else(|| SizeError(text.to_owned()))
    }
}
