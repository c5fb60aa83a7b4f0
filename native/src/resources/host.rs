//! What the operating system says about this machine and this process.

use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The machine, as this process sees it.
#[derive(Clone, Copy)]
pub(super) struct Host {
    /// Within the affinity mask and the cgroup's quota.
    pub cores: usize,
    pub memory: u64,
    pub cgroup_limit: Option<u64>,
}

impl Host {
    pub(super) fn detect() -> Self {
        Self {
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            memory: sysconf(libc::_SC_PHYS_PAGES).saturating_mul(sysconf(libc::_SC_PAGESIZE)),
            cgroup_limit: cgroup_limit(&|path| fs::read_to_string(path).ok()),
        }
    }
}

fn sysconf(name: libc::c_int) -> u64 {
    // SAFETY: it takes no pointers.
    u64::try_from(unsafe { libc::sysconf(name) }).unwrap_or(0)
}

/// The lowest memory limit on this process's cgroup or any above it, in version 1 or 2.
pub(super) fn cgroup_limit(read: &dyn Fn(&Path) -> Option<String>) -> Option<u64> {
    let groups = read(Path::new("/proc/self/cgroup"))?;
    let mut files: Vec<PathBuf> = Vec::new();
    for line in groups.lines() {
        let (mount, names, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", &["memory.max", "memory.high"][..], group),
            [_, controllers, group] if controllers.split(',').any(|it| it == "memory") => {
                ("/sys/fs/cgroup/memory", &["memory.limit_in_bytes"][..], group)
            }
            _ => continue,
        };
        // In a container the mount is the group itself, which the last of its ancestors finds.
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            files.extend(names.iter().map(|name| Path::new(mount).join(folder).join(name)));
        }
    }
    files.iter().filter_map(|file| read(file)?.trim().parse().ok()).min()
}

/// This process's resident memory now. Where the system does not tell, its peak.
pub fn resident_bytes() -> u64 {
    status_bytes("VmRSS:").unwrap_or_else(peak_resident_bytes)
}

/// The most resident memory that this process has had.
pub fn peak_resident_bytes() -> u64 {
    // On Linux `getrusage` would count the parent's memory from before the exec.
    status_bytes("VmHWM:").unwrap_or_else(|| {
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: the pointer is to a whole `rusage`, for which all zeros are valid too.
        let usage = unsafe {
            libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
            usage.assume_init()
        };
        usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
    })
}

fn status_bytes(field: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(value.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// The file system that holds `folder`, or would if it were made.
fn file_system(folder: &Path) -> io::Result<rustix::fs::StatFs> {
    let folder = std::path::absolute(folder)?;
    Ok(rustix::fs::statfs(folder.ancestors().find(|it| it.exists()).unwrap_or(&folder))?)
}

/// The bytes that can still be written in `folder`, which need not exist yet.
pub fn free_space(folder: &Path) -> io::Result<u64> {
    let facts = file_system(folder).map_err(|cause| crate::storage::explain("examine", folder.display(), cause))?;
    Ok(facts.f_bavail.saturating_mul(facts.f_bsize as u64))
}

pub(super) fn is_in_ram(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    file_system(folder).is_ok_and(|facts| matches!(facts.f_type as u32, TMPFS | RAMFS))
}
