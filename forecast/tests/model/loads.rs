//! Load tests, and sites whose processes come and go.

use sqlhop_capture::record::{LoginOptions, Nanos, Record};
use sqlhop_forecast::forecast::Study;
use sqlhop_workload::{Hint, Options, PerApplication, PoolSize, Reading, Source};

use crate::threads::{arrivals, fill_pool, page, workers};
use crate::world::Op::*;
use crate::world::{MS, Op, Query, US, World, query, repeat, run};
use crate::{answer, answer_with, ask, hinted, rtt};

/// One of three kinds, in one checkout.
pub fn visit(kind: usize) -> Vec<Op> {
    let query = |at| vec![run(&format!("SELECT {kind}_{at}"))];
    [vec![Borrow], repeat(4 + kind, query), vec![Release]].concat()
}

/// One statement, in a checkout of its own.
fn visit_of(statement: &str) -> Vec<Op> {
    vec![Borrow, run(statement), Release]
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

/// Ten ticks a second, each of which brings what `page` gives for its number.
fn steady(page: impl FnMut(usize) -> Vec<Op>) -> Vec<Op> {
    steady_on(10, page)
}

/// The same, with so many `connections` open beforehand.
fn steady_on(connections: usize, mut page: impl FnMut(usize) -> Vec<Op>) -> Vec<Op> {
    let mut random = fastrand::Rng::with_seed(1);
    let tick = |number: usize| {
        vec![Until(number as Nanos * 100 * MS + random.u64(..MS)), Spawn(page(number))]
    };
    [fill_pool(connections), vec![Sleep(2_000 * MS), Spawn(repeat(300, tick))]].concat()
}

/// A page in one checkout, whose queries take 8 ms and always ask the same.
fn slow_visit(name: &str, queries: usize) -> Vec<Op> {
    let slow =
        |at| Query { server: 8 * MS, constant: true, ..query(&format!("SELECT {name}{at}")) };
    [vec![Borrow], repeat(queries, |at| vec![Run(slow(at))]), vec![Release]].concat()
}

/// At 20 ms its pages overlap, as they never do today. Returns its pages, and its sources.
#[track_caller]
fn check_steady(main: Vec<Op>) -> (u64, Vec<Source>) {
    let world = site(main);
    let answer = answer(&world.record(rtt(0)).records, &ask(rtt(20 * MS)));
    let site = &answer.applications[0];
    assert_eq!(site.model.threads, PoolSize::None, "{:?}", site.model);
    (site.actions, site.model.sources.iter().map(|found| found.source).collect())
}

#[test]
fn a_steady_loads_brief_page_is_no_timer() {
    let page = |is_brief| if is_brief { slow_visit("inbox", 2) } else { slow_visit("order", 7) };
    for share in [0.35, 0.9] {
        let mut random = fastrand::Rng::with_seed(2);
        let at_random = steady(|_| page(random.f64() < share));
        assert_eq!(check_steady(at_random), (300, vec![Source::Schedule]), "{share}");
    }
    let in_turn = || steady(|number| page(number % 3 == 0));
    assert_eq!(check_steady(in_turn()), (300, vec![Source::Schedule]));

    let poll = |number| [vec![Until(number as Nanos * 1_730 * MS)], slow_visit("jobs", 1)].concat();
    let with_a_timer = [in_turn(), vec![Spawn(repeat(18, poll))]].concat();
    assert_eq!(check_steady(with_a_timer), (300, vec![Source::Schedule, Source::Timer]));
}

#[test]
fn two_timers_that_keep_time_with_each_other_are_no_steady_load() {
    let timer = |name, first: Nanos, period: Nanos| {
        let poll =
            |tick| [vec![Until(first + tick as Nanos * period)], slow_visit(name, 1)].concat();
        vec![Spawn(repeat((30_000 * MS / period) as usize, poll))]
    };
    for (first, period) in [(0, 1_000 * MS), (170 * MS, 500 * MS), (250 * MS, 500 * MS)] {
        let timers = [timer("jobs", 0, 500 * MS), timer("health", first, period)].concat();
        let pages = arrivals(0, 12, 2_500 * MS, &slow_visit("order", 7));
        let world = site([fill_pool(4), timers, pages].concat());
        let site = &answer(&world.record(rtt(0)).records, &ask(rtt(MS))).applications[0];
        assert_eq!(site.actions, 12, "{first}: {:?}", site.model.sources);
    }
}

#[test]
fn a_steady_load_may_have_pages_that_use_no_database() {
    for share in [0.3, 0.6, 0.9] {
        let (mut random, mut pages) = (fastrand::Rng::with_seed(2), 0);
        let main = steady(|_| {
            let uses_it = random.f64() < share;
            pages += u64::from(uses_it);
            if uses_it { slow_visit("order", 7) } else { Vec::new() }
        });
        assert_eq!(check_steady(main), (pages, vec![Source::Schedule]), "{share}");
    }
}

#[test]
fn a_steady_loads_page_may_run_its_first_statement_again() {
    let checkout = |name, queries| [visit_of("SELECT session"), slow_visit(name, queries)].concat();
    let mut random = fastrand::Rng::with_seed(2);
    let main = steady(|_| match random.usize(..3) {
        0 => [checkout("process", 1), checkout("start", 5)].concat(),
        1 => checkout("inbox", 2),
        _ => checkout("order", 7),
    });
    assert_eq!(check_steady(main), (300, vec![Source::Schedule]));
}

#[test]
fn a_steady_load_that_sometimes_waits_for_its_pool_shows_its_size() {
    for size in [1, 2, 4] {
        let mut random = fastrand::Rng::with_seed(3);
        // Now and then, all of its connections are busy for longer than a tick.
        let page = |number| {
            slow_visit("order", if number % 20 < size { 15 * size } else { random.usize(2..6) })
        };
        let world = World { pool_size: size, ..site(steady_on(size, page)) };
        let answer = answer(&world.record(rtt(0)).records, &ask(rtt(100 * MS)));
        let site = &answer.applications[0];
        let found = (site.model.source(), site.model.pool);
        assert_eq!(found, (Some(Source::Schedule), PoolSize::Plateau(size as u32)));
        let error = answer.runs[0].action_s / world.record(rtt(100 * MS)).visits_s - 1.0;
        assert!(error.abs() < 0.05, "{size}: {error}");
    }
}

#[test]
fn a_pools_favourite_connections_are_no_users() {
    for apart in [35 * MS, 70 * MS, 140 * MS] {
        let main = [fill_pool(10), arrivals(0, 400, apart, &slow_visit("order", 5))].concat();
        let world = World { has_favourites: true, ..World::of(main) };
        let site = &answer(&world.record(rtt(0)).records, &ask(rtt(MS))).applications[0];
        assert_eq!(site.model.source(), Some(Source::Arrivals), "{apart}");
    }
}

#[test]
fn workers_are_counted_though_a_few_pages_seem_to_overlap() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut turn = |number: usize| {
        let page = slow_visit(["inbox", "order"][random.usize(..2)], random.usize(2..6));
        // Now and then a page leaves some work behind, which nobody waits for.
        let stray = (number % 30 == 7).then(|| Spawn(slow_visit("audit", 2)));
        [page, vec![Sleep(random.u64(2 * MS..9 * MS))], Vec::from_iter(stray)].concat()
    };
    let main = [fill_pool(10), workers(3, |_| repeat(200, &mut turn))].concat();
    let world = World { has_favourites: true, ..World::of(main) };
    let answer = answer(&world.record(rtt(0)).records, &ask(rtt(20 * MS)));
    let error = answer.runs[0].predicted_s / world.record(rtt(20 * MS)).span_s - 1.0;
    assert_eq!(answer.applications[0].model.source().map(Source::count), Some(3));
    assert!(error.abs() < 0.1, "{error}");
}

#[test]
fn workers_who_rest_at_random_are_no_arrivals_at_a_full_pool() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut turn = |_| {
            let rest = -(1.0 - random.f64()).ln() * (15 * MS) as f64;
            [slow_visit("trial", random.usize(1..10)), vec![Sleep(rest as Nanos)]].concat()
        };
        let world = World::of([fill_pool(4), workers(4, |_| repeat(40, &mut turn))].concat());
        let job = &answer(&world.record(rtt(0)).records, &ask(rtt(MS))).applications[0];
        assert_eq!(job.model.source().map(Source::count), Some(4), "{seed}");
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
    let branch = |at| vec![Spawn(visit_of(&format!("SELECT part_{at}")))];
    let visit =
        [visit_of("SELECT user"), repeat(6, branch), vec![Join], visit_of("SELECT menu")].concat();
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
    let branches = workers(6, |at| visit_of(&format!("SELECT branch{at}")));
    let page = [visit_of("SELECT first"), branches, visit_of("SELECT last")].concat();
    let world = site(arrivals(0, 14, 2_000 * MS, &page));
    assert_eq!(answer(&world.record(rtt(0)).records, &ask(rtt(MS))).actions, 14);
}
