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
    assert!(store.create_new("ab", b"first").unwrap() && !store.create_new("ab", b"second").unwrap());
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
