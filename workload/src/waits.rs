//! What each of an application's nodes waits for: its link, unless a source says otherwise.

use foldhash::HashMap;
use sqlhop_capture::record::Gap;

use crate::executor::{Cue, Lead, Wait};
use crate::pages::{Groups, Link, Nodes};
use crate::sources::Wiring;
use crate::table::Few;

pub(crate) struct Waits<'a> {
    nodes: &'a Nodes,
    links: &'a [Option<Link>],
    wirings: &'a [Wiring],
    gaps: &'a [Gap],
    /// By node: the other branches of its chain's fan-out, which it waits for too.
    joins: HashMap<u32, Vec<u32>>,
    /// By a chain's last node: the ends of its other branches. What waits for one waits for all.
    loose_ends: HashMap<u32, Vec<u32>>,
    /// By node: a source or a join waits for its end.
    awaited: Vec<bool>,
    /// By node: the one that is linked to its end.
    next: Vec<Option<std::num::NonZeroU32>>,
    /// By node: a source times it, or has something start beside it.
    stands_out: Vec<bool>,
}

impl<'a> Waits<'a> {
    /// `gaps` are the stretches that were not recorded.
    pub fn new(
        nodes: &'a Nodes,
        links: &'a [Option<Link>],
        chains: &Groups,
        wirings: &'a [Wiring],
        gaps: &'a [Gap],
    ) -> Self {
        let count = links.len();
        let mut waits = Self {
            nodes,
            links,
            wirings,
            gaps,
            joins: HashMap::default(),
            loose_ends: HashMap::default(),
            awaited: vec![false; count],
            next: vec![None; count],
            stands_out: vec![false; count],
        };
        for (link, at) in links.iter().zip(0..) {
            match *link {
                Some(Link::After(before)) => {
                    waits.next[before as usize] = std::num::NonZeroU32::new(at)
                }
                Some(Link::Beside(other)) => waits.stands_out[other as usize] = true,
                None => {}
            }
        }
        waits.join_fan_outs(chains);
        let joins = wirings.iter().flat_map(|wiring| wiring.joins.iter().map(|it| (&it.0, &it.1)));
        for (node, others) in joins.chain(&waits.joins).chain(&waits.loose_ends) {
            waits.stands_out[*node as usize] = true;
            for &other in others {
                waits.awaited[other as usize] = true;
            }
        }
        for wiring in wirings {
            for (node, wait) in &wiring.waits {
                waits.stands_out[*node as usize] = true;
                match wait.cue {
                    Cue::End(other) => waits.awaited[other as usize] = true,
                    Cue::Due(other) => waits.stands_out[other as usize] = true,
                    Cue::Own | Cue::Start | Cue::Worker => {}
                }
            }
            for &node in &wiring.frees {
                waits.awaited[node as usize] = true;
            }
        }
        waits
    }

    /// One for each candidate, or one if they agree.
    pub fn of(&self, at: usize) -> Few<Wait> {
        if !self.stands_out[at] && !self.awaited[at] {
            return Few::One(self.under(None, at));
        }
        let mut waits = Few::None;
        waits.extend(self.wirings.iter().map(|wiring| self.under(Some(wiring), at)));
        if waits.iter().all(|wait| *wait == waits[0]) { Few::One(waits[0].clone()) } else { waits }
    }

    /// The node that is linked to the end of this one.
    pub fn next(&self, at: usize) -> Option<usize> {
        self.next[at].map(|next| next.get() as usize)
    }

    /// Whether it and its next wait for nothing else, and nothing else waits for it.
    pub fn leads_on(&self, at: usize) -> bool {
        !self.awaited[at] && self.next(at).is_some_and(|next| !self.stands_out[next])
    }

    fn under(&self, wiring: Option<&Wiring>, at: usize) -> Wait {
        let node = &self.nodes.list[at];
        let id = at as u32;
        let since = |time| node.start.saturating_sub(time);
        let own = wiring.and_then(|wiring| find(&wiring.waits, id)).cloned();
        let mut wait = own.unwrap_or_else(|| match self.links[at] {
            Some(Link::After(other)) => {
                let pause = since(self.nodes.list[other as usize].end);
                Wait::new(Cue::End(other.into()), pause, Lead::Work)
            }
            Some(Link::Beside(other)) => {
                let pause = since(self.nodes.list[other as usize].start);
                Wait::new(Cue::Due(other.into()), pause, Lead::Work)
            }
            None => Wait::new(Cue::Start, 0, Lead::Idle),
        });
        if let Some(wiring) = wiring {
            wait.frees = wiring.frees.binary_search(&id).is_ok();
            let branches = match wait.cue {
                Cue::End(other) => self.loose_ends.get(&(other as u32)),
                _ => None,
            };
            let joins =
                find(&wiring.joins, id).into_iter().chain(self.joins.get(&id)).chain(branches);
            for &other in
                joins.flatten().filter(|&&other| wait.cue != Cue::End(other.into()) && other < id)
            {
                wait.pause = wait.pause.min(since(self.nodes.list[other as usize].end));
                wait.joins.push(other.into());
            }
        }
        let was_unrecorded =
            |gap: &Gap| gap.from < node.start && gap.to > node.start - wait.pause.min(node.start);
        if wait.lead == Lead::Work && self.gaps.iter().any(was_unrecorded) {
            wait.lead = Lead::Idle;
        }
        wait
    }

    /// The step that goes on once a fan-out is down to one branch has waited for the others.
    fn join_fan_outs(&mut self, chains: &Groups) {
        // By chain that has fanned out: its branches that go on, and the ends of those that do not.
        let mut fans: HashMap<u32, (usize, Vec<u32>)> = HashMap::default();
        for (at, node) in self.nodes.list.iter().enumerate() {
            let chain = chains.of[at];
            if let Some(Link::Beside(other)) = self.links[at] {
                let is_last = self.next[other as usize].is_none();
                let first =
                    || (usize::from(!is_last), if is_last { vec![other] } else { Vec::new() });
                fans.entry(chain).or_insert_with(first).0 += 1;
            }
            let Some((going, ended)) = fans.get_mut(&chain) else { continue };
            let has_ended = |&other: &u32| {
                self.nodes.list[other as usize].end <= node.start.saturating_add(self.nodes.tick)
            };
            if matches!(self.links[at], Some(Link::After(_)))
                && *going == 1
                && ended.iter().all(has_ended)
            {
                self.joins.insert(at as u32, std::mem::take(ended));
                fans.remove(&chain);
            } else if chains.list[chain as usize].latest as usize == at {
                ended.push(at as u32);
                self.loose_ends.insert(chains.list[chain as usize].last, std::mem::take(ended));
                fans.remove(&chain);
            } else if self.next[at].is_none() {
                *going = going.saturating_sub(1);
                ended.push(at as u32);
            }
        }
    }
}

fn find<T>(by_node: &[(u32, T)], node: u32) -> Option<&T> {
    by_node.binary_search_by_key(&node, |entry| entry.0).ok().map(|at| &by_node[at].1)
}
