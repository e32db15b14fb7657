//! No command removes its input, or replaces a file with nothing.

use sqlhop_capture::file::{Options, Reader, Rotation, Writer};

use crate::support::folder::Folder;

fn recorded() -> Folder {
    let folder = Folder::new();
    folder.import("drivers/jdbc_cursor.pcap", "job.hop");
    folder
}

#[test]
fn a_file_that_is_only_named_like_a_part_is_left_alone() {
    let folder = recorded();
    folder.import("drivers/jdbc_cursor.pcap", "job.2025.hop");
    std::fs::copy(folder.path("job.hop"), folder.path("job.20251231.hop")).unwrap();
    folder.ok("redact job.20251231.hop --capture job.hop --force");
    folder.import("drivers/sqlcmd_go200.pcap", "job.hop --force");
    for name in ["job.2025.hop", "job.20251231.hop"] {
        assert_ne!(
            folder.json(&format!("report {name}"))["requests"],
            folder.json("report job.hop")["requests"]
        );
    }
}

#[test]
fn a_part_of_an_input_is_an_input() {
    let folder = recorded();
    let rotation = Rotation { size: Some(1), ..Rotation::default() };
    let options = Options { path: folder.path("parts.hop"), rotation, ..Options::default() };
    let mut writer = Writer::create(&options).unwrap();
    Reader::open(&[folder.path("job.hop")])
        .unwrap()
        .take(8)
        .for_each(|record| writer.write(record));
    writer.finish().unwrap();
    folder.write("hop.toml", "");
    for line in [
        "redact parts.0001.hop --capture parts.hop --force",
        "report parts.hop --html parts.0001.hop --force",
        "export parts.hop --format csv --out parts.0001.hop --force",
        "compare job.hop parts.hop --html parts.0001.hop --force",
        "report job.hop --hop hop.toml --html hop.toml --force",
    ] {
        folder.refuses(line, 2, "also an input");
    }
}

#[test]
fn a_job_that_records_nothing_leaves_the_old_capture() {
    let folder = recorded();
    let old = std::fs::read(folder.path("job.hop")).unwrap();
    let proxy = "proxy --listen 127.0.0.1:0 --upstream 127.0.0.1:1 --tls passthrough --capture job.hop --force --";
    assert_eq!(folder.run(&format!("{proxy} ./no-such-job")).code, 1);
    let idle =
        folder.command(proxy).args([env!("CARGO_BIN_EXE_sqlhop"), "--version"]).output().unwrap();
    assert!(String::from_utf8_lossy(&idle.stderr).contains("was not replaced"));
    assert!(!String::from_utf8_lossy(&idle.stdout).contains("Saved"));
    assert_eq!(std::fs::read(folder.path("job.hop")).unwrap(), old);
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}
