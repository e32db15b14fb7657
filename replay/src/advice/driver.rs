//! The remedies that each driver offers.

use sqlhop_capture::record::{Call, CallKind};

use crate::plan::Peer;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Driver {
    Odbc,
    MssqlPython,
    OleDb,
    Jdbc,
    SqlClient,
    Go,
    Tedious,
    FreeTds,
    Tiberius,
    #[default]
    Unknown,
}

impl Driver {
    /// From the login, or where that was encrypted from how the driver names parameters.
    pub fn of(peer: &Peer, call: &Call) -> Self {
        let prepared = matches!(call.kind, CallKind::PrepareExecute | CallKind::Execute);
        match Self::named(peer) {
            Self::Unknown if call.pattern.contains("@P0") => Self::Jdbc,
            Self::Unknown if call.pattern.contains("@P1") && prepared => Self::Odbc,
            named => named,
        }
    }

    fn named(peer: &Peer) -> Self {
        const NAMES: [(&str, Driver); 13] = [
            ("jdbc", Driver::Jdbc),
            ("jtds", Driver::Jdbc),
            ("sqlclient", Driver::SqlClient),
            (".net", Driver::SqlClient),
            ("odbc", Driver::Odbc),
            ("oledb", Driver::OleDb),
            ("go-mssqldb", Driver::Go),
            ("tedious", Driver::Tedious),
            ("db-library", Driver::FreeTds),
            ("tds-library", Driver::FreeTds),
            ("ct-library", Driver::FreeTds),
            ("pymssql", Driver::FreeTds),
            ("tiberius", Driver::Tiberius),
        ];
        let options = peer.login.as_ref().and_then(|login| login.options.as_ref());
        if options.is_some_and(|options| options.application.eq_ignore_ascii_case("MSSQL-Python")) {
            return Self::MssqlPython;
        }
        let names =
            options.into_iter().flat_map(|options| [&options.library, &options.application]);
        let known =
            |name: String| NAMES.iter().find(|known| name.contains(known.0)).map(|known| known.1);
        names.map(|name| name.to_lowercase()).find_map(known).unwrap_or_default()
    }

    pub fn batch_inserts(self) -> &'static str {
        match self {
            Self::Odbc => {
                "Bind parameter arrays. In pyodbc, set cursor.fast_executemany = True and call executemany."
            }
            Self::MssqlPython => {
                "Call executemany, which sends the rows as arrays, or cursor.bulkcopy."
            }
            Self::OleDb => {
                "Load the rows through IRowsetFastLoad, or pass them as a table-valued parameter."
            }
            Self::Jdbc => "Call addBatch and executeBatch, and set useBulkCopyForBatchInsert=true.",
            Self::SqlClient => {
                "Load the rows with SqlBulkCopy, or pass them as a table-valued parameter."
            }
            Self::Go => {
                "Load the rows with mssql.CopyIn, or pass them as a table-valued parameter (mssql.TVP)."
            }
            Self::Tedious => {
                "Load the rows with newBulkLoad, or pass them as a table-valued parameter (TYPES.TVP)."
            }
            Self::FreeTds => {
                "Put many rows in one INSERT. In pymssql, bulk_copy loads them in one go."
            }
            Self::Tiberius => "Load the rows with bulk_insert, or put many in one INSERT.",
            Self::Unknown => {
                "The login does not show the driver. Use fast_executemany in pyodbc, addBatch with \
                 useBulkCopyForBatchInsert in JDBC, SqlBulkCopy in .NET, or a table-valued parameter."
            }
        }
    }

    pub fn batch_calls(self) -> &'static str {
        match self {
            Self::Odbc => {
                "Bind parameter arrays (fast_executemany in pyodbc), or pass the rows as a table-valued parameter."
            }
            Self::Jdbc => {
                "Call addBatch and executeBatch, or pass the rows as a table-valued parameter."
            }
            Self::SqlClient => {
                "Pass the rows as a table-valued parameter, or send the calls in one SqlBatch."
            }
            Self::MssqlPython => "Call executemany, which sends the rows as arrays.",
            Self::FreeTds | Self::Tiberius => {
                "Send many statements in one batch, or load a temporary table and join to it."
            }
            Self::Unknown => {
                "Pass the rows as a table-valued parameter, or batch the calls: addBatch in JDBC, fast_executemany in pyodbc."
            }
            _ => "Pass the rows as a table-valued parameter, and write one statement for them all.",
        }
    }

    pub fn fetch_size(self) -> &'static str {
        match self {
            Self::Jdbc => {
                "Raise the fetch size with setFetchSize, or drop selectMethod=cursor so that rows stream."
            }
            Self::Odbc | Self::MssqlPython => {
                "Raise the fetch size with SQL_ATTR_ROW_ARRAY_SIZE, or use a forward-only, read-only result set."
            }
            Self::OleDb => {
                "Raise the fetch size (CacheSize in ADO), or use a client-side cursor (adUseClient)."
            }
            _ => {
                "Raise the fetch size (setFetchSize in JDBC), or read without a server cursor so that rows stream."
            }
        }
    }

    pub fn eager_loading(self) -> &'static str {
        match self {
            Self::SqlClient => "Use eager loading (Include in Entity Framework), or one join.",
            Self::Jdbc => "Use eager loading (JOIN FETCH or @BatchSize in Hibernate), or one join.",
            _ => {
                "Use eager loading (selectinload in SQLAlchemy, prefetch_related in Django), or one join."
            }
        }
    }

    pub fn pooling(self) -> &'static str {
        match self {
            Self::SqlClient => {
                "Turn connection pooling on: remove Pooling=false from the connection string."
            }
            Self::Odbc => {
                "Turn connection pooling on in the ODBC driver manager, or keep the connection open."
            }
            Self::Jdbc => "Put connection pooling, such as HikariCP, in front of the driver.",
            Self::Go => {
                "Share one sql.DB, whose pooling is on by default, and raise SetMaxIdleConns."
            }
            _ => "Turn connection pooling on, or keep the connection open between requests.",
        }
    }
}
