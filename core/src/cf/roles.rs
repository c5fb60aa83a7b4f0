//! What a dimension stands for: from its coordinate's CF attributes, or else from whole words in its name.
//!
//! Never from parts of words: `flux`, `platform` and `update` are neither space nor time.

use serde::{Deserialize, Serialize};

use crate::dataset::Attributes;

/// What a dimension stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Time, or a count of steps.
    Time,
    /// A direction on the map, or a list of places.
    Horizontal,
    /// Height, depth or pressure.
    Vertical,
    /// The corners of a cell or the letters of a word, which are never read apart.
    Bounds,
    /// Anything else, such as the members of an ensemble.
    Other,
}

/// In order of precedence: `time_bnds` is bounds, `z_t` is vertical and `eta_t` is horizontal.
const WORDS: [(Role, &str); 5] = [
    (Role::Bounds, "bnds bnd nbnds nbnd bounds nbounds nv nb vertices nvertices nvertex"),
    (Role::Time, "time times ntime timestep datetime date"),
    (Role::Vertical, "z nz lev nlev ilev plev level levels pressure depth height altitude bottom isobaric"),
    (
        Role::Horizontal,
        "lat lon latitude longitude rlat rlon nlat nlon x y nx ny xc yc i j ni nj south west eta xi xt yt xu yu xh yh \
         gridx gridy ncol ncells",
    ),
    (Role::Time, "t nt step record sample day month year hour"),
];

/// The role of a dimension, given the attributes of its coordinate variable if it has one.
///
/// ```
/// use zarrplan_core::cf::roles::{Role, role};
/// assert_eq!(role("valid_time", None), Role::Time);
/// assert_eq!(role("platform", None), Role::Other);
/// ```
pub fn role(dim: &str, coordinate: Option<&Attributes>) -> Role {
    coordinate.and_then(from_attributes).unwrap_or_else(|| from_name(dim))
}

/// The role that a coordinate's attributes declare.
pub fn from_attributes(attrs: &Attributes) -> Option<Role> {
    let text = |name| attrs.text(name).unwrap_or_default().trim().to_ascii_lowercase();
    let (standard_name, units) = (text("standard_name"), text("units"));
    let is_compass = ["degN", "degE"].iter().any(|it| super::units::same(&units.replace(' ', "_"), it));
    Some(match (text("axis").as_str(), standard_name.as_str()) {
        ("t", _) => Role::Time,
        ("x" | "y", _) => Role::Horizontal,
        ("z", _) => Role::Vertical,
        (_, "time" | "forecast_reference_time" | "forecast_period") => Role::Time,
        (_, "latitude" | "longitude" | "grid_latitude" | "grid_longitude") => Role::Horizontal,
        (_, "projection_x_coordinate" | "projection_y_coordinate") => Role::Horizontal,
        (_, "air_pressure" | "depth" | "height" | "altitude" | "model_level_number") => Role::Vertical,
        (_, "realization") => Role::Other,
        _ if super::time::is_time_units(&units) => Role::Time,
        _ if is_compass => Role::Horizontal,
        _ if matches!(units.as_str(), "pa" | "hpa" | "mbar" | "millibar" | "millibars" | "dbar") => Role::Vertical,
        _ if matches!(text("positive").as_str(), "up" | "down") => Role::Vertical,
        _ => return None,
    })
}

fn from_name(dim: &str) -> Role {
    if matches!(dim, "s_rho" | "s_w") {
        return Role::Vertical;
    }
    let words = words(dim);
    let named = |(_, known): &&(Role, &str)| known.split(' ').any(|known| words.iter().any(|word| word == known));
    WORDS.iter().find(named).map_or(Role::Other, |entry| entry.0)
}

/// Whether a name says "time" outright, where `step` or `month` only hint at it.
pub fn names_time(dim: &str) -> bool {
    words(dim).iter().any(|word| WORDS[1].1.split(' ').any(|known| known == word))
}

/// The lower-case words of `validTime_2`, and the whole name, since `nCells` is one word too.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if after_lower && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
        after_lower = letter.is_lowercase();
    }
    spaced.split(|letter: char| !letter.is_alphabetic()).chain([name]).map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_roles_by_whole_words() {
        let cases = [
            (Role::Time, "time Time t valid_time time_counter ocean_time forecast_time datetime date step record"),
            (Role::Time, "sample day month year hour time1 validTime TIME"),
            (Role::Horizontal, "lat lon latitude longitude rlat rlon x y nx ny xc yc i j ni nj south_north"),
            (Role::Horizontal, "west_east west_east_stag eta_rho xi_rho xt_ocean ncol ncells nCells lat_0"),
            (Role::Vertical, "z lev level plev ilev pressure pressure_level depth height altitude bottom_top"),
            (Role::Vertical, "s_rho z_t nVertLevels plev19"),
            (Role::Bounds, "bnds nbnds nv vertices time_bnds"),
            (Role::Other, "max flux platform simulation update station member"),
        ];
        for (expected, names) in cases {
            names.split(' ').for_each(|name| assert_eq!(role(name, None), expected, "{name}"));
        }
    }

    #[test]
    fn attributes_outrank_names() {
        let cases = [
            ("axis", "Z", Role::Vertical),
            ("units", "days since 2000-01-01", Role::Time),
            ("units", "degrees_N", Role::Horizontal),
            ("units", "degree", Role::Bounds),
            ("units", "degrees_kelvin", Role::Bounds),
            ("units", "degrees east", Role::Horizontal),
            ("units", "hPa", Role::Vertical),
            ("positive", "down", Role::Vertical),
            ("standard_name", "realization", Role::Other),
        ];
        for (name, value, expected) in cases {
            let attrs = Attributes::from_iter([(name.to_owned(), value.into())]);
            assert_eq!(role("nv", Some(&attrs)), expected, "{name} = {value}");
        }
    }
}
