//! The server's own figures for some calls, as every command's JSON and tables give them.

use serde::Serialize;
use sqlhop_capture::record::{self, seconds};

use crate::text::{count, duration};

pub const HEADINGS: [&str; 4] = ["CPU", "logical reads", "physical reads", "writes"];

/// Null where no trace gave the figure.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Usage {
    pub cpu_s: Option<f64>,
    pub logical_reads: Option<u64>,
    pub physical_reads: Option<u64>,
    pub writes: Option<u64>,
}

impl From<record::Usage> for Usage {
    fn from(record::Usage { cpu, logical_reads, physical_reads, writes }: record::Usage) -> Self {
        Self { cpu_s: cpu.map(seconds), logical_reads, physical_reads, writes }
    }
}

impl Usage {
    pub fn is_known(&self) -> bool {
        *self != Self::default()
    }

    /// Under [`HEADINGS`].
    pub fn cells(&self) -> [String; 4] {
        let [a, b, c] =
            [self.logical_reads, self.physical_reads, self.writes].map(|n| n.map(count));
        [self.cpu_s.map(duration), a, b, c].map(|cell| cell.unwrap_or_else(|| "-".into()))
    }
}
