//! Who follows whom. One question is asked of every step: which earlier step was it waiting for, if
//! any? A chain of such links is a page or, if it does not end, a job.
//!
//! An application's habits are learnt from a `sample`. `beyond_chance` makes its first links, and
//! makes them again once `fans` has found the statements that run side by side, and `punctual` those
//! that a clock starts. `habits` and `pauses` learn from those links.
//!
//! All steps are then linked, a `stretch` at a time. `matching` goes by what was learnt, and
//! `sleepers`, `transactions` and `handovers` mend what timing alone gets wrong. `groups` gathers
//! chains and pages, and `kinds` sorts the pages.

mod beyond_chance;
mod client;
mod fans;
mod groups;
mod habits;
mod handovers;
mod kinds;
mod matching;
mod node;
mod nodes;
mod pauses;
mod punctual;
mod sample;
mod sleepers;
mod stretch;
mod traffic;
mod transactions;
mod turn;
mod variants;

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

pub(crate) use client::{Client, FINEST};
pub(crate) use groups::{Group, Groups};
pub use kinds::{Kind, NamedBy};
pub(crate) use kinds::{MAX_KINDS, choose_examples, sort_into_kinds};
pub(crate) use node::{Link, Node};
pub(crate) use nodes::Nodes;
pub(crate) use variants::originals;

use crate::table::{Column, Store};
use fans::Fans;
use habits::Habits;
use punctual::Punctual;
use sample::Sample;
use stretch::Stretch;
use traffic::Traffic;
use turn::Turn;

/// Learning and matching settle within this many turns.
const TURNS: usize = 4;

/// What a sample shows of an application.
struct Learnt {
    sample: Sample,
    habits: Habits,
    fans: Fans,
    punctual: Option<Punctual>,
}

/// Finds what each of an application's nodes waited for. If it runs `per_connection`, that is only
/// ever its own connection's last step.
pub(crate) fn link<'a>(
    client: &'a Client,
    list: Column<Node>,
    per_connection: bool,
    store: &'a Store,
) -> Nodes<'a> {
    let learnt = Learnt::from(Sample::of(client, &list));
    let stretches = Stretch::all(client, list.clone());
    let (links, next, handed_over) = (Column::new(store), Column::new(store), Column::new(store));
    let fans_out = !learnt.fans.is_empty() && !per_connection;
    let nodes = Mutex::new(Nodes { client, list, links, next, handed_over, fans_out, store });
    stretches.par_bridge().for_each(|stretch| {
        let mut links = learnt.link(&stretch);
        let handed_over = handovers::cut(&stretch, &mut links);
        let mut nodes = nodes.lock().unwrap_or_else(PoisonError::into_inner);
        for at in stretch.middle.clone() {
            nodes.links.set(stretch.numbers[at], links[at].map(|link| stretch.renumbered(link)));
        }
        for at in handed_over.into_iter().filter(|at| stretch.middle.contains(at)) {
            nodes.handed_over.set(stretch.numbers[at], true);
        }
    });
    let mut nodes = nodes.into_inner().unwrap_or_else(PoisonError::into_inner);
    for at in 0..nodes.list.len() {
        if per_connection {
            nodes.links.set(at, nodes.link(at).and(nodes.get(at).own).map(Link::After));
        }
        match nodes.link(at) {
            // Two stretches have each given it a follower.
            Some(Link::After(before)) if nodes.next(before).is_some() => nodes.links.set(at, None),
            Some(Link::After(before)) => nodes.next.set(before, NonZeroU32::new(at)),
            _ => {}
        }
    }
    nodes
}

/// The connections about one node.
pub(crate) struct Neighbours {
    pub own: u32,
    /// That of the node which it waited for, or started beside.
    pub linked: Option<u32>,
    /// That of the node before it, if a trace's tick may hide all the pause between them.
    pub close: Option<u32>,
}

/// For each node of a sample.
pub(crate) fn neighbours(client: &Client, nodes: &Column<Node>) -> Vec<Neighbours> {
    let Learnt { sample, .. } = Learnt::from(Sample::of(client, nodes));
    let mut all = Vec::new();
    for Traffic { turns, links, .. } in &sample.stretches {
        for (at, (turn, link)) in turns.iter().zip(links).enumerate() {
            let is_close = |before: &&Turn| {
                client.is_coarse() && turn.start < before.end.saturating_add(2 * client.tick)
            };
            all.push(Neighbours {
                own: turn.line,
                linked: link.map(|link| turns[link.from()].line),
                close: turns[..at].last().filter(is_close).map(|before| before.line),
            });
        }
    }
    all
}

impl Learnt {
    fn from(mut sample: Sample) -> Self {
        beyond_chance::link(&mut sample);
        let fans = Fans::find(&sample);
        sample.stretches.iter_mut().for_each(|traffic| fans.mark(traffic));
        sample.find_clumps();
        let has_turns_beside = sample.stretches.iter().any(Traffic::has_turns_beside);
        if sample.clumping > 1.0 || !fans.is_empty() || has_turns_beside {
            beyond_chance::link(&mut sample);
        }
        let punctual = Punctual::find(&sample);
        if let Some(punctual) = &punctual {
            sample.stretches.iter_mut().for_each(|traffic| punctual.mark(traffic));
            beyond_chance::link(&mut sample);
        }
        let mut habits = Habits::learn(&sample);
        for _ in 0..TURNS {
            let mut changed = false;
            for traffic in &mut sample.stretches {
                changed |= matching::link(traffic, &habits);
            }
            if !changed {
                break;
            }
            habits = Habits::learn(&sample);
        }
        Self { sample, habits, fans, punctual }
    }

    fn link(&self, stretch: &Stretch<'_>) -> Vec<Option<Link>> {
        let mut links = vec![None; stretch.list.len()];
        if self.sample.is_whole {
            for traffic in &self.sample.stretches {
                traffic.write(&mut links);
            }
        } else {
            for mut traffic in Traffic::by_process(stretch) {
                self.fans.mark(&mut traffic);
                if let Some(punctual) = &self.punctual {
                    punctual.mark(&mut traffic);
                }
                matching::link(&mut traffic, &self.habits);
                traffic.write(&mut links);
            }
        }
        if stretch.client.is_coarse() {
            sleepers::part(stretch, &mut links);
        }
        transactions::keep_whole(stretch, &mut links);
        links
    }
}
