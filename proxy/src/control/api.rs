//! The JSON that the API takes and gives.

use serde::{Deserialize, Serialize};
use sqlhop_capture::file::Summary;
use sqlhop_capture::record::{LinkSettings, Nanos, seconds};
use sqlhop_link::units::{self, UnitError};
use sqlhop_link::{AskedLink, Baseline, Delay, Limit};

use crate::Handle;

/// A running proxy's counts, link and capture.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub schema: u32,
    pub uptime_s: f64,
    pub open_connections: u64,
    pub connections: u64,
    pub requests: u64,
    pub errors: u64,
    /// The real path's round trip, once a login has measured it.
    pub baseline_rtt_ms: Option<f64>,
    pub link: Link,
    pub capture: Option<Capture>,
}

/// The link as it is now.
#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    pub rtt_ms: f64,
    pub jitter_ms: f64,
    pub bandwidth_bits_per_s: Option<u64>,
    pub window_bytes: Option<u64>,
    pub slow_start: bool,
    pub commit_latency_ms: f64,
    pub seed: u64,
}

/// A capture that is running, or has just ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct Capture {
    pub path: String,
    pub parts: u32,
    pub bytes: u64,
    pub requests: u64,
    pub lost_exchanges: u64,
}

/// Figures are written as the flags of the same names take them. What is left out stays as it is.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LinkRequest {
    /// Start from no link, and not from the present one.
    pub reset: bool,
    pub rtt: Option<String>,
    pub jitter: Option<String>,
    pub bandwidth: Option<String>,
    pub window: Option<String>,
    pub slow_start: Option<bool>,
    pub commit_latency: Option<String>,
    pub seed: Option<u64>,
}

/// Starts a capture.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaptureRequest {
    /// A file name, with no folder.
    pub name: String,
    #[serde(default)]
    pub redact: bool,
}

/// Names this moment in the capture.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MarkRequest {
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    pub error: String,
}

fn millis(nanos: Nanos) -> f64 {
    nanos as f64 / 1e6
}

impl Status {
    pub(super) fn of(proxy: &Handle) -> Self {
        let stats = proxy.stats();
        Self {
            schema: 1,
            uptime_s: seconds(proxy.now()),
            open_connections: stats.open,
            connections: stats.connections,
            requests: stats.requests,
            errors: stats.errors,
            baseline_rtt_ms: stats.path_rtt.map(millis),
            link: proxy.link().into(),
            capture: proxy.recorder().status().map(Capture::from),
        }
    }
}

impl From<LinkSettings> for Link {
    fn from(link: LinkSettings) -> Self {
        Self {
            rtt_ms: millis(link.rtt),
            jitter_ms: millis(link.jitter),
            bandwidth_bits_per_s: link.bandwidth,
            window_bytes: link.window,
            slow_start: link.slow_start,
            commit_latency_ms: millis(link.commit_latency),
            seed: link.seed,
        }
    }
}

impl From<Summary> for Capture {
    fn from(summary: Summary) -> Self {
        let Summary { path, parts, bytes, requests, lost_exchanges, .. } = summary;
        let path = std::path::absolute(&path).unwrap_or(path).display().to_string();
        Self { path, parts, bytes, requests, lost_exchanges }
    }
}

impl LinkRequest {
    /// What to add to a real path of `measured`, to give the link that was asked for.
    pub fn new(asked: &AskedLink, measured: Baseline, reset: bool) -> Self {
        let baseline = asked.baseline(measured);
        let limit = |limit: Option<Limit>, unit: &str| {
            limit.map(|limit| limit.0.map_or("unlimited".into(), |n| format!("{n}{unit}")))
        };
        let delay = |nanos: Nanos| format!("{nanos}ns");
        Self {
            reset,
            rtt: asked.rtt.map(|rtt| delay(rtt.added(baseline.rtt))),
            jitter: asked.jitter.map(delay),
            bandwidth: limit(asked.bandwidth, "bit"),
            window: limit(asked.window, "B"),
            slow_start: asked.slow_start,
            commit_latency: asked
                .commit_latency
                .map(|hold| delay(hold.added(baseline.commit_latency))),
            seed: asked.seed,
        }
    }

    pub(super) fn asked(&self) -> Result<AskedLink, String> {
        fn read<T>(
            key: &str,
            text: &Option<String>,
            unit: fn(&str) -> Result<T, UnitError>,
        ) -> Result<Option<T>, String> {
            text.as_deref()
                .map(|text| {
                    unit(text).map_err(|cause| format!("`{key}` cannot be `{text}`: {cause}"))
                })
                .transpose()
        }
        Ok(AskedLink {
            rtt: read("rtt", &self.rtt, units::delay)?.map(Delay::Added),
            jitter: read("jitter", &self.jitter, units::delay)?,
            bandwidth: read("bandwidth", &self.bandwidth, Limit::bandwidth)?,
            window: read("window", &self.window, Limit::window)?,
            slow_start: self.slow_start,
            commit_latency: read("commit_latency", &self.commit_latency, units::delay)?
                .map(Delay::Added),
            seed: self.seed,
            ..AskedLink::default()
        })
    }
}
