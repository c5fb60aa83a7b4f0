//! How joining gets at data that the scan did not load.

use crate::dataset::{Dataset, Values, Variable};
use crate::read::{Cells, ReadCell, ReadError};

/// Work on a variable's cells, given a way to read them.
pub type Lent<'a> = dyn FnMut(&Cells<'_>, &mut ReadCell<'_>) -> Result<(), ReadError> + 'a;

/// Reads variables. It is asked in batches where there are any, which it may answer in parallel.
pub trait Contents {
    /// Calls `work` once for this variable, or fails.
    fn lend(&self, held: (&Dataset, &Variable), work: &mut Lent<'_>) -> Result<(), ReadError>;

    /// [`Cells::values`] of each variable.
    fn values(&self, wanted: &[(&Dataset, &Variable)]) -> Result<Vec<Values>, ReadError> {
        wanted.iter().map(|held| with(self, *held, |cells, read| cells.values(read))).collect()
    }

    /// [`Cells::digest`] of each variable.
    fn digests(&self, wanted: &[(&Dataset, &Variable)]) -> Result<Vec<u128>, ReadError> {
        wanted.iter().map(|held| with(self, *held, |cells, read| cells.digest(read))).collect()
    }
}

/// [`Contents::lend`], for work with a result.
pub(super) fn with<T>(
    contents: &(impl Contents + ?Sized),
    held: (&Dataset, &Variable),
    work: impl Fn(&Cells<'_>, &mut ReadCell<'_>) -> Result<T, ReadError>,
) -> Result<T, ReadError> {
    let mut result = None;
    contents.lend(held, &mut |cells, read| work(cells, read).map(|done| result = Some(done)))?;
    result.ok_or_else(|| Cells::new(held.0, held.1).unreadable("cannot be read here"))
}
