//! What follows what in an application, how soon, and whether on the same connection.

use foldhash::HashMap;

use super::node::Link;
use super::pauses::{Pause, Pauses};
use super::sample::Sample;
use super::traffic::Traffic;

/// A pause counts for a pair only where it is this many times as common as chance makes it.
const BEYOND_CHANCE: f64 = 2.0;
/// The odds that a step inside a written transaction opens a page after all.
const BOUND_OPENS: f64 = 1e-9;

/// Counts over the links of a sample.
pub(super) struct Habits {
    pairs: HashMap<(u64, u32), Pair>,
    /// By event: how often nothing waits for it, in all and where its own step is inside a page. A
    /// look-up that is a page by itself ends that page, and the same look-up in a loop does not.
    events: HashMap<u64, [f64; 2]>,
    /// By statement: how often it runs, and how often it opens a page.
    statements: HashMap<u32, [f64; 2]>,
    /// All links after an end.
    all: Pair,
    /// One over their number. Weighing a link is the hottest loop, and divisions are slow.
    per_link: f64,
    /// The share of pages that open on the connection that fell free last.
    reusing: f64,
    /// The share of ends that nothing waits for.
    ending: f64,
    steps: f64,
    /// The steps of the sample in a nanosecond.
    rate: f64,
    /// See [`Sample::clumping`].
    clumping: f64,
}

/// The links from one event to one statement.
#[derive(Default)]
struct Pair {
    count: f64,
    stays: f64,
    /// Boxed, so that the table of pairs stays in a core's cache.
    pauses: Box<Pauses>,
}

/// Weighs the links that one turn may have.
pub(super) struct Scales<'a> {
    habits: &'a Habits,
    traffic: &'a Traffic,
    at: usize,
    /// Its statement's share of all steps, and how often that opens a page for each step.
    frequency: f64,
    opening: f64,
}

impl Pair {
    fn add(&mut self, pause: Pause, stays: bool) {
        self.count += 1.0;
        self.stays += f64::from(stays);
        self.pauses.add(pause);
    }
}

impl Habits {
    pub fn learn(sample: &Sample) -> Self {
        let mut events: HashMap<u64, [f64; 2]> = HashMap::default();
        let mut statements: HashMap<u32, [f64; 2]> = HashMap::default();
        let mut pairs: HashMap<(u64, u32), Pair> = HashMap::default();
        let mut all = Pair::default();
        let (mut openers, mut reuses) = (0.0, 0.0);
        for traffic in &sample.stretches {
            let followed = traffic.followed();
            for (at, (turn, link)) in traffic.turns.iter().zip(&traffic.links).enumerate() {
                let own = [Link::After(at as u32), Link::Beside(at as u32)];
                for event in own.into_iter().filter(|&event| !followed[traffic.slot(event)]) {
                    let [always, inside] = events.entry(traffic.event(event)).or_default();
                    *always += 1.0;
                    *inside += f64::from(link.is_some());
                }
                let [runs, opens] = statements.entry(turn.opens_as).or_default();
                *runs += 1.0;
                let Some(link) = *link else {
                    *opens += 1.0;
                    openers += 1.0;
                    reuses += f64::from(traffic.takes_last_freed(at, &followed));
                    continue;
                };
                let (pause, stays) =
                    (Pause::new(traffic.pause(link, at)), traffic.is_own(link, at));
                pairs.entry((traffic.event(link), turn.opens_as)).or_default().add(pause, stays);
                if let Link::After(_) = link {
                    all.add(pause, stays);
                }
            }
        }
        let steps = sample.len().max(1) as f64;
        let ending = (steps - all.count + 1.0) / (steps + 1.0);
        // With no links to go by, a step follows at once, and as likely on any connection.
        for stays in [false, true] {
            all.add(Pause::new(sample.blur), stays);
        }
        Self {
            pairs,
            events,
            statements,
            per_link: 1.0 / all.count,
            all,
            reusing: (reuses + 1.0) / (openers + 1.0),
            ending,
            steps,
            rate: steps / sample.span,
            clumping: sample.clumping,
        }
    }

    /// A turn of the sample is left out of its own evidence, or every link would confirm itself.
    pub fn scales<'a>(&'a self, traffic: &'a Traffic, at: usize) -> Scales<'a> {
        let turn = &traffic.turns[at];
        let [runs, opens] = self.statements.get(&turn.opens_as).copied().unwrap_or([1.0, 0.0]);
        let frequency = runs / self.steps;
        let opens = opens - f64::from(traffic.links.get(at) == Some(&None)) + frequency;
        let opens = opens * if turn.bound { BOUND_OPENS } else { 1.0 };
        let opening = opens * self.clumping * traffic.share / self.steps;
        Scales { habits: self, traffic, at, frequency, opening }
    }
}

impl Scales<'_> {
    /// How much likelier its turn is to have waited for `link` than to open a page, with that event
    /// ending one. `followed` says whether the sample has a step wait for that event, and
    /// `is_inside` whether that event's own step follows another.
    pub fn odds(&self, link: Link, followed: Option<bool>, is_inside: bool) -> f64 {
        let Self { habits, traffic, at, frequency, opening } = *self;
        let event = traffic.event(link);
        let same = traffic.is_own(link, at);
        let is_its_own = f64::from(traffic.links.get(at) == Some(&Some(link)));
        let pair = habits.pairs.get(&(event, traffic.turns[at].opens_as));
        let seen = pair.map_or(0.0, |pair| pair.count - is_its_own);
        let is_fan_out = matches!(link, Link::Beside(_));
        if is_fan_out && seen == 0.0 {
            return 0.0;
        }
        let opening = opening * if same { habits.reusing } else { 1.0 };

        let ends = habits.events.get(&event);
        let ends = ends.map_or(0.0, |ends| ends[usize::from(is_inside && !is_fan_out)]);
        let ends = (ends - f64::from(followed == Some(false))).max(0.0);
        let pause = Pause::new(traffic.pause(link, at));
        let as_long = pair.map_or(0.0, |pair| pair.pauses.density(pause, is_its_own));
        // Pages that chance brings just after an end would be linked, and so vouch for each other.
        let beyond_chance = (as_long - BEYOND_CHANCE * ends * opening * habits.rate).max(0.0);
        // Any pair may also be as all are.
        let usual = habits.all.pauses.density(pause, 0.0) * habits.per_link;
        let per_case = 1.0 / (seen + 1.0);
        let unseen = usual * (seen + frequency / 2.0) * per_case;

        let stays = pair.map_or(0.0, |pair| pair.stays) - is_its_own * f64::from(same);
        let staying = (stays + habits.all.stays * habits.per_link) * per_case;
        let connection = match same {
            _ if is_fan_out => 1.0,
            true => staying,
            false => 1.0 - staying,
        };
        // A new page takes its connection from the pool too, so which it got tells nothing. But with no
        // habit to go by, a step may have come from any connection. So may a branch, which starts among
        // its fan's ends whatever it waited for.
        let among = if same || is_fan_out { 1.0 } else { (traffic.lines.max(2) - 1) as f64 };
        let timing = match traffic.turns[at].is_branch {
            true => (beyond_chance + unseen) / among,
            false => beyond_chance + unseen / among,
        };
        let otherwise = (ends + habits.ending / 2.0) * opening * traffic.rate;
        timing * connection / otherwise
    }
}
