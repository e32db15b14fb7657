//! Who waits for whom.

use sqlhop_capture::record::{CallKind, Gap, Nanos, Record};
use sqlhop_workload::Hint;

use crate::world::Op::*;
use crate::world::{MS, Op, Query, S, US, World, query, repeat, run};
use crate::{answer, answer_with, ask, check, check_over, hinted, rtt, width};

fn inserts(n: usize) -> Vec<Op> {
    repeat(n, |_| vec![run("INSERT t")])
}

fn job(name: usize, n: usize) -> Vec<Op> {
    [vec![Connect(name)], inserts(n), vec![Close]].concat()
}

pub fn fill_pool(n: usize) -> Vec<Op> {
    repeat(n, |i| vec![Connect(i), Release])
}

fn pooled(n: usize, pause: Nanos) -> Vec<Op> {
    let rest = (pause > 0).then_some(Sleep(pause));
    repeat(n, |_| [Borrow, run("INSERT t"), Release].into_iter().chain(rest.clone()).collect())
}

pub fn workers(n: usize, mut ops: impl FnMut(usize) -> Vec<Op>) -> Vec<Op> {
    [repeat(n, |i| vec![Spawn(ops(i))]), vec![Join]].concat()
}

pub fn page(queries: usize) -> Vec<Op> {
    [vec![run("SELECT user")], repeat(queries - 1, |_| vec![run("SELECT item")])].concat()
}

/// `n` independent arrivals, `mean` apart.
pub fn arrivals(seed: u64, n: usize, mean: Nanos, visit: &[Op]) -> Vec<Op> {
    let (mut random, mut at) = (fastrand::Rng::with_seed(seed + 99), 0);
    let arrive = |_| {
        at += (-(1.0 - random.f64()).ln() * mean as f64) as Nanos;
        vec![Until(at), Spawn(visit.to_vec())]
    };
    vec![Spawn(repeat(n, arrive))]
}

#[test]
fn a_thread_that_goes_over_a_pool_takes_as_long_and_has_every_handover() {
    let turn = ["SELECT a", "UPDATE b", "INSERT c"].map(|it| [Borrow, run(it), Release]).concat();
    let world = World::of([fill_pool(6), repeat(100, |_| turn.clone())].concat());
    let found = check_over(&world, rtt(0), rtt(10 * MS), 0.01).concurrency;
    assert_eq!((found.chain_requests, found.chain_handovers), (300, 305));
    assert!(found.chain_connections.len() == 4 && found.chain_has_more_connections);
}

fn poller(name: usize, turns: u64, wait: impl Fn(u64) -> Op) -> Op {
    let poll = Run(Query { constant: true, ..query("SELECT status") });
    let turns = Spawn(repeat(turns as usize, |i| vec![wait(i as u64 + 1), poll.clone()]));
    Spawn(vec![Connect(name), turns])
}

#[test]
fn one_connection_has_a_narrow_range() {
    assert!(width(&check(|_| World::of(job(0, 300)))) < 0.15);
    let ten = check_over(&World::of(job(0, 300)), rtt(0), rtt(10 * MS), 0.001);
    assert!(width(&ten) < 0.15);
    assert_eq!((ten.round_trips, ten.concurrency.chain_requests), (305, 300));
}

#[test]
fn one_thread_on_a_pool_adds_up_across_connections() {
    for (pause, stall_every) in [(0, 0), (0, 30), (MS, 0), (20 * MS, 0)] {
        let answer = check(|_| World {
            stall_every,
            ..World::of([fill_pool(4), pooled(200, pause)].concat())
        });
        assert_eq!(answer.concurrency.chain_requests, 200, "pause {pause}");
        assert!(width(&answer) < 0.15, "pause {pause}: {}", width(&answer));
    }
}

#[test]
fn work_that_never_overlaps_is_one_threads_however_unevenly_it_pauses() {
    let mut random = fastrand::Rng::with_seed(1);
    let rows =
        repeat(50, |_| vec![Borrow, run("SELECT t"), Release, Sleep(random.u64(5 * MS..40 * MS))]);
    check(|_| World::of([fill_pool(3), rows.clone()].concat()));
    let visits = repeat(12, |_| [job(0, 1), vec![Sleep(random.u64(20 * MS..150 * MS))]].concat());
    check(|_| World::of(visits.clone()));
}

#[test]
fn five_slow_visits_in_turn_are_one_threads() {
    let visit = |i: usize| {
        let server = (10 + 7 * i as u64) * MS;
        vec![Connect(0), Run(Query { server, ..query("SELECT t") }), Close, Sleep(3 * MS)]
    };
    check(|_| World::of(repeat(5, visit)));
}

#[test]
fn a_pool_recorded_over_a_link_gets_faster_without_it() {
    let task = repeat(35, |_| vec![Borrow, run("SELECT a"), run("SELECT b"), Release]);
    let world = World {
        stall_every: 4,
        ..World::of([fill_pool(8), workers(3, |_| task.clone())].concat())
    };
    check_over(&world, rtt(40 * MS), rtt(10 * MS), 0.05);
}

#[test]
fn a_poller_that_stopped_with_the_job_does_not_hold_up_a_faster_one() {
    let main =
        [vec![Connect(0), poller(9, 40, |turn| Until(turn * 100 * MS))], inserts(104)].concat();
    let answer = answer(&World::of(main).record(rtt(40 * MS)).records, &ask(rtt(MS)));
    assert!(answer.runs[0].predicted_s < 0.3, "{:?}", answer.runs[0]);
}

#[test]
fn one_thread_that_changes_connection_now_and_then_adds_up() {
    let turns = repeat(12, |i| [vec![Use(i % 3)], inserts(25)].concat());
    check(|_| World::of([fill_pool(3), turns.clone()].concat()));
}

#[test]
fn the_sessions_of_a_mars_connection_are_one_thread() {
    let on = |stream, pattern| Run(Query { stream, ..query(pattern) });
    let rows = repeat(40, |_| vec![on(0, "BEGIN"), on(1, "INSERT t"), on(0, "COMMIT")]);
    let worker = [vec![Connect(0)], rows].concat();
    for threads in [1, 4] {
        let answer =
            check(|_| World { mars: true, ..World::of(workers(threads, |_| worker.clone())) });
        assert_eq!(
            (answer.concurrency.chain_requests, answer.diagnosis.loops[0].iterations),
            (120, 40 * threads as u64)
        );
    }
    let turn = vec![
        Borrow,
        on(1, "SELECT t"),
        on(0, "BEGIN"),
        on(1, "INSERT t"),
        on(0, "COMMIT"),
        Release,
    ];
    check(|_| World {
        mars: true,
        ..World::of([fill_pool(4), repeat(40, |_| turn.clone())].concat())
    });
}

#[test]
fn workers_on_their_own_connections_overlap() {
    for stall_every in [0, 20] {
        for n in [3, 8] {
            let answer = check(|_| World { stall_every, ..World::of(workers(n, |i| job(i, 100))) });
            assert_eq!(answer.concurrency.chain_requests, 100);
        }
    }
    check(|_| World::of(workers(4, |i| job(i, 50 + 100 * i))));
    check(|_| World { encrypted: true, ..World::of(workers(4, |i| job(i, 100))) });
}

#[test]
fn workers_on_connections_opened_beforehand_overlap() {
    for (pause, stall_every) in [(0, 0), (0, 20), (MS, 0), (20 * MS, 0)] {
        let rows = repeat(100, |_| {
            [run("INSERT t")].into_iter().chain((pause > 0).then_some(Sleep(pause))).collect()
        });
        let main = [fill_pool(6), workers(6, |i| [vec![Use(i)], rows.clone()].concat())].concat();
        check(|_| World { stall_every, ..World::of(main.clone()) });
    }
}

#[test]
fn a_pool_is_filled_in_series_though_the_driver_sets_each_connection_up() {
    let fill =
        repeat(8, |i| vec![Connect(i), run("SELECT options"), run("SELECT database"), Release]);
    check(|_| {
        World::of([fill.clone(), workers(8, |i| [vec![Use(i)], inserts(80)].concat())].concat())
    });
    let visit = [vec![Borrow], page(8), vec![Release]].concat();
    check(|seed| World::of([fill.clone(), arrivals(seed, 40, 100 * MS, &visit)].concat()));
}

#[test]
fn workers_that_share_a_pool_count_as_threads_and_not_connections() {
    for (size, lifo, pause) in
        [(0, true, 0), (4, false, 0), (12, false, 0), (12, true, 0), (12, false, 10 * MS)]
    {
        check(|_| World {
            lifo,
            ..World::of(
                [fill_pool(size), workers(4, |i| pooled(150, pause + i as u64 * pause / 99))]
                    .concat(),
            )
        });
    }
}

#[test]
fn a_few_workers_on_a_larger_pool_do_not_wait_for_one_connection() {
    for work in [MS, 2 * MS, 3 * MS] {
        check_over(&uneven_tasks(work), rtt(0), rtt(20 * MS), 0.1);
    }
}

fn uneven_tasks(work: Nanos) -> World {
    let mut random = fastrand::Rng::with_seed(1);
    let mut task = |_| {
        let server = if random.u8(..10) == 0 { 4 * MS } else { 300 * US };
        let queries = vec![Run(Query { server, ..query("SELECT t") }); 3];
        [vec![Borrow], queries, vec![Release, Sleep(random.u64(..work))]].concat()
    };
    World::of([fill_pool(8), workers(3, |_| repeat(50, &mut task))].concat())
}

#[test]
fn the_range_allows_for_a_queue_of_which_one_worker_got_most() {
    let worker = |i, rows| {
        let reading = if i == 0 { 0 } else { 52 * MS };
        [vec![Connect(i), Run(Query { reading, ..query("SELECT options") })], inserts(rows)]
            .concat()
    };
    let recorded = workers(4, |i| worker(i, if i == 0 { 250 } else { 50 }));
    let even = workers(4, |i| worker(i, 100));
    let answer = answer(&World::of(recorded).record(rtt(0)).records, &ask(rtt(20 * MS)));
    let (run, truth) = (&answer.runs[0], World::of(even).record(rtt(20 * MS)).span_s);
    assert!(run.low_s < truth && run.high_s > truth * 2.0, "{truth}: {run:?}");
}

#[test]
fn a_final_query_waits_for_the_slowest_worker() {
    let last = repeat(80, |_| vec![run("UPDATE totals")]);
    let forked = |n| workers(4, move |i| job(i + 1, n + 40 * i));
    check(|_| {
        World::of([job(0, 60)[..61].to_vec(), forked(30), vec![Use(0)], last.clone()].concat())
    });
    check(|_| World::of([job(0, 60), forked(30), vec![Connect(9)], last.clone()].concat()));
    // The worker that is last in the recording is not the last over a link.
    let slow = vec![Connect(1), Run(Query { server: 60 * MS, ..query("SELECT t") }), Close];
    let uneven = vec![Spawn(slow), Spawn(job(2, 50)), Join, Sleep(90 * MS)];
    check(|_| World::of([uneven.clone(), job(3, 20)].concat()));
    let phases = repeat(3, |_| [forked(50), vec![Use(0)], last.clone()].concat());
    check(|_| World::of([vec![Connect(0)], phases.clone()].concat()));
}

#[test]
fn workers_that_go_in_rounds_wait_for_the_slowest_of_each() {
    for (threads, rounds) in [(3, 6), (8, 12)] {
        let round = |round: usize| {
            let share = |i: usize| match (i + round) % threads {
                0 => 60,
                place => 10 + (place * 11 + round * 7) % 30,
            };
            workers(threads, |i| [vec![Use(i)], inserts(share(i))].concat())
        };
        let main = [fill_pool(threads), repeat(rounds, round)].concat();
        // Two that go on with no pause, a few times, may as well have slept.
        let tolerance = if threads == 3 { 0.35 } else { 0.05 };
        for (from, to) in [(0, 10 * MS), (0, 40 * MS), (40 * MS, 10 * MS)] {
            check_over(&World::of(main.clone()), rtt(from), rtt(to), tolerance);
        }
    }
}

#[test]
fn short_uneven_rounds_of_slow_queries_are_rounds_too() {
    let slow = Run(Query { server: 2 * MS, ..query("SELECT t") });
    for threads in [4, 8] {
        check(|seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut task = |i| [vec![Use(i)], vec![slow.clone(); random.usize(1..=8)]].concat();
            World::of([fill_pool(threads), repeat(20, |_| workers(threads, &mut task))].concat())
        });
    }
}

#[test]
fn waves_of_new_connections_follow_each_other_unless_a_clock_starts_them() {
    let wave = |n: usize| workers(3, move |i| job(i, 10 + 10 * ((i + n) % 3) + 7 * (n % 4)));
    for pause in [0, 2 * MS, 200 * MS] {
        check(|_| World::of(repeat(6, |n| [wave(n), vec![Sleep(pause)]].concat())));
    }
    check(|_| World::of(repeat(6, |n| vec![Until(n as u64 * 500 * MS), Spawn(wave(n))])));
}

#[test]
fn workers_that_start_by_the_clock_do_not_wait_for_those_at_work() {
    for pause in [0, 5 * MS, 20 * MS] {
        let rows = repeat(100, |_| vec![run("SELECT item"), Sleep(pause)]);
        let apart = 25 * (pause + 400 * US);
        let worker = |i| [vec![Sleep(i as u64 * apart), Connect(i)], rows.clone()].concat();
        check(|_| World::of(workers(4, worker)));
    }
}

#[test]
fn a_poller_whose_statement_has_no_values_is_known_too() {
    let mut poll = query("SELECT GETDATE()");
    poll.call.kind = CallKind::Batch;
    let polls = repeat(32, |_| vec![Sleep(100 * MS), Run(poll.clone())]);
    let rows = repeat(150, |_| vec![run("SELECT item"), Sleep(5 * MS)]);
    let main = [vec![Spawn([vec![Connect(9)], polls].concat()), Connect(0)], rows].concat();
    let mut records = World::of(main).record(rtt(20 * MS)).records;
    for record in &mut records {
        if let Record::End(exchange) = record {
            exchange.calls[0].values = 0;
        }
    }
    let answer = answer(&records, &ask(rtt(0)));
    assert!((0.8..1.0).contains(&answer.runs[0].predicted_s), "{:?}", answer.runs[0]);
}

#[test]
fn a_connection_per_request_pays_its_login_each_time() {
    let visits = |n, pause| repeat(n, |_| [job(0, 1), vec![Sleep(pause)]].concat());
    for pause in [0, 3 * MS, 200 * MS] {
        let answer = check(|_| World::of(visits(30, pause)));
        assert_eq!((answer.round_trips, answer.concurrency.chain_logins), (180, 30));
    }
    let mut random = fastrand::Rng::with_seed(1);
    let uneven = repeat(15, |_| [job(0, 1), vec![Sleep(random.u64(..50 * MS))]].concat());
    check(|_| World::of(uneven.clone()));
    // Slow, uneven logins often average out near a round period.
    for server in (245..255).map(|ms| ms * MS) {
        let visit = [Connect(0), Run(Query { server, ..query("SELECT t") }), Close];
        check(|_| World::of(repeat(20, |_| visit.to_vec())));
    }
    for pause in [0, 30 * MS] {
        check(|_| World::of(workers(4, |i| visits(40, pause + i as u64 * pause / 7))));
    }
}

#[test]
fn users_who_arrive_independently_wait_longer_in_the_same_span() {
    let own = [vec![Connect(0)], page(20), vec![Close]].concat();
    let borrowed = [vec![Borrow], page(20), vec![Release]].concat();
    let shapes = [
        (&own, 0, false, false),
        (&borrowed, 0, true, true),
        (&borrowed, 40, false, false),
        (&borrowed, 40, true, false),
    ];
    for (visit, size, lifo, resets) in shapes {
        for mean in [50 * MS, 2 * S] {
            let main = |seed| [fill_pool(size), arrivals(seed, 200, mean, visit)].concat();
            let answer = check(|seed| World { lifo, resets, ..World::of(main(seed)) });
            let run = &answer.runs[0];
            let gain = run.action_gain.unwrap_or_else(|| panic!("{size} {lifo} {mean}")).p50_s;
            assert!((0.8..=1.01).contains(&gain), "{gain}");
            assert!(run.slowdown > 5.0, "{}", run.slowdown);
            assert_eq!(answer.chattiest[0].statements[1].text.as_str(), "SELECT item");
        }
    }
}

#[test]
fn single_queries_that_arrive_on_a_pool_do_not_stretch_it() {
    let visit = [Borrow, run("SELECT item"), Release];
    for lifo in [false, true] {
        check(|seed| World {
            lifo,
            ..World::of([fill_pool(16), arrivals(seed, 1000, 10 * MS, &visit)].concat())
        });
    }
}

#[test]
fn users_on_a_fixed_schedule_do_not_stretch_it() {
    let visit = [vec![Connect(0)], page(20), vec![Close]].concat();
    check(|_| World::of(repeat(30, |i| vec![Until(i as u64 * 100 * MS), Spawn(visit.clone())])));
}

#[test]
fn users_who_think_between_pages_are_judged_by_action() {
    let user = |i, think: &mut dyn FnMut() -> Nanos| {
        [vec![Connect(i)], repeat(12, |_| [vec![Sleep(think())], page(10)].concat())].concat()
    };
    let answer = check(|_| World::of(workers(6, |i| user(i, &mut || 300 * MS))));
    assert!(answer.interactive && (answer.runs[0].action_gain.unwrap().p50_s - 0.4).abs() < 0.01);

    // Whether a random pause counts from the last page or from a schedule, the wire cannot tell.
    let mut random = fastrand::Rng::with_seed(1);
    let world = World::of(workers(6, |i| user(i, &mut || random.u64(200 * MS..3 * S))));
    let answer = check_over(&world, rtt(0), rtt(40 * MS), 0.25);
    assert!(answer.runs[0].slowdown > 20.0);
}

#[test]
fn a_poller_neither_holds_up_a_job_nor_stretches() {
    let slow_job =
        repeat(300, |_| vec![Borrow, Run(Query { server: 3 * MS, ..query("INSERT t") }), Release]);
    for size in [1, 4] {
        let main = |poller| [fill_pool(size), vec![poller], slow_job.clone()].concat();
        check(|_| World::of(main(poller(9, 20, |turn| Until(turn * 50 * MS)))));
        check(|_| World::of(main(poller(9, 20, |_| Sleep(50 * MS)))));
        let outlasting = check(|_| World::of(main(poller(9, 300, |turn| Until(turn * 100 * MS)))));
        assert!(outlasting.runs[0].predicted_s < 31.2 && !outlasting.interactive);
    }
    // A job that sleeps a little, on a machine that often stalls it.
    let sleepy =
        [vec![Connect(0)], repeat(200, |_| vec![run("SELECT item"), Sleep(2 * MS)])].concat();
    let beside =
        [&sleepy[..1], &[poller(9, 10, |turn| Until(turn * 50 * MS))], &sleepy[1..]].concat();
    check(|_| World { stall_every: 3, ..World::of(beside.clone()) });
    check(|_| World { stall_every: 3, ..World::of(workers(4, |_| sleepy.clone())) });
    // With no rhythm to go by, it is known by overlapping the job.
    let stray = poller(9, 20, |turn| Sleep(turn * 37 % 90 * MS));
    check(|_| World::of([fill_pool(4), vec![stray.clone()], slow_job.clone()].concat()));
    check(|_| World::of(vec![poller(0, 50, |turn| Until(turn * 100 * MS))]));
}

#[test]
fn an_idle_gap_neither_swallows_the_delay_nor_passes_it_on() {
    let paused = [vec![Connect(0)], inserts(50), vec![Sleep(5 * S)], inserts(50)].concat();
    let answer = check(|_| World::of(paused.clone()));
    assert!(width(&answer) < 0.15 && answer.runs[0].slowdown > 50.0);

    let scheduled = vec![Spawn(job(0, 100)), Until(6 * S), Spawn(job(1, 20))];
    for stall_every in [0, 3] {
        assert!(width(&check(|_| World { stall_every, ..World::of(scheduled.clone()) })) > 0.3);
    }
}

#[test]
fn a_slow_clients_pauses_stay() {
    for pause in [20 * MS, 300 * MS] {
        let rows = repeat(60, |_| vec![run("INSERT t"), Sleep(pause)]);
        assert!(width(&check(|_| World::of([vec![Connect(0)], rows.clone()].concat()))) < 0.15);
    }
    let mut random = fastrand::Rng::with_seed(1);
    let rows = repeat(60, |_| vec![run("INSERT t"), Sleep(random.u64(MS..200 * MS))]);
    check(|_| World::of([vec![Connect(0)], rows.clone()].concat()));
}

#[test]
fn a_flag_overrides_the_inference() {
    let records = World::of(workers(4, |i| job(i, 100))).record(rtt(0)).records;
    let with = |hint| answer_with(&records, &hinted(hint), &ask(rtt(10 * MS))).runs[0].predicted_s;
    let parallel = with(Hint::None);
    for (threads, factor) in
        [(Hint::Threads(1), 4.0), (Hint::Threads(2), 2.0), (Hint::PerConnection, 1.0)]
    {
        assert!(
            (with(threads) / parallel / factor - 1.0).abs() < 0.05,
            "{threads:?}: {}",
            with(threads)
        );
    }
}

#[test]
fn captures_longer_than_their_sample_keep_their_threads() {
    let to = rtt(10 * MS);
    check_over(&World::of(workers(4, |i| job(i, 2500))), rtt(0), to, 0.01);
    check_over(&World::of([fill_pool(4), pooled(10_000, 0)].concat()), rtt(0), to, 0.01);
    check_over(
        &World::of([fill_pool(12), workers(4, |_| pooled(2500, 0))].concat()),
        rtt(0),
        to,
        0.02,
    );
    check_over(&World::of(repeat(3000, |_| job(0, 1))), rtt(0), to, 0.01);
    let setup = [
        job(0, 10)[..11].to_vec(),
        workers(2, |i| job(i + 1, 17_000)),
        vec![Use(0)],
        inserts(2000),
    ];
    check_over(&World::of(setup.concat()), rtt(0), to, 0.01);
    let visit = [vec![Borrow], page(10), vec![Release]].concat();
    check_over(
        &World { lifo: true, resets: true, ..World::of(arrivals(0, 1000, 20 * MS, &visit)) },
        rtt(0),
        to,
        0.01,
    );
}

#[test]
fn a_gap_is_not_the_clients_time_and_widens_the_range() {
    let mut records = World::of(job(0, 2000)).record(rtt(0)).records;
    let (from, to) = (100 * MS, 300 * MS + 500 * US);
    let before = records.len();
    records.retain(|record| !(from..to).contains(&record.at()));
    let gap = Gap { from, to, exchanges: (before - records.len()) as u64, ..Gap::default() };
    records.insert(records.partition_point(|record| record.at() < from), Record::Gap(gap));
    let answer = answer(&records, &ask(rtt(10 * MS)));
    assert!(answer.summary.totals.split.client < 100 * MS && answer.active_s < 0.35);
    assert!(answer.runs[0].high_s > 20.0 && answer.runs[0].predicted_s < 14.0);
}

#[test]
fn workers_with_work_of_their_own_between_brief_visits_do_not_wait_for_each_other() {
    let quick = |pattern| Run(Query { server: 30 * US, ..query(pattern) });
    for (threads, inserts) in [(2, 1), (3, 9), (6, 3), (16, 3)] {
        for [least, most] in [[18, 22], [2, 6], [10, 30], [0, 40], [50, 90]] {
            let mut random = fastrand::Rng::with_seed(most);
            let mut visit = |_| {
                let first = vec![Sleep(random.u64(least * MS..=most * MS)), quick("SELECT a")];
                [first, vec![quick("INSERT b"); inserts]].concat()
            };
            let main = workers(threads, |i| [vec![Connect(i)], repeat(40, &mut visit)].concat());
            check_over(&World::of(main), rtt(0), rtt(10 * MS), 0.05);
        }
    }
}

#[test]
fn two_or_three_workers_that_rest_between_rounds_wait_for_the_slowest() {
    for (threads, pause) in [(2, 5 * MS), (2, 50 * MS), (3, 5 * MS), (3, 50 * MS)] {
        check(|seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut task = |i| [vec![Use(i)], inserts(random.usize(1..=8))].concat();
            let round = |_| [workers(threads, &mut task), vec![Sleep(pause)]].concat();
            World::of([fill_pool(threads), repeat(20, round)].concat())
        });
    }
}

#[test]
fn workers_who_seldom_overlap_are_known_by_what_follows_what_on_their_connections() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut row = |_| {
        let mut pause = || Sleep(random.u64(..2 * MS));
        vec![pause(), run("SELECT item"), pause(), run("UPDATE item")]
    };
    let main = workers(2, |i| [vec![Connect(i)], repeat(500, &mut row)].concat());
    let answer = check(|_| World::of(main.clone()));
    assert!((990..=1010).contains(&answer.actions), "{}", answer.actions);
}
