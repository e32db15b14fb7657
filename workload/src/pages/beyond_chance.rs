//! The first links: statement b follows statement a if b starts just after a ends far more often
//! than their two rates would give. The same test between two starts finds a fan-out.
//!
//! It is one Poisson test, with no threshold in milliseconds. A pause of 35 ms that always comes
//! before the same statement is inside the page, and one of 2 ms before a page's first is not.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::node::Link;
use super::sample::Sample;
use super::traffic::Traffic;
use crate::chance::{beyond_chance, pace};

/// The ends that each start is compared with.
const NEAREST: usize = 2;

/// A class of possible links. Statements that are too rare to show anything by themselves are also
/// judged together, as `None`, but only on their own connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    event: Option<u64>,
    statement: Option<u32>,
    same_connection: bool,
}

/// A possible link.
#[derive(Clone, Copy)]
struct Meeting {
    pause: Nanos,
    stretch: u32,
    turn: u32,
    link: Link,
}

/// The steps that are still unexplained, and the events that are still free to be waited for.
#[derive(Default)]
struct Left {
    /// By rising pause.
    meetings: Vec<Meeting>,
    /// Each pair's places among them, rising.
    pairs: HashMap<Pair, Vec<u32>>,
    events: HashMap<Option<u64>, Events>,
    statements: HashMap<Option<u32>, f64>,
    starts: Vec<Nanos>,
}

/// The events of one kind.
#[derive(Default)]
struct Events {
    count: f64,
    /// After an end, chance can bring a step to its connection only until another step takes it.
    reused: Stops,
    /// Nor can it bring one step to two connections, so the next such end stops the clock too.
    repeated: Stops,
}

/// How soon after some events the clock stopped: rising, each with the sum of those up to it.
#[derive(Default)]
struct Stops(Vec<(f64, f64)>);

impl Meeting {
    fn of(traffic: &Traffic, stretch: u32, at: usize, link: Link) -> Self {
        Self { pause: traffic.pause(link, at), stretch, turn: at as u32, link }
    }
}

impl Stops {
    /// `after` is no less than any before it.
    fn add(&mut self, after: f64) {
        self.0.push((after, after + self.0.last().map_or(0.0, |last| last.1)));
    }

    /// The time within `pause` of the events in which the clock had stopped.
    fn within(&self, pause: f64) -> f64 {
        let count = self.0.partition_point(|stop| stop.0 < pause);
        self.0[..count].last().map_or(0.0, |last| count as f64 * pause - last.1)
    }
}

/// Links what is beyond chance, and then again what is left: with the quick links out of the way,
/// the slow ones stand out.
pub(super) fn link(sample: &mut Sample) {
    let mut taken: Vec<Vec<bool>> = Vec::new();
    for traffic in &mut sample.stretches {
        traffic.links = vec![None; traffic.turns.len()];
        taken.push(vec![false; 2 * traffic.turns.len()]);
    }
    loop {
        let mut found = convincing(sample, Left::of(sample, &taken));
        found.extend(held(sample));
        let order = |it: &Meeting| {
            (it.pause, it.stretch, it.turn, it.link.node(), matches!(it.link, Link::Beside(_)))
        };
        found.sort_unstable_by(|(a_strength, a), (b_strength, b)| {
            b_strength.total_cmp(a_strength).then_with(|| order(a).cmp(&order(b)))
        });
        let mut any = false;
        for (_, Meeting { stretch, turn, link, .. }) in found {
            let traffic = &mut sample.stretches[stretch as usize];
            let taken = &mut taken[stretch as usize][traffic.slot(link)];
            let own = &mut traffic.links[turn as usize];
            if own.is_none() && !*taken {
                *own = Some(link);
                *taken = true;
                any = true;
            }
        }
        if !any {
            return;
        }
    }
}

/// The meetings that chance does not explain, each with how many times rarer chance has them.
fn convincing(sample: &Sample, left: Left) -> Vec<(f64, Meeting)> {
    let crowding = sample.crowding();
    // What is left may be crowded into part of the time, as when a pool was full for the rest.
    let span =
        (pace(&left.starts) * left.starts.len() as f64).clamp(sample.blur as f64, sample.span);
    let mut strengths: Vec<Option<f64>> = vec![None; left.meetings.len()];
    for (pair, seen) in &left.pairs {
        let pauses: Vec<Nanos> = seen.iter().map(|&at| left.meetings[at as usize].pause).collect();
        let rate = |span: f64| left.statements[&pair.statement] * crowding / span;
        let Events { count: events, reused, repeated } = &left.events[&pair.event];
        // The time that chance had to bring a step within `pause` of the events.
        let time = |stops: &Stops, pause: f64| {
            events * pause - if pair.same_connection { stops.within(pause) } else { 0.0 }
        };
        // In a clump, a step is no likelier to get the very connection that has fallen free.
        let clumped =
            if pair.same_connection { span } else { span.min(sample.span / sample.clumping) };
        let expected = |pause| rate(clumped) * time(reused, pause).min(time(repeated, pause));
        let Some(count) = beyond_chance(&pauses, expected, left.pairs.len()) else { continue };

        // Rivals are ranked on one scale, or a page that goes round its pool would be linked along each
        // connection. A pause is judged with those up to it, so that a few stalls weaken no others.
        let is_specific = pair.event.is_some() && pair.statement.is_some();
        let mut strength = 0f64;
        for (rank, &at) in seen[..count].iter().enumerate().rev() {
            if is_specific {
                let by_chance = rate(span) * time(reused, pauses[rank] as f64);
                strength = strength.max((rank + 1) as f64 / by_chance);
            }
            let known = strengths[at as usize].get_or_insert(0.0);
            *known = known.max(strength);
        }
    }
    let strong = strengths.into_iter().zip(left.meetings);
    strong.filter_map(|(strength, it)| Some((strength?, it))).collect()
}

impl Left {
    fn of(sample: &Sample, taken: &[Vec<bool>]) -> Self {
        let mut left = Self::default();
        let mut repeats = Vec::new();
        for ((traffic, taken), stretch) in sample.stretches.iter().zip(taken).zip(0..) {
            let is_free = |link| !taken[traffic.slot(link)];
            repeats.extend(left.count_events(traffic, is_free));
            for at in (0..traffic.turns.len()).filter(|&at| traffic.links[at].is_none()) {
                let turn = &traffic.turns[at];
                left.starts.push(turn.start);
                for statement in [Some(turn.opens_as), None] {
                    *left.statements.entry(statement).or_default() += 1.0;
                }
                traffic.candidates(at, NEAREST, taken, |link| {
                    if is_free(link) {
                        left.meetings.push(Meeting::of(traffic, stretch, at, link));
                    }
                });
            }
        }
        left.starts.sort_unstable();
        left.meetings.sort_unstable_by_key(|meeting| meeting.pause);
        for at in 0..left.meetings.len() {
            left.file(sample, at);
        }
        repeats.sort_unstable_by_key(|&(_, after)| after);
        for (event, after) in repeats {
            left.events.entry(Some(event)).or_default().repeated.add(after as f64);
        }
        left
    }

    /// Returns each end that another of its kind follows, and how soon.
    fn count_events(
        &mut self,
        traffic: &Traffic,
        is_free: impl Fn(Link) -> bool,
    ) -> Vec<(u64, Nanos)> {
        let mut repeats = Vec::new();
        let mut last_ends = HashMap::default();
        for &at in &traffic.by_end {
            self.events.entry(Some(traffic.event(Link::Beside(at)))).or_default().count += 1.0;
            if is_free(Link::After(at)) {
                self.events.entry(None).or_default().count += 1.0;
                let (event, end) = (traffic.event(Link::After(at)), traffic.turns[at as usize].end);
                self.events.entry(Some(event)).or_default().count += 1.0;
                repeats.extend(last_ends.insert(event, end).map(|last| (event, end - last)));
            }
        }
        repeats
    }

    /// Files one of its meetings under each pair that it is a case of.
    fn file(&mut self, sample: &Sample, place: usize) {
        let meeting = self.meetings[place];
        let (traffic, at) = (&sample.stretches[meeting.stretch as usize], meeting.turn as usize);
        let (a, b) = (Some(traffic.event(meeting.link)), Some(traffic.turns[at].opens_as));
        let same_connection = traffic.is_own(meeting.link, at);
        // One that does one thing at a time has only its idle time for its arrivals to come in.
        if same_connection && !traffic.is_serial {
            self.events.entry(a).or_default().reused.add(meeting.pause as f64);
        }
        let classes = [(a, b), (None, b), (a, None), (None, None)];
        for &(event, statement) in &classes[..if same_connection { 4 } else { 1 }] {
            self.pairs
                .entry(Pair { event, statement, same_connection })
                .or_default()
                .push(place as u32);
        }
    }
}

/// Steps whose connection has not changed hands. In a busy process their timing shows nothing, and
/// they count as much as picking one connection of all.
fn held(sample: &Sample) -> Vec<(f64, Meeting)> {
    let mut found = Vec::new();
    for (traffic, stretch) in sample.stretches.iter().zip(0..) {
        for (at, turn) in traffic.turns.iter().enumerate() {
            let Some(own) = turn.own.filter(|_| traffic.links[at].is_none()) else { continue };
            let meeting = Meeting::of(traffic, stretch, at, Link::After(own));
            if turn.bound || turn.held && meeting.pause < traffic.turns[own as usize].patience {
                found.push((traffic.lines as f64, meeting));
            }
        }
    }
    found
}
