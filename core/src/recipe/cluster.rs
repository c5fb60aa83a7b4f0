//! The site profile: what `zarrplan submit` must know about one cluster.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A batch system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    /// Slurm.
    Slurm,
    /// PBS Professional or OpenPBS.
    Pbs,
}

/// How to submit jobs at one site. It has no bearing on what is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    /// The batch system.
    pub scheduler: Option<Scheduler>,
    /// The account or project to charge.
    pub account: Option<String>,
    /// The queue, which Slurm calls a partition.
    pub queue: Option<String>,
    /// Each job's time limit as `HH:MM:SS`. By default it follows from the job's bytes.
    pub time: Option<String>,
    /// The most parts that may run at once.
    pub max_running: Option<NonZeroUsize>,
    /// More options for every job, each as it would follow `#SBATCH` or `#PBS`.
    pub directives: Option<Vec<String>>,
    /// Shell commands to run first in every job, such as `module load zarrplan`.
    pub setup: Option<Vec<String>>,
}

impl Cluster {
    /// This profile, with what it leaves open taken from `lower`.
    #[must_use]
    pub fn or(self, lower: Self) -> Self {
        Self {
            scheduler: self.scheduler.or(lower.scheduler),
            account: self.account.or(lower.account),
            queue: self.queue.or(lower.queue),
            time: self.time.or(lower.time),
            max_running: self.max_running.or(lower.max_running),
            directives: self.directives.or(lower.directives),
            setup: self.setup.or(lower.setup),
        }
    }
}
