//! Files as Wireshark's tools and tcpdump write them.

use std::path::Path;
use std::process::Command;

use crate::{drivers, import, try_import};

const SAMPLE: &str = "pyodbc_concurrent4.pcap";

/// Runs a command line in `folder`, where `in.pcap` is the sample. False if it is not installed.
fn run(folder: &Path, line: &str) -> bool {
    std::fs::copy(drivers().join(SAMPLE), folder.join("in.pcap")).unwrap();
    let words: Vec<&str> = line.split(' ').collect();
    let Ok(output) = Command::new(words[0]).args(&words[1..]).current_dir(folder).output() else {
        crate::support::skipped(&format!("{} is not installed", words[0]));
        return false;
    };
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::write(folder.join("out-stdout"), output.stdout).unwrap();
    true
}

fn written(folder: &Path) -> Vec<Vec<u8>> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let is_output =
        |entry: &std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("out");
    entries.filter(is_output).map(|entry| std::fs::read(entry.path()).unwrap()).collect()
}

#[test]
fn their_formats_give_the_same_exchanges() {
    let original = import(std::fs::read(drivers().join(SAMPLE)).unwrap());
    for line in [
        "editcap -F pcapng --capture-comment note -a 5:remark in.pcap out",
        "editcap -F nsecpcap in.pcap out",
        "editcap -F modpcap in.pcap out",
        "editcap -C 14 -L -T rawip in.pcap out",
        "editcap -c 150 in.pcap out.pcapng",
        "mergecap -I none -w out in.pcap in.pcap",
        "tshark -r in.pcap -w out",
        "tcpdump --time-stamp-precision=nano -r in.pcap -w -",
    ] {
        let folder = tempfile::tempdir().unwrap();
        if run(folder.path(), line) {
            try_import(&written(folder.path()), &[]).unwrap().assert_same_as(&original, line);
        }
    }
}

#[test]
fn their_cut_packets_give_the_same_requests() {
    let folder = tempfile::tempdir().unwrap();
    if run(folder.path(), "editcap -s 128 in.pcap out") {
        assert_eq!(try_import(&written(folder.path()), &[]).unwrap().summary.requests, 411);
    }
}
