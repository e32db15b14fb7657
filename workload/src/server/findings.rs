//! What was learnt of the server, by step and by application.

use bitcode::{Decode, Encode};
use foldhash::HashMap;
use serde::Serialize;
use sqlhop_capture::record::{Nanos, Text, seconds};

use super::locking::Locking;
use crate::patterns::shortened;
use crate::table::{Column, Spool, Store};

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

/// What one step met at the server.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Met {
    /// What it does with the locks that another transaction wants too.
    pub locking: Option<Box<Locking>>,
    /// The parts of its recorded server time in which it waited for a lock, and for a core.
    pub lock_wait: Nanos,
    pub cpu_wait: Nanos,
}

/// What a recording shows of its server. The default is a server that nothing queues for.
#[derive(Default)]
pub struct Findings {
    /// Of the tables and the application locks that are claimed.
    pub names: Vec<Text>,
    pub(super) cores: Option<u32>,
    applications: HashMap<u32, Sharing>,
    /// By application, its steps that met anything, by rising number.
    steps: HashMap<u32, Spool<(u64, Met)>>,
}

/// The same while it is being worked out.
pub(super) struct Notes<'a> {
    pub findings: Findings,
    application_of: &'a [u32],
    /// By step, with its peer.
    steps: Column<Option<(u32, Met)>>,
}

impl Met {
    /// What is left of the step's recorded server `time` without its waits.
    pub fn unqueued(&self, time: f64) -> f64 {
        (time - self.lock_wait.saturating_add(self.cpu_wait) as f64).max(0.0)
    }
}

impl Findings {
    /// An application's steps that met anything, by rising number.
    pub fn met(&self, application: u32) -> impl Iterator<Item = (u64, Met)> {
        self.steps.get(&application).into_iter().flat_map(Spool::blocks).flatten()
    }

    /// The same, by the number of a step. Each is asked for once, and nearly in their order.
    pub fn look_up(&self, application: u32) -> impl FnMut(u64) -> Option<Met> {
        let mut unread = self.met(application).peekable();
        let mut passed: HashMap<u64, Met> = HashMap::default();
        move |step| {
            while let Some((number, met)) = unread.next_if(|(number, _)| *number <= step) {
                if number == step {
                    return Some(met);
                }
                passed.insert(number, met);
            }
            if passed.is_empty() { None } else { passed.remove(&step) }
        }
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
}

impl<'a> Notes<'a> {
    /// `application_of` gives each peer's application.
    pub fn new(application_of: &'a [u32], scratch: &Store) -> Self {
        Self { findings: Findings::default(), application_of, steps: Column::new(scratch) }
    }

    pub fn application_of(&self, peer: u32) -> u32 {
        self.application_of.get(peer as usize).copied().unwrap_or(0)
    }

    pub fn sharing_of_peer(&mut self, peer: u32) -> &mut Sharing {
        self.findings.applications.entry(self.application_of(peer)).or_default()
    }

    /// A step's own, which is made for `owner` if it has none.
    pub fn locking_mut(&mut self, step: u64, peer: u32, owner: Option<u64>) -> &mut Locking {
        let new = || Box::new(Locking { owner, ..Locking::default() });
        self.met_mut(step, peer).locking.get_or_insert_with(new)
    }

    pub fn lock_wait(&self, step: u64) -> Nanos {
        self.steps.with(place(step), |it| it.as_ref().map_or(0, |(_, met)| met.lock_wait))
    }

    pub fn note_lock_wait(&mut self, step: u64, peer: u32, wait: Nanos) {
        if wait > 0 {
            self.met_mut(step, peer).lock_wait = wait;
            self.sharing_of_peer(peer).recorded_lock_wait_s += seconds(wait);
        }
    }

    pub fn note_cpu_wait(&mut self, step: u64, peer: u32, wait: Nanos) {
        if wait > 0 {
            self.met_mut(step, peer).cpu_wait = wait;
            self.sharing_of_peer(peer).recorded_cpu_wait_s += seconds(wait);
        }
    }

    /// Deals the steps out to their applications, in `store`.
    pub fn finish(mut self, store: &Store) -> Findings {
        for (place, (peer, met)) in self.steps.present() {
            let own = self.findings.steps.entry(self.application_of(peer));
            own.or_insert_with(|| Spool::new(store)).push((2 * u64::from(place), met));
        }
        self.findings
    }

    fn met_mut(&mut self, step: u64, peer: u32) -> &mut Met {
        &mut self.steps.get_mut(place(step)).get_or_insert_with(|| (peer, Met::default())).1
    }
}

/// Requests and closes have [even numbers](crate::table::Numbers).
fn place(step: u64) -> u32 {
    (step / 2) as u32
}

/// Adds a name to a list, unless it is there or the list is full.
pub(super) fn name_once(names: &mut Vec<Text>, name: &Text) {
    if names.len() < LISTED && !names.contains(name) {
        names.push(name.clone());
    }
}
