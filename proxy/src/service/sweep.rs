//! Steps the link through several round-trip times, so that one recording measures them all.

use sqlhop_capture::record::LinkSettings;

use super::handle::Handle;
use crate::config::Sweep;

/// Goes on from the first RTT, round and round. The link's other figures stay as they are.
pub(super) async fn run(proxy: Handle, sweep: Sweep) {
    for &rtt in sweep.rtts.iter().cycle().skip(1) {
        tokio::time::sleep(sweep.every).await;
        proxy.relink(true, |link| LinkSettings { rtt, ..link });
    }
}
