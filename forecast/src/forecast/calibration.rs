//! What a recording under another round trip says of a forecast.

use serde::Serialize;
use sqlhop_capture::record::Text;
use sqlhop_workload::{Reading, Source};

use super::times::KindTime;
use crate::simulate::Tuning;

/// What a second recording showed.
#[derive(Clone, Debug, Serialize)]
pub struct Calibration {
    /// Whether it could be predicted for every application that it tests.
    pub trusted: bool,
    /// These four are those of the first of `applications`.
    pub reading: Reading,
    pub readings: [Reading; 2],
    pub waking_ms: f64,
    pub points: Vec<Measurement>,
    /// They are from one capture whose link changed, and not from a second.
    pub sweep: bool,
    /// Those with enough requests in both, the busiest first.
    pub applications: Vec<Checked>,
}

/// What it showed of one application.
#[derive(Clone, Debug, Serialize)]
pub struct Checked {
    pub application: Text,
    /// Whether any candidate predicts it. If none does, only a limit that was seen there is kept.
    pub trusted: bool,
    /// The candidate that predicts it best.
    pub source: Source,
    /// The best reading of its pools and locks, and the lowest and the highest that do about as well.
    pub reading: Reading,
    pub readings: [Reading; 2],
    /// What waking adds to each of a long hop's round trips, on this client and server.
    pub waking_ms: f64,
    /// By rising RTT. The largest error among them decides.
    pub points: Vec<Measurement>,
    /// The same as the first recording alone predicts them, before anything is learnt.
    #[serde(skip)]
    pub unaided: Vec<Measurement>,
    #[serde(skip)]
    pub(super) tuning: Tuning,
}

/// One application under one other round trip. Predictions are the best candidate's, with the cost
/// of waking that was measured and nothing fitted.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    /// What was added to the path of the first recording.
    pub rtt_ms: f64,
    /// For as many requests as the forecast has: a job's active time, or the sum of a site's pages.
    pub measured_s: f64,
    pub predicted_s: f64,
    pub error: f64,
    /// Where both recordings have pages.
    pub measured_p95_s: Option<f64>,
    pub predicted_p95_s: Option<f64>,
    /// Requests a second.
    pub measured_per_s: f64,
    pub predicted_per_s: f64,
    /// The other recording did not keep up with its load, so its pages waited where no capture sees.
    pub saturated: bool,
    /// Both recordings were cut into pages of about one size, so page can be compared with page.
    pub pages_alike: bool,
    /// By the first recording's kind: its pages as predicted, and as measured in the other.
    #[serde(skip)]
    pub kinds: Vec<[KindTime; 2]>,
}

impl Calibration {
    /// Whether no candidate of this application predicts the second recording.
    pub fn refutes(&self, application: &Text) -> bool {
        self.applications.iter().any(|it| !it.trusted && it.application == *application)
    }
}
