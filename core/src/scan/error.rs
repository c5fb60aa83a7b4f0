//! Why a file could not be scanned.

use std::io;

use super::Kind;
use crate::dataset::MAX_AXES;
use crate::read::ReadError;

/// A [`Fault`] and the file that has it.
#[derive(Debug, thiserror::Error)]
pub struct ScanError {
    /// The file's name.
    pub file: String,
    /// What is wrong with it.
    pub fault: Fault,
}

impl std::fmt::Display for ScanError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.fault {
            Fault::Data(error) => error.fmt(f),
            fault => write!(f, "{}: {fault}", self.file),
        }
    }
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Reading failed.
    #[error("cannot read it: {0}")]
    Io(io::Error),
    /// It is neither NetCDF nor HDF5.
    #[error("{}", .0.refusal())]
    Foreign(Kind),
    /// It ends before its header says.
    #[error("it is cut off: it has {size} bytes, but its header describes at least {needed}; download it again")]
    #[expect(missing_docs)]
    CutOff { size: u64, needed: u64 },
    /// Its header contradicts itself or the format.
    #[error("its header is damaged: {0}; fetch the file again")]
    Damaged(String),
    /// It may be valid, but passes a limit.
    #[error("{0}, which is past the limit; copy the variables that you need to another file (ncks, h5copy)")]
    Limit(String),
    /// It is valid, but only libnetcdf can read it.
    #[error("it uses {0}, which only the reference readers can read")]
    Declined(String),
    /// A coordinate or a string could not be decoded. The error names the file.
    #[error(transparent)]
    Data(#[from] ReadError),
}

impl From<hdf5_reader::error::Error> for Fault {
    fn from(error: hdf5_reader::error::Error) -> Self {
        match error {
            hdf5_reader::error::Error::Io(error) => Self::Io(error),
            other => Self::Damaged(other.to_string()),
        }
    }
}

pub(super) type Result<T> = std::result::Result<T, Fault>;

/// Refuses a variable with more axes than Zarr's readers take.
pub(super) fn check_axes(name: &str, count: u64) -> Result<()> {
    if count <= MAX_AXES as u64 {
        Ok(())
    } else {
        Err(Fault::Limit(format!("`{name}` has more than {MAX_AXES} dimensions")))
    }
}

pub(super) fn damaged(what: impl Into<String>) -> Fault {
    Fault::Damaged(what.into())
}
