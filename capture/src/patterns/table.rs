//! Figures by pattern, for the heaviest patterns.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Latencies, Split, add};
use crate::record::{CallKind, Exchange, Nanos, Text};

/// At this many patterns the lighter half is dropped.
pub const MAX_PATTERNS: usize = 8192;
/// A pattern is kept up to this many bytes.
pub const MAX_TEXT: usize = 4096;

/// The calls of one pattern. A request that holds several is shared equally among them.
#[derive(Clone, Debug, Default)]
pub struct Pattern {
    /// [`Text::id`] of the whole text, of which `text` may be the start.
    pub id: u64,
    pub text: Text,
    pub kind: CallKind,
    pub count: u64,
    pub total: Nanos,
    pub latencies: Latencies,
    pub request_bytes: u64,
    pub response_bytes: u64,
    pub rows: u64,
    pub rows_affected: u64,
    pub errors: u64,
    pub split: Split,
}

#[derive(Default)]
pub(super) struct Table {
    index: HashMap<u64, usize>,
    patterns: Vec<Pattern>,
    truncated: bool,
}

impl Table {
    pub fn add(&mut self, exchange: &Exchange, split: Split) {
        let calls = exchange.calls.len() as u64;
        for (i, call) in (0..).zip(&exchange.calls) {
            let share = |whole: u64| match calls {
                1 => whole,
                _ => whole / calls + u64::from(i < whole % calls),
            };
            let pattern = self.entry(&call.pattern, call.kind);
            let time = share(exchange.duration());
            pattern.count += 1;
            pattern.latencies.record(time);
            add(&mut pattern.total, time);
            add(&mut pattern.request_bytes, share(exchange.request.bytes));
            add(&mut pattern.response_bytes, share(exchange.response.bytes));
            add(&mut pattern.rows, call.rows);
            add(&mut pattern.rows_affected, call.rows_affected);
            add(&mut pattern.errors, call.errors.into());
            pattern.split += Split {
                client: share(split.client),
                network: share(split.network),
                server: share(split.server),
            };
        }
    }

    fn entry(&mut self, text: &Text, kind: CallKind) -> &mut Pattern {
        let id = text.id();
        if let Some(&at) = self.index.get(&id) {
            return &mut self.patterns[at];
        }
        if self.patterns.len() >= MAX_PATTERNS {
            self.drop_lighter_half();
        }
        let at = self.patterns.len();
        self.index.insert(id, at);
        self.patterns.push(Pattern { id, text: shortened(text), kind, ..Pattern::default() });
        &mut self.patterns[at]
    }

    fn drop_lighter_half(&mut self) {
        let mut totals: Vec<_> = self.patterns.iter().map(|p| (p.total, p.id)).collect();
        let least = *totals.select_nth_unstable(MAX_PATTERNS / 2).1;
        self.patterns.retain(|p| (p.total, p.id) >= least);
        self.index.clear();
        self.index.extend(self.patterns.iter().enumerate().map(|(at, p)| (p.id, at)));
        self.truncated = true;
    }

    pub fn finish(mut self) -> (Vec<Pattern>, bool) {
        self.patterns.sort_by_key(|p| (Reverse(p.total), p.id));
        (self.patterns, self.truncated)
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
    use super::*;
    use crate::record::Call;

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
