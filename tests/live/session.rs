//! The replay leaves the application's rows, though its session or its transaction began elsewhere
//! or ended otherwise.

use serde_json::Value;
use sqlhop_capture::record::{Record, Text};
use sqlhop_stand_in::StandIn;
use sqlhop_tds::packet::{PacketType, status};
use sqlhop_tds::request::{TransactionOp, write};

use crate::app::{
    self, App, INSERT, Recording, Studio, TABLE, account, rows, silent_stand_in, stand_in,
};
use crate::wait::eventually;

const SERVERS: [fn() -> StandIn; 2] = [stand_in, silent_stand_in];
const MANUAL_COMMIT: &str = "set implicit_transactions on";
const COMMIT: &str = "IF @@TRANCOUNT > 0 COMMIT TRAN";
const ROLLBACK: &str = "IF @@TRANCOUNT > 0 ROLLBACK TRAN";

fn with_table(server: fn() -> StandIn) -> StandIn {
    let server = server();
    App::direct(&server, "").sql(TABLE);
    server
}

/// The end of the request before the capture may have slipped into it, without its text.
fn skips(run: &Value) -> Vec<(&str, u64)> {
    app::skips(run).into_iter().filter(|skip| skip.0 != "truncated").collect()
}

/// Where the replayed part begins.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Capture,
    Mark,
    /// As a packet capture that joins the connection midway.
    Packets,
}

impl Start {
    const ALL: [Self; 3] = [Self::Capture, Self::Mark, Self::Packets];

    fn record(
        self,
        server: fn() -> StandIn,
        before: &[&str],
        work: impl Fn(&mut App),
    ) -> Recording {
        let studio = Studio::before(with_table(server));
        if self == Self::Mark {
            studio.start();
        }
        let mut app = studio.app();
        before.iter().for_each(|sql| _ = app.sql(sql));
        // Once this is answered, the proxy has noted those before it.
        app.sql("SELECT 1");
        if self == Self::Mark {
            studio.mark("work")
        } else {
            studio.start()
        }
        work(&mut app);
        drop(app);
        let recording = studio.finish();
        if self == Self::Packets {
            let reports = reports(server);
            recording.edit(|record| {
                match record {
                    Record::Opened(opened) => {
                        (opened.restated, opened.settings) = (false, Text::default())
                    }
                    Record::End(end) if !reports => {
                        (end.in_transaction, end.in_transaction_after) = (false, false)
                    }
                    _ => {}
                }
                !matches!(record, Record::Login(_))
            });
        }
        recording
    }

    fn flags(self) -> &'static str {
        if self == Self::Mark { "--allow-writes --mark work" } else { "--allow-writes" }
    }
}

fn reports(server: fn() -> StandIn) -> bool {
    let server = server();
    App::direct(&server, "").sql("BEGIN TRAN").0.descriptor() != 0
}

#[test]
fn manual_commit_from_before_the_replayed_part_still_rolls_rows_back() {
    for (server, start) in SERVERS.into_iter().flat_map(|s| Start::ALL.map(|start| (s, start))) {
        let recording = start.record(server, &[MANUAL_COMMIT], |app| {
            for id in 0..6 {
                app.execute_sql(INSERT, id);
                app.sql(if id % 2 == 0 { COMMIT } else { ROLLBACK });
            }
        });
        let fresh = with_table(server);
        recording.replay(&fresh, start.flags()).run(0);
        assert_eq!(rows(&fresh, "t"), ["0,row", "2,row", "4,row"], "{start:?}");
    }
}

#[test]
fn a_transaction_from_before_the_replayed_part_ends_as_it_did() {
    for (server, start) in SERVERS.into_iter().flat_map(|s| Start::ALL.map(|start| (s, start))) {
        for before in [&["BEGIN TRAN"][..], &[MANUAL_COMMIT, "DELETE t"]] {
            let recording = start.record(server, before, |app| {
                app.execute_sql(INSERT, 1);
                app.sql("ROLLBACK").execute_sql(INSERT, 2);
                app.sql(if before.len() > 1 { COMMIT } else { "SELECT 1" });
            });
            let fresh = with_table(server);
            recording.replay(&fresh, start.flags()).run(0);
            assert_eq!(rows(&fresh, "t"), ["2,row"], "{start:?}, {before:?}");
        }
    }
    let nested = Start::Mark.record(stand_in, &["BEGIN TRAN", "BEGIN TRAN"], |app| {
        app.execute_sql(INSERT, 1);
        app.sql("COMMIT").sql("ROLLBACK");
    });
    let fresh = with_table(stand_in);
    nested.replay(&fresh, Start::Mark.flags()).run(0);
    assert_eq!(rows(&fresh, "t"), [""; 0]);
}

#[test]
fn writes_that_a_rollback_may_or_may_not_have_undone_are_refused() {
    let recording = Start::Packets.record(silent_stand_in, &[], |app| {
        app.execute_sql(INSERT, 1);
        app.sql(ROLLBACK).execute_sql(INSERT, 2);
    });
    let fresh = with_table(stand_in);
    let outcome = recording.replay(&fresh, "--allow-writes");
    assert_eq!(skips(&outcome.run(3)), [("session_unknown", 1)]);
    assert!(outcome.stderr.contains("implicit transactions"), "{outcome:?}");
    assert_eq!(rows(&fresh, "t"), ["2,row"]);
}

#[test]
fn earlier_options_and_the_database_are_restored_or_their_writes_refused() {
    for start in [Start::Capture, Start::Mark] {
        let table = "CREATE TABLE n (id int IDENTITY, a int)";
        let before = ["USE other", table, "SET IDENTITY_INSERT n ON"];
        let recording =
            start.record(stand_in, &before, |app| _ = app.sql("INSERT n (id, a) VALUES (7, 1)"));
        let fresh = stand_in();
        App::direct(&fresh, "other").sql(table);
        recording.replay(&fresh, start.flags()).run(0);
        assert_eq!(fresh.contents()["other.n"], recording.server.contents()["other.n"]);

        let unknown = ["DECLARE @f varchar(3) = 'dmy'; SET DATEFORMAT @f"];
        let recording = start.record(stand_in, &unknown, |app| {
            app.execute_sql(INSERT, 1);
            app.sql("SET DATEFORMAT ymd").execute_sql(INSERT, 2);
        });
        let fresh = with_table(stand_in);
        assert_eq!(
            skips(&recording.replay(&fresh, start.flags()).run(3)),
            [("session_unknown", 1)]
        );
        assert_eq!(rows(&fresh, "t"), ["2,row"]);
    }
}

/// The capture keeps the victim alone, so that no deadlock occurs in the replay.
fn deadlock_victim(server: fn() -> StandIn, begin: fn(&mut App), losing: &str) -> Recording {
    let studio = Studio::before(with_table(server));
    App::direct(&studio.server, "").sql("INSERT t VALUES (1, N'a'), (2, N'b')");
    studio.start();
    let (mut victim, mut winner) = (studio.app(), App::direct(&studio.server, ""));
    begin(&mut victim);
    victim.sql("UPDATE t SET name = N'victim' WHERE id = 1");
    winner.sql("BEGIN TRAN; UPDATE t SET name = N'winner' WHERE id = 2");
    std::thread::scope(|scope| {
        scope.spawn(|| _ = winner.sql("UPDATE t SET name = N'winner' WHERE id = 1; ROLLBACK"));
        eventually("the second update waits", || studio.server.blocked() > 0);
        assert!(victim.try_sql(losing).unwrap_err().to_string().contains("1205"));
    });
    (10..15).for_each(|id| victim.execute_sql(INSERT, id));
    drop(victim);
    studio.finish()
}

#[test]
fn a_transaction_that_a_deadlock_ended_is_rolled_back_though_none_occurs() {
    let begins: [fn(&mut App); 2] =
        [|app| _ = app.sql("BEGIN TRAN"), |app| app.transaction(TransactionOp::Begin)];
    for (server, begin) in SERVERS.into_iter().flat_map(|s| begins.map(|begin| (s, begin))) {
        for losing in ["DELETE t WHERE id = 2", "DELETE t WHERE id = 2; COMMIT"] {
            let recording = deadlock_victim(server, begin, losing);
            let fresh = with_table(server);
            App::direct(&fresh, "").sql("INSERT t VALUES (1, N'a'), (2, N'b')");
            assert_eq!(account(&recording.replay(&fresh, "--allow-writes").run(3))[1..], [1, 0]);
            assert_eq!(rows(&fresh, "t"), rows(&recording.server, "t"), "{losing}");
            assert_eq!(rows(&fresh, "t").len(), 7);
        }
    }
}

#[test]
fn so_is_one_that_xact_abort_ended() {
    for server in SERVERS {
        let studio = Studio::before(with_table(server));
        App::direct(&studio.server, "").sql("INSERT t VALUES (1, N'taken')");
        studio.start();
        let mut app = studio.app();
        app.sql("SET XACT_ABORT ON").sql("BEGIN TRAN").execute_sql(INSERT, 0);
        app.try_sql("INSERT t VALUES (1, N'again')").unwrap_err();
        app.execute_sql(INSERT, 2);
        let fresh = with_table(server);
        studio.finish().replay(&fresh, "--allow-writes").run(3);
        assert_eq!(rows(&fresh, "t"), ["2,row"]);
    }
}

#[test]
fn writes_are_skipped_while_the_session_should_be_someone_else() {
    let work = |back: &'static str| {
        move |app: &mut App| {
            app.execute_sql(INSERT, 1);
            app.sql("SELECT 1").sql(back).execute_sql(INSERT, 2);
        }
    };
    let role = "EXEC sp_setapprole 'clerk', 'Secret_1'";
    let masked = Start::Capture
        .record(stand_in, &[], |app| work("EXEC sp_unsetapprole 0x01")(app.sql(role)));
    let earlier = Start::Mark.record(stand_in, &["EXECUTE AS USER = 'clerk'"], work("REVERT"));
    for (recording, start, expected) in [(masked, Start::Capture, 3), (earlier, Start::Mark, 2)] {
        let fresh = with_table(stand_in);
        let outcome = recording.replay(&fresh, start.flags());
        let run = outcome.run(0);
        assert_eq!(skips(&run).iter().map(|skip| skip.1).sum::<u64>(), expected);
        assert!(skips(&run).iter().any(|skip| skip.0 == "other_user"), "{run}");
        assert!(outcome.stderr.contains("may not hold what the application left"), "{outcome:?}");
        assert_eq!(rows(&fresh, "t"), ["2,row"]);
    }
}

#[test]
fn read_only_sends_writes_to_the_sessions_own_temporary_tables_and_no_others() {
    let recording = Start::Capture.record(stand_in, &[], |app| {
        app.sql("CREATE TABLE #ids (id int)").sql("INSERT #ids VALUES (1), (2)");
        app.sql("SELECT * FROM #ids")
            .sql("CREATE TABLE ##all (id int)")
            .sql("CREATE TABLE no (id int)");
        app.sql("SET NOCOUNT ON DELETE no").sql("DELETE #ids FROM t AS #ids");
        // The reset is owed though its request is skipped, or the table would still be there.
        let resetting = write::batch(Default::default(), 0, "DELETE t");
        app.send(PacketType::BATCH, status::RESET, &resetting);
        app.sql("SELECT 1 AS id INTO #ids");
    });
    let fresh = with_table(stand_in);
    App::direct(&fresh, "")
        .sql("INSERT t VALUES (1, N'a')")
        .sql("CREATE TABLE no (id int) INSERT no VALUES (1)");
    let before = fresh.contents();
    let run = recording.replay(&fresh, "--read-only").run(0);
    assert_eq!((skips(&run), fresh.contents()), (vec![("may_write", 5)], before));
}

#[test]
fn a_script_resets_whatever_its_line_ends_and_an_empty_one_is_refused() {
    let recording = Start::Capture.record(stand_in, &[], |app| app.execute_sql(INSERT, 1));
    let fresh = with_table(stand_in);
    let flags = "--allow-writes --runs 2 --before-each reset.sql";
    recording.write("reset.sql", "-- empty the table\rDELETE t\rGO\r");
    recording.replay(&fresh, flags).run(0);
    for nothing in ["", "\r\r", "-- DELETE t\nGO\n"] {
        recording.write("reset.sql", nothing);
        assert!(recording.replay(&fresh, flags).refusal(2).contains("no statement"));
    }
}
