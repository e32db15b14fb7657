use std::fs;
use std::hash::{BuildHasher, RandomState};

use sqlhop_capture::file::Reader;
use sqlhop_capture::record::{Outcome, Record};
use sqlhop_tds::packet::PacketType;

use crate::peers::*;
use crate::{Place, text};

/// A call whose 8 kB parameter does not compress.
fn call_with_noise(client: &mut End, server: &mut End) {
    let head = [1, 0, b'p', 0, 0, 0, 0, 0, 0xA5, 0x40, 0x1F, 0x40, 0x1F];
    let (mut call, random) = ([&batch("")[..], &head].concat(), RandomState::new());
    (0..1000).for_each(|n| call.extend(random.hash_one(n).to_le_bytes()));
    client.send(PacketType::RPC, &call);
    assert!(server.receive() == call);
    server.send(PacketType::RESPONSE, &done(1));
    assert_eq!(client.receive(), done(1));
}

#[test]
fn a_signal_closes_the_capture_and_prints_a_summary() {
    for signal in ["INT", "TERM"] {
        let place = Place::new();
        let proxy = place.start("--capture a.hop --rtt 2ms");
        let (mut client, mut server) = proxy.connect(Mode::Full);
        client.exchange(&mut server, "SELECT 1", &result(1));
        client.send(PacketType::BATCH, &batch("WAITFOR DELAY '01:00'"));
        server.receive();
        let (status, said) = proxy.stop(signal);
        assert_eq!(status, Some(0));
        for part in
            ["1 connection and 2 requests", "RTT asked 2.00 ms, achieved", "sqlhop report a.hop"]
        {
            assert!(said.contains(part), "{said}");
        }
        let (exchanges, losses) = place.read("a.hop");
        let outcomes: Vec<_> = exchanges.iter().map(|exchange| exchange.outcome).collect();
        assert_eq!((outcomes, losses), (vec![Outcome::Complete, Outcome::Unfinished], vec![]));
    }
}

#[test]
fn the_password_is_in_no_capture_and_no_log() {
    let mut wide = Vec::new();
    sqlhop_tds::put_utf16(&mut wide, PASSWORD);
    let obfuscated: Vec<u8> = wide.iter().map(|byte| byte.rotate_left(4) ^ 0xA5).collect();
    let login = packets(PacketType::LOGIN7, &login().encode().unwrap());
    let holds = |bytes: &[u8], form: &[u8]| bytes.windows(form.len()).any(|part| part == form);
    assert!(holds(&login, &obfuscated));

    for tls in ["inspect", "passthrough"] {
        let place = Place::new();
        let proxy = place.start(&format!("--capture a.hop --tls {tls}"));
        for mode in MODES {
            let (mut client, mut server) = proxy.connect(mode);
            client.exchange(&mut server, "SELECT 1", &done(0));
            // A login out of its place, and one that is cut short.
            client.write(&login);
            server.read(login.len());
            End::dial(proxy.address).write(&login[..login.len() - 1]);
        }
        let said = proxy.stop("TERM").1 + &place.log();
        let mut kept = vec![said.into_bytes(), fs::read(place.path("a.hop")).unwrap()];
        for record in Reader::open(&[place.path("a.hop")]).unwrap() {
            kept.push(format!("{record:?}").into_bytes());
            kept.extend(if let Record::Fragment(part) = record {
                Some(part.data.to_vec())
            } else {
                None
            });
        }
        assert!(kept.contains(&batch("SELECT 1")));
        for form in [PASSWORD.as_bytes(), &wide, &obfuscated] {
            assert!(!kept.iter().any(|bytes| holds(bytes, form)), "{tls}");
        }
    }
}

#[test]
fn a_capture_outlives_kill_9() {
    let place = Place::new();
    let proxy = place.start("--capture a.hop");
    let (mut client, mut server) = proxy.connect(Mode::Plain);
    (0..50).for_each(|_| client.exchange(&mut server, "SELECT 1", &done(0)));
    eventually("it is on disk with no further traffic", || place.read("a.hop").0.len() == 50);
    assert_eq!(proxy.stop("KILL").0, None);
    let (exchanges, losses) = place.read("a.hop");
    assert_eq!((exchanges.len(), losses.len()), (50, 1));
}

#[test]
fn traffic_goes_on_when_the_disk_is_full_and_the_loss_is_stated() {
    let place = Place::new();
    let proxy = place.start_limited("-f 64", "--capture a.hop");
    let (mut client, mut server) = proxy.connect(Mode::Plain);
    let complaints = || place.log().lines().filter(|line| line.contains("too large")).count();
    eventually("the capture is full", || {
        call_with_noise(&mut client, &mut server);
        complaints() > 0
    });
    (0..300).for_each(|_| call_with_noise(&mut client, &mut server));
    assert_eq!(complaints(), 1, "{}", place.log());
    assert!(proxy.stop("TERM").1.contains("The capture is incomplete"));
    assert!(!place.read("a.hop").1.is_empty());
    let report = place.run("report a.hop");
    assert!(text(&[&report.stdout[..], &report.stderr].concat()).contains("gap"), "{report:?}");
}

#[test]
fn rotated_parts_read_as_one_and_stay_under_their_cap() {
    let record = |flags: &str| {
        let place = Place::new();
        let proxy = place.start(&format!("--capture a.hop {flags}"));
        let (mut client, mut server) = proxy.connect(Mode::Plain);
        (0..300).for_each(|_| call_with_noise(&mut client, &mut server));
        proxy.stop("TERM");
        let files = fs::read_dir(&place.folder).unwrap().map(Result::unwrap);
        let parts = files.filter(|file| file.file_name().to_string_lossy().contains(".hop"));
        let sizes: Vec<u64> = parts.map(|file| file.metadata().unwrap().len()).collect();
        (place.read("a.hop"), sizes)
    };
    let ((exchanges, losses), sizes) = record("--rotate-size 200kB");
    assert_eq!((exchanges.len(), losses), (300, vec![]));
    assert!(sizes.len() > 3, "{sizes:?}");
    let ((exchanges, _), sizes) = record("--keep-size 1MB");
    assert!(
        (1..300).contains(&exchanges.len()) && sizes.iter().sum::<u64>() <= 1_000_000,
        "{sizes:?}"
    );
}
