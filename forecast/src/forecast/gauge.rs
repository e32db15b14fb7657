//! Measures what one application asks of its pools, of its locks and of the server's cores, a
//! minute at a time.

use foldhash::HashMap;
use sqlhop_capture::record::{ConnId, Nanos, Text};
use sqlhop_workload::Reading;
use sqlhop_workload::server::{Claim, Mode};

use crate::simulate::{Changes, Seen};

/// Load is judged over stretches of this length. A shorter peak only makes a queue that drains again.
pub(super) const PEAK: Nanos = 60_000_000_000;
/// No more rows than this are followed in one such stretch, to bound the memory.
const MAX_ROWS: usize = 1 << 16;
/// Of those, this many are kept once it is over: those that were held for longest.
const HOT_ROWS: usize = 16;
/// What is taken fewer times than this in a stretch has no rate.
const OFTEN: u64 = 8;

/// Something that work queues for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Place {
    /// One of the application's pools, by its number.
    Pool(u32),
    /// By its key.
    Lock(u64),
    Cores,
}

/// Time in which something was held, without waits for other things, and the round trips in it.
#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    pub time: f64,
    pub trips: f64,
}

/// What an application asked of one place in one stretch of the recording.
#[derive(Clone)]
pub(super) struct Demand {
    pub place: Place,
    pub stretch: [Nanos; 2],
    pub held: Held,
    pub count: u64,
    /// Of a lock.
    pub name: Text,
    pub application_lock: bool,
    /// The first connection to use it, and whether any other has.
    first: ConnId,
    pub shared: bool,
}

/// All that an application asked for, and what it waited in all.
#[derive(Default)]
pub(super) struct Demands {
    pub all: Vec<Demand>,
    pub pool_wait: f64,
    pub lock_wait: f64,
}

#[derive(Default)]
struct Holder {
    /// All that its connection has done since it took a lock.
    clock: Held,
    /// That of its transaction, to which a fix may move a write.
    last_statement: u64,
    /// By key, each with what the clock said when it was granted.
    locks: HashMap<u64, (Claim, Held)>,
}

/// Follows one application's steps under one scenario.
pub(super) struct Gauge<'a> {
    changes: Option<&'a Changes>,
    /// Of what is claimed.
    names: &'a [Text],
    holders: HashMap<ConnId, Holder>,
    stretch: Option<[Nanos; 2]>,
    /// In that stretch: of the cores, of each pool, and of the locks by key.
    cores: Option<Demand>,
    pools: Vec<Option<Demand>>,
    locks: HashMap<u64, Option<Demand>>,
    demands: Demands,
}

impl<'a> Gauge<'a> {
    /// For an application with so many `pools`.
    pub fn new(changes: Option<&'a Changes>, names: &'a [Text], pools: usize) -> Self {
        Self {
            changes,
            names,
            holders: HashMap::default(),
            stretch: None,
            cores: None,
            pools: vec![None; pools],
            locks: HashMap::default(),
            demands: Demands::default(),
        }
    }

    /// `trips` are those that the fixes leave, `rtt` is the whole round trip of the scenario, and
    /// `work` is the step's time on a core.
    #[inline]
    pub fn add(&mut self, seen: &Seen<'_>, trips: f64, rtt: f64, work: f64) {
        let Seen { step, timings: [_, timing], .. } = *seen;
        if self.stretch.is_some_and(|[from, _]| step.start.saturating_sub(from) >= PEAK) {
            self.end_stretch();
        }
        self.stretch.get_or_insert([step.start; 2])[1] = step.start;
        self.demands.pool_wait += f64::from(timing.pool_wait);
        self.demands.lock_wait += f64::from(timing.lock_wait);
        let waits = f64::from(timing.pool_wait + timing.lock_wait);
        let own = Held { time: (timing.end - timing.start - waits).max(0.0), trips };

        let cores = self.demand(Place::Cores, step.conn());
        cores.count += 1;
        cores.held.time += work;
        if let Some(checkout) = step.place.checkout {
            let pool = self.demand(Place::Pool(checkout.pool), step.conn());
            pool.count += u64::from(checkout.takes);
            pool.held.time += own.time + if checkout.takes { 0.0 } else { timing.pause };
            pool.held.trips += trips;
        }
        if step.locking.is_some() || self.holders.contains_key(&step.conn()) {
            self.hold(seen, own, rtt);
        }
    }

    pub fn close(&mut self, conn: ConnId) {
        self.holders.remove(&conn);
    }

    /// After the last step.
    pub fn finish(&mut self) {
        // The short end of a long recording says too little of the load.
        let is_long = self.stretch.is_some_and(|[from, to]| to.saturating_sub(from) >= PEAK / 2);
        if is_long || self.demands.all.is_empty() {
            self.end_stretch();
        }
    }

    pub fn demands(&self) -> &Demands {
        &self.demands
    }

    /// Follows a step that takes, keeps or frees locks.
    fn hold(&mut self, seen: &Seen<'_>, own: Held, rtt: f64) {
        let Seen { step, timings: [_, timing], .. } = *seen;
        let mut holder = self.holders.remove(&step.conn()).unwrap_or_default();
        holder.clock.time += timing.pause;
        // A lock is held at the server, so for one round trip less than the client takes.
        let first = own.trips.min(1.0);
        let since =
            Held { time: holder.clock.time + rtt * first, trips: holder.clock.trips + first };
        if let Some(changes) = self.changes.filter(|_| holder.last_statement == step.number) {
            for (claim, from) in holder.locks.values_mut() {
                if claim.last_statement == step.number && changes.writes_last(claim, self.names) {
                    *from = since;
                }
            }
        }
        for claim in step.locking.iter().flat_map(|locking| locking.claims.iter()) {
            if excluded_share(claim) > 0.0 {
                holder.last_statement = claim.last_statement;
                holder.locks.entry(claim.key).or_insert_with(|| (*claim, since));
            }
        }
        holder.clock.time += own.time;
        holder.clock.trips += own.trips;
        for key in step.locking.iter().flat_map(|locking| locking.releases.iter()) {
            let Some((claim, since)) = holder.locks.remove(key) else { continue };
            if self.locks.len() < MAX_ROWS || self.locks.contains_key(key) {
                let (share, name) = (excluded_share(&claim), self.names[claim.name].clone());
                let lock = self.demand(Place::Lock(*key), step.conn());
                lock.name = name;
                lock.application_lock = claim.application_lock;
                lock.count += 1;
                lock.held.time += share * (holder.clock.time - since.time).max(0.0);
                lock.held.trips += share * (holder.clock.trips - since.trips).max(0.0);
            }
        }
        if !holder.locks.is_empty() {
            self.holders.insert(step.conn(), holder);
        }
    }

    #[inline]
    fn demand(&mut self, place: Place, conn: ConnId) -> &mut Demand {
        let demand = match place {
            Place::Cores => &mut self.cores,
            Place::Pool(pool) => &mut self.pools[pool as usize],
            Place::Lock(key) => self.locks.entry(key).or_default(),
        };
        let demand = demand.get_or_insert_with(|| Demand {
            place,
            stretch: [0; 2],
            held: Held::default(),
            count: 0,
            name: Text::default(),
            application_lock: false,
            first: conn,
            shared: false,
        });
        demand.shared |= demand.first != conn;
        demand
    }

    fn end_stretch(&mut self) {
        let Some(stretch) = self.stretch.take() else { return };
        let all = self.pools.iter_mut().chain([&mut self.cores]).map(Option::take);
        let all = all.chain(self.locks.drain().map(|(_, demand)| demand)).flatten();
        let all = all.map(|demand| Demand { stretch, ..demand });
        let mut often: Vec<Demand> =
            all.filter(|demand| demand.count >= OFTEN && demand.held.time > 0.0).collect();
        often.sort_by(|a, b| b.held.time.total_cmp(&a.held.time).then(a.place.cmp(&b.place)));
        let mut rows = 0;
        often.retain(|demand| {
            let is_row = matches!(demand.place, Place::Lock(_));
            rows += usize::from(is_row);
            !is_row || rows <= HOT_ROWS
        });
        self.demands.all.extend(often);
    }
}

/// The share of the same claims by others that cannot be granted while this one is held.
fn excluded_share(claim: &Claim) -> f64 {
    match claim.mode {
        _ if claim.reads || !claim.applies(Reading::Likely) => 0.0,
        Mode::Shared => 0.0,
        Mode::Update | Mode::Exclusive => 1.0,
        Mode::Rows(share) => share.into(),
    }
}
