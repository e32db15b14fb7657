//! One application's steps, among the parts of a recording.

use std::collections::BTreeMap;

use foldhash::HashSet;
use sqlhop_capture::record::Text;

use super::intake::{Part, Recording};
use super::step::Step;

/// The steps of some peers.
pub(crate) struct Members<'a> {
    parts: Vec<&'a Part>,
    peers: HashSet<u32>,
}

/// Where one of them is.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    part: u32,
    index: u32,
}

impl<'a> Members<'a> {
    /// `filed_under` gives, by peer, the name of the part that has its steps.
    pub fn of(peers: &[u32], recording: &'a Recording, filed_under: &[Text]) -> Self {
        let names = peers.iter().map(|&peer| &filed_under[peer as usize]);
        let names: BTreeMap<&str, &Text> = names.map(|name| (name.as_str(), name)).collect();
        let parts = names.values().filter_map(|name| recording.parts.get(*name)).collect();
        Self { parts, peers: peers.iter().copied().collect() }
    }

    /// No more steps than this are theirs.
    pub fn most(&self) -> usize {
        self.parts.iter().map(|part| part.len()).sum()
    }

    /// A part after another, each in the order that they ended.
    pub fn each(&self, mut visit: impl FnMut(Stored, &Step)) {
        for (steps, part) in self.parts.iter().zip(0..) {
            let mut index = 0;
            steps.each(|step| {
                if self.peers.contains(&step.peer) {
                    visit(Stored { part, index }, step);
                }
                index += 1;
            });
        }
    }

    /// Takes each step once, in nearly the order that they are stored.
    pub fn picker(&self) -> impl FnMut(Stored) -> Option<Step> {
        let is_own = |step: &Step| self.peers.contains(&step.peer);
        let mut pickers: Vec<_> = self.parts.iter().map(|part| part.picker(is_own)).collect();
        move |place| pickers[place.part as usize].take(place.index as usize)
    }
}
