//! Scenarios about large results.

use std::time::Duration;

use sqlhop_capture::record::{Encryption, LinkSettings, Record};
use sqlhop_link::figures::{bytes, count, duration, rate};
use sqlhop_link::units::{self, UnitError};
use sqlhop_net::Encrypt;
use sqlhop_net::platform::quoted;

use super::{MICROSECOND, link};
use crate::DemoError;
use crate::bench::{Bench, Job};
use crate::outcome::{Cell, Outcome, effect, percent, times};
use crate::workloads::reads::{self, WIDE_ROW};
use crate::workloads::{Error, Target};

/// The wide rows in a result, unless a size is asked for.
pub const USUAL_ROWS: u64 = 8000;
const GIGABIT: u64 = 1_000_000_000;
const REPEATS: u32 = 3;
/// Repeats of one transfer differ by about this much, so a smaller difference shows nothing.
const NOISE: f64 = 0.1;

/// The wide rows in a result of the size that `text` gives.
pub fn rows_in(text: &str) -> Result<u64, UnitError> {
    match units::size(text)? / WIDE_ROW {
        rows @ 125..=100_000 => Ok(rows),
        _ => Err(UnitError::OutOfRange("from 1MB to 800MB")),
    }
}

/// One result set against many, with a fast and a slow client.
pub fn result_sets(bench: &mut Bench) -> Result<Outcome, DemoError> {
    const ROWS: u32 = 20_000;
    const SLOW_CLIENT: Duration = Duration::from_micros(40);
    let ordinary = LinkSettings { bandwidth: Some(GIGABIT), ..link(500 * MICROSECOND) };
    let faster = LinkSettings { bandwidth: Some(10 * GIGABIT), ..link(100 * MICROSECOND) };
    let table = reads::filled(&bench.target, "items", ROWS)?;
    let mut outcome = Outcome {
        about: "20,000 narrow rows in one request, as one result set and as one for each row. The slow client \
                spends 40 µs on a row. The networks are 1 Gbit/s at +500 µs and 10 Gbit/s at +100 µs. Each \
                time is the better of two. The last three columns are the capture's split of one \
                whole run at 1 Gbit/s."
            .into(),
        columns: vec![
            ("result_sets", "result sets"), ("client", "client"), ("at_1_gbit_s", "1 Gbit/s"), ("at_10_gbit_s", "10 Gbit/s"),
            ("client_s", "in client"), ("network_s", "in network"), ("server_s", "in server"),
        ],
        ..Outcome::default()
    };
    for (sets, one_each) in [("one", false), ("many", true)] {
        reads::result_sets(&mut bench.target.connect()?, &table, ROWS, one_each, Duration::ZERO)?;
        let mut times = Vec::new();
        for (client, per_row) in [("fast", Duration::ZERO), ("slow", SLOW_CLIENT)] {
            let read = |target: &Target| {
                let mut session = target.connect()?;
                let time = reads::result_sets(&mut session, &table, ROWS, one_each, per_row)?;
                // Rows that fit in socket buffers leave the proxy at once. The client's time over
                // them shows as its pause before the next request.
                session.batch("SELECT 1").map(|_| time.as_secs_f64())
            };
            let name = |network| format!("result sets: {sets}, {client} client, {network}");
            let capture = bench.capture(&format!("result-sets-{sets}-{client}-client"))?;
            let mut time = |job| bench.run(job, read).map(|run| run.value);
            let usual = time(Job::new(name("1 Gbit/s"), ordinary).capture(&capture))?;
            let upgraded = time(Job::new(name("10 Gbit/s"), faster))?;
            let usual = usual.min(time(Job::new(name("1 Gbit/s again"), ordinary))?);
            let upgraded = upgraded.min(time(Job::new(name("10 Gbit/s again"), faster))?);
            let split = bench.time_split(&capture)?;
            let seconds = [usual, upgraded].into_iter().chain(split).map(Cell::Seconds);
            outcome.rows.push([sets.into(), client.into()].into_iter().chain(seconds).collect());
            outcome.next = vec![format!("sqlhop report {}", quoted(&capture))];
            times.push((usual, upgraded, split));
        }
        let [(fast, ..), (slow, upgraded, [client, network, _])] = times[..] else { continue };
        outcome.findings.push(format!(
            "With {} and the slow client, the faster network {} and the faster client {}. The capture puts {} in \
             the client and {} in the network.",
            if one_each { "many result sets" } else { "one result set" },
            effect(slow, upgraded), effect(slow, fast), duration(client), duration(network)
        ));
    }
    Ok(outcome)
}

/// A result of `wide` rows at each bandwidth.
pub fn wide_rows(bench: &mut Bench, wide: u64) -> Result<Outcome, DemoError> {
    /// A result that gets this share of the link is bound by it; framing takes some of the rest.
    const FULL: f64 = 0.85;
    let mut rows = Vec::new();
    let mut findings = Vec::new();
    let mut rates = Vec::new();
    for (name, bandwidth) in
        [("1 Gbit/s", Some(GIGABIT)), ("10 Gbit/s", Some(10 * GIGABIT)), ("no limit", None)]
    {
        let job = Job::new(
            format!("8 kB rows, {name}"),
            LinkSettings { bandwidth, ..link(100 * MICROSECOND) },
        );
        let time = bench.run(job, |target| best_read(target, wide))?.value;
        let achieved = (wide * WIDE_ROW * 8) as f64 / time;
        let used = bandwidth.map(|bits| achieved / bits as f64);
        rows.push(vec![
            name.into(),
            Cell::Seconds(time),
            Cell::Rate(achieved),
            used.map_or(Cell::Empty, Cell::Share),
        ]);
        findings.extend(used.map(|used| {
            let bound = if used >= FULL {
                "the link is the limit"
            } else {
                "the limit is in the server, the client or the real path"
            };
            format!("At {name} the rows use {} of the link, so {bound}.", percent(used))
        }));
        rates.push(achieved);
    }
    if let [one, ten, free] = rates[..] {
        findings.push(format!(
            "Ten times the bandwidth gives {} the speed. With no limit set, the rows reach {}.",
            times(ten / one),
            rate(free)
        ));
    }
    Ok(Outcome {
        about: format!(
            "One result of {} rows of 8 kB, at +100 µs: the best of three reads.",
            count(wide)
        ),
        columns: vec![
            ("link", "link"),
            ("measured_s", "time"),
            ("bit_s", "achieved"),
            ("link_used", "of the link"),
        ],
        rows,
        findings,
        ..Outcome::default()
    })
}

/// A result of `wide` rows at each TDS packet size.
pub fn packet_size(bench: &mut Bench, wide: u64) -> Result<Outcome, DemoError> {
    let mut outcome = Outcome {
        about: format!(
            "One result of {} at +250 µs, at each TDS packet size: the best of three reads. TLS \
 caps a packet at 16,383 bytes.",
            bytes(wide * WIDE_ROW)
        ),
        columns: vec![
            ("encryption", "encrypted"),
            ("asked_bytes", "asked"),
            ("granted_bytes", "granted"),
            ("packets", "packets"),
            ("measured_s", "time"),
            ("bit_s", "achieved"),
        ],
        ..Outcome::default()
    };
    let given = bench.target.connection.encrypt;
    let mut modes = vec![(
        if given == Encrypt::Strict { given } else { Encrypt::Mandatory },
        &[4096, 8192, 16_383][..],
    )];
    // A user's server is never spoken to with less encryption than they asked for.
    if given == Encrypt::Optional || bench.is_stand_in() {
        modes.insert(0, (Encrypt::Optional, &[4096, 8192, 16_384, 32_767]));
    } else {
        outcome.about += " To try 32 kB, put Encrypt=false in the connection string.";
    }
    let scratch = tempfile::tempdir()?;
    for (encrypt, sizes) in modes {
        let mut runs = Vec::new();
        let mut label = "";
        for &size in sizes {
            let capture = scratch.path().join(format!("{encrypt:?}-{size}.hop"));
            let name = format!("packets of {} bytes", count(size.into()));
            let run =
                bench.run(Job::new(name, link(250 * MICROSECOND)).capture(&capture), |target| {
                    let mut target = target.clone();
                    target.connection.encrypt = encrypt;
                    target.connection.packet_size = Some(size);
                    best_read(&target, wide)
                })?;
            let (mut granted, mut packets) = (0, 0);
            for record in bench.read(&capture, |records| records.collect::<Vec<_>>())? {
                match record {
                    Record::Login(login) => {
                        // A server need not announce a size that it leaves at the default.
                        granted = match login.packet_size {
                            0 => sqlhop_tds::packet::DEFAULT_SIZE as u64,
                            size => size.into(),
                        };
                        label = match login.encryption {
                            Encryption::Full | Encryption::Strict => "all",
                            Encryption::LoginOnly => "login only",
                            Encryption::None | Encryption::Unknown => "nothing",
                        };
                    }
                    Record::End(exchange) => packets = exchange.response.packets,
                    _ => {}
                }
            }
            outcome.rows.push(vec![
                label.into(),
                Cell::Count(size.into()),
                Cell::Count(granted),
                Cell::Count(packets),
                Cell::Seconds(run.value),
                Cell::Rate((wide * WIDE_ROW * 8) as f64 / run.value),
            ]);
            runs.push((granted, run.value));
        }
        let (Some(&(least, before)), Some(&(most, after))) = (runs.first(), runs.last()) else {
            continue;
        };
        let noise = if (after / before - 1.0).abs() < NOISE {
            ", which is too little to tell from noise"
        } else {
            ""
        };
        outcome.findings.push(if least == most {
            format!(
                "With {label} encrypted, the server granted {} bytes whatever was asked.",
                count(most)
            )
        } else {
            format!(
                "With {label} encrypted, going from {} to {} bytes {}{noise}.",
                count(least),
                count(most),
                effect(before, after)
            )
        });
    }
    Ok(outcome)
}

fn best_read(target: &Target, rows: u64) -> Result<f64, Error> {
    let mut session = target.connect()?;
    (0..REPEATS).try_fold(f64::INFINITY, |best, _| {
        Ok(reads::wide_rows(&mut session, rows, Duration::ZERO)?.as_secs_f64().min(best))
    })
}
