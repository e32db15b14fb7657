//! Sweeps of the link, and stalls of the proxy.

use std::thread::sleep;
use std::time::Duration;

use sqlhop_capture::file::Reader;
use sqlhop_capture::record::{LinkChange, Record};
use sqlhop_tds::packet::PacketType;

use crate::peers::*;
use crate::{Place, expect_failure, text};

#[test]
fn a_sweep_goes_round_its_times_and_the_capture_has_each_step() {
    let place = Place::new();
    let proxy = place.start("--capture a.hop --sweep 0,2ms,5ms --every 100ms --window 1MB");
    let (mut client, mut server) = proxy.connect(Mode::Full);
    let mut steps: Vec<LinkChange> = Vec::new();
    eventually("five steps", || {
        client.exchange(&mut server, "SELECT 1", &result(1));
        let records = Reader::open(&[place.path("a.hop")]).unwrap();
        steps =
            records.filter_map(|r| if let Record::Link(l) = r { Some(*l) } else { None }).collect();
        steps.len() >= 5
    });
    let rtts: Vec<_> = steps.iter().map(|step| step.link.rtt / 1_000_000).collect();
    assert!(rtts.windows(2).all(|pair| matches!(pair, [0, 2] | [2, 5] | [5, 0])), "{rtts:?}");
    assert!(steps.iter().all(|step| step.swept && step.link.window == Some(1_000_000)));
    assert!(steps[1..].windows(2).all(|pair| pair[1].at - pair[0].at >= 100_000_000));
    assert!(place.log().contains("+0, +2ms, +5ms RTT in turn for 100 ms each"), "{}", place.log());
}

#[test]
fn a_sweep_that_could_measure_nothing_is_refused_or_warned_of() {
    let place = Place::new();
    let run = |flags| place.run(&place.proxy_words(flags));
    expect_failure(&run("--sweep 2ms,2ms -- true"), 2, "two or more different times");
    for flags in ["--sweep 0,2ms --rtt 1ms -- true", "--every 1s -- true"] {
        assert_eq!(run(flags).status.code(), Some(2));
    }
    expect_failure(&run("--sweep 0,2ms --outage 1s -- true"), 2, "a run of its own");
    assert!(text(&run("--sweep 0,2ms --every 1h -- true").stderr).contains("shorten --every"));
}

#[test]
fn a_stall_is_recorded_and_reported_and_is_not_the_servers_time() {
    const STALL: Duration = Duration::from_secs(2);
    let place = Place::new();
    let proxy = place.start("--capture a.hop");
    let (mut client, mut server) = proxy.connect(Mode::Full);
    client.send(PacketType::BATCH, &batch("SELECT 1"));
    server.receive();
    proxy.signal("STOP");
    sleep(STALL / 10);
    server.send(PacketType::RESPONSE, &done(1));
    sleep(STALL);
    proxy.signal("CONT");
    assert_eq!(client.receive(), done(1));
    eventually("a warning", || place.log().contains("the proxy was stalled for"));
    proxy.stop("TERM");

    if cfg!(target_os = "linux") {
        let exchange = &place.read("a.hop").0[0];
        let in_proxy = exchange.client.response_end - exchange.server.response_end;
        assert!(Duration::from_nanos(in_proxy) > STALL / 2, "{exchange:?}");
    }
    for command in ["report a.hop", "replay a.hop --rtt 5ms", "compare a.hop a.hop"] {
        let said = text(&place.run(command).stdout).split_whitespace().collect::<String>();
        assert!(said.contains("proxywasitselfstalled"), "{command}: {said}");
    }
}
