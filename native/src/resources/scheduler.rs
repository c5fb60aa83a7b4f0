//! What Slurm and PBS tell a job through its environment.

use anyhow::{Context, Result};
use zarrplan_core::size::MIB;

/// Looks up an environment variable.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn set(variable: Variables<'_>, name: &str) -> Option<String> {
    variable(name).filter(|value| !value.trim().is_empty())
}

/// The job's cores, and the variable that says so.
pub(super) fn cores(variable: Variables<'_>) -> Result<Option<(usize, &'static str)>> {
    let names = ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NCPUS"];
    let Some((value, name)) = names.into_iter().find_map(|name| Some((set(variable, name)?, name))) else {
        return Ok(None);
    };
    let cores = value.trim().parse().ok().filter(|cores| *cores > 0);
    let cores = cores.with_context(|| format!("{name}={value} is not a count of cores; mend it, or give --threads"))?;
    Ok(Some((cores, name)))
}

/// The job's memory, and the variable that says so.
pub(super) fn memory(variable: Variables<'_>, cores: usize) -> Result<Option<(u64, &'static str)>> {
    let sources =
        [("SLURM_MEM_PER_NODE", MIB, 1), ("SLURM_MEM_PER_CPU", MIB, cores), ("PBS_VMEM", 1, 1), ("PBS_MEM", 1, 1)];
    for (name, bare_unit, times) in sources {
        let Some(value) = set(variable, name) else { continue };
        let bytes = parse_size(&value, bare_unit).and_then(|bytes| bytes.checked_mul(times as u64));
        match bytes.with_context(|| format!("{name}={value} is not a size such as 16gb; mend it, or give --memory"))? {
            0 => {}
            bytes => return Ok(Some((bytes, name))),
        }
    }
    Ok(None)
}

/// A size as schedulers write it, where `16gb`, `16 GB` and `16G` are all binary.
fn parse_size(text: &str, bare_unit: u64) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = match suffix.trim_start() {
        "" => bare_unit,
        "b" => 1,
        suffix => {
            let letter = suffix.strip_suffix("ib").or(suffix.strip_suffix('b')).unwrap_or(suffix);
            1024 << (10 * ["k", "m", "g", "t", "p"].iter().position(|it| *it == letter)?)
        }
    };
    let bytes = number.parse::<f64>().ok()? * unit as f64;
    (bytes < u64::MAX as f64).then_some(bytes as u64)
}
