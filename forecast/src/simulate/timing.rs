//! What a simulation says of steps and pages.

use bitcode::{Decode, Encode};
use serde::Serialize;
use sqlhop_capture::record::{LinkSettings, Text};
use sqlhop_workload::table::{Peer, Statement, Step};

/// A leg, or a step, under one scenario.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Timing {
    /// The client's work before it.
    pub pause: f64,
    /// When the client was ready to send it, and when it had the last answer.
    pub start: f64,
    pub end: f64,
    /// The parts of that in which it waited for a pooled connection, and for locks, and in which
    /// the client worked between its steps.
    pub pool_wait: f32,
    pub lock_wait: f32,
    pub pauses: f32,
}

/// How long pages take, from when they are asked for to their last answer.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Latency {
    pub p50_s: f64,
    pub p95_s: f64,
}

/// A step with all that its numbers stand for, and what became of it.
pub struct Seen<'a> {
    pub step: &'a Step,
    pub application: &'a Text,
    pub peer: &'a Peer,
    pub statement: &'a Statement,
    /// The link that it was recorded under.
    pub link: &'a LinkSettings,
    /// As recorded, and over the link that is diagnosed.
    pub timings: [Timing; 2],
    /// Its round trips after batching, and what it keeps of the recording proxy's own delay.
    pub trips: f64,
    pub proxy: f64,
}
