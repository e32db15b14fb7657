//! One process's steps over a stretch of time, and what each of them may have waited for.

use std::collections::BTreeMap;

use foldhash::HashSet;
use sqlhop_capture::record::Nanos;

use super::node::Link;
use super::stretch::Stretch;
use super::turn::Turn;

/// The ends that are looked through for free ones.
pub(super) const REACH: usize = 64;
/// The starts that are looked through for a fan's other branches.
pub(super) const BRANCHES: usize = 32;

/// Turns in order of start, and their links to one another.
pub(super) struct Traffic {
    pub turns: Vec<Turn>,
    pub links: Vec<Option<Link>>,
    /// Its part in its application's steps while it lives, and the connections that it uses.
    pub share: f64,
    pub lines: usize,
    /// See [`Stretch::rate`].
    pub rate: f64,
    /// No two of its turns overlap, so it does one thing at a time.
    pub is_serial: bool,
    /// Only the branches of a fan start side by side. Until those are known, any turns may.
    pub knows_fans: bool,
    /// The turns in order of end, and by turn its place among those.
    pub by_end: Vec<u32>,
    ranks: Vec<u32>,
    /// By turn, how many have ended as it starts. A trace's clock may put an end a tick after the
    /// start that waited for it.
    ended: Vec<u32>,
    blur: Nanos,
    pub tick: Nanos,
}

impl Traffic {
    /// A stretch's nodes, a process at a time.
    pub fn by_process(nodes: &Stretch<'_>) -> impl Iterator<Item = Self> {
        let mut processes: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        let mut places = Vec::with_capacity(nodes.list.len());
        for (node, at) in nodes.list.iter().zip(0..) {
            let members = processes.entry(nodes.client.line(node).process).or_default();
            places.push(members.len() as u32);
            members.push(at);
        }
        let rate = nodes.rate();
        let of =
            move |members: Vec<u32>| Self::new(nodes, Turn::all(nodes, &members, &places), rate);
        processes.into_values().map(of)
    }

    /// There is at least one turn.
    fn new(nodes: &Stretch<'_>, turns: Vec<Turn>, rate: f64) -> Self {
        let (tick, count) = (nodes.client.tick, turns.len());
        let mut by_end: Vec<u32> = (0..count as u32).collect();
        by_end.sort_by_key(|&at| turns[at as usize].end);
        let (mut ranks, mut ended, mut so_far) = (vec![0; count], Vec::with_capacity(count), 0);
        for (at, turn) in turns.iter().enumerate() {
            let has_ended = |&&it: &&u32| turns[it as usize].end <= turn.start.saturating_add(tick);
            so_far += by_end[so_far..].iter().take_while(has_ended).count();
            ended.push(so_far as u32);
            ranks[by_end[at] as usize] = at as u32;
        }
        let lines = turns.iter().map(|turn| turn.line).collect::<HashSet<_>>().len();
        // A trace's clock is too coarse to show that brief steps overlap.
        let is_serial =
            (tick == 0 || lines == 1) && turns.windows(2).all(|pair| pair[0].end <= pair[1].start);
        Self {
            share: count as f64 / f64::from(turns[count - 1].node - turns[0].node + 1),
            turns,
            links: Vec::new(),
            lines,
            rate,
            is_serial,
            knows_fans: false,
            by_end,
            ranks,
            ended,
            blur: nodes.client.blur(),
            tick,
        }
    }

    /// Numbers the turns' ends in their order, and then their starts. Each can be waited for once.
    pub fn slot(&self, link: Link) -> usize {
        match link {
            Link::After(turn) => self.ranks[turn as usize] as usize,
            Link::Beside(turn) => self.turns.len() + turn as usize,
        }
    }

    /// By slot, whether its links have it waited for. It is empty if there are no links yet.
    pub fn followed(&self) -> Vec<bool> {
        let mut followed = vec![false; 2 * self.links.len()];
        for link in self.links.iter().flatten() {
            followed[self.slot(*link)] = true;
        }
        followed
    }

    pub fn has_turns_beside(&self) -> bool {
        self.links.iter().any(|link| matches!(link, Some(Link::Beside(_))))
    }

    /// What that start or end is known by.
    pub fn event(&self, link: Link) -> u64 {
        let turn = &self.turns[link.from()];
        match link {
            Link::After(_) => u64::from(turn.ends_as) << 1,
            Link::Beside(_) => u64::from(turn.opens_as) << 1 | 1,
        }
    }

    /// From the event that `link` names to the start of the turn `at`.
    pub fn pause(&self, link: Link, at: usize) -> Nanos {
        let from = &self.turns[link.from()];
        let event = if matches!(link, Link::After(_)) { from.end } else { from.start };
        self.turns[at].start.saturating_sub(event).saturating_add(self.blur)
    }

    /// Whether the turn `at` keeps its connection by that link. That says nothing of a branch, for any
    /// of them may get the connection that their page had, and not only the first to start.
    pub fn is_own(&self, link: Link, at: usize) -> bool {
        let turn = &self.turns[at];
        turn.own.map(Link::After) == Some(link) && (turn.bound || !turn.is_branch)
    }

    /// The turns that have ended as the turn `at` starts, in order of end.
    pub fn ended_before(&self, at: usize) -> &[u32] {
        &self.by_end[..self.ended[at] as usize]
    }

    /// Whether the last end before the turn `at` that nothing follows is its own connection's.
    pub fn takes_last_freed(&self, at: usize, followed: &[bool]) -> bool {
        let own = self.turns[at].own;
        let earlier = self.ended_before(at).iter().rev().take(REACH).copied();
        let mut free = earlier.filter(|&other| !followed[self.slot(Link::After(other))]);
        own.is_none() || free.find(|&other| (other as usize) < at) == own
    }

    /// What the turn `at` may have waited for: its connection's last end, the last few other ends,
    /// and the last two starts that it may be beside. Of the `nearest` ends all are given, and
    /// beyond those as many more whose slots are not `taken`.
    pub fn candidates(
        &self,
        at: usize,
        nearest: usize,
        taken: &[bool],
        mut each: impl FnMut(Link),
    ) {
        let turn = &self.turns[at];
        let is_recent = |other: &Turn| turn.start.saturating_sub(other.end) < other.patience;
        if !self.is_serial && (turn.is_branch || !self.knows_fans) {
            self.starts_beside(at).for_each(|other| each(Link::Beside(other as u32)));
        }
        if turn.by_the_clock {
            return;
        }
        let own = if self.is_serial { (at as u32).checked_sub(1) } else { turn.own };
        if let Some(own) = own.filter(|&own| turn.bound || is_recent(&self.turns[own as usize])) {
            each(Link::After(own));
        }
        if self.is_serial {
            return;
        }
        // A trace's clock blurs a connection's steps together, but their order is known. It may also
        // put one branch after another.
        let is_passed_over = |other: &Turn| match other.line == turn.line {
            true => turn.start < other.end.saturating_add(2 * self.tick),
            false => self.is_beside_a_branch(turn, other),
        };
        let mut given = 0;
        let mut ends = (self.ended[at] as usize).saturating_sub(REACH)..self.ended[at] as usize;
        while let Some(rank) = match given < nearest {
            true => ends.clone().next_back(),
            false => taken[ends.clone()].iter().rposition(|taken| !taken).map(|it| ends.start + it),
        } {
            ends.end = rank;
            let other = self.by_end[rank];
            if other as usize >= at || Some(other) == turn.own {
                continue;
            }
            let before = &self.turns[other as usize];
            if given == 2 * nearest || !is_recent(before) {
                break;
            }
            if !is_passed_over(before) {
                each(Link::After(other));
                given += 1;
            }
        }
    }

    /// A branch may be beside one that has already ended, while another of their fan is under way.
    fn starts_beside(&self, at: usize) -> impl Iterator<Item = usize> {
        let turn = &self.turns[at];
        let earlier = (0..at).rev().take(if turn.is_branch { BRANCHES } else { 2 });
        let is_open = earlier.clone().any(|it| self.is_beside_a_branch(turn, &self.turns[it]));
        let may_be_beside = move |&other: &usize| match turn.is_branch {
            true => is_open && self.turns[other].opens_as == turn.opens_as,
            false => self.turns[other].end > turn.start,
        };
        earlier.filter(may_be_beside).take(2)
    }

    /// Whether they are of one fan, and `other` may still be under way as `turn` starts.
    fn is_beside_a_branch(&self, turn: &Turn, other: &Turn) -> bool {
        turn.is_branch
            && turn.opens_as == other.opens_as
            && turn.start < other.end.saturating_add(self.tick)
    }

    /// Puts its links among those of its stretch.
    pub fn write(&self, links: &mut [Option<Link>]) {
        for (turn, link) in self.turns.iter().zip(&self.links) {
            links[turn.node as usize] = link.map(|link| link.to(self.turns[link.from()].node));
        }
    }
}
