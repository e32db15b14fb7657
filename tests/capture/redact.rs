use sqlhop_capture::file::Reader;
use sqlhop_capture::record::Record;

use crate::support::folder::Folder;

/// Every text and request in a capture, with UTF-16's zeros dropped.
fn contents(folder: &Folder, name: &str) -> String {
    let show = |record: Record| match record {
        Record::Fragment(fragment) => String::from_utf8_lossy(&fragment.data).replace('\0', ""),
        record => format!("{record:?}"),
    };
    Reader::open(&[folder.path(name)]).unwrap().map(show).collect()
}

#[test]
fn a_redacted_copy_has_no_literal_and_the_same_forecast() {
    let folder = Folder::new();
    folder.import("drivers/pymssql_commit_per_row.pcap", "whole.hop");
    folder.ok("redact whole.hop --capture bare.hop");
    assert!(contents(&folder, "whole.hop").contains("s line 7"));
    assert!(!contents(&folder, "bare.hop").contains("s line"));
    let [whole, bare] =
        ["whole", "bare"].map(|name| folder.json(&format!("report {name}.hop --rtt 5ms")));
    for key in ["/requests", "/rows", "/patterns", "/runs/0/predicted_s"] {
        assert_eq!(whole.pointer(key).unwrap(), bare.pointer(key).unwrap(), "{key}");
    }
    folder.refuses("redact whole.hop --capture bare.hop", 1, "--force");
    assert_ne!(folder.run("redact whole.hop --capture whole.hop --force").code, 0);
    assert!(contents(&folder, "whole.hop").contains("s line 7"));
}

#[test]
fn every_command_states_a_loss_and_a_redacted_copy_keeps_it() {
    let folder = Folder::new();
    folder.import("drivers/jdbc_cursor.pcap", "whole.hop");
    let whole = std::fs::read(folder.path("whole.hop")).unwrap();
    folder.write("cut.hop", &whole[..whole.len() - 1]);
    for (line, words) in [
        ("report cut.hop", "cut short"),
        ("replay cut.hop --rtt 1ms", "cut short"),
        ("compare whole.hop cut.hop", "cut short"),
        ("export cut.hop --format csv", "cut short"),
        ("redact cut.hop --capture bare.hop", "cut short"),
        ("report bare.hop", "incomplete"),
    ] {
        let ran = folder.run(line);
        let said = (ran.stdout + &ran.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(ran.code == 0 && said.contains(words), "{line}: {said}");
    }
}
