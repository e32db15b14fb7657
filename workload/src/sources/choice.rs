//! Scores the candidates, and keeps the best and those that it does not beat convincingly.

use super::arrivals::{self, by_the_clock};
use super::queue::Shares;
use super::starts::{REACTION, Starts};
use super::work::{Chains, Work};
use super::{Candidate, Wiring, own_lines, paging, rounds, schedule, shared_lines, timers};
use crate::alongside::alongside;
use crate::chance::{CONVINCING, DOUBTFUL, SEVERAL};
use crate::executor::{Lead, Wait};
use crate::model::{Finding, Source};
use crate::options::Hint;
use crate::pages::Groups;
use crate::patterns::IDLE;
use crate::table::{Column, Tables};

/// In nats a page. A page that the linking has cut in two looks like a worker that goes on, so
/// workers must beat a site by this much. But cut pages come in bunches, and never evenly.
const MISCUT: f64 = 0.1;
/// The candidates that are kept.
const KEPT: usize = 3;

/// What opens an application's pages.
#[derive(Clone)]
pub(crate) struct Sources {
    /// The likeliest first. There is at least one.
    pub wirings: Vec<Wiring>,
    pub findings: Vec<Finding>,
    /// How much of a start's time the likeliest leaves to chance, where random arrivals leave 1.
    pub randomness: f64,
    /// If the likeliest is a schedule, the time in which another page is due.
    pub due_within: Option<f64>,
    /// Its chains, or their rounds if the chains do not end.
    pub pages: Groups,
    /// By page: whether it is a timer's, and whether it counts as the application's work.
    pub polls: Column<bool>,
    pub counted: Column<bool>,
}

/// `work` has all of an application's chains.
pub(crate) fn choose(work: Work<'_>, tables: &Tables, hint: Hint) -> Sources {
    let may_arrive = matches!(hint, Hint::None | Hint::Threads(_) | Hint::Arrivals(_));
    let scheduled = may_arrive.then(|| schedule::hidden_by_a_tick(&work)).flatten();
    let (mut work, hint) = match &scheduled {
        Some(rounds) => (Work { chains: rounds, ..work }, Hint::Arrivals(None)),
        None => (work, hint),
    };
    let find_steady = {
        let (nodes, chains) = (work.nodes.clone(), work.chains.clone());
        move || timers::steady(&nodes, &chains, tables)
    };
    let (steady, (mut starts, mut has_pages)) = alongside(find_steady, || survey(&work));
    let timers = timers::take_out(steady, &mut work, &starts.chains);
    if timers.finding.is_some() {
        (starts, has_pages) = survey(&work);
    }
    let ranked = rank(candidates(&work, &starts, has_pages, hint), &starts, has_pages, hint);
    let best = &ranked[0];
    let is_site = best.source.serves_pages();
    let find_pages = {
        let (nodes, chains, polls) = (work.nodes.clone(), work.chains.clone(), work.polls.clone());
        let origin = work.origin;
        move || pages(&Work { nodes: &nodes, chains: &chains, polls, origin }, has_pages)
    };
    let ((pages, [polls, counted]), mut wirings) = alongside(find_pages, || wire(&work, &ranked));
    let mut evidence = best.evidence.as_str();
    if !is_site {
        let at_once =
            if has_pages { starts.most_at_once() as u32 } else { work.real().most_at_once() };
        evidence = add_queue(&work, &pages, best, hint, at_once, &mut wirings);
    } else if !has_pages {
        // The user says that work arrives, though it came too fast to leave a gap.
        wirings[0].waits = by_the_clock(&work.in_rounds(&pages), Source::Arrivals).waits;
        wirings[0].source = Source::Arrivals;
    }
    // Another source widens the range more than another wiring of the same one.
    let mut sources = Vec::new();
    wirings.sort_by_cached_key(|wiring| {
        sources.push(wiring.source);
        sources.iter().filter(|&&source| source == wiring.source).count()
    });
    wirings.truncate(KEPT);

    let mut finding = Finding::new(wirings[0].source, evidence.into());
    finding.runner_up = wirings.iter().map(|it| it.source).find(|&it| it != finding.source);
    let polled = timers.finding.as_ref().map_or(0, |it| it.steps);
    finding.steps = u64::from(work.nodes.list.len()) - polled;
    for wiring in &mut wirings {
        // If a site is a job after all, the pause before a page is still no part of that page.
        if is_site && !wiring.source.serves_pages() {
            for (node, wait) in wiring.waits.clone().present().filter(|it| it.1.lead == Lead::Work)
            {
                wiring.start(node, Wait { lead: Lead::Idle, ..wait });
            }
        }
        for (node, wait) in timers.waits.present() {
            wiring.start(node, wait);
        }
    }
    let findings = [finding].into_iter().chain(timers.finding).collect();
    let randomness = (-best.score / starts.gaps.len().max(1) as f64).exp().min(1.0);
    let due_within = (best.source == Source::Schedule).then(|| best.rest.max(1.0 / starts.rate));
    Sources { wirings, findings, randomness, due_within, pages, polls, counted }
}

/// A sample of its chains, and whether they can be pages.
fn survey<'a>(work: &Work<'a>) -> (Starts<'a>, bool) {
    let starts = Starts::of(work.nodes, work.real());
    let has_pages = paging::has_pages(work, &starts);
    (starts, has_pages)
}

/// [`Sources::pages`], with their `polls` and `counted`.
fn pages(work: &Work<'_>, has_pages: bool) -> (Groups, [Column<bool>; 2]) {
    let rounds = (!has_pages).then(|| Groups::rounds(work.nodes));
    let (mut polls, mut counted) = (work.nodes.column(), work.nodes.column());
    for (_, page) in rounds.as_ref().unwrap_or(work.chains).list.iter() {
        let chain = work.chain_of(page.first);
        polls.push(chain.is_none());
        counted.push(chain.is_some_and(|chain| work.is_real(&work.chain(chain))));
    }
    (rounds.unwrap_or_else(|| work.chains.clone()), [polls, counted])
}

/// Leaves out any that comes to the same as a likelier one.
fn wire(work: &Work<'_>, ranked: &[Candidate]) -> Vec<Wiring> {
    let mut wirings: Vec<Wiring> = Vec::new();
    for candidate in ranked {
        let wiring = (candidate.wire)(work, candidate.source);
        if wirings.iter().all(|known| !known.waits.present().eq(wiring.waits.present())) {
            wirings.push(wiring);
        }
    }
    wirings
}

/// Those that `hint` allows, in the order that breaks a tie. There is at least one.
fn candidates(work: &Work<'_>, starts: &Starts<'_>, has_pages: bool, hint: Hint) -> Vec<Candidate> {
    let mut all = vec![arrivals::fit(starts)];
    if starts.chains.len() >= SEVERAL {
        all.push(schedule::fit(starts));
    }
    let own = own_lines::fit(work, starts);
    match hint {
        Hint::Arrivals(_) => return all,
        Hint::PerConnection => {
            return vec![Candidate { wire: own_lines::wire_per_connection, ..own }];
        }
        Hint::None | Hint::Threads(_) if has_pages => {}
        _ => all.clear(),
    }
    let given = given_count(work, hint);
    if given.is_none_or(|count| !has_pages || own_lines::count(work, work.real()) == count) {
        all.push(own);
    }
    match given {
        Some(count) => all.push(shared_lines::of(starts, count as usize)),
        None => all.extend(shared_lines::fit(starts)),
    }
    all.extend(rounds::fit(work, starts).filter(|_| !matches!(hint, Hint::Users(_))));
    // A tick hides the small delays that tell workers from a schedule, until they add up.
    let ticks = if starts.most_at_once() == 1 { SEVERAL } else { 1 };
    if !starts.are_apart_by(ticks) && !schedule::does_not_drift(starts) {
        all.retain(|it| it.source != Source::Schedule);
    }
    all
}

fn given_count(work: &Work<'_>, hint: Hint) -> Option<u32> {
    match hint {
        Hint::Threads(count) => Some(count.saturating_mul(work.nodes.client.hosts())),
        Hint::Users(count) | Hint::Workers(count) => Some(count),
        Hint::None | Hint::Arrivals(_) | Hint::PerConnection => None,
    }
}

/// Tells users from workers, adds what is believed beforehand, and keeps the best and those near it.
fn rank(
    mut all: Vec<Candidate>,
    starts: &Starts<'_>,
    has_pages: bool,
    hint: Hint,
) -> Vec<Candidate> {
    for candidate in all.iter_mut().filter(|it| has_pages && !it.source.is_open()) {
        let count = candidate.source.count();
        let are_people = match hint {
            Hint::Users(_) => true,
            Hint::Workers(_) => false,
            // One who is alone, and never idle, is a slow job.
            _ => candidate.rest >= if count == 1 { IDLE as f64 } else { REACTION },
        };
        if are_people {
            candidate.source = Source::Users(count);
        }
        let miscut = MISCUT * starts.chains.len() as f64;
        candidate.score += match (are_people, count) {
            // Many users start their pages just as arrivals do, so a few must be shown to be few.
            (true, _) if hint == Hint::None => -DOUBTFUL,
            (true, _) => 0.0,
            // One thread that rests steadily keeps time too, and is commoner than a schedule.
            (false, 1) if candidate.score > starts.gaps.len() as f64 => miscut,
            (false, _) if starts.evenness(count as usize) >= DOUBTFUL => -miscut.min(DOUBTFUL),
            (false, _) => -miscut,
        };
    }
    let top = all.iter().max_by(|a, b| a.score.total_cmp(&b.score));
    let Some(&Candidate { source: chosen, score: best, .. }) = top else { return all };
    all.retain(|it| it.score.total_cmp(&(best - CONVINCING)).is_ge() || it.score.is_nan());
    // Two wirings of one source differ in a few chains, which their scores say little of.
    let score = |it: &Candidate| if it.source == chosen { best } else { it.score };
    all.sort_by_key(|candidate| std::cmp::Reverse((score(candidate) * 1e3) as i64));
    all
}

/// Offers the `best` workers one queue too, in place of shares of their own. `at_once` were seen at
/// work. Returns the evidence for whichever is then first.
fn add_queue<'a>(
    work: &Work<'_>,
    rounds: &Groups,
    best: &'a Candidate,
    hint: Hint,
    at_once: u32,
    wirings: &mut Vec<Wiring>,
) -> &'a str {
    let shares = Shares::new(work, &wirings[0], rounds);
    let given = given_count(work, hint);
    if let Some(count) = given.filter(|&count| count < at_once) {
        *wirings = vec![shares.queued(Some(count))];
        return "fewer were given than the recording shows at work";
    }
    let (score, evidence) = match best.source {
        _ if shares.fans_out() => return &best.evidence,
        Source::Queue(_) => (Some(CONVINCING), best.evidence.as_str()),
        Source::Workers(_) if hint != Hint::PerConnection => {
            (shares.score(), "they ran out of work together, with unequal amounts done")
        }
        _ => return &best.evidence,
    };
    let Some(score) = score.filter(|&score| score > -CONVINCING) else { return &best.evidence };
    let queue = shares.queued(None);
    wirings.insert(usize::from(score <= 0.0), queue);
    if score > 0.0 { evidence } else { &best.evidence }
}
