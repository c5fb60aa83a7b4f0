use std::fs;
use std::io::{ErrorKind, Write};

use super::*;

fn keys(store: &Store, prefix: &str) -> Vec<String> {
    store.list(prefix).unwrap().into_iter().map(|entry| entry.key).collect()
}

fn folder() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Storage::default().store(&format!("file://{}/out", folder.path().display())).unwrap();
    (folder, store)
}

#[test]
fn a_store_writes_lists_and_deletes() {
    let (_folder, store) = folder();
    assert_eq!((store.get("a/b").unwrap(), keys(&store, "")), (None, vec![]));
    store.put("a/b/c", b"long").unwrap();
    store.replace("a/b/c", b"new").unwrap();
    store.put("a/x", b"first").unwrap();
    store.rename("a/x", "ab").unwrap();
    assert_eq!(store.get("ab").unwrap().unwrap(), b"first");
    assert_eq!(store.children("").unwrap(), ["a/", "ab"]);

    store.writer("a/b/c", true).unwrap().write_all(b"dropped").unwrap();
    store.writer("a/d", false).unwrap().write_all(b"dropped").unwrap();
    assert_eq!(store.get("a/b/c").unwrap().unwrap(), b"new");
    assert_eq!(keys(&store, "a"), ["a/b/c"]);

    store.flush().unwrap();
    store.delete_prefix("a").unwrap();
    assert_eq!(keys(&store, ""), ["ab"]);
}

#[test]
fn a_key_cannot_leave_the_root() {
    let (folder, store) = folder();
    for key in ["../x", "a/../../x", "/x", "a//b", ""] {
        assert_eq!(store.put(key, b"").unwrap_err().kind(), ErrorKind::InvalidInput, "{key}");
    }
    assert!(store.delete_prefix("..").is_err() && store.delete_prefix("/").is_err());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_listing_survives_a_link_to_its_own_folder() {
    let (_folder, store) = folder();
    store.put("a/b", b"").unwrap();
    std::os::unix::fs::symlink("..", store.local_path().unwrap().join("a/up")).unwrap();
    assert_eq!(keys(&store, ""), ["a/b"]);
}

#[test]
fn a_lock_has_one_holder() {
    let (_folder, store) = folder();
    let held = store.lock("x/lock", false).unwrap();
    assert_eq!(store.lock("x/lock", false).err().unwrap().kind(), ErrorKind::WouldBlock);
    drop(held);
    store.lock("x/lock", true).unwrap();
}

#[test]
fn a_full_disk_is_named_with_its_cure() {
    let message = explain("write", "out/v/c/0", io::Error::from_raw_os_error(libc::ENOSPC)).to_string();
    assert!(
        message.starts_with("cannot write out/v/c/0: No space") && message.contains("free some space"),
        "{message}"
    );
}

#[test]
fn urls_that_differ_only_in_their_secrets_stay_apart() {
    let storage = Storage::default();
    let shown = ["https://h/get?f=a", "https://h/get?f=b", "https://h/get?f=a"].map(|url| storage.admit(url));
    assert_eq!(shown, ["https://h/get", "https://h/get#2", "https://h/get"]);
    assert!(storage.has_secret("https://h/get/key") && !storage.has_secret("https://h/getter"));
    assert_eq!(redact("s3://bucket/day?.nc"), "s3://bucket/day?.nc");
    assert_eq!(redact("az://box/a.nc?sv=1&sig=abc"), "az://box/a.nc");
    assert_eq!(redact("s3://id:se/cret@bucket/a.nc"), "s3://bucket/a.nc");
}

#[test]
fn merged_reads_give_the_bytes_of_single_ones() {
    let mut rng = fastrand::Rng::with_seed(3);
    let file: Arc<dyn ReadAt> = Arc::new((0..3_000_000u32).map(|at| (at % 251) as u8).collect::<Vec<u8>>());
    for turn in 0..20 {
        let starts: Vec<u64> = (0..rng.usize(..40)).map(|_| rng.u64(..2_990_000)).collect();
        let mut ranges: Vec<_> = starts.into_iter().map(|start| start..start + rng.u64(..10_000)).collect();
        if turn % 2 == 0 {
            ranges.sort_by_key(|range| range.start);
        }
        assert!(batched(Arc::clone(&file), 3).read_ranges(&ranges).unwrap() == file.read_ranges(&ranges).unwrap());
    }
}

#[test]
fn concurrent_work_reports_its_first_error() {
    let items: Vec<u32> = (0..100).collect();
    let work = |item: &u32| if *item < 50 { Ok(*item) } else { Err(io::Error::other(item.to_string())) };
    assert_eq!(concurrently(&items[..50], 8, work).unwrap(), items[..50]);
    assert_eq!(concurrently(&items, 8, work).unwrap_err().to_string(), "50");
}
