//! MARS, which tiberius lacks, through sqlhop's own client.

use std::time::Instant;

use sqlhop_net::client::{Blocking, ClientError, Server, default_login};

use super::{Error, Target, reads};

/// Why a MARS connection cannot be had, if it cannot.
pub(super) fn unsupported(target: &Target) -> Option<String> {
    match connect(target) {
        Ok(client) if client.granted().mars => None,
        Ok(_) => Some("the server does not offer MARS".into()),
        Err(error) => Some(error.to_string()),
    }
}

pub(super) fn wide_rows(target: &Target, rows: u64) -> Result<(), Error> {
    let start = Instant::now();
    let read = connect(target).and_then(|mut client| {
        let got = client.batch(&reads::wide_rows_sql(rows), || !target.stop.is_cancelled())?;
        target.count(start);
        Ok(got)
    });
    match read {
        Ok(got) => Error::unless_rows(got, rows),
        Err(_) if target.stop.is_cancelled() => Err(Error::Stopped),
        Err(error) => Err(Error::Broken(error.to_string())),
    }
}

fn connect(target: &Target) -> Result<Blocking, ClientError> {
    let login = default_login(target.connection.database.as_deref().unwrap_or_default());
    Blocking::connect(&Server::new(&target.connection)?, login, true)
}
