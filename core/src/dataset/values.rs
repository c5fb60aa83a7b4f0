//! A whole array held in memory.

use serde::{Deserialize, Serialize};

use super::{DataType, Number, Strings};

/// Elements in C order, as stored: not unpacked and not masked.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Values {
    /// Little-endian elements of any type but [`DataType::String`].
    Fixed(DataType, Vec<u8>),
    /// Strings.
    Text(Strings),
}

impl Values {
    /// Holds `numbers`, each of which `dtype` [can hold](DataType::hold).
    pub fn from_numbers(dtype: DataType, numbers: impl IntoIterator<Item = Number>) -> Self {
        Self::Fixed(dtype, numbers.into_iter().flat_map(|number| dtype.bytes_of(number)).collect())
    }

    /// The elements' bytes; none for strings.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Fixed(_, bytes) => bytes,
            Self::Text(_) => &[],
        }
    }

    /// The elements as numbers; none for strings.
    pub fn numbers(&self) -> impl ExactSizeIterator<Item = Number> + '_ {
        let dtype = match self {
            Self::Fixed(dtype, _) => *dtype,
            Self::Text(_) => DataType::String,
        };
        self.bytes().chunks_exact(dtype.size()).map(move |element| dtype.read(element))
    }

    /// The strings; none for other types.
    pub fn strings(&self) -> &Strings {
        match self {
            Self::Fixed(..) => Strings::NONE,
            Self::Text(strings) => strings,
        }
    }
}
