//! Tells whether two `units` attributes are spellings of one unit. Nothing is ever converted.

use std::collections::BTreeMap;

/// A symbol and its other spellings, which compare without regard to case.
const ALIASES: &[(&str, &[&str])] = &[
    ("K", &["k", "kelvin", "kelvins", "degk", "deg_k", "degree_k", "degrees_k", "degree_kelvin", "degrees_kelvin"]),
    ("degC", &["degc", "celsius", "deg_c", "degree_c", "degrees_c", "degree_celsius", "degrees_celsius", "°c"]),
    ("degN", &["degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen"]),
    ("degE", &["degrees_east", "degree_east", "degrees_e", "degree_e", "degreese", "degreee"]),
    ("deg", &["degree", "degrees"]),
    ("m", &["meter", "meters", "metre", "metres"]),
    ("km", &["kilometer", "kilometers", "kilometre", "kilometres"]),
    ("mm", &["millimeter", "millimeters", "millimetre", "millimetres"]),
    ("s", &["sec", "secs", "second", "seconds"]),
    ("min", &["minute", "minutes"]),
    ("h", &["hr", "hrs", "hour", "hours"]),
    ("d", &["day", "days"]),
    ("kg", &["kilogram", "kilograms"]),
    ("Pa", &["pascal", "pascals"]),
    ("hPa", &["hpa", "mb", "mbar", "millibar", "millibars", "hectopascal", "hectopascals"]),
    ("W", &["watt", "watts"]),
    ("J", &["joule", "joules"]),
    ("%", &["percent"]),
    ("", &["1", "dimensionless", "unitless", "none", "nondimensional"]),
];

/// Whether both name the same unit.
///
/// ```
/// use zarrplan_core::cf::units::same;
/// assert!(same("kg m**-2 s**-1", "kg/m2/s") && same("Kelvin", "K"));
/// assert!(!same("K", "degC") && !same("m", "mm") && !same("m s-1", "m s"));
/// ```
pub fn same(a: &str, b: &str) -> bool {
    a == b || powers(a).is_some_and(|powers_of_a| Some(powers_of_a) == powers(b))
}

/// Each symbol's power, for a plain product or quotient.
fn powers(units: &str) -> Option<BTreeMap<String, i64>> {
    let units = units.replace("**", "").replace('^', "");
    if units.contains('(') {
        return None;
    }
    let mut powers = BTreeMap::new();
    for (part, factors) in units.split('/').enumerate() {
        let factors: Vec<&str> = factors.split([' ', '*', '·']).filter(|factor| !factor.is_empty()).collect();
        // Whether `a/b c` divides by `c` depends on who wrote it.
        if part > 0 && factors.len() != 1 {
            return None;
        }
        for factor in factors {
            let stem = factor.trim_end_matches(|it: char| it.is_ascii_digit() || it == '-');
            let (symbol, power) = match &factor[stem.len()..] {
                power if power.is_empty() || !stem.starts_with(char::is_alphabetic) => (factor, 1),
                power => (stem, i64::from(power.parse::<i16>().ok()?)),
            };
            let lower = symbol.to_lowercase();
            let symbol = ALIASES.iter().find(|(_, others)| others.contains(&lower.as_str())).map_or(symbol, |it| it.0);
            *powers.entry(symbol.to_owned()).or_default() += if part == 0 { power } else { -power };
        }
    }
    powers.retain(|symbol, power| !symbol.is_empty() && *power != 0);
    Some(powers)
}
