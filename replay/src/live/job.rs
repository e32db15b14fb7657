//! One step's work on a connection: which message goes next, and what its answer means. It owns
//! no socket and reads no clock.

use std::collections::VecDeque;
use std::io;

use smallvec::SmallVec;
use sqlhop_capture::record::{Exchange, Nanos, Outcome, RequestKind, Reset};
use sqlhop_tds::packet::{PacketType, status};
use sqlhop_tds::request::{TransactionOp, write};

use super::Part;
use super::bodies::Body;
use super::compose::{Fault, Handle, Issued};
use super::tally::{Difference, Results, Skip, Tally, has_results};

/// What a connection remembers from one step to the next.
#[derive(Default)]
pub(super) struct Session {
    pub issued: Issued,
    /// Whether the last recorded request was sent, so that transactions are as they were.
    in_step: bool,
    /// Some servers give a transaction no descriptor.
    in_transaction: bool,
    /// A transaction that `--commit-every` began is open.
    grouping: bool,
    /// An error ended a transaction that goes on in the recording. Its remaining writes would
    /// each commit by themselves, even if it was rolled back in the end.
    transaction_lost: bool,
    /// A `USE` did not take effect, so writes would land in another database than they did.
    astray: bool,
    /// The streams on which the server waits for bulk data.
    expecting_bulk: SmallVec<[u16; 1]>,
}

pub(super) struct Message {
    pub kind: PacketType,
    pub reset: u8,
    pub body: Body,
    pub cancel: Option<Cancel>,
    /// How long its requests took in the recording.
    pub recorded: Nanos,
    /// How long the application took to read the response, where it was the slower side.
    pub reading: Nanos,
}

/// When the application sent an attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cancel {
    /// A time-out, counted from the request's start.
    After(Nanos),
    /// It had seen enough, counted from the response's start.
    IntoResponse(Nanos),
}

impl Message {
    fn own(kind: PacketType, payload: Vec<u8>) -> Self {
        Self { kind, reset: 0, body: payload.into(), cancel: None, recorded: 0, reading: 0 }
    }
}

#[derive(Default)]
pub(super) struct Job {
    pub stream: u16,
    pub parts: VecDeque<Part>,
    pub begin_before: bool,
    pub commit_after: bool,
    /// An attention is owed, since the response ended before the recorded one was due.
    pub attention_after: bool,
    /// How many of `parts` the message under way carries.
    sent: usize,
    origins: SmallVec<[Option<(usize, usize)>; 1]>,
}

impl Job {
    /// The next message, or `None` when the step is done.
    pub fn next(
        &mut self,
        session: &mut Session,
        tally: &mut Tally,
    ) -> io::Result<Option<Message>> {
        self.sent = 0;
        if std::mem::take(&mut self.attention_after) {
            return Ok(Some(Message::own(PacketType::ATTENTION, Vec::new())));
        }
        while let Some(part) = self.parts.front() {
            let recorded = &part.recorded;
            let bulk = recorded.kind == RequestKind::Bulk;
            let expected = session.expecting_bulk.iter().position(|&s| s == self.stream);
            let skip = part.verdict.skip.or(match () {
                () if bulk && expected.is_none() => Some(Skip::BulkNotStarted),
                () if part.verdict.writes && session.transaction_lost => {
                    Some(Skip::TransactionLost)
                }
                () if part.verdict.writes && session.astray && recorded.reset == Reset::No => {
                    Some(Skip::WrongDatabase)
                }
                () => None,
            });
            if let Some(at) = expected {
                session.expecting_bulk.swap_remove(at);
                if bulk && skip.is_some() {
                    return Ok(Some(Message::own(PacketType::ATTENTION, Vec::new())));
                }
            }
            // The transaction's BEGIN was before the recording, or in a request that was skipped.
            let joined_late = skip.is_none()
                && !std::mem::replace(&mut session.in_step, true)
                && recorded.in_transaction;
            // A transaction that the application opened is not the replay's to commit.
            session.grouping |= self.begin_before && !session.in_transaction;
            if (std::mem::take(&mut self.begin_before) || joined_late) && !session.in_transaction {
                return Ok(Some(transaction(&session.issued, TransactionOp::Begin, tally)));
            }
            let fault = match skip {
                Some(reason) => Fault::Skip(reason),
                None => match self.compose(session, tally) {
                    Ok(message) => return Ok(Some(message)),
                    Err(fault) => fault,
                },
            };
            match (fault, self.parts.pop_front()) {
                (Fault::Spool(error), _) => return Err(error),
                (Fault::Skip(reason), Some(part)) => {
                    tally.skip(&part.recorded, reason);
                    session.pass(&part.recorded);
                    session.astray |= part.verdict.switches_database;
                    session.in_step = false;
                    // Whether it committed or rolled back is not known, and its locks must go.
                    let ended = part.recorded.in_transaction && !part.recorded.in_transaction_after;
                    if ended && session.in_transaction {
                        return Ok(Some(transaction(
                            &session.issued,
                            TransactionOp::Rollback,
                            tally,
                        )));
                    }
                }
                (_, None) => {}
            }
        }
        if std::mem::take(&mut self.commit_after) && std::mem::take(&mut session.grouping) {
            session.transaction_lost = false;
            if session.in_transaction {
                return Ok(Some(transaction(&session.issued, TransactionOp::Commit, tally)));
            }
        }
        Ok(None)
    }

    fn compose(&mut self, session: &mut Session, tally: &mut Tally) -> Result<Message, Fault> {
        let parts = self.parts.make_contiguous();
        let kind = match parts[0].recorded.kind {
            RequestKind::Batch => PacketType::BATCH,
            RequestKind::Rpc => PacketType::RPC,
            RequestKind::Transaction => PacketType::TRANSACTION,
            RequestKind::Bulk => PacketType::BULK,
            RequestKind::Attention => PacketType::ATTENTION,
            _ => return Err(Fault::Skip(Skip::Undecoded)),
        };
        let body = if matches!(kind, PacketType::BULK | PacketType::ATTENTION) {
            (self.sent, self.origins) = (1, SmallVec::new());
            std::mem::take(&mut parts[0].body)
        } else {
            let composed = session.issued.compose(parts)?;
            (self.sent, self.origins) = (composed.parts, composed.origins);
            if let Some(reason) = composed.cut {
                *tally.unmerged.entry(reason).or_default() += 1;
            }
            composed.payload.into()
        };
        tally.sent += u64::from(kind != PacketType::ATTENTION);
        tally.merged += if self.sent > 1 { self.sent as u64 } else { 0 };

        let (first, sent) = (&parts[0].recorded, &parts[..self.sent]);
        let reset = match first.reset {
            Reset::No => 0,
            Reset::Connection => status::RESET,
            Reset::KeepTransaction => status::RESET_KEEP_TRANSACTION,
        };
        let sum = |time: fn(&Exchange) -> Nanos| {
            sent.iter().fold(0, |sum: Nanos, part| sum.saturating_add(time(&part.recorded)))
        };
        let (recorded, reading) = (sum(Exchange::duration), sum(|exchange| exchange.blocked));
        let cancel = cancel_of(first).filter(|_| kind != PacketType::ATTENTION);
        Ok(Message { kind, reset, body, cancel, recorded, reading })
    }

    /// Takes the answer to the message that [`Self::next`] gave.
    pub fn answered(
        &mut self,
        live: &Exchange,
        timed_out: bool,
        session: &mut Session,
        tally: &mut Tally,
    ) {
        session.in_transaction = live.in_transaction_after;
        session.issued.descriptor = match live.descriptor_issued {
            _ if !live.in_transaction_after => 0,
            0 => session.issued.descriptor,
            issued => issued,
        };
        let sent = &self.parts.make_contiguous()[..self.sent];
        let Some(last) = sent.last() else {
            tally.own_failures += u64::from(live.errors > 0 || timed_out);
            return;
        };
        if last.verdict.opens_bulk && live.errors == 0 && !timed_out {
            session.expecting_bulk.push(self.stream);
        }

        let diverged = tally.diverged;
        let (before, after) = (Results::of_exchanges(sent.iter().map(|p| &p.recorded)), live);
        let together = before.differs(Results::of_exchanges([after]));
        let by_call = self.origins.len() == live.calls.len();
        let mut calls = self.origins.iter().zip(&live.calls).filter_map(|(o, c)| Some(((*o)?, c)));
        let mut next = calls.next();
        for (index, part) in sent.iter().enumerate() {
            let recorded = &part.recorded;
            session.pass(recorded);
            let mut difference = None;
            while let Some(((_, number), answer)) = next.filter(|next| next.0.0 == index) {
                if let Some(call) = recorded.calls.get(number) {
                    for handle in Handle::each(call.issued) {
                        if let live @ (1.. | ..-1) = handle.among(answer.issued) {
                            session.issued.handles.insert(handle, live);
                        }
                    }
                    let differs = Results::of_call(call).differs(Results::of_call(answer));
                    difference = difference.or(differs.map(|d| (call.pattern.clone(), d)));
                }
                next = calls.next();
            }
            if !recorded.kind.is_request() {
                continue;
            }
            let compared = has_results(recorded) && has_results(live);
            let whole = match () {
                () if timed_out => Some(Difference::TimedOut),
                () if compared => together.clone().filter(|_| !by_call || sent.len() == 1),
                () => loosely_differs(recorded, live),
            };
            let difference = difference.filter(|_| compared && by_call && !timed_out);
            match difference.or(whole.map(|whole| (recorded.pattern(), whole))) {
                Some((pattern, difference)) => tally.diverge(pattern, difference),
                None => {
                    tally.matched += 1;
                    tally.uncompared += u64::from(!compared);
                }
            }
        }
        if last.verdict.switches_database || sent[0].recorded.reset != Reset::No {
            session.astray =
                last.verdict.switches_database && (live.errors > last.recorded.errors || timed_out);
        }
        let goes_on = session.grouping || last.recorded.in_transaction_after;
        let failed = tally.diverged > diverged && (live.errors > 0 || timed_out);
        session.transaction_lost |= goes_on && failed && !live.in_transaction_after;
        self.parts.drain(..std::mem::take(&mut self.sent));
    }

    /// Accounts for what is left. The requests under way diverge by `difference`, if there is one.
    pub fn abandon(self, difference: Option<&Difference>, reason: Skip, tally: &mut Tally) {
        for (index, part) in self.parts.iter().enumerate() {
            let under_way = index < self.sent && part.recorded.kind.is_request();
            match difference.filter(|_| under_way) {
                Some(difference) => tally.diverge(part.recorded.pattern(), difference.clone()),
                None => tally.skip(&part.recorded, part.verdict.skip.unwrap_or(reason)),
            }
        }
    }
}

impl Session {
    /// Notes that a recorded request is behind us, sent or not.
    fn pass(&mut self, recorded: &Exchange) {
        // Servers reuse numbers, so an older handle must not answer to this one's.
        for handle in recorded.calls.iter().flat_map(|call| Handle::each(call.issued)) {
            self.issued.handles.remove(&handle);
        }
        if !self.grouping && (!recorded.in_transaction_after || recorded.descriptor_issued != 0) {
            self.transaction_lost = false;
        }
    }
}

fn transaction(issued: &Issued, op: TransactionOp, tally: &mut Tally) -> Message {
    tally.sent += 1;
    let Issued { dialect, descriptor, .. } = *issued;
    if dialect.version.is_wide() {
        return Message::own(PacketType::TRANSACTION, write::transaction(dialect, descriptor, op));
    }
    let text = match op {
        TransactionOp::Begin => "BEGIN TRANSACTION",
        TransactionOp::Commit => "COMMIT TRANSACTION",
        _ => "ROLLBACK TRANSACTION",
    };
    Message::own(PacketType::BATCH, write::batch(dialect, descriptor, text))
}

fn cancel_of(recorded: &Exchange) -> Option<Cancel> {
    let (at, edge) = (recorded.attention_at, recorded.client);
    (recorded.attentions > 0).then(|| match at.checked_sub(edge.response_start) {
        Some(into) if edge.response_start > edge.request_end => Cancel::IntoResponse(into),
        _ => Cancel::After(at.saturating_sub(edge.request_start)),
    })
}

/// Where one side's counts are not whole, only a new error or a finished write tells.
fn loosely_differs(recorded: &Exchange, live: &Exchange) -> Option<Difference> {
    let (before, now) = (recorded.rows_affected, live.rows_affected);
    match Results::of_exchanges([recorded]).differs(Results::of_exchanges([live]))? {
        _ if live.outcome != Outcome::Complete => None,
        new @ Difference::Error { recorded: None, .. } => Some(new),
        _ if recorded.outcome == Outcome::Cancelled && before != now => {
            Some(Difference::RowsAffected { recorded: before, replayed: now })
        }
        _ => None,
    }
}
