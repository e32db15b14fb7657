//! Packet by packet, for what tiberius cannot say.

use std::io::{Read, Write};
use std::net::TcpStream;

use sqlhop_tds::login7::{Login7, flags};
use sqlhop_tds::packet::{self, PacketType, status};
use sqlhop_tds::request::{Proc, Rpc, TransactionOp, write};
use sqlhop_tds::token::{Decoder, Done, EnvChange, Routing, Token};
use sqlhop_tds::{Dialect, feature};

use super::start;
use crate::{Options, PASSWORD, StandIn, USER};

/// What a response held.
#[derive(Debug, Default)]
struct Answer {
    rows: usize,
    errors: Vec<i32>,
    returned: Vec<i32>,
    began: u64,
    reset: bool,
    routing: Option<Routing>,
    last_status: u16,
    longest_packet: usize,
}

struct Raw {
    socket: TcpStream,
    descriptor: u64,
}

fn login() -> Login7 {
    Login7 { user: USER.into(), password: PASSWORD.into(), ..Login7::default() }
}

impl Raw {
    fn connect(server: &StandIn, login: &Login7) -> (Self, Answer) {
        let mut raw = Self { socket: TcpStream::connect(server.address()).unwrap(), descriptor: 0 };
        let answer = raw.ask(PacketType::LOGIN7, 0, &login.encode().unwrap());
        (raw, answer)
    }

    fn new(server: &StandIn) -> Self {
        Self::connect(server, &login()).0
    }

    fn send(&mut self, kind: PacketType, status: u8, payload: &[u8]) {
        let mut bytes = Vec::new();
        packet::write_message(&mut bytes, kind, status, payload, packet::DEFAULT_SIZE);
        self.socket.write_all(&bytes).unwrap();
    }

    fn answer(&mut self) -> Answer {
        let (mut answer, mut decoder) = (Answer::default(), Decoder::new(Dialect::default()));
        loop {
            let mut header = [0; packet::HEADER_LEN];
            self.socket.read_exact(&mut header).unwrap();
            let header = packet::Header::parse(&header).unwrap();
            let mut body = vec![0; header.payload_len()];
            self.socket.read_exact(&mut body).unwrap();
            answer.longest_packet = answer.longest_packet.max(header.length.into());
            let each = |token: Token| match token {
                Token::Row => answer.rows += 1,
                Token::Error(error) => answer.errors.push(error.number),
                Token::ReturnValue { integer, .. } => answer.returned.push(integer.unwrap() as i32),
                Token::Done(done) => answer.last_status = done.status,
                Token::EnvChange(EnvChange::Begin(descriptor), _) => answer.began = descriptor,
                Token::EnvChange(EnvChange::Reset, _) => answer.reset = true,
                Token::EnvChange(EnvChange::Routing(to), _) => answer.routing = Some(to),
                _ => {}
            };
            decoder.feed(&body, each).unwrap();
            if header.is_last() {
                decoder.end_message().unwrap();
                return answer;
            }
        }
    }

    fn ask(&mut self, kind: PacketType, status: u8, payload: &[u8]) -> Answer {
        self.send(kind, status, payload);
        self.answer()
    }

    fn batch(&mut self, status: u8, sql: &str) -> Answer {
        self.ask(PacketType::BATCH, status, &write::batch(Dialect::default(), self.descriptor, sql))
    }

    fn transaction(&mut self, op: TransactionOp) -> Answer {
        let request = write::transaction(Dialect::default(), self.descriptor, op);
        self.ask(PacketType::TRANSACTION, 0, &request)
    }

    fn rpc(&mut self, calls: &[(Proc, &[Given])]) -> Answer {
        self.ask(PacketType::RPC, 0, &rpc(self.descriptor, calls))
    }
}

pub enum Given {
    In(i32),
    Out(i32),
    Text(&'static str),
}
use Given::{In, Out, Text};

pub fn rpc(descriptor: u64, calls: &[(Proc, &[Given])]) -> Vec<u8> {
    let mut out = write::headers(Dialect::default(), descriptor);
    for (proc, parameters) in calls {
        write::call(&mut out, Dialect::default(), *proc);
        for parameter in *parameters {
            match parameter {
                In(n) => write::int_param(&mut out, Some(*n), false),
                Out(n) => write::int_param(&mut out, Some(*n), true),
                Text(text) => write::text_param(&mut out, text),
            }
        }
        out.push(Rpc::separator(Dialect::default()));
    }
    out
}

const COUNT_TO: [Given; 4] =
    [Out(0), Text("@n int"), Text("SELECT value FROM GENERATE_SERIES(1, @n)"), In(2)];

#[test]
fn handles_and_descriptors_of_another_run_are_refused() {
    let (first, second) = (start(), start());
    let (mut a, mut b) = (Raw::new(&first), Raw::new(&second));
    let [old, new] =
        [&mut a, &mut b].map(|raw| raw.rpc(&[(Proc::PrepExec, &COUNT_TO)]).returned[0]);
    let both = b.rpc(&[(Proc::Execute, &[In(old), In(3)]), (Proc::Execute, &[In(new), In(5)])]);
    assert_eq!((both.errors, both.rows), (vec![8179], 5));
    assert_eq!(Raw::new(&second).rpc(&[(Proc::Execute, &[In(new), In(1)])]).errors, [8179]);
    assert_eq!(
        b.batch(0, &format!("EXEC sp_unprepare {new};EXEC sp_unprepare {new}")).errors,
        [8179]
    );

    let [old, new] = [&mut a, &mut b].map(|raw| raw.transaction(TransactionOp::Begin).began);
    for (descriptor, errors) in [(old, &[3971][..]), (0, &[3989]), (new, &[]), (new, &[3971])] {
        b.descriptor = descriptor;
        assert_eq!(b.transaction(TransactionOp::Commit).errors, errors);
    }
}

#[test]
fn a_cursor_is_fetched_in_blocks_until_it_is_closed() {
    let server = start();
    let mut raw = Raw::new(&server);
    let open = [Out(0), Text("SELECT value FROM GENERATE_SERIES(1, 25)"), Out(8), Out(1), Out(0)];
    let opened = raw.rpc(&[(Proc::CursorOpen, &open)]);
    let (cursor, count) = (opened.returned[0], opened.returned[3]);
    assert_eq!((opened.rows, count), (0, 25));
    let next = [In(cursor), In(2), In(0), In(10)];
    assert_eq!([(); 4].map(|()| raw.rpc(&[(Proc::CursorFetch, &next)]).rows), [10, 10, 5, 0]);
    let closed = raw.rpc(&[(Proc::CursorClose, &[In(cursor)]), (Proc::CursorFetch, &next)]);
    assert_eq!(closed.errors, [16909]);
}

#[test]
fn a_reset_clears_the_session_and_can_keep_its_transaction() {
    let server = start();
    let mut raw = Raw::new(&server);
    raw.descriptor =
        raw.batch(0, "CREATE TABLE t (a int) CREATE TABLE #t (a int) BEGIN TRAN").began;
    raw.batch(0, "INSERT t VALUES (1)");
    let kept = raw.batch(status::RESET_KEEP_TRANSACTION, "SELECT * FROM t SELECT * FROM #t");
    assert_eq!((kept.reset, kept.rows, kept.errors), (true, 1, vec![208]));
    raw.descriptor = 0;
    let cleared = raw.batch(status::RESET, "SELECT * FROM t");
    assert_eq!((cleared.reset, cleared.rows, cleared.errors), (true, 0, vec![]));
}

#[test]
fn an_attention_ends_what_would_never_end() {
    let server = start();
    let mut raw = Raw::new(&server);
    for sql in [
        "WAITFOR DELAY '10:00'",
        "DECLARE @i int WHILE 1 = 1 SET @i = 1",
        "SELECT REPLICATE('x', 8000) FROM GENERATE_SERIES(1, 2000000000)",
    ] {
        raw.send(PacketType::BATCH, 0, &write::batch(Dialect::default(), 0, sql));
        assert_eq!(raw.ask(PacketType::ATTENTION, 0, &[]).last_status, Done::ERROR, "{sql}");
        assert_eq!(raw.answer().last_status, Done::ATTENTION, "{sql}");
    }
    let ignored = raw.batch(status::IGNORE, "SELECT 1");
    assert_eq!((ignored.rows, ignored.last_status), (0, Done::ERROR));
    assert_eq!(raw.batch(0, "SELECT 1").rows, 1);
}

#[test]
fn packets_have_the_size_that_was_granted() {
    let server = start();
    for (packet_size, granted) in [(0, 4096), (100, 512), (8000, 8000), (65_000, 32_767)] {
        let (mut raw, _) = Raw::connect(&server, &Login7 { packet_size, ..login() });
        let answer = raw.batch(0, "SELECT REPLICATE('x', 8000) FROM GENERATE_SERIES(1, 20)");
        assert_eq!((answer.rows, answer.longest_packet), (20, granted));
    }
}

#[test]
fn a_login_is_checked_challenged_or_redirected() {
    let windows = Login7 { flags: flags::INTEGRATED_SECURITY, sspi: vec![1], ..Login7::default() };
    let (server, wrong) = (start(), Login7 { password: "wrong".into(), ..login() });
    assert_eq!(Raw::connect(&server, &wrong).1.errors, [18456]);
    assert_eq!(Raw::connect(&server, &windows).0.ask(PacketType::SSPI, 0, &[2]).errors, [18456]);

    let server =
        StandIn::start(Options { mock_authentication: Some(2), ..Options::default() }).unwrap();
    let (mut raw, _) = Raw::connect(&server, &windows);
    for token in [2, 3] {
        assert!(server.logins().is_empty());
        raw.ask(PacketType::SSPI, 0, &[token]);
    }
    assert_eq!(server.logins()[0].tokens, [[1], [2], [3]]);
    let federated =
        Login7 { features: vec![(feature::FEDERATED_AUTH, vec![4, 1])], ..Login7::default() };
    let token = [6, 0, 0, 0, 2, 0, 0, 0, b'9', 0];
    Raw::connect(&server, &federated).0.ask(PacketType::FEDAUTH_TOKEN, 0, &token);
    assert_eq!(server.logins()[1].tokens, [&[4, 1][..], &token]);

    let redirect =
        Some(Routing { server: "localhost".into(), port: 7, database: Some("d".into()) });
    let server =
        StandIn::start(Options { redirect: redirect.clone(), ..Options::default() }).unwrap();
    let enhanced = Login7 { features: vec![(feature::ENHANCED_ROUTING, Vec::new())], ..login() };
    assert_eq!(Raw::connect(&server, &enhanced).1.routing, redirect);
    assert_eq!(Raw::connect(&server, &login()).1.routing.unwrap().database, None);
}

#[test]
fn workers_lose_no_update() {
    let server = start();
    Raw::new(&server).batch(
        0,
        "CREATE TABLE n (n int) INSERT n VALUES (0) CREATE TABLE t (id int IDENTITY PRIMARY KEY)",
    );
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut raw = Raw::new(&server);
                for _ in 0..50 {
                    assert_eq!(
                        raw.batch(0, "UPDATE n SET n += 1 INSERT t DEFAULT VALUES").errors,
                        [0; 0]
                    );
                }
            });
        }
    });
    let contents = server.contents();
    assert_eq!(contents["standin.n"], [[Some("400".to_owned())]]);
    assert_eq!(contents["standin.t"].len(), 400);
}

#[test]
fn the_deepest_statement_in_the_deepest_procedure_fits_the_stack() {
    let server = start();
    let mut raw = Raw::new(&server);
    let nest = |depth, open: &str, inside: &str, close: &str| {
        format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
    };
    assert_eq!(raw.batch(0, &format!("SELECT {}", nest(5000, "(", "1", ")"))).errors, [191]);
    let select = format!("SELECT {}", nest(190, "ABS(", "1", ")"));
    let body = nest(190, "BEGIN ", "EXEC deep", " END");
    assert_eq!(raw.batch(0, &format!("CREATE PROC deep AS {select} {body}")).errors, [0; 0]);
    let answer = raw.batch(0, "deep");
    assert_eq!((answer.rows, answer.errors), (32, vec![217]));
}
