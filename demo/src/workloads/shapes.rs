//! Workloads that "requests × RTT" gets wrong, each in its own way, for checking the forecast.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::inserts::{self, Method};
use super::reads::{self, lookup, lookups, wide_rows};
use super::{Error, Table, Target, in_parallel};

const ITEMS: u32 = 200;
const BULK_ROWS: u32 = 2000;
const AUTOCOMMIT_ROWS: u32 = 100;
/// Half of a bulk-loaded row of 2 kB, since it travels as UTF-16.
const LONG_NAME: &str = match std::str::from_utf8(&[b'x'; 1000]) {
    Ok(name) => name,
    Err(_) => "",
};

/// A kind of workload that the forecast must get right.
pub struct Shape {
    pub name: &'static str,
    pub about: &'static str,
    /// What its link has besides an RTT.
    pub extra: Extra,
    /// Its span is set by a clock, so the time spent waiting is what tells.
    pub judged_by_wait: bool,
    /// The rows that it leaves in [`Tables::empty`].
    pub inserts: u32,
    /// Why a server cannot run it, if it cannot.
    pub unsupported: fn(&Target) -> Option<String>,
    pub run: fn(&Target, &Tables) -> Result<(), Error>,
}

#[derive(Clone, Copy)]
pub enum Extra {
    None,
    /// Bytes.
    Window(u64),
    /// Bits a second.
    Bandwidth(u64),
    CommitLatency(Duration),
}

/// What the shapes read and fill.
pub struct Tables {
    items: Table,
    pub empty: Table,
}

impl Tables {
    /// They are removed when this is dropped.
    pub fn create(target: &Target) -> Result<Self, Error> {
        let items = reads::filled(target, "items", ITEMS)?;
        Ok(Self { items, empty: Table::create(target, "rows")? })
    }
}

const fn shape(
    name: &'static str,
    about: &'static str,
    run: fn(&Target, &Tables) -> Result<(), Error>,
) -> Shape {
    Shape {
        name,
        about,
        extra: Extra::None,
        judged_by_wait: false,
        inserts: 0,
        unsupported: |_| None,
        run,
    }
}

/// In the order in which they are run.
pub const SHAPES: &[Shape] = &[
    shape("single", "200 lookups on one connection", single),
    shape("pooled", "one thread makes 200 lookups, taking turns on 4 connections", pooled),
    shape("parallel", "8 threads make 200 lookups each", parallel),
    shape("reconnect", "30 lookups, each on a new encrypted connection", reconnect),
    shape("slow-start", "5 new connections in turn read 800 kB each", slow_start),
    Shape {
        extra: Extra::Window(180_000),
        ..shape("window", "a 16 MB result through a 180 kB window", |t, _| large(t, 2000))
    },
    Shape {
        extra: Extra::Bandwidth(50_000_000),
        ..shape("bandwidth", "a 4 MB result at 50 Mbit/s", |t, _| large(t, 500))
    },
    Shape {
        extra: Extra::Window(64_000),
        inserts: BULK_ROWS,
        ..shape("bulk-load", "a 4 MB bulk load through a 64 kB window", bulk_load)
    },
    Shape {
        judged_by_wait: true,
        ..shape("users", "20 users arrive over 4 s, and each loads a page of 15 lookups", users)
    },
    Shape { unsupported: lacks_mars, ..shape("mars", "a 2 MB result on a MARS connection", mars) },
    Shape {
        extra: Extra::CommitLatency(ms(5)),
        inserts: AUTOCOMMIT_ROWS,
        ..shape("autocommit", "100 inserts, each with a 5 ms commit", autocommit)
    },
    shape("slow-client", "pauses between 60 lookups, and a slow read of 16 MB", slow_client),
    shape("poller", "200 lookups, beside a health check every 50 ms", poller),
    shape("idle-gap", "one connection makes 50 lookups, sleeps 3 s and makes 50 more", idle_gap),
    shape(
        "scheduled",
        "50 lookups, and a second job of 50 that starts 6 s by the clock",
        scheduled,
    ),
];

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn single(target: &Target, tables: &Tables) -> Result<(), Error> {
    lookups(&mut target.connect()?, &tables.items, ITEMS).map(drop)
}

fn pooled(target: &Target, tables: &Tables) -> Result<(), Error> {
    let mut pool = (0..4).map(|_| target.connect()).collect::<Result<Vec<_>, _>>()?;
    (0..ITEMS).try_for_each(|id| lookup(&mut pool[id as usize % 4], &tables.items, id).map(drop))
}

fn parallel(target: &Target, tables: &Tables) -> Result<(), Error> {
    in_parallel(0..8, |_| single(target, tables)).map(drop)
}

fn reconnect(target: &Target, tables: &Tables) -> Result<(), Error> {
    (0..30).try_for_each(|id| lookup(&mut target.connect()?, &tables.items, id).map(drop))
}

fn slow_start(target: &Target, _: &Tables) -> Result<(), Error> {
    (0..5).try_for_each(|_| large(target, 100))
}

fn large(target: &Target, rows: u64) -> Result<(), Error> {
    wide_rows(&mut target.connect()?, rows, Duration::ZERO).map(drop)
}

fn bulk_load(target: &Target, tables: &Tables) -> Result<(), Error> {
    inserts::bulk_load(&mut target.connect()?, &tables.empty, BULK_ROWS, LONG_NAME)
}

fn users(target: &Target, tables: &Tables) -> Result<(), Error> {
    let mut random = fastrand::Rng::with_seed(1);
    let start = Instant::now();
    let arrivals = (0..20).map(|user| start + ms(if user == 0 { 0 } else { random.u64(..4000) }));
    in_parallel(arrivals, |arrival| {
        target.pause_until(arrival)?;
        lookups(&mut target.connect()?, &tables.items, 15)
    })
    .map(drop)
}

fn autocommit(target: &Target, tables: &Tables) -> Result<(), Error> {
    inserts::insert(&mut target.connect()?, &tables.empty, AUTOCOMMIT_ROWS, Method::RowByRow)
        .map(drop)
}

fn slow_client(target: &Target, tables: &Tables) -> Result<(), Error> {
    let mut session = target.connect()?;
    for id in 0..60 {
        if id == 30 {
            wide_rows(&mut session, 2000, Duration::from_micros(400))?;
        }
        target.pause(ms(8))?;
        lookup(&mut session, &tables.items, id)?;
    }
    Ok(())
}

fn poller(target: &Target, tables: &Tables) -> Result<(), Error> {
    let done = AtomicBool::new(false);
    let job = || {
        let mut session = target.connect()?;
        (0..ITEMS).try_for_each(|id| {
            lookup(&mut session, &tables.items, id)?;
            target.pause(ms(2))
        })
    };
    let poll = || {
        let mut session = target.connect()?;
        let mut tick = Instant::now();
        while !done.load(Ordering::Relaxed) {
            session.batch("SELECT 1")?;
            tick += ms(50);
            target.pause_until(tick)?;
        }
        Ok(())
    };
    in_parallel([true, false], |is_job| {
        let result = if is_job { job() } else { poll() };
        done.store(true, Ordering::Relaxed);
        result
    })
    .map(drop)
}

fn idle_gap(target: &Target, tables: &Tables) -> Result<(), Error> {
    let mut session = target.connect()?;
    lookups(&mut session, &tables.items, 50)?;
    target.pause(ms(3000))?;
    lookups(&mut session, &tables.items, 50).map(drop)
}

fn scheduled(target: &Target, tables: &Tables) -> Result<(), Error> {
    let start = Instant::now();
    in_parallel([start, start + ms(6000)], |time| {
        target.pause_until(time)?;
        lookups(&mut target.connect()?, &tables.items, 50)
    })
    .map(drop)
}

fn mars(target: &Target, _: &Tables) -> Result<(), Error> {
    wide_rows(&mut target.connect_with_mars()?, 250, Duration::ZERO).map(drop)
}

fn lacks_mars(target: &Target) -> Option<String> {
    match target.connect_with_mars() {
        Ok(session) => (!session.has_mars()).then(|| "the server does not offer MARS".into()),
        Err(error) => Some(error.to_string()),
    }
}
