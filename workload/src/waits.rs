//! What each of an application's nodes waits for: its link, unless a source says otherwise.

use foldhash::HashMap;
use sqlhop_capture::record::Gap;

use crate::executor::{Cue, Lead, Wait};
use crate::pages::{Groups, Link, Nodes};
use crate::sources::Wiring;
use crate::table::{Column, Few};

pub(crate) struct Waits<'a> {
    nodes: &'a Nodes<'a>,
    wirings: &'a [Wiring],
    gaps: &'a [Gap],
    /// By node: the other branches of its chain's fan-out, which it waits for too.
    joins: Column<Vec<u32>>,
    /// By a chain's last node: the ends of its other branches. What waits for one waits for all.
    loose_ends: Column<Vec<u32>>,
    /// By node: a source or a join waits for its end.
    awaited: Column<bool>,
    /// By node: a source times it, or has something start beside it.
    stands_out: Column<bool>,
}

impl<'a> Waits<'a> {
    /// `gaps` are the stretches that were not recorded.
    pub fn new(
        nodes: &'a Nodes<'a>,
        chains: &Groups,
        wirings: &'a [Wiring],
        gaps: &'a [Gap],
    ) -> Self {
        let (joins, loose_ends) = (nodes.column(), nodes.column());
        let (awaited, stands_out) = (nodes.column(), nodes.column());
        let mut waits = Self { nodes, wirings, gaps, joins, loose_ends, awaited, stands_out };
        waits.join_fan_outs(chains);
        for node in 0..nodes.list.len() {
            waits.mark(node);
        }
        waits
    }

    /// One for each candidate, or one if they agree.
    pub fn of(&self, at: u32) -> Few<Wait> {
        if !self.stands_out.get(at) && !self.awaited.get(at) {
            return Few::One(self.under(None, at));
        }
        let likeliest = self.under(self.wirings.first(), at);
        let others = self.wirings[1..].iter().map(|wiring| self.under(Some(wiring), at));
        let mut waits: Vec<Wait> = others.collect();
        if waits.iter().all(|wait| *wait == likeliest) {
            return Few::One(likeliest);
        }
        waits.insert(0, likeliest);
        Few::More(waits)
    }

    /// Whether it and its next wait for nothing else, and nothing else waits for it.
    pub fn leads_on(&self, at: u32) -> bool {
        !self.awaited.get(at) && self.nodes.next(at).is_some_and(|next| !self.stands_out.get(next))
    }

    fn under(&self, wiring: Option<&Wiring>, at: u32) -> Wait {
        let start = self.nodes.list.with(at, |node| node.start);
        let since_end = |other: u32| start.saturating_sub(self.nodes.get(other).end);
        let own = wiring.and_then(|wiring| wiring.waits.get(at));
        let mut wait = own.unwrap_or_else(|| match self.nodes.link(at) {
            Some(Link::After(other)) => {
                Wait::new(Cue::End(other.into()), since_end(other), Lead::Work)
            }
            Some(Link::Beside(other)) => {
                let pause = start.saturating_sub(self.nodes.get(other).start);
                Wait::new(Cue::Due(other.into()), pause, Lead::Work)
            }
            None => Wait::new(Cue::Start, 0, Lead::Idle),
        });
        if let Some(wiring) = wiring {
            wait.frees = wiring.frees.get(at);
            let cue = wait.cue;
            let mut join = |others: &Vec<u32>| {
                for &other in others.iter().filter(|&&it| cue != Cue::End(it.into()) && it < at) {
                    wait.pause = wait.pause.min(since_end(other));
                    wait.joins.push(other.into());
                }
            };
            wiring.joins.with(at, &mut join);
            self.joins.with(at, &mut join);
            if let Cue::End(other) = cue {
                self.loose_ends.with(other as u32, join);
            }
        }
        let was_unrecorded =
            |gap: &Gap| gap.from < start && gap.to > start.saturating_sub(wait.pause);
        if wait.lead == Lead::Work && self.gaps.iter().any(was_unrecorded) {
            wait.lead = Lead::Idle;
        }
        wait
    }

    /// Notes what any candidate has a node wait for.
    fn mark(&mut self, node: u32) {
        if let Some(Link::Beside(other)) = self.nodes.link(node) {
            self.stands_out.set(other, true);
        }
        for wiring in self.wirings {
            self.mark_join(node, &wiring.joins.get(node));
            if wiring.frees.get(node) {
                self.awaited.set(node, true);
            }
            let Some(wait) = wiring.waits.get(node) else { continue };
            self.stands_out.set(node, true);
            match wait.cue {
                Cue::End(other) => self.awaited.set(other as u32, true),
                Cue::Due(other) => self.stands_out.set(other as u32, true),
                Cue::Own | Cue::Start | Cue::Worker => {}
            }
        }
    }

    fn mark_join(&mut self, node: u32, others: &[u32]) {
        for &other in others {
            self.stands_out.set(node, true);
            self.awaited.set(other, true);
        }
    }

    /// The step that goes on once a fan-out is down to one branch has waited for the others.
    fn join_fan_outs(&mut self, chains: &Groups) {
        let nodes = self.nodes;
        // By chain that has fanned out: its branches that go on, and the ends of those that do not.
        let mut fans: HashMap<u32, (usize, Vec<u32>)> = HashMap::default();
        for (at, link) in nodes.links.present() {
            let chain = chains.of.get(at);
            if let Link::Beside(other) = link {
                let is_last = nodes.next(other).is_none();
                let first =
                    || (usize::from(!is_last), if is_last { vec![other] } else { Vec::new() });
                fans.entry(chain).or_insert_with(first).0 += 1;
            }
            let Some((going, ended)) = fans.get_mut(&chain) else { continue };
            let (start, group) = (nodes.get(at).start, chains.list.get(chain));
            let has_ended =
                |&other: &u32| nodes.get(other).end <= start.saturating_add(nodes.client.tick);
            if matches!(link, Link::After(_)) && *going == 1 && ended.iter().all(has_ended) {
                self.mark_join(at, ended);
                self.joins.set(at, std::mem::take(ended));
                fans.remove(&chain);
            } else if group.latest == at {
                ended.push(at);
                self.mark_join(group.last, ended);
                self.loose_ends.set(group.last, std::mem::take(ended));
                fans.remove(&chain);
            } else if nodes.next(at).is_none() {
                *going = going.saturating_sub(1);
                ended.push(at);
            }
        }
    }
}
