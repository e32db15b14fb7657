//! An event of a trace, whichever format it came in.

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashMap;
use sqlhop_capture::record::{Nanos, Text, Usage};
use sqlhop_tds::Utf16;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::error::FileFault;

/// Distinct clients whose names are kept ready. Past it, they are read afresh.
const MAX_CLIENTS: usize = 16_384;
/// SQL Server's own names stop at 128 characters.
const MAX_NAME: usize = 512;
/// The year 2116, beyond which a capture cannot count.
const MAX_TIME: Nanos = 1 << 62;
/// A request that claims to have run for over a month has a damaged duration.
const MAX_DURATION: Nanos = 31 * 86_400 * 1_000_000_000;

/// One trace file being read.
pub trait Source {
    /// The next event in the file's own order. Nothing more is read after an error.
    fn next(&mut self, facts: &mut Facts) -> Result<Option<Event>, FileFault>;
}

/// What the files say besides their events.
#[derive(Default)]
pub struct Facts {
    /// Events that could not be read.
    pub broken: u64,
    /// The least and the greatest sequence number that is legible in what is left of those.
    pub broken_numbers: Option<(u64, u64)>,
    /// Requests with neither a start nor an end.
    pub untimed: u64,
    /// Statements with a start, and neither an end nor a duration.
    pub without_duration: u64,
    /// Events that a ring buffer says it dropped or left out of its XML.
    pub dropped: u64,
    /// Events that a ring buffer had let go before it was read.
    pub overwritten: u64,
    /// Whether the file says that its session records begins, commits and rollbacks.
    listed: [bool; 3],
    saw_transaction: bool,
    pub duration_filter: bool,
    /// The times are in the server's zone, which the file does not name.
    pub local_time: bool,
    /// A ring buffer held more than its XML could.
    pub truncated: bool,
    /// Some XML came through a grid that turned its line ends into spaces.
    pub flattened: bool,
    pub server: Text,
    clients: HashMap<u64, Rc<Client>>,
}

impl Facts {
    /// The session was set to record events of this kind, whether or not any came.
    pub fn list(&mut self, kind: Kind) {
        for (listed, of) in self.listed.iter_mut().zip([Kind::Begin, Kind::Commit, Kind::Rollback])
        {
            *listed |= kind == of;
        }
    }

    pub fn lacks_transactions(&self) -> bool {
        if self.listed.contains(&true) {
            self.listed.contains(&false)
        } else {
            !self.saw_transaction
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Batch,
    Rpc,
    /// `sp_reset_connection`, which rides on the next request.
    Reset,
    /// Transaction-manager requests, as they complete, and the start of any of them.
    Begin,
    Commit,
    Rollback,
    Save,
    TransactionStarting,
    /// A transaction became a distributed one.
    Promote,
    Login,
    Logout,
    /// A connection that was open when the trace began.
    Existing,
    Attention,
    /// Events were lost from `duration` before it.
    Gap,
    /// It matters only for its sequence number.
    #[default]
    Other,
}

impl Kind {
    pub fn is_statement(self) -> bool {
        matches!(self, Self::Batch | Self::Rpc)
    }

    pub fn is_transaction(self) -> bool {
        matches!(self, Self::Begin | Self::Commit | Self::Rollback | Self::Save)
    }

    pub fn is_request(self) -> bool {
        self.is_statement() || self.is_transaction()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Unknown,
    Ok,
    Error,
    Abort,
}

/// What a pool's reset says that it does to an open transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResetOption {
    #[default]
    Unknown,
    Ordinary,
    KeepsTransaction,
}

/// Who is at the other end of a session. What the trace does not say is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Client {
    pub application: Text,
    pub host: Text,
    pub login: Text,
    pub database: Text,
    pub process_id: u32,
}

impl Client {
    /// Tells one running program from another.
    pub fn process(&self) -> u64 {
        // One process may give each of its libraries' connections another name.
        let program =
            if self.process_id == 0 { self.application.id() } else { self.process_id.into() };
        program ^ self.host.id().rotate_left(21)
    }

    /// Events carry different parts of a client's name, so only what both give is compared.
    pub fn differs_from(&self, other: &Self) -> bool {
        let parts = |c: &Self| [c.application.id(), c.host.id(), c.process_id.into()];
        parts(self).into_iter().zip(parts(other)).any(|(a, b)| a != 0 && b != 0 && a != b)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub kind: Kind,
    /// When it ended, in nanoseconds since the Unix epoch, to within `tick`.
    pub at: Nanos,
    pub tick: Nanos,
    /// The time to sort it by.
    pub order: Nanos,
    pub duration: Nanos,
    /// The file that it came from, in the order in which they were opened.
    pub file: u32,
    pub session: Option<u64>,
    pub sequence: Option<u64>,
    /// Shared by the events of one client message, or 0.
    pub activity: u64,
    pub client: Option<Rc<Client>>,
    /// The batch or the call as T-SQL, or a login's options.
    pub text: String,
    /// The text is known not to be what the client sent.
    pub inexact: bool,
    pub usage: Usage,
    pub rows: u64,
    pub ending: Ending,
    /// Of a login or a logout: whether a pool reused the connection, if the trace says.
    pub pooled: Option<bool>,
    /// Of a reset.
    pub reset_option: ResetOption,
    /// The reset that this request carries leaves the transaction open.
    pub keeps_transaction: bool,
    /// A rollback that leaves the transaction open.
    pub to_savepoint: bool,
    /// Only a later event can say what it did to its transaction.
    pub in_doubt: bool,
    /// A commit or rollback that begins the next transaction too.
    pub begins_next: bool,
    /// A session's first request, in a transaction that was begun before the trace.
    pub in_transaction: bool,
    /// It failed and took its transaction with it, as the next begin shows.
    pub ends_transaction: bool,
    /// An RPC whose message holds the session's next one too.
    pub continued: bool,
}

impl Event {
    pub fn start(&self) -> Nanos {
        self.at.saturating_sub(self.duration)
    }

    pub fn process(&self) -> u64 {
        self.client.as_ref().map_or(0, |client| client.process())
    }

    /// Where the trace has no session ids, each program counts as one session.
    pub fn session_key(&self) -> u64 {
        self.session.unwrap_or_else(|| self.process())
    }
}

/// What a field, an action or a column means here. Times are microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Text,
    Procedure,
    Duration,
    Cpu,
    LogicalReads,
    PhysicalReads,
    Writes,
    Rows,
    Result,
    Success,
    ResetOption,
    Pooled,
    BeginsNext,
    Session,
    ConnectionId,
    Sequence,
    Activity,
    Application,
    Host,
    Login,
    WindowsLogin,
    Database,
    ProcessId,
}

const ROLES: usize = Role::ProcessId as usize + 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value<'a> {
    #[default]
    Absent,
    Number(u64),
    Text(Cow<'a, str>),
    Utf16(&'a [u8]),
    Bytes(&'a [u8]),
}

impl Value<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Absent | Self::Number(_) => &[],
            Self::Text(text) => text.as_bytes(),
            Self::Utf16(bytes) | Self::Bytes(bytes) => bytes,
        }
    }

    pub fn is_empty(&self) -> bool {
        !matches!(self, Self::Number(_)) && self.bytes().is_empty()
    }

    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => match text.trim() {
                word if word.eq_ignore_ascii_case("true") => Some(1),
                word if word.eq_ignore_ascii_case("false") => Some(0),
                digits => digits.parse().ok(),
            },
            _ => None,
        }
    }

    pub fn into_string(self) -> String {
        match self {
            Self::Text(text) => text.into_owned(),
            Self::Utf16(bytes) => Utf16(bytes).decode(),
            _ => String::new(),
        }
    }
}

/// An event's values, as a reader finds them.
#[derive(Default)]
pub struct Draft<'a>([Value<'a>; ROLES]);

impl<'a> Draft<'a> {
    /// The first value that is not empty stands, so a field outranks an action of its name.
    #[inline]
    pub fn set(&mut self, role: Role, value: Value<'a>) {
        if self.get(role).is_empty() {
            self.0[role as usize] = value;
        }
    }

    pub fn get(&self, role: Role) -> &Value<'a> {
        &self.0[role as usize]
    }

    pub fn take(&mut self, role: Role) -> Value<'a> {
        std::mem::take(&mut self.0[role as usize])
    }

    pub fn number(&self, role: Role) -> Option<u64> {
        self.get(role).number()
    }

    /// `None`, and one more broken event, where its times or names are impossible.
    pub fn finish(
        &mut self,
        kind: Kind,
        at: Nanos,
        tick: Nanos,
        facts: &mut Facts,
    ) -> Option<Event> {
        let sequence = self.number(Role::Sequence);
        let mut event = Event { kind, at, order: at, tick, sequence, ..Event::default() };
        let nanos = |role| Some(self.number(role)?.saturating_mul(1000));
        if kind.is_request() {
            event.duration = nanos(Role::Duration).unwrap_or(0);
        }
        if at >= MAX_TIME || event.duration > MAX_DURATION.min(at) || self.has_zeroed_name() {
            facts.broken += 1;
            return None;
        }
        if kind == Kind::Other {
            return Some(event);
        }
        facts.saw_transaction |= kind.is_transaction();
        event.usage = Usage {
            cpu: nanos(Role::Cpu),
            logical_reads: self.number(Role::LogicalReads),
            physical_reads: self.number(Role::PhysicalReads),
            writes: self.number(Role::Writes),
        };
        let connection = self.get(Role::ConnectionId).bytes();
        let connection = || (!connection.is_empty()).then(|| xxh3_64(connection));
        event.session = self.number(Role::Session).or_else(connection);
        event.rows = self.number(Role::Rows).unwrap_or(0);
        event.pooled = self.number(Role::Pooled).map(|flag| flag != 0);
        event.begins_next = self.number(Role::BeginsNext).is_some_and(|flag| flag != 0);
        event.ending = self.ending();
        event.activity = self.activity();
        event.client = Some(self.client(&mut facts.clients));
        event.text = self.take(Role::Text).into_string();
        // Damage leaves zeros, which cannot be told from a value's own.
        event.inexact = event.text.contains('\0');
        if kind == Kind::Rpc {
            if event.text.is_empty() {
                event.text = format!("exec {}", self.take(Role::Procedure).into_string());
                event.inexact = true;
            }
            if event.text.trim().eq_ignore_ascii_case("exec sp_reset_connection") {
                event.kind = Kind::Reset;
                event.reset_option = self.reset_option();
            }
        }
        Some(event)
    }

    /// An `.xel` file gives the label, and XML the number. Ordinary resets say KeepDTCXact.
    fn reset_option(&self) -> ResetOption {
        let option = self.get(Role::ResetOption);
        match (option.bytes().trim_ascii(), option.number()) {
            (b"KeepXact", _) | (_, Some(2)) => ResetOption::KeepsTransaction,
            (b"KeepDTCXact" | b"None", _) | (_, Some(0 | 1)) => ResetOption::Ordinary,
            _ => ResetOption::Unknown,
        }
    }

    fn ending(&self) -> Ending {
        if self.number(Role::Success) == Some(0) {
            return Ending::Error;
        }
        let result = self.get(Role::Result);
        match (result.bytes().trim_ascii(), result.number()) {
            (b"OK", _) | (_, Some(0)) => Ending::Ok,
            (b"Error", _) | (_, Some(1)) => Ending::Error,
            (b"Abort", _) | (_, Some(2)) => Ending::Abort,
            _ => Ending::Unknown,
        }
    }

    /// No name ends in a zero, unless the file is damaged there.
    fn has_zeroed_name(&self) -> bool {
        let names = [Role::Application, Role::Host, Role::Login, Role::Database];
        names.into_iter().any(|role| self.get(role).bytes().ends_with(&[0; 4]))
    }

    /// An activity id is a GUID and a counter.
    fn activity(&self) -> u64 {
        let (guid, zero) = match self.get(Role::Activity) {
            Value::Text(text) => (text.trim().as_bytes().get(..36), b'0'),
            value => (value.bytes().get(..16), 0),
        };
        guid.filter(|guid| guid.iter().any(|byte| ![zero, b'-'].contains(byte))).map_or(0, xxh3_64)
    }

    fn client(&mut self, known: &mut HashMap<u64, Rc<Client>>) -> Rc<Client> {
        let windows_login = self.take(Role::WindowsLogin);
        self.set(Role::Login, windows_login);
        let process_id = self.number(Role::ProcessId).unwrap_or(0);
        let names = [Role::Application, Role::Host, Role::Login, Role::Database];
        let hash = |hash, role: &Role| xxh3_64_with_seed(self.get(*role).bytes(), hash);
        let key = names.iter().fold(process_id, hash);
        if known.len() >= MAX_CLIENTS {
            known.clear();
        }
        let new = || {
            let [application, host, login, database] = names.map(|role| {
                let name = self.take(role).into_string();
                Text::from(&name[..name.floor_char_boundary(MAX_NAME)])
            });
            Rc::new(Client { application, host, login, database, process_id: process_id as u32 })
        };
        known.entry(key).or_insert_with(new).clone()
    }
}
