//! The one table of flags. The command line is built from it, and the web page's URL uses the same names.

use std::fmt::Display;
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::text::split_names;
use super::{Range, Recipe, RecipeError, suggest};
use crate::zarr::Compression;

/// The flags that a command takes or leaves together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagGroup {
    /// Selection and joining.
    Selection,
    /// Chunks and shards.
    Layout,
    /// Format, codec and precision.
    Encoding,
    /// The span of a template.
    Template,
    /// What an append extends.
    Append,
}

impl FlagGroup {
    pub(super) fn is_for_convert(self) -> bool {
        matches!(self, Self::Selection | Self::Layout | Self::Encoding)
    }
}

/// What follows a flag, with the word that stands for it in help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    /// Nothing, or `=true` or `=false`.
    Nothing,
    /// One value.
    One(&'static str),
    /// One value, or none, which means the second text.
    Optional(&'static str, &'static str),
    /// One value each time that it is given.
    Many(&'static str),
}

/// A flag, and the key that it sets.
#[derive(Debug)]
pub struct Flag {
    /// Its name, without the dashes.
    pub name: &'static str,
    /// Its heading.
    pub group: FlagGroup,
    /// What follows it.
    pub takes: Takes,
    /// One or two sentences for the user.
    pub help: &'static str,
    set: fn(&mut Recipe, &str) -> Result<(), RecipeError>,
    get: fn(&Recipe) -> Vec<String>,
}

impl Flag {
    /// The values with which this flag would give what `recipe` holds.
    pub fn values(&self, recipe: &Recipe) -> Vec<String> {
        let idle = self.name.starts_with("packing") && !recipe.packing.is_enabled();
        if idle { Vec::new() } else { (self.get)(recipe) }
    }
}

impl Recipe {
    /// Applies one flag, named without its dashes. Call [`Self::check`] after the last.
    pub fn set(&mut self, flag: &str, text: &str) -> Result<(), RecipeError> {
        let Some(found) = FLAGS.iter().find(|known| known.name == flag) else {
            return Err(RecipeError(format!(
                "unknown key `{flag}`; {}",
                suggest(flag, FLAGS.iter().map(|it| it.name))
            )));
        };
        (found.set)(self, text)
    }

    /// The names and values of the flags that give this recipe.
    pub fn to_flags(&self) -> Vec<(&'static str, String)> {
        FLAGS.iter().flat_map(|flag| flag.values(self).into_iter().map(|value| (flag.name, value))).collect()
    }
}

/// A row of the table: name, group, what it takes, the form of its text (a module below) and its field, then help.
macro_rules! flag {
    ($name:literal, $group:ident, $takes:expr, $form:ident $($field:ident).+, $help:literal) => {
        Flag {
            name: $name,
            group: FlagGroup::$group,
            takes: $takes,
            help: $help,
            set: |recipe, text| $form::set(&mut recipe.$($field).+, text),
            get: |recipe| $form::get(&recipe.$($field).+),
        }
    };
}

use Takes::{Many, Nothing, One, Optional};

/// Every flag that sets a key of the recipe.
#[rustfmt::skip]
pub const FLAGS: &[Flag] = &[
    flag!("variables", Selection, Many("A,B"), names variables.include,
        "Keep only these variables and their coordinates"),
    flag!("drop-variables", Selection, Many("A,B"), names variables.exclude, "Leave these variables out"),
    flag!("group", Selection, One("PATH"), parsed group, "Take only this group, as the root"),
    flag!("attrs", Selection, One("JSON"), json attrs, "Add attributes to the root: '{\"title\": \"ERA5\"}'"),
    flag!("concat-dim", Selection, Many("A,B"), names concat_dims,
        "Join the inputs along these dimensions [default: found from the coordinates]"),
    flag!("identical-dims", Selection, Many("A,B"), names identical_dims,
        "Take these variables from the first file even if other files differ"),
    flag!("on-overlap", Selection, One("error|first|last"), choice on_overlap,
        "What to do with a step that is in several files [default: error]"),
    flag!("unpack", Selection, Nothing, parsed unpack, "Store packed variables as floats [default with --expect]"),

    flag!("access-pattern", Layout, One("PATTERN"), choice access_pattern,
        "How the store will be read: temporal (a point's series), spatial (a map), balanced (both) or training \
         (everything at one step) [default: balanced]"),
    flag!("read", Layout, Many("DIM:EXTENT,..."), each reads,
        "Plan for this read, such as time:30d,lat:10deg,lon:10deg@0.2. Axes left out are read whole, and @ gives \
         a weight. Repeat it for several reads"),
    flag!("chunking", Layout, One("DIM:N,..."), parsed chunking,
        "Fix chunk lengths, such as time:100,lon:-1 (-1 is the whole axis). Axes left out are planned"),
    flag!("rule", Layout, One("cost|zarrio"), choice rule,
        "Choose chunks by what reads cost, or by zarrio's formula [default: cost]"),
    flag!("target-chunk-size", Layout, One("SIZE"), size target_chunk_size,
        "Make chunks this large or a little smaller, decoded, such as 50MiB [default: planned, 1 to 100 MiB]"),
    flag!("target-chunk-size-mb", Layout, One("N"), number target_chunk_size_mb,
        "The same, in MiB [env: ZARRIFY_TARGET_CHUNK_SIZE_MB]"),
    flag!("shards", Layout, One("auto|none|DIM:N,..."), parsed shards,
        "Gather chunks into larger objects. auto does so when there would be very many [default: auto]"),
    flag!("storage", Layout, One("local|hpc|cloud"), choice storage,
        "Where the store will be read from [default: local]"),
    flag!("chunk-domain", Layout, One("spatial|temporal"), choice chunk_domain,
        "Cut only space and keep time whole, or only time and keep space whole"),
    flag!("expect", Layout, One("DIM:N"), parsed expect, "Plan for a store that will grow to this length"),
    flag!("stats-until", Layout, One("DATE"), parsed stats_until,
        "For training: measure mean, std, min, max and nan_count only up to the end of this year, month or day, such \
         as 2019 or 2019-12-31 [default: all steps]"),
    flag!("time-dim", Layout, One("DIM"), parsed time.dim,
        "Plan this dimension as time [default: found from attributes and names]"),

    flag!("compression", Encoding, One("CODEC"), codec compression,
        "auto, none, zstd:3, gzip:5 or blosc:zstd:1[:shuffle|bitshuffle|noshuffle] [default: auto]"),
    flag!("zarr-format", Encoding, One("3|2"), number zarr_format, "The Zarr format [default: 3]"),
    flag!("packing", Encoding, Optional("8|16|32", "16"), bits packing,
        "Store floats as scaled integers of this many bits, 16 if none is given. This loses precision"),
    flag!("packing-range", Encoding, Many("VAR=MIN:MAX"), ranges packing,
        "Pack a variable for this range instead of that of its values"),
    flag!("packing-exclude", Encoding, Many("A,B"), names packing.exclude, "Do not pack these variables"),
    flag!("packing-buffer", Encoding, One("SHARE"), number packing.auto_buffer_factor,
        "Widen a range found from the values by this share [default: 0.01]"),
    flag!("keep-bits", Encoding, One("N"), number keep_bits,
        "Round floats to N bits of mantissa, so that they compress better. This loses precision"),

    flag!("global-start", Template, One("TIME"), parsed time.global_start, "The template's first step"),
    flag!("global-end", Template, One("TIME"), parsed time.global_end, "The template's last step"),
    flag!("freq", Template, One("STEP"), parsed time.freq, "The template's step, such as 1D, 6h, 30min or 1MS"),
    flag!("append-dim", Append, One("DIM"), parsed time.append_dim, "The dimension to extend"),
];

type Outcome = Result<(), RecipeError>;

fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, RecipeError> {
    text.parse().map_err(|error: T::Err| RecipeError(error.to_string()))
}

mod parsed {
    use super::*;

    pub fn set<T: FromStr<Err: Display>>(field: &mut Option<T>, text: &str) -> Outcome {
        parse(text).map(|value| *field = Some(value))
    }

    pub fn get<T: Display>(field: &Option<T>) -> Vec<String> {
        field.iter().map(T::to_string).filter(|text| !text.is_empty()).collect()
    }
}

mod number {
    pub use super::parsed::get;
    use super::*;

    pub fn set<T: FromStr<Err: Display>>(field: &mut Option<T>, text: &str) -> Outcome {
        parsed::set(field, text.trim()).map_err(|_| RecipeError(format!("`{text}` is not a number that it can take")))
    }
}

mod size {
    pub use super::parsed::set;
    use crate::size::ByteSize;

    pub fn get(field: &Option<ByteSize>) -> Vec<String> {
        field.iter().map(|size| size.exact()).collect()
    }
}

mod codec {
    use super::*;
    use crate::recipe::CompressionKeys;

    pub fn set(field: &mut Option<CompressionKeys>, text: &str) -> Outcome {
        parse::<Compression>(text).map(|compression| *field = Some(compression.into()))
    }

    pub fn get(field: &Option<CompressionKeys>) -> Vec<String> {
        field.iter().map(|keys| keys.compression.to_string()).collect()
    }
}

mod each {
    use super::*;

    pub fn set<T: FromStr<Err: Display>>(field: &mut Option<Vec<T>>, text: &str) -> Outcome {
        parse(text).map(|value| field.get_or_insert_default().push(value))
    }

    pub fn get<T: Display>(field: &Option<Vec<T>>) -> Vec<String> {
        field.iter().flatten().map(T::to_string).collect()
    }
}

mod names {
    use super::*;

    pub fn set(field: &mut Option<Vec<String>>, text: &str) -> Outcome {
        if split_names(text).next().is_none() {
            return Err(RecipeError("it names nothing; give names with commas between them".into()));
        }
        field.get_or_insert_default().extend(split_names(text));
        Ok(())
    }

    pub fn get(field: &Option<Vec<String>>) -> Vec<String> {
        parsed::get(&field.as_ref().map(|names| names.join(",")))
    }
}

mod choice {
    use serde::de::value::StrDeserializer;

    use super::*;

    impl serde::de::Error for RecipeError {
        fn custom<T: Display>(message: T) -> Self {
            Self(message.to_string())
        }

        fn unknown_variant(typed: &str, known: &'static [&'static str]) -> Self {
            Self(format!("unknown value `{typed}`; {}", suggest(typed, known.iter().copied())))
        }
    }

    pub fn set<T: DeserializeOwned>(field: &mut Option<T>, text: &str) -> Outcome {
        T::deserialize(StrDeserializer::new(&text.trim().to_lowercase())).map(|value| *field = Some(value))
    }

    pub fn get<T: Serialize>(field: &Option<T>) -> Vec<String> {
        json::get(field).iter().map(|quoted| quoted.trim_matches('"').to_owned()).collect()
    }
}

mod json {
    use super::*;

    pub fn set<T: DeserializeOwned>(field: &mut Option<T>, text: &str) -> Outcome {
        let explain = |cause| RecipeError(format!("`{text}` is not a JSON object like {{\"title\": \"A\"}}: {cause}"));
        serde_json::from_str(text).map(|value| *field = Some(value)).map_err(explain)
    }

    pub fn get<T: Serialize>(field: &Option<T>) -> Vec<String> {
        field.iter().filter_map(|value| serde_json::to_string(value).ok()).collect()
    }
}

mod bits {
    use super::*;
    use crate::recipe::Packing;

    pub fn set(packing: &mut Packing, text: &str) -> Outcome {
        packing.enabled = Some(true);
        parsed::set(&mut packing.bits, text.trim())
            .map_err(|_| RecipeError(format!("`{text}` is not 8, 16 or 32; before a path, write --packing 16")))
    }

    pub fn get(packing: &Packing) -> Vec<String> {
        vec![packing.bits().to_string()]
    }
}

mod ranges {
    use super::*;
    use crate::recipe::Packing;

    pub fn set(packing: &mut Packing, text: &str) -> Outcome {
        let split = || {
            let (name, range) = text.rsplit_once('=')?;
            let (min, max) = range.split_once(':')?;
            Some((name.trim().to_owned(), Range { min: min.trim().parse().ok()?, max: max.trim().parse().ok()? }))
        };
        let entry = split().ok_or_else(|| RecipeError(format!("`{text}` is not a range; write it as t2m=180:340")))?;
        packing.enabled = Some(true);
        packing.manual_ranges.get_or_insert_default().extend([entry]);
        Ok(())
    }

    pub fn get(packing: &Packing) -> Vec<String> {
        packing.manual_ranges.iter().flatten().map(|(name, it)| format!("{name}={}:{}", it.min, it.max)).collect()
    }
}
