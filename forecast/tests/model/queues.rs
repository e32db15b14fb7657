//! Applications that queue: for rows, for pooled connections and for work.

use sqlhop_capture::record::{Lock, LockKind, Nanos, Record};
use sqlhop_forecast::advice::{Fix, Needs};
use sqlhop_forecast::forecast::{Forecast, Question, Resource, Study};
use sqlhop_workload::{Hint, Options, PerApplication};
use sqlhop_workload::{PoolSize, Source};

use crate::threads::{arrivals, fill_pool, page, workers};
use crate::world::Op::*;
use crate::world::{MS, Op, Query, S, US, World, query, repeat, run};
use crate::{answer, answer_with, ask, check, check_over, hinted, rtt};

fn locking(pattern: &str, kind: LockKind, key: u64) -> Query {
    let mut query = query(pattern);
    query.call.locks.push(Lock { kind, name: query.call.table.clone(), key, ..Lock::default() });
    query
}

/// Takes a lock, and holds it over three more statements and the commit.
fn transaction(first: Query) -> Vec<Op> {
    let inside = |query| Run(Query { in_transaction: [true; 2], ..query });
    let commit = Query { in_transaction: [true, false], commits: 1, ..query("COMMIT") };
    let first = Run(Query { in_transaction: [false, true], ..first });
    [vec![first], repeat(3, |_| vec![inside(query("INSERT lines"))]), vec![Run(commit)]].concat()
}

pub fn order(row: u64) -> Vec<Op> {
    transaction(locking("UPDATE stock", LockKind::Write, row))
}

fn clerks(row: impl Fn(usize, usize) -> u64) -> World {
    World::of(workers(6, |i| [vec![Connect(i)], repeat(20, |n| order(row(i, n)))].concat()))
}

fn site(visit: Vec<Op>, mean: Nanos, pool_size: usize) -> World {
    let main = [fill_pool(pool_size), arrivals(0, 150, mean, &borrowing(visit))].concat();
    World { pool_size, resets: true, ..World::of(main) }
}

fn pool_of(size: usize) -> Options {
    Options { pool_sizes: PerApplication(vec![(None, size as u32)]), ..Options::default() }
}

/// The time that users lose must be within `tolerance`, and in the range.
#[track_caller]
fn check_users(world: &World, to: Nanos, tolerance: f64) -> Forecast {
    let (today, moved) = (world.record(rtt(0)), world.record(rtt(to)));
    let answer = answer_with(&today.records, &pool_of(world.pool_size), &ask(rtt(to)));
    let (run, truth) = (&answer.runs[0], moved.visits_s - today.visits_s);
    let [low, likely, high] =
        [run.action_low_s, run.action_s, run.action_high_s].map(|s| s - answer.action_s);
    assert!(
        answer.interactive
            && (likely / truth - 1.0).abs() <= tolerance
            && (low..=high).contains(&truth),
        "{truth} s, but forecast {likely} ({low} to {high}); {:?}",
        answer.applications[0].model
    );
    answer
}

#[test]
fn workers_take_turns_at_one_row_and_not_at_their_own() {
    let hot = check(|_| clerks(|_, _| 1));
    let application = &hot.applications[0];
    let bottleneck = application.capacity.bottleneck.as_ref().unwrap();
    assert_eq!((bottleneck.resource, bottleneck.name.as_str()), (Resource::Lock, "stock"));
    assert!(
        !hot.runs[0].overloaded && application.breaking_point.is_none(),
        "workers only slow down"
    );
    let rate = application.rate.unwrap();
    assert!((rate.moved_per_s * hot.runs[0].predicted_s / 120.0 - 1.0).abs() < 0.02, "{rate:?}");
    let own = check(|_| clerks(|i, _| 1 + i as u64));
    assert!(own.applications[0].capacity.bottleneck.is_none());
    assert!(hot.runs[0].predicted_s > 4.0 * own.runs[0].predicted_s);
    check_over(&clerks(|i, n| 1 + (i * 7 + n * n) as u64 % 3), rtt(0), rtt(20 * MS), 0.08);
}

#[test]
fn an_application_lock_is_a_row_like_any_other() {
    let turn = transaction(locking("EXEC nightly", LockKind::Application, 9));
    check(|_| World::of(workers(4, |i| [vec![Connect(i)], repeat(15, |_| turn.clone())].concat())));
}

#[test]
fn a_row_that_the_capture_does_not_name_is_known_by_its_waits() {
    check(|_| World { hides_locks: true, ..clerks(|_, _| 1) });
    check(|_| World { hides_locks: true, ..clerks(|i, _| 1 + i as u64) });
}

#[test]
fn a_hint_that_the_server_ignores_leaves_the_lock_to_the_write() {
    let hinted = Query { in_transaction: [false, true], ..query("SELECT stock") };
    let write = Query { in_transaction: [true; 2], ..locking("UPDATE stock", LockKind::Write, 1) };
    let turn = [vec![Run(hinted), Run(write.clone())], order(1)[1..].to_vec()].concat();
    let world =
        World::of(workers(6, |i| [vec![Connect(i)], repeat(20, |_| turn.clone())].concat()));
    let mut records = world.record(rtt(0)).records;
    for record in &mut records {
        if let Record::End(exchange) = record
            && exchange.pattern().as_str() == "SELECT stock"
        {
            exchange.calls[0].locks = write.call.locks.clone();
        }
    }
    let forecast = answer(&records, &ask(rtt(20 * MS))).runs[0].predicted_s;
    assert!((forecast / world.record(rtt(20 * MS)).span_s - 1.0).abs() < 0.03, "{forecast}");
}

#[test]
fn the_queueing_that_a_hop_caused_goes_with_it() {
    let answer = check_over(&clerks(|_, _| 1), rtt(20 * MS), rtt(0), 0.05);
    assert!(answer.recorded_lock_wait_s > 30.0);
}

#[test]
fn with_nothing_added_every_model_gives_back_the_recording() {
    for world in
        [clerks(|_, _| 1), site(order(1), 3 * MS, 4), site(page(12), 2 * MS, 3), uneven_queue()]
    {
        let recording = world.record(rtt(0));
        for threads in [Hint::None, Hint::Threads(6), Hint::PerConnection, Hint::Arrivals(None)] {
            let run = &answer_with(&recording.records, &hinted(threads), &ask(rtt(0))).runs[0];
            assert!(
                (run.predicted_s / recording.span_s - 1.0).abs() < 0.01,
                "{threads:?}: {run:?}"
            );
        }
    }
}

#[test]
fn a_pool_breaks_where_its_connections_are_held_for_longer_than_there_is() {
    let world = site(page(12), 50 * MS, 4);
    let before = check_users(&world, 5 * MS, 0.05);
    let after = check_users(&world, 30 * MS, 0.05);
    assert!(!before.runs[0].overloaded && after.runs[0].overloaded);
    // Twenty pages a second, each of twelve trips and about 3 ms of work, on four connections.
    let rate = 150.0 / world.record(rtt(0)).span_s;
    let expected = (4e3 / rate - 3.1) / 12.0;
    for answer in [&before, &after] {
        let point = answer.applications[0].breaking_point.as_ref().unwrap();
        assert!(
            point.resource == Resource::Pool && (point.rtt_ms / expected - 1.0).abs() < 0.05,
            "{point:?}"
        );
    }
    let capacity = &after.applications[0].capacity;
    let enough = World { pool_size: 0, ..world.clone() }.record(rtt(30 * MS)).visits_s;
    let needed =
        site(page(12), 50 * MS, capacity.pool_needed.unwrap() as usize).record(rtt(30 * MS));
    assert!(capacity.overloaded && needed.visits_s < enough * 1.1, "{capacity:?}");

    let doubled = Question { load: Some(2.0), ..ask(rtt(5 * MS)) };
    let doubled = answer_with(&world.record(rtt(0)).records, &pool_of(4), &doubled);
    let point = doubled.applications[0].breaking_point.as_ref().unwrap();
    assert!((point.rtt_ms / ((2e3 / rate - 3.1) / 12.0) - 1.0).abs() < 0.05, "{point:?}");
}

#[test]
fn users_who_share_a_small_pool_are_a_site_and_slow_down_once_they_are_counted() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut user = |_| {
        let think = |_| [vec![Sleep(random.u64(200..700) * MS), Borrow], page(6), vec![Release]];
        Spawn((0..12).flat_map(think).flatten().collect())
    };
    let main = [fill_pool(2), (0..10).map(&mut user).collect(), vec![Join]].concat();
    let world = World { pool_size: 2, lifo: true, ..World::of(main) };
    let (today, moved) = (world.record(rtt(0)), world.record(rtt(30 * MS)));
    let question = ask(rtt(30 * MS));
    let inferred = answer_with(&today.records, &pool_of(2), &question);
    assert!(inferred.interactive, "{:?}", inferred.applications[0].model);
    let options = Options { hints: hinted(Hint::Threads(10)).hints, ..pool_of(2) };
    let counted = answer_with(&today.records, &options, &question);
    let run = &counted.runs[0];
    assert_eq!(counted.applications[0].model.source(), Some(Source::Users(10)));
    assert!(!run.overloaded && (run.predicted_s / moved.span_s - 1.0).abs() < 0.1, "{run:?}");
}

#[test]
fn the_range_allows_for_a_pool_that_is_asked_again_for_every_statement() {
    let each = repeat(8, |n| [vec![Borrow], page(8)[n..=n].to_vec(), vec![Release]].concat());
    let main = [fill_pool(4), arrivals(0, 150, 50 * MS, &each)].concat();
    check_users(&World { pool_size: 4, lifo: true, ..World::of(main) }, 25 * MS, 0.5);
}

#[test]
fn pages_of_one_statement_are_not_cut_up_by_a_machine_that_stalls() {
    let world = site(repeat(10, |_| vec![run("SELECT item")]), 50 * MS, 4);
    let world = World { resets: false, lifo: true, ..world };
    check_users(&world, 30 * MS, 0.1);
    // A page that comes as soon after another as a stall lasts cannot be told from its sequel.
    let world = World { stall_every: 6, ..world };
    let (today, moved) = (world.record(rtt(0)), world.record(rtt(30 * MS)));
    let answer = answer_with(&today.records, &pool_of(4), &ask(rtt(30 * MS)));
    let error = answer.runs[0].action_s / moved.visits_s - 1.0;
    assert!(answer.interactive && answer.actions <= 150 && error.abs() < 0.25, "{error}");
}

#[test]
fn a_pools_spare_logins_are_in_no_page() {
    let fill = workers(4, |i| vec![Connect(i), Release]);
    let pages = arrivals(0, 30, 100 * MS, &borrowing(page(2)));
    let main = [fill, vec![Sleep(500 * MS)], pages].concat();
    let answer = answer(&World::of(main).record(rtt(0)).records, &ask(rtt(10 * MS)));
    let moved = &answer.runs[0];
    assert!(answer.actions == 30 && moved.action_s < 30.0 * 0.025, "{moved:?}");
}

#[test]
fn a_user_who_thinks_for_any_length_of_time_is_no_timer() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let visits = repeat(60, |_| [vec![Sleep(random.u64(3000..9000) * MS)], page(6)].concat());
        let records = World::of([vec![Connect(0)], visits].concat()).record(rtt(0)).records;
        assert!(answer(&records, &ask(rtt(MS))).interactive, "{seed}");
    }
}

#[test]
fn rounds_with_a_pause_between_them_wait_for_their_slowest() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut task = |i| {
        Spawn([vec![Use(i)], repeat(random.usize(2..12), |_| vec![run("SELECT item")])].concat())
    };
    let round = |_| [(0..6).map(&mut task).collect(), vec![Join, Sleep(10 * MS)]].concat();
    let main = [(0..6).map(Connect).collect(), repeat(14, round)].concat();
    check_over(&World::of(main), rtt(0), rtt(20 * MS), 0.03);
}

#[test]
fn a_pool_of_unknown_size_is_asked_for_where_it_matters() {
    let visit = [vec![Borrow], page(12), vec![Release]].concat();
    let records = World { resets: true, ..World::of(arrivals(0, 150, 20 * MS, &visit)) }
        .record(rtt(0))
        .records;
    let [near, far] = [100 * US, 40 * MS].map(|to| answer(&records, &ask(rtt(to))));
    assert_eq!(far.applications[0].model.pool, PoolSize::Unknown(15));
    assert!(
        far.applications[0].capacity.pool_size_matters
            && !near.applications[0].capacity.pool_size_matters
    );
    assert!(far.runs[0].action_high_s > 2.0 * far.runs[0].action_s);
}

#[test]
fn a_pool_that_chance_would_have_outgrown_a_few_times_is_in_the_range() {
    let mut doubted = 0;
    for seed in 0..4 {
        let main = [fill_pool(2), arrivals(seed, 1500, 40 * MS, &borrowing(page(12)))].concat();
        let world = World { pool_size: 2, resets: true, lifo: true, seed, ..World::of(main) };
        let answer = answer(&world.record(rtt(0)).records, &ask(rtt(5 * MS)));
        if answer.applications[0].model.pool == PoolSize::Unknown(2) {
            doubted += 1;
            assert!(answer.runs[0].action_high_s >= world.record(rtt(5 * MS)).visits_s, "{seed}");
        }
    }
    assert!(doubted > 0);
}

#[test]
fn arrivals_at_one_row_break_at_the_row() {
    let answer = check_users(&site(order(1), 50 * MS, 10), 20 * MS, 0.05);
    let (application, run) = (&answer.applications[0], &answer.runs[0]);
    let bottleneck = application.capacity.bottleneck.as_ref().unwrap();
    assert!(run.overloaded && bottleneck.resource == Resource::Lock);
    assert!((bottleneck.hold_s - 0.0812).abs() < 0.001, "{bottleneck:?}");
}

/// What the first fix is said to leave must be what the `fixed` world really takes.
#[track_caller]
fn keeps_its_promise(answer: &Forecast, fixed: &World, to: Nanos) {
    let (promised, truth) = (answer.diagnosis.fixes[0].leaves_s, fixed.record(rtt(to)).visits_s);
    assert!((promised / truth - 1.0).abs() < 0.1, "{promised} for {truth}");
}

#[test]
fn a_full_pool_is_told_its_size_first() {
    let answer = check_users(&site(page(12), 50 * MS, 4), 30 * MS, 0.05);
    let (fix, needed) = (&answer.diagnosis.fixes[0], answer.applications[0].capacity.pool_needed);
    assert_eq!((fix.title.as_str(), fix.needs), ("queued for its pool of 4", Needs::Setting));
    assert_eq!(fix.remedy, format!("a pool of {}", needed.unwrap()));
    assert!((fix.leaves_latency.unwrap().p50_s / (12.0 * 0.0303) - 1.0).abs() < 0.05, "{fix:?}");
    keeps_its_promise(&answer, &site(page(12), 50 * MS, needed.unwrap() as usize), 30 * MS);
    let roomy = check_users(&site(page(12), 50 * MS, 4), 2 * MS, 0.05);
    assert!(!roomy.diagnosis.fixes.iter().any(Fix::frees_queue));
}

#[test]
fn a_contended_write_is_moved_last_and_a_larger_pool_is_not_offered() {
    let world = site(order(1), 50 * MS, 10);
    let answer = check_users(&world, 20 * MS, 0.05);
    let remedies: Vec<_> = answer.diagnosis.fixes.iter().map(|fix| fix.remedy_id).collect();
    assert_eq!(remedies, ["write-last"]);
    let mut last = order(1);
    if let [Run(first), .., Run(other), _] = &mut last[..] {
        std::mem::swap(&mut first.call, &mut other.call);
    }
    keeps_its_promise(&answer, &site(last, 50 * MS, 10), 20 * MS);

    let fixed = Question { fixes: answer.diagnosis.applied(), ..ask(rtt(20 * MS)) };
    let fixed = answer_with(&world.record(rtt(0)).records, &pool_of(10), &fixed);
    let held = fixed.applications[0].capacity.bottleneck.as_ref().unwrap().hold_s;
    assert!(!fixed.runs[0].overloaded && (held - 0.0205).abs() < 0.001, "{held}");
}

#[test]
fn a_lock_that_later_statements_rely_on_is_not_moved() {
    for first in [
        locking("SELECT stock", LockKind::Write, 1),
        locking("EXEC nightly", LockKind::Application, 9),
    ] {
        let answer = check_users(&site(transaction(first), 50 * MS, 10), 20 * MS, 0.05);
        assert!(answer.runs[0].overloaded && !answer.diagnosis.fixes.iter().any(Fix::frees_queue));
    }
}

#[test]
fn reads_wait_for_a_written_row_only_where_the_server_has_them_wait() {
    let read = Run(locking("SELECT stock", LockKind::Read, 1));
    let writer = [vec![Connect(0)], repeat(60, |_| order(1))].concat();
    let reader = [vec![Connect(1)], repeat(150, |_| vec![read.clone(), Sleep(200 * US)])].concat();
    for reads_blocked in [false, true] {
        let world = World {
            reads_blocked,
            ..World::of(vec![Spawn(writer.clone()), Spawn(reader.clone())])
        };
        let model = &answer(&world.record(rtt(0)).records, &ask(rtt(MS))).applications[0].model;
        assert_eq!(
            (model.sharing.reads_blocked, model.sharing.reads_blocked_known),
            (reads_blocked, true)
        );
    }
}

fn uneven_queue() -> World {
    let task = |n: usize| match n % 9 {
        0 if n < 40 => vec![run("SELECT item"), Sleep(30 * MS), run("SELECT item")],
        _ => repeat(1 + n % 7, |_| vec![run("SELECT item")]),
    };
    World {
        queue: (0..200).map(task).collect(),
        ..World::of(workers(4, |i| vec![Connect(i), Work]))
    }
}

#[test]
fn workers_on_one_queue_finish_together() {
    let answer = check(|_| uneven_queue());
    assert_eq!(answer.applications[0].model.source(), Some(Source::Queue(4)));
}

#[test]
fn a_page_is_one_action_however_it_uses_the_pool() {
    let one = |table: &str| vec![Borrow, run(&format!("SELECT {table}")), Release];
    let moving = ["user", "cart", "offers", "news"].map(one).concat();
    let branches = ["cart", "offers", "news"].map(|table| Spawn(one(table))).to_vec();
    let fanning = [one("user"), branches, vec![Join], one("footer")].concat();
    for (visit, trips) in [(moving, 4.0), (fanning, 3.0)] {
        let world = World::of([fill_pool(12), arrivals(0, 100, 60 * MS, &visit)].concat());
        let answer = answer_with(&world.record(rtt(0)).records, &pool_of(12), &ask(rtt(20 * MS)));
        let gain = answer.runs[0]
            .action_gain
            .unwrap_or_else(|| panic!("{trips} {:?}", answer.applications[0].model))
            .p50_s;
        assert!((95..=101).contains(&answer.actions), "{}", answer.actions);
        assert!((gain / (trips * 0.02) - 1.0).abs() < 0.02, "{trips}: {gain}");
        assert!(((answer.runs[0].action_s - answer.action_s) / (100.0 * gain) - 1.0).abs() < 0.05);
    }
}

#[test]
fn a_second_recording_chooses_between_readings_or_rejects_them_all() {
    // One worker is slow for a reason of its own, and so only seems to have taken less from a queue.
    let share = |i: usize| {
        let (rows, work) = if i == 0 { (40, 1500 * US) } else { (200, 0) };
        [
            vec![Connect(i)],
            repeat(rows, |_| {
                [run("SELECT item")].into_iter().chain((work > 0).then_some(Sleep(work))).collect()
            }),
        ]
        .concat()
    };
    let world = World::of(workers(3, share));
    let (first, truth) = (world.record(rtt(0)).records, world.record(rtt(20 * MS)).span_s);
    let with = |second: &World, at| {
        let mut study = Study::of(first.iter().cloned(), &Options::default()).unwrap();
        let checked = study.calibrate(second.record(rtt(at)).records.into_iter());
        checked.map(|()| study.forecast(&ask(rtt(20 * MS))).unwrap())
    };
    let (plain, tested) = (answer(&first, &ask(rtt(20 * MS))), with(&world, 5 * MS).unwrap());
    assert_eq!(tested.calibration.as_ref().unwrap().applications[0].source, Source::Workers(3));
    let (plain, run) = (&plain.runs[0], &tested.runs[0]);
    assert!(
        (run.predicted_s / truth - 1.0).abs() < 0.02
            && run.high_s - run.low_s < (plain.high_s - plain.low_s) / 2.0
    );

    let other = with(&clerks(|_, _| 1), 5 * MS).unwrap();
    assert!(!other.calibration.unwrap().trusted && other.runs[0].predicted_s == plain.predicted_s);
    assert!(with(&world, 0).unwrap_err().to_string().contains("one cannot test the other"));
}

#[test]
fn a_queue_that_never_clears_stops_growing_and_spares_the_pages_that_need_no_lock() {
    let pages = |count| {
        let (orders, reads) = (borrowing(order(1)), borrowing(page(3)));
        let main = [fill_pool(4), arrivals(0, count, S, &orders), arrivals(1, count, S, &reads)];
        let answer = answer(&World::of(main.concat()).record(rtt(0)).records, &ask(rtt(500 * MS)));
        assert!(answer.runs[0].overloaded);
        let kinds = answer.applications[0].page_kinds.iter().filter(|kind| kind.count > 100);
        let mut times: Vec<f64> = kinds.map(|kind| kind.moved_p95_s).collect();
        times.sort_by(f64::total_cmp);
        times
    };
    for count in [1_000, 3_000] {
        let [reads, orders] = pages(count)[..] else { panic!("two kinds") };
        assert!(
            (1.5..1.6).contains(&reads) && (300.0..310.0).contains(&orders),
            "{reads} {orders}"
        );
    }
}

fn borrowing(visit: Vec<Op>) -> Vec<Op> {
    [vec![Borrow], visit, vec![Release]].concat()
}

#[test]
fn workers_who_share_a_pool_and_rest_unevenly_are_counted() {
    // Those who rest first do not set out together, and are counted only roughly.
    for (threads, rests_first, tolerance) in [(1, true, 0.01), (4, false, 0.05), (4, true, 0.25)] {
        for lifo in [false, true] {
            let mut random = fastrand::Rng::with_seed(3);
            let mut task = |_| {
                let mut task = [borrowing(page(6)), vec![Sleep(random.u64(10..30) * MS)]].concat();
                task.rotate_right(usize::from(rests_first));
                task
            };
            let main = [fill_pool(10), workers(threads, |_| repeat(30, &mut task))].concat();
            let world = World { lifo, resets: true, ..World::of(main) };
            check_over(&world, rtt(0), rtt(10 * MS), tolerance);
        }
    }
}

#[test]
fn users_with_a_fixed_think_time_may_outnumber_their_pool() {
    for lifo in [false, true] {
        let mut random = fastrand::Rng::with_seed(3);
        let turn = [vec![Spawn(borrowing(order(1))), Join], vec![Sleep(500 * MS)]].concat();
        let user = |n: usize| {
            let ramp_up = Sleep(n as u64 * 25 * MS + random.u64(..25 * MS));
            [vec![ramp_up], repeat(7, |_| turn.clone())].concat()
        };
        let main = [fill_pool(4), workers(20, user)].concat();
        let answer = check_users(&World { lifo, pool_size: 4, ..World::of(main) }, 10 * MS, 0.2);
        assert_eq!(answer.applications[0].model.source(), Some(Source::Users(20)));
    }
}

#[test]
fn the_clients_work_between_a_pages_statements_does_not_cut_it() {
    for lifo in [false, true] {
        let (mut random, mut at) = (fastrand::Rng::with_seed(3), 0);
        let arrive = |_| {
            at += (-(1.0 - random.f64()).ln() * 30e6) as Nanos;
            let working = |query| [Sleep(random.u64(500 * US..4 * MS)), query];
            let visit = page(6).into_iter().flat_map(working).skip(1).collect();
            vec![Until(at), Spawn(borrowing(visit))]
        };
        let main = [fill_pool(4), vec![Spawn(repeat(150, arrive))]].concat();
        let world = World { lifo, pool_size: 4, ..World::of(main) };
        check_users(&world, 10 * MS, 0.1);
    }
}

#[test]
fn arrivals_on_a_loose_schedule_or_none_are_not_counted_as_workers() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let visit = borrowing(page(12));
        let due = |n| vec![Until(n as u64 * 30 * MS + random.u64(..30 * MS)), Spawn(visit.clone())];
        for main in [vec![Spawn(repeat(100, due))], arrivals(seed, 100, 30 * MS, &visit)] {
            let world = World { lifo: seed % 2 == 0, ..World::of([fill_pool(6), main].concat()) };
            let answer = answer(&world.record(rtt(0)).records, &ask(rtt(0)));
            assert!(answer.applications[0].model.source().unwrap().serves_pages(), "{seed}");
        }
    }
}
