use super::*;

#[test]
fn without_leave_to_write_it_only_reads() {
    let (folder, server) = (tempfile::tempdir().unwrap(), stand_in());
    let without_password =
        format!("{};Password=", server.connection_string()).replace("Password=", "App=");
    let mut probe = command(folder.path(), &["probe", "--server", &without_password]);
    let output = probe.env("SQLHOP_PASSWORD", sqlhop_stand_in::PASSWORD).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && text.contains("stand-in") && text.contains("--allow-writes"),
        "{text}"
    );
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
    assert_eq!((server.counters().commits, server.counters().errors), (0, 0));
}

#[test]
fn a_saved_probe_is_a_hop_that_holds_the_difference_from_today() {
    let (folder, server) = (tempfile::tempdir().unwrap(), stand_in());
    let (folder, connection) = (folder.path(), server.connection_string());
    server.set_commit_latency(Duration::from_millis(30));
    let today = "rtt = '1us'\n[measured]\nrtt_ms = 0.001\ncommit_latency_ms = 2\n";
    std::fs::write(folder.join("today.toml"), today).unwrap();
    let args = [
        "probe",
        "--server",
        &connection,
        "--allow-writes",
        "--baseline",
        "today.toml",
        "--save",
        "target.toml",
    ];
    let found = json(folder, &args);
    assert!(server.contents().is_empty());

    let hop = &json(folder, &["hops", "target.toml"])["hops"][0];
    let commit = number(&found["commit"]["latency_ms"]);
    assert!(commit > 10.0, "{found}");
    assert!(((number(&hop["added_commit_latency_ms"]) + 2.0) / commit - 1.0).abs() < 0.01, "{hop}");
    assert!(hop["rtt_ms"].is_null() && number(&hop["added_rtt_ms"]) > 0.0);

    let saved = std::fs::read_to_string(folder.join("target.toml")).unwrap();
    assert!(!saved.contains(sqlhop_stand_in::PASSWORD));
    assert!(refusal(folder, &args, 1).contains("--force"));
    assert_eq!(std::fs::read_to_string(folder.join("target.toml")).unwrap(), saved);
}

#[cfg(unix)]
#[test]
fn a_long_run_in_tempdb_keeps_its_samples_at_ctrl_c_and_warns() {
    use std::io::{BufRead, BufReader};

    let (folder, server) = (tempfile::tempdir().unwrap(), stand_in());
    let connection = format!("{};Database=tempdb", server.connection_string());
    let args =
        ["probe", "--server", &connection, "--allow-writes", "--duration", "10min", "--json"];
    let mut child = command(folder.path(), &args)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stages = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(stages.any(|line| line.unwrap().contains("Ctrl-C")));
    press_ctrl_c(&child);
    let found: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert!(number(&found["rtt"]["samples"]) >= 40.0 && number(&found["duration_s"]) < 600.0);
    assert!(
        found["warnings"].to_string().contains("tempdb")
            && found["hop"]["commit_latency_ms"].is_null()
    );
    assert!(server.contents().is_empty());
}
