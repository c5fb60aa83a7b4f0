use std::path::Path;

use super::*;

const NODE: Host = Host { cores: 64, memory: 512 * GIB, cgroup_limit: None };

fn decide(flags: &ResourceFlags, variables: &[(&str, &str)], host: Host) -> Result<Resources> {
    let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    Resources::decide(flags, &variable, host)
}

fn found(variables: &[(&str, &str)]) -> (usize, u64, &'static str) {
    let resources = decide(&ResourceFlags::default(), variables, NODE).unwrap();
    (resources.threads, resources.memory_bytes, resources.source)
}

#[test]
fn schedulers_come_before_the_host() {
    assert_eq!(found(&[]), (64, 512 * GIB, "host"));
    assert_eq!(found(&[("SLURM_CPUS_ON_NODE", "8"), ("SLURM_MEM_PER_NODE", "16384")]), (8, 16 * GIB, "slurm"));
    let per_cpu = [
        ("SLURM_CPUS_PER_TASK", "4"),
        ("SLURM_CPUS_ON_NODE", "8"),
        ("SLURM_MEM_PER_NODE", "0"),
        ("SLURM_MEM_PER_CPU", "2G"),
    ];
    assert_eq!(found(&per_cpu), (4, 8 * GIB, "slurm"));
    assert_eq!(found(&[("NCPUS", "2"), ("PBS_NCPUS", "9"), ("PBS_VMEM", "4294967296")]), (2, 4 * GIB, "pbs"));
    for (text, bytes) in [("16 GB", 16 * GIB), ("1.5gib", 3 * GIB / 2), ("2048mb", 2 * GIB), ("1T", 1024 * GIB)] {
        assert_eq!(found(&[("PBS_MEM", text)]).1, bytes, "{text}");
    }
}

#[test]
fn a_value_that_does_not_parse_is_reported() {
    let bad = [("PBS_MEM", "lots"), ("PBS_MEM", "-1"), ("SLURM_MEM_PER_NODE", "9999999p"), ("NCPUS", "0")];
    for (name, value) in bad {
        let error = decide(&ResourceFlags::default(), &[(name, value)], NODE).unwrap_err();
        assert!(error.to_string().starts_with(&format!("{name}={value} ")), "{error}");
    }
    let flags = ResourceFlags { memory: Some(ByteSize(2 * GIB)), ..Default::default() };
    let resources = decide(&flags, &[("PBS_MEM", "lots")], NODE).unwrap();
    assert_eq!((resources.budget_bytes, resources.notes.len()), (2 * GIB, 1));
}

#[test]
fn the_reserve_is_a_fifth_within_bounds() {
    for (memory, budget) in [(2, 1), (8, 4), (16, 12), (100, 80), (1000, 950)] {
        assert_eq!(default_budget(memory * GIB), budget * GIB);
    }
}

#[test]
fn a_cgroup_caps_memory_and_so_threads() {
    let host = Host { cgroup_limit: Some(256 * MIB), ..NODE };
    let flags = ResourceFlags { memory: Some(ByteSize(GIB)), ..Default::default() };
    let resources = decide(&flags, &[("SLURM_MEM_PER_NODE", "4096")], host).unwrap();
    assert_eq!((resources.memory_bytes, resources.budget_bytes, resources.threads), (256 * MIB, 128 * MIB, 8));
    assert_eq!(resources.notes[1], "using 8 of 64 threads, to fit in 128 MiB");
}

#[test]
fn cgroup_limits_are_found_in_both_versions_and_in_parents() {
    let limit = |files: &[(&str, &str)]| {
        host::cgroup_limit(&|path| files.iter().find(|it| Path::new(it.0) == path).map(|it| it.1.to_owned()))
    };
    let v2 = [
        ("/proc/self/cgroup", "0::/job/step\n"),
        ("/sys/fs/cgroup/job/step/memory.max", "max\n"),
        ("/sys/fs/cgroup/job/memory.max", "1000\n"),
    ];
    assert_eq!(limit(&v2), Some(1000));
    assert_eq!(limit(&v2[..2]), None);
    let v1 = [
        ("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n"),
        ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n"),
    ];
    assert_eq!(limit(&v1), Some(2000));
}

#[test]
fn spill_goes_to_the_job_folder_first() {
    let temp_dir = |variables| decide(&ResourceFlags::default(), variables, NODE).unwrap().temp_dir;
    assert_eq!(temp_dir(&[("TMPDIR", "/scratch"), ("PBS_JOBFS", "/jobfs/1")]), Path::new("/jobfs/1"));
    assert_eq!(temp_dir(&[("TMPDIR", "/scratch"), ("PBS_JOBFS", "")]), Path::new("/scratch"));
}
