//! Load tests, and sites whose processes come and go.

use sqlhop_capture::record::{LoginOptions, Nanos, Record};
use sqlhop_forecast::forecast::Study;
use sqlhop_workload::{Hint, Options, PerApplication, PoolSize, Reading, Source};

use crate::threads::{arrivals, fill_pool, page, workers};
use crate::world::Op::*;
use crate::world::{MS, Op, US, World, repeat, run};
use crate::{answer, answer_with, ask, hinted, rtt};

/// One of three kinds, in one checkout.
pub fn visit(kind: usize) -> Vec<Op> {
    let query = |at| vec![run(&format!("SELECT {kind}_{at}"))];
    [vec![Borrow], repeat(4 + kind, query), vec![Release]].concat()
}

pub fn site(main: Vec<Op>) -> World {
    World { resets: true, lifo: true, ..World::of(main) }
}

#[test]
fn a_steady_load_is_a_schedule_however_close_its_pages_come() {
    for (period, at_a_tick) in [(MS, 1), (2 * MS, 1), (5 * MS, 1), (33 * MS, 1), (8 * MS, 3)] {
        let mut random = fastrand::Rng::with_seed(1);
        let arrive = |number: usize| {
            let due = (number / at_a_tick) as Nanos * period + random.u64(..100 * US);
            vec![Until(due), Spawn(visit(random.usize(..3)))]
        };
        let world =
            site([fill_pool(90), vec![Sleep(2_000 * MS), Spawn(repeat(600, arrive))]].concat());
        let answer = answer(&world.record(rtt(0)).records, &ask(rtt(10 * MS)));
        let error = answer.runs[0].action_s / world.record(rtt(10 * MS)).visits_s - 1.0;
        assert!(error.abs() < 0.03, "{period}: {error}");
        let site = &answer.applications[0];
        assert_eq!((site.actions, site.model.source()), (600, Some(Source::Schedule)), "{period}");
    }
}

#[test]
fn arrivals_that_rise_and_fall_are_arrivals() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut at = 0;
    let arrive = |number: usize| {
        let hour = number as f64 / 600.0 * std::f64::consts::PI;
        at += (-(1.0 - random.f64()).ln() * (200 * MS) as f64 / (0.1 + hour.sin())) as Nanos;
        vec![Until(at), Spawn(visit(1))]
    };
    let world = site([fill_pool(4), vec![Spawn(repeat(600, arrive))]].concat());
    let site = &answer(&world.record(rtt(0)).records, &ask(rtt(MS))).applications[0];
    assert_eq!((site.actions, site.model.source()), (600, Some(Source::Arrivals)));
}

#[test]
fn arrivals_that_wait_for_a_small_pool_are_arrivals_and_each_a_page() {
    let visit = [vec![Borrow], page(12), vec![Release]].concat();
    for apart in [5 * MS, 8 * MS, 15 * MS] {
        let main = [fill_pool(2), arrivals(0, 1200, apart, &visit)].concat();
        let world = World { pool_size: 2, ..site(main) };
        let site = &answer(&world.record(rtt(0)).records, &ask(rtt(MS))).applications[0];
        let found = (site.model.source(), site.model.pool);
        assert_eq!(found, (Some(Source::Arrivals), PoolSize::Plateau(2)), "{apart}");
        assert!(site.actions.abs_diff(1200) <= 12, "{apart}: {} pages", site.actions);
    }
}

#[test]
fn a_busy_site_whose_pages_fan_out_has_arrivals() {
    let query = |text: &str| vec![Borrow, run(text), Release];
    let branch = |at| vec![Spawn(query(&format!("SELECT part_{at}")))];
    let visit =
        [query("SELECT user"), repeat(6, branch), vec![Join], query("SELECT menu")].concat();
    let world = site([fill_pool(30), arrivals(0, 1000, 5 * MS, &visit)].concat());
    let site = &answer(&world.record(rtt(0)).records, &ask(rtt(MS))).applications[0];
    assert_eq!(site.model.source(), Some(Source::Arrivals));
    assert!(site.actions.abs_diff(1000) <= 30, "{} pages", site.actions);
}

#[test]
fn users_who_keep_their_distance_prove_no_limit() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let user = |_| {
            let first = random.u64(..500 * MS);
            let turn = |at| [vec![Until(first + at as Nanos * 500 * MS)], visit(random.usize(..3))];
            let turns = (0..60).flat_map(turn).flatten().collect();
            vec![Spawn(turns)]
        };
        let world = site(repeat(20, user));
        let site = &answer(&world.record(rtt(0)).records, &ask(rtt(MS))).applications[0];
        let limits = [site.model.pool, site.model.threads].map(|it| it.under(Reading::Likely));
        assert_eq!(limits, [None; 2], "{seed}");
    }
}

#[test]
fn workers_who_mostly_rest_may_outnumber_their_connections() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut turn =
        |_| [visit(random.usize(..3)), vec![Sleep(random.u64(30 * MS..60 * MS))]].concat();
    let world = site([fill_pool(4), workers(6, |_| repeat(150, &mut turn))].concat());
    let answer = answer(&world.record(rtt(0)).records, &ask(rtt(10 * MS)));
    let job = &answer.applications[0];
    assert_eq!((job.actions, job.model.source().map(Source::count)), (900, Some(6)));
    assert!(job.rate.is_some() && job.breaking_point.is_none());
}

#[test]
fn a_workers_page_that_ends_in_a_loop_is_one_page() {
    let turn = |_| [vec![Borrow], page(4), vec![Release]].concat();
    let world = site([fill_pool(3), workers(3, |_| repeat(50, turn))].concat());
    assert_eq!(answer(&world.record(rtt(0)).records, &ask(rtt(MS))).actions, 150);
}

/// Gives each connection the process that `of` gives its number.
fn in_processes(mut records: Vec<Record>, of: fn(u64) -> u32) -> Vec<Record> {
    for record in &mut records {
        if let Record::Login(login) = record {
            let process_id = of(login.conn.0);
            login.options = Some(LoginOptions { process_id, ..LoginOptions::default() });
        }
    }
    records
}

#[test]
fn a_process_that_is_restarted_has_the_same_pages() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut life = |number| {
        let mut visit = |_| {
            let wait = -(1.0 - random.f64()).ln() * (150 * MS) as f64;
            [page(5), vec![Sleep(wait as Nanos)]].concat()
        };
        [vec![Connect(number)], repeat(100, &mut visit), vec![Close]].concat()
    };
    let records = World::of(repeat(3, &mut life)).record(rtt(0)).records;
    let pages = |of| {
        let options = hinted(Hint::Arrivals(None));
        answer_with(&in_processes(records.clone(), of), &options, &ask(rtt(MS))).actions
    };
    let [one, three] = [pages(|_| 1), pages(|connection| 1 + connection as u32)];
    assert!(one.abs_diff(300) < 10 && three.abs_diff(one) < 10, "{one} and {three}");
}

#[test]
fn a_pool_that_only_a_second_recording_fills_is_a_limit() {
    let main = [fill_pool(2), arrivals(0, 300, 120 * MS, &visit(2))].concat();
    let world = World { pool_size: 2, ..site(main) };
    let today = world.record(rtt(0));
    let mut study = Study::of(today.records.into_iter(), &Options::default()).unwrap();
    let pool = |study: &Study| study.workload.applications[0].model.pool;
    assert!(matches!(pool(&study), PoolSize::Unknown(_)));

    // Staging may run it under another name.
    let mut second = world.record(rtt(10 * MS)).records;
    for record in &mut second {
        if let Record::Login(login) = record {
            login.options.as_mut().unwrap().application = "staging".into();
        }
    }
    study.calibrate(second.into_iter()).unwrap();
    assert_eq!(pool(&study), PoolSize::Plateau(2));
    let answer = study.forecast(&ask(rtt(25 * MS))).unwrap();
    let error = answer.runs[0].action_s / world.record(rtt(25 * MS)).visits_s - 1.0;
    assert!(answer.calibration.unwrap().trusted && error.abs() < 0.05, "{error}");
}

#[test]
fn a_pool_that_is_given_leaves_a_smaller_limit_on_threads() {
    // Two processes, each with one thread and one connection.
    let main = [fill_pool(2), arrivals(0, 300, 4 * MS, &visit(2))].concat();
    let world = World { pool_size: 2, lifo: false, ..site(main) };
    let records = in_processes(world.record(rtt(0)).records, |connection| 1 + connection as u32);
    let time = |pool: Option<u32>| {
        let pool_sizes = PerApplication(Vec::from_iter(pool.map(|size| (None, size))));
        let options = Options { pool_sizes, ..Options::default() };
        answer_with(&records, &options, &ask(rtt(MS / 2))).runs[0].action_s
    };
    assert_eq!([time(Some(1)), time(Some(100))], [time(None); 2]);
}

#[test]
fn a_login_long_after_the_work_leaves_the_workers_rate() {
    let job = [fill_pool(3), workers(3, |_| repeat(50, |_| visit(0)))].concat();
    let rate = |main| {
        let answer = answer(&site(main).record(rtt(0)).records, &ask(rtt(MS)));
        answer.applications[0].rate.unwrap().today_per_s
    };
    let later = [job.clone(), vec![Sleep(60_000 * MS), Connect(9)]].concat();
    assert!((rate(later) / rate(job) - 1.0).abs() < 0.05);
}

#[test]
fn a_page_that_opens_connections_for_its_branches_is_one_page() {
    let step = |name: &str| vec![Borrow, run(name), Release];
    let branches = workers(6, |at| step(&format!("SELECT branch{at}")));
    let page = [step("SELECT first"), branches, step("SELECT last")].concat();
    let world = site(arrivals(0, 14, 2_000 * MS, &page));
    assert_eq!(answer(&world.record(rtt(0)).records, &ask(rtt(MS))).actions, 14);
}
