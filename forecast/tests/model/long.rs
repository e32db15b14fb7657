//! Applications with more steps than are linked at a time, or held in memory. No edge may show.

use sqlhop_workload::Source;

use crate::loads::site;
use crate::queues::order;
use crate::threads::{arrivals, fill_pool, page, workers};
use crate::world::Op::*;
use crate::world::{MS, Query, S, World, query, repeat, run};
use crate::{answer, ask, check_over, rtt};

/// Each has about this many requests.
const REQUESTS: usize = 72_000;

#[test]
fn a_site_has_all_its_pages_and_every_turn_of_their_loops() {
    let pages = REQUESTS / 12;
    let visit = [vec![Borrow], page(12), vec![Release]].concat();
    let world =
        site([fill_pool(8), vec![Sleep(2 * S)], arrivals(0, pages, 50 * MS, &visit)].concat());
    let answer = answer(&world.record(rtt(0)).records, &ask(rtt(10 * MS)));
    assert_eq!(answer.actions, pages as u64);
    assert_eq!(answer.diagnosis.loops[0].levels[0].iterations, 11 * pages as u64);
    let error = answer.runs[0].action_s / world.record(rtt(10 * MS)).visits_s - 1.0;
    assert!(error.abs() < 0.01, "{error}");
}

#[test]
fn a_user_who_thinks_through_many_other_pages_is_one_user() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut user = |number, pages, think: u64| {
        let visit = |_| [page(6), vec![Sleep(random.u64(think..2 * think))]].concat();
        [vec![Connect(number)], repeat(pages, visit)].concat()
    };
    let users =
        |number| if number == 0 { user(0, 3, 800 * S) } else { user(number, REQUESTS / 30, S) };
    let answer = answer(&World::of(workers(6, users)).record(rtt(0)).records, &ask(rtt(MS)));
    let site = &answer.applications[0];
    assert_eq!(
        (site.actions, site.model.source()),
        (REQUESTS as u64 / 6 + 3, Some(Source::Users(6)))
    );
}

#[test]
fn a_job_keeps_its_threads_and_waits_for_them_at_its_end() {
    let share =
        |at| [vec![Connect(1 + at)], repeat(REQUESTS / 4, |_| vec![run("INSERT t")])].concat();
    let totals = repeat(2_000, |_| vec![run("UPDATE totals")]);
    let main = [vec![Connect(0), run("SELECT work")], workers(4, share), vec![Use(0)], totals];
    check_over(&World::of(main.concat()), rtt(0), rtt(10 * MS), 0.01);
}

#[test]
fn workers_lose_all_their_recorded_waits_for_a_row() {
    let clerk = |at| [vec![Connect(at)], repeat(REQUESTS / 12, |_| order(1))].concat();
    let world = World::of(workers(3, clerk));
    check_over(&world, rtt(10 * MS), rtt(MS), 0.02);
}

#[test]
fn a_transaction_that_stays_open_over_work_on_another_connection_is_one_thread() {
    let inside = |text, in_transaction| Run(Query { in_transaction, ..query(text) });
    let main = [
        vec![Connect(1), Connect(0), inside("UPDATE runs", [false, true]), Use(1)],
        repeat(REQUESTS, |_| vec![run("INSERT t")]),
        vec![Use(0), inside("COMMIT", [true, false])],
        repeat(2_000, |_| vec![run("UPDATE totals")]),
    ];
    let answer = check_over(&World::of(main.concat()), rtt(0), rtt(10 * MS), 0.001);
    assert_eq!(answer.concurrency.chain_requests, REQUESTS as u64 + 2_002);
}
