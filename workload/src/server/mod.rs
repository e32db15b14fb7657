//! What a recording shows of the server that all its applications share: locks and cores.
//!
//! An [`Observer`] follows each session while the capture is read (`sessions`), and notes every
//! request in a `journal`. Once the reading ends, the journal is gone through a few times: for what
//! was held (`holds`, `timeline`), for what requests did on meeting a hold (`evidence`), and for what each
//! would therefore wait for (`claims`). `cores` does the same for processors. "One server" in
//! `docs/model.md` gives the rules.

mod catalogue;
mod claims;
mod cores;
mod evidence;
mod findings;
mod holds;
mod journal;
mod locking;
mod observer;
mod rivals;
mod sessions;
#[cfg(test)]
mod tests;
mod timeline;

pub use findings::{Findings, Met, Sharing};
pub use locking::{Claim, Locking, Mode};
pub use observer::{Given, Observer};
