//! Ctrl-C and SIGTERM: the first stops a run at its next task, and a second stops it at once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The run was told to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; run the same command again to go on from here")]
pub struct Interrupted;

/// Catches the signals from now on. Before the first write there is nothing to tidy, so they may simply kill.
pub fn catch() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&RAISED))?;
        flag::register(signal, Arc::clone(&RAISED))?;
    }
    // Past `ulimit -f`, a write should fail with an error rather than kill the process.
    flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    Ok(())
}

/// Fails once a signal has come.
pub fn check() -> Result<()> {
    if RAISED.load(Ordering::Relaxed) { Err(Interrupted.into()) } else { Ok(()) }
}
