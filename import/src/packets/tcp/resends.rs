//! Finds the segments that were sent again, and how long their connection stood still for them.
//!
//! A segment that was lost after it passed the point of capture is seen twice. One that was lost
//! before it is seen late. Either way it lies below bytes that were seen earlier, and has not been
//! acknowledged.

use std::num::NonZeroU32;

use sqlhop_capture::record::{Direction, Nanos};

use super::stream::Offset;

/// A copy that follows sooner than this was logged twice or overtaken, and cost nobody anything.
const SHORTEST_RESEND: Nanos = 1_000_000;

/// A segment with data, or a SYN.
#[derive(Clone, Copy)]
pub struct Sent {
    pub at: Nanos,
    pub start: Offset,
    /// Not an end, so that the six of these that each connection keeps are small.
    pub len: NonZeroU32,
    pub ttl: u8,
}

impl Sent {
    fn end(self) -> Offset {
        self.start + Offset::from(self.len.get())
    }
}

#[derive(Default)]
pub struct Resends {
    /// By [`Direction`].
    sides: [Side; 2],
    /// When new bytes last passed, or the last stall ended.
    moved_at: Nanos,
    /// Segments with new data, and those that were sent again.
    pub segments: u64,
}

#[derive(Default)]
struct Side {
    /// The segment that reached furthest.
    front: Option<Sent>,
    /// All below this was passed over at least [`SHORTEST_RESEND`] ago.
    old_to: Option<Offset>,
    /// The front that will be the next to count as old.
    ageing: Option<Sent>,
    acknowledged: Option<Offset>,
    last_resend: Option<Sent>,
}

impl Resends {
    /// The bytes that travel in `direction` have been acknowledged up to `to`.
    pub fn acknowledged(&mut self, direction: Direction, to: Offset) {
        let side = &mut self.sides[direction as usize];
        side.acknowledged = side.acknowledged.max(Some(to));
    }

    /// If the segment was sent again, returns how long the connection had stood still.
    pub fn sent(&mut self, direction: Direction, sent: Sent) -> Option<Nanos> {
        let side = &mut self.sides[direction as usize];
        side.age(sent.at);
        let is_resend = side.is_resend(sent);
        let is_new = side.front.is_none_or(|front| sent.end() > front.end());
        if is_new {
            side.front = Some(sent);
        }
        if is_resend {
            side.last_resend = Some(sent);
        } else if !is_new {
            return None;
        }
        self.segments += 1;
        let still = sent.at.saturating_sub(std::mem::replace(&mut self.moved_at, sent.at));
        is_resend.then_some(still)
    }

    /// How long the connection has stood still at `at`, if the client's last bytes have never been
    /// acknowledged. A server that had them would have said so, however long it then worked.
    pub fn undelivered_at(&self, at: Nanos) -> Option<Nanos> {
        let side = &self.sides[Direction::ToServer as usize];
        let is_waiting = side.acknowledged? < side.front?.end();
        is_waiting.then_some(at.saturating_sub(self.moved_at))
    }
}

impl Side {
    fn age(&mut self, now: Nanos) {
        let is_old = |sent: &Sent| now.saturating_sub(sent.at) >= SHORTEST_RESEND;
        if let Some(old) = self.front.filter(is_old).or(self.ageing.filter(is_old)) {
            self.old_to = Some(old.end());
            self.ageing = None;
        }
        self.ageing = self.ageing.or(self.front);
    }

    fn is_resend(&self, sent: Sent) -> bool {
        let is_old = self.old_to.is_some_and(|to| sent.start < to);
        let is_awaited = self.acknowledged.is_none_or(|to| sent.end() > to);
        // The same packet, logged again beyond a router.
        let is_rerouted = self.front.is_some_and(|front| front.ttl != sent.ttl);
        let is_logged_twice = self.last_resend.is_some_and(|last| {
            last.start == sent.start && sent.at.saturating_sub(last.at) < SHORTEST_RESEND
        });
        is_old && is_awaited && !is_rerouted && !is_logged_twice
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    fn send(resends: &mut Resends, at: Nanos, start: Offset) -> Option<Nanos> {
        let len = NonZeroU32::new(100).unwrap();
        resends.sent(Direction::ToClient, Sent { at, start, len, ttl: 64 })
    }

    #[test]
    fn a_copy_counts_once_and_only_while_it_is_awaited() {
        let mut resends = Resends::default();
        assert_eq!(send(&mut resends, 0, 0), None);
        assert_eq!(send(&mut resends, 10, 0), None);
        assert_eq!(send(&mut resends, 200 * MS, 0), Some(200 * MS));
        assert_eq!(send(&mut resends, 200 * MS + 10, 0), None);
        assert_eq!(send(&mut resends, 600 * MS, 0), Some(400 * MS));
        resends.acknowledged(Direction::ToClient, 100);
        assert_eq!(send(&mut resends, 900 * MS, 0), None);
        assert_eq!(resends.segments, 3);
    }

    #[test]
    fn a_hole_that_is_filled_late_is_a_loss_even_in_a_steady_stream() {
        let mut resends = Resends::default();
        for n in (0..100).filter(|n| *n != 5) {
            assert_eq!(send(&mut resends, n * MS / 10, n as Offset * 100), None);
        }
        assert_eq!(send(&mut resends, 10 * MS, 500), Some(MS / 10));
    }
}
