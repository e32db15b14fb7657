//! Why a job on a server failed.

use std::io;

use sqlhop_net::client::ClientError;

/// Each message names its remedy, where there is one.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Stopped,
    #[error(transparent)]
    Settings(ClientError),
    #[error("{0}")]
    Login(String),
    #[error("the server answered with error {number}: {message}")]
    Server { number: i32, message: String },
    #[error("the server did not answer in time; raise Command Timeout in the connection string")]
    TimedOut,
    #[error("the connection failed: {0}")]
    Broken(ClientError),
    #[error("the server gave {got} where {wanted} was due")]
    WrongAnswer { got: String, wanted: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Guards a measurement against work that was not really done.
    pub fn unless_rows(got: u64, wanted: u64) -> Result<(), Self> {
        if got == wanted {
            return Ok(());
        }
        Err(Self::WrongAnswer { got: format!("{got} rows"), wanted: wanted.to_string() })
    }
}

impl From<sqlhop_tds::Error> for Error {
    fn from(error: sqlhop_tds::Error) -> Self {
        Self::Broken(error.into())
    }
}
