//! Why a connection failed, with the remedy.

use std::io;

use sqlhop_capture::{after_colon, printable};

use crate::address::{AddressError, DialError};
use crate::tls::{self, TlsError, Untrusted};

/// Each message names its remedy.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the connection string's Server is not usable: {0}")]
    Address(#[from] AddressError),
    #[error(
        "live replay logs in with an SQL login; give User ID and a password in place of \
         Integrated Security"
    )]
    NeedsSqlLogin,
    #[error(transparent)]
    Certificate(#[from] TlsError),
    #[error(transparent)]
    Dial(#[from] DialError),
    #[error("{0}")]
    Io(io::Error),
    #[error("the server closed the connection")]
    Closed,
    #[error("the server did not answer in time")]
    TimedOut,
    #[error("what answered is not SQL Server; check the port, and Encrypt=strict if it needs that")]
    NotTds,
    #[error("the server's answer could not be decoded: {0}")]
    Protocol(sqlhop_tds::Error),
    #[error("the server does not offer encryption; add Encrypt=false to connect without it")]
    NoEncryption,
    #[error("{}", tls_fault(.0))]
    Tls(rustls::Error),
    #[error("the login's names and password do not fit one packet; shorten them")]
    LoginTooLong,
    #[error(
        "the login was refused with error {number} ({}); check the user, password and database",
        printable(.message)
    )]
    Refused { number: i32, message: String },
    #[error(
        "the server opened database {} where {} was asked for; check that it exists",
        printable(.granted), printable(.asked)
    )]
    OtherDatabase { asked: String, granted: String },
    #[error("the server redirected the login {0} times; connect to the last server directly")]
    TooManyRedirects(u32),
    #[error("error {number}{}", after_colon(&printable(.message)))]
    Statement { number: i32, message: String },
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<sqlhop_tds::Error> for ClientError {
    fn from(error: sqlhop_tds::Error) -> Self {
        Self::Protocol(error)
    }
}

impl From<rustls::Error> for ClientError {
    fn from(error: rustls::Error) -> Self {
        Self::Tls(error)
    }
}

fn tls_fault(error: &rustls::Error) -> String {
    match Untrusted::in_error(error) {
        Some(untrusted) => format!(
            "the server's certificate is not trusted ({untrusted}); add \
             TrustServerCertificate=true, or ServerCertificate=FILE, which Encrypt=strict needs"
        ),
        None if tls::is_too_old(error) => {
            "the server offers no TLS 1.2 cipher that is still safe; enable ECDHE with AES-GCM on it"
                .into()
        }
        None => format!("TLS failed ({error}); check the Encrypt setting"),
    }
}
