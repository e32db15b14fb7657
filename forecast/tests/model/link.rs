//! What the link does to bytes, and taking a recorded link or path back out.

use sqlhop_capture::record::LinkSettings;
use sqlhop_forecast::forecast::Question;
use sqlhop_link::{AskedLink, Delay};

use crate::world::Op::*;
use crate::world::{MS, Op, Query, S, US, World, query, repeat, run};
use crate::{answer, ask, check, check_over, rtt, width};

fn transfer(bytes: [u64; 2]) -> Op {
    Run(Query { bytes, ..query("SELECT big") })
}

fn mixed() -> Vec<Op> {
    let write = Run(Query { commits: 1, ..query("INSERT t") });
    let rows = repeat(50, |_| vec![write.clone()]);
    [vec![Connect(0), transfer([200, 3_000_000])], rows, vec![transfer([1_000_000, 60])]].concat()
}

#[test]
fn large_messages_pay_for_slow_start_the_window_and_the_bandwidth() {
    for bytes in [[200, 5_000_000], [5_000_000, 60]] {
        let world =
            World::of(vec![Connect(0), transfer(bytes), run("SELECT small"), transfer(bytes)]);
        assert!(width(&check(|_| world.clone())) < 0.15);
        for (window, bandwidth) in [(Some(180_000), None), (None, Some(100_000_000))] {
            check_over(&world, rtt(0), LinkSettings { window, bandwidth, ..rtt(10 * MS) }, 0.02);
        }
    }
}

#[test]
fn small_exchanges_keep_a_window_open() {
    // The last of them is within a time-out of the next large result, and the first is not.
    let small = repeat(4, |_| vec![run("SELECT small")]);
    let turn = [vec![transfer([200, 1_000_000])], small, vec![Sleep(190 * MS)]].concat();
    let world = World::of([vec![Connect(0)], repeat(20, |_| turn.clone())].concat());
    check_over(&world, rtt(0), rtt(20 * MS), 0.01);
}

#[test]
fn connections_share_the_bandwidth() {
    let reader =
        |i| Spawn([vec![Connect(i)], repeat(5, |_| vec![transfer([200, 2_000_000])])].concat());
    let world = World::of(repeat(4, |i| vec![reader(i)]));
    check_over(&world, rtt(0), LinkSettings { bandwidth: Some(100_000_000), ..rtt(10 * MS) }, 0.05);
}

#[test]
fn the_link_takes_the_place_of_the_proxys_own_delay() {
    let lookups = [vec![Connect(0)], repeat(500, |_| vec![run("SELECT t")])].concat();
    let world = World { relay: 150 * US, ..World::of(lookups) };
    for to in [0, 100 * US, 500 * US, 2 * MS] {
        let answer = check_over(&world, rtt(0), rtt(to), 0.01);
        assert!((answer.proxy_s / answer.round_trips as f64 - 300e-6).abs() < 3e-6);
        // Each trip that a batch spares costs what the forecast charged for it, and no more.
        let batched = answer.diagnosis.loops[0].batched.last().unwrap().time_s;
        assert!((batched / (500.0 * 260e-6) - 1.0).abs() < 0.03, "{to}: {batched}");
    }
}

#[test]
fn mars_costs_a_round_trip_every_few_packets() {
    let world = World { mars: true, ..World::of(vec![Connect(0), transfer([200, 4_000_000])]) };
    let answer = check(|_| world.clone());
    let fix = &answer.diagnosis.fixes[0];
    assert!(
        answer.runs[0].predicted_s > 9.0 && fix.remedy == "MARS off" && fix.leaves_s < 0.7,
        "{fix:?}"
    );
    check_over(&world, rtt(10 * MS), rtt(40 * MS), 0.02);
}

#[test]
fn a_slow_read_takes_as_long_on_any_link() {
    let slow = Run(Query { bytes: [200, 20_000_000], reading: 3 * S, ..query("SELECT big") });
    let answer = check(|_| World::of(vec![Connect(0), slow.clone()]));
    assert!(answer.summary.totals.split.client > 2900 * MS && answer.runs[0].slowdown < 1.15);
}

#[test]
fn commit_latency_and_jitter_count() {
    let link = LinkSettings { commit_latency: 6 * MS, jitter: 2 * MS, ..rtt(5 * MS) };
    check_over(&World::of(mixed()), rtt(0), link, 0.02);
}

#[test]
fn the_recorded_link_is_taken_out() {
    let shaped = LinkSettings {
        commit_latency: 4 * MS,
        bandwidth: Some(200_000_000),
        jitter: MS,
        ..rtt(20 * MS)
    };
    for from in [rtt(10 * MS), shaped] {
        for to in [rtt(0), rtt(2 * MS), rtt(40 * MS)] {
            check_over(&World::of(mixed()), from, to, 0.01);
        }
        let recording = World::of(mixed()).record(from);
        let kept = &answer(&recording.records, &Question::default()).runs[0];
        assert!(
            (kept.predicted_s / recording.span_s - 1.0).abs() < 0.02
                && kept.rtt_ms == from.rtt as f64 / 1e6
        );
    }
}

#[test]
fn a_packet_capture_has_the_real_path_in_its_times() {
    for tap in [0, 1] {
        let world = World { path: 4 * MS, tap: Some(tap), ..World::of(mixed()) };
        check_over(&world, rtt(0), rtt(0), 0.02);
        check_over(&world, rtt(0), rtt(20 * MS), 0.02);

        // A hop is a total, so it may be nearer than today's path.
        for total in [MS, 30 * MS] {
            let hop = AskedLink { rtt: Some(Delay::Total(total)), ..AskedLink::default() };
            let question = Question { links: vec![hop], ..Question::default() };
            let run = &answer(&world.record(rtt(0)).records, &question).runs[0];
            let truth = World { path: total, ..world.clone() }.record(rtt(0)).span_s;
            assert!((run.predicted_s / truth - 1.0).abs() < 0.04, "{tap} {total}: {run:?} {truth}");
            assert_eq!((run.baseline_rtt_ms, run.total_rtt_ms), (4.0, total as f64 / 1e6));
        }
    }
}

#[test]
fn speeds_scale_their_own_side_only() {
    let rows =
        repeat(100, |_| vec![Run(Query { server: 10 * MS, ..query("INSERT t") }), Sleep(5 * MS)]);
    let records = World::of([vec![Connect(0)], rows].concat()).record(rtt(0)).records;
    let with = |server_speed, client_speed| {
        answer(&records, &Question { server_speed, client_speed, ..ask(rtt(MS)) }).runs[0]
            .predicted_s
    };
    assert!((with(None, None) - with(Some(2.0), None) - 0.5).abs() < 0.02);
    assert!((with(None, Some(0.5)) - with(None, None) - 0.51).abs() < 0.02);
}

#[test]
fn larger_packets_widen_the_mars_window() {
    let world = World { mars: true, ..World::of(vec![Connect(0), transfer([200, 4_000_000])]) };
    let records = world.record(rtt(0)).records;
    let with = |packet_size| {
        answer(&records, &Question { packet_size, ..ask(rtt(10 * MS)) }).runs[0].predicted_s
    };
    assert!((3.2..4.0).contains(&(with(None) / with(Some(16_384)))));
}
