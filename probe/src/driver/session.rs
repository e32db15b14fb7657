//! One connection, behind calls that return how long they took.

use std::cell::Cell;
use std::time::{Duration, Instant};

use sqlhop_net::ConnectionString;
use sqlhop_net::client::{Blocking, ClientError, Server};
use sqlhop_tds::packet::PacketType;
use sqlhop_tds::request::argument::{self, Argument};
use sqlhop_tds::request::write;
use sqlhop_tds::result::ResultSet;
use sqlhop_tds::table::Column;
use sqlhop_tds::token::{Done, Token};
use sqlhop_tds::types::{TypeInfo, Value};
use sqlhop_tds::{Dialect, Utf16};

use super::Error;
use super::job::{Counter, Stop};

/// Longer than ADO.NET's 30 s, since one request here may hold a whole loop.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// A connection that has logged in.
pub struct Session {
    client: Blocking,
    stop: Stop,
    counter: Counter,
    /// How long the server may be silent. Zero means no limit.
    timeout: Duration,
    /// TCP, TLS and the login, with any redirect.
    pub login_time: Duration,
    /// The time that requests have spent in this process, and not waiting for the server.
    pub(crate) busy: Duration,
}

/// What a request returned.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    pub rows: u64,
    pub time: Duration,
}

impl Session {
    pub(super) fn open(
        connection: &ConnectionString,
        mars: bool,
        stop: &Stop,
        counter: &Counter,
    ) -> Result<Self, Error> {
        let server = Server::new(connection).map_err(Error::Settings)?;
        let start = Instant::now();
        let client =
            Blocking::connect_while(&server, server.login(), mars, || !stop.is_cancelled());
        let client = client.map_err(|cause| match cause {
            _ if stop.is_cancelled() => Error::Stopped,
            cause => Error::Login(server.failure(&cause)),
        })?;
        Ok(Self {
            client,
            stop: stop.clone(),
            counter: counter.clone(),
            timeout: connection.command_timeout.unwrap_or(COMMAND_TIMEOUT),
            login_time: counter.count(start),
            busy: Duration::ZERO,
        })
    }

    /// Whether the connection's server sent it on to another.
    pub fn redirected(&self) -> bool {
        self.client.redirected()
    }

    /// Whether MARS was asked for and granted.
    pub fn has_mars(&self) -> bool {
        self.client.granted().mars
    }

    /// Sends an SQL batch and reads all that it returns.
    pub fn batch(&mut self, sql: &str) -> Result<Answer, Error> {
        let request = write::batch(self.dialect(), self.client.descriptor(), sql);
        self.count_rows(PacketType::BATCH, &request, |_| {})
    }

    /// As [`Self::batch`], through `sp_executesql`, with the parameters `@P1` and up.
    pub fn call(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<Answer, Error> {
        self.call_each(sql, arguments, |_| {})
    }

    /// As [`Self::call`], running `on_row` with the count so far before the next row is read.
    pub fn call_each(
        &mut self,
        sql: &str,
        arguments: &[Argument<'_>],
        on_row: impl FnMut(u64),
    ) -> Result<Answer, Error> {
        let request =
            argument::execute_sql(self.dialect(), self.client.descriptor(), sql, arguments)?;
        self.count_rows(PacketType::RPC, &request, on_row)
    }

    /// The first column of every row, where it is an integer.
    pub fn integers(&mut self, sql: &str) -> Result<Vec<i64>, Error> {
        self.column(sql, |info, value| value.integer().filter(|_| info.is_integer()))
    }

    /// The first column of every row, where it is not NULL.
    pub fn texts(&mut self, sql: &str) -> Result<Vec<String>, Error> {
        self.column(sql, text)
    }

    /// The first line of `@@VERSION`.
    pub fn version(&mut self) -> Result<String, Error> {
        let version = self.texts("SELECT @@VERSION")?.pop().unwrap_or_default();
        Ok(version.lines().next().unwrap_or_default().trim().into())
    }

    /// Loads rows as drivers do, and returns how many the server counted. `columns` declares all
    /// of the table's.
    pub(super) fn bulk_load<'a>(
        &mut self,
        table: &str,
        columns: &str,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = Argument<'a>>>,
    ) -> Result<u64, Error> {
        let described = self.payload(&format!("SELECT TOP 0 * FROM {table}"))?;
        let described = ResultSet::first(&described, self.dialect())?.columns;
        self.batch(&format!("INSERT BULK {table} ({columns})"))?;
        let mut loaded = 0;
        self.stream(
            PacketType::BULK,
            &argument::bulk(self.dialect(), &described, rows)?,
            |token| match token {
                Token::Done(done) if done.has(Done::COUNT) => loaded += done.count,
                _ => {}
            },
        )?;
        Ok(loaded)
    }

    fn dialect(&self) -> Dialect {
        self.client.granted().dialect
    }

    fn column<T>(
        &mut self,
        sql: &str,
        read: impl Fn(&TypeInfo, &Value<'_>) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        self.rows(sql, |columns, row| read(&columns.first()?.info, row.first()?))
    }

    /// Every row that `read` makes something of.
    pub(crate) fn rows<T>(
        &mut self,
        sql: &str,
        read: impl Fn(&[Column<'_>], &[Value<'_>]) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let payload = self.payload(sql)?;
        let ResultSet { columns, rows } = ResultSet::first(&payload, self.dialect())?;
        Ok(rows.iter().filter_map(|row| read(&columns, row)).collect())
    }

    fn payload(&mut self, sql: &str) -> Result<Vec<u8>, Error> {
        let request = write::batch(self.dialect(), self.client.descriptor(), sql);
        let read = |client: &mut Blocking, patient: &mut dyn FnMut() -> bool, _: &Cell<bool>| {
            client.whole_response(patient)
        };
        Ok(self.request(PacketType::BATCH, &request, read)?.0)
    }

    fn count_rows(
        &mut self,
        kind: PacketType,
        request: &[u8],
        mut on_row: impl FnMut(u64),
    ) -> Result<Answer, Error> {
        let mut rows = 0;
        let time = self.stream(kind, request, |token| {
            if *token == Token::Row {
                rows += 1;
                on_row(rows);
            }
        })?;
        Ok(Answer { rows, time })
    }

    fn stream(
        &mut self,
        kind: PacketType,
        request: &[u8],
        mut each: impl FnMut(&Token<'_>),
    ) -> Result<Duration, Error> {
        let read =
            |client: &mut Blocking, patient: &mut dyn FnMut() -> bool, heard: &Cell<bool>| {
                client.response(patient, |token| {
                    heard.set(true);
                    each(token);
                })
            };
        Ok(self.request(kind, request, read)?.1)
    }

    /// Times one request. `read` sets its flag on hearing from the server, which starts the
    /// time-out anew.
    fn request<T>(
        &mut self,
        kind: PacketType,
        request: &[u8],
        read: impl FnOnce(
            &mut Blocking,
            &mut dyn FnMut() -> bool,
            &Cell<bool>,
        ) -> Result<T, ClientError>,
    ) -> Result<(T, Duration), Error> {
        let Self { client, stop, timeout, .. } = self;
        if stop.is_cancelled() {
            return Err(Error::Stopped);
        }
        let (start, idle, heard) = (Instant::now(), client.idle(), Cell::new(false));
        let mut silent_since = start;
        let mut patient = || {
            if heard.take() {
                silent_since = Instant::now();
            }
            !stop.is_cancelled() && (timeout.is_zero() || silent_since.elapsed() < *timeout)
        };
        client.send(kind, 0, request);
        let value = read(client, &mut patient, &heard).map_err(|error| match error {
            ClientError::Statement { number, message } => Error::Server { number, message },
            _ if stop.is_cancelled() => Error::Stopped,
            ClientError::TimedOut => Error::TimedOut,
            other => Error::Broken(other),
        })?;
        let time = self.counter.count(start);
        self.busy += time.saturating_sub(self.client.idle() - idle);
        Ok((value, time))
    }
}

/// `None` for NULL.
pub(crate) fn text(info: &TypeInfo, value: &Value<'_>) -> Option<String> {
    let bytes = value.bytes()?;
    Some(match info.is_utf16() {
        true => Utf16(&bytes).to_string(),
        false => String::from_utf8_lossy(&bytes).into(),
    })
}
