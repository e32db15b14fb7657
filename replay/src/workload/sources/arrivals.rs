//! What starts a client's visits: the outside world, or the end of an earlier visit?
//!
//! Workers start a fixed time after some visit ends, or never overlap as much as chance would have
//! them. Arrivals do neither.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Nanos;

use super::cadence::{self, Waves};
use super::casting::{Casting, Role, ms};
use super::visits::{Visit, Visits};
use super::{pace, rounds};
use crate::workload::model::{Reading, Source};
use crate::workload::stats::{Spread, chance_of_at_least, keeps_round_period, levels, share_of};
use crate::workload::thresholds::*;
use crate::workload::traffic::Traffic;

/// What is known beforehand.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::workload) enum Prior {
    Nothing,
    /// They were arrivals in the window before.
    WereArrivals,
    AreArrivals,
}

/// Returns whether it has decided. Visits up to the node `set_up` only fill a pool.
pub(super) fn cast(
    traffic: &Traffic,
    cut: &Visits,
    set_up: Option<u32>,
    prior: Prior,
    casting: &mut Casting,
) -> bool {
    let traffic_from = |visit: &&Visit| {
        set_up.is_some_and(|last| visit.first <= last)
            || visit.rest.is_none() && visit.requests == 0
    };
    let mut visits: Vec<Visit> = cut.all.iter().skip_while(traffic_from).copied().collect();
    if prior != Prior::AreArrivals {
        set_aside_jobs(&mut visits);
    }
    let plateau = cadence::plateau(traffic, &visits);
    // While a pool is full, the ends of visits start the next ones whatever drives them.
    let free = plateau.map_or(visits.len(), |plateau| plateau.full_from);
    let sample = if free >= SEVERAL { &visits[..free] } else { &visits[..] };
    let found = Measured::of(traffic, sample);
    let rests_long = !found.connecting && found.rests.median >= THINK as f64;
    if sample.len() >= SOME
        && found.requests >= PAGE
        && found.rests_much
        && (found.connecting || rests_long)
    {
        (casting.thinking, casting.users) = (Some(cut.least_rest.max(THINK / 2)), rests_long);
    }
    let backlog = prior == Prior::WereArrivals && free < visits.len();
    let cause = match prior == Prior::AreArrivals || backlog {
        true => Cause::Arrivals,
        false => cause(traffic, cut, sample, &found, casting),
    };
    match cause {
        Cause::Arrivals => {
            cut.cast(&visits, Role::Arrives, casting);
            (casting.source, casting.pooled) = (Some(Source::Arrivals), !found.connecting);
            casting.plateau = plateau.map(|plateau| (plateau.queued, plateau.size));
        }
        Cause::Resting(workers) => {
            cut.cast(&visits, Role::Takes(Some(workers)), casting);
            let thinks = casting.users;
            casting.source =
                Some(if thinks { Source::Users(workers) } else { Source::Queue(workers) });
            casting.pooled = !found.connecting;
        }
        Cause::Users => {
            (casting.source, casting.users) = (Some(Source::Users(found.lines)), true);
            casting.thinking = Some(cut.least_rest.max(THINK / 2));
        }
        Cause::Workers => {}
    }
    let decided = matches!(cause, Cause::Arrivals | Cause::Resting(_));
    let (moving, fanning) = (share_of(&visits, |v| v.moves), share_of(&visits, |v| v.fans_out));
    if decided && moving >= FEW {
        casting
            .because(|| format!("{:.0}% of the bursts move between connections", moving * 100.0));
    }
    if decided && fanning >= FEW {
        casting
            .because(|| format!("{:.0}% of the bursts run requests side by side", fanning * 100.0));
    }
    decided
}

#[derive(Clone, Copy)]
enum Cause {
    Arrivals,
    /// This many workers or users, on any connection.
    Resting(u32),
    /// Each on a connection of their own.
    Users,
    /// It is left to the tests on single steps.
    Workers,
}

struct Measured {
    /// Most visits open a connection of their own.
    connecting: bool,
    /// Connections are idle for longer than they are in use.
    rests_much: bool,
    /// Connections are handed out in a pool's order, or are reset or tested when they are.
    in_order: bool,
    resets: bool,
    lines: u32,
    /// The medians of a visit.
    requests: f64,
    length: f64,
    rests: Spread,
    /// The share of its time in which a connection is in use.
    duty: f64,
}

impl Measured {
    fn of(traffic: &Traffic, visits: &[Visit]) -> Self {
        let rests = || visits.iter().filter_map(|visit| visit.rest);
        let lengths = || visits.iter().map(|visit| visit.end - visit.start);
        let busy: f64 = lengths().map(|length| length as f64).sum();
        let firsts = || visits.iter().map(|visit| traffic.node(visit.first));
        let connecting = share_of(firsts(), |first| first.connect && first.duration() > 0) >= 0.5;
        // A connection that is used once, beside others that are used again, is no user's.
        let used = visits.iter().filter(|visit| connecting || visit.rest.is_some());
        let lines = used.map(|visit| visit.line).collect::<HashSet<_>>().len().max(1) as u32;
        let end = visits.iter().map(|visit| visit.end).max().unwrap_or(0);
        let span = end - visits.first().map_or(0, |visit| visit.start);
        Self {
            connecting,
            rests_much: connecting || rests().map(|rest| rest as f64).sum::<f64>() >= busy,
            in_order: lines > 1 && cadence::keeps_pool_order(visits),
            resets: share_of(firsts(), |first| first.reset || first.ping) >= 0.5,
            lines,
            requests: Spread::of(visits.iter().map(|visit| f64::from(visit.requests))).median,
            length: Spread::of_times(lengths()).median,
            rests: Spread::of_times(rests()),
            duty: busy / span.max(1) as f64 / f64::from(lines),
        }
    }
}

fn cause(
    traffic: &Traffic,
    cut: &Visits,
    visits: &[Visit],
    found: &Measured,
    casting: &mut Casting,
) -> Cause {
    let (count, lines) = (visits.len(), found.lines);
    let roams = share_of(visits, |visit| visit.moves || visit.fans_out) >= MOST;
    let pooled = found.in_order || found.resets || roams;
    let uneven = cut.recognised >= MOST && found.rests.scatter() >= RANDOM;
    let keeps_connections = lines > 1 && !found.connecting && !found.resets && !roams;
    if keeps_connections && rounds::cast_visits(visits, casting) {
        return Cause::Workers;
    }
    let loose = keeps_connections && pace::is_loose(traffic, visits, found.rests);
    if count < SEVERAL
        || !(found.rests_much || pooled && uneven || uneven && found.rests.median > HICCUP as f64)
    {
        if loose {
            pace::cast(traffic, visits, found.rests, casting);
        }
        return Cause::Workers;
    }
    match found.connecting.then(|| cadence::waves(visits)).flatten() {
        Some(Waves::Chained(firsts)) => {
            casting
                .because(|| format!("{} waves of connections each follow the last", firsts.len()));
            firsts.into_iter().for_each(|at| casting.part(at).role = Role::Wakes);
            return Cause::Workers;
        }
        Some(Waves::ByTheClock) if !casting.costlier(false, false) => {
            casting.because(|| "waves of connections keep a round period".into());
            return Cause::Arrivals;
        }
        _ => {}
    }

    let starts: Vec<Nanos> = visits.iter().map(|visit| visit.start).collect();
    let period = Spread::of_times(starts.windows(2).map(|pair| pair[1] - pair[0]));
    let resting = cadence::resting_workers(visits);
    let by_an_end = resting.is_some_and(|(workers, rest)| {
        rest.deviation * CLEARLY < period.deviation
            || workers == 1 && rest.median * CLEARLY * CLEARLY < found.length
    });
    if (lines > 1 || found.requests >= PAGE || pooled)
        && !by_an_end
        && keeps_round_period(&starts, found.length)
        && !casting.costlier(false, count >= MANY)
    {
        casting.because(|| format!("{count} bursts keep a period of {}", ms(period.median)));
        return Cause::Arrivals;
    }
    let own = if casting.users { Cause::Users } else { Cause::Workers };
    let paced = loose || keeps_connections && pace::is_steady(visits, found.rests);
    let on_their_own = |casting: &mut Casting| {
        if paced {
            pace::cast(traffic, visits, found.rests, casting);
        }
        casting.because(|| format!("each connection rests for about {}", ms(found.rests.median)));
        own
    };
    let regular = !found.connecting && cadence::rests_regularly(visits);
    if let Some((workers, rest)) = resting {
        // A connection's own pause may be steadier still, and then it has a thread to itself.
        let keeps = found.rests.deviation * CLEARLY < rest.deviation || workers >= lines && !roams;
        if keeps && !found.connecting {
            return on_their_own(casting);
        }
        let rest = ms(rest.median);
        casting
            .because(|| format!("each burst starts {rest} after one of the last {workers} ends"));
        return Cause::Resting(workers);
    }
    if regular && !found.in_order {
        return on_their_own(casting);
    }
    let overlap = levels(visits.iter().map(|visit| (visit.start, visit.end)));
    let most = overlap.iter().copied().max().unwrap_or(1);
    if cadence::is_triggered(visits)
        || !roams && cadence::is_capped(traffic, visits, &overlap, lines)
    {
        return Cause::Workers;
    }
    let expected = |level: u32| count as f64 * chance_of_at_least(level, lines - 1, found.duty);
    // A stray overlap or two above the usual peak must not hide a fixed number of workers.
    let capped = (most.saturating_sub(2).max(1)..=most).any(|level| {
        let above = overlap.iter().filter(|&&seen| seen > level).count() as f64;
        let least = if above > 0.0 { (1.0 + CLEARLY) * CONVINCING } else { CONVINCING };
        expected(level) >= least && above * CONVINCING < expected(level)
    });
    if capped && (found.connecting || found.in_order || most == 1) {
        visits.iter().for_each(|visit| casting.part(visit.first).sure = true);
        if most == 1 && roams {
            casting.because(|| {
                format!("{count} bursts never overlap, though chance says they should")
            });
            return Cause::Resting(1);
        }
        return Cause::Workers;
    }

    // With no overlap at all, one thread remains possible.
    let thinks = found.rests.median >= THINK as f64;
    let paced = loose
        && !casting.costlier(false, most > 1 || thinks)
        && pace::cast(traffic, visits, found.rests, casting);
    if paced && !thinks {
        casting.because(|| {
            let rest = ms(found.rests.median);
            format!("each of {lines} connections rests for about {rest}, in no pool's order")
        });
        return Cause::Workers;
    }

    // A stall on a busy machine falls anywhere, so it cuts a loop into visits of any length.
    let alike = cut.recognised >= MOST
        || share_of(visits, |visit| f64::from(visit.requests) == found.requests) >= MOST;
    let deliberate = alike || found.rests.median * CLEARLY >= THINK as f64;
    let short = |rest: Nanos| (rest as f64) < found.rests.median * SHORT_GAP;
    let random = found.rests.scatter() >= RANDOM
        && share_of(visits.iter().filter_map(|visit| visit.rest), short) >= FEW * MOST;
    let gaps = Spread::of_times(visits.windows(2).map(|v| v[1].start.saturating_sub(v[0].end)));
    // Visits that never overlap are one thread's, unless they are far apart and at random.
    let apart = if found.requests >= PAGE || roams { HICCUP } else { THINK } as f64;
    let scattered =
        expected(most) * CLEARLY < CONVINCING && gaps.median >= apart && gaps.scatter() > EVEN;
    let in_turn = found.connecting || lines > 1 && (found.in_order || !thinks);
    let serial = most == 1 && !scattered && !paced && in_turn;
    let borrowed = found.connecting || pooled && deliberate;
    // A quiet application's pool has one connection in use, and visits come as they will.
    let brief_pages = alike && found.requests >= PAGE && found.duty <= SOON && count >= MANY;
    let quiet = random && (brief_pages || found.requests > 1.0 && thinks && count * 2 >= MANY);
    // Two connections show little of chance, so there the visits must also look like pages.
    let several = lines > 2 || lines > 1 && alike && found.requests > 1.0 && count >= MANY;
    let crowd = several && random && deliberate && (thinks || found.duty <= SOON || uneven);
    let arrivals = !serial && !paced && (borrowed || quiet || crowd);
    let users = !serial && !arrivals && lines > 1 && thinks && found.requests > 1.0;

    let stalls = !deliberate && gaps.median < HICCUP as f64;
    let in_shares = !pooled && !found.connecting && cadence::shares_equally(visits);
    let slow_client = lines == 1 && found.requests <= 1.0;
    // Users who wait for their pages send fewer of them, so they queue less than arrivals do.
    let other = match arrivals {
        true => (!(borrowed && most > 1 && count >= MANY)).then_some(Reading::Low),
        false if users => Some(Reading::High),
        false => (!stalls && !slow_client && !in_shares).then_some(Reading::Low),
    };
    if casting.choose(arrivals, other) {
        casting.because(|| {
            format!("{count} bursts on {lines} connections start at no fixed time after any end, and up to {most} overlap")
        });
        return Cause::Arrivals;
    }
    if users {
        casting.because(|| {
            format!(
                "each of {lines} connections rests for about {}, and seldom much less",
                ms(found.rests.median)
            )
        });
    }
    if arrivals && keeps_connections && !found.in_order {
        pace::cast(traffic, visits, found.rests, casting);
    }
    if users || arrivals && thinks { Cause::Users } else { Cause::Workers }
}

/// A connection that is busy most of the time, in far longer visits than the rest, runs a job.
fn set_aside_jobs(visits: &mut Vec<Visit>) {
    let usual = Spread::of(visits.iter().map(|visit| f64::from(visit.requests))).median;
    let mut lines: HashMap<u32, (f64, f64)> = HashMap::default();
    for visit in visits.iter() {
        let (long, all) = lines.entry(visit.line).or_default();
        let time = (visit.end - visit.start) as f64;
        *long += if f64::from(visit.requests) > UNUSUAL * usual.max(CLEARLY) { time } else { 0.0 };
        *all += time + visit.rest.unwrap_or(0) as f64;
    }
    visits.retain(|visit| lines.get(&visit.line).is_none_or(|(long, all)| *long <= all / 2.0));
}
