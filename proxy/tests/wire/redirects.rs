use std::net::{SocketAddr, TcpListener};

use sqlhop_capture::record::LoginOutcome;
use sqlhop_proxy::TlsMode;
use sqlhop_tds::login7::Login7;
use sqlhop_tds::token::{self, Routing};

use crate::Rig;
use crate::peers::*;

fn to(listener: &TcpListener, database: Option<&str>) -> Routing {
    let port = listener.local_addr().unwrap().port();
    Routing { server: "localhost\\replica".into(), port, database: database.map(Into::into) }
}

/// What a client of `proxy` is told when `server` says `answer`, and the login that it got.
fn told(proxy: SocketAddr, server: &TcpListener, mode: Mode, answer: &[u8]) -> (Vec<u8>, Login7) {
    both(|| End::dial(proxy).log_in(mode), || End::accept(server).answer_login(mode, answer))
}

fn at(routing: &Routing) -> SocketAddr {
    SocketAddr::new(routing.server.parse().unwrap(), routing.port)
}

#[test]
fn a_redirected_client_stays_behind_the_proxy() {
    let (rig, replica) = (Rig::new(|_| {}), listener());
    let mut ports = Vec::new();
    for (mode, database) in MODES.into_iter().zip([None, Some("other"), None, Some("other")]) {
        let answer = accepted(Some(to(&replica, database)));
        let ours = routing_in(&told(rig.proxy.address(), &rig.server, mode, &answer).0).unwrap();
        assert_eq!(ours.database.as_deref(), database);
        let (_, login) = told(at(&ours), &replica, mode, &accepted(None));
        assert_eq!(login.server, "localhost\\replica");
        ports.push(ours.port);
    }
    assert_eq!(ports, [ports[0]; 4]);
    let outcomes: Vec<_> = rig.finish().logins.iter().map(|login| login.outcome).collect();
    assert_eq!(outcomes, [LoginOutcome::Redirected, LoginOutcome::Accepted].repeat(4));
}

#[test]
fn passthrough_rewrites_a_redirect_that_it_can_read_with_the_advertised_name() {
    let rig = Rig::new(|config| {
        (config.tls, config.advertise) = (TlsMode::Passthrough, Some("proxy.example".into()));
    });
    let answer = accepted(Some(to(&rig.server, None)));
    let seen = |mode| routing_in(&told(rig.proxy.address(), &rig.server, mode, &answer).0).unwrap();
    assert_eq!(seen(Mode::LoginOnly).server, "proxy.example");
    assert_eq!(seen(Mode::Full).server, "localhost\\replica");
    rig.expect_warning("a redirect would take it around the proxy");
}

#[test]
fn a_loop_of_redirects_ends_in_an_error() {
    let rig = Rig::new(|_| {});
    let answer = accepted(Some(to(&rig.server, None)));
    let mut next = rig.proxy.address();
    for _ in 0..4 {
        next = at(&routing_in(&told(next, &rig.server, Mode::Plain, &answer).0).unwrap());
    }
    let (last, _) = told(next, &rig.server, Mode::Plain, &answer);
    assert!(error_in(&last).contains("redirected more than 4 times"));
    assert_eq!(routing_in(&last), None);
}

#[test]
fn a_mirroring_partner_is_passed_on_with_a_warning() {
    let rig = Rig::new(|_| {});
    let mut answer = Vec::new();
    token::write::env_text(&mut answer, 13, "mirror\x1b[2J", "");
    answer.extend(accepted(None));
    assert_eq!(told(rig.proxy.address(), &rig.server, Mode::Full, &answer).0, answer);
    rig.expect_warning("names mirror\\u{1b}[2J as its mirroring partner");
}
