//! Processes whose pages overlap, so that a step often starts just after a stranger's end.

use fastrand::Rng;
use sqlhop_capture::record::Nanos;
use sqlhop_workload::Source;

use crate::loads::site;
use crate::threads::{fill_pool, workers};
use crate::world::Op::*;
use crate::world::{MS, Op, Query, S, US, World, query, repeat};
use crate::{answer, ask, rtt};

/// From half of `usual` to one and a half.
fn about(usual: Nanos, random: &mut Rng) -> Nanos {
    random.u64(usual / 2..usual * 3 / 2)
}

fn statement(name: &str, random: &mut Rng) -> Op {
    Run(Query { server: about(500 * US, random), ..query(&format!("SELECT {name}")) })
}

/// Three statements in one checkout, with some work between.
fn short_page(random: &mut Rng) -> Vec<Op> {
    let step = |at| vec![Sleep(about(MS, random)), statement(&format!("part_{at}"), random)];
    [vec![Borrow], repeat(3, step), vec![Release]].concat()
}

/// A list and a look-up for each of its items, each in a checkout of its own.
fn list_page(random: &mut Rng) -> Vec<Op> {
    let items = random.usize(2..8);
    let step = |at| {
        let name = ["user", "orders"].get(at).unwrap_or(&"item");
        vec![Borrow, statement(name, random), Release, Sleep(about(MS, random))]
    };
    repeat(2 + items, step)
}

#[test]
fn a_loop_that_changes_connection_at_every_turn_stays_in_its_page() {
    for seed in 0..4 {
        let (mut random, mut due) = (Rng::with_seed(seed), 2 * S);
        let arrive = |_| {
            due += (-(1.0 - random.f64()).ln() * (5 * MS) as f64) as Nanos;
            vec![Until(due), Spawn(list_page(&mut random))]
        };
        let world = World::of([fill_pool(60), vec![Spawn(repeat(400, arrive))]].concat());
        let site = &answer(&world.record(rtt(0)).records, &ask(rtt(10 * MS))).applications[0];
        assert_eq!(site.model.source(), Some(Source::Arrivals), "{seed}");
        assert!(site.actions.abs_diff(400) <= 40, "{seed}: {} pages", site.actions);
    }
}

#[test]
fn users_who_think_for_just_as_long_come_in_clumps_of_whole_pages() {
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        let mut turn = |_| [short_page(&mut random), vec![Sleep(500 * MS)]].concat();
        let world = site([fill_pool(8), workers(4, |_| repeat(100, &mut turn))].concat());
        let site = &answer(&world.record(rtt(0)).records, &ask(rtt(10 * MS))).applications[0];
        assert_eq!(site.model.source(), Some(Source::Users(4)), "{seed}");
        assert!(site.actions.abs_diff(400) <= 20, "{seed}: {} pages", site.actions);
    }
}

#[test]
fn workers_who_rest_for_a_random_time_and_share_a_pool_are_no_arrivals() {
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        let mut turn = |_| [list_page(&mut random), vec![Sleep(random.u64(..30 * MS))]].concat();
        let world = site([fill_pool(8), workers(3, |_| repeat(300, &mut turn))].concat());
        let answer = answer(&world.record(rtt(0)).records, &ask(rtt(10 * MS)));
        let job = &answer.applications[0];
        assert!(!job.interactive && job.actions.abs_diff(900) <= 45, "{seed}: {}", job.actions);
        let error = answer.runs[0].predicted_s / world.record(rtt(10 * MS)).span_s - 1.0;
        assert!(error.abs() < 0.1, "{seed}: {error}");
    }
}

#[test]
fn a_page_that_goes_round_a_small_pool_is_one_page() {
    for (seed, size) in (0..8).zip([2, 4].repeat(4)) {
        let mut random = Rng::with_seed(seed);
        let mut turn = |_| {
            let kind = random.usize(..3);
            let step = |at: usize| {
                let name = format!("SELECT {kind}_{}", at.min(3));
                let query = Query { server: about(50 * US, &mut random), ..query(&name) };
                vec![Sleep(100 * US), Borrow, Run(query), Release]
            };
            [repeat(12, step), vec![Sleep(about(S, &mut random))]].concat()
        };
        let main = [fill_pool(size), workers(size, |_| repeat(400 / size, &mut turn))].concat();
        let world = World { seed, stall_every: 200, ..World::of(main) };
        let site = &answer(&world.record(rtt(0)).records, &ask(rtt(10 * MS))).applications[0];
        assert!(site.actions.abs_diff(400) <= 20, "{seed}: {} pages", site.actions);
    }
}
