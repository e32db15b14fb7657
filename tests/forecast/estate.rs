//! A verdict for every application: the scorecard, the estate file, the gate, Markdown and CSV.

use serde_json::{Value, json};

use crate::support::folder::Folder;
use crate::support::scripted::{HOSTILE, MS, Script};

/// `a.hop`, on a path of 1 ms. At +10 ms, Shop's pages go from 86 to 500 ms, Ledger from 2.1 to
/// 12 s, Pricing from 0.6 to 3.6 s, and Reports' pages from 202 to 222 ms.
fn estate() -> Folder {
    let (folder, mut script) = (Folder::new(), Script::new(MS));
    script
        .connect("Shop")
        .pages(20, |page| page.repeat("UPDATE Visit", 1, MS).repeat("UPDATE Basket", 40, MS));
    script.rewind().connect("Ledger").repeat("INSERT Ledger", 1000, MS);
    script.rewind().connect("Reports").pages(10, |page| page.repeat("EXEC Sales", 2, 100 * MS));
    script.rewind().connect("Pricing");
    for rule in 0..300u32 {
        let name: String = rule.to_string().bytes().map(|digit| char::from(digit + 49)).collect();
        script.repeat(&format!("EXEC rule_{name}"), 1, MS);
    }
    script.write(&folder.path("a.hop"));
    folder
}

/// One field of every application, by name.
fn each(report: &Value, field: &str) -> Value {
    let applications = report["applications"].as_array().unwrap().iter();
    applications.map(|app| (app["name"].as_str().unwrap().to_owned(), app[field].clone())).collect()
}

fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["applications"].as_array().unwrap().iter().find(|app| app["name"] == name).unwrap()
}

#[track_caller]
fn near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() / expected - 1.0).abs() < 0.02, "{value} is not {expected}");
}

#[test]
fn each_application_is_held_to_its_own_time() {
    let report = estate().json("report a.hop --rtt 10ms");
    assert_eq!(
        each(&report, "decision"),
        json!({"Shop": "fix_first", "Ledger": "fix_first", "Pricing": "keep_close", "Reports": "move"})
    );
    let [shop, ledger] = ["Shop", "Ledger"].map(|name| named(&report, name));
    assert_eq!((&shop["measure"], &ledger["measure"]), (&json!("page_p95"), &json!("job")));
    near(&shop["today_s"], 0.086);
    near(&shop["moved"]["likely_s"], 0.086 + 0.41);
    near(&shop["target_s"], 0.186);
    near(&ledger["moved"]["likely_s"], 2.104 + 10.02);
    near(&ledger["target_s"], 2.104 * 1.5);
    let fixes = report["fixes"].as_array().unwrap();
    let last = fixes.iter().rfind(|fix| fix["application"] == "Ledger").unwrap();
    near(&ledger["fixed"]["likely_s"], last["leaves_s"].as_f64().unwrap());
    assert!(fixes.iter().all(|fix| fix["application"] == "Ledger" || fix["application"] == "Shop"));
}

#[test]
fn the_scorecard_opens_the_report() {
    let text = estate().ok("report a.hop --rtt 10ms --target Ledger=5s");
    insta::assert_snapshot!(text);
    assert!(estate().ok("report a.hop --rtt 10ms --top 4").contains("Fix in this order"));
}

#[test]
fn three_stray_requests_are_no_application() {
    let (folder, mut script) = (Folder::new(), Script::new(MS));
    script.connect("Ledger").repeat("INSERT Ledger", 400, MS);
    script.rewind().connect("Monitor").repeat("UPDATE Pulse", 3, MS).write(&folder.path("a.hop"));
    let text = folder.ok("report a.hop --rtt 10ms");
    assert!(text.starts_with("Ledger in a.hop. It takes"), "{text}");
    assert!(text.contains("Left out as background: 3 requests from Monitor."), "{text}");
    let report = folder.json("report a.hop");
    assert_eq!(each(&report, "background"), json!({"Ledger": false, "Monitor": true}));
    assert!(folder.ok("report a.hop --target Monitor=1s").contains("1 of 2 applications"));
}

#[test]
fn the_real_site_and_its_two_jobs_get_their_own_verdicts_and_fixes() {
    let folder = Folder::with_capture("frameworks/three-applications.hop");
    let (report, site) =
        (folder.json("report a.hop --rtt 12ms"), "Microsoft JDBC Driver for SQL Server");
    assert_eq!(
        each(&report, "measure"),
        json!({site: "page_p95", "python3.11": "job", "Tedious": "job"})
    );
    for (name, table) in [(site, "product"), ("python3.11", "stock"), ("Tedious", "invoice")] {
        assert_eq!(named(&report, name)["decision"], "fix_first");
        let mut fixes = report["fixes"].as_array().unwrap().iter();
        let first = fixes.find(|fix| fix["application"] == name).unwrap();
        assert!(first["title"].as_str().unwrap().contains(table), "{first}");
    }
    // Each page loses 1.3 s, and no job's loss passes for a page's.
    for gain in [&named(&report, site)["action_gain"], &report["focus"]["action_gain"]] {
        assert!(gain["worst_s"].as_f64().unwrap() < 1.5, "{gain}");
    }
}

#[test]
fn a_range_across_the_target_cannot_tell_and_says_what_to_record() {
    let folder = estate();
    let line = "report a.hop --app ledger --rtt 10ms --target 12.3s";
    assert_eq!(each(&folder.json(line), "decision"), json!({"Ledger": "unsure"}));
    assert!(folder.ok(line).replace('\n', " ").contains("`sqlhop proxy --rtt 10ms`"));
    let ran = folder.run(&format!("{line} --fail-on-miss"));
    assert!(ran.code == 1 && ran.stderr.contains("Ledger may miss its target"), "{}", ran.stderr);
}

#[test]
fn the_gate_is_off_by_default_and_exits_with_3_on_a_miss() {
    let folder = estate();
    for (flags, code) in [
        ("--rtt 10ms", 0),
        ("--rtt 10ms --fail-on-miss", 3),
        ("--rtt 10ms,100us --fail-on-miss --json", 3),
        ("--rtt 100us --fail-on-miss", 0),
        ("--rtt 10ms --fail-on-miss --target 1min", 0),
        ("--rtt 10ms --fail-on-miss --target 1min --target led*=2x", 3),
    ] {
        let ran = folder.run(&format!("report a.hop {flags}"));
        let says_so = ran.stderr.contains("Ledger misses its target");
        assert_eq!((ran.code, says_so), (code, code == 3), "{flags}: {}", ran.stderr);
    }
    folder.refuses("report a.hop --fail-on-miss", 2, "--rtt");
    folder.refuses("report a.hop --target Nobody=1s", 2, "no application has that name");
    folder.refuses("report a.hop --target 500", 2, "500ms");
}

#[test]
fn a_delay_that_the_recording_holds_is_no_part_of_today() {
    let folder = Folder::with_capture("frameworks/hot-row-at-12ms.hop");
    for flags in ["", " --rtt 12ms"] {
        let application = &folder.json(&format!("report a.hop{flags}"))["applications"][0];
        assert!(application["today_s"].as_f64().unwrap() < 0.2, "{application}");
        assert_ne!(application["decision"], "move");
    }
}

#[test]
fn hops_stand_side_by_side() {
    let folder = estate();
    folder.write("near.toml", "name = \"next door\"\nrtt = \"1.2ms\"");
    folder.write("far.toml", "name = \"overseas\"\nrtt = \"11ms\"");
    let line = "report a.hop --hop near.toml --hop far.toml";
    let report = folder.json(line);
    let runs = named(&report, "Ledger")["runs"].as_array().unwrap();
    assert_eq!(runs.iter().map(|run| &run["decision"]).collect::<Vec<_>>(), ["move", "fix_first"]);
    near(&runs[0]["moved"]["likely_s"], 2.104 + 0.2);
    let text = folder.ok(line);
    let opening = "Over next door (+0.2 ms), all 4 applications are fast enough as they are.\n\
                   Over overseas (+10 ms), 1 of 4 applications is fast enough as it is.";
    assert!(text.starts_with(opening), "{text}");
    assert_eq!(folder.ok(&format!("{line} --csv")).lines().count(), 1 + 4 * 2);
    folder.refuses("proxy --upstream localhost --hop near.toml --hop far.toml", 2, "one network");
}

#[test]
fn a_budget_is_that_of_the_application_with_least_room() {
    let budget = &estate().json("report a.hop --rtt 10ms --budget 6s")["budget"];
    near(&budget["max_rtt_ms"], (6.0 - 2.104) / 1.002);
    assert!(budget["text"].as_str().unwrap().contains("Ledger stays under 6.00 s"), "{budget}");
}

#[test]
fn the_estate_file_names_joins_and_sets() {
    let folder = estate();
    folder.write(
        "e.toml",
        "target = '20x'\n\
         [[application]]\nname = 'Night'\nlogin = ['ledger', 'pric*']\nowner = 'Finance'\ntarget = '1h'\n\
         [[application]]\nname = 'shop'\ntarget = '50ms'\npool_size = 7\n\
         [[application]]\nname = 'Gone'\ndatabase = 'old'\npool_size = 3\n",
    );
    let report = folder.json("report a.hop --rtt 10ms --estate e.toml");
    assert_eq!(each(&report, "requests"), json!({"Night": 1300, "Shop": 820, "Reports": 20}));
    assert_eq!(each(&report, "owner"), json!({"Night": "Finance", "Shop": null, "Reports": null}));
    near(&named(&report, "Night")["target_s"], 3600.0);
    near(&named(&report, "Shop")["target_s"], 0.05);
    near(&named(&report, "Reports")["target_s"], 20.0 * 0.202);
    assert_eq!(named(&report, "Shop")["model"]["pool"], json!({"basis": "given", "size": 7}));
    let warning = report["warnings"][0].as_str().unwrap();
    assert!(warning.contains("No connection matches the estate file's Gone"), "{warning}");

    let flagged = folder.json("report a.hop --estate e.toml --app night --target night=2h");
    assert_eq!(each(&flagged, "target_s"), json!({"Night": 7200.0}));
    assert_eq!(folder.json("replay a.hop --estate e.toml --app night")["requests"], 1300);
    folder.refuses("report a.hop --estate e.toml --html e.toml --force", 2, "also an input");
    folder.refuses("report a.hop --estate a.hop", 2, "not text");
}

#[test]
fn users_text_stays_text_in_markdown_and_csv() {
    let (folder, mut script) = (Folder::new(), Script::new(MS));
    for name in [HOSTILE, "=cmd|' /c calc'!A1", "a|b\n# [c](http://d) `e`"] {
        script.rewind().connect(name).repeat(&format!("UPDATE {name}"), 200, MS);
    }
    script.write(&folder.path("a.hop"));
    folder.write("e.toml", "[[application]]\nname = '*'\nowner = \"@all <b>;+1\\n|\"");
    let line = "report a.hop --rtt 10ms --estate e.toml";

    let markdown = folder.ok(&format!("{line} --markdown"));
    assert!(!markdown.replace('\n', "").contains(sqlhop_base::is_unprintable));
    for markup in ["<img", "</script", "<b>", "[c](", "http://", " @all", "`e`", "\n# "] {
        assert!(!markdown.contains(markup), "{markup} in {markdown}");
    }
    let rows: Vec<&str> = markdown.lines().filter(|line| line.starts_with('|')).collect();
    assert_eq!(rows.len(), 2 + 3);
    assert!(rows.iter().all(|row| row.replace("\\|", "").matches('|').count() == 9), "{rows:?}");
    assert_eq!(markdown.matches("\n### ").count(), 3);

    let sheet = folder.ok(&format!("{line} --csv"));
    let rows: Vec<_> =
        csv::Reader::from_reader(sheet.as_bytes()).into_records().flatten().collect();
    assert_eq!((rows.len(), sheet.lines().count()), (3, 4));
    for part in rows.iter().flatten().flat_map(|cell| cell.split(';')) {
        assert!(!part.trim_start().starts_with(['=', '+', '-', '@']), "{part}");
    }
    assert!(rows.iter().all(|row| &row[1] == "'@all <b>;'+1 |" && &row[13] == "fix first"));

    // The starting file chooses each of them again, whatever their names hold.
    folder.ok("estate a.hop -o start.toml");
    assert!(!folder.read("start.toml").replace('\n', "").contains(sqlhop_base::is_unprintable));
    let named = folder.json("report a.hop --estate start.toml");
    assert_eq!(each(&named, "requests"), each(&folder.json("report a.hop"), "requests"));
    assert_eq!(named["warnings"], json!([]));
}

/// `a.hop`: a site whose 100 pages are 79 products, 20 baskets and a picking list. `a.log` is IIS's
/// log of it, five hours and 17 s ahead, with 30 ms of the site's own work on each page.
fn site() -> Folder {
    let (folder, mut script) = (Folder::new(), Script::new(MS));
    let mut log = "#Fields: date time cs-method cs-uri-stem cs-uri-query time-taken\n".to_owned();
    script.connect_as("Tedious", ("web", "shop", 1));
    for visitor in 0..100_u64 {
        let start = script.pause((300 + (visitor + 3).pow(3) * 7919 % 2971) * MS).now();
        let (route, _) = match visitor {
            13 => ("picking", script.repeat("UPDATE Wave", 1, MS).repeat("UPDATE Bin", 99, MS)),
            _ if visitor % 5 == 0 => {
                ("basket", script.repeat("UPDATE Visit", 1, MS).repeat("UPDATE Basket", 14, MS))
            }
            _ => ("product", script.repeat("UPDATE Product", 1, MS)),
        };
        let end_s = 1_700_000_000 + 5 * 3600 + 17 + (script.now() + 10 * MS) / (1000 * MS);
        let end = jiff::Timestamp::from_second(end_s as i64).unwrap().strftime("%F %T");
        log += &format!("{end} GET /{route}/{visitor} a=1 {}\n", (script.now() - start) / MS + 30);
    }
    script.write(&folder.path("a.hop"));
    folder.write("a.log", log);
    folder
}

/// One field of each of the only application's kinds of page, by name.
fn pages(report: &Value, field: &str) -> Value {
    let kinds = report["applications"][0]["page_kinds"].as_array().unwrap().iter();
    kinds.map(|kind| (kind["name"].as_str().unwrap().to_owned(), kind[field].clone())).collect()
}

#[test]
fn a_time_holds_the_percentile_and_a_rare_slow_page_is_named() {
    let (folder, line) = (site(), "report a.hop --rtt 10ms --target 500ms");
    let report = folder.json(line);
    assert_eq!(
        pages(&report, "count"),
        json!({"UPDATE Product": 79, "UPDATE Visit": 20, "UPDATE Wave": 1})
    );
    assert_eq!(
        pages(&report, "decision"),
        json!({"UPDATE Product": "move", "UPDATE Visit": "move", "UPDATE Wave": "fix_first"})
    );
    near(&pages(&report, "round_trips")["UPDATE Wave"], 100.0);
    near(&pages(&report, "moved_s")["UPDATE Wave"], 0.210 + 1.0);
    let site = &report["applications"][0];
    assert_eq!((&site["name"], &site["decision"]), (&json!("Tedious"), &json!("move")));
    assert!(site["reason"].as_str().unwrap().starts_with("except UPDATE Wave"), "{site}");
    assert_eq!(folder.run(&format!("{line} --fail-on-miss")).code, 0);

    let picking = &pages(&report, "typical_page")["UPDATE Wave"];
    assert_eq!((&picking[1]["requests"], &picking[1]["avoidable"]), (&json!(99), &json!("loop")));
    let markdown = folder.ok(&format!("{line} --markdown"));
    assert!(markdown.contains("| shop (Tedious) | page p95 |"), "{markdown}");
    assert!(markdown.contains("| UPDATE Wave | 1% | 100 |"), "{markdown}");
}

#[test]
fn a_growth_holds_each_common_kind_and_the_row_shows_the_one_that_decides() {
    let folder = site();
    let report = folder.json("report a.hop --rtt 10ms");
    let site = &report["applications"][0];
    assert_eq!(
        (&site["decision"], &site["decided_by"]["page_kind"]),
        (&json!("fix_first"), &json!(1))
    );
    near(&site["decided_by"]["target_s"], 0.0314 + 0.1);
    let markdown = folder.ok("report a.hop --rtt 10ms --markdown");
    assert!(markdown.contains("| page mean | 31.4 ms | 181 ms |"), "{markdown}");
    // The picking list misses here too, but it is rare.
    assert_eq!(folder.json("report a.hop --rtt 5ms")["applications"][0]["decision"], "move");
}

#[test]
fn a_page_with_its_own_target_is_held_to_it_however_rare() {
    let folder = site();
    let estate = |page: &str| {
        let entry = "[[application]]\nname = 'Tedious'\ntarget = '500ms'\n[[application.page]]";
        folder.write("e.toml", format!("{entry}\nname = '{page}'\ntarget = '1s'"));
        folder.run("report a.hop --rtt 10ms --estate e.toml --fail-on-miss")
    };
    let ran = estate("* wave");
    assert!(ran.code == 3 && ran.stderr.contains("mean of UPDATE Wave"), "{}", ran.stderr);
    let ran = estate("/nowhere");
    assert!(ran.code == 1 && ran.stdout.contains("No page is named"), "{}", ran.stderr);
}

#[test]
fn a_web_log_names_the_pages_and_adds_the_sites_own_time() {
    let folder = site();
    let report = folder.json("report a.hop --rtt 10ms --web-log a.log");
    assert_eq!(
        pages(&report, "count"),
        json!({"GET /product/{id}": 79, "GET /basket/{id}": 20, "GET /picking/{id}": 1})
    );
    near(&pages(&report, "today_s")["GET /basket/{id}"], 0.0314 + 0.03);
    let log = &report["web_logs"][0];
    assert_eq!((&log["logged"], &log["found"]), (&json!(100), &json!(100)), "{log}");
    assert!((log["offset_s"].as_f64().unwrap() - 18_017.0).abs() < 0.1, "{log}");

    folder.write("b.csv", "time,duration_ms,name\n1700000001,5,a\n1700000009,5,a\nsoon,5,a");
    let text = folder.ok("report a.hop --web-log b.csv");
    assert!(text.contains("b.csv is not used") && text.contains("from line 4"), "{text}");
    folder.write("c.csv", "time,name\n1700000001,a");
    folder.refuses("report a.hop --web-log c.csv", 2, "no duration column");
    folder.refuses("report a.hop --web-log a.log --html a.log --force", 2, "also an input");
}

#[test]
fn a_verdict_does_not_hang_on_the_order_of_the_hops() {
    let folder = site();
    let runs = |list: &str| {
        folder.json(&format!("report a.hop --rtt {list}"))["applications"][0]["runs"].clone()
    };
    let (rising, falling) = (runs("100us,73ms"), runs("73ms,100us"));
    assert_eq!((&rising[0], &rising[1]), (&falling[1], &falling[0]));
    assert_eq!(rising[1], runs("73ms")[0]);
}

/// The pricing job runs each statement once, often just as an insert of the ledger's has ended.
#[test]
fn two_jobs_that_run_side_by_side_in_one_process_stay_two() {
    let folder = Folder::with_capture("stand-in/two_jobs_in_one_process.hop");
    let report = folder.json("report a.hop --rtt 12ms");
    let applications = report["applications"].as_array().unwrap();
    let pricing = applications.iter().find(|it| it["name"] == "pricing").unwrap();
    assert_eq!((applications.len(), &pricing["requests"]), (4, &400.into()));
}
