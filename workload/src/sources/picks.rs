//! Which connection a page gets from its pool, if nobody has one of their own.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use super::starts::Starts;
use super::work::Work;

/// A pool's liking for each sort of connection settles within this many turns.
const TURNS: usize = 8;

/// One choice among a pool's idle connections.
struct Pick {
    /// Its sort: 0 if it came back first, 1 if last, or else 2.
    sort: usize,
    /// How much that connection is used, and how much all the idle ones of each sort are.
    uses: f64,
    offered: [f64; 3],
}

/// By chain, the chance that arrivals would have given it the connection that it had. They go to a
/// process that has one idle. Its pool may prefer the one that came back first, or last, or some of
/// its connections to others.
pub(super) fn chances(work: &Work<'_>, starts: &Starts<'_>) -> Vec<f64> {
    let client = starts.client;
    let process = |line: u32| client.lines[line as usize].process as usize;
    let mut shares = vec![0.0; client.processes];
    let mut uses: HashMap<u32, f64> = HashMap::default();
    for line in starts.chains.iter().map(|chain| work.node(chain.first).line) {
        shares[process(line)] += 1.0;
        *uses.entry(line).or_insert(1.0) += 1.0;
    }
    // By connection, when its last step so far ends, and when the chain of that does.
    let mut lasts: HashMap<u32, [Nanos; 2]> = HashMap::default();
    let mut seen = starts.chains.first().map_or(0, |chain| chain.first);
    let mut picks = Vec::new();
    for chain in &starts.chains {
        for (at, node) in (seen..chain.first).map(|at| (at, work.node(at))) {
            lasts.insert(node.line, [node.end, work.chains.around(at).end]);
        }
        lasts.retain(|&line, _| client.lines[line as usize].open[1] > chain.start);
        seen = chain.first;
        let own = work.node(chain.first).line;
        let mut has_room = vec![false; client.processes];
        has_room[process(own)] = true;
        // The idle connections of its process, in the order that they came back.
        let mut idle = Vec::new();
        for (&line, &[came_back, freed]) in &lasts {
            if freed <= chain.start {
                has_room[process(line)] = true;
                idle.extend((process(line) == process(own)).then_some((came_back, line)));
            }
        }
        idle.sort_unstable();
        let rivals: f64 = shares.iter().zip(has_room).filter(|it| it.1).map(|it| it.0).sum();
        // A pick is left out of its own evidence.
        let uses = |line: u32| uses.get(&line).copied().unwrap_or(1.0) - f64::from(line == own);
        let sort =
            |place: usize| if place == 0 { 0 } else { 1 + usize::from(place + 1 < idle.len()) };
        let mut offered = [0.0; 3];
        for (place, &(_, line)) in idle.iter().enumerate() {
            offered[sort(place)] += uses(line);
        }
        let place = idle.iter().position(|it| it.1 == own).filter(|_| idle.len() > 1);
        let pick = place.map(|place| Pick { sort: sort(place), uses: uses(own), offered });
        picks.push((shares[process(own)] / rivals, pick));
    }
    let liking = liking(picks.iter().filter_map(|pick| pick.1.as_ref()));
    let chance =
        |pick: Pick| liking[pick.sort] * pick.uses / pick.appeal(liking).iter().sum::<f64>();
    picks.into_iter().map(|(process, pick)| process * pick.map_or(1.0, chance)).collect()
}

/// By sort, the weight that has it picked as often as it was.
fn liking<'a>(picks: impl Iterator<Item = &'a Pick> + Clone) -> [f64; 3] {
    let mut liking = [1.0; 3];
    for _ in 0..TURNS {
        let (mut picked, mut expected) = ([1.0; 3], [1.0; 3]);
        for pick in picks.clone() {
            picked[pick.sort] += 1.0;
            let appeal = pick.appeal(liking);
            for (expected, own) in expected.iter_mut().zip(appeal) {
                *expected += own / appeal.iter().sum::<f64>();
            }
        }
        liking = std::array::from_fn(|sort| liking[sort] * picked[sort] / expected[sort]);
    }
    liking
}

impl Pick {
    fn appeal(&self, liking: [f64; 3]) -> [f64; 3] {
        std::array::from_fn(|sort| liking[sort] * self.offered[sort])
    }
}
