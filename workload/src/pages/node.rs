//! A login or a request, cut down to what pages and sources are found from.

use bitcode::{Decode, Encode};
use sqlhop_capture::record::{Access, Nanos};

use crate::loops::Overhead;
use crate::patterns::{IDLE, reading_time};
use crate::table::{Statement, Step, StepKind};

/// A step that somebody waits for. An application's nodes are numbered in order of start.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub(crate) struct Node {
    pub start: Nanos,
    pub end: Nanos,
    /// Indexes [`crate::table::Tables::statements`], and [`super::Client::lines`].
    pub statement: u32,
    pub line: u32,
    /// Numbers [`Statement::symbol`] within the application, in order of first use. 0 is a login.
    pub symbol: u32,
    /// For a chore, the symbol of the application's last statement in its checkout, or else 0.
    pub(super) context: u32,
    /// The node that ended last on its connection before it began.
    pub own: Option<u32>,
    pub rows: u32,
    pub values: u32,
    /// The longest that the client may take to read its result, in milliseconds.
    reading_ms: u32,
    /// It is the application's own statement, and no login or chore.
    pub is_own: bool,
    /// It shows that its connection was just taken from a pool: by a reset, or by a ping.
    pub checks_out: bool,
    pub resets: bool,
    /// It goes on with a transaction that has written, so it must be in the page of `own`.
    pub is_bound: bool,
    /// A transaction is open after it, and one that has written.
    pub leaves_open: bool,
    pub leaves_written: bool,
    /// It is an explicit commit or rollback.
    pub concludes: bool,
    /// It only finishes off what its connection did before.
    pub tidies: bool,
    pub selected: bool,
}

/// What a node waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Link {
    /// The end of another.
    After(u32),
    /// Whatever another waited for: they were sent side by side.
    Beside(u32),
}

impl Link {
    pub fn node(self) -> u32 {
        let (Self::After(node) | Self::Beside(node)) = self;
        node
    }

    /// The same, as an index.
    pub fn from(self) -> usize {
        self.node() as usize
    }

    /// The same link to another node.
    pub fn to(self, node: u32) -> Self {
        match self {
            Self::After(_) => Self::After(node),
            Self::Beside(_) => Self::Beside(node),
        }
    }
}

impl Node {
    /// As far as its own step tells.
    pub(super) fn of(step: &Step, statement: &Statement) -> Self {
        let request = &step.request;
        let leaves_open = step.kind == StepKind::Request && !request.ends_transaction;
        let concludes = statement.is(Overhead::Commit) || statement.is(Overhead::Rollback);
        let reading = if step.cost.is_large() { reading_time(step.cost.response.bytes) } else { 0 };
        Self {
            start: step.start,
            end: step.end(),
            statement: step.statement,
            rows: request.rows.try_into().unwrap_or(u32::MAX),
            values: request.values,
            reading_ms: (reading / 1_000_000).try_into().unwrap_or(u32::MAX),
            is_own: statement.is_own(),
            checks_out: request.resets || statement.is(Overhead::Ping),
            resets: request.resets,
            leaves_open,
            leaves_written: leaves_open && statement.call.access >= Access::Unknown,
            concludes,
            tidies: concludes || statement.call.released().is_some() && !statement.is_own(),
            selected: step.selected,
            ..Self::default()
        }
    }

    /// [`Self::own`], as an index.
    pub fn own(&self) -> Option<usize> {
        self.own.map(|own| own as usize)
    }

    /// What it is known by as it starts: its statement, and whether that checks a connection out.
    pub fn opens_as(&self) -> u32 {
        self.symbol << 1 | u32::from(self.checks_out)
    }

    /// The same as it ends. A chore is known by the statement that it follows, too.
    pub fn ends_as(&self) -> u32 {
        self.symbol ^ self.context.rotate_left(16)
    }

    pub fn is_login(&self) -> bool {
        self.symbol == 0
    }

    pub fn is_ping(&self) -> bool {
        self.checks_out && !self.is_own
    }

    /// The longest that its result may take to read.
    pub fn reading(&self) -> Nanos {
        Nanos::from(self.reading_ms) * 1_000_000
    }

    /// A pause after it that is this long is idle time, and inside no page.
    pub fn patience(&self) -> Nanos {
        IDLE + self.reading()
    }
}
