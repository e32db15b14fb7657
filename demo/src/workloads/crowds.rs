//! Applications whose threads wait for one another: for a row, and for a pooled connection.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Argument::Int;
use super::reads::{lookup, lookups};
use super::{Error, Session, Table, Target, in_parallel};

pub const WORKERS: u32 = 6;
/// Of each worker.
pub const ORDERS: u32 = 40;
/// A worker's own work before each order, on average.
pub const PREPARING: Duration = Duration::from_millis(20);

pub const POOL_SIZE: u32 = 4;
pub const PAGES: u32 = 120;
pub const PAGES_A_SECOND: u32 = 20;
pub const LOOKUPS_A_PAGE: u32 = 10;
/// Rows that `items` must have.
pub const ITEMS: u32 = 100;

/// Workers that number their orders from one row of `counter`, which each keeps locked until it
/// commits. Gives the seconds that the job took.
pub fn hot_row(target: &Target, items: &Table, counter: &Table) -> Result<f64, Error> {
    let take_number = format!("UPDATE {counter} SET parent = parent + 1 WHERE id = @P1");
    in_parallel(0..WORKERS, |worker| {
        let (mut session, mut random) =
            (target.connect()?, fastrand::Rng::with_seed(worker.into()));
        (0..ORDERS).try_for_each(|_| {
            target.pause(PREPARING.mul_f64(0.5 + random.f64()))?;
            session.batch("BEGIN TRANSACTION")?;
            session.call(&take_number, &[Int(0)])?;
            lookup(&mut session, items, random.u32(..ITEMS))?;
            session.batch("COMMIT").map(drop)
        })
    })?;
    Ok(target.tally().span.as_secs_f64())
}

/// Users who arrive at random, and each load a page on a connection from a pool. Gives the seconds
/// that they waited in all, for the pool too.
pub fn pooled_site(target: &Target, items: &Table) -> Result<f64, Error> {
    let sessions = (0..POOL_SIZE).map(|_| target.connect()).collect::<Result<_, _>>()?;
    let pool = Pool { idle: Mutex::new(sessions), returned: Condvar::new() };
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let length = Duration::from_secs(PAGES.into()) / PAGES_A_SECOND;
    let arrivals = (0..PAGES).map(|_| start + length.mul_f64(random.f64()));
    let waits = in_parallel(arrivals, |arrival| {
        target.pause_until(arrival)?;
        pool.with(|session| lookups(session, items, LOOKUPS_A_PAGE))?;
        Ok(arrival.elapsed().as_secs_f64())
    })?;
    Ok(waits.iter().sum())
}

struct Pool {
    idle: Mutex<Vec<Session>>,
    returned: Condvar,
}

impl Pool {
    fn with<T>(&self, work: impl FnOnce(&mut Session) -> T) -> T {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut waiting = idle();
        let mut session = loop {
            match waiting.pop() {
                Some(session) => break session,
                None => {
                    waiting = self.returned.wait(waiting).unwrap_or_else(PoisonError::into_inner)
                }
            }
        };
        drop(waiting);
        let outcome = work(&mut session);
        idle().push(session);
        self.returned.notify_one();
        outcome
    }
}
