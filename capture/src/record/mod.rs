//! What a capture holds. `docs/capture-format.md` gives the encoding.

mod connection;
mod exchange;
mod keys;
mod rough;
mod server;

pub use connection::{
    Auth, CloseCause, Closed, Flight, Login, LoginOptions, LoginOutcome, Opened, Path,
};
pub use exchange::{
    Begin, Call, Edge, Exchange, Fidelity, Flow, Fragment, Handles, Outcome, RequestKind, Reset,
    ServerError,
};
pub use keys::{Key, KeyLink, Keys, Position};
pub use rough::{Unanswered, Undelivered};
pub use server::{ServerStats, Trace, Traced, Usage, Waited};
pub use sqlhop_base::{Nanos, Text, seconds};
pub use sqlhop_link::{LinkSettings, LossRate, Outage};
pub use sqlhop_sql::{Access, CallKind, Isolation, Lock, LockKind};
pub use sqlhop_tds::{Direction, Encryption};

/// Names a connection within a capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnId(pub u64);

impl ConnId {
    const SOURCE_SHIFT: u32 = 48;

    /// Which of the captures being read together this connection came from.
    pub fn source(self) -> usize {
        (self.0 >> Self::SOURCE_SHIFT) as usize
    }

    /// Its number within its own capture.
    pub fn number(self) -> u64 {
        self.0 & ((1 << Self::SOURCE_SHIFT) - 1)
    }

    pub(crate) fn in_source(self, source: u16) -> Self {
        Self(self.number() | u64::from(source) << Self::SOURCE_SHIFT)
    }
}

/// What made a capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Proxy,
    /// Packets seen at one point, so both edges of every exchange are the same.
    Import,
    LiveReplay,
    /// SQL Server's own trace: see [`Traced`].
    Trace,
}

/// Opens every capture file, and every part of a rotated one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    /// Shared by the parts of one capture.
    pub id: u128,
    /// Counts from 0.
    pub part: u32,
    /// The wall-clock time of `at == 0`, in nanoseconds since the Unix epoch.
    pub start_unix: u64,
    pub origin: Origin,
    pub redacted: bool,
    /// The version of sqlhop that wrote it.
    pub writer: Text,
    /// Its calls have their tags. The first release left them in the requests alone.
    pub tagged: bool,
    /// Its locks have their database, schema and level, and list inserts and reads with no key.
    pub scoped_locks: bool,
}

/// The link in force from `at` on. There is none before the first of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinkChange {
    /// Set by the reader, as [`ConnId::source`].
    pub source: usize,
    pub at: Nanos,
    pub link: LinkSettings,
    /// It is a step of `proxy --sweep`.
    pub swept: bool,
}

/// How well the link kept time since the previous such record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timekeeping {
    pub at: Nanos,
    /// Delayed writes, in either direction.
    pub deliveries: u64,
    /// The delay that they were due, summed.
    pub asked: Nanos,
    /// How long after their due time they left, summed.
    pub late: Nanos,
    pub late_p99: Nanos,
    pub late_max: Nanos,
    pub stalls: Option<Stalls>,
}

/// Stretches in which traffic waited for a proxy that was suspended, swapped out or starved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stalls {
    pub count: u64,
    /// Their lengths, summed.
    pub time: Nanos,
    pub longest: Nanos,
    pub longest_from: Nanos,
}

impl Stalls {
    pub fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.time = self.time.saturating_add(other.time);
        if other.longest > self.longest {
            (self.longest, self.longest_from) = (other.longest, other.longest_from);
        }
    }
}

/// A name that a user put on a moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mark {
    pub at: Nanos,
    pub name: Text,
}

/// A stretch in which traffic flowed and was not recorded. It is never a client's pause.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gap {
    /// Set by the reader, as [`ConnId::source`].
    pub source: usize,
    pub from: Nanos,
    pub to: Nanos,
    pub cause: GapCause,
    /// Exchanges lost, or 0 where that is not known.
    pub exchanges: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GapCause {
    #[default]
    Unknown,
    WriterBehind,
    WriteFailed,
    /// The reader skipped a damaged chunk.
    Damaged,
    /// A part of a rotated capture is not there.
    MissingPart,
    /// A trace lacks a long run of its events.
    EventsLost,
    /// The job that was being recorded failed here, and left the rest of its work undone.
    JobFailed,
}

/// A handle that was issued before this part of the capture began.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenHandle {
    pub conn: ConnId,
    pub at: Nanos,
    pub handles: Handles,
    pub pattern: Text,
}

/// One entry of a capture.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Opened(Box<Opened>),
    Login(Box<Login>),
    Begin(Begin),
    Fragment(Fragment),
    /// The end of an exchange, with all that is known of it but the request's bytes.
    End(Box<Exchange>),
    Closed(Closed),
    Link(Box<LinkChange>),
    Timekeeping(Box<Timekeeping>),
    Mark(Mark),
    Gap(Gap),
    OpenHandle(OpenHandle),
    Trace(Box<Trace>),
    ServerStats(Box<ServerStats>),
}

impl Record {
    /// The time that records are ordered by: for a login or an exchange, when it ended.
    pub fn at(&self) -> Nanos {
        match self {
            Self::Opened(r) => r.at,
            Self::Login(r) => r.end,
            Self::Begin(r) => r.at,
            Self::Fragment(r) => r.at,
            Self::End(r) => r.client.response_end,
            Self::Closed(r) => r.at,
            Self::Link(r) => r.at,
            Self::Timekeeping(r) => r.at,
            Self::Mark(r) => r.at,
            Self::Gap(r) => r.from,
            Self::OpenHandle(r) => r.at,
            Self::Trace(r) => r.at,
            Self::ServerStats(r) => r.at,
        }
    }

    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        const ITEM_BYTES: usize = 256;
        let data = if let Self::Fragment(fragment) = self { fragment.data.len() } else { 0 };
        data + self.items() * ITEM_BYTES
    }

    /// How many things it lists. The format limits that for a chunk.
    pub(crate) fn items(&self) -> usize {
        match self {
            Self::End(r) => r.calls.iter().map(Call::items).sum::<usize>() + 1,
            Self::Login(r) => 1 + r.flights.len(),
            Self::ServerStats(r) => 1 + r.waits.len(),
            _ => 1,
        }
    }

    pub fn conn(&self) -> Option<ConnId> {
        match self {
            Self::Opened(r) => Some(r.conn),
            Self::Login(r) => Some(r.conn),
            Self::Begin(r) => Some(r.conn),
            Self::Fragment(r) => Some(r.conn),
            Self::End(r) => Some(r.conn),
            Self::Closed(r) => Some(r.conn),
            Self::OpenHandle(r) => Some(r.conn),
            Self::Link(_) | Self::Timekeeping(_) | Self::Mark(_) | Self::Gap(_) => None,
            Self::Trace(_) | Self::ServerStats(_) => None,
        }
    }
}
