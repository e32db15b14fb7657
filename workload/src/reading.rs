//! The ways to take what a capture leaves open.

use bitcode::{Decode, Encode};
use serde::Serialize;

/// One way to take what a capture hides of pools and locks.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Encode, Decode,
)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// Each open question is answered so that a hop costs least.
    Low,
    #[default]
    Likely,
    High,
}

impl Reading {
    pub const ALL: [Self; 3] = [Self::Low, Self::Likely, Self::High];
}
