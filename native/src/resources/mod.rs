//! The cores, memory and scratch space that this process may use.

mod host;
mod scheduler;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use host::Host;
pub use host::{free_space, peak_resident_bytes, resident_bytes};
use serde::Serialize;
use zarrplan_core::recipe::Recipe;
use zarrplan_core::size::{ByteSize, MIB};
use zarrplan_core::zarr::{Codec, Compression};

use crate::storage::Tuning;

const GIB: u64 = 1024 * MIB;
/// A thread's stack, codec contexts and buffers come to about this much.
const BYTES_PER_THREAD: u64 = 16 * MIB;

/// Limits that replace what is detected.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Resources")]
pub struct ResourceFlags {
    /// The most resident memory to use, such as 4GiB [default: what the job or machine has, less a reserve]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// Threads that compute [default: the cores of the job or machine]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Where to spill what does not fit in memory [default: $PBS_JOBFS, $TMPDIR, then the system's]
    #[arg(long, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,
    /// Requests in flight at once [default: 32 for buckets, 8 for web servers, one a thread for files]
    #[arg(long, value_name = "N")]
    pub requests: Option<NonZeroUsize>,
}

/// The limits of a command that only reads headers, and so has no memory to budget and nothing to spill.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Resources")]
pub struct ReadingFlags {
    /// Threads that compute [default: the cores of the job or machine]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Requests in flight at once [default: 32 for buckets, 8 for web servers, one a thread for files]
    #[arg(long, value_name = "N")]
    requests: Option<NonZeroUsize>,
}

impl ReadingFlags {
    /// What the process may use.
    pub fn detect(&self) -> Result<Resources> {
        Resources::detect(&ResourceFlags { threads: self.threads, requests: self.requests, ..Default::default() })
    }
}

/// What this process may use.
#[derive(Clone, Debug, Serialize)]
pub struct Resources {
    /// Threads that compute.
    pub threads: usize,
    /// The memory of the job, the container or the machine.
    pub memory_bytes: u64,
    /// The bound on this process's peak resident memory.
    pub budget_bytes: u64,
    /// The folder in which a run makes its own folder for spill.
    pub temp_dir: PathBuf,
    /// Whether that folder is in RAM, so that spill counts against the budget.
    pub temp_in_ram: bool,
    /// What set the limits: `slurm`, `pbs`, `cgroup` or `host`.
    pub source: &'static str,
    /// The flag, variable or limit that gave the thread count.
    pub threads_from: &'static str,
    /// The variable or limit that gave the memory.
    pub memory_from: &'static str,
    /// Requests in flight, if the user chose.
    pub requests: Option<usize>,
    /// The codecs that the user named. At high levels their contexts take a share of the budget.
    #[serde(skip)]
    pub codecs: Vec<Codec>,
    /// What was changed to fit, for the command to show.
    pub notes: Vec<String>,
}

impl Resources {
    /// Looks at the flags, the scheduler's variables, the cgroup and the machine, in that order.
    pub fn detect(flags: &ResourceFlags) -> Result<Self> {
        let variable = |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        Self::decide(flags, &variable, Host::detect())
    }

    fn decide(flags: &ResourceFlags, variable: scheduler::Variables<'_>, host: Host) -> Result<Self> {
        let mut notes = Vec::new();
        // A variable that does not parse stops the run, unless a flag has made it irrelevant.
        let cores = overridden(scheduler::cores(variable), flags.threads.is_some(), &mut notes)?;
        let asked = flags.threads.map(|threads| (threads.get(), "--threads"));
        let (job_cores, _) = cores.or(asked).unwrap_or((host.cores, "host"));
        let (wanted, threads_from) = asked.or(cores).unwrap_or((host.cores, "host"));

        let granted = overridden(scheduler::memory(variable, job_cores), flags.memory.is_some(), &mut notes)?;
        let (memory_bytes, memory_from) = match (granted.unwrap_or((host.memory, "host")), host.cgroup_limit) {
            ((bytes, _), Some(limit)) if limit < bytes => (limit, "cgroup"),
            (found, _) => found,
        };

        let mut budget_bytes = flags.memory.map_or(default_budget(memory_bytes), |size| size.0);
        if budget_bytes > memory_bytes && (memory_from == "cgroup" || host.cgroup_limit == Some(memory_bytes)) {
            budget_bytes = default_budget(memory_bytes);
            let (limit, budget) = (ByteSize(memory_bytes), ByteSize(budget_bytes));
            notes.push(format!("--memory is above the cgroup's limit of {limit}; using {budget}"));
        }
        let threads = wanted.min(usize::try_from(budget_bytes / BYTES_PER_THREAD).unwrap_or(usize::MAX)).max(1);
        if threads < wanted {
            notes.push(format!("using {threads} of {wanted} threads, to fit in {}", ByteSize(budget_bytes)));
        }

        let named = ["PBS_JOBFS", "TMPDIR"].into_iter().find_map(|name| variable(name).filter(|it| !it.is_empty()));
        let temp_dir = flags.temp_dir.clone().or(named.map(PathBuf::from)).unwrap_or_else(|| "/tmp".into());
        ensure!(!temp_dir.is_file(), "{} is a file; give --temp-dir a folder", temp_dir.display());

        Ok(Self {
            threads,
            memory_bytes,
            budget_bytes,
            temp_in_ram: host::is_in_ram(&temp_dir),
            temp_dir,
            source: source_of(memory_from, cores.map_or("host", |(_, from)| from)),
            threads_from,
            memory_from,
            requests: flags.requests.map(NonZeroUsize::get),
            codecs: Vec::new(),
            notes,
        })
    }

    /// These resources, for writing as `recipes` say.
    #[must_use]
    pub fn for_recipes<'a>(self, recipes: impl IntoIterator<Item = &'a Recipe>) -> Self {
        let named =
            |recipe: &Recipe| if let Compression::Fixed(codec) = recipe.compression() { Some(codec) } else { None };
        self.for_codecs(recipes.into_iter().filter_map(named))
    }

    /// These resources for a run that writes with `codecs`.
    pub fn for_codecs(self, codecs: impl IntoIterator<Item = Codec>) -> Self {
        Self { codecs: codecs.into_iter().collect(), ..self }
    }

    /// Requests to keep in flight for `location`.
    pub fn requests_for(&self, location: &str) -> usize {
        self.requests.or(Tuning::of(location).requests).unwrap_or(self.threads)
    }
}

/// All of `memory` but a reserve: a fifth, held to 4..50 GiB, and at most half.
fn default_budget(memory: u64) -> u64 {
    memory - (memory / 5).clamp(4 * GIB, 50 * GIB).min(memory / 2)
}

fn overridden<T>(found: Result<Option<T>>, by_flag: bool, notes: &mut Vec<String>) -> Result<Option<T>> {
    found.or_else(|error| {
        ensure!(by_flag, error);
        notes.push(error.to_string());
        Ok(None)
    })
}

fn source_of(memory_from: &'static str, cores_from: &'static str) -> &'static str {
    match if memory_from == "host" { cores_from } else { memory_from } {
        name if name.starts_with("SLURM") => "slurm",
        name @ ("host" | "cgroup") => name,
        _ => "pbs",
    }
}
