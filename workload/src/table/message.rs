//! One direction of an exchange, and what MARS's window does to it.

use bitcode::{Decode, Encode};
use sqlhop_capture::record::{Exchange, Login};
use sqlhop_tds::smp::packets_per_round_trip;

/// A MARS session may have this many packets unacknowledged (MC-SMP 3.1.3.1).
pub const MARS_WINDOW: u64 = 4;
const HEADER: u64 = 8;

/// One direction of an exchange.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Message {
    pub bytes: u64,
    pub packets: u64,
    /// How long its sender took to produce it,
    pub spread: f64,
    /// and how much longer that may have been, where the recorded network set the pace.
    pub unsure: f64,
}

impl Message {
    pub fn append(&mut self, other: Self) {
        let size = (self.bytes / self.packets.max(1)).max(4096);
        self.bytes = self.bytes.saturating_add(other.bytes.saturating_sub(HEADER));
        self.packets = self.bytes.div_ceil(size);
        self.spread += other.spread;
    }

    pub fn repack(&mut self, size: u32) {
        let payload = self.bytes.saturating_sub(self.packets.saturating_mul(HEADER));
        self.packets = payload.div_ceil(u64::from(size).max(2 * HEADER) - HEADER).max(1);
        self.bytes = payload.saturating_add(self.packets.saturating_mul(HEADER));
    }
}

pub(super) fn packets_per_ack(login: &Login, exchange: &Exchange) -> u64 {
    let library = login.options.as_ref().map_or("", |options| &options.library);
    packets_per_round_trip(library, exchange.ack_step).into()
}

/// The round trips that a message of `packets` waits for the window to open.
pub fn mars_rounds(packets: u64, per_round: u64) -> f64 {
    packets.saturating_sub(MARS_WINDOW).div_ceil(per_round) as f64
}
