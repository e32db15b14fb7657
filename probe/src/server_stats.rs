//! Reads a server's wait and file statistics at intervals, and gives how they grew.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use sqlhop_capture::record::{Nanos, ServerStats, Waited};
use sqlhop_net::ConnectionString;

use crate::driver::{Error, Session, Stop, Target, text};

/// So that a part of a rotated capture, or one whose proxy was killed, has its share.
const PERIOD: Duration = Duration::from_secs(60);
/// The run waits for the first and the last reading.
const PATIENCE: Duration = Duration::from_secs(5);
const MILLISECOND: Nanos = 1_000_000;

const EDITION: &str = "SELECT CAST(SERVERPROPERTY('EngineEdition') AS int)";
/// There the instance's waits need an administrator, and include other databases'.
const AZURE_DATABASE: i64 = 5;
const WAITS: &str = "SELECT wait_type, waiting_tasks_count, wait_time_ms FROM sys.";
/// File 2 is a database's first log, and database 2 is tempdb. The views that say so need another
/// permission.
const FILES: &str = "\
SELECT N'log', SUM(num_of_writes), SUM(io_stall_write_ms) FROM sys.dm_io_virtual_file_stats(NULL, NULL)
WHERE file_id = 2 AND database_id <> 2
UNION ALL
SELECT N'data', SUM(num_of_reads), SUM(io_stall_read_ms) FROM sys.dm_io_virtual_file_stats(NULL, NULL)
WHERE file_id <> 2 AND database_id <> 2";

/// Parts of the names of the waits in which background tasks sit while they have nothing to do.
const IDLE: &str = "SLEEP _IDLE _QUEUE TIMER BROKER_ DISPATCH XE_ SQLTRACE_ QDS_ DBMIRROR PARALLEL_REDO_ \
    PWAIT_ CLR_ FT_IFTS WAIT_XTP_ WAITFOR DIRTY_PAGE_POLL REQUEST_FOR_DEADLOCK_SEARCH CHKPT \
    HADR_FILESTREAM_ HADR_CLUSAPI_CALL HADR_LOGCAPTURE_WAIT HADR_NOTIFICATION_DEQUEUE HADR_FABRIC_CALLBACK \
    REDO_THREAD_PENDING_WORK UCS_SESSION_REGISTRATION VDI_CLIENT_OTHER PVS_PREALLOCATE \
    SOS_WORKER_MIGRATION STARTUP_DEPENDENCY_MANAGER AZURE_IMDS_VERSIONS RBIO_COMM_RETRY";

/// A count and milliseconds, by name.
type Counters = BTreeMap<String, (u64, u64)>;

struct Reading {
    at: Nanos,
    waits: Counters,
    files: Counters,
}

impl Reading {
    fn take(target: &Target, now: &impl Fn() -> Nanos) -> Result<Self, Error> {
        let session = &mut target.connect()?;
        let in_azure = session.integers(EDITION).is_ok_and(|edition| edition == [AZURE_DATABASE]);
        let view = if in_azure { "dm_db_wait_stats" } else { "dm_os_wait_stats" };
        let waits = counters(session, &format!("{WAITS}{view}"))?;
        Ok(Self { at: now(), waits, files: counters(session, FILES).unwrap_or_default() })
    }

    /// `None` if the statistics were reset in between.
    fn since(&self, earlier: &Self) -> Option<ServerStats> {
        let grown = |now: &Counters, then: &Counters, name: &str| {
            let [now, then] =
                [now, then].map(|counters| counters.get(name).copied().unwrap_or_default());
            let (count, time) = (now.0.checked_sub(then.0)?, now.1.checked_sub(then.1)?);
            Some(Waited { name: name.into(), count, time: time.saturating_mul(MILLISECOND) })
        };
        let is_idle = |name: &str| IDLE.split_whitespace().any(|part| name.contains(part));
        let names = self.waits.keys().filter(|name| !is_idle(name));
        let mut waits: Vec<Waited> =
            names.map(|name| grown(&self.waits, &earlier.waits, name)).collect::<Option<_>>()?;
        waits.retain(|wait| wait.count > 0);
        // A database that goes offline takes its files' counts with it.
        let known = |name| earlier.files.contains_key(name);
        let file = |name| grown(&self.files, &earlier.files, name).filter(|_| known(name));
        let [log_writes, data_reads] = ["log", "data"].map(|name| file(name).unwrap_or_default());
        Some(ServerStats { from: earlier.at, at: self.at, waits, log_writes, data_reads })
    }
}

fn counters(session: &mut Session, sql: &str) -> Result<Counters, Error> {
    let rows = session.rows(sql, |columns, row| {
        let number = |at: usize| u64::try_from(row.get(at)?.integer()?).ok();
        Some((text(&columns.first()?.info, row.first()?)?, (number(1)?, number(2)?)))
    });
    Ok(rows?.into_iter().collect())
}

/// Goes on reading until it is dropped, and reads once more then.
pub struct StatsWatch(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl StatsWatch {
    /// Takes the first reading. `each` gets every difference, timed by `now`, or the failure that
    /// is to be reported: only the first is.
    pub fn start(
        mut connection: ConnectionString,
        now: impl Fn() -> Nanos + Send + 'static,
        mut each: impl FnMut(Result<ServerStats, String>) + Send + 'static,
    ) -> Self {
        connection.connect_timeout.get_or_insert(PATIENCE);
        connection.command_timeout.get_or_insert(PATIENCE);
        let target = Target::new(connection, Stop::default());
        let mut last = match Reading::take(&target, &now) {
            Ok(first) => first,
            Err(error) => {
                each(Err(unavailable(&error)));
                return Self(None);
            }
        };
        let (running, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let (mut goes_on, mut complained) = (true, false);
            while goes_on {
                goes_on = stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout);
                match Reading::take(&target, &now) {
                    Ok(reading) => {
                        reading.since(&last).into_iter().for_each(|stats| each(Ok(stats)));
                        last = reading;
                    }
                    Err(_) if std::mem::replace(&mut complained, true) => {}
                    Err(error) => each(Err(unavailable(&error))),
                }
            }
        });
        Self(Some((running, thread)))
    }
}

fn unavailable(error: &Error) -> String {
    let needs = match error {
        Error::Server { .. } => ", which need its wait views and the permission VIEW SERVER STATE",
        _ => "",
    };
    format!("going on without the server's statistics{needs}: {error}")
}

impl Drop for StatsWatch {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(at: Nanos, writelog: (u64, u64), log: (u64, u64)) -> Reading {
        let waits = [("WRITELOG", writelog), ("LAZYWRITER_SLEEP", (at, at)), ("LCK_M_X", (4, 90))];
        let waits = waits.map(|(name, counter)| (name.into(), counter)).into();
        Reading { at, waits, files: [("log".into(), log)].into() }
    }

    #[test]
    fn only_what_grew_and_is_not_idle_is_kept_and_a_reset_is_left_out() {
        let first = reading(1, (100, 500), (70, 200));
        let grown = reading(9, (110, 530), (78, 216)).since(&first).unwrap();
        let waited =
            |name: &str, count, ms| Waited { name: name.into(), count, time: ms * MILLISECOND };
        assert_eq!((grown.from, grown.at, grown.waits), (1, 9, vec![waited("WRITELOG", 10, 30)]));
        assert_eq!((grown.log_writes, grown.data_reads), (waited("log", 8, 16), Waited::default()));
        assert_eq!(reading(9, (3, 9), (78, 216)).since(&first), None);
    }
}
