//! A busy machine can make anything later, so these check only that nothing is early. The model's
//! own tests, on a virtual clock, check the exact times.

use std::time::Instant;

use sqlhop_capture::record::{LinkSettings, Record};
use sqlhop_proxy::TlsMode;

use crate::peers::*;
use crate::{MS, Rig, rtt};

fn took_ms<T>(work: impl FnOnce() -> T) -> (u128, T) {
    let started = Instant::now();
    let outcome = work();
    (started.elapsed().as_millis(), outcome)
}

#[test]
fn a_login_pays_for_tcp_and_for_each_of_its_round_trips() {
    let rigs =
        [Rig::with_link(rtt(40)), Rig::new(|c| (c.link, c.tls) = (rtt(40), TlsMode::Passthrough))];
    for rig in rigs {
        for (mode, trips) in MODES.into_iter().zip([3, 5, 5, 4]) {
            assert!(took_ms(|| rig.connect(mode)).0 >= trips * 40, "{mode:?}");
        }
    }
}

#[test]
fn an_exchange_is_recorded_at_both_edges_with_how_well_time_was_kept() {
    let rig = Rig::with_link(rtt(20));
    let (mut client, mut server) = rig.connect(Mode::Full);
    client.exchange(&mut server, "SELECT 1", &done(0));
    client.exchange(&mut server, "SELECT a FROM t", &result(12));
    drop((client, server));
    let recorded = rig.finish();
    let [small, large] = &recorded.exchanges[..] else { panic!("{:?}", recorded.exchanges) };
    assert!(small.server.request_end - small.client.request_end >= 10 * MS);
    assert!(small.client.response_end - small.server.response_end >= 10 * MS);
    // 96 kB is three rounds of slow start.
    assert!(large.duration() >= 60 * MS);
    assert!(
        recorded.others.iter().any(|r| matches!(r, Record::Link(change) if change.link == rtt(20)))
    );
    let kept = recorded.others.iter().filter_map(|record| match record {
        Record::Timekeeping(kept) => Some(kept.deliveries),
        _ => None,
    });
    assert!(kept.sum::<u64>() >= 12);
}

#[test]
fn a_connection_opens_with_the_real_path_to_its_server() {
    let rig = Rig::with_link(rtt(2));
    rig.connect(Mode::Plain);
    let paths = rig.finish().others.into_iter().filter_map(|record| match record {
        Record::Opened(opened) => Some(opened.path.server_rtt),
        _ => None,
    });
    assert!(matches!(paths.collect::<Vec<_>>()[..], [Some(1..)]));
}

#[test]
fn connections_share_the_bandwidth() {
    let rig = Rig::with_link(LinkSettings { bandwidth: Some(8_000_000), ..rtt(0) });
    let [mut a, mut b] = [(); 2].map(|()| rig.connect(Mode::Plain));
    let fetch = |ends: &mut (End, End)| ends.0.exchange(&mut ends.1, "SELECT 1", &result(12));
    assert!(took_ms(|| both(|| fetch(&mut a), || fetch(&mut b))).0 >= 180);
}

#[test]
fn a_response_is_held_for_each_commit_and_hidden_ones_get_a_warning() {
    let rig = Rig::with_link(LinkSettings { commit_latency: 50 * MS, ..rtt(0) });
    let (mut client, mut server) = rig.connect(Mode::Full);
    let mut two = [done(1), done(1)].concat();
    two[1] |= sqlhop_tds::token::Done::MORE as u8;
    let sql = "INSERT t VALUES (1); INSERT t VALUES (2)";
    assert!(took_ms(|| client.exchange(&mut server, sql, &two)).0 >= 100);

    // Were a read held at all, it would not come back before the test's patience ran out.
    rig.proxy.handle().set_link(LinkSettings { commit_latency: 600_000 * MS, ..rtt(0) });
    client.exchange(&mut server, "SELECT a FROM t", &result(1));
    client.exchange(&mut server, "EXEC post_ledger", &[&[0xFE], &[0; 12][..]].concat());
    rig.expect_warning("cannot see commits inside procedures");
}

#[test]
fn commit_latency_says_that_it_cannot_see_into_an_encrypted_connection() {
    let link = LinkSettings { commit_latency: MS, ..rtt(0) };
    let rig = Rig::new(|config| (config.link, config.tls) = (link, TlsMode::Passthrough));
    let (mut client, mut server) = rig.connect(Mode::Full);
    client.exchange(&mut server, "INSERT t VALUES (1)", &done(1));
    rig.expect_warning("commits of an encrypted connection");
}

#[test]
fn the_queue_is_no_window() {
    // Nothing is delivered while this runs, so the proxy must take all of it.
    let rig = Rig::new(|_| {});
    let (_client, mut server) = rig.connect(Mode::Plain);
    rig.proxy.handle().set_link(LinkSettings { slow_start: false, ..rtt(600_000) });
    let bytes = vec![0; 1 << 20];
    (0..64).for_each(|_| server.write(&bytes));
    eventually("64 MiB in the link", || rig.proxy.handle().stats().queued_bytes >= 64 << 20);
}
