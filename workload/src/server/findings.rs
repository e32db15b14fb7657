//! What was learnt of the server, by step and by application.

use std::num::NonZeroU32;

use foldhash::HashMap;
use serde::Serialize;
use sqlhop_capture::record::{Nanos, Text, seconds};

use super::locking::Locking;
use crate::patterns::shortened;

/// Names that one list holds.
const LISTED: usize = 16;

/// What an application shares with the rest of the server.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Sharing {
    /// Tables and application locks on which its transactions meet others.
    pub locks: Vec<Text>,
    /// Those on which they may: only the high end of the range has them conflict.
    pub hidden_locks: Vec<Text>,
    /// Whether its reads wait for rows that others have written.
    pub reads_blocked: bool,
    /// Whether that was given or seen, and not assumed.
    pub reads_blocked_known: bool,
    /// The server's cores, if requests queued for them or the user gave them.
    pub server_cores: Option<u32>,
    /// What its requests waited in the recording, which is taken out before a forecast.
    pub recorded_lock_wait_s: f64,
    pub recorded_cpu_wait_s: f64,
    /// The servers that its statements reach through this one, by round trips that no capture shows.
    pub linked_servers: Vec<Text>,
}

/// What a recording shows of its server. The default is a server that nothing queues for.
#[derive(Default)]
pub struct Findings {
    /// By step, a place in `lockings`, counted from 1. Reads that wait for the same things share one.
    places: Vec<Option<NonZeroU32>>,
    lockings: Vec<Locking>,
    lock_waits: HashMap<u64, Nanos>,
    cpu_waits: HashMap<u64, Nanos>,
    pub(super) cores: Option<u32>,
    application_of: Vec<u32>,
    applications: HashMap<u32, Sharing>,
}

impl Findings {
    pub(super) fn new(application_of: &[u32]) -> Self {
        Self { application_of: application_of.to_vec(), ..Self::default() }
    }

    /// What a step does with the locks that another transaction wants too.
    pub fn locking(&self, step: u64) -> Option<&Locking> {
        let place = (*self.places.get(step as usize)?)?;
        self.lockings.get(place.get() as usize - 1)
    }

    /// The part of a step's recorded server time in which it waited for a lock.
    pub fn lock_wait(&self, step: u64) -> Nanos {
        self.lock_waits.get(&step).copied().unwrap_or(0)
    }

    /// The same for a core.
    pub fn cpu_wait(&self, step: u64) -> Nanos {
        self.cpu_waits.get(&step).copied().unwrap_or(0)
    }

    /// What is left of a step's recorded server `time` without those waits.
    pub fn unqueued(&self, step: u64, time: f64) -> f64 {
        (time - self.lock_wait(step).saturating_add(self.cpu_wait(step)) as f64).max(0.0)
    }

    /// `None` where the cores are no limit.
    pub fn cores(&self) -> Option<u32> {
        self.cores
    }

    /// One application's part.
    pub fn of(&self, application: u32) -> Sharing {
        let mut sharing = self.applications.get(&application).cloned().unwrap_or_default();
        sharing.hidden_locks.retain(|name| !sharing.locks.contains(name));
        sharing.server_cores = self.cores;
        for name in sharing.locks.iter_mut().chain(&mut sharing.hidden_locks) {
            *name = shortened(name);
        }
        sharing
    }

    pub(super) fn application_of(&self, peer: u32) -> u32 {
        self.application_of.get(peer as usize).copied().unwrap_or(0)
    }

    pub(super) fn sharing_of_peer(&mut self, peer: u32) -> &mut Sharing {
        self.applications.entry(self.application_of(peer)).or_default()
    }

    /// Keeps a [`Locking`] for steps to share.
    pub(super) fn keep(&mut self, locking: Locking) -> NonZeroU32 {
        self.lockings.push(locking);
        NonZeroU32::MIN.saturating_add(self.lockings.len() as u32 - 1)
    }

    /// Gives a step the one that is kept at `place`, unless it has one.
    pub(super) fn assign(&mut self, step: u64, place: NonZeroU32) {
        self.places.resize(self.places.len().max(step as usize + 1), None);
        self.places[step as usize].get_or_insert(place);
    }

    /// A step's own, which is made for `owner` if it has none.
    pub(super) fn locking_mut(&mut self, step: u64, owner: u64) -> &mut Locking {
        let place = self.places.get(step as usize).copied().flatten();
        let place = place
            .unwrap_or_else(|| self.keep(Locking { owner: Some(owner), ..Locking::default() }));
        self.assign(step, place);
        &mut self.lockings[place.get() as usize - 1]
    }

    pub(super) fn note_lock_wait(&mut self, step: u64, peer: u32, wait: Nanos) {
        if wait > 0 {
            self.lock_waits.insert(step, wait);
            self.sharing_of_peer(peer).recorded_lock_wait_s += seconds(wait);
        }
    }

    pub(super) fn note_cpu_wait(&mut self, step: u64, peer: u32, wait: Nanos) {
        if wait > 0 {
            self.cpu_waits.insert(step, wait);
            self.sharing_of_peer(peer).recorded_cpu_wait_s += seconds(wait);
        }
    }
}

/// Adds a name to a list, unless it is there or the list is full.
pub(super) fn name_once(names: &mut Vec<Text>, name: &Text) {
    if names.len() < LISTED && !names.contains(name) {
        names.push(name.clone());
    }
}
