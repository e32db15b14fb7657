//! Who logs in where, and what the server says to it.

use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use sqlhop_capture::record::Encryption;
use sqlhop_tds::login7::{Login7, flags};
use sqlhop_tds::token::{Decoder, EnvChange, Routing, Token};
use sqlhop_tds::{Dialect, Version, packet};

use super::ClientError;
use crate::address::Address;
use crate::tls::{Framing, Trust};
use crate::{ConnectionString, Encrypt, Secret};

const MAX_REDIRECTS: u32 = 10;
/// ADO.NET's.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The largest packets that SQL Server takes under TLS, without MARS and with it.
const MAX_ENCRYPTED_PACKET: [u32; 2] = [16_383, 16_368];

// Bits of LOGIN7's four flag bytes (2.2.6.4).
const NOTIFY_OF_DATABASE: u32 = 0x20;
/// Without it, a server that cannot open the database goes on in the login's default one.
const DATABASE_IS_REQUIRED: u32 = 0x40;
const NOTIFY_OF_LANGUAGE: u32 = 0x80;
const LANGUAGE_IS_REQUIRED: u32 = 0x01 << 8;
const ODBC_DEFAULTS: u32 = 0x02 << 8;
const USER_TYPE: u32 = 0x70 << 8;
const USER_INSTANCE: u32 = 0x04 << 24;

/// A server, and the credentials and TLS settings to reach it with.
pub struct Server {
    pub address: Address,
    pub connect_timeout: Duration,
    pub(super) encrypt: Encrypt,
    user: String,
    password: Secret,
    read_only_intent: bool,
    certificate_name: Option<String>,
    tls: Arc<ClientConfig>,
    login_only_tls: Arc<ClientConfig>,
}

impl Server {
    /// Reads any certificate that the string names. Nothing is dialled yet.
    pub fn new(settings: &ConnectionString) -> Result<Arc<Self>, ClientError> {
        let (Some(user), Some(password)) = (&settings.user, &settings.password) else {
            return Err(ClientError::NeedsSqlLogin);
        };
        let strict = settings.encrypt == Encrypt::Strict;
        let framing = if strict { Framing::Strict } else { Framing::Prelogin };
        // As drivers do: strict ignores TrustServerCertificate, and a login-only handshake is
        // checked only against a certificate that was given.
        let (trust, login_only) = match &settings.server_certificate {
            Some(file) => Trust::ca_file(file).map(|trust| (trust.clone(), trust))?,
            None if settings.trust_server_certificate && !strict => (Trust::Any, Trust::Any),
            None => (Trust::System, Trust::Any),
        };
        let timeout = settings.connect_timeout.filter(|timeout| !timeout.is_zero());
        Ok(Arc::new(Self {
            address: settings.server.parse()?,
            connect_timeout: timeout.unwrap_or(CONNECT_TIMEOUT),
            encrypt: settings.encrypt,
            user: user.clone(),
            password: password.clone(),
            read_only_intent: settings.read_only_intent,
            certificate_name: settings.host_name_in_certificate.clone(),
            tls: trust.client_config(framing)?,
            login_only_tls: login_only.client_config(framing)?,
        }))
    }

    /// The way in for a login with these options. Its credentials are ignored.
    pub fn route(&self, login: Login7, mars: bool) -> Route {
        Route { address: self.address.clone(), login, mars, redirects: 0 }
    }

    pub(super) fn tls<'a>(
        &'a self,
        encryption: Encryption,
        route: &'a Route,
    ) -> (Arc<ClientConfig>, &'a str) {
        let login_only = encryption == Encryption::LoginOnly;
        let config = if login_only { &self.login_only_tls } else { &self.tls };
        (config.clone(), self.certificate_name.as_deref().unwrap_or(&route.address.host))
    }

    pub(super) fn sign(&self, route: &Route, encryption: Encryption) -> Login7 {
        let mut login = route.login.clone();
        login.server = route.address.login_name();
        login.user.clone_from(&self.user);
        login.password = self.password.expose().into();
        login.sspi.clear();
        login.flags &=
            !(flags::INTEGRATED_SECURITY | flags::CHANGE_PASSWORD | USER_TYPE | USER_INSTANCE);
        login.flags |= NOTIFY_OF_DATABASE | DATABASE_IS_REQUIRED;
        if self.read_only_intent {
            login.flags |= flags::READ_ONLY_INTENT;
        }
        if matches!(encryption, Encryption::Full | Encryption::Strict) {
            login.packet_size =
                login.packet_size.min(MAX_ENCRYPTED_PACKET[usize::from(route.mars)]);
        }
        login
    }
}

/// The options that current drivers log in with.
pub fn default_login(database: &str) -> Login7 {
    Login7 {
        version: Version::V7_4,
        packet_size: packet::DEFAULT_SIZE as u32,
        process_id: std::process::id(),
        flags: NOTIFY_OF_LANGUAGE | LANGUAGE_IS_REQUIRED | ODBC_DEFAULTS,
        application: "sqlhop".into(),
        library: "sqlhop".into(),
        database: database.into(),
        ..Login7::default()
    }
}

/// Where a login goes next.
#[derive(Clone, Debug)]
pub struct Route {
    pub address: Address,
    pub(super) login: Login7,
    pub(super) mars: bool,
    redirects: u32,
}

impl Route {
    pub(super) fn follow(&self, routing: Routing) -> Result<Self, ClientError> {
        if self.redirects == MAX_REDIRECTS {
            return Err(ClientError::TooManyRedirects(MAX_REDIRECTS));
        }
        let address = Address { port: Some(routing.port), ..routing.server.parse()? };
        let mut login = self.login.clone();
        login.database = routing.database.unwrap_or(login.database);
        Ok(Self { address, login, mars: self.mars, redirects: self.redirects + 1 })
    }
}

/// What a server agreed to.
#[derive(Clone, Debug, Default)]
pub struct Granted {
    pub dialect: Dialect,
    pub packet_size: usize,
    pub mars: bool,
    pub database: String,
    /// The product's name and version.
    pub program: String,
}

impl Granted {
    /// Reads the response to `login`, which may send the client elsewhere.
    pub(super) fn read(
        &mut self,
        payload: &[u8],
        login: &Login7,
    ) -> Result<Option<Routing>, ClientError> {
        let mut decoder = Decoder::new(Dialect::of(login.version));
        let (mut accepted, mut refusal, mut routing) = (false, None, None);
        self.packet_size = packet::DEFAULT_SIZE;
        let decoded = decoder.feed(payload, |token| match token {
            Token::LoginAck(ack) => {
                let [major, minor, high, low] = ack.program_version;
                let build = u16::from_be_bytes([high, low]);
                let name = ack.program.to_string();
                self.program = format!("{} {major}.{minor}.{build}", name.trim_end_matches('\0'));
                accepted = true;
            }
            Token::Error(error) if refusal.is_none() => {
                tracing::debug!(error.number, error.state, "login refused");
                let message = error.text.to_string();
                refusal = Some(ClientError::Refused { number: error.number, message });
            }
            Token::EnvChange(EnvChange::Database(name), _) => self.database = name.to_string(),
            Token::EnvChange(EnvChange::PacketSize(size @ 512..=32_768), _) => {
                self.packet_size = size as usize;
            }
            Token::EnvChange(EnvChange::Routing(to), _) => routing = Some(to),
            _ => {}
        });
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        decoded?;
        if !accepted {
            return Err(ClientError::NotTds);
        }
        self.dialect = decoder.dialect();
        let (asked, granted) = (&login.database, &self.database);
        let elsewhere = asked.trim_end().to_lowercase() != granted.trim_end().to_lowercase();
        if routing.is_none() && elsewhere && !asked.is_empty() && !granted.is_empty() {
            let (asked, granted) = (asked.clone(), granted.clone());
            return Err(ClientError::OtherDatabase { asked, granted });
        }
        Ok(routing)
    }
}
