//! Live replay: a capture's requests, sent to a server again through the link.
//!
//! [`Replay::new`] surveys the capture and refuses what could do damage. Every run then judges
//! each request again as it goes out, so nothing depends on the file staying as it was.

mod bodies;
mod compose;
mod connection;
mod engine;
mod feed;
mod guard;
mod job;
mod line;
mod mapping;
mod measured;
mod schedule;
mod script;
mod survey;
mod tally;

use std::io;

use sqlhop_capture::record::{Exchange, Nanos};

pub use mapping::{Mapping, MappingError};
pub use measured::{Effort, Lateness, Measured};
pub use script::{Script, ScriptError};
pub use survey::{Refusal, Survey};
pub use tally::{Difference, Divergence, Skip, Tally};

use crate::plan;

/// What becomes of requests that are not known to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writes {
    /// A capture that has any is refused.
    #[default]
    Refuse,
    Skip,
    Allow,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub plan: plan::Options,
    pub writes: Writes,
    pub mapping: Mapping,
    /// In place of the recorded size.
    pub packet_size: Option<u32>,
    /// How much longer than in the recording the server may stay silent on a request.
    pub timeout: Nanos,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot keep large requests in a temporary file ({0}); free some space, or set TMPDIR \
         (TMP on Windows) to a folder that has it"
    )]
    Spool(io::Error),
    #[error("cannot wait for the connections ({0})")]
    Poll(io::Error),
}

/// A capture that has passed the guard.
pub struct Replay {
    options: Options,
    survey: Survey,
}

impl Replay {
    /// `survey` is of the capture under these same `options`.
    pub fn new(options: Options, survey: Survey) -> Result<Self, Refusal> {
        survey.check(options.writes)?;
        Ok(Self { options, survey })
    }

    pub fn survey(&self) -> &Survey {
        &self.survey
    }
}

/// A recorded request, with its bytes and the guard's verdict on them.
struct Part {
    recorded: Exchange,
    body: bodies::Body,
    verdict: guard::Verdict,
}
