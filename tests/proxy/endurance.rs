//! Memory, descriptors and processor time are read from `/proc`.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::TcpListener;
use std::time::Duration;

use sqlhop_capture::file::Reader;
use sqlhop_capture::record::{Fidelity, Record, RequestKind};
use sqlhop_tds::packet::{Header, PacketType};

use crate::peers::*;
use crate::{Place, Running, SQLHOP};

const MB: u64 = 1_000_000;

impl Running<'_> {
    /// A line of `status`, in bytes: `VmRSS` now, or `VmHWM` at its peak.
    fn memory(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(key)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
    }

    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }

    /// The limit is on a descriptor's number, and an inherited one may lie above it.
    fn free_descriptors(&self, limit: usize) -> usize {
        let open = |n: &usize| fs::read_link(format!("/proc/{}/fd/{n}", self.child.id())).is_ok();
        (0..limit).filter(|n| !open(n)).count()
    }

    /// In hundredths of a second.
    fn processor_time(&self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }
}

const NOISE: usize = 512;

/// `packet`, ending in bytes that are those of no other `n`.
fn with_noise(packet: &[u8], n: usize) -> Vec<u8> {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let mut out = packet[..packet.len() - NOISE].to_vec();
    (0..NOISE / 8).for_each(|word| out.extend(hasher.hash_one((n, word)).to_le_bytes()));
    out
}

#[test]
fn a_gigabyte_of_bulk_load_or_of_one_parameter_passes_in_flat_memory() {
    const PIECES: usize = 32_000;
    let place = Place::new();
    let proxy = place.start("--capture a.hop");
    let (mut client, mut server) = proxy.connect(Mode::Plain);
    let (rows, end) = (result(4), done(0));
    let (columns, rows) = rows[..rows.len() - end.len()].split_at(13);
    let call = [
        0xFF, 0xFF, 10, 0, 0, 0, 0, 0, 0xA5, 0xFF, 0xFF, 0xFE, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF,
        0xFF,
    ];
    let (call, chunk) =
        ([&batch("")[..], &call].concat(), [&32_000u32.to_le_bytes()[..], &[7; 32_000]].concat());
    let messages =
        [(PacketType::BULK, columns, rows, &end[..]), (PacketType::RPC, &call, &chunk, &[0; 4])];
    for (kind, head, middle, tail) in messages {
        let packet = |body: &[u8], status| {
            let header =
                Header { kind, status, length: body.len() as u16 + 8, ..Header::default() };
            [&header.encode(), body].concat()
        };
        let (head, middle, tail) = (packet(head, 0), packet(middle, 0), packet(tail, 1));
        let all = || {
            let middles = (0..PIECES).map(|n| with_noise(&middle, n));
            [head.clone()].into_iter().chain(middles).chain([tail.clone()])
        };
        let send = |(n, packet): (usize, Vec<u8>)| {
            client.write(&packet);
            // A debug build's writer is slower than loopback, and would rightly leave a gap. The
            // noise does not compress, so the file's size shows how far it has got.
            if kind == PacketType::BULK && n % 100 == 0 {
                let written = || fs::metadata(place.path("a.hop")).unwrap().len() as usize / NOISE;
                eventually("the writer catches up", || written() + 500 >= n);
            }
        };
        both(
            || all().enumerate().for_each(send),
            || all().for_each(|packet| assert!(server.read(packet.len()) == packet)),
        );
        server.send(PacketType::RESPONSE, &done(1));
        client.receive();
    }
    assert!(proxy.memory("VmHWM") < 300 * MB, "{}", proxy.memory("VmHWM"));
    proxy.stop("TERM");
    let (exchanges, losses) = place.read("a.hop");
    let seen: Vec<_> =
        exchanges.iter().map(|e| (e.kind, e.fidelity.has(Fidelity::TRUNCATED))).collect();
    assert_eq!(
        (seen, losses),
        (vec![(RequestKind::Bulk, false), (RequestKind::Rpc, true)], vec![])
    );
    assert!(exchanges.iter().all(|exchange| exchange.request.bytes > 1000 * MB));
}

#[test]
fn with_no_descriptors_left_it_refuses_clearly_rests_and_recovers() {
    let place = Place::new();
    let proxy = place.start_limited("-n 48", "--threads 1");
    let (mut client, mut server) = proxy.connect(Mode::Plain);
    let at_rest = proxy.descriptors();
    let mut crowd: Vec<_> =
        (0..proxy.free_descriptors(48)).map(|_| End::dial(proxy.address)).collect();
    // One that is left free could go to any thread, and then a client could not be told.
    for _ in 0..3 {
        eventually("the spare is kept", || proxy.free_descriptors(48) == 0);
        let mut refused = End::dial(proxy.address);
        assert!(error_in(&refused.log_in(Mode::Full)).contains("ulimit -n"));
        refused.expect_close();
    }

    crowd.extend((0..20).map(|_| End::dial(proxy.address)));
    let before = proxy.processor_time();
    // Not a wait for something: the processor time of this second is what is measured.
    std::thread::sleep(Duration::from_secs(1));
    assert!(proxy.processor_time() - before < 20, "it is spinning");
    client.exchange(&mut server, "SELECT 1", &done(0));

    drop(crowd);
    // Those that wait in the listener's queue come before this one.
    let mut last = End::dial(proxy.address);
    last.half_close();
    last.expect_close();
    eventually("the crowd is gone", || proxy.descriptors() <= at_rest);
    proxy.connect(Mode::Full);
    let is_warning = |line: &&str| line.contains("out of file desc") && !line.contains("DEBUG");
    assert_eq!(place.log().lines().filter(is_warning).count(), 1, "{}", place.log());
}

#[test]
fn two_thousand_connections_get_their_own_bytes() {
    sqlhop_net::platform::raise_file_limit();
    let place = Place::new();
    let proxy = place.start("--capture a.hop");
    let at_rest = proxy.descriptors();
    let mut all: Vec<_> =
        (0..2000).map(|n| proxy.connect(MODES[if n % 10 == 0 { 2 } else { 0 }])).collect();
    let sql = |n| batch(&format!("SELECT {n}"));
    for (n, (client, _)) in all.iter_mut().enumerate() {
        client.send(PacketType::BATCH, &sql(n));
    }
    for (n, (_, server)) in all.iter_mut().enumerate().rev() {
        assert_eq!(server.receive(), sql(n));
        server.send(PacketType::RESPONSE, &done(n as u64));
    }
    for (n, (client, _)) in all.iter_mut().enumerate() {
        assert_eq!(client.receive(), done(n as u64));
    }
    assert!(proxy.memory("VmHWM") < 128 * MB, "{}", proxy.memory("VmHWM"));
    drop(all);
    eventually("the descriptors are back", || proxy.descriptors() <= at_rest);
    proxy.stop("TERM");
    assert_eq!(place.read("a.hop").0.len(), 2000);
}

#[test]
fn a_hundred_thousand_connects_leave_nothing_behind() {
    let place = Place::new();
    let proxy = place.start("--capture a.hop");
    let at_rest = proxy.descriptors();
    // One in twenty logs in and asks something, which keeps a debug build quick enough.
    let churn = |connects: usize| {
        for _ in 0..connects / 20 {
            (0..19).for_each(|_| End::dial(proxy.address).reset());
            let (mut client, mut server) = proxy.connect(Mode::Plain);
            client.exchange(&mut server, "SELECT 1", &done(0));
        }
        eventually("the descriptors are back", || proxy.descriptors() <= at_rest);
        proxy.memory("VmRSS")
    };
    let (early, late) = (churn(30_000), churn(70_000));
    assert!(late < early + 20 * MB, "{early} {late}");
    assert!(proxy.stop("TERM").1.contains("100,000 connections and 5,000 requests"));
}

#[test]
fn a_million_distinct_statements_do_not_pile_up() {
    const CALLS: usize = 250;
    let place = Place::new();
    let proxy = place.start("--capture a.hop");
    let (mut client, mut server) = proxy.connect(Mode::Plain);
    // `sp_executesql N'SELECT c0000000'`, and the mark that another call may follow.
    let mut call = vec![0xFF, 0xFF, 10, 0, 0, 0, 0, 0, 0xE7, 30, 0, 9, 4, 0xD0, 0, 0x34, 30, 0];
    sqlhop_tds::put_utf16(&mut call, "SELECT c0000000");
    call.push(0xFF);
    let mut ask = |statements: std::ops::Range<usize>| {
        for first in statements.step_by(CALLS) {
            let mut request = batch("");
            for n in first..first + CALLS {
                request.extend(&call);
                let last_digit = request.len() - 3;
                (0..7).for_each(|i| {
                    request[last_digit - 2 * i] += (n / 10usize.pow(i as u32) % 10) as u8
                });
            }
            client.send(PacketType::RPC, &request);
            assert!(server.receive() == request);
            server.send(PacketType::RESPONSE, &done(0));
            client.receive();
        }
        proxy.memory("VmRSS")
    };
    let (early, late) = (ask(0..300_000), ask(300_000..1_000_000));
    assert!(late < early + 30 * MB, "{early} {late}");
    proxy.stop("TERM");
    let last =
        Reader::open(&[place.path("a.hop")]).unwrap().without_requests().filter_map(|record| {
            match record {
                Record::End(exchange) => Some(exchange.calls.last()?.pattern.clone()),
                _ => None,
            }
        });
    assert_eq!(last.last().as_deref(), Some("SELECT c0999999"));
}

#[test]
fn a_name_that_resolves_elsewhere_is_followed() {
    let place = Place::new();
    let port = place.server.local_addr().unwrap().port();
    let moved = TcpListener::bind(("127.0.0.2", port)).unwrap();
    fs::write(place.path("hosts"), "127.0.0.1 db.test\n").unwrap();
    // The proxy gets a mount namespace of its own, with that file for its host names.
    let with_hosts = |program: &str| {
        let mut command = place.command("unshare");
        let script = "mount --bind hosts /etc/hosts && exec \"$0\" \"$@\"";
        command.args(["--map-root-user", "--mount", "sh", "-c", script, program]);
        command
    };
    if !with_hosts("true").output().is_ok_and(|output| output.status.success()) {
        return eprintln!("skipped: this user cannot make a mount namespace");
    }
    let proxy = place.start_from(with_hosts(SQLHOP), "db.test", "");
    proxy.connect(Mode::Plain);
    fs::write(place.path("hosts"), "127.0.0.2 db.test\n").unwrap();
    connect(proxy.address, &moved, Mode::Plain);
}
