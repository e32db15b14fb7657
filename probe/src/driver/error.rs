use std::io;

use tiberius::error::Error as DriverError;

/// SQL Server's "Login failed for user".
const LOGIN_FAILED: u32 = 18456;

/// Why a job on a server failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Stopped,
    #[error("{0}")]
    Connect(String),
    #[error(
        "Windows authentication needs sqlhop on Windows; here, give an SQL login with User ID=name"
    )]
    NoWindowsAuthentication,
    #[error("{server} refused the login: {message}; check {check}")]
    Login { server: String, message: String, check: &'static str },
    #[error(
        "TLS with {server} failed: {cause}; to accept its certificate, add ServerCertificate=FILE \
         or TrustServerCertificate=true"
    )]
    Certificate { server: String, cause: String },
    #[error("cannot log in to {server}: {cause}; check the port, and the Encrypt setting")]
    Handshake { server: String, cause: String },
    #[error("the server answered with error {number}: {message}")]
    Server { number: u32, message: String },
    #[error("the server did not answer in time; raise Command Timeout in the connection string")]
    TimedOut,
    #[error("the connection failed: {0}")]
    Broken(String),
    #[error("the server gave {got} where {wanted} was due")]
    WrongAnswer { got: String, wanted: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub fn at_login(server: &str, error: DriverError) -> Self {
        let server = server.to_owned();
        match error {
            DriverError::Server(token) => {
                let check = match token.code() {
                    LOGIN_FAILED => "User ID, the password and Database",
                    _ => "the connection string",
                };
                Self::Login { server, message: token.message().trim_end_matches('.').into(), check }
            }
            DriverError::Tls(cause) | DriverError::Io { message: cause, .. }
                if cause.to_lowercase().contains("certificate") =>
            {
                // The rest is advice for a programmer who uses the driver.
                let cause = cause.split(". To connect anyway").next().unwrap_or_default().into();
                Self::Certificate { server, cause }
            }
            DriverError::Io { message: cause, .. } => Self::Handshake { server, cause },
            other => Self::Handshake { server, cause: other.to_string() },
        }
    }

    /// Guards a measurement against work that was not really done.
    pub fn unless_rows(got: u64, wanted: u64) -> Result<(), Self> {
        if got == wanted {
            return Ok(());
        }
        Err(Self::WrongAnswer { got: format!("{got} rows"), wanted: wanted.to_string() })
    }
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        match error {
            DriverError::Server(token) => {
                Self::Server { number: token.code(), message: token.message().into() }
            }
            DriverError::Io { kind: io::ErrorKind::TimedOut, .. } => Self::TimedOut,
            DriverError::Io { message, .. } => Self::Broken(message),
            other => Self::Broken(other.to_string()),
        }
    }
}
