//! The jobs of a conversion in parts, each with the memory and the time that its schedule calls for.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use zarrplan_core::size::{ByteSize, MIB};

use super::{Forecast, Order, Step};
use crate::resources::{self, ResourceFlags, Resources};
use crate::storage::{self, StorageFlags};

/// Small jobs start soonest, and more parts do what more threads would.
const THREADS: usize = 4;
/// Past this a part spills, unless it is given more.
const MOST_MEMORY: u64 = 16 << 30;
/// A slow codec on a busy file system. A job that ends early costs nothing, and one that is cut off resumes.
const BYTES_PER_THREAD_SECOND: u64 = 20 * MIB;
const SPARE_SECONDS: u64 = 600;
const INPUTS_PER_SECOND: u64 = 10;

/// The resources to plan a part for: those asked for, else a modest share of a node that is like this machine.
pub fn part_resources(flags: &ResourceFlags) -> Result<Resources> {
    let here = Resources::detect(flags)?;
    Ok(Resources {
        threads: flags.threads.map_or(here.threads.min(THREADS), Into::into),
        budget_bytes: flags.memory.map_or(here.budget_bytes.min(MOST_MEMORY), |size| size.0),
        temp_in_ram: false,
        ..here
    })
}

/// A path as a script can name it.
pub fn path_text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not UTF-8; rename it"))
}

/// Prepare, the first stage if there are two, the parts, and finish.
pub fn chain(
    order: Order<'_>,
    forecast: &Forecast<'_>,
    asked: &ResourceFlags,
    reach: &StorageFlags,
) -> Result<Vec<Step>> {
    let (program, store) = (path_text(&std::env::current_exe()?)?, &order.request.location);
    for given in order.inputs.iter().map(|it| it.trim_start_matches('@')).chain([store.as_str()]).chain(order.scratch) {
        let shown = storage::redact(given);
        ensure!(shown == given, "a job script would show the secret in {shown}; put such URLs in a private @list.txt");
    }
    let mut reaching = Vec::from_iter(reach.anonymous.then(|| "--anonymous".to_owned()));
    reaching.extend(reach.endpoint.iter().map(|it| format!("--endpoint={it}")));
    let mut common = order.recipe.to_arguments();
    common.extend(reaching.iter().cloned());
    common.extend(order.request.overwrite.then(|| "--overwrite".into()));
    common.extend(order.scratch.map(|it| format!("--scratch={it}")));
    common.extend(asked.temp_dir.as_deref().map(path_text).transpose()?.map(|it| format!("--temp-dir={it}")));
    common.extend(asked.requests.map(|it| format!("--requests={it}")));
    common.extend([format!("--output={store}"), "--".into()].into_iter().chain(order.inputs.iter().cloned()));

    let Forecast { conversion, parts } = forecast;
    let threads = conversion.schedule.threads;
    let with_room = |bytes: u64| (bytes + bytes / 4 + 64 * MIB).next_multiple_of(64 * MIB);
    let budget = asked.memory.map_or(with_room(conversion.schedule.memory), |size| size.0);
    let seconds = |bytes: u64| SPARE_SECONDS + bytes / (BYTES_PER_THREAD_SECOND * threads.min(THREADS) as u64);
    let step = |name, only: Option<&str>, budget: u64, seconds| {
        let mut arguments = Vec::from_iter(only.map(|it| format!("--only={it}")));
        arguments.extend([format!("--threads={threads}"), format!("--memory={}", ByteSize(budget).exact())]);
        arguments.extend(common.iter().cloned());
        // A job is also charged for the pages that it has written and the system has not yet stored.
        let (memory, command) = (with_room(budget) + 128 * MIB, [program.clone(), "convert".into()]);
        Step { name, threads, memory, seconds, parts: Some(order.count), command, arguments }
    };

    // Finding a range to pack into reads the variable once more, in the one job that plans.
    let given = |path: &String| order.recipe.packing.manual_ranges.as_ref().is_some_and(|it| it.contains_key(path));
    let ranged = conversion.cube.variables.iter().filter(|it| conversion.frozen.ranges.contains_key(&it.path));
    let ranged: u64 = ranged.filter(|it| !given(&it.path)).map(|it| 2 * it.bytes()).sum();
    let scanning = conversion.frozen.inputs as u64 / INPUTS_PER_SECOND;
    let planning = budget.max(with_room(2 * resources::peak_resident_bytes()));
    let mut prepare = Step { parts: None, ..step("prepare", Some("plan"), planning, seconds(ranged) + scanning) };
    prepare.arguments.insert(0, format!("--part=0/{}", order.count));
    let finish = Step {
        name: "finish",
        threads: 1,
        seconds: SPARE_SECONDS + scanning,
        command: [program.clone(), "finish".into()],
        arguments: reaching.into_iter().chain(["--".into(), store.clone()]).collect(),
        ..prepare
    };

    let largest = |bytes: Vec<u64>| seconds((bytes.into_iter().max().unwrap_or(0) as f64 * parts.decodings) as u64);
    let spill = parts.is_staged().then(|| step("spill", Some("spill"), budget, largest(forecast.spill_bytes())));
    let write = step("parts", None, budget, largest(forecast.write_bytes()));
    Ok([Some(prepare), spill, Some(write), Some(finish)].into_iter().flatten().collect())
}
