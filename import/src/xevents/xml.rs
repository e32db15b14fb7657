//! Reads `<event>` elements: a ring buffer's, or rows of them saved from a grid.

use std::io::Read;

use memchr::memmem;
use sqlhop_capture::record::Nanos;
use sqlhop_capture::settings::contains;

use super::names;
use crate::error::FileFault;
use crate::event::{Draft, Event, Facts, Kind, Role, Source, Value};
use crate::xml::{Elements, Found, Malformed, Tags, attribute, instant, parsed, tag_in};

const MILLISECOND: Nanos = 1_000_000;
/// From the name of the action `event_sequence` to the end of its value, with a type between.
const MAX_NUMBER_ACTION: usize = 160;

pub struct EventXml<'a> {
    elements: Elements<'a>,
    /// A millisecond, unless the timestamps turn out to be finer.
    tick: Nanos,
    /// Events that a ring buffer too large for its XML has promised and not yet given.
    promised: u64,
    in_ring_buffer: bool,
    /// Some text has line ends; some has a `--` comment and none.
    line_ends: bool,
    open_comments: bool,
}

impl<'a> EventXml<'a> {
    pub fn new(source: Box<dyn Read + 'a>) -> Self {
        let elements = Elements::new(source, "event");
        let (promised, in_ring_buffer, line_ends, open_comments) = Default::default();
        Self { elements, tick: MILLISECOND, promised, in_ring_buffer, line_ends, open_comments }
    }

    /// A grid can turn line ends into spaces, so that a `--` comment swallows the rest of a
    /// statement. Says whether this event shows by itself that one did.
    fn lost_line_ends(&mut self, event: &Event) -> bool {
        let text = &event.text;
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
            self.line_ends = true;
            return false;
        }
        let comment = text.split_once("--").filter(|_| event.kind.is_statement());
        self.open_comments |= comment.is_some();
        comment.is_some_and(|(_, rest)| contains(rest, " WHERE "))
            // The server always writes these on several lines.
            || match event.kind {
                Kind::Login | Kind::Existing => text.contains(" set "),
                Kind::Rpc => text.starts_with("declare @"),
                _ => false,
            }
    }
}

impl Source for EventXml<'_> {
    fn next(&mut self, facts: &mut Facts) -> Result<Option<Event>, FileFault> {
        while let Some(found) = self.elements.next()? {
            let element = match found {
                Found::Element(element) => element,
                Found::Broken => {
                    facts.broken += 1;
                    continue;
                }
                Found::Between(text) => {
                    note_numbers(text, facts);
                    if let Some(root) = tag_in(text, "RingBufferTarget") {
                        let count = |name| parsed::<u32>(&root, name).map_or(0, u64::from);
                        facts.dropped += count("droppedCount") + self.promised;
                        self.promised = count("truncated").min(1) * count("eventCount");
                        let kept = count("eventCount") + count("droppedCount");
                        facts.overwritten += count("totalEventsProcessed").saturating_sub(kept);
                        facts.truncated |= count("truncated") > 0;
                        self.in_ring_buffer = count("eventCount") > 0;
                    } else if self.in_ring_buffer {
                        self.in_ring_buffer = memmem::find(text, b"</RingBufferTarget").is_none();
                    }
                    continue;
                }
            };
            self.promised = self.promised.saturating_sub(1);
            let (text, is_damaged) = encoding_rs::UTF_8.decode_without_bom_handling(element);
            let Ok((kind, at, mut draft)) = parse(&text) else {
                facts.broken += 1;
                note_numbers(element, facts);
                continue;
            };
            if at % MILLISECOND != 0 {
                self.tick = 1000;
            }
            if let Some(mut event) = draft.finish(kind, at, self.tick, facts) {
                // Saved in a code page, its other characters are lost.
                event.inexact |= is_damaged && event.text.contains('\u{fffd}');
                facts.flattened |= self.lost_line_ends(&event);
                return Ok(Some(event));
            }
        }
        facts.flattened |= self.open_comments && !self.line_ends;
        facts.dropped += std::mem::take(&mut self.promised);
        if self.in_ring_buffer { Err(FileFault::CutEvent) } else { Ok(None) }
    }
}

/// What is left of broken events may still show their numbers, and so how many were lost at either
/// end of the trace, where they leave no hole.
fn note_numbers(remains: &[u8], facts: &mut Facts) {
    const NAME: &[u8] = b"\"event_sequence\"";
    if remains.len() < NAME.len() {
        return;
    }
    let number = |action: &[u8]| {
        let action = &action[..action.len().min(MAX_NUMBER_ACTION)];
        let before_end = &action[..memmem::find(action, b"</value>")?];
        let digits = before_end.rsplit(|byte| *byte == b'>').next()?;
        str::from_utf8(digits).ok()?.parse::<u64>().ok()
    };
    for number in memmem::find_iter(remains, NAME).filter_map(|at| number(&remains[at..])) {
        let (least, most) = facts.broken_numbers.unwrap_or((number, number));
        facts.broken_numbers = Some((least.min(number), most.max(number)));
    }
}

fn parse(text: &str) -> Result<(Kind, Nanos, Draft<'_>), Malformed> {
    let mut tags = Tags::new(text);
    let (event, _) = tags.next()?.ok_or(Malformed)?;
    let kind = names::kind(&attribute(&event, "name").ok_or(Malformed)?);
    let at = attribute(&event, "timestamp").and_then(|at| instant(str::from_utf8(&at).ok()?));
    let mut draft = Draft::default();
    let mut role = None;
    while let Some((tag, has_content)) = tags.next()? {
        match tag.name().as_ref() {
            holder @ (b"data" | b"action") => {
                role = (attribute(&tag, "name").and_then(|name| names::role(&name)))
                    .filter(|role| names::is_wanted(kind, *role, holder == b"action"));
                // Where a stretch of the file is missing, the parts of two events can meet.
                let is_again = |role| !draft.get(role).is_empty();
                let is_single = |role| matches!(role, Role::Sequence | Role::Text);
                if role.is_some_and(|role| is_single(role) && is_again(role)) {
                    return Err(Malformed);
                }
            }
            b"value" if has_content => {
                if let Some(role) = role.take() {
                    draft.set(role, Value::Text(tags.content()?));
                }
            }
            _ => {}
        }
    }
    Ok((kind, at.ok_or(Malformed)?, draft))
}
