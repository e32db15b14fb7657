//! The results as Markdown.

use crate::measure::{Series, median};
use crate::relay::Route;
use crate::rows::{Figure, Row, Target};

pub const FIGURES_HEADER: &str = "\
| row | measure | direct | sqlhop | HAProxy | Toxiproxy | ratio (range of rounds) | target | result |
|---|---|--:|--:|--:|--:|---|---|---|";

pub const CPU_HEADER: &str = "\
| row | sqlhop | HAProxy | Toxiproxy | load's server, under sqlhop | requests recorded | rows recorded |
|---|--:|--:|--:|--:|--:|--:|";

pub struct Outcome {
    pub row: Row,
    pub series: Vec<Series>,
}

impl Outcome {
    pub fn figures(&self) -> String {
        let Row { name, title, figure, target, .. } = self.row;
        let unit = match figure {
            Figure::ExtraMicros => "µs",
            Figure::RequestsPerSecond => "requests/s",
            Figure::MegabytesPerSecond => "MB/s",
            Figure::NeighbourSteps => "million steps/s",
            Figure::IdleCpuPercent => "% of a core",
            Figure::ResidentMegabytes => "MB resident",
        };
        let cells = self.cells(&Route::ALL, |series| match median(&series.rounds) {
            value if value.abs() < 200.0 => format!("{value:.1}"),
            value => format!("{value:.0}"),
        });
        let ours = &self.of(Route::Sqlhop).rounds;
        let reference = match target {
            Target::AtMost(_, peer) | Target::AtLeast(_, peer) | Target::Beside(peer) => {
                self.of(peer).rounds.clone()
            }
            Target::Under(value) | Target::Near(value) => vec![value; ours.len()],
        };
        // Early is as wrong as late.
        let ratio = (median(ours) / median(&reference)).abs();
        let each = || ours.iter().zip(&reference).map(|(ours, theirs)| (ours / theirs).abs());
        let (low, high) = (each().fold(f64::INFINITY, f64::min), each().fold(0.0, f64::max));
        let range = if ours.len() > 1 { format!(" ({low:.2}–{high:.2})") } else { String::new() };
        let (goal, met) = match target {
            Target::AtMost(factor, peer) => {
                (format!("≤ {factor} × {}", peer.name()), Some(ratio <= factor))
            }
            Target::AtLeast(factor, peer) => {
                (format!("≥ {factor} × {}", peer.name()), Some(ratio >= factor))
            }
            Target::Under(limit) => (format!("< {limit}"), Some(ratio < 1.0)),
            Target::Near(setting) => (format!("{setting} ± 3%"), Some((ratio - 1.0).abs() <= 0.03)),
            Target::Beside(peer) => (format!("none; ratio to {}", peer.name()), None),
        };
        let result = match met {
            _ if !self.is_fully_recorded() => "**void: capture incomplete**",
            Some(true) => "pass",
            Some(false) => "**miss**",
            None => "",
        };
        format!("| `{name}` | {title}, {unit} | {cells} | {ratio:.2}{range} | {goal} | {result} |")
    }

    pub fn cpu(&self) -> String {
        let percent = |cpu: f64, series: &Series| format!("{:.0}%", 100.0 * cpu / series.seconds);
        let cells = self.cells(&Route::ALL[1..], |series| percent(series.relay_cpu, series));
        let ours = self.of(Route::Sqlhop);
        let recorded = ours.recorded.unwrap_or_default();
        let count = |recorded: u64, sent: u64| {
            if recorded == sent {
                format!("all {sent}")
            } else {
                format!("**{recorded} of {sent}**")
            }
        };
        format!(
            "| `{}` | {cells} | {} | {} | {} |",
            self.row.name,
            percent(ours.server_cpu, ours),
            count(recorded.requests, ours.sent.requests),
            count(recorded.rows, ours.sent.rows),
        )
    }

    /// Speed that was bought by dropping records does not count.
    pub fn is_fully_recorded(&self) -> bool {
        let ours = self.of(Route::Sqlhop);
        ours.recorded == Some(ours.sent)
    }

    fn cells(&self, routes: &[Route], cell: impl Fn(&Series) -> String) -> String {
        let cells = routes.iter().map(|&route| self.find(route).map(&cell).unwrap_or_default());
        cells.collect::<Vec<_>>().join(" | ")
    }

    fn find(&self, route: Route) -> Option<&Series> {
        self.series.iter().find(|series| series.route == route)
    }

    fn of(&self, route: Route) -> &Series {
        self.find(route).expect("a row runs sqlhop and the peer of its target")
    }
}
