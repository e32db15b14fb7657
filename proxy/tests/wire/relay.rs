use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use sqlhop_capture::record::{Fidelity, LinkSettings};
use sqlhop_proxy::TlsMode;
use sqlhop_tds::packet::PacketType;

use crate::Rig;
use crate::peers::*;

fn link() -> impl Strategy<Value = LinkSettings> {
    let (bandwidth, window) = (100_000_000..10_000_000_000u64, 20_000..200_000u64);
    let figures =
        (0..2_000_000u64, 0..1_000_000u64, prop::option::of(bandwidth), prop::option::of(window));
    let some = figures.prop_map(|(rtt, jitter, bandwidth, window)| LinkSettings {
        rtt,
        jitter,
        bandwidth,
        window,
        commit_latency: jitter,
        ..LinkSettings::default()
    });
    prop_oneof![Just(LinkSettings::default()), some]
}

/// Noise, or a true message that noise or the next write may cut short.
fn piece(kind: PacketType) -> impl Strategy<Value = Vec<u8>> {
    (any::<u64>(), prop_oneof![1..30usize, 1..100_000usize], any::<bool>()).prop_map(
        move |(seed, length, framed)| {
            let mut bytes = vec![0; length];
            fastrand::Rng::with_seed(seed).fill(&mut bytes);
            if framed {
                bytes = packets(kind, &result(length / 8000));
                bytes.truncate(length);
            }
            bytes
        },
    )
}

#[test]
fn after_login_exactly_the_bytes_given_are_delivered_while_the_link_changes() {
    let rigs = [Rig::new(|_| {}), Rig::new(|config| config.tls = TlsMode::Passthrough)];
    let steps = (piece(PacketType::RPC), piece(PacketType::RESPONSE), link());
    let cases = (0..2usize, prop::sample::select(&MODES[..]), prop::collection::vec(steps, 1..8));
    let config = Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |(rig, mode, steps)| {
        let rig = &rigs[rig];
        let (mut client, mut server) = rig.connect(mode);
        let up: Vec<u8> = steps.iter().flat_map(|step| step.0.clone()).collect();
        let down: Vec<u8> = steps.iter().flat_map(|step| step.1.clone()).collect();
        let as_client = || {
            for (bytes, _, link) in &steps {
                client.write(bytes);
                rig.proxy.handle().set_link(*link);
            }
            client.half_close();
            client.read(down.len())
        };
        let (got_down, got_up) = both(as_client, || {
            let mut got = Vec::new();
            for (asked, answer, _) in &steps {
                got.extend(server.read(asked.len()));
                server.write(answer);
            }
            server.half_close();
            got
        });
        prop_assert!(got_up == up && got_down == down);
        client.expect_close();
        server.expect_close();
        Ok(())
    });
    outcome.unwrap();
    for rig in rigs {
        assert!(!rig.finish().warnings.iter().any(|warning| warning.contains("decoding")));
    }
}

#[test]
fn an_unknown_token_or_type_is_relayed_and_decoding_picks_up_at_the_next_message() {
    let rig = Rig::new(|_| {});
    let (mut client, mut server) = rig.connect(Mode::Full);
    let mut unknown_type = result(2);
    unknown_type[9] = 0x01;
    for response in [vec![0x42; 5000], unknown_type, result(2)] {
        client.exchange(&mut server, "SELECT a FROM t", &response);
    }
    drop((client, server));
    let exchanges = rig.finish().exchanges;
    let seen = exchanges.iter().map(|e| (e.fidelity.has(Fidelity::RESPONSE_UNDECODED), e.rows));
    assert_eq!(seen.collect::<Vec<_>>(), [(true, 0), (true, 0), (false, 2)]);
}

#[test]
fn bytes_sent_ahead_of_the_logins_answer_keep_their_place() {
    for mode in MODES {
        let rig = Rig::with_link(crate::rtt(4));
        let request = batch(&"x".repeat(200_000));
        let client = || {
            let mut client = rig.client();
            client.greet(mode);
            client.send(PacketType::LOGIN7, &login().encode().unwrap());
            client.send(PacketType::BATCH, &request);
            assert_eq!((client.receive(), client.receive()), (accepted(None), done(1)));
        };
        both(client, || {
            let mut server = End::accept(&rig.server);
            server.answer_login(mode, &accepted(None));
            server.send(PacketType::RESPONSE, &done(1));
            assert!(server.receive() == request);
        });
    }
}
