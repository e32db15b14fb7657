//! One thread in a plain loop, whose timing can look like a clock's or a poller's.

use fastrand::Rng;
use sqlhop_capture::record::{Edge, Nanos, Record};
use sqlhop_workload::Source;

use crate::world::Op::*;
use crate::world::{MS, Op, Query, US, World, query, repeat};
use crate::{answer, ask, check, check_over, rtt};

fn look_up(server: Nanos) -> Op {
    Run(Query { server, constant: true, ..query("SELECT status") })
}

#[test]
fn a_loop_that_is_too_quick_to_time_is_no_schedule() {
    for seed in 0..4 {
        let world = World::of([vec![Connect(0)], repeat(500, |_| vec![look_up(US)])].concat());
        let mut records = world.record(rtt(0)).records;
        // Each turn takes about 35 µs, and its answer is seen at any time in that.
        let (mut random, mut start) = (Rng::with_seed(seed), 10 * MS);
        for record in &mut records {
            let Record::End(exchange) = record else { continue };
            let end = start + random.u64(2 * US..34 * US);
            exchange.client = Edge {
                request_start: start,
                request_end: start,
                response_start: end,
                response_end: end,
            };
            exchange.server = exchange.client;
            start += random.u64(34 * US..36 * US);
        }
        let answer = answer(&records, &ask(rtt(10 * MS)));
        assert_eq!(answer.applications[0].model.source(), Some(Source::Workers(1)), "{seed}");
        assert!((5.0..5.1).contains(&answer.runs[0].predicted_s), "{seed}");
    }
}

#[test]
fn a_loop_that_gets_a_steady_share_of_a_core_is_no_schedule() {
    check(|seed| {
        let mut random = Rng::with_seed(seed);
        // Each turn is held up once, in the client or in the server.
        let turn = |_| {
            let [client, server] = if random.bool() { [MS, 0] } else { [0, MS] };
            vec![Sleep(MS + client), look_up(50 * US + server)]
        };
        World::of([vec![Connect(0)], repeat(1000, turn)].concat())
    });
}

#[test]
fn the_pieces_of_a_loop_that_often_stalls_are_no_polls() {
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        let mut piece = |queries| {
            [repeat(queries, |_| vec![look_up(MS)]), vec![Sleep(random.u64(4 * MS..5 * MS))]]
        };
        let pieces = [3, 2, 12, 3, 4, 2, 3, 3, 9, 2, 3, 4].into_iter().flat_map(&mut piece);
        let main = [Connect(0)].into_iter().chain(pieces.flatten()).collect();
        check_over(&World { seed, ..World::of(main) }, rtt(0), rtt(10 * MS), 0.05);
    }
}
