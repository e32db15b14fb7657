//! `sqlhop serve`.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use sqlhop_link::units;
use sqlhop_net::address;
use sqlhop_net::platform::{self, Signals};
use sqlhop_net::tls::Identity;
use sqlhop_stand_in::{self as server, Counters, Encryption, Options, StandIn};

use crate::{exit, text};

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen: HOST:PORT, or a port on loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:1433", value_parser = address::listen)]
    listen: SocketAddr,

    /// The one login's name, for an SQL login or, in any domain, a Windows one
    #[arg(long, value_name = "NAME", default_value = server::USER)]
    user: String,

    /// Its password. Off loopback there is no default
    #[arg(long, env = "SQLHOP_SERVE_PASSWORD", hide_env_values = true)]
    password: Option<String>,

    /// An access token to accept as well, in place of one from Entra ID
    #[arg(long, value_name = "TOKEN", env = "SQLHOP_SERVE_TOKEN", hide_env_values = true)]
    access_token: Option<String>,

    /// Refuse a Windows login that is not bound to its TLS connection
    #[arg(long)]
    extended_protection: bool,

    /// The encryption that clients must use
    #[arg(long, value_name = "MODE", default_value = "optional")]
    encrypt: Encrypt,

    /// A certificate to present, in place of a new self-signed one
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,

    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,

    /// How long each commit waits for the log: 5ms
    #[arg(long, value_name = "TIME", default_value = "0", allow_hyphen_values = true, value_parser = units::delay)]
    commit_latency: u64,

    /// Accept any Windows login, after one NTLM challenge, and any federated token
    #[arg(long)]
    mock_authentication: bool,

    /// Redirect every login to HOST:PORT, as Azure's gateway does
    #[arg(long, value_name = "ADDR", value_parser = address::listen)]
    redirect: Option<SocketAddr>,

    /// On stopping, print the totals and each table's checksum as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Encrypt {
    /// No TLS at all
    Off,
    /// What the client asks for
    Optional,
    /// Everything, in TDS 7.x or 8.0
    Required,
    /// TDS 8.0 only
    Strict,
}

#[derive(serde::Serialize)]
struct Summary {
    schema: u32,
    server: &'static str,
    requests: u64,
    #[serde(flatten)]
    counters: Counters,
    last_login: Option<LastLogin>,
    tables: BTreeMap<String, Table>,
}

#[derive(serde::Serialize)]
struct LastLogin {
    encryption: &'static str,
    mars: bool,
    packet_size: u16,
    authentication_tokens: usize,
}

impl From<server::Login> for LastLogin {
    fn from(login: server::Login) -> Self {
        let encryption = match login {
            server::Login { strict: true, .. } => "strict",
            server::Login { encrypted: true, .. } => "full",
            server::Login { login_only: true, .. } => "login",
            _ => "plain",
        };
        let server::Login { mars, packet_size, tokens, .. } = login;
        Self { encryption, mars, packet_size, authentication_tokens: tokens.len() }
    }
}

#[derive(serde::Serialize)]
struct Table {
    rows: usize,
    /// Equal for equal rows in any order, from one build of sqlhop.
    checksum: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if !args.listen.ip().is_loopback() && (args.password.is_none() || args.mock_authentication) {
        return Err(exit::usage(format!(
            "anyone could log in at {}; listen on loopback, or give --password and no --mock-authentication",
            args.listen
        )));
    }
    let shown = if args.password.is_some() { "..." } else { server::PASSWORD };
    let identity = args.cert.zip(args.key).map(|(cert, key)| Identity::load(&cert, &key));
    let (stop, stopped) = std::sync::mpsc::channel();
    Signals::on_each(move |_| _ = stop.send(()))?;
    platform::raise_file_limit();
    let server = StandIn::start(Options {
        listen: args.listen,
        user: args.user.clone(),
        password: args.password.unwrap_or_else(|| server::PASSWORD.into()),
        encryption: match args.encrypt {
            Encrypt::Off => Encryption::Unavailable,
            Encrypt::Optional => Encryption::Optional,
            Encrypt::Required => Encryption::Required,
            Encrypt::Strict => Encryption::Strict,
        },
        identity: identity.transpose()?,
        commit_latency: Duration::from_nanos(args.commit_latency),
        redirect: args.redirect.map(|to| sqlhop_tds::token::Routing {
            server: to.ip().to_string(),
            port: to.port(),
            database: None,
        }),
        access_token: args.access_token,
        extended_protection: args.extended_protection,
        mock_authentication: args.mock_authentication.then_some(1),
        ..Options::default()
    })?;
    let (address, user) = (server.address(), text::clean(&args.user));
    let banner = format!(
        "The stand-in server (not SQL Server) is listening on {address}\n\
         Its tables are in memory, and Ctrl-C ends them. Connect with:\n\n  \
         Server={},{};User Id={user};Password={shown};TrustServerCertificate=true\n\n",
        address.ip(),
        address.port(),
    );
    _ = io::stderr().write_all(banner.as_bytes());
    stopped.recv()?;
    summarize(&server, args.json)?;
    Ok(ExitCode::SUCCESS)
}

fn summarize(server: &StandIn, json: bool) -> anyhow::Result<()> {
    server.disconnect_all();
    let counters = server.counters();
    if !json {
        return Ok(text::print(&format!(
            "The stand-in served {} on {}, with {} and {}.\n",
            text::counted(counters.requests(), "request"),
            text::counted(counters.connections, "connection"),
            text::counted(counters.rows, "row"),
            text::counted(counters.errors, "error"),
        ))?);
    }
    let tables = server.contents().into_iter().map(|(name, rows)| {
        let mut hasher = DefaultHasher::new();
        rows.hash(&mut hasher);
        (name, Table { rows: rows.len(), checksum: format!("{:016x}", hasher.finish()) })
    });
    let (requests, tables) = (counters.requests(), tables.collect());
    let last_login = server.logins().pop().map(LastLogin::from);
    text::print_json(&Summary {
        schema: 1,
        server: server::NAME,
        requests,
        counters,
        last_login,
        tables,
    })
}
