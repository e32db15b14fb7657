//! Encryption, redirects, and logins that fail.

use sqlhop_stand_in::{Encryption, Options, PASSWORD, StandIn};
use sqlhop_tds::token::Routing;

use crate::app::{account, record, stand_in};

#[test]
fn every_encryption_mode_works_with_and_without_a_link() {
    let recording = record(|app| _ = app.sql("SELECT REPLICATE(CAST('x' AS varchar(max)), 90000)"));
    for (encryption, setting, encrypted) in [
        (Encryption::Unavailable, "false", false),
        (Encryption::Optional, "false", false),
        (Encryption::Required, "false", true),
        (Encryption::Optional, "true", true),
        (Encryption::Strict, "strict;ServerCertificate=server.pem", true),
    ] {
        let server = StandIn::start(Options { encryption, ..Options::default() }).unwrap();
        recording.write("server.pem", server.identity().certificate_pem());
        let settings = format!("{};Encrypt={setting}", server.connection_string());
        for link in ["", "--rtt 2ms --jitter 1ms"] {
            assert_eq!(account(&recording.replay_with(&settings, link).run(0)), [1, 0, 0]);
            assert_eq!(server.logins().pop().unwrap().encrypted, encrypted, "{setting}");
        }
    }
}

#[test]
fn a_redirect_is_followed() {
    let recording = record(|app| _ = app.sql("SELECT 1"));
    let node = stand_in();
    let to = Routing { server: "127.0.0.1".into(), port: node.address().port(), database: None };
    let gateway = StandIn::start(Options { redirect: Some(to), ..Options::default() }).unwrap();
    assert_eq!(account(&recording.replay(&gateway, "--rtt 1ms").run(0)), [1, 0, 0]);
    assert_eq!((gateway.counters().requests(), node.counters().requests()), (0, 1));
}

#[test]
fn a_login_that_fails_names_its_remedy_and_no_password() {
    let recording = record(|app| _ = app.sql("SELECT 1"));
    let (server, plain) = (StandIn::start(Options::default()).unwrap(), stand_in());
    let good = server.connection_string();
    for (settings, remedy) in [
        (good.replace(PASSWORD, "Wrong_4x2"), "check the user, password"),
        (good.replace("Certificate=true", "Certificate=false"), "TrustServerCertificate=true"),
        (format!("{good};Encrypt=strict"), "ServerCertificate=FILE"),
        (plain.connection_string(), "Encrypt=false"),
    ] {
        let outcome = recording.replay_with(&settings, "");
        assert!(outcome.refusal(1).contains(remedy), "{outcome:?}");
        assert!(!outcome.stderr.contains("_4x2"));
    }
}
