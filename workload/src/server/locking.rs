//! What one step does with locks.

use bitcode::{Decode, Encode};

use crate::reading::Reading;
use crate::table::Few;

/// A step waits for its claims in turn, then runs, and then makes its releases.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Locking {
    /// Names its transaction or session: the step in which that took its first lock. `None` if that
    /// holds nothing.
    pub owner: Option<u64>,
    pub claims: Few<Claim>,
    /// The keys that its owner gives up.
    pub releases: Few<u64>,
}

/// A request for a row, for an application lock, or for rows that the SQL does not name.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Claim {
    pub key: u64,
    /// The table, the procedure, or the application lock's resource. It indexes
    /// [`super::Findings::names`].
    pub name: usize,
    pub application_lock: bool,
    pub mode: Mode,
    /// It only waits until the lock is free, and holds nothing.
    pub reads: bool,
    /// It is a read under READ COMMITTED, which read-committed snapshot would spare.
    pub versioned: bool,
    /// Which transactions it meets is left to chance, so it is no ground for naming a deadlock.
    pub guessed: bool,
    /// The lowest reading in which it is made at all.
    pub from: Reading,
    /// The last statement of its transaction, where a write could be moved to. 0 for a read.
    pub last_statement: u64,
}

/// Whom a claim waits for.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum Mode {
    Shared,
    Update,
    Exclusive,
    /// Its key stands for all the rows that one statement holds. It waits for this share of that
    /// statement's transactions, so with 0 it only holds.
    Rows(f32),
}

impl Claim {
    /// Whether it is made under `reading`.
    pub fn applies(&self, reading: Reading) -> bool {
        reading >= self.from
    }
}

impl Mode {
    /// Whether it must wait for a row that another transaction has in the mode `held`.
    pub fn conflicts_with(self, held: Self) -> bool {
        use Mode::{Shared, Update};
        !matches!((self, held), (Shared, Shared | Update) | (Update, Shared))
    }
}
