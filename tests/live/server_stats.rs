//! `--server-stats`. The stand-in has no wait statistics, so a table takes the view's name, and the
//! workload itself makes it grow.

use std::process::Command;

use serde_json::{Value, json};
use sqlhop_stand_in::StandIn;

use crate::app::{App, Recording, Studio, record, settings, stand_in};

const SQLHOP: &str = env!("CARGO_BIN_EXE_sqlhop");

fn with_waits() -> StandIn {
    let server = stand_in();
    App::direct(&server, "")
        .sql("CREATE TABLE sys.dm_os_wait_stats (wait_type nvarchar(60), waiting_tasks_count bigint, wait_time_ms bigint)")
        .sql("INSERT sys.dm_os_wait_stats VALUES (N'WRITELOG', 900, 9000), (N'LAZYWRITER_SLEEP', 7, 7000)");
    server
}

/// Four commits that wait 3 ms each.
fn waiting() -> Recording {
    let studio = Studio::before(with_waits());
    studio.start();
    let mut app = studio.app();
    for _ in 0..4 {
        app.sql("UPDATE sys.dm_os_wait_stats SET waiting_tasks_count = waiting_tasks_count + 1, wait_time_ms = wait_time_ms + 3");
    }
    drop(app);
    studio.finish()
}

fn report(recording: &Recording, flags: &str) -> String {
    let mut command = Command::new(SQLHOP);
    command
        .current_dir(&recording.folder)
        .args(["report", "run.hop"])
        .args(flags.split_whitespace());
    let text = String::from_utf8(command.output().unwrap().stdout).unwrap();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_stored(recording: &Recording) -> Value {
    let json: Value = serde_json::from_str(&report(recording, "--json")).unwrap();
    let meaning = "commits waiting for the log's disk";
    let waits = json!([{"name": "WRITELOG", "meaning": meaning, "count": 4, "wait_s": 0.012}]);
    assert_eq!(json["server_stats"]["waits"], waits);
    assert_eq!(json["requests"], 4);
    let text = report(recording, "--commit-latency 1ms");
    assert!(
        text.contains(meaning) && text.contains("flush takes 3.00 ms, by the server's"),
        "{text}"
    );
    assert!(report(recording, "--baseline-commit-latency 5ms").contains("5.00 ms (as given)"));
    waits
}

#[test]
fn live_replay_shows_and_stores_how_the_waits_grew() {
    let recording = waiting();
    let flags = "--allow-writes --server-stats --capture run.hop";
    let run = recording.replay(&with_waits(), flags).run(0);
    assert_eq!(run["server_stats"]["waits"], assert_stored(&recording));
}

#[cfg(unix)]
#[test]
fn so_does_the_proxy() {
    let (recording, server) = (waiting(), with_waits());
    let job = format!(r#""$0" replay app.hop --allow-writes --server "{}""#, settings(&server));
    let job = job.replace(&server.address().port().to_string(), "$SQLHOP_PORT");
    let mut proxy = Command::new(SQLHOP);
    proxy.current_dir(&recording.folder).env("SQLHOP_HOME", recording.folder.path());
    proxy.args(["proxy", "--trust-server-cert", "--capture", "run.hop", "--upstream"]);
    proxy.args([&server.address().to_string(), "--server-stats", &settings(&server)]);
    let output = proxy.args(["--", "sh", "-c", &job, SQLHOP]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_stored(&recording);
}

#[test]
fn a_server_without_the_views_costs_one_line() {
    let recording = record(|app| _ = app.sql("SELECT 1"));
    let outcome = recording.replay(&stand_in(), "--server-stats --runs 3");
    assert_eq!(outcome.run(0)["server_stats"], Value::Null);
    assert_eq!(outcome.stderr.matches("without the server's statistics").count(), 1, "{outcome:?}");
}
