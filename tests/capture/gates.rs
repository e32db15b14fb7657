//! A gate never passes on what it did not see, whoever reads its output.

use crate::support::folder::Folder;
use crate::support::scripted::{MS, Script};

fn captures() -> Folder {
    let folder = Folder::new();
    Script::new(MS).connect("a").repeat("INSERT t", 30, MS).write(&folder.path("near.hop"));
    Script::new(9 * MS).connect("a").repeat("INSERT t", 30, MS).write(&folder.path("far.hop"));
    folder
}

#[test]
fn no_gate_passes_on_a_capture_that_is_cut_or_has_a_gap_or_is_empty() {
    let folder = captures();
    let whole = std::fs::read(folder.path("near.hop")).unwrap();
    folder.write("cut.hop", &whole[..whole.len() - 1]);
    folder.import("cases/gate_gap.pcap.gz", "gap.hop");
    Script::new(MS).connect("a").write(&folder.path("empty.hop"));
    let both = ["report # --max-requests 9999", "replay # --rtt 1ms --max-slowdown 9999"];
    let compare =
        ["compare near.hop # --max-slowdown 9999", "compare # near.hop --max-slowdown 9999"];
    for gate in both.iter().chain(&compare) {
        folder.ok(&gate.replace('#', "near.hop"));
        for capture in ["cut.hop", "gap.hop", "empty.hop"] {
            let ran = folder.run(&gate.replace('#', capture));
            assert!(ran.code == 1 && ran.stderr.contains("cannot be judged"), "{gate} {capture}");
        }
    }
    assert_eq!(folder.run("report cut.hop --max-requests 5").code, 3);
}

#[test]
fn the_status_is_the_same_when_nobody_reads_the_output() {
    let folder = captures();
    for (line, code) in [
        ("report near.hop --max-requests 5", 3),
        ("replay near.hop --rtt 50ms --max-slowdown 2 --json", 3),
        ("compare near.hop far.hop --max-slowdown 2", 3),
        ("report near.hop --max-requests 50", 0),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = folder.command(line).stdout(closed).output().unwrap();
        assert_eq!(ran.status.code(), Some(code), "{line}");
    }
}
