//! Inputs that once broke a parser or the code behind it, run again as `fuzz/` runs its own.

mod drive;

use std::fs;
use std::path::Path;

#[test]
fn what_once_broke_stays_mended() {
    let targets = [
        ("classic", drive::classic as fn(&[u8])),
        ("hdf5", drive::hdf5),
        ("json", drive::json),
        ("parquet", drive::parquet),
        ("recipe", drive::recipe),
        ("time", drive::time),
        ("pasted", drive::pasted),
        ("address", drive::address),
    ];
    for find in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzzed/finds")).unwrap() {
        let path = find.unwrap().path();
        println!("{}", path.display());
        let target = targets.iter().find(|(name, _)| path.extension().is_some_and(|ending| ending == *name));
        target.expect("a find's name ends in that of its target").1(&fs::read(&path).unwrap());
    }
}
