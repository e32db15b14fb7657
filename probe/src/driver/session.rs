//! One tiberius connection, behind blocking calls that return how long they took.

use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use sqlhop_net::address::Address;
use sqlhop_net::{ConnectionString, Encrypt};
use tiberius::error::Error as DriverError;
use tiberius::{AuthMethod, Config, EncryptionLevel, FromSqlOwned, QueryItem, ToSql, TokenRow};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::{Error, Target};

type Client = tiberius::Client<Compat<TcpStream>>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer than ADO.NET's 30 s, since one request here may hold a whole loop.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 4;

pub struct Session {
    client: Client,
    runtime: Runtime,
    target: Target,
    /// TCP, TLS and the login, with any redirect.
    pub login_time: Duration,
    /// The connection's server sent it on to another.
    pub redirected: bool,
    /// The time that requests have spent in the driver, and not waiting for the server.
    pub(crate) busy: Duration,
}

/// What a request returned.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    pub rows: u64,
    pub time: Duration,
}

impl Session {
    pub fn open(target: &Target) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let connection = &target.connection;
        let mut config = config(connection)?;
        let mut server = connection.server.clone();
        let timeout = connection.connect_timeout.filter(|t| !t.is_zero());
        let start = Instant::now();
        for redirects in 0..=MAX_REDIRECTS {
            let (address, socket) = dial(&server, timeout.unwrap_or(CONNECT_TIMEOUT))?;
            config.host(&address.host);
            config.port(socket.peer_addr()?.port());
            socket.set_nonblocking(true)?;
            let login = async {
                Client::connect(config.clone(), TcpStream::from_std(socket)?.compat_write()).await
            };
            match runtime.block_on(target.stop.run_until_cancelled(login)).ok_or(Error::Stopped)? {
                Ok(client) => {
                    let (login_time, redirected) = (target.count(start), redirects > 0);
                    return Ok(Self {
                        client,
                        runtime,
                        target: target.clone(),
                        login_time,
                        redirected,
                        busy: Duration::ZERO,
                    });
                }
                Err(DriverError::Routing { host, port }) => {
                    server = format!("{},{port}", host.split('\\').next().unwrap_or_default());
                }
                Err(error) => return Err(Error::at_login(&server, error)),
            }
        }
        let cause = format!("it was redirected more than {MAX_REDIRECTS} times");
        Err(Error::Handshake { server, cause })
    }

    /// Sends an SQL batch and reads all that it returns.
    pub fn batch(&mut self, sql: &str) -> Result<Answer, Error> {
        self.answer(async |client| count_rows(client.simple_query(sql).await?, |_| {}).await)
    }

    /// As [`Self::batch`], through `sp_executesql`, with the parameters `@P1` and up.
    pub fn call(&mut self, sql: &str, parameters: &[&dyn ToSql]) -> Result<Answer, Error> {
        self.call_each(sql, parameters, |_| {})
    }

    /// As [`Self::call`], running `on_row` with the count so far before the next row is read.
    pub fn call_each(
        &mut self,
        sql: &str,
        parameters: &[&dyn ToSql],
        on_row: impl FnMut(u64),
    ) -> Result<Answer, Error> {
        self.answer(async |client| count_rows(client.query(sql, parameters).await?, on_row).await)
    }

    /// The first column of every row.
    pub fn column<T: FromSqlOwned>(&mut self, sql: &str) -> Result<Vec<T>, Error> {
        let read = async |client: &mut Client| {
            let rows = client.simple_query(sql).await?.into_first_result().await?;
            let cells = rows.into_iter().filter_map(|row| row.into_iter().next());
            cells.filter_map(|cell| T::from_sql_owned(cell).transpose()).collect()
        };
        Ok(self.request(read)?.0)
    }

    /// The first line of `@@VERSION`.
    pub fn version(&mut self) -> Result<String, Error> {
        let version = self.column::<String>("SELECT @@VERSION")?.pop().unwrap_or_default();
        Ok(version.lines().next().unwrap_or_default().trim().into())
    }

    pub fn bulk_load(
        &mut self,
        table: &str,
        rows: impl Iterator<Item = TokenRow<'static>>,
    ) -> Result<Answer, Error> {
        self.answer(async |client| {
            let mut load = client.bulk_insert(table).await?;
            for row in rows {
                load.send(row).await?;
            }
            Ok(load.finalize().await?.total())
        })
    }

    fn answer(
        &mut self,
        request: impl AsyncFnOnce(&mut Client) -> tiberius::Result<u64>,
    ) -> Result<Answer, Error> {
        self.request(request).map(|(rows, time)| Answer { rows, time })
    }

    fn request<T>(
        &mut self,
        request: impl AsyncFnOnce(&mut Client) -> tiberius::Result<T>,
    ) -> Result<(T, Duration), Error> {
        let start = Instant::now();
        let mut stoppable = pin!(self.target.stop.run_until_cancelled(request(&mut self.client)));
        let metered = poll_fn(|context| {
            let woken = Instant::now();
            let state = stoppable.as_mut().poll(context);
            self.busy += woken.elapsed();
            state
        });
        let value = self.runtime.block_on(metered).ok_or(Error::Stopped)??;
        Ok((value, self.target.count(start)))
    }
}

fn dial(server: &str, timeout: Duration) -> Result<(Address, std::net::TcpStream), Error> {
    let address = server.parse::<Address>().map_err(|e| Error::Connect(e.to_string()))?;
    let socket = address.connect(timeout).map_err(|e| Error::Connect(e.to_string()))?;
    socket.set_nodelay(true)?;
    Ok((address, socket))
}

async fn count_rows(
    mut results: tiberius::QueryStream<'_>,
    mut on_row: impl FnMut(u64),
) -> tiberius::Result<u64> {
    let mut rows = 0;
    while let Some(item) = results.try_next().await? {
        if let QueryItem::Row(_) = item {
            rows += 1;
            on_row(rows);
        }
    }
    Ok(rows)
}

fn config(connection: &ConnectionString) -> Result<Config, Error> {
    let mut config = Config::new();
    config.authentication(authentication(connection)?);
    config.encryption(match connection.encrypt {
        Encrypt::Optional => EncryptionLevel::Off,
        Encrypt::Mandatory => EncryptionLevel::Required,
        Encrypt::Strict => EncryptionLevel::Strict,
    });
    if connection.trust_server_certificate {
        config.trust_cert();
    } else if let Some(path) = &connection.server_certificate {
        config.trust_cert_ca(path.display());
    } else if connection.encrypt == Encrypt::Optional {
        // As Microsoft's drivers do when they are not asked to encrypt.
        config.trust_cert();
    }
    if let Some(name) = &connection.host_name_in_certificate {
        config.hostname_in_certificate(name);
    }
    if let Some(database) = &connection.database {
        config.database(database);
    }
    if let Some(name) = &connection.workstation {
        config.client_name(name);
    }
    if let Some(size) = connection.packet_size {
        config.packet_size(size);
    }
    config.application_name(connection.application_name.as_deref().unwrap_or("sqlhop"));
    config.readonly(connection.read_only_intent);
    let limit =
        |asked: Option<Duration>, default| Some(asked.unwrap_or(default)).filter(|t| !t.is_zero());
    config.handshake_timeout(limit(connection.connect_timeout, CONNECT_TIMEOUT));
    config.command_timeout(limit(connection.command_timeout, COMMAND_TIMEOUT));
    Ok(config)
}

fn authentication(connection: &ConnectionString) -> Result<AuthMethod, Error> {
    let password = connection.password.as_ref().map_or("", |password| password.expose());
    match (connection.integrated_security, connection.user.as_deref()) {
        (false, user) => Ok(AuthMethod::sql_server(user.unwrap_or_default(), password)),
        #[cfg(windows)]
        (true, None) => Ok(AuthMethod::Integrated),
        #[cfg(windows)]
        (true, Some(user)) => Ok(AuthMethod::windows(user, password)),
        #[cfg(not(windows))]
        (true, _) => Err(Error::NoWindowsAuthentication),
    }
}
