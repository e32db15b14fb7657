//! The bar that splits a time among the client, the network and the server.

use super::percent;
use crate::text::duration;

pub struct Bar {
    pub width: String,
    pub description: String,
    pub parts: Vec<Part>,
}

pub struct Part {
    pub side: &'static str,
    pub weight: String,
    pub label: String,
}

impl Bar {
    /// Seconds of the client, the network and the server. A bar of `scale` seconds is full width.
    pub fn new(seconds: [f64; 3], scale: f64) -> Self {
        let sum: f64 = seconds.iter().sum();
        let part = |(side, time): (&'static str, f64)| {
            let share = if sum > 0.0 { 100.0 * time / sum } else { 0.0 };
            let label = format!("{side} {} ({share:.0}%)", duration(time));
            Part { side, weight: format!("{share:.2}"), label }
        };
        let parts: Vec<Part> =
            ["client", "network", "server"].into_iter().zip(seconds).map(part).collect();
        let labels: Vec<&str> = parts.iter().map(|part| part.label.as_str()).collect();
        Self { width: percent(sum / scale), description: labels.join(", "), parts }
    }
}
