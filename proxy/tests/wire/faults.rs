use std::io::{ErrorKind, Write};
use std::time::Duration;

use sqlhop_capture::record::{CloseCause, Outcome};
use sqlhop_proxy::TlsMode;
use sqlhop_tds::packet::PacketType;

use crate::peers::*;
use crate::{MS, Rig, rtt};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Leave {
    Close,
    HalfClose,
    Reset,
}

/// Returns the end if it can still read.
fn leave(end: End, how: Leave) -> Option<End> {
    match how {
        Leave::Close => drop(end),
        Leave::Reset => end.reset(),
        Leave::HalfClose => {
            end.half_close();
            return Some(end);
        }
    }
    None
}

/// A reset discards what its sender's own kernel still holds, so wait for the proxy to have it.
fn write_through(rig: &Rig, end: &mut End, bytes: &[u8]) {
    let relayed = || {
        let stats = rig.proxy.handle().stats();
        stats.bytes_to_client + stats.bytes_to_server
    };
    let before = relayed();
    end.write(bytes);
    eventually("the proxy reads", || relayed() >= before + bytes.len() as u64);
}

#[test]
fn when_a_side_leaves_the_other_gets_the_bytes_in_the_link_and_then_the_close() {
    let ways = [Leave::Close, Leave::HalfClose, Leave::Reset];
    for (mode, ms) in [(Mode::Plain, 0), (Mode::Plain, 30), (Mode::Full, 30)] {
        for (how, client_leaves) in ways.into_iter().flat_map(|how| [(how, true), (how, false)]) {
            let rig = Rig::new(|_| {});
            let (mut client, mut server) = rig.connect(mode);
            rig.proxy.handle().set_link(rtt(ms));
            let (mut leaver, mut stayer, kind) = if client_leaves {
                (client, server, PacketType::BATCH)
            } else {
                client.send(PacketType::BATCH, &batch("SELECT a FROM t"));
                server.receive();
                (server, client, PacketType::RESPONSE)
            };
            let part = &packets(kind, &result(8))[..40_000];
            write_through(&rig, &mut leaver, part);
            let listening = leave(leaver, how);
            assert!(stayer.read(part.len()) == part, "{mode:?} {how:?} {client_leaves}");
            stayer.expect_close();
            if let Some(mut leaver) = listening {
                stayer.write(b"\x04");
                stayer.half_close();
                assert_eq!(leaver.read(1), b"\x04");
                leaver.expect_close();
            }
            // After a reset the proxy lets go by itself.
            let _kept = (how == Leave::Reset).then_some(stayer);

            let recorded = rig.finish();
            assert_eq!(recorded.exchanges[0].outcome, Outcome::Unfinished);
            let cause = match (client_leaves, how) {
                (true, Leave::Reset) => CloseCause::ClientReset,
                (false, Leave::Reset) => CloseCause::ServerReset,
                (true, _) => CloseCause::Client,
                (false, _) => CloseCause::Server,
            };
            assert_eq!(recorded.closes[0].cause, cause);
        }
    }
}

#[test]
fn leaving_at_any_step_of_a_login_leaves_nothing_behind() {
    let script = [
        (true, packets(PacketType::PRELOGIN, &prelogin(Mode::Plain))),
        (false, packets(PacketType::RESPONSE, &prelogin(Mode::Plain))),
        (
            true,
            packets(
                PacketType::LOGIN7,
                &sqlhop_tds::login7::Login7 { server: "127.0.0.1".into(), ..login() }
                    .encode()
                    .unwrap(),
            ),
        ),
        (false, packets(PacketType::RESPONSE, &accepted(None))),
    ];
    for tls in [crate::inspect(sqlhop_net::tls::Trust::Any), TlsMode::Passthrough] {
        let rig = Rig::new(|config| (config.link, config.tls) = (rtt(2), tls));
        for (steps, cut) in (1..script.len()).flat_map(|steps| [(steps, 0), (steps, 9)]) {
            for how in [Leave::Close, Leave::HalfClose, Leave::Reset] {
                let mut client = rig.client();
                client.write(&script[0].1);
                let mut server = End::accept(&rig.server);
                server.receive();
                for (from_client, bytes) in &script[1..steps] {
                    let (from, to) = if *from_client {
                        (&mut client, &mut server)
                    } else {
                        (&mut server, &mut client)
                    };
                    from.write(bytes);
                    assert_eq!(&to.read(bytes.len()), bytes);
                }
                let (from_client, bytes) = &script[steps];
                let (mut leaver, mut stayer) =
                    if *from_client { (client, server) } else { (server, client) };
                let part = &bytes[..bytes.len() - cut];
                leaver.write(part);
                let _listening = leave(leaver, how);
                assert_eq!(stayer.read(part.len()), part, "{steps} {cut} {how:?}");
                stayer.expect_close();
            }
        }
        assert_eq!(rig.finish().closes.len(), 18);
    }
}

#[test]
fn a_client_that_goes_in_the_middle_of_a_result_stops_its_server() {
    let rig = Rig::with_link(rtt(2));
    let (client, mut server) = rig.connect(Mode::Plain);
    drop(client);
    let bytes = vec![0; 1 << 16];
    eventually("the server's write fails", || server.socket.write_all(&bytes).is_err());
    rig.finish();
}

#[test]
fn new_connections_work_once_a_server_is_back() {
    let mut rig = Rig::new(|_| {});
    let (mut client, server) = rig.connect(Mode::Full);
    let address = rig.server.local_addr().unwrap();
    // The accepted socket keeps the port from other tests while nothing listens on it.
    drop(std::mem::replace(&mut rig.server, listener()));
    server.half_close();
    client.expect_close();
    assert!(error_in(&rig.client().log_in(Mode::Full)).contains("cannot reach"));
    eventually("the port is free", || {
        std::net::TcpListener::bind(address).map(|l| rig.server = l).is_ok()
    });
    let (mut client, mut server) = rig.connect(Mode::Full);
    client.exchange(&mut server, "SELECT 1", &done(0));
}

#[test]
fn a_client_that_stops_reading_holds_the_server_back_and_is_charged_for_it() {
    const STALL: Duration = Duration::from_millis(300);
    for ms in [0, 2] {
        let rig = Rig::with_link(rtt(ms));
        let (mut client, mut server) = rig.connect(Mode::Plain);
        client.send(PacketType::BATCH, &batch("SELECT a FROM t"));
        server.receive();
        let mut packet = vec![0; 32_000];
        packet[..4].copy_from_slice(&[4, 0, 0x7D, 0]);
        server.socket.set_write_timeout(Some(STALL)).unwrap();
        let mut written = 0;
        let queued = || rig.proxy.handle().stats().queued_bytes;
        loop {
            match server.socket.write(&packet[written % packet.len()..]) {
                Ok(length) => written += length,
                Err(e) if !matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                    panic!("{e}")
                }
                Err(_) if queued() > 0 => break,
                Err(_) => {}
            }
            assert!(written < 500 << 20, "there is no back-pressure");
        }
        assert!(queued() < if ms == 0 { 1 << 20 } else { 64 << 20 }, "{}", queued());
        // The stall is the input: the capture must show at least this much of it.
        std::thread::sleep(STALL);
        server.socket.set_write_timeout(None).unwrap();
        let rest =
            [&packet[written % packet.len()..], &packets(PacketType::RESPONSE, &done(0))].concat();
        both(|| client.read(written + rest.len()), || server.write(&rest));
        drop((client, server));
        assert!(rig.finish().exchanges[0].blocked >= 100 * MS);
    }
}

#[test]
fn what_is_not_tds_is_closed_and_never_reaches_the_server() {
    for tls in [crate::inspect(sqlhop_net::tls::Trust::Any), TlsMode::Passthrough] {
        let rig = Rig::new(|config| config.tls = tls);
        let (mut client, mut server) = rig.connect(Mode::Plain);
        let endless = [0x12, 0, 0x10, 0, 0, 0, 0, 0].repeat(100_000);
        let no_options = packets(PacketType::PRELOGIN, b"abc");
        for junk in [
            &b"GET / HTTP/1.1\r\n"[..],
            b"\0",
            b"\x16\x16",
            b"\x12\x01\0\0\0\0\0\0",
            &no_options,
            &endless,
        ] {
            let mut stranger = rig.client();
            let _ = stranger.socket.write_all(junk);
            stranger.expect_close();
        }
        client.exchange(&mut server, "SELECT 1", &done(0));
        rig.server.set_nonblocking(true).unwrap();
        assert!(rig.server.accept().is_err());
        drop((client, server));
        let recorded = rig.finish();
        assert_eq!(recorded.closes.iter().filter(|c| c.cause == CloseCause::Proxy).count(), 6);
        assert!(matches!(&recorded.warnings[..], [only] if only.contains("does not speak TDS")));
    }
}

#[test]
fn a_login_that_never_ends_is_closed_and_an_idle_connection_is_not() {
    let timeout = Duration::from_secs(3);
    let rigs = [
        Rig::new(|config| config.login_timeout = timeout),
        Rig::new(|config| (config.login_timeout, config.tls) = (timeout, TlsMode::Passthrough)),
    ];
    let idle: Vec<_> = rigs.iter().flat_map(|rig| MODES.map(|mode| rig.connect(mode))).collect();
    let mut silent = rigs.each_ref().map(Rig::client);
    let mut dripping = rigs[0].client();
    dripping.write(&[0x12, 0, 0x7F, 0, 0, 0, 0, 0]);
    eventually("the drip is cut off", || dripping.socket.write_all(&[0]).is_err());
    silent.iter_mut().for_each(End::expect_close);
    rigs[0].expect_warning("--login-timeout");
    for (mut client, mut server) in idle {
        client.exchange(&mut server, "SELECT 1", &done(0));
    }
}

#[test]
fn a_connection_past_the_limit_is_told_so_until_there_is_room() {
    let rig = Rig::new(|config| config.max_connections = 2);
    let [(mut client, mut server), second] = [(); 2].map(|()| rig.connect(Mode::Plain));
    for mode in MODES {
        assert!(error_in(&rig.client().log_in(mode)).contains("raise --max-connections"));
    }
    client.exchange(&mut server, "SELECT 1", &done(0));
    // One that is slow to hear its refusal takes no room.
    let _slow = rig.client();
    eventually("it is refused", || rig.proxy.handle().stats().refused == 5);
    let open = |count| eventually("a close", || rig.proxy.handle().stats().open == count);
    open(3);
    drop(second);
    open(2);
    rig.connect(Mode::Plain);
}

#[test]
fn damaged_tls_closes_that_connection_after_what_came_before() {
    let rig = Rig::with_link(rtt(10));
    let (mut client, mut server) = rig.connect(Mode::Full);
    client.write(b"\x01whole");
    client.socket.write_all(&[&[0x17, 3, 3, 0, 40][..], &[0; 40]].concat()).unwrap();
    assert_eq!(server.read(6), b"\x01whole");
    server.expect_close();
    client.expect_close();
    assert_eq!(rig.finish().closes[0].cause, CloseCause::Proxy);
}
