//! Messages for tests that read as conversations.

use sqlhop_capture::record::*;
use sqlhop_capture::tracker::{Commits, Tracker};
use sqlhop_tds::login7::Login7;
use sqlhop_tds::packet::{PacketType, write_message};
use sqlhop_tds::request::{Proc, write as request};
use sqlhop_tds::token::{Done, id, write as token};
use sqlhop_tds::{Dialect, Version, smp};

pub use Direction::{ToClient, ToServer};

const V: Version = Version::V7_4;

pub fn message(kind: PacketType, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    write_message(&mut out, kind, 0, payload, 512);
    out
}

pub fn batch(text: &str) -> Vec<u8> {
    message(PacketType::BATCH, &request::batch(Dialect::default(), 0, text))
}

pub enum Arg {
    Int(i32),
    Out,
    Sql(&'static str),
}

pub fn rpc(calls: &[(Proc, &[Arg])]) -> Vec<u8> {
    let mut out = request::headers(Dialect::default(), 0);
    for (proc, args) in calls {
        request::call(&mut out, Dialect::default(), *proc);
        for arg in *args {
            match arg {
                Arg::Int(value) => request::int_param(&mut out, Some(*value), false),
                Arg::Out => request::int_param(&mut out, None, true),
                Arg::Sql(text) => request::text_param(&mut out, text),
            }
        }
        out.push(0xFF);
    }
    message(PacketType::RPC, &out)
}

pub fn attention() -> Vec<u8> {
    message(PacketType::ATTENTION, &[])
}

#[derive(Clone, Copy)]
pub enum Says {
    /// Columns of this many `int`s.
    Columns(u8),
    Undescribed,
    /// How many, and how many `int`s in each.
    Rows(usize, usize),
    Inserted(u64),
    Error(&'static str),
    Handle(u16, i32),
    Begin,
    Commit,
    LoginAck,
    Done,
    DoneProc,
    Acknowledged,
    Unknown,
}

pub fn response(tokens: &[Says]) -> Vec<u8> {
    let mut out = Vec::new();
    let done = |out: &mut Vec<u8>, token, status, command, count| {
        token::done(out, V, Done { token, status, command, count })
    };
    for says in tokens {
        match *says {
            Says::Columns(n) => out.extend(
                [vec![id::COLMETADATA, n, 0], [0, 0, 0, 0, 0, 0, 0x38, 0].repeat(n.into())]
                    .concat(),
            ),
            Says::Undescribed => out.extend([id::COLMETADATA, 0xFF, 0xFF]),
            Says::Rows(rows, ints) => {
                out.extend([vec![id::ROW], vec![7; 4 * ints]].concat().repeat(rows))
            }
            Says::Inserted(count) => done(&mut out, id::DONEINPROC, Done::COUNT, 0xC3, count),
            Says::Error(text) => token::message(&mut out, V, 102, 15, text, ""),
            Says::Handle(ordinal, handle) => {
                token::return_int(&mut out, V, ordinal, "", Some(handle))
            }
            Says::Begin => token::env_bytes(&mut out, 8, &9u64.to_le_bytes(), &[]),
            Says::Commit => token::env_bytes(&mut out, 9, &[], &9u64.to_le_bytes()),
            Says::LoginAck => token::login_ack(&mut out, V, "Server", [1, 2, 0, 3]),
            Says::Done => done(&mut out, id::DONE, 0, 0, 0),
            Says::DoneProc => done(&mut out, id::DONEPROC, 0, 0, 0),
            Says::Acknowledged => done(&mut out, id::DONE, Done::ATTENTION, 0, 0),
            Says::Unknown => out.push(0x42),
        }
    }
    message(PacketType::RESPONSE, &out)
}

pub fn login7() -> Vec<u8> {
    let login = Login7 { user: "app".into(), password: "hunter2".into(), ..Login7::default() };
    message(PacketType::LOGIN7, &login.encode().unwrap())
}

pub fn tls(kind: u8, len: u16) -> Vec<u8> {
    [&[kind, 3, 3], &len.to_be_bytes()[..], &vec![0x5A; len.into()]].concat()
}

pub fn on_session(sid: u16, packet: &[u8]) -> Vec<u8> {
    let flags = if packet.is_empty() { smp::flags::ACK } else { smp::flags::DATA };
    let length = (smp::HEADER_LEN + packet.len()) as u32;
    [&smp::Header { flags, sid, length, seqnum: 1, window: 4 }.encode(), packet].concat()
}

/// A tracker on a virtual clock that moves by 10 at each step.
pub struct Talk {
    pub tracker: Tracker,
    pub out: Vec<Record>,
    pub now: Nanos,
}

impl Talk {
    pub fn new(start: fn(Opened, &mut Vec<Record>) -> Tracker) -> Self {
        let mut out = Vec::new();
        Self { tracker: start(Opened::default(), &mut out), out, now: 0 }
    }

    pub fn logged_in() -> Self {
        let mut talk = Self::new(Tracker::tap);
        talk.ask(&login7(), &[Says::LoginAck, Says::Done]);
        talk
    }

    pub fn say(&mut self, direction: Direction, bytes: &[u8]) -> Commits {
        self.now += 10;
        self.tracker.arrived(direction, bytes, self.now, &mut self.out)
    }

    pub fn ask(&mut self, request: &[u8], answer: &[Says]) -> Commits {
        self.say(ToServer, request);
        self.say(ToClient, &response(answer))
    }

    pub fn pass(&mut self, direction: Direction, len: usize, at: Nanos) {
        self.now = at;
        self.tracker.sent(direction, len as u64, at, &mut self.out);
    }

    pub fn close(mut self) -> Vec<Record> {
        self.tracker.closed(CloseCause::Client, self.now + 10, &mut self.out);
        self.out
    }

    pub fn exchanges(self) -> Vec<Exchange> {
        exchanges(&self.close())
    }
}

pub fn exchanges(records: &[Record]) -> Vec<Exchange> {
    records
        .iter()
        .filter_map(|r| if let Record::End(e) = r { Some((**e).clone()) } else { None })
        .collect()
}
