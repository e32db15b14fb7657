//! One row of the table: something that a client did and then waited for.

use std::fmt;

use bitcode::{Decode, Encode};
use sqlhop_capture::record::{ConnId, Nanos};

use super::cost::Cost;
use super::few::Few;
use crate::executor::Wait;
use crate::loops::InLoop;
use crate::server::Locking;

/// A login, a request or a close.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Step {
    /// Its record's place in the capture. Numbers rise, with holes.
    pub number: u64,
    pub kind: StepKind,
    pub connection: u64,
    /// The MARS session, or 0.
    pub stream: u16,
    /// Indexes of [`super::Tables`].
    pub peer: u32,
    pub statement: u32,
    pub link: u32,
    /// When it began in the recording, at the client's edge, and how long it took.
    pub start: Nanos,
    pub duration: Nanos,
    pub cost: Cost,
    /// The pause before it that [`crate::patterns::Splitter`] took for the client's work.
    pub pause: Nanos,
    /// For a listener or a close, the time since its connection's last step ended.
    pub rest: Nanos,
    /// The part of its recorded time in which it waited for a lock. `cost` is without it. This,
    /// `locking`, `place`, `page` and `rewrite` are filled in as the table is read.
    #[bitcode(skip)]
    pub lock_wait: Nanos,
    #[bitcode(skip)]
    pub locking: Option<Box<Locking>>,
    pub request: Request,
    /// Whether the filters choose it.
    pub selected: bool,
    /// Its connection has carried a large message, so the state of its TCP window matters.
    pub windowed: bool,
    #[bitcode(skip)]
    pub place: Place,
    #[bitcode(skip)]
    pub page: Page,
    #[bitcode(skip)]
    pub rewrite: Rewrite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum StepKind {
    /// TCP's handshake and the login.
    Login,
    #[default]
    Request,
    /// A connection that was already open, or that never spoke, was first seen.
    Appear,
    /// A request that waits by design, such as `WAITFOR (RECEIVE ...)`.
    Listen,
    Close,
}

/// What differs between two runs of one statement.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Request {
    /// It asked for its connection to be reset, as a pool does at a checkout.
    pub resets: bool,
    /// That reset leaves an open transaction as it is.
    pub keeps_transaction: bool,
    /// Whether a transaction was open before it and after it.
    pub in_transaction: [bool; 2],
    /// The transaction that it ran in is over, though the driver may have begun the next.
    pub ends_transaction: bool,
    pub cancelled: bool,
    pub failed: bool,
    pub rows: u64,
    pub rows_affected: u64,
    /// A hash of its literals and parameters, or 0 if they are not known.
    pub values: u32,
    /// The size of its calls' text, which is all that a trace knows of its size.
    pub text_bytes: u64,
    /// The prepared and the cursor handle that it needs, and those that it is given. 0 is none.
    pub needs: [i32; 2],
    pub issued: [i32; 2],
}

/// What fitting its application found out about a step.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Place {
    /// One for each of its application's candidates, the likeliest first; or one for them all.
    pub waits: Few<Wait>,
    /// Indexes [`crate::Application::pages`].
    pub page: u32,
    /// It is its page's first step, and its last.
    pub opens: bool,
    pub closes: bool,
    /// It and the step that follows it wait for nothing else, and nothing else waits for it.
    pub leads_on: bool,
    /// The page that it is in, or for a job the thread.
    pub thread: u32,
    /// How many of its application's threads run its statement side by side.
    pub parallel: u32,
    /// It follows a step on another connection.
    pub moved: bool,
    /// The client's pause after it, if that may be time spent reading its result.
    pub reading: Nanos,
    pub checkout: Option<Checkout>,
    pub looped: Option<InLoop>,
    /// Where its connection was open before the recording and often carries large responses: the
    /// size of the largest. It is taken to have carried such before.
    pub warmed_by: u64,
}

/// A site's page, or a job's round or transaction.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Page {
    pub start: Nanos,
    pub end: Nanos,
    /// Indexes [`crate::Application::kinds`]. A timer's poll, and a mere login or keep-alive, have none.
    pub kind: Option<u16>,
    pub polls: bool,
}

/// A step's part in holding a pooled connection, or a worker that serves one page at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Checkout {
    /// Indexes [`crate::Application::pools`].
    pub pool: u32,
    pub takes: bool,
    pub returns: bool,
}

/// How batching changes a step. The default leaves it as it was recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rewrite {
    pub fate: Fate,
    /// Its pool's reset is left out, since it goes on in the checkout of the request before it.
    pub skips_reset: bool,
    /// Begin a transaction first, in a round trip of its own.
    pub begin_before: bool,
    /// Commit that transaction afterwards, in a round trip of its own.
    pub commit_after: bool,
    /// Why this request of a loop ends a batch that is not full.
    pub cut: Option<Cut>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    /// It goes out, behind the requests that its stream holds.
    #[default]
    Sent,
    /// Its pause is spent, and it then waits to go out with its stream's next `Sent` request.
    Held,
    /// A commit or a begin that grouping has made needless. Its pause is spent.
    Dropped,
}

/// Why a batch ends early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cut {
    Reset,
    Transaction,
    Cancel,
    Error,
    Handle,
    NotPlain,
    OtherKind,
    OtherConnection,
}

impl fmt::Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reset => "the next request resets a session that has been changed",
            Self::Transaction => "a transaction begins or ends",
            Self::Cancel => "a request was cancelled",
            Self::Error => "a request failed in the recording",
            Self::Handle => "the next request uses a handle that this batch issues",
            Self::NotPlain => "the request is not plain DML or a procedure call",
            Self::OtherKind => "SQL batches and procedure calls cannot share a request",
            Self::OtherConnection => "the loop goes on over another connection",
        })
    }
}

impl StepKind {
    /// Whether somebody waits for it. Only such steps are in pages, and are simulated.
    pub fn is_work(self) -> bool {
        matches!(self, Self::Login | Self::Request)
    }
}

impl Step {
    pub fn conn(&self) -> ConnId {
        ConnId(self.connection)
    }

    pub fn end(&self) -> Nanos {
        self.start.saturating_add(self.duration)
    }

    /// What it waits for under the likeliest candidate.
    pub fn wait(&self) -> &Wait {
        Wait::under(&self.place.waits, 0)
    }
}
