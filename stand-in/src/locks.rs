//! Locks on rows and on names, granted in the order in which they were asked for.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::store::lock;

/// A session's `@@SPID`.
type Owner = u16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Resource {
    /// A table's id and a row's.
    Row(i64, i64),
    /// A database and the name given to `sp_getapplock`.
    Application(Arc<(String, String)>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Shared,
    Update,
    Exclusive,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Claim {
    pub owner: Owner,
    pub mode: Mode,
    /// It outlasts the transaction.
    pub for_session: bool,
}

impl Claim {
    fn blocks(&self, other: &Self) -> bool {
        let (weaker, stronger) = (self.mode.min(other.mode), self.mode.max(other.mode));
        self.owner != other.owner && (stronger == Mode::Exclusive || weaker == Mode::Update)
    }
}

#[derive(Default)]
struct Lock {
    held: Vec<Claim>,
    queue: VecDeque<(Claim, Arc<Condvar>)>,
}

#[derive(Default)]
struct Table {
    locks: HashMap<Resource, Lock>,
    held: HashMap<(Owner, bool), Vec<Resource>>,
    waits: HashMap<Owner, Resource>,
}

#[derive(PartialEq, Eq)]
pub enum Asked {
    Granted,
    /// The owner is in the queue until [`Locks::wait`] says otherwise, or it withdraws.
    Queued,
    /// Those that it would wait for are waiting for it.
    Deadlock,
}

#[derive(Default)]
pub struct Locks(Mutex<Table>);

impl Locks {
    pub fn ask(&self, resource: &Resource, claim: Claim) -> Asked {
        let table = &mut *lock(&self.0);
        let lock = table.locks.entry(resource.clone()).or_default();
        let holds = lock.held.iter().any(|held| held.owner == claim.owner);
        // Only an application lock counts how often it was taken.
        if holds && matches!(resource, Resource::Row(..)) {
            return Asked::Granted;
        }
        if (holds || lock.queue.is_empty()) && !lock.held.iter().any(|held| held.blocks(&claim)) {
            lock.held.push(claim);
            table.held.entry((claim.owner, claim.for_session)).or_default().push(resource.clone());
            return Asked::Granted;
        }
        lock.queue.insert(if holds { 0 } else { lock.queue.len() }, (claim, Arc::default()));
        table.waits.insert(claim.owner, resource.clone());
        if table.waits_for_itself(claim.owner) {
            table.withdraw(claim.owner);
            return Asked::Deadlock;
        }
        Asked::Queued
    }

    /// Waits up to `time`, and says whether what `owner` queued for has been granted.
    pub fn wait(&self, owner: Owner, time: Duration) -> bool {
        let table = lock(&self.0);
        let queue = table.waits.get(&owner).and_then(|resource| table.locks.get(resource));
        let mut queue = queue.into_iter().flat_map(|lock| &lock.queue);
        let Some((_, signal)) = queue.find(|(claim, _)| claim.owner == owner).cloned() else {
            return true;
        };
        let waited =
            signal.wait_timeout_while(table, time, |table| table.waits.contains_key(&owner));
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// Leaves the queue. False if the lock was granted meanwhile.
    pub fn withdraw(&self, owner: Owner) -> bool {
        lock(&self.0).withdraw(owner)
    }

    /// Gives back one claim, and says whether there was one.
    pub fn release(&self, resource: &Resource, owner: Owner, for_session: bool) -> bool {
        let table = &mut *lock(&self.0);
        let held = table.held.entry((owner, for_session)).or_default();
        let found = held.iter().rposition(|other| other == resource).map(|at| held.remove(at));
        found.inspect(|resource| table.release(resource, owner, for_session)).is_some()
    }

    /// Gives back the claims that end with the transaction, or with the session, or both.
    pub fn release_all(&self, owner: Owner, of_transaction: bool, of_session: bool) {
        let table = &mut *lock(&self.0);
        for (for_session, wanted) in [(false, of_transaction), (true, of_session)] {
            let held = wanted.then(|| table.held.remove(&(owner, for_session))).flatten();
            held.iter().flatten().for_each(|resource| table.release(resource, owner, for_session));
        }
    }

    pub fn waiting(&self) -> usize {
        lock(&self.0).waits.len()
    }
}

impl Table {
    fn release(&mut self, resource: &Resource, owner: Owner, for_session: bool) {
        let Some(lock) = self.locks.get_mut(resource) else { return };
        let own = |held: &Claim| (held.owner, held.for_session) == (owner, for_session);
        if let Some(at) = lock.held.iter().rposition(own) {
            lock.held.remove(at);
        }
        self.grant(resource);
    }

    fn withdraw(&mut self, owner: Owner) -> bool {
        let Some(resource) = self.waits.remove(&owner) else { return false };
        if let Some(lock) = self.locks.get_mut(&resource) {
            lock.queue.retain(|(claim, _)| claim.owner != owner);
        }
        self.grant(&resource);
        true
    }

    fn grant(&mut self, resource: &Resource) {
        let Some(Lock { held, queue }) = self.locks.get_mut(resource) else { return };
        while let Some((claim, signal)) =
            queue.pop_front_if(|(claim, _)| !held.iter().any(|held| held.blocks(claim)))
        {
            held.push(claim);
            self.held.entry((claim.owner, claim.for_session)).or_default().push(resource.clone());
            self.waits.remove(&claim.owner);
            signal.notify_one();
        }
        if held.is_empty() {
            self.locks.remove(resource);
        }
    }

    fn waits_for_itself(&self, first: Owner) -> bool {
        let (mut seen, mut next) = (HashSet::new(), vec![first]);
        while let Some(owner) = next.pop() {
            let Some(lock) = self.waits.get(&owner).and_then(|r| self.locks.get(r)) else {
                continue;
            };
            let Some(at) = lock.queue.iter().position(|(claim, _)| claim.owner == owner) else {
                continue;
            };
            let holders = lock.held.iter().filter(|held| held.blocks(&lock.queue[at].0));
            let ahead = at.checked_sub(1).map(|before| &lock.queue[before].0);
            for other in holders.chain(ahead).map(|claim| claim.owner) {
                if other == first {
                    return true;
                }
                next.extend(seen.insert(other).then_some(other));
            }
        }
        false
    }
}
