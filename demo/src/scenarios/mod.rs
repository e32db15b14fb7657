//! The scenarios. Each runs real jobs, and words its findings from what it measured.

pub mod chatty;
pub mod crowds;
pub mod estate;
pub mod forecast;
pub mod inserts;
pub mod probe;
pub mod regression;
pub mod results;
pub mod shapes;

use sqlhop_capture::record::{LinkSettings, Nanos};

const MICROSECOND: Nanos = 1_000;
const MILLISECOND: Nanos = 1_000_000;

fn link(rtt: Nanos) -> LinkSettings {
    LinkSettings { rtt, ..LinkSettings::default() }
}
