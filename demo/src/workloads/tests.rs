#[path = "../../../tests/support/wait.rs"]
mod wait;

use sqlhop_stand_in::{Options, StandIn};
use sqlhop_tds::token::Routing;

use super::inserts::{Method, insert};
use super::*;

fn target(server: &StandIn, more: &str) -> Target {
    Target::new(format!("{};{more}", server.connection_string()).parse().unwrap(), Stop::default())
}

#[test]
fn every_way_inserts_the_same_rows_with_its_own_number_of_commits() {
    let server = StandIn::start(Options::default()).unwrap();
    let target = target(&server, "");
    let table = Table::create(&target, "test").unwrap();
    let mut contents = Vec::new();
    for (way, commits) in [
        (Method::RowByRow, 250),
        (Method::MultiRow, 3),
        (Method::ServerLoop, 250),
        (Method::ServerLoopInTransaction, 1),
        (Method::BulkLoad, 1),
    ] {
        let before = server.counters().commits;
        insert(&mut target.connect().unwrap(), &table, 250, way).unwrap();
        assert_eq!(server.counters().commits - before, commits, "{way:?}");
        contents.push(server.contents());
        table.check_and_empty(250).unwrap();
    }
    assert!(contents.iter().all(|rows| *rows == contents[0]));
    assert!(matches!(table.check_and_empty(250), Err(Error::WrongAnswer { .. })));
}

#[test]
fn a_stop_ends_a_waiting_request_and_the_table_is_still_removed() {
    let server = StandIn::start(Options::default()).unwrap();
    let target = target(&server, "");
    let table = Table::create(&target, "test").unwrap();
    let mut session = target.connect().unwrap();
    let requests = server.counters().requests();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| session.batch("WAITFOR DELAY '00:10:00'"));
        wait::eventually("the request arrives", || server.counters().requests() > requests);
        target.stop.cancel();
        assert!(matches!(waiting.join().unwrap(), Err(Error::Stopped)));
    });
    assert_eq!(server.contents().len(), 1);
    drop((session, table));
    assert!(server.contents().is_empty());
}

#[test]
fn the_connection_string_reaches_the_server_through_a_redirect() {
    let server = StandIn::start(Options::default()).unwrap();
    let to = Routing {
        server: format!("127.0.0.1\\{}", "node-0123456789".repeat(9)),
        port: server.address().port(),
        database: None,
    };
    let gateway = StandIn::start(Options { redirect: Some(to), ..Options::default() }).unwrap();
    let mut session = target(&gateway, "Database=Café;Packet Size=8000").connect().unwrap();
    assert!(session.redirected());
    assert_eq!(session.texts("SELECT DB_NAME()").unwrap(), ["Café"]);
    let login = &server.logins()[0];
    assert_eq!((login.packet_size, login.request.server.len()), (8000, 10 + 135));
}
