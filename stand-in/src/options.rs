//! How a stand-in is set up, and what it reports.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use sqlhop_net::tls::Identity;
use sqlhop_tds::login7::Login7;
use sqlhop_tds::token::Routing;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encryption {
    /// No TLS at all.
    Unavailable,
    /// What the client asks for: none, the login only, everything, or TDS 8.0.
    #[default]
    Optional,
    /// Everything, in TDS 7.x or 8.0.
    Required,
    /// TDS 8.0 only.
    Strict,
}

#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    pub user: String,
    pub password: String,
    pub encryption: Encryption,
    /// By default, a new self-signed certificate for loopback.
    pub identity: Option<Identity>,
    /// Whether MARS is granted to a client that asks.
    pub mars: bool,
    /// How long a commit waits for the log.
    pub commit_latency: Duration,
    /// Where every login is sent. The database is left out for a client without enhanced routing.
    pub redirect: Option<Routing>,
    /// The one access token that is accepted, until it expires.
    pub access_token: Option<String>,
    /// A Windows login must be bound to its TLS connection, or without one name an SQL service.
    pub extended_protection: bool,
    /// Accepts any Windows login after this many challenges, and any federated token. For tests.
    pub mock_authentication: Option<u8>,
    /// Whether the client is told of transactions that T-SQL or an error begins and ends. SQL Server
    /// tells, and Babelfish does not. For tests.
    pub reports_transactions: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            user: super::USER.into(),
            password: super::PASSWORD.into(),
            encryption: Encryption::default(),
            identity: None,
            mars: true,
            commit_latency: Duration::ZERO,
            redirect: None,
            access_token: None,
            extended_protection: false,
            mock_authentication: None,
            reports_transactions: true,
        }
    }
}

/// Totals since the start. A request is counted before the end of its response is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counters {
    pub connections: u64,
    pub batches: u64,
    pub rpcs: u64,
    pub transaction_requests: u64,
    pub bulk_loads: u64,
    /// The calls inside RPC requests.
    pub rpc_calls: u64,
    pub attentions: u64,
    pub resets: u64,
    /// Rows returned.
    pub rows: u64,
    /// Error tokens, failed logins included.
    pub errors: u64,
    /// Commits that needed the log.
    pub commits: u64,
}

impl Counters {
    pub fn requests(&self) -> u64 {
        self.batches + self.rpcs + self.transaction_requests + self.bulk_loads
    }
}

/// A login that was accepted, as the server saw it.
#[derive(Clone)]
pub struct Login {
    /// Without its password.
    pub request: Login7,
    pub sni: Option<String>,
    pub strict: bool,
    /// Whether all that follows the login is encrypted.
    pub encrypted: bool,
    pub login_only: bool,
    pub mars: bool,
    /// As granted.
    pub packet_size: u16,
    /// What the client sent at each step of a Windows or federated login.
    pub tokens: Vec<Vec<u8>>,
}
