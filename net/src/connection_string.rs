//! ADO.NET connection strings, and the ODBC and OLE DB spellings of the same keywords.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use sqlhop_link::units;

use crate::tls::{Fingerprint, TlsError, Trust};

/// Keywords that steer a driver's pool or API and mean nothing to one connection of ours.
const IGNORED: &[&str] = &[
    "async",
    "asynchronousprocessing",
    "connectionlifetime",
    "connectionreset",
    "connectretrycount",
    "connectretryinterval",
    "driver",
    "enlist",
    "failoverpartner",
    "ipaddresspreference",
    "loadbalancetimeout",
    "maxpoolsize",
    "minpoolsize",
    "multisubnetfailover",
    "net",
    "network",
    "networklibrary",
    "persistsecurityinfo",
    "poolblockingperiod",
    "pooling",
    "provider",
    "replication",
    "transactionbinding",
    "transparentnetworkipresolution",
    "typesystemversion",
    "userinstance",
];

/// A password or a token. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// Takes the text as it is.
    pub fn new(password: impl Into<String>) -> Self {
        Self(password.into())
    }

    /// For the wire alone.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<hidden>")
    }
}

/// The `Encrypt` keyword.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encrypt {
    /// The login only, unless the server insists on more.
    Optional,
    /// The default, as in current drivers.
    #[default]
    Mandatory,
    /// TDS 8.0.
    Strict,
}

/// What a connection string says. `None` is a keyword that it leaves out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConnectionString {
    /// As typed: `tcp:host,1433`, `host\instance`, `.`.
    pub server: String,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub integrated_security: bool,
    /// For a Windows login, where it is not `MSSQLSvc/HOST:PORT`.
    pub server_spn: Option<String>,
    /// `Authentication` asks for Entra ID, in any of its ways.
    pub entra: bool,
    /// No keyword sets it, since a command line is there for all to see.
    pub access_token: Option<Secret>,
    /// No keyword sets it: it is `--legacy-tls`.
    pub legacy_tls: bool,
    pub encrypt: Encrypt,
    pub trust_server_certificate: bool,
    /// A file, or a SHA-256 fingerprint.
    pub server_certificate: Option<PathBuf>,
    pub host_name_in_certificate: Option<String>,
    pub application_name: Option<String>,
    pub workstation: Option<String>,
    pub language: Option<String>,
    pub packet_size: Option<u32>,
    /// Zero means no limit, as it does in ADO.NET.
    pub connect_timeout: Option<Duration>,
    /// Zero means no limit.
    pub command_timeout: Option<Duration>,
    pub mars: bool,
    pub read_only_intent: bool,
}

/// No message repeats a value, or any text after the password: an unquoted `;` would make the
/// rest of a password look like a keyword.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectionStringError {
    #[error(
        "the connection string is not keyword=value pairs; write it as \
         \"Server=host,1433;Database=db;User ID=name\", and quote a value that holds a `;`"
    )]
    NotPairs,
    #[error("a quoted value in the connection string is not closed; double a quote inside one")]
    Unclosed,
    #[error("the connection string's keyword `{0}` is unknown; check its spelling, or remove it")]
    UnknownKeyword(String),
    #[error(
        "keyword {0} of the connection string is unknown; check its spelling, and quote the \
         password if it holds a `;`"
    )]
    UnknownAfterPassword(usize),
    #[error("the connection string's `{keyword}` must be {expected}")]
    Value { keyword: String, expected: &'static str },
    #[error("the connection string names no server; add Server=host,1433")]
    NoServer,
}

impl FromStr for ConnectionString {
    type Err = ConnectionStringError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut rest = unwrapped(text);
        let mut parsed = Self::default();
        let mut port = None;
        let mut position = 0;
        while let Some((keyword, value)) = next_pair(&mut rest)? {
            position += 1;
            let key = keyword.to_lowercase().replace(|c: char| c.is_whitespace() || c == '_', "");
            let invalid = |expected| Self::Err::Value { keyword: keyword.into(), expected };
            if key == "port" {
                port = Some(value.parse::<u16>().map_err(|_| invalid("a port number"))?);
            } else if !parsed.set(&key, value).map_err(invalid)? {
                return Err(match parsed.password {
                    Some(_) => Self::Err::UnknownAfterPassword(position),
                    None => Self::Err::UnknownKeyword(keyword.into()),
                });
            }
        }
        if parsed.server.is_empty() {
            return Err(Self::Err::NoServer);
        }
        if let Some(port) = port.filter(|_| !parsed.server.contains(',')) {
            parsed.server = format!("{},{port}", parsed.server);
        }
        Ok(parsed)
    }
}

impl ConnectionString {
    /// What the server's certificate is checked against. As in drivers, `Encrypt=strict` ignores
    /// `TrustServerCertificate`. `Encrypt=false` accepts a server with no TLS at all, so a check
    /// that was not asked for would protect nothing.
    pub fn trust(&self) -> Result<Trust, TlsError> {
        if let Some(given) = &self.server_certificate {
            let pin = given.to_str().and_then(Fingerprint::parse);
            return pin.map_or_else(|| Trust::ca_file(given), |pin| Ok(Trust::Pin(pin)));
        }
        Ok(match (self.encrypt, self.trust_server_certificate) {
            (Encrypt::Optional, _) | (Encrypt::Mandatory, true) => Trust::Any,
            _ => Trust::System,
        })
    }

    /// Returns whether the keyword is known, or what its value should have been.
    fn set(&mut self, key: &str, value: String) -> Result<bool, &'static str> {
        let lower = value.to_lowercase().replace(' ', "");
        let switch = || units::switch(&lower).ok_or("true or false");
        let seconds = || {
            let whole = lower.parse::<u32>().map(|n| Duration::from_secs(n.into()));
            whole.or_else(|_| units::duration(&lower)).map(Some).map_err(|_| "a number of seconds")
        };
        let text = (!value.is_empty()).then(|| value.clone());
        match key {
            "server" | "datasource" | "address" | "addr" | "networkaddress" => self.server = value,
            "database" | "initialcatalog" => self.database = text,
            "userid" | "uid" | "user" | "username" => self.user = text,
            "password" | "pwd" => self.password = Some(Secret(value)),
            "integratedsecurity" | "trustedconnection" => {
                self.integrated_security = lower == "sspi" || switch()?;
            }
            "serverspn" => self.server_spn = text,
            "authentication" => {
                self.entra = lower.starts_with("activedirectory") || lower == "accesstoken";
                if !self.entra && !matches!(&*lower, "sqlpassword" | "notspecified" | "") {
                    return Err("Sql Password, or Active Directory Default for an Entra ID token");
                }
            }
            "accesstoken" => return Err("left out: put the token in SQLHOP_ACCESS_TOKEN"),
            "encrypt" | "useencryptionfordata" => {
                self.encrypt = match (lower.as_str(), switch()) {
                    ("strict", _) => Encrypt::Strict,
                    ("mandatory", _) | (_, Ok(true)) => Encrypt::Mandatory,
                    ("optional", _) | (_, Ok(false)) => Encrypt::Optional,
                    _ => return Err("true, false or strict"),
                };
            }
            "trustservercertificate" => self.trust_server_certificate = switch()?,
            "servercertificate" | "trustservercertificateca" => {
                self.server_certificate = text.map(PathBuf::from);
            }
            "hostnameincertificate" => self.host_name_in_certificate = text,
            "applicationname" | "app" => self.application_name = text,
            "workstationid" | "wsid" => self.workstation = text,
            "currentlanguage" | "language" => self.language = text,
            "packetsize" => {
                let size = units::packet_size(&value).map_err(|_| "from 512 to 32767")?;
                self.packet_size = Some(size);
            }
            "connecttimeout" | "connectiontimeout" | "timeout" | "logintimeout" => {
                self.connect_timeout = seconds()?;
            }
            "commandtimeout" => self.command_timeout = seconds()?,
            "multipleactiveresultsets" | "marsconnection" => self.mars = switch()?,
            "applicationintent" => {
                self.read_only_intent = match lower.as_str() {
                    "readonly" => true,
                    "readwrite" => false,
                    _ => return Err("ReadOnly or ReadWrite"),
                };
            }
            "columnencryptionsetting" | "columnencryption" => {}
            _ => return Ok(IGNORED.contains(&key)),
        }
        Ok(true)
    }
}

/// `cmd.exe` passes single quotes on, and a string read from a file may have a byte order mark.
fn unwrapped(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('\'').or_else(|| inside('"')).unwrap_or(text)
}

fn next_pair<'a>(rest: &mut &'a str) -> Result<Option<(&'a str, String)>, ConnectionStringError> {
    let text = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
    if text.is_empty() {
        return Ok(None);
    }
    // Only words can be a keyword: a URL's `user:password@host?x=y` must not be echoed as one.
    let is_words = |text: &str| text.chars().all(|c| c.is_alphanumeric() || " _\t".contains(c));
    let (keyword, tail) = (text.split_once('='))
        .filter(|(keyword, _)| is_words(keyword))
        .ok_or(ConnectionStringError::NotPairs)?;
    let tail = tail.trim_start();
    let plain = || {
        let (value, after) = tail.split_once(';').unwrap_or((tail, ""));
        (value.trim_end().to_owned(), after)
    };
    let (value, after) = match tail.chars().next() {
        Some(quote @ ('"' | '\'')) => quoted(tail, quote).ok_or(ConnectionStringError::Unclosed)?,
        // Braces quote in ODBC and are plain text in ADO.NET.
        Some('{') => quoted(tail, '}').unwrap_or_else(plain),
        _ => plain(),
    };
    *rest = after;
    Ok(Some((keyword.trim_end(), value)))
}

/// The value that starts after the first character of `text`, and what follows it.
fn quoted(text: &str, close: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut rest = &text[1..];
    loop {
        let (part, after) = rest.split_once(close)?;
        value.push_str(part);
        let Some(after) = after.strip_prefix(close) else {
            let after = after.trim_start();
            return (after.is_empty() || after.starts_with(';')).then_some((value, after));
        };
        value.push(close);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> ConnectionString {
        text.parse().unwrap()
    }

    #[test]
    fn synonyms_and_spellings_agree() {
        let plain = parse("Server=db,1444;Database=Café;User ID=sa;Password=pw;Encrypt=false");
        assert_eq!(plain.database.as_deref(), Some("Café"));
        assert_eq!(plain.encrypt, Encrypt::Optional);
        for text in [
            "\u{feff}DATA SOURCE = db,1444 ;\r\nInitial Catalog='Café';UID=sa;pwd=pw;encrypt=NO;\r\n",
            "Driver={ODBC Driver 18};Addr=db;Port=1444;DATABASE=Café;Uid=sa;Pwd={pw};Encrypt=Optional",
            "'server=db,1444;;database=Café;user=sa;password=\"pw\";Encrypt=0;Max Pool Size=9'",
        ] {
            assert_eq!(parse(text), plain, "{text}");
        }
        let more = parse("Server=.;Trusted_Connection=SSPI;Packet Size=8000;Connect Timeout=5");
        assert!(more.integrated_security && more.encrypt == Encrypt::Mandatory);
        assert_eq!(more.packet_size, Some(8000));
        assert_eq!(more.connect_timeout, Some(Duration::from_secs(5)));
    }

    #[test]
    fn passwords_keep_every_character() {
        for (typed, meant) in [
            ("\"a;b\"\"c \"", "a;b\"c "),
            ("'it''s'", "it's"),
            ("{a;}}b}", "a;}b"),
            ("{a}b", "{a}b"),
            ("pä=ß'x", "pä=ß'x"),
        ] {
            let parsed = parse(&format!("Password={typed};Server=x"));
            assert_eq!(parsed.password.unwrap().expose(), meant);
        }
    }

    #[test]
    fn nothing_shows_the_password() {
        assert!(!format!("{:?}", parse("Server=x;Password=hunter2")).contains("hunter2"));
        for text in [
            "Server=x;Password=a;hunter2",
            "Server=x;Password=a;hunter2=b",
            "Server=x;Password='hunter2",
            "Server=x;Pasword=hunter2",
            "Server=x;Encrypt=true Password=hunter2",
            "sqlserver://sa:hunter2@x?database=y",
        ] {
            let error = text.parse::<ConnectionString>().unwrap_err();
            assert!(!format!("{error} {error:?}").contains("hunter2"), "{text}");
        }
    }
}
