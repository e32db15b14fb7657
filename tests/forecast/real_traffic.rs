//! Captures of real drivers against Babelfish, with what was measured and counted beside them.

use serde_json::Value;

use crate::support::folder::Folder;

fn files(list: &str) -> serde_json::Map<String, Value> {
    let path = format!("{}/tests/data/{list}", env!("CARGO_MANIFEST_DIR"));
    let list: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    list["files"].as_object().unwrap().clone()
}

fn report(name: &str) -> Value {
    let folder = Folder::new();
    folder.import(&format!("drivers/{name}"), "a.hop");
    folder.json("report a.hop --rtt 10ms")
}

#[test]
fn forecasts_meet_what_kernel_tcp_took() {
    for (name, truth) in files("truth/truth.json") {
        let folder = Folder::new();
        folder.import(&format!("truth/{name}"), "a.hop");
        let replay = folder.json("replay a.hop --rtt 0,10ms,40ms");
        let predicted = |run: usize| replay["runs"][run]["predicted_s"].as_f64().unwrap();
        assert!(
            (predicted(0) / truth["saved_span_s"].as_f64().unwrap() - 1.0).abs() < 0.01,
            "{name}"
        );
        for (run, rtt) in [(1, "10"), (2, "40")] {
            let figure = |key: &str| truth["added_rtt_ms"][rtt][key].as_f64().unwrap();
            let (measured, tolerance) = (figure("span_s"), figure("tolerance"));
            let error = predicted(run) / measured - 1.0;
            assert!(error.abs() <= tolerance, "{name} at {rtt} ms: {error}");
        }
    }
}

/// Each connection's first query is slow, which spreads the tasks' starts as if they were arrivals.
#[test]
fn three_threads_on_a_pool_of_eight_are_found() {
    let folder = Folder::with_capture("threads/shared_pool.hop");
    let replay = folder.json("replay a.hop --rtt 20ms");
    let (found, run) = (&replay["concurrency"], &replay["runs"][0]);
    assert_eq!((&found["threads"], &found["arrivals"]), (&3.into(), &0.into()));
    let range = run["low_s"].as_f64().unwrap()..run["high_s"].as_f64().unwrap();
    assert!(range.contains(&5.22), "{range:?}");
}

#[test]
fn two_runs_of_a_job_with_several_threads_are_not_a_sites_pages() {
    let folder = Folder::new();
    folder.import("drivers/pyodbc_concurrent4.pcap", "a.hop");
    folder.import("drivers/jdbc_cursor.pcap", "b.hop");
    for application in folder.json("report a.hop b.hop")["applications"].as_array().unwrap() {
        assert_ne!(application["measure"], "page_p95", "{application}");
    }
}

/// The list writes `*` for any tail, and shows literals where a pattern has `?`.
fn same_statement(found: &Value, listed: &Value) -> bool {
    let (found, listed) = (found.as_str().unwrap(), listed.as_str().unwrap());
    match listed.strip_suffix('*') {
        Some(start) => found.starts_with(start),
        None => found == sqlhop_sql::analyze(listed).pattern.as_str() || found == listed,
    }
}

#[test]
fn every_loop_is_found_with_its_count_and_no_other() {
    for (name, expected) in files("drivers/expected.json") {
        let (report, listed) = (report(&name), &expected["loop"]);
        let loops = report["loops"].as_array().unwrap();
        if listed.is_null() || expected["encryption"] == "full" {
            assert!(loops.is_empty() && report["fixes"].as_array().unwrap().is_empty(), "{name}");
            continue;
        }
        assert_eq!((loops.len(), &loops[0]["iterations"]), (1, &listed["iterations"]), "{name}");
        let [found, listed] =
            [&loops[0], listed].map(|each| each["statements"].as_array().unwrap());
        assert_eq!(found.len(), listed.len(), "{name}");
        assert!(found.iter().zip(listed).all(|(a, b)| same_statement(a, b)), "{name}: {found:?}");
    }
}

#[test]
fn the_advice_is_for_the_driver_that_was_seen() {
    for (name, remedy, needs) in [
        ("pyodbc_executemany.pcap", "fast_executemany", "code"),
        ("jdbc_prepared_loop.pcap", "Call addBatch", "code"),
        ("jdbc_cursor.pcap", "setFetchSize", "setting"),
        ("jdbc_identity_child.pcap", "value that was just read", "rewrite"),
        ("sqlalchemy_nplus1.pcap", "eager loading", "code"),
        ("tedious_insert_loop.pcap", "TYPES.TVP", "code"),
        ("pyodbc_connect_per_request.pcap", "pooling", "setting"),
    ] {
        let fix = &report(name)["fixes"][0];
        assert!(
            fix["how"].as_str().unwrap().contains(remedy) && fix["needs"] == needs,
            "{name}: {fix}"
        );
    }
}

#[test]
fn a_cursor_is_shown_under_its_query() {
    let found = &report("jdbc_cursor.pcap")["loops"][0];
    assert!(found["parent"].as_str().unwrap().starts_with("SELECT"), "{found}");
    assert_eq!(found["rows_per_fetch"].as_f64().unwrap().round(), 10.0);
}

#[test]
fn an_encrypted_connection_is_forecast_and_said_to_have_times_only() {
    let [plain, encrypted] = ["pyodbc_executemany.pcap", "pyodbc_executemany_tls.pcap"].map(report);
    assert_eq!(plain["round_trips"], encrypted["round_trips"]);
    assert!(encrypted["warnings"][0].as_str().unwrap().starts_with("Times only for 1 connection"));
}
