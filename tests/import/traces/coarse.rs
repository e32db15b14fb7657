//! Sites and jobs in a trace whose clock ticks more slowly than their queries run.

use serde_json::Value;

use super::write::{self, Event};
use crate::support::folder::Folder;

const PAGES: u64 = 600;
const RTT_S: f64 = 0.02;

/// How a site's pages come, and what they do. Times are in microseconds.
struct Site {
    /// From one page to the next: on average, or always if it is `steady`.
    apart: u64,
    steady: bool,
    /// By stage of a page, the queries that it sends side by side.
    stages: &'static [u64],
    /// A page has one connection throughout. Otherwise each query takes one from the pool.
    keeps_connection: bool,
}

/// One or more queries on a connection from the pool.
struct Checkout {
    start: u64,
    queries: Vec<Event>,
}

impl Site {
    fn page(&self, mut now: u64, random: &mut fastrand::Rng) -> Vec<Checkout> {
        let mut checkouts: Vec<Checkout> = Vec::new();
        for (stage, &branches) in self.stages.iter().enumerate() {
            let mut start = now;
            for branch in 0..branches {
                start += random.u64(40..200);
                let duration = random.u64(150..if branches > 1 { 1700 } else { 700 });
                let text = format!("SELECT name FROM item_{stage}_{branch} WHERE id = {start}");
                let query = Event::new("sql_batch_completed", 0, start + duration, duration, &text);
                now = now.max(query.end);
                match checkouts.last_mut().filter(|_| self.keeps_connection) {
                    Some(checkout) => checkout.queries.push(query),
                    None => checkouts.push(Checkout { start, queries: vec![query] }),
                }
            }
        }
        checkouts
    }

    fn events(&self) -> Vec<Event> {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut now, mut checkouts) = (1_000_000, Vec::new());
        for _ in 0..PAGES {
            let gaps = if self.steady { 1.0 } else { -(1.0 - random.f64()).ln() };
            now += (gaps * self.apart as f64) as u64;
            checkouts.extend(self.page(now, &mut random));
        }
        checkouts.sort_by_key(|checkout| checkout.start);
        // By connection, when it comes back. The pool lends the one that came back last.
        let mut pool: Vec<u64> = vec![0; 50];
        let mut events = Vec::new();
        for Checkout { start, queries } in checkouts {
            let free = (0..pool.len()).filter(|&at| pool[at] <= start);
            let lent = free.max_by_key(|&at| pool[at]).unwrap();
            pool[lent] = queries.last().unwrap().end;
            let session = 51 + lent as u16;
            events.push(Event::new("rpc_completed", session, start, 0, "exec sp_reset_connection"));
            events.extend(queries.into_iter().map(|query| Event { session, ..query }));
        }
        events
    }

    /// Its pages must be counted, and each gain a round trip for every stage.
    #[track_caller]
    fn assert_is_understood(&self) {
        let report = report(self.events());
        let site = &report["applications"][0];
        let source = &site["model"]["sources"][0]["source"]["kind"];
        assert_eq!(source, if self.steady { "schedule" } else { "arrivals" });
        let pages = site["actions"].as_u64().unwrap();
        assert!(pages.abs_diff(PAGES) <= PAGES / 10, "{pages} pages");
        let [today, moved] =
            [&report, &report["runs"][0]].map(|it| it["action_s"].as_f64().unwrap());
        let trips = (moved - today) / RTT_S / PAGES as f64;
        assert!((trips / self.stages.len() as f64 - 1.0).abs() < 0.1, "{trips} round trips");
    }
}

fn report(events: Vec<Event>) -> Value {
    report_in(write::ring_buffer, events)
}

fn report_in(format: fn(&[Event]) -> Vec<u8>, mut events: Vec<Event>) -> Value {
    events.sort_by_key(|event| event.end);
    let folder = Folder::new();
    folder.write("trace", format(&write::numbered(events)));
    folder.ok("import trace --capture trace.hop");
    folder.json(&format!("report trace.hop --rtt {RTT_S}s"))
}

#[test]
fn a_page_that_changes_connections_is_one_page() {
    Site { apart: 15_000, steady: false, stages: &[1; 7], keeps_connection: false }
        .assert_is_understood();
}

#[test]
fn queries_that_are_sent_side_by_side_cost_one_round_trip() {
    for stages in [&[1, 2, 1, 1], &[1, 6, 1, 1]] {
        Site { apart: 100_000, steady: false, stages, keeps_connection: false }
            .assert_is_understood();
    }
}

#[test]
fn a_steady_load_is_a_schedule_though_the_clock_hides_its_gaps() {
    for apart in [2_000, 4_000] {
        Site { apart, steady: true, stages: &[1; 7], keeps_connection: true }
            .assert_is_understood();
    }
}

#[test]
fn a_busy_neighbour_does_not_put_a_sites_branches_in_series() {
    let site =
        Site { apart: 100_000, steady: false, stages: &[1, 2, 1, 1], keeps_connection: false };
    let mut events = site.events();
    let end = events.last().unwrap().end;
    events.extend((1_000_000..end).step_by(1_000).map(|at| Event {
        application: "Other".into(),
        ..Event::new("sql_batch_completed", 500, at, 100, "SELECT name FROM other")
    }));
    let pages = |report: Value| {
        let mut applications = report["applications"].as_array().unwrap().iter();
        applications.find(|it| it["name"] == "Orders").unwrap()["actions"].as_u64().unwrap()
    };
    let [alone, beside] = [site.events(), events].map(report).map(pages);
    assert!(alone.abs_diff(beside) <= PAGES / 50, "{alone} and {beside}");
}

#[test]
fn a_quick_loop_is_one_job_under_however_many_names() {
    for format in [write::ring_buffer, write::trc] {
        for names in [&["Orders"][..], &["Orders", "EFCore"]] {
            let mut random = fastrand::Rng::with_seed(1);
            let mut now = 1_000_000;
            let query = |row: usize| {
                let (name, duration) = (row % names.len(), random.u64(170..230));
                now += random.u64(60..100) + duration;
                let text = format!("SELECT name FROM item_{name} WHERE id = {row}");
                let query =
                    Event::new("sql_batch_completed", 51 + name as u16, now, duration, &text);
                Event { application: names[name].into(), ..query }
            };
            let report = report_in(format, (0..500).map(query).collect());
            let [job] = &report["applications"].as_array().unwrap()[..] else {
                panic!("{names:?}")
            };
            let trips = job["moved"]["likely_s"].as_f64().unwrap() / RTT_S;
            assert!((500.0..525.0).contains(&trips), "{names:?}: {trips}");
        }
    }
}

/// One connection's queries, from three tables in turn. Times vary by 3%.
fn steady_loop(session: u16, count: usize, duration: u64, pause: u64) -> Vec<Event> {
    let mut random = fastrand::Rng::with_seed(session.into());
    let mut about = |time: u64| time * random.u64(970..1030) / 1000;
    let mut now = 1_000_000;
    let query = |row: usize| {
        let duration = about(duration);
        now += about(pause) + duration;
        let text = format!("SELECT name FROM item_{session}_{} WHERE id = {row}", row % 3);
        Event::new("sql_batch_completed", session, now, duration, &text)
    };
    (0..count).map(query).collect()
}

#[test]
fn a_job_whose_rounds_hardly_vary_is_no_schedule() {
    for (duration, pause) in [(1_700, 2_600), (900, 400), (300, 1_300)] {
        let report = report(steady_loop(51, 1_200, duration, pause));
        let source = &report["applications"][0]["model"]["sources"][0]["source"]["kind"];
        assert_eq!(source, "workers", "{duration} and {pause}");
    }
}

#[test]
fn two_slow_loops_in_one_process_keep_their_names() {
    let other = steady_loop(52, 800, 500, 37_000).into_iter();
    let other = other.map(|event| Event { application: "Sync".into(), ..event });
    let report = report(other.chain(steady_loop(51, 600, 500, 50_000)).collect());
    assert_eq!(report["applications"].as_array().unwrap().len(), 2);
}

#[test]
fn threads_that_sleep_in_step_are_not_one_thread() {
    let thread = |session: u16| {
        let same_tables = |event: Event| Event { text: "SELECT name FROM item".into(), ..event };
        steady_loop(session, 60, 800, 12_000).into_iter().map(same_tables)
    };
    let report = report((51..59).flat_map(thread).collect());
    let trips = report["applications"][0]["moved"]["likely_s"].as_f64().unwrap() / (RTT_S + 0.0128);
    assert!((trips / 60.0 - 1.0).abs() < 0.1, "{trips}");
}
