//! Waits for sockets or for a deadline, to within microseconds.
//!
//! A sleeping thread wakes late, by an amount that depends on the machine. So it wakes early by
//! what it has seen that amount to be, and polls without sleeping for the rest. For the same reason
//! it stays awake a moment for a peer that has been quick to answer. It stops both for a while when
//! other work wants the core: a busy core has no sleep to wake from.

use std::io;
use std::time::{Duration, Instant};

use mio::{Events, Poll, Registry, Token};

use super::system::Alarm;

const MIN_LEAD: Duration = Duration::from_micros(10);
/// How long to stay awake for a quick peer: a few times what waking up costs.
const LINGER: Duration = Duration::from_micros(100);
/// Losing the core for this long shows other work on it. A thread that yields then waits out that
/// work's turn, where one that sleeps is woken at once.
const TIME_SLICE: Duration = Duration::from_micros(700);
/// So it does not poll again for this many times what it lost.
const CROWDED_FOR: u32 = 100;
const MAX_CROWDED: Duration = Duration::from_secs(1);

/// A poll with a precise timer.
pub struct Poller {
    poll: Poll,
    alarm: Alarm,
    /// How long before a deadline to wake. It settles where one wake-up in ten is later.
    lead: Duration,
    /// Whether each of the last two events came quickly. Client and server answer in turn.
    quick: [bool; 2],
    crowded_until: Instant,
}

impl Poller {
    /// The poller's own token. Pass over an event that has it.
    pub const TOKEN: Token = Token(usize::MAX);

    /// Make it on the thread that will wait.
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let alarm = Alarm::new(poll.registry(), Self::TOKEN)?;
        Ok(Self {
            poll,
            alarm,
            lead: Alarm::MAX_LEAD / 4,
            quick: [false; 2],
            crowded_until: Instant::now(),
        })
    }

    /// Where sockets are registered.
    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Returns when a socket has an event or `deadline` has come, and not before.
    pub fn wait(&mut self, events: &mut Events, deadline: Option<Instant>) -> io::Result<()> {
        let Some(deadline) = deadline else { return self.doze(events, None) };
        let mut now = Instant::now();
        loop {
            let wake = deadline.checked_sub(self.lead).filter(|&wake| wake > now + MIN_LEAD);
            let timeout = match wake {
                Some(wake) => self.alarm.set(wake, now)?,
                None => Some(Duration::ZERO),
            };
            self.doze(events, timeout)?;
            let began = std::mem::replace(&mut now, Instant::now());
            // A late timer shows nothing: an idle virtual machine can be that slow to wake.
            if wake.is_none() {
                self.note_absence(began, now);
            }
            if events.iter().any(|event| event.token() != Self::TOKEN) {
                return Ok(());
            }
            if let Some(late) = wake.and_then(|wake| now.checked_duration_since(wake)) {
                self.adjust_lead(late, now);
            }
            if now >= deadline {
                return Ok(());
            }
        }
    }

    fn adjust_lead(&mut self, late: Duration, now: Instant) {
        let lead = if Alarm::IS_PRECISE && now < self.crowded_until {
            MIN_LEAD
        } else if late > self.lead {
            self.lead * 9 / 8
        } else {
            self.lead * 77 / 78
        };
        self.lead = lead.clamp(MIN_LEAD, Alarm::MAX_LEAD);
    }

    /// The thread meant to be running from `expected` on, and it is `now`.
    fn note_absence(&mut self, expected: Instant, now: Instant) {
        let lost = now.saturating_duration_since(expected);
        if lost >= TIME_SLICE {
            self.crowded_until =
                self.crowded_until.max(now + (lost * CROWDED_FOR).min(MAX_CROWDED));
        }
    }

    /// As [`Self::doze`], but if an event is likely soon it first polls for up to [`LINGER`].
    pub fn listen(&mut self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        let began = Instant::now();
        events.clear();
        if self.quick[0] && began >= self.crowded_until {
            self.linger(events, began)?;
        }
        if events.is_empty() {
            self.doze(events, timeout)?;
        }
        self.quick = [self.quick[1], !events.is_empty() && began.elapsed() < 2 * LINGER];
        Ok(())
    }

    fn linger(&mut self, events: &mut Events, began: Instant) -> io::Result<()> {
        loop {
            self.doze(events, Some(Duration::ZERO))?;
            if !events.is_empty() {
                return Ok(());
            }
            // The peer may need this very core.
            std::thread::yield_now();
            let now = Instant::now();
            self.note_absence(began, now);
            if now - began >= LINGER {
                return Ok(());
            }
        }
    }

    /// Waits for an event, or for about `timeout`. It may return early, and never spins.
    pub fn doze(&mut self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        match self.poll.poll(events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            result => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_never_returns_before_the_deadline() {
        let (mut poller, mut events) = (Poller::new().unwrap(), Events::with_capacity(4));
        for micros in [0, 5, 80, 700, 3000] {
            let deadline = Instant::now() + Duration::from_micros(micros);
            poller.wait(&mut events, Some(deadline)).unwrap();
            assert!(Instant::now() >= deadline);
        }
    }
}
