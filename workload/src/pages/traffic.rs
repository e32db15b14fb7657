//! One process's steps over a stretch of time, as the linking sees them.

use std::collections::BTreeMap;

use foldhash::HashSet;
use sqlhop_capture::record::Nanos;

use super::client::Client;
use super::node::{Link, Node};
use super::stretch::{LENGTH, Stretch};
use crate::chance::{SEVERAL, quantile};
use crate::table::Column;

/// An application that is longer than one stretch is learnt from as many nodes, in so many pieces.
const PIECES: u32 = 8;
/// Ends that are looked through for free ones.
pub(super) const REACH: usize = 64;

/// A node within its process.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// Its place in its stretch.
    pub node: u32,
    /// Indexes [`Client::lines`].
    pub line: u32,
    pub start: Nanos,
    pub end: Nanos,
    pub patience: Nanos,
    /// See [`Node::opens_as`] and [`Node::ends_as`].
    pub opens_as: u32,
    pub ends_as: u32,
    /// The turn before it on its connection.
    pub own: Option<u32>,
    /// Its place in [`Traffic::by_end`].
    rank: u32,
    /// How many turns have ended as it starts. A trace's clock may put an end a tick after the
    /// start that waited for it.
    ended: u32,
    /// It goes on with a transaction that has written, so it opens no page.
    pub bound: bool,
    /// Its connection has most likely not changed hands since `own`.
    pub held: bool,
    /// A clock starts it, so it waits for no other.
    by_the_clock: bool,
    /// It is sent beside others of [`Manners::abreast`], even where a trace has it after them.
    abreast: bool,
}

/// How some statements are sent, by [`Turn::opens_as`].
#[derive(Default)]
pub(super) struct Manners {
    pub punctual: Punctual,
    pub abreast: HashSet<u32>,
}

/// The statements that a clock starts.
#[derive(Default)]
pub(super) struct Punctual {
    pub statements: HashSet<u32>,
    /// The events after which one of them comes inside a page, and waits for no clock.
    pub except_after: HashSet<(u64, u32)>,
}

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
    /// The turns in order of end.
    pub by_end: Vec<u32>,
    blur: Nanos,
    pub tick: Nanos,
}

/// What an application's habits are learnt from.
pub(super) struct Sample {
    pub stretches: Vec<Traffic>,
    pub is_whole: bool,
    /// How long it would last at the rate that its steps meet with, on average. That is not its
    /// overall rate, since most of them come when it is busy.
    pub span: f64,
    pub blur: Nanos,
}

/// How long a process's connections lie idle before a pool's reset: the ninth decile, or 0 if it
/// sends none. The lack of a ping tells nothing, for some pools ping only after a long idle time.
fn idle_before_resets(nodes: &Stretch<'_>, members: &[u32]) -> f64 {
    let resets = members.iter().map(|&at| &nodes.list[at as usize]).filter(|node| node.resets);
    let pause = |node: &Node| Some(nodes.client.pause(nodes.list[node.own()?].end, node.start));
    let mut pauses: Vec<f64> = resets.filter_map(pause).collect();
    if pauses.len() < SEVERAL { 0.0 } else { quantile(&mut pauses, 0.9) }
}

/// See [`Turn::held`]. `idle` is [`idle_before_resets`].
fn is_held(nodes: &Stretch<'_>, node: &Node, idle: f64) -> bool {
    let Some(before) = node.own().map(|own| &nodes.list[own]) else { return false };
    let pause = nodes.client.pause(before.end, node.start);
    let is_in_checkout = !node.checks_out && pause < idle;
    // A page that waited for a login goes straight on. A pool's spare connection lies idle.
    let was_awaited = before.is_login() && pause < (before.end - before.start) as f64;
    node.tidies || was_awaited || is_in_checkout
}

impl Sample {
    pub fn of(client: &Client, nodes: &Column<Node>) -> Self {
        let is_whole = nodes.len() <= LENGTH;
        let pieces = if is_whole { 1 } else { PIECES };
        let length = nodes.len().min(LENGTH) / pieces;
        let (mut stretches, mut rate) = (Vec::new(), 0.0);
        for start in (0..pieces).map(|piece| nodes.len() / pieces * piece) {
            let piece = Stretch::of(client, nodes, start..start + length);
            rate += piece.rate() / f64::from(pieces);
            stretches.extend(Traffic::by_process(&piece));
        }
        let span = f64::from((length * pieces).max(1)) / rate;
        Self { stretches, is_whole, span, blur: client.blur() }
    }

    pub fn len(&self) -> usize {
        self.stretches.iter().map(|traffic| traffic.turns.len()).sum()
    }
}

impl Traffic {
    /// A stretch's nodes, a process at a time.
    pub fn by_process(nodes: &Stretch<'_>) -> impl Iterator<Item = Self> {
        let mut processes: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        for (node, at) in nodes.list.iter().zip(0..) {
            processes.entry(nodes.client.line(node).process).or_default().push(at);
        }
        let rate = nodes.rate();
        // By node, its place within its process.
        let mut places = vec![0; nodes.list.len()];
        for (&at, place) in processes.values().flat_map(|members| members.iter().zip(0..)) {
            places[at as usize] = place;
        }
        processes.into_values().map(move |members| Self::new(nodes, &members, &places, rate))
    }

    /// `members` rise, and there is at least one.
    fn new(nodes: &Stretch<'_>, members: &[u32], places: &[usize], rate: f64) -> Self {
        let tick = nodes.client.tick;
        let share = members.len() as f64 / f64::from(members[members.len() - 1] - members[0] + 1);
        let idle = idle_before_resets(nodes, members);
        let mut turns: Vec<Turn> = Vec::with_capacity(members.len());
        for &at in members {
            let node = &nodes.list[at as usize];
            let own = node.own().map(|own| places[own]);
            turns.push(Turn {
                node: at,
                start: node.start,
                end: node.end,
                patience: node.patience(),
                line: node.line,
                opens_as: node.opens_as(),
                ends_as: node.ends_as(),
                own: own.map(|own| own as u32),
                rank: 0,
                ended: 0,
                by_the_clock: false,
                abreast: false,
                bound: own.is_some() && node.is_bound,
                held: own.is_some() && is_held(nodes, node, idle),
            });
        }
        let mut by_end: Vec<u32> = (0..turns.len() as u32).collect();
        by_end.sort_by_key(|&at| turns[at as usize].end);
        let mut ended = 0;
        for at in 0..turns.len() {
            let latest = turns[at].start.saturating_add(tick);
            ended +=
                by_end[ended..].iter().take_while(|&&it| turns[it as usize].end <= latest).count();
            turns[at].ended = ended as u32;
            turns[by_end[at] as usize].rank = at as u32;
        }
        let lines =
            members.iter().map(|&at| nodes.list[at as usize].line).collect::<HashSet<_>>().len();
        // A trace's clock is too coarse to show that brief steps overlap.
        let is_serial =
            (tick == 0 || lines == 1) && turns.windows(2).all(|pair| pair[0].end <= pair[1].start);
        Self {
            turns,
            links: Vec::new(),
            share,
            lines,
            rate,
            is_serial,
            by_end,
            blur: nodes.client.blur(),
            tick,
        }
    }

    pub fn heed(&mut self, manners: &Manners) {
        let Punctual { statements, except_after } = &manners.punctual;
        for at in 0..self.turns.len() {
            let Turn { opens_as, own, ended, bound, held, .. } = self.turns[at];
            let last_ended = self.by_end[..ended as usize].last().copied();
            let mut events =
                own.into_iter().chain(last_ended).map(|it| self.event(Link::After(it)));
            let mut goes_on =
                || bound || held || events.any(|it| except_after.contains(&(it, opens_as)));
            self.turns[at].by_the_clock = statements.contains(&opens_as) && !goes_on();
            self.turns[at].abreast = manners.abreast.contains(&opens_as);
        }
    }

    /// Numbers the turns' ends in their order, and then their starts. Each can be waited for once.
    pub fn slot(&self, link: Link) -> usize {
        match link {
            Link::After(turn) => self.turns[turn as usize].rank as usize,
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

    pub fn is_own(&self, link: Link, at: usize) -> bool {
        self.turns[at].own.map(Link::After) == Some(link)
    }

    /// Whether the last end before the turn `at` that nothing follows is its own connection's.
    pub fn takes_last_freed(&self, at: usize, followed: &[bool]) -> bool {
        let turn = &self.turns[at];
        let earlier = self.by_end[..turn.ended as usize].iter().rev().take(REACH).copied();
        let mut free = earlier.filter(|&other| !followed[self.slot(Link::After(other))]);
        turn.own.is_none() || free.find(|&other| (other as usize) < at) == turn.own
    }

    /// What the turn `at` may have waited for: its connection's last end, the last few other ends,
    /// and the starts of the turns that it overlaps. Of the `nearest` ends all are given, and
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
        if turn.by_the_clock {
            return;
        }
        if self.is_serial {
            let before = at.checked_sub(1).filter(|&it| turn.bound || is_recent(&self.turns[it]));
            return before.map_or((), |before| each(Link::After(before as u32)));
        }
        if let Some(own) =
            turn.own.filter(|&own| turn.bound || is_recent(&self.turns[own as usize]))
        {
            each(Link::After(own));
        }
        let is_abreast = |other: &Turn| {
            turn.abreast && other.abreast && turn.start < other.end.saturating_add(self.tick)
        };
        // A trace's clock blurs a connection's steps together, but their order is known.
        let is_passed_over = |other: &Turn| match other.line == turn.line {
            true => turn.start < other.end.saturating_add(2 * self.tick),
            false => is_abreast(other),
        };
        let mut given = 0;
        let mut ends = (turn.ended as usize).saturating_sub(REACH)..turn.ended as usize;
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
        for other in (0..at).rev().take(2) {
            if self.turns[other].end > turn.start || is_abreast(&self.turns[other]) {
                each(Link::Beside(other as u32));
            }
        }
    }

    /// Puts its links among those of its stretch.
    pub fn write(&self, links: &mut [Option<Link>]) {
        for (turn, link) in self.turns.iter().zip(&self.links) {
            links[turn.node as usize] = link.map(|link| link.to(self.turns[link.from()].node));
        }
    }
}
