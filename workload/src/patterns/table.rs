//! Figures by pattern, for the heaviest patterns.

use std::cmp::Reverse;

use foldhash::HashMap;
use sqlhop_capture::record::{CallKind, Exchange, Nanos, Text, Usage};

use super::{Latencies, Split, add};

/// At this many patterns the lighter half is dropped.
pub const MAX_PATTERNS: usize = 8192;
/// A pattern is kept up to this many bytes.
pub const MAX_TEXT: usize = 4096;

const REMEMBERED: usize = 1 << 15;

/// The calls of one pattern. A request that holds several is shared equally among them.
#[derive(Clone, Debug, Default)]
pub struct Pattern {
    /// [`Text::id`] of the whole text, of which `text` may be the start.
    pub id: u64,
    pub text: Text,
    pub kind: CallKind,
    pub count: u64,
    pub total: Nanos,
    /// Percentiles of their times.
    pub p50: Nanos,
    pub p95: Nanos,
    pub p99: Nanos,
    pub request_bytes: u64,
    pub response_bytes: u64,
    pub rows: u64,
    pub rows_affected: u64,
    pub errors: u64,
    pub split: Split,
    pub usage: Usage,
}

impl Pattern {
    /// Whether it was run by a handle whose prepare was not recorded, and so has no text.
    pub fn was_prepared_unseen(&self) -> bool {
        matches!(self.kind, CallKind::Execute | CallKind::CursorOpen) && self.text.starts_with('<')
    }
}

#[derive(Default)]
pub(super) struct Table {
    index: HashMap<u64, usize>,
    patterns: Vec<(Pattern, Latencies)>,
    /// Once patterns have been dropped: the lightest that was kept, and the ids of some that have
    /// been turned away since.
    least: Nanos,
    turned_away: Vec<u64>,
}

impl Table {
    pub fn add(&mut self, exchange: &Exchange, split: Split) {
        let calls = exchange.calls.len() as u64;
        for (i, call) in (0..).zip(&exchange.calls) {
            let share = |whole: u64| match calls {
                1 => whole,
                _ => whole / calls + u64::from(i < whole % calls),
            };
            let time = share(exchange.duration());
            let Some((pattern, latencies)) = self.entry(&call.pattern, call.kind, time) else {
                continue;
            };
            pattern.count += 1;
            latencies.record(time);
            add(&mut pattern.total, time);
            add(&mut pattern.request_bytes, share(exchange.request.bytes));
            add(&mut pattern.response_bytes, share(exchange.response.bytes));
            add(&mut pattern.rows, call.rows);
            add(&mut pattern.rows_affected, call.rows_affected);
            add(&mut pattern.errors, call.errors.into());
            call.usage.iter().for_each(|usage| pattern.usage += **usage);
            pattern.split += Split {
                client: share(split.client),
                network: share(split.network),
                server: share(split.server),
            };
        }
    }

    fn entry(
        &mut self,
        text: &Text,
        kind: CallKind,
        time: Nanos,
    ) -> Option<&mut (Pattern, Latencies)> {
        let id = text.id();
        if let Some(&at) = self.index.get(&id) {
            return self.patterns.get_mut(at);
        }
        // A light pattern must come twice, so that a flood of distinct ones costs little.
        let slot = self.turned_away.get_mut(id as usize % REMEMBERED);
        if time <= self.least && slot.is_some_and(|slot| std::mem::replace(slot, id) != id) {
            return None;
        }
        if self.patterns.len() >= MAX_PATTERNS {
            self.drop_lighter_half();
        }
        let at = self.patterns.len();
        self.index.insert(id, at);
        let pattern = Pattern { id, text: shortened(text), kind, ..Pattern::default() };
        self.patterns.push((pattern, Latencies::default()));
        self.patterns.last_mut()
    }

    fn drop_lighter_half(&mut self) {
        let mut totals: Vec<_> = self.patterns.iter().map(|(p, _)| (p.total, p.id)).collect();
        let least = *totals.select_nth_unstable(MAX_PATTERNS / 2).1;
        self.patterns.retain(|(p, _)| (p.total, p.id) >= least);
        self.index.clear();
        self.index.extend(self.patterns.iter().enumerate().map(|(at, (p, _))| (p.id, at)));
        self.least = least.0;
        self.turned_away.resize(REMEMBERED, 0);
    }

    pub fn finish(self) -> (Vec<Pattern>, bool) {
        let with_percentiles = |(pattern, latencies): (Pattern, Latencies)| {
            let [p50, p95, p99] = [0.5, 0.95, 0.99].map(|share| latencies.quantile(share));
            Pattern { p50, p95, p99, ..pattern }
        };
        let mut patterns: Vec<Pattern> = self.patterns.into_iter().map(with_percentiles).collect();
        patterns.sort_by_key(|p| (Reverse(p.total), p.id));
        (patterns, !self.turned_away.is_empty())
    }
}

/// `text`, cut to [`MAX_TEXT`] with an ellipsis.
pub fn shortened(text: &Text) -> Text {
    if text.len() <= MAX_TEXT {
        return text.clone();
    }
    format!("{}…", &text[..text.floor_char_boundary(MAX_TEXT)]).into()
}

#[cfg(test)]
mod tests {
    use sqlhop_capture::record::Call;

    use super::*;

    #[test]
    fn a_heavy_pattern_outlasts_any_number_of_distinct_ones() {
        let mut table = Table::default();
        let mut run = |text: String| {
            let mut exchange = Exchange::default();
            exchange.client.response_end = 100;
            exchange.calls.push(Call { pattern: text.into(), ..Call::default() });
            table.add(&exchange, Split::default());
        };
        for i in 0..30_000 {
            run(format!("SELECT c{i}"));
            if i % 100 == 0 {
                run("heavy".into());
            }
        }
        let (patterns, truncated) = table.finish();
        assert!(truncated && patterns.len() <= MAX_PATTERNS);
        assert_eq!((patterns[0].text.as_str(), patterns[0].count), ("heavy", 300));
    }
}
