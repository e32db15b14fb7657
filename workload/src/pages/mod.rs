//! Who follows whom. One question is asked of every step: which earlier step was it waiting for, if
//! any? A chain of such links is a page or, if it does not end, a job.
//!
//! `beyond_chance` makes the first links, and `punctual` takes back those that a clock explains.
//! `habits` and `pauses` learn from the rest, and `matching` links all steps again by what was
//! learnt. `fan_out` settles the steps that start together, `groups` gathers chains and pages, and
//! `kinds` sorts the pages.

mod beyond_chance;
mod fan_out;
mod groups;
mod habits;
mod kinds;
mod matching;
mod node;
mod pauses;
mod punctual;
mod traffic;
mod variants;

pub(crate) use groups::{Group, Groups};
pub use kinds::{Kind, NamedBy};
pub(crate) use kinds::{MAX_KINDS, sort_into_kinds};
pub(crate) use node::{FINEST, Link, Node, Nodes};
pub(crate) use punctual::LONG_RUN;
pub(crate) use variants::originals;

use habits::Habits;
use traffic::{Sample, Traffic};

/// Learning and matching settle within this many turns.
const TURNS: usize = 4;

/// For each of one application's nodes, what it waited for.
pub(crate) fn link(nodes: &Nodes) -> Vec<Option<Link>> {
    let mut sample = Sample::of(nodes);
    beyond_chance::link(&mut sample);
    let punctual = punctual::statements(&sample);
    if !punctual.is_empty() {
        for traffic in &mut sample.stretches {
            traffic.start_by_the_clock(&punctual);
        }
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
    let mut links = vec![None; nodes.list.len()];
    if sample.is_whole {
        for traffic in &sample.stretches {
            traffic.write(&mut links);
        }
    } else {
        for mut traffic in Traffic::by_process(nodes, 0..nodes.list.len()) {
            traffic.start_by_the_clock(&punctual);
            matching::link(&mut traffic, &habits);
            traffic.write(&mut links);
        }
    }
    fan_out::part_threads(nodes, &mut links);
    fan_out::join_branches(nodes, &mut links);
    groups::part_health_checks(nodes, &mut links);
    groups::keep_transactions_whole(nodes, &mut links);
    links
}

/// The links that a sample of the nodes shows beyond chance, as pairs of nodes, and that sample.
pub(crate) fn plain_links(nodes: &Nodes) -> (Vec<[u32; 2]>, Vec<u32>) {
    let mut sample = Sample::of(nodes);
    beyond_chance::link(&mut sample);
    let mut pairs = Vec::new();
    let mut sampled = Vec::new();
    for traffic in &sample.stretches {
        for (turn, link) in traffic.turns.iter().zip(&traffic.links) {
            sampled.push(turn.node);
            pairs.extend(link.map(|link| [traffic.turns[link.from()].node, turn.node]));
        }
    }
    (pairs, sampled)
}
