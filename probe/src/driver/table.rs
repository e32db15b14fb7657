//! Tables that exist only as long as a job needs them.

use std::fmt;

use super::Argument::{Int, Text};
use super::{Error, Session, Target};

/// A table of `id`, `parent` and `name`, under a name that nobody else has. Dropping it removes
/// it from the server, on a connection of its own, also after an interruption.
///
/// Drop the sessions that used it first: an open transaction would hold the removal up.
#[derive(Debug)]
pub struct Table {
    name: String,
    owner: Target,
}

impl Table {
    /// Named `sqlhop_PURPOSE_` and a random suffix.
    pub fn create(target: &Target, purpose: &str) -> Result<Self, Error> {
        let owner = target.unstoppable();
        let mut session = owner.connect()?;
        let name = format!("sqlhop_{purpose}_{:012x}", fastrand::u64(..1 << 48));
        let created = session.batch(&format!(
            "CREATE TABLE {name} \
             (id int NOT NULL PRIMARY KEY, parent int NOT NULL, name nvarchar(2000) NOT NULL)"
        ));
        if let Err(refusal @ Error::Server { .. }) = created {
            return Err(refusal);
        }
        // After any other failure the table may be there, so it is owned before that is reported.
        let table = Self { name, owner };
        created.map(|_| table)
    }

    /// Bulk-loads rows of `id`, `parent` and `name` through `session`.
    pub fn load<'a>(
        &self,
        session: &mut Session,
        rows: impl Iterator<Item = (i32, i32, &'a str)>,
    ) -> Result<u64, Error> {
        let rows = rows.map(|(id, parent, name)| [Int(id), Int(parent), Text(name)]);
        session.bulk_load(&self.name, "id int, parent int, name nvarchar(2000)", rows)
    }

    /// Checks that it holds exactly `rows`, and empties it.
    pub fn check_and_empty(&self, rows: u32) -> Result<(), Error> {
        let mut session = self.session()?;
        let count = session.integers(&format!("SELECT COUNT(*) FROM {self}"))?;
        Error::unless_rows(count.first().map_or(0, |&n| n as u64), rows.into())?;
        session.batch(&format!("TRUNCATE TABLE {self}")).map(drop)
    }

    /// A connection that bypasses any proxy and is left out of any tally.
    pub fn session(&self) -> Result<Session, Error> {
        self.owner.connect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let sql = format!("DROP TABLE {self}");
        if let Err(error) = self.session().and_then(|mut session| session.batch(&sql)) {
            // Debug escapes any control characters in the server's message.
            tracing::warn!(
                "a table is left behind ({:?}); remove it with: {sql}",
                error.to_string()
            );
        }
    }
}
