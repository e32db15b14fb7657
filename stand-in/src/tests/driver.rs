//! Through tiberius.

use std::time::Duration;

use tiberius::{Client, ColumnData, Config, EncryptionLevel, IntoRow};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::start;
use super::wait::eventually;
use crate::{Encryption, Options, StandIn};

type Connection = Client<Compat<TcpStream>>;

async fn connect_with(server: &StandIn, level: EncryptionLevel) -> tiberius::Result<Connection> {
    let mut config = Config::from_ado_string(&server.connection_string())?;
    config.encryption(level);
    let socket = TcpStream::connect(server.address()).await?;
    socket.set_nodelay(true)?;
    Client::connect(config, socket.compat_write()).await
}

async fn connect(server: &StandIn) -> Connection {
    connect_with(server, EncryptionLevel::NotSupported).await.unwrap()
}

/// Every result as `a,b;c,d`, with `|` between result sets, or the number of the first error.
async fn run(client: &mut Connection, sql: &str) -> String {
    let results = async { client.simple_query(sql).await?.into_results().await }.await;
    let results = match results {
        Ok(results) => results,
        Err(error) => {
            return format!("error {}", error.code().unwrap_or_else(|| panic!("{error}")));
        }
    };
    let cell = |cell: ColumnData| match cell {
        ColumnData::U8(Some(n)) => n.to_string(),
        ColumnData::I16(Some(n)) => n.to_string(),
        ColumnData::I32(Some(n)) => n.to_string(),
        ColumnData::I64(Some(n)) => n.to_string(),
        ColumnData::F64(Some(n)) => n.to_string(),
        ColumnData::Numeric(Some(n)) if n.scale() == 0 => n.value().to_string(),
        ColumnData::String(Some(text)) => text.into_owned(),
        ColumnData::I32(None) | ColumnData::String(None) => "NULL".into(),
        other => format!("{other:?}"),
    };
    let row = |row: tiberius::Row| row.into_iter().map(cell).collect::<Vec<_>>().join(",");
    let set = |rows: Vec<_>| rows.into_iter().map(row).collect::<Vec<_>>().join(";");
    results.into_iter().map(set).collect::<Vec<_>>().join("|")
}

/// Runs each line's SQL in turn on one connection, expecting what follows its `=>`.
async fn script(lines: &str) {
    let server = start();
    let mut client = connect(&server).await;
    let mut wrong = Vec::new();
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (sql, expected) = line.split_once(" => ").unwrap_or((line, ""));
        let got = run(&mut client, sql).await;
        if got != expected {
            wrong.push(format!("{line}\n    gave {got}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn expressions_mean_what_they_do_in_t_sql() {
    script(
        "SELECT 7 / 2, -7 % 3, 1 + 2 * 3, 'a' + N'é', '4' + 1, 'a' + NULL => 3,-1,7,aé,5,NULL
        SELECT 2147483647 + 1 => error 8115
        SELECT 1 / 0 => error 8134
        SELECT CAST('x' AS int) => error 245
        SELECT CASE WHEN 1 = 1 THEN 5 ELSE 1 / 0 END, IIF(NULL = 1, 'y', 'n') => 5,n
        SELECT CAST(1.25 * 2.5 AS varchar), CAST(CAST(-1.005 AS decimal(5,2)) AS varchar) => 3.125,-1.01
        SELECT CAST(1.0 / 3 AS varchar(8)), CAST(2.9 AS int), 1e1 / 4 => 0.333333,2,2.5
        SELECT LEN(REPLICATE('ab', 5000)), LEN(REPLICATE(CAST('ab' AS varchar(max)), 5000)) => 8000,10000
        SELECT DATALENGTH(N'é😀'), CAST(N'é表' AS varchar), CONCAT('n', NULL, 1) => 6,é?,n1
        SELECT SUBSTRING('abcdef', 0, 3), RIGHT('abc', 2), ISNULL(NULL, 4), NULLIF(3, 3) => ab,bc,4,NULL
        SELECT 1 WHERE 'Abc' LIKE 'a%_C' AND 'a' = 'A' AND 2 BETWEEN 1 AND 3 AND 2 NOT IN (1, 3) => 1
        SELECT CAST(CAST('2024-02-29 13:14:15.005' AS datetime) AS varchar) => 2024-02-29 13:14:15.007
        SELECT CAST(CAST('2024-02-29 01:00 -02:30' AS datetimeoffset(0)) AS varchar) => 2024-02-29 01:00:00 -02:30
        SELECT DATEDIFF(day, '2024-02-28', DATEADD(hour, 48, '2024-02-28')) => 2
        SELECT CAST(CAST('01234567-89ab-cdef-0123-456789abcdef' AS uniqueidentifier) AS char(36)) => 01234567-89AB-CDEF-0123-456789ABCDEF
        SELECT 1 WHERE @@VERSION LIKE '%stand-in%' => 1",
    )
    .await;
}

#[tokio::test]
async fn queries_join_group_and_sort() {
    script(
        "CREATE TABLE a (id int PRIMARY KEY, name nvarchar(9) NOT NULL); CREATE TABLE b (a int, price decimal(6,2))
        INSERT a VALUES (1, 'one'), (2, 'two'), (3, 'Three'); CREATE INDEX i ON b (a)
        INSERT INTO b SELECT value % 2 + 1, value * 1.5 FROM GENERATE_SERIES(1, 4)
        SELECT name, COUNT(b.a), CAST(SUM(price) AS varchar) FROM a LEFT JOIN b ON b.a = a.id GROUP BY name ORDER BY 1 => one,2,9.00;Three,0,NULL;two,2,6.00
        SELECT TOP (2) id * 10 AS n, 'x' FROM dbo.a WITH (NOLOCK) ORDER BY n DESC => 30,x;20,x
        SELECT id FROM a ORDER BY name OFFSET 1 ROWS FETCH NEXT 1 ROWS ONLY => 3
        SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE a = id) => 3
        SELECT (SELECT MAX(id) FROM a), AVG(id) FROM a WHERE id IN (SELECT a FROM b) => 3,1
        WITH d(n) AS (SELECT 0 UNION ALL SELECT 1 UNION ALL SELECT 2) SELECT COUNT(*) FROM d x CROSS JOIN d y WHERE (x.n + y.n) % 2 = 0 OPTION (MAXDOP 1) => 5
        SELECT ROW_NUMBER() OVER (ORDER BY v DESC), v FROM (VALUES (5), (7)) t(v) => 1,7;2,5
        SELECT value FROM GENERATE_SERIES(1, 5000) WHERE value % 1024 < 2 AND value < 2049 => 1;1024;1025;2048
        SELECT DISTINCT a FROM b ORDER BY a => 1;2
        UPDATE a SET id = 4 - id; SELECT @@ROWCOUNT; SELECT name FROM a WHERE id = 1 => 3|Three
        DELETE x FROM a x JOIN b ON b.a = x.id; SELECT * FROM a => 3,one
        SELECT delayed_durability_desc FROM sys.databases WHERE database_id = DB_ID() => DISABLED
        DROP INDEX i ON b
        DROP INDEX i ON b => error 3701
        SELECT (SELECT a FROM b) => error 512
        SELECT (SELECT a FROM b WHERE a = 9), (SELECT COUNT(*) FROM b WHERE b.a < a.id) FROM a => NULL,4
        SELECT nothing FROM a => error 207
        DROP TABLE IF EXISTS a, c; SELECT * FROM a => error 208
        MERGE b USING b ON 1 = 1 => error 102
        SELECT SOUNDEX('a') => error 40517",
    )
    .await;
}

#[tokio::test]
async fn writes_are_checked_and_undone() {
    script(
        "CREATE TABLE t (id int IDENTITY(10, 5) PRIMARY KEY, code varchar(3) NOT NULL UNIQUE, n int DEFAULT 7)
        INSERT t (code) VALUES ('a'); SELECT SCOPE_IDENTITY(); SELECT * FROM t => 10|10,a,7
        INSERT t (code) VALUES ('b'), ('A') => error 2627
        INSERT t (code) VALUES ('long') => error 2628
        INSERT t (n) VALUES (1) => error 515
        SELECT COUNT(*) FROM t => 1
        BEGIN TRAN; UPDATE t SET n += 1; SAVE TRAN s; DELETE t; ROLLBACK TRAN s; SELECT n FROM t => 8
        DROP TABLE t; CREATE TABLE u (a int); SELECT @@TRANCOUNT => 1
        ROLLBACK; SELECT n, OBJECT_ID('u') FROM t => 7,NULL
        COMMIT => error 3902
        TRUNCATE TABLE t; INSERT t (code) OUTPUT inserted.id VALUES ('z') => 10
        SET IMPLICIT_TRANSACTIONS ON; DELETE t; SELECT @@TRANCOUNT => 1
        ROLLBACK; SET IMPLICIT_TRANSACTIONS OFF; SELECT code INTO #c FROM t; SELECT * FROM #c => z",
    )
    .await;
}

#[tokio::test]
async fn batches_and_procedures_have_variables_and_flow() {
    script(
        "DECLARE @i int = 0, @s varchar(9) = ''; WHILE 1 = 1 BEGIN SET @i += 1 IF @i = 2 CONTINUE IF @i > 4 BREAK SET @s = CONCAT(@s, @i) END SELECT @s => 134
        DECLARE @s varchar(9); SELECT @s = COALESCE(@s + '-', '') + v FROM (VALUES ('a'), ('b')) t(v) ORDER BY v DESC; SELECT @s => b-a
        SELECT @i => error 137
        BEGIN TRY SELECT 1 / 0 END TRY BEGIN CATCH SELECT ERROR_NUMBER() END CATCH => 8134
        THROW 50001, 'no', 1 => error 50001
        CREATE TYPE list AS TABLE (n int)
        CREATE PROCEDURE total @of list READONLY, @sum int OUTPUT, @plus int = 1 AS SELECT @sum = SUM(n) + @plus FROM @of; RETURN 7
        DECLARE @l list, @s int, @r int; INSERT @l VALUES (2), (3); EXEC @r = total @l, @sum = @s OUTPUT; SELECT @s, @r => 6,7
        EXEC sp_executesql N'SELECT @a + 1', N'@a int', 4 => 5
        EXEC sp_execute 1 => error 8179
        CREATE PROC again AS EXEC again
        again => error 217",
    )
    .await;
}

#[tokio::test]
async fn encryption_is_negotiated_as_by_sql_server() {
    use EncryptionLevel::{NotSupported, Off, Required, Strict};
    for (encryption, client, encrypted) in [
        (Encryption::Optional, NotSupported, Some(false)),
        (Encryption::Optional, Off, Some(false)),
        (Encryption::Optional, Required, Some(true)),
        (Encryption::Optional, Strict, Some(true)),
        (Encryption::Required, Off, Some(true)),
        (Encryption::Required, NotSupported, None),
        (Encryption::Strict, Required, None),
        (Encryption::Unavailable, NotSupported, Some(false)),
        (Encryption::Unavailable, Strict, None),
    ] {
        let server = StandIn::start(Options { encryption, ..Options::default() }).unwrap();
        if let Ok(mut client) = connect_with(&server, client).await {
            assert_eq!(run(&mut client, "SELECT REPLICATE('x', 8000)").await.len(), 8000);
        }
        let logged_in = server.logins().pop().map(|login| login.encrypted);
        assert_eq!(logged_in, encrypted, "{encryption:?} and {client:?}");
    }
}

#[tokio::test]
async fn open_transactions_do_not_block_one_another() {
    let server = start();
    let (mut a, mut b) = (connect(&server).await, connect(&server).await);
    run(&mut a, "CREATE TABLE t (id int PRIMARY KEY, name nvarchar(max))").await;
    for (client, id) in [(&mut a, 1), (&mut b, 2)] {
        run(client, "BEGIN TRAN").await;
        client.execute("INSERT t VALUES (@P1, @P2)", &[&id, &"é".repeat(9000)]).await.unwrap();
    }
    run(&mut b, "COMMIT").await;
    drop(a);
    eventually("the first connection is gone", || server.open_connections() == 1);
    assert_eq!(server.contents()["standin.t"], [[Some("2".into()), Some("é".repeat(9000))]]);
}

#[tokio::test]
async fn only_writes_that_need_the_log_count_as_commits() {
    let server = start();
    let mut client = connect(&server).await;
    run(
        &mut client,
        "CREATE TABLE t (id int NOT NULL, name nvarchar(9)); CREATE TABLE #t (id int)",
    )
    .await;
    let looped = |table| {
        format!(
            "DECLARE @i int = 0 WHILE @i < 5 BEGIN INSERT {table} (id) VALUES (@i) SET @i += 1 END"
        )
    };
    for (sql, commits) in [
        (looped("t"), 5),
        (looped("#t"), 0),
        (format!("BEGIN TRAN {} COMMIT", looped("t")), 1),
        ("BEGIN TRAN SELECT 1 COMMIT".into(), 0),
    ] {
        let before = server.counters().commits;
        run(&mut client, &sql).await;
        assert_eq!(server.counters().commits - before, commits, "{sql}");
    }
    let before = server.counters().commits;
    let mut load = client.bulk_insert("t").await.unwrap();
    for id in 0..3000 {
        load.send((id, Some("row")).into_row()).await.unwrap();
    }
    assert_eq!(load.finalize().await.unwrap().total(), 3000);
    assert_eq!(server.counters().commits - before, 1);
    assert_eq!(
        run(&mut client, "SELECT COUNT(*), SUM(id) FROM t WHERE name = 'row'").await,
        "3000,4498500"
    );
}

/// Runs `sql`, which must wait for a lock until `holder` has run `release`.
async fn blocked_until(
    server: &StandIn,
    holder: &mut Connection,
    sql: &str,
    release: &str,
) -> String {
    let mut waiter = connect(server).await;
    let releasing = async {
        while server.blocked() == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        run(holder, release).await
    };
    let both = async { tokio::join!(run(&mut waiter, sql), releasing) };
    let (waited, released) = tokio::time::timeout(Duration::from_secs(30), both).await.expect(sql);
    waited + &released
}

#[tokio::test]
async fn a_write_waits_for_a_locked_row_and_for_no_other() {
    let server = start();
    let (mut holder, mut other) = (connect(&server).await, connect(&server).await);
    run(&mut holder, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT t VALUES (1, 0), (2, 0)")
        .await;
    let add = "UPDATE t SET n += 1 OUTPUT inserted.n WHERE id = 1";
    for (locking, release, after) in [
        ("UPDATE t SET n += 10 WHERE id = 1", "COMMIT", "11"),
        ("UPDATE t SET n += 10 WHERE id = 1", "ROLLBACK", "12"),
        ("DELETE t WHERE id = 1", "ROLLBACK", "13"),
        ("SELECT n FROM t WITH (UPDLOCK, ROWLOCK) WHERE id = 1", "COMMIT", "14"),
        ("SELECT TOP 1 id AS first FROM t WITH (UPDLOCK) ORDER BY first", "COMMIT", "15"),
        ("SELECT MAX(n) FROM t WITH (XLOCK) WHERE id < 2", "COMMIT", "16"),
    ] {
        run(&mut holder, &format!("BEGIN TRAN; {locking}")).await;
        assert_eq!(
            run(&mut other, "SET LOCK_TIMEOUT 0; UPDATE t SET n = 5 WHERE id = 2").await,
            ""
        );
        assert_eq!(run(&mut other, "DELETE t WHERE id = 1").await, "error 1222", "{locking}");
        assert_eq!(blocked_until(&server, &mut holder, add, release).await, after, "{locking}");
    }

    run(&mut holder, "BEGIN TRAN; DELETE t WHERE id = 1").await;
    let crossing = "BEGIN TRAN; DELETE t WHERE id = 2; DELETE t WHERE id = 1; SELECT @@ROWCOUNT";
    let outcome = blocked_until(&server, &mut holder, crossing, "DELETE t WHERE id = 2").await;
    assert_eq!((&*outcome, &*run(&mut holder, "SELECT @@TRANCOUNT").await), ("1error 1205", "0"));
}

#[tokio::test]
async fn an_application_lock_lasts_until_its_release_or_its_transactions_end() {
    let server = start();
    let (mut holder, mut other) = (connect(&server).await, connect(&server).await);
    let get = |rest: &str| format!("DECLARE @r int; EXEC @r = sp_getapplock {rest}; SELECT @r");
    assert_eq!(run(&mut holder, &get("'job', 'Exclusive'")).await, "-999");
    let wanted = get("@LockOwner = 'Session', @Resource = 'job', @LockMode = 'Update'");
    for (taken, release) in [
        ("'job', 'Exclusive'", "COMMIT"),
        ("'job', 'Update', 'Session'", "COMMIT; EXEC sp_releaseapplock 'job', 'Session'"),
    ] {
        assert_eq!(run(&mut holder, &format!("BEGIN TRAN; {}", get(taken))).await, "0");
        assert_eq!(run(&mut other, &get("'job', 'Exclusive', 'Session', 0")).await, "-1");
        assert_eq!(run(&mut other, &get("'else', 'Exclusive', 'Session', 0")).await, "0");
        let both = format!("{wanted}; EXEC sp_releaseapplock 'job', 'Session'");
        assert_eq!(blocked_until(&server, &mut holder, &both, release).await, "1");
    }
    for client in [&mut holder, &mut other] {
        assert_eq!(run(client, &get("'job', 'Shared', 'Session', 0")).await, "0");
    }
    assert_eq!(run(&mut other, "EXEC sp_releaseapplock 'none', 'Session'").await, "error 1223");
}

#[tokio::test]
async fn a_session_has_its_scopes_and_its_user() {
    script(
        "CREATE TABLE t (id int IDENTITY, n int); INSERT t VALUES (0)
        EXEC sp_executesql N'INSERT t VALUES (0)'; SELECT SCOPE_IDENTITY(), @@IDENTITY => 1,2
        EXECUTE AS USER = 'clerk'; SELECT USER_NAME(); REVERT; SELECT USER_NAME() => clerk|dbo
        BEGIN TRAN; DELETE t; SELECT CAST('x' AS int) => error 245
        SELECT @@TRANCOUNT, COUNT(*) FROM t => 0,2",
    )
    .await;
}
