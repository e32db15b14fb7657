use sqlhop_workload::server::Mode::{self, *};

use super::*;

/// The owners from this one up are pages that arrived regardless.
const PAGES: u32 = 100;

fn claim(key: u64, mode: Mode) -> Claim {
    Claim {
        key,
        name: 0,
        application_lock: false,
        mode,
        reads: false,
        versioned: false,
        guessed: matches!(mode, Rows(_)),
        from: Reading::Low,
        last_statement: 0,
    }
}

fn read(key: u64, mode: Mode) -> Claim {
    Claim { reads: true, versioned: true, ..claim(key, mode) }
}

fn takes(owner: u64, claim: Claim) -> Locking {
    Locking { owner: Some(owner), claims: Few::One(claim), ..Locking::default() }
}

fn frees(owner: u64, key: u64) -> Locking {
    Locking { owner: Some(owner), releases: Few::One(key), ..Locking::default() }
}

/// Runs steps that come at the given times and work for 1. An owner is its own application.
fn serve(
    steps: &[(Nanos, Locking)],
    cores: Option<u32>,
    changes: Option<&Changes>,
) -> (Vec<Nanos>, Contention) {
    let names = ["stock".into()];
    let mut server = Server::new(Reading::Likely, cores, &names);
    let mut answers = vec![0; steps.len()];
    let mut run = |server: &mut Server<'_>, until| {
        while let Some(served) = server.pop(until) {
            answers[served.ticket as usize] = served.at;
        }
    };
    for ((at, locking), step) in steps.iter().zip(0..) {
        run(&mut server, *at);
        let application = locking.owner.unwrap() as u32;
        let visit = Visit {
            ticket: step,
            step,
            application,
            at: *at,
            work: 1,
            idle: 0,
            gives_up: application >= PAGES,
        };
        server.arrive(visit, Some(locking), changes);
    }
    run(&mut server, Nanos::MAX);
    while server.unblock() {
        run(&mut server, Nanos::MAX);
    }
    (answers, server.finish())
}

#[test]
fn a_page_gives_up_on_a_lock_in_the_end_and_a_worker_waits_on() {
    let page = u64::from(PAGES);
    let steps = [
        (0, takes(1, claim(7, Exclusive))),
        (2, takes(page, claim(8, Exclusive))),
        (4, takes(page, claim(7, Exclusive))),
        (5, takes(2, claim(7, Exclusive))),
        (6, takes(3, claim(8, Exclusive))),
        (PATIENCE + 10, takes(page + 1, claim(7, Exclusive))),
        (PATIENCE + 20, frees(1, 7)),
        (PATIENCE + 30, frees(2, 7)),
    ];
    let (answers, contention) = serve(&steps, None, None);
    assert_eq!(answers[2..6], [11, 22, 11, 32].map(|time| PATIENCE + time));
    let own = contention.blocking.iter().find(|it| it.waiter == PAGES).unwrap();
    assert_eq!((own.holder, own.wait), (1, PATIENCE + 6));
}

#[test]
fn writers_take_turns_and_a_read_waits_only_for_those_before_it() {
    let steps = [
        (0, takes(1, claim(7, Exclusive))),
        (2, takes(2, claim(7, Exclusive))),
        (3, takes(3, read(7, Shared))),
        (4, takes(4, claim(7, Exclusive))),
        (5, takes(5, claim(8, Exclusive))),
        (10, frees(1, 7)),
        (20, frees(2, 7)),
        (30, frees(4, 7)),
    ];
    let (answers, contention) = serve(&steps, None, None);
    assert_eq!(answers, [1, 12, 22, 22, 6, 11, 21, 31]);
    let longest = &contention.blocking[0];
    assert_eq!((longest.waiter, longest.holder, longest.hold), (3, 1, 11));
    assert_eq!((longest.wait, longest.versioned_wait), (18, 18));

    let snapshot = Changes { snapshot_reads: true, ..Changes::default() };
    assert_eq!(serve(&steps, None, Some(&snapshot)).0[2], 4);
}

#[test]
fn two_that_keep_a_read_and_then_write_deadlock_unless_they_read_for_update() {
    for (mode, deadlocks) in [(Shared, 1), (Update, 0)] {
        let mut steps = vec![
            (0, takes(1, claim(7, mode))),
            (2, takes(2, claim(7, mode))),
            (4, takes(1, claim(7, Exclusive))),
            (10, frees(1, 7)),
            (20, frees(2, 7)),
        ];
        let second_write = if mode == Shared { (3, 6) } else { (4, 14) };
        steps.insert(second_write.0, (second_write.1, takes(2, claim(7, Exclusive))));
        let (_, contention) = serve(&steps, None, None);
        assert_eq!(contention.deadlocks.iter().map(|each| each.count).sum::<u64>(), deadlocks);
    }
}

#[test]
fn rows_taken_in_opposite_orders_deadlock_only_where_the_rows_are_known() {
    for (mode, deadlocks) in [(Exclusive, 1), (Rows(1.0), 0)] {
        let steps = [(0, 1, 7), (0, 2, 8), (5, 1, 8), (6, 2, 7)];
        let steps = steps.map(|(at, owner, key)| (at, takes(owner, claim(key, mode))));
        let (answers, contention) = serve(&steps, None, None);
        assert!(answers.iter().all(|&at| at > 0));
        assert_eq!(contention.deadlocks.len(), deadlocks);
    }
}

#[test]
fn a_scan_waits_for_the_holders_that_it_finds_and_they_not_for_each_other() {
    let steps = [
        (0, takes(1, claim(7, Rows(0.0)))),
        (1, takes(2, claim(7, Rows(0.0)))),
        (3, takes(3, read(7, Rows(1.0)))),
        (4, takes(4, claim(7, Rows(0.0)))),
        (10, frees(2, 7)),
        (20, frees(1, 7)),
        (30, frees(4, 7)),
    ];
    assert_eq!(serve(&steps, None, None).0[..4], [1, 2, 22, 5]);
}

#[test]
fn a_share_of_scans_waits() {
    let round = |n: u64| {
        let holder = 2 * n + 1;
        let scan = takes(holder + 1, read(7, Rows(0.25)));
        [
            (20 * n, takes(holder, claim(7, Rows(0.0)))),
            (20 * n + 2, scan),
            (20 * n + 9, frees(holder, 7)),
        ]
    };
    let steps: Vec<_> = (0..1000).flat_map(round).collect();
    // The count's standard deviation is 14.
    assert!(serve(&steps, None, None).1.blocking.len().abs_diff(250) < 42);
}

#[test]
fn a_write_that_is_moved_last_takes_its_lock_there() {
    let early = Claim { last_statement: 2, ..claim(7, Exclusive) };
    let last = Locking { owner: Some(1), ..Locking::default() };
    let scan = |at| (at, takes(2, read(7, Shared)));
    let steps = [(0, takes(1, early)), scan(3), (6, last), scan(8), (10, frees(1, 7))];
    let changes = Changes { write_last: vec!["stock".into()], ..Changes::default() };
    assert_eq!(serve(&steps, None, Some(&changes)).0, [1, 4, 7, 12, 11]);
}

#[test]
fn the_cores_are_shared_and_a_log_flush_needs_none() {
    let mut server = Server::new(Reading::Likely, Some(2), &[]);
    for (ticket, work, idle) in [(0, 100, 0), (1, 100, 0), (2, 100, 500), (3, 300, 0)] {
        let visit =
            Visit { ticket, step: ticket, application: 0, at: 0, work, idle, gives_up: false };
        server.arrive(visit, None, None);
    }
    let answers: Vec<_> = std::iter::from_fn(|| server.pop(Nanos::MAX)).map(|it| it.at).collect();
    assert_eq!(answers, [200, 200, 400, 700]);
}

#[test]
fn every_request_is_answered_whatever_it_claims_and_frees() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let step = |at| {
            let (owner, key) = (random.u64(..6), random.u64(..3));
            let mode =
                [Shared, Update, Exclusive, Rows(0.0), Rows(0.5), Rows(1.0)][random.usize(..6)];
            match random.u8(..4) {
                0 => (at, frees(owner, key)),
                1 => (at, takes(owner, read(key, mode))),
                _ => (at, takes(owner, claim(key, mode))),
            }
        };
        let steps: Vec<_> = (0..60).map(step).collect();
        let (answers, _) = serve(&steps, (seed % 2 == 0).then_some(1), None);
        assert!(answers.iter().zip(&steps).all(|(&answer, step)| answer > step.0), "{seed}");
    }
}
