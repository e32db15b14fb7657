//! Gives each step its claims and releases, and finds what it waited in the recording.

use foldhash::HashMap;
use sqlhop_capture::record::{Nanos, Text};
use xxhash_rust::xxh3::xxh3_64;

use super::catalogue::{Intent, Rows};
use super::evidence::{Evidence, Relation};
use super::findings::{Notes, name_once};
use super::holds::Holds;
use super::journal::{Journal, Request, Touch};
use super::locking::{Claim, Mode};
use super::timeline::Timelines;
use crate::reading::Reading;

/// By owner and key, the most that has been claimed and the step that frees it.
type Claimed = HashMap<(u64, u64), (Claim, u64)>;

pub(super) struct Claims<'a> {
    holds: &'a Holds<'a>,
    /// By use.
    rules: Vec<Rule>,
}

/// What the evidence comes to for one use.
struct Rule {
    /// As [`Claim::name`].
    name: usize,
    locked_row: bool,
    will_lock_row: Option<Reading>,
    waited_for: Vec<u32>,
    relations: Vec<Relation>,
    /// The lowest reading in which another use waits for its rows.
    awaited: Option<Reading>,
}

impl<'a> Claims<'a> {
    /// Lists what is claimed in `names`.
    pub fn new(holds: &'a Holds<'a>, evidence: &Evidence<'_>, names: &mut Vec<Text>) -> Self {
        let mut numbers: HashMap<&Text, usize> = HashMap::default();
        let mut name = |usage| {
            *numbers
                .entry(&holds.catalogue.table(holds.catalogue.usage(usage)).name)
                .or_insert_with_key(|&name| {
                    names.push(name.clone());
                    names.len() - 1
                })
        };
        let rule = |usage| Rule {
            name: name(usage),
            locked_row: evidence.locked_row(usage),
            will_lock_row: evidence.will_lock_row(usage),
            waited_for: evidence.waited_for(usage),
            relations: evidence.relations(usage),
            awaited: None,
        };
        let mut rules: Vec<Rule> = (0..holds.catalogue.uses().len() as u32).map(rule).collect();
        for waiter in 0..rules.len() {
            for Relation { holder, from, .. } in rules[waiter].relations.clone() {
                let awaited = &mut rules[holder as usize].awaited;
                *awaited = awaited.iter().copied().chain([from]).min();
            }
        }
        Self { holds, rules }
    }

    pub fn make(&self, journal: &Journal, notes: &mut Notes<'_>) {
        if self.holds.is_empty() {
            return;
        }
        let mut claimed = Claimed::default();
        for (requests, timelines) in self.holds.stretches(journal) {
            for request in &requests {
                let waits =
                    request.touches.iter().map(|it| self.recorded_wait(request, it, &timelines));
                notes.note_lock_wait(request.step, request.peer, waits.max().unwrap_or(0));
                self.note_claims(request, &mut claimed, notes);
            }
            let last = requests.last().map_or(0, |last| last.step);
            claimed.retain(|_, (_, until)| *until > last);
        }
    }

    fn note_claims(&self, request: &Request, claimed: &mut Claimed, notes: &mut Notes<'_>) {
        let keeps = |touch| self.holds.tenure(touch, request).is_some();
        let holds_any = request.owner != request.step || request.touches.iter().any(keeps);
        let (peer, owner) = (request.peer, holds_any.then_some(request.owner));
        for touch in request.touches.iter() {
            let release = self.holds.tenure(touch, request).map(|tenure| tenure.end.step);
            for claim in self.claims(request, touch) {
                let earlier = claimed.get(&(request.owner, claim.key));
                let held = earlier.filter(|(_, until)| *until >= request.step);
                if held.is_some_and(|(held, _)| covers(held, &claim)) {
                    continue;
                }
                if let Some(release) = release.filter(|_| !claim.reads) {
                    if held.is_none() {
                        notes.locking_mut(release, peer, owner).releases.push(claim.key);
                    }
                    notes.locking_mut(claim.last_statement, peer, owner);
                    claimed.insert((request.owner, claim.key), (claim, release));
                }
                name(&claim, request, notes);
                notes.locking_mut(request.step, peer, owner).claims.push(claim);
            }
        }
    }

    /// Until the last hold that it could have been waiting for was freed.
    fn recorded_wait(&self, request: &Request, touch: &Touch, timelines: &Timelines) -> Nanos {
        let holds = self.holds;
        let rule = &self.rules[touch.usage as usize];
        let row = holds.of_row(touch, timelines).filter(|_| rule.locked_row);
        let of_row = row.into_iter().flat_map(|row| row.freed_during(request, holds.blur));
        let mut of_row = of_row.filter(|hold| {
            holds.conflict(touch.usage, hold.usage) && self.rules[hold.usage as usize].locked_row
        });
        let of_statements = (rule.waited_for.iter()).filter_map(|holder| {
            timelines.statements.get(holder)?.freed_during(request, holds.blur).next()
        });
        let freed = of_row.next().into_iter().chain(of_statements).map(|hold| hold.freed).max();
        freed.map_or(0, |freed| freed.min(request.answered()) - request.asked)
    }

    /// Its row first, then the rows that it waits for, and last those that others wait for.
    fn claims(&self, request: &Request, touch: &Touch) -> impl Iterator<Item = Claim> {
        let holds = self.holds;
        let rule = &self.rules[touch.usage as usize];
        let usage = holds.catalogue.usage(touch.usage);
        let tenure = holds.tenure(touch, request);
        let claim = move |key, holder: u32, mode, from, keeps: bool| Claim {
            key,
            name: self.rules[holder as usize].name,
            application_lock: usage.rows == Rows::Application,
            mode,
            reads: !keeps,
            versioned: usage.intent == Intent::CommittedRead,
            guessed: false,
            from,
            last_statement: tenure.map_or(0, |tenure| tenure.last_statement.max(request.step)),
        };
        let own = touch.usage;
        let row = holds.shared_row(touch).zip(rule.will_lock_row);
        let row =
            row.map(|(key, from)| claim(key, own, usage.intent.mode(), from, tenure.is_some()));
        let is_kept = touch.tenure.is_some();
        let others = rule.relations.iter().filter(move |relation| relation.holder != own);
        let itself = rule.relations.iter().filter(move |relation| relation.holder == own);
        let related =
            others.chain(itself).map(move |&Relation { holder, share, from, guessed }| {
                let keeps = is_kept && holder == own;
                Claim {
                    guessed,
                    ..claim(statement_key(holder), holder, Mode::Rows(share), from, keeps)
                }
            });
        let awaited = rule.awaited.filter(|_| is_kept);
        let awaited =
            awaited.map(|from| claim(statement_key(own), own, Mode::Rows(0.0), from, true));
        row.into_iter().chain(related).chain(awaited)
    }
}

/// Stands for all the rows that one use holds.
fn statement_key(usage: u32) -> u64 {
    xxh3_64(&usage.to_le_bytes())
}

/// Whether a transaction that has made the claim `held` need not make `new`.
fn covers(held: &Claim, new: &Claim) -> bool {
    let is_as_strong = match (held.mode, new.mode) {
        (Mode::Rows(_), Mode::Rows(_)) | (Mode::Exclusive, _) | (_, Mode::Shared) => true,
        (held, new) => held == new,
    };
    is_as_strong && held.applies(new.from)
}

/// Lists a claim among those of its application.
fn name(claim: &Claim, request: &Request, notes: &mut Notes<'_>) {
    let name = notes.findings.names[claim.name].clone();
    let sharing = notes.sharing_of_peer(request.peer);
    match claim.from {
        Reading::High => name_once(&mut sharing.hidden_locks, &name),
        Reading::Low | Reading::Likely => name_once(&mut sharing.locks, &name),
    }
}
