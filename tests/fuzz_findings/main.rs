//! Replays every input that once failed a fuzz target. Each lies in its target's folder here.

#[path = "../../fuzz/src/lib.rs"]
mod targets;

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

type Target = fn(&[u8]);

const TARGETS: &[(&str, Target)] = &[
    ("event_xml", targets::traces::event_xml),
    ("import", targets::import::run),
    ("profiler_xml", targets::traces::profiler_xml),
    ("reader", targets::reader::run),
    ("sql", targets::sql::run),
    ("tds", targets::tds::run),
    ("tracker", targets::tracker::run),
    ("trc", targets::traces::trc),
    ("xel", targets::traces::xel),
];

#[test]
fn no_finding_comes_back() {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz_findings"));
    let (mut replayed, mut failed) = (0, Vec::new());
    for folder in folders.unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let target = TARGETS.iter().find(|(name, _)| folder.ends_with(name));
        let (_, run) = target.expect("each folder is named after a target");
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let input = fs::read(&path).unwrap();
            replayed += 1;
            failed.extend(catch_unwind(|| run(&input)).err().map(|_| path));
        }
    }
    assert!(replayed > 0 && failed.is_empty(), "of {replayed}, these fail: {failed:#?}");
}
