//! The numbers that records, fields and values have in the file. They are never changed or reused.

use super::wire::{Context, Encoder, Field, Message, Wire, difference, numeric, put_varint};
use crate::record::*;

/// Lists a struct's fields by tag: first its times, then the rest.
macro_rules! message {
    ($($name:ty {
        $(times: $($time_tag:literal $time:ident),*;)?
        $(edges: $($edge:ident),*;)?
        fields: $($tag:literal $field:ident),*
    })*) => {$(
        #[allow(unused_variables, reason = "not every message has times")]
        impl Message for $name {
            fn encode(&self, encoder: &mut Encoder) {
                $($(encoder.time($time_tag, self.$time);)*)?
                $(self.$field.put($tag, encoder);)*
            }

            #[inline]
            fn field(&mut self, tag: u64, wire: Wire<'_>, context: &Context<'_>) -> Option<()> {
                match tag {
                    $($($time_tag => context.time(wire.varint()?).map(|at| self.$time = at),)*)?
                    $($tag => self.$field.get(wire, context),)*
                    _ => Some(()),
                }
            }

            #[inline]
            fn reset_times(&mut self, at: Nanos) {
                $($(self.$time = at;)*)?
                $($(self.$edge.reset_times(at);)*)?
            }
        }
    )*};
}

/// Numbers an enum's variants from 0. An unknown number reads as the first.
macro_rules! numbered {
    ($($name:ident: $($variant:ident)*;)*) => {$(
        numeric! {
            $name:
            |value| {
                match value { $($name::$variant)|* => () }
                [$($name::$variant),*].iter().position(|v| *v == value).unwrap_or(0) as u64
            },
            |number| {
                const ALL: &[$name] = &[$($name::$variant),*];
                usize::try_from(number).ok().and_then(|n| ALL.get(n)).or(ALL.first()).copied()
            };
        }
    )*};
}

/// Ends a file.
#[derive(Default)]
pub(super) struct Trailer {
    /// Another part follows.
    pub continued: bool,
}

/// [`LinkSettings`] with every default at zero.
#[derive(Default)]
struct Link {
    at: Nanos,
    rtt: Nanos,
    jitter: Nanos,
    bandwidth: Option<u64>,
    window: Option<u64>,
    no_slow_start: bool,
    commit_latency: Nanos,
    seed: u64,
    swept: bool,
    loss: LossRate,
    idle_timeout: Option<Nanos>,
    outage: Option<Outage>,
}

impl From<&LinkChange> for Link {
    fn from(change: &LinkChange) -> Self {
        let link = &change.link;
        Self {
            at: change.at,
            rtt: link.rtt,
            jitter: link.jitter,
            bandwidth: link.bandwidth,
            window: link.window,
            no_slow_start: !link.slow_start,
            commit_latency: link.commit_latency,
            seed: link.seed,
            swept: change.swept,
            loss: link.loss,
            idle_timeout: link.idle_timeout,
            outage: link.outage,
        }
    }
}

impl Link {
    fn into_change(self, source: u16) -> LinkChange {
        let link = LinkSettings {
            rtt: self.rtt,
            jitter: self.jitter,
            bandwidth: self.bandwidth.filter(|&bits| bits > 0),
            window: self.window.filter(|&bytes| bytes > 0),
            slow_start: !self.no_slow_start,
            commit_latency: self.commit_latency,
            seed: self.seed,
            loss: self.loss,
            idle_timeout: self.idle_timeout,
            outage: self.outage,
        };
        LinkChange { source: source.into(), at: self.at, link, swept: self.swept }
    }
}

message! {
    Header { fields: 1 id, 2 part, 3 start_unix, 4 origin, 5 redacted, 6 writer, 7 tagged, 8 scoped_locks }
    Trailer { fields: 1 continued }
    Opened {
        times: 1 at;
        fields: 2 conn, 3 client, 4 server, 5 path, 6 midway, 7 restated, 8 traced, 20 settings
    }
    Traced { fields: 1 tick, 2 lacks_transactions }
    Path { fields: 1 client_rtt, 2 server_rtt }
    Login {
        times: 1 end;
        fields: 2 conn, 3 outcome, 4 encryption, 5 opaque, 6 options, 7 tds_version, 8 server_program,
            9 database, 10 packet_size, 11 mars, 12 features, 13 column_encryption,
            14 data_classification, 15 flights, 16 errors, 17 error, 18 restated,
            50 undelivered, 51 unanswered
    }
    LoginOptions {
        fields: 1 host, 2 user, 3 application, 4 library, 5 language, 6 database, 7 tds_version,
            8 packet_size, 9 process_id, 10 flags, 11 lcid, 12 auth, 13 vector_version
    }
    Flight { times: 1 start, 2 end, 3 sent; fields: 4 direction, 5 bytes }
    Begin { times: 1 at; fields: 2 conn, 3 seq, 4 stream, 5 kind, 6 reset }
    Fragment { times: 1 at; fields: 2 conn, 3 seq, 4 data }
    Exchange {
        edges: client, server;
        fields: 2 conn, 3 seq, 4 stream, 5 kind, 6 reset, 7 client, 8 server, 9 request, 10 response,
            11 calls, 12 rows, 13 rows_affected, 14 commits, 15 stored_bytes, 16 errors, 17 blocked,
            18 outcome, 19 attentions, 20 attention_at, 21 in_transaction, 22 in_transaction_after,
            23 descriptor_issued, 24 possible_commits, 25 fidelity, 40 ack_step, 50 undelivered
    }
    Edge { times: 1 request_start, 2 request_end, 3 response_start, 4 response_end; fields: }
    Flow { fields: 1 bytes, 2 packets }
    Call {
        fields: 1 kind, 2 pattern, 3 subject, 4 access, 5 plain_dml, 6 table, 7 values, 8 request_bytes,
            9 rows, 10 rows_affected, 11 result_sets, 12 outputs, 13 errors, 14 uses, 15 issued, 16 error,
            17 tag, 18 rows_written, 19 locks, 20 usage, 24 isolation, 25 database, 30 keys
    }
    Lock { fields: 1 kind, 2 name, 3 key, 4 database, 5 schema, 6 columns, 7 whole, 8 isolation }
    Usage { fields: 1 cpu, 2 logical_reads, 3 physical_reads, 4 writes }
    // Earlier releases wrote 1 in `Keys`, and 3 and 8 to 12 in `KeyLink`.
    Keys { fields: 2 rows, 3 links }
    KeyLink { fields: 1 place, 2 literal, 4 conn, 5 seq, 6 call, 7 position, 13 known_before }
    Position { fields: 1 row, 2 column }
    Handles { fields: 1 prepared, 2 cursor }
    ServerError { fields: 1 number, 2 class, 3 message }
    Closed { times: 1 at; fields: 2 conn, 3 cause, 4 path, 5 missing_bytes, 6 segments }
    Link {
        times: 1 at;
        fields: 2 rtt, 3 jitter, 4 bandwidth, 5 window, 6 no_slow_start, 7 commit_latency, 8 seed,
            9 swept, 10 loss, 11 idle_timeout, 12 outage
    }
    Outage { times: 1 from, 2 to; fields: }
    Undelivered { fields: 1 segments, 2 before, 3 sending, 4 answering }
    Unanswered { fields: 1 server, 2 waited }
    Timekeeping {
        times: 1 at;
        fields: 2 deliveries, 3 asked, 4 late, 5 late_p99, 6 late_max, 7 stalls
    }
    Stalls { times: 1 longest_from; fields: 2 count, 3 time, 4 longest }
    Mark { times: 1 at; fields: 2 name }
    Gap { times: 1 from, 2 to; fields: 3 cause, 4 exchanges }
    OpenHandle { times: 1 at; fields: 2 conn, 3 handles, 4 pattern }
    Trace {
        times: 1 at;
        fields: 2 tick, 3 events, 4 lost_events, 5 cut_short, 6 duration_floor, 7 inexact_requests,
            8 flattened, 9 local_time, 10 lacks_transactions, 11 lacks_logins, 12 lacks_sessions,
            13 lacks_sequence, 14 lacks_causality, 15 lacks_commit_times, 16 lacks_durations,
            17 earlier_events
    }
    ServerStats { times: 1 at, 2 from; fields: 3 waits, 4 log_writes, 5 data_reads }
    Waited { fields: 1 name, 2 count, 3 time }
}

numeric! {
    ConnId: |conn| conn.0, |number| Some(ConnId(number));
    LossRate: |loss| loss.0.into(), |parts| parts.try_into().ok().map(LossRate);
    Fidelity: |flags| flags.0.into(), |bits| Some(Fidelity(bits as u32));
}

numbered! {
    Origin: Proxy Import LiveReplay Trace;
    Direction: ToServer ToClient;
    LoginOutcome: Unfinished Accepted Refused Redirected;
    Encryption: Unknown None LoginOnly Full Strict;
    Auth: Sql Sspi Federated;
    RequestKind: Other Batch Rpc Transaction Bulk Attention Encrypted ResponseOnly;
    Reset: No Connection KeepTransaction;
    Outcome: Complete Cancelled Unfinished;
    CallKind: Unknown Batch ExecuteSql Prepare PrepareExecute Execute Unprepare CursorOpen CursorFetch
        CursorOperation CursorClose Metadata Procedure Begin Commit Rollback Settings Bulk Attention;
    Access: Unknown Read TempWrite Write;
    LockKind: Write Read Application SessionApplication Release Insert UpdateHint ExclusiveHint;
    Isolation: Unchanged ReadUncommitted ReadCommitted RepeatableRead Serializable Snapshot
        ReadCommittedLock;
    CloseCause: RecordingEnded Client Server ClientReset ServerReset Proxy IdleTimeout Outage;
    GapCause: Unknown WriterBehind WriteFailed Damaged MissingPart EventsLost JobFailed;
}

pub(super) mod kind {
    pub const HEADER: u64 = 1;
    pub const TRAILER: u64 = 2;
    pub const OPENED: u64 = 3;
    pub const LOGIN: u64 = 4;
    pub const BEGIN: u64 = 5;
    pub const FRAGMENT: u64 = 6;
    pub const END: u64 = 7;
    pub const CLOSED: u64 = 8;
    pub const LINK: u64 = 9;
    pub const TIMEKEEPING: u64 = 10;
    pub const MARK: u64 = 11;
    pub const GAP: u64 = 12;
    pub const OPEN_HANDLE: u64 = 13;
    pub const TRACE: u64 = 14;
    pub const SERVER_STATS: u64 = 15;
}

pub(super) fn put(encoder: &mut Encoder, kind: u64, at: Nanos, message: &impl Message) {
    let at = encoder.stored_time(at);
    put_varint(&mut encoder.out, kind);
    put_varint(&mut encoder.out, difference(encoder.base, at));
    encoder.base = at;
    encoder.sized(message);
}

pub(super) fn encode(encoder: &mut Encoder, record: &Record) {
    let at = record.at();
    match record {
        Record::Opened(r) => put(encoder, kind::OPENED, at, &**r),
        Record::Login(r) => put(encoder, kind::LOGIN, at, &**r),
        Record::Begin(r) => put(encoder, kind::BEGIN, at, r),
        Record::Fragment(r) => put(encoder, kind::FRAGMENT, at, r),
        Record::End(r) => put(encoder, kind::END, at, &**r),
        Record::Closed(r) => put(encoder, kind::CLOSED, at, r),
        Record::Link(r) => put(encoder, kind::LINK, at, &Link::from(&**r)),
        Record::Timekeeping(r) => put(encoder, kind::TIMEKEEPING, at, r),
        Record::Mark(r) => put(encoder, kind::MARK, at, r),
        Record::Gap(r) => put(encoder, kind::GAP, at, r),
        Record::OpenHandle(r) => put(encoder, kind::OPEN_HANDLE, at, r),
        Record::Trace(r) => put(encoder, kind::TRACE, at, r),
        Record::ServerStats(r) => put(encoder, kind::SERVER_STATS, at, r),
    }
}

pub(super) fn message<M: Message>(body: &[u8], context: &Context<'_>) -> Option<M> {
    let mut message = M::default();
    message.merge(body, context).map(|()| message)
}

/// `Some(None)` for a kind that is not known, and `None` for a record that is malformed.
pub(super) fn decode(
    kind: u64,
    body: &[u8],
    context: &Context<'_>,
    source: u16,
) -> Option<Option<Record>> {
    macro_rules! of_connection {
        ($variant:ident, $type:ty) => {{
            let mut record = <$type>::default();
            record.merge(body, context)?;
            record.conn = record.conn.in_source(source);
            Record::$variant(record)
        }};
    }
    let mut record = match kind {
        kind::OPENED => of_connection!(Opened, Box<Opened>),
        kind::LOGIN => of_connection!(Login, Box<Login>),
        kind::BEGIN => of_connection!(Begin, Begin),
        kind::FRAGMENT => of_connection!(Fragment, Fragment),
        kind::END => of_connection!(End, Box<Exchange>),
        kind::CLOSED => of_connection!(Closed, Closed),
        kind::OPEN_HANDLE => of_connection!(OpenHandle, OpenHandle),
        kind::LINK => Record::Link(Box::new(message::<Link>(body, context)?.into_change(source))),
        kind::TIMEKEEPING => Record::Timekeeping(message(body, context)?),
        kind::TRACE => Record::Trace(message(body, context)?),
        kind::SERVER_STATS => Record::ServerStats(message(body, context)?),
        kind::MARK => Record::Mark(message(body, context)?),
        kind::GAP => Record::Gap(Gap { source: source.into(), ..message(body, context)? }),
        _ => return Some(None),
    };
    if let Record::End(exchange) = &mut record {
        if exchange.attentions > 0 {
            exchange.attention_at = exchange.attention_at.saturating_add(context.shift);
        }
        if exchange.calls.is_empty() {
            exchange.calls.push(Call::default());
        }
        for keys in exchange.calls.iter_mut().filter_map(|call| call.keys.as_mut()) {
            keys.links.iter_mut().for_each(|link| link.conn = link.conn.in_source(source));
        }
    }
    Some(Some(record))
}
