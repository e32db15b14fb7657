//! Concurrent applications on Babelfish, against the times that they took under a real delay.
//!
//! With `--nocapture` it prints the errors that `docs/model.md` gives.

use serde_json::Value;

use crate::support::folder::Folder;

/// Their forecasts hang on a lock or a pool, and may never miss.
const QUEUEING: [&str; 5] =
    ["hot_row", "own_rows", "districts", "pool_too_small", "pool_big_enough"];

/// A job's span, or the time that a site's users lose in all.
struct Figure {
    name: String,
    is_job: bool,
    rtt_ms: u32,
    measured: f64,
    forecast: f64,
    range: [f64; 2],
}

impl Figure {
    fn error(&self) -> f64 {
        self.forecast / self.measured - 1.0
    }

    fn is_in_range(&self) -> bool {
        (self.range[0]..=self.range[1]).contains(&self.measured)
    }

    fn width(&self) -> f64 {
        (self.range[1] - self.range[0]) / self.forecast
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn figures(rtts: &[u32], calibrated: bool) -> Vec<Figure> {
    let truth: Value = serde_json::from_str(include_str!("../data/crowds/truth.json")).unwrap();
    let mut all = Vec::new();
    for (file, truth) in truth["files"].as_object().unwrap() {
        let (folder, name) = (Folder::new(), file.trim_end_matches(".pcap.gz"));
        folder.import(&format!("crowds/{file}"), "a.hop");
        let asked: Vec<String> = rtts.iter().map(|ms| format!("{ms}ms")).collect();
        let mut line = format!("replay a.hop --rtt 0,{}", asked.join(","));
        line.extend(truth["pool_size"].as_u64().map(|size| format!(" --pool-size {size}")));
        if calibrated {
            folder.import(&format!("crowds/{}", truth["at_5ms"].as_str().unwrap()), "b.hop");
            line += " --calibrate b.hop";
        }
        let replay = folder.json(&line);
        let (runs, recorded) = (replay["runs"].as_array().unwrap(), number(&replay["action_s"]));
        let same = number(&runs[0]["predicted_s"]) / number(&replay["span_s"]);
        // The recorded waits for locks are taken out, and the simulation makes its own.
        assert!((same - 1.0).abs() < 0.03, "{name} with nothing added: {same}");
        for (run, &rtt_ms) in runs[1..].iter().zip(rtts) {
            let timed = |ms: u32, key: &str| {
                let runs = truth["added_rtt_ms"][ms.to_string()].as_array().unwrap();
                median(runs.iter().map(|run| number(&run[key])))
            };
            let actions = truth["added_rtt_ms"]["0"][0]["actions"].as_f64();
            let (measured, [forecast, low, high]) = match actions {
                Some(actions) => (
                    actions * (timed(rtt_ms, "action_mean_s") - timed(0, "action_mean_s")),
                    ["action_s", "action_low_s", "action_high_s"]
                        .map(|key| number(&run[key]) - recorded),
                ),
                None => (
                    timed(rtt_ms, "span_s"),
                    ["predicted_s", "low_s", "high_s"].map(|key| number(&run[key])),
                ),
            };
            let (name, is_job) = (name.to_owned(), actions.is_none());
            let figure = Figure { name, is_job, rtt_ms, measured, forecast, range: [low, high] };
            println!(
                "{:16} {rtt_ms:2} ms{}: {measured:.2} s measured, {forecast:.2} s ({:+.0}%), {low:.2} to {high:.2}",
                figure.name,
                if calibrated { ", calibrated" } else { "" },
                figure.error() * 100.0
            );
            all.push(figure);
        }
    }
    all
}

fn misses(figures: &[Figure], tolerance: impl Fn(&Figure) -> f64) -> Vec<&str> {
    let missed = figures.iter().filter(|figure| figure.error().abs() > tolerance(figure));
    missed.map(|figure| figure.name.as_str()).collect()
}

#[test]
fn one_capture_and_the_pool_size_forecast_a_crowd() {
    let figures = figures(&[5, 20], false);
    let missed = misses(&figures, |figure| match (figure.is_job, figure.rtt_ms) {
        (true, 20) => 0.10,
        (true, _) => 0.15,
        (false, 20) => 0.20,
        (false, _) => 0.25,
    });
    assert!(missed.len() <= 2 && !missed.iter().any(|name| QUEUEING.contains(name)), "{missed:?}");
    // The model does not know that the pipeline's two threads wake each other.
    assert!(figures.iter().all(|figure| figure.is_in_range() || figure.name == "pipeline"));
    let width = median(figures.iter().map(Figure::width));
    println!("median width of the range: {:.0}%", width * 100.0);
    assert!(width < 0.35, "{width}");
}

#[test]
fn a_second_capture_narrows_the_forecast() {
    let figures = figures(&[20], true);
    let missed = misses(&figures, |figure| if figure.is_job { 0.08 } else { 0.15 });
    assert!(missed.len() <= 1, "{missed:?}");
    assert!(figures.iter().filter(|figure| !figure.is_in_range()).count() <= 1);
}

fn site(name: &str) -> Folder {
    Folder::with_capture(&format!("frameworks/{name}.hop"))
}

#[test]
fn a_site_that_collapses_names_its_resource_first() {
    for (name, pool, resource, which, median_s, words) in [
        ("pool-of-4-today", 4, "pool", "pool of 4", 5.587, "a connection of its pool of 4"),
        ("hot-row-today", 10, "lock", "stock", 2.159, "one row of stock"),
    ] {
        let report = site(name).json(&format!("report a.hop --rtt 12ms --pool-size {pool}"));
        let (point, run) = (&report["applications"][0]["breaking_point"], &report["runs"][0]);
        assert_eq!((&point["resource"], &point["name"]), (&resource.into(), &which.into()));
        assert!((1.0..12.0).contains(&number(&point["rtt_ms"])), "{point}");
        let page = number(&run["action_latency"]["p50_s"]);
        assert!((0.5..2.0).contains(&(page / median_s)), "{name}: {page}");
        let first = report["headline"][0].as_str().unwrap();
        assert!(first.contains("cannot keep up at +12 ms") && first.contains(words), "{first}");
    }
}

#[test]
fn a_larger_pool_or_a_lighter_load_keeps_up() {
    let folder = site("pool-of-4-today");
    let overloaded = |flags: &str| {
        folder.json(&format!("replay a.hop {flags}"))["runs"][0]["overloaded"].as_bool().unwrap()
    };
    assert!(!overloaded("--rtt 12ms --pool-size *=12") && !overloaded("--rtt 12ms --load 0.5"));
    assert!(
        !overloaded("--rtt 5ms --pool-size 4") && overloaded("--rtt 5ms --pool-size 4 --load 2")
    );
    folder.refuses("report a.hop --pool-size Nobody=12", 2, "Nobody");
    folder.refuses("report a.hop --calibrate a.hop", 1, "one cannot test the other");
}

/// Its four connections were all in use for a moment, as chance would have it of a larger pool too.
#[test]
fn a_pool_that_may_be_full_is_not_stated_and_is_in_the_range() {
    let site = &site("pool-of-4-today").json("report a.hop --rtt 12ms")["applications"][0];
    assert_eq!(site["model"]["pool"], serde_json::json!({"basis": "unknown", "size": 4}));
    assert!(number(&site["moved"]["high_s"]) > 5.587, "{site}");
}

/// The same site took about 5 s next to the database.
#[test]
fn lock_waits_that_a_hop_caused_go_with_it() {
    let report = site("hot-row-at-12ms").json("report a.hop --rtt 0");
    let (recorded, beside) = (number(&report["action_s"]), number(&report["runs"][0]["action_s"]));
    assert!(recorded > 100.0 && (2.5..10.0).contains(&beside), "{recorded} {beside}");
}

#[test]
fn a_second_capture_is_not_expected_to_show_the_wait_for_a_connection() {
    let folder = site("hot-row-today");
    std::fs::copy(site("hot-row-at-12ms").path("a.hop"), folder.path("b.hop")).unwrap();
    let calibration = &folder.json("report a.hop --rtt 12ms --calibrate b.hop")["calibration"];
    assert_eq!(calibration["trusted"], true, "{calibration}");
    assert!(folder.ok("report b.hop").contains("The pool was already full"));
    assert!(!folder.ok("report a.hop").contains("The pool was already full"));
}
