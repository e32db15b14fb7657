use super::*;

#[test]
fn a_hop_file_saved_on_windows_gives_the_same_figures() {
    let folder = tempfile::tempdir().unwrap();
    let typed = "\u{feff}# Zürich\r\nRTT = \"7.5 MS\"\r\nBandwidth = 1 Gbit/s\r\nCommit-Latency = '3ms'\r\n";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [typed.as_bytes(), &utf16] {
        std::fs::write(folder.path().join("My Hop.TOML"), bytes).unwrap();
        let hop = &json(folder.path(), &["hops", "My Hop.TOML"])["hops"][0];
        let figures =
            ["rtt_ms", "bandwidth_bit_s", "commit_latency_ms"].map(|key| number(&hop[key]));
        assert_eq!(figures, [7.5, 1e9, 3.0]);
    }
}

#[test]
fn the_manual_lists_every_preset_and_the_list_fits_a_terminal() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let manual = std::fs::read_to_string(here.join("docs/hops.md")).unwrap();
    let list = stdout(here, &["hops"]);
    assert!(list.lines().all(|line| line.chars().count() <= 100));
    for hop in json(here, &["hops"])["hops"].as_array().unwrap() {
        let name = hop["name"].as_str().unwrap();
        let delay = match hop["rtt_ms"].as_f64().or(hop["commit_latency_ms"].as_f64()).unwrap() {
            ms if ms < 1.0 => format!("{} µs", ms * 1e3),
            ms => format!("{ms} ms"),
        };
        assert!(
            list.contains(name) && manual.contains(&format!("| `{name}` | {delay} |")),
            "{name}"
        );
    }
}

#[test]
fn a_mistake_gets_one_line_with_its_remedy() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("bare.toml"), "rtt = 5").unwrap();
    let refused = |args: &[&str]| refusal(folder.path(), args, 2);
    assert!(refused(&["hops", "azure"]).contains("`sqlhop hops` lists"));
    assert!(refused(&["hops", "bare.toml"]).contains("needs a unit"));
    assert!(refused(&["demo", "--rtt", "5"]).contains("needs a unit"));
    assert!(refused(&["demo", "shapes", "square"]).contains("single, pooled"));
    assert!(!refused(&["probe", "--server", "Server=x;Password=a;secret=b"]).contains("secret"));
}
