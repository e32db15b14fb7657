//! What events mean: pool reuse, handles, transactions, batched calls and passwords.

use sqlhop_capture::record::{Fidelity, Outcome, Record, Reset};

use super::write::{self, Event, FORMATS, numbered};
use super::{batch, rpc};
use crate::{Imported, import};

const MS: u64 = 1000;

fn in_every_format(events: Vec<Event>, check: impl Fn(&Imported, &str)) {
    let events = numbered(events);
    FORMATS.iter().for_each(|(name, write)| check(&import(write(&events)), name));
}

fn mark(name: &'static str, end: u64, flag: bool) -> Event {
    Event { flag, ..Event::new(name, 55, end, 0, "") }
}

#[test]
fn a_pooled_login_costs_nothing_and_a_reused_session_id_is_a_new_connection() {
    let events = vec![
        mark("login", 10 * MS, false),
        batch(55, 20 * MS, "SELECT 1"),
        mark("logout", 30 * MS, true),
        Event { duration: 10, ..rpc(55, 30 * MS + 20, "exec sp_reset_connection ") },
        mark("login", 30 * MS + 40, true),
        batch(55, 31 * MS, "SELECT 2"),
        mark("logout", 40 * MS, false),
        mark("login", 48 * MS, false),
        batch(55, 60 * MS, "SELECT 3"),
        Event { application: "Billing".into(), ..batch(55, 70 * MS, "SELECT 4") },
        Event { application: "Billing".into(), ..batch(55, 80 * MS, "SELECT 5") },
    ];
    in_every_format(events, |imported, format| {
        let exchanges: Vec<_> =
            imported.exchanges().map(|e| (e.conn.0, e.reset != Reset::No)).collect();
        assert_eq!(
            exchanges,
            [(1, false), (1, true), (2, false), (3, false), (3, false)],
            "{format}"
        );
        let login = |record: &Record| match record {
            Record::Login(login) => {
                let who = login.options.as_ref()?;
                Some(format!(
                    "{} {} {} {}",
                    who.application,
                    who.host,
                    who.user,
                    login.flights.len()
                ))
            }
            _ => None,
        };
        assert_eq!(
            imported.records.iter().filter_map(login).collect::<Vec<_>>(),
            ["Orders WEB-01 shop_app 8", "Orders WEB-01 shop_app 8", "Billing WEB-01 shop_app 0"],
            "{format}"
        );
    });
}

#[test]
fn handles_belong_to_their_session_and_outlast_any_number_that_are_never_freed() {
    let prepare = |handle: u64, table: &str| {
        format!(
            "declare @p1 int\r\nset @p1={handle}\r\nexec sp_prepexec @p1 output,N'@P0 int',\
             N'SELECT ''<event name=\"x\">]]>'' FROM {table} WHERE id=@P0',7\r\nselect @p1"
        )
    };
    let events = vec![
        rpc(55, 10 * MS, &prepare(1, "a")),
        rpc(56, 20 * MS, &prepare(1, "b")),
        rpc(55, 30 * MS, "exec sp_execute 1,8"),
        rpc(56, 40 * MS, "exec sp_execute 1,8"),
        rpc(57, 50 * MS, "exec sp_execute 1,8"),
    ];
    in_every_format(events.clone(), |imported, format| {
        let [a, b] = ["a", "b"].map(|table| format!("SELECT ? FROM {table} WHERE id=@P0"));
        assert_eq!(imported.patterns(), [&a, &b, &a, &b, "<sp_execute 1>"], "{format}");
        assert_eq!(imported.stored()[0], prepare(1, "a"), "{format}");
    });
    let more = (2..1500).map(|handle| rpc(55, 60 * MS + handle * MS, &prepare(handle, "c")));
    let last = rpc(55, 9000 * MS, "exec sp_execute 1,9");
    let imported =
        import(write::xel(&events.into_iter().chain(more).chain([last]).collect::<Vec<_>>()));
    assert_eq!(imported.patterns().last().unwrap(), "SELECT ? FROM a WHERE id=@P0");
    assert!(imported.exchanges().any(|e| e.seq > 1024 && e.calls[0].uses.prepared == 2));
}

#[test]
fn commits_are_counted_as_on_the_wire() {
    let insert = |end| Event { rows: 1, ..batch(55, end * MS, "INSERT t VALUES (1)") };
    let events = vec![
        insert(10),
        mark("begin_tran_completed", 20 * MS, false),
        insert(30),
        mark("commit_tran_completed", 40 * MS, true),
        insert(50),
        mark("rollback_tran_completed", 60 * MS, false),
        Event { result: 1, ..insert(70) },
        Event { result: 2, ..insert(80) },
    ];
    in_every_format(events, |imported, format| {
        let seen: Vec<_> =
            imported.exchanges().map(|e| (e.commits, e.in_transaction_after)).collect();
        let expected = [(1, false), (0, true), (0, true), (1, true), (0, true), (0, false)];
        assert_eq!(seen, [&expected[..], &[(0, false); 2]].concat(), "{format}");
        let [.., failed, cancelled] = imported.exchanges().collect::<Vec<_>>()[..] else {
            panic!()
        };
        assert_eq!((failed.errors, cancelled.outcome), (1, Outcome::Cancelled), "{format}");
        assert!(!imported.trace().lacks_transactions, "{format}");
    });
    let existing = Event::new("existing_connection", 55, MS, 0, "set implicit_transactions on\r\n");
    let events = vec![
        existing,
        insert(10),
        insert(20),
        batch(55, 30 * MS, "IF @@TRANCOUNT > 0 COMMIT TRAN"),
    ];
    in_every_format(events, |imported, format| {
        assert_eq!(
            imported.exchanges().map(|e| e.commits).collect::<Vec<_>>(),
            [0, 0, 1],
            "{format}"
        );
        assert!(imported.trace().lacks_transactions, "{format}");
    });
}

#[test]
fn a_java_drivers_commits_show_the_implicit_transactions_that_were_set_before_the_trace() {
    let texts = ["INSERT a VALUES (1)", "INSERT b VALUES (1)", "IF @@TRANCOUNT > 0 COMMIT TRAN"];
    let commits = |first: Option<Event>| {
        let sent = (2..14).zip(texts.iter().cycle()).map(|(at, text)| batch(55, at * MS, text));
        let imported = import(write::xel(&numbered(first.into_iter().chain(sent).collect())));
        imported.exchanges().map(|e| e.commits).collect::<Vec<_>>()
    };
    assert_eq!(commits(None), [[1, 1, 0], [1, 1, 0], [0, 0, 1], [0, 0, 1]].concat());
    let said = Event::new("existing_connection", 55, MS, 0, "set implicit_transactions off");
    assert_eq!(commits(Some(said)), [1, 1, 0].repeat(4));
    let set = batch(55, MS, "SET IMPLICIT_TRANSACTIONS OFF");
    assert_eq!(commits(Some(set))[1..], [1, 1, 0].repeat(4));
}

#[test]
fn calls_of_one_activity_are_one_round_trip() {
    let call =
        |i: u64| Event { activity: 1 + i / 3, reads: i, ..rpc(55, MS + i * 210, "exec dbo.Add 1") };
    let imported = import(write::xel(&numbered((0..6).map(call).collect())));
    let reads = |e: &sqlhop_capture::record::Exchange| (e.calls.len(), e.usage().logical_reads);
    assert_eq!(imported.exchanges().map(reads).collect::<Vec<_>>(), [(3, Some(3)), (3, Some(12))]);
}

#[test]
fn requests_that_overlap_on_one_session_keep_their_times() {
    let outer = Event { duration: 500 * MS, ..batch(55, 510 * MS, "SELECT * FROM big") };
    let events = vec![batch(55, 100 * MS, "SELECT 1"), outer, batch(55, 520 * MS, "SELECT 1")];
    in_every_format(events, |imported, format| {
        assert_eq!(
            imported.exchanges().map(|e| e.stream).collect::<Vec<_>>(),
            [0, 1, 0],
            "{format}"
        );
        assert!(imported.summary.span.abs_diff(510_000_000) < 7_000_000, "{format}");
    });
}

#[test]
fn passwords_are_masked_however_the_call_is_written() {
    let texts = [
        "exec sp_executesql N'ALTER LOGIN app WITH PASSWORD = ''hunter2'''",
        "exec dbo.SignIn @user=N'ann',@password=N'hunter2'",
        "declare @p2 nvarchar(9)\nset @p2=N'hunter2'\nexec dbo.Reset 1,@new_password=@p2 output\nselect @p2",
        "exec sp_setapprole N'role',N'hunter2'",
        "exec dbo.SignIn @password=N'hunter2",
    ];
    let mut events: Vec<_> = (1..).zip(texts).map(|(i, text)| rpc(55, i * 10 * MS, text)).collect();
    events.push(batch(55, 90 * MS, "CREATE LOGIN app WITH PASSWORD = 'hunter2'"));
    in_every_format(events, |imported, format| {
        assert!(imported.exchanges().all(|e| e.fidelity.has(Fidelity::MASKED)), "{format}");
        assert_eq!(imported.stored(), [""; 0], "{format}");
        assert!(!format!("{:?}", imported.records).contains("hunter2"), "{format}");
    });
}
