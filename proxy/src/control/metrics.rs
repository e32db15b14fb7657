//! The proxy's counters, for Prometheus.

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use sqlhop_capture::record::seconds;

use crate::Handle;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn render(proxy: &Handle) -> String {
    let (stats, link, capture) = (proxy.stats(), proxy.link(), proxy.recorder().status());
    let recording = capture.is_some();
    let capture = capture.unwrap_or_default();
    let mut registry = Registry::with_prefix("sqlhop");
    for (name, help, value) in [
        ("connections", "Connections accepted", stats.connections),
        ("refused_connections", "Connections turned away", stats.refused),
        ("requests", "Requests answered or ended", stats.requests),
        ("errors", "Errors that the server sent", stats.errors),
        ("client_bytes", "Bytes read from clients", stats.bytes_to_server),
        ("server_bytes", "Bytes read from the server", stats.bytes_to_client),
        ("link_deliveries", "Writes that the link delayed", stats.timekeeping.deliveries),
        (
            "capture_lost_exchanges",
            "Exchanges missing from the running capture",
            capture.lost_exchanges,
        ),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    for (name, help, value) in [
        ("link_asked_seconds", "Delay that those writes were due", stats.timekeeping.asked),
        ("link_late_seconds", "Delay that those writes got beyond that", stats.timekeeping.late),
    ] {
        registry.register(name, help, ConstCounter::new(seconds(value)));
    }
    for (name, help, value) in [
        ("open_connections", "Connections open now", stats.open as f64),
        ("link_rtt_seconds", "The added round-trip time", seconds(link.rtt)),
        (
            "link_commit_latency_seconds",
            "The time added to each commit",
            seconds(link.commit_latency),
        ),
        ("link_queued_bytes", "Memory held by bytes in the link", stats.queued_bytes as f64),
        ("capture_running", "Whether a capture is being written", f64::from(u8::from(recording))),
        ("capture_bytes", "The running capture's size on disk", capture.bytes as f64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let mut text = String::new();
    // Writing to a string does not fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}
