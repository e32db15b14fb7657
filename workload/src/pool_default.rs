//! What is taken of a pool that was never seen to be full: its framework's defaults, as far as the
//! recording does not contradict them.

use crate::framework::{Evidence as Signs, Framework};
use crate::model::PoolSize;
use crate::pages::Client;
use crate::table::Tables;

/// The size that is taken for a pool whose driver is not known: HikariCP's, node-mssql's and Knex's.
const USUAL_POOL: u32 = 10;

/// What the recording shows of one process's pool.
pub(crate) struct Seen {
    /// The most connections that were open, and that were in use.
    pub open: u32,
    pub busy: u32,
    /// How many were open and not in use, on average.
    pub idle: f64,
    /// The logins that were recorded, and whether a page had to wait for one.
    pub logins: usize,
    pub grew: bool,
}

/// The framework whose pool an application is likeliest to have. A wrong guess only moves the
/// range's high end, so it is bolder than that for advice.
pub(crate) fn framework(client: &Client, tables: &Tables) -> Framework {
    let peer = client.lines.first().map(|line| &tables.peers[line.peer as usize]);
    let mut signs = Signs::new(peer.and_then(|peer| peer.options.as_ref()));
    for &statement in &client.symbols {
        signs.note(&tables.statements[statement as usize].call);
    }
    match signs.framework(std::iter::empty()) {
        // The pools of Java, Node.js and Python are apart from their drivers, and send no reset.
        Framework::Any if client.resets > 0 => Framework::AdoNet,
        Framework::Any => signs.by_style_alone(),
        known => known,
    }
}

/// Its size, and the connections that it keeps while they are not in use, if that is fewer.
pub(crate) fn assume(framework: Framework, seen: &Seen) -> (PoolSize, Option<u32>) {
    // Java's usual pool, HikariCP, opens all its connections at the start. One that has used more
    // than it needed has shown them all. Otherwise, or without their logins, that is the high end.
    let is_java = framework.and_beneath().any(|it| it == Framework::Jdbc);
    if is_java && !seen.grew {
        let was_seen = seen.logins >= seen.open as usize && seen.open > seen.busy;
        let size = if was_seen { PoolSize::Prefilled } else { PoolSize::Unknown };
        return (size(seen.open), None);
    }
    let default = framework.default_pool();
    let size = match default.map_or(Some(USUAL_POOL), |pool| pool.size) {
        Some(size) => PoolSize::Unknown(size.max(seen.open)),
        None => PoolSize::Unlimited,
    };
    let idle = default.and_then(|pool| pool.idle).filter(|&most| seen.idle <= f64::from(most));
    (size, idle)
}
