use sqlhop_tds::login7::{Login7, flags, with_server_name};
use sqlhop_tds::packet::{PacketType, read_message, status, write_message};
use sqlhop_tds::prelogin::encrypt::{NOT_SUPPORTED, OFF, ON, REQUIRED};
use sqlhop_tds::prelogin::{Negotiated, negotiated};

#[test]
fn a_new_server_name_moves_every_offset_after_it() {
    for old in ["", "localhost"] {
        let login = Login7 {
            flags: flags::EXTENSION,
            host: "h".into(),
            password: "hunter2".into(),
            server: old.into(),
            database: "d".into(),
            sspi: vec![1, 2],
            features: vec![(4, vec![1])],
            ..Login7::default()
        };
        for new in ["a", "x.database.windows.net"] {
            let renamed = with_server_name(&login.encode().unwrap(), new).unwrap();
            assert_eq!(renamed[..4], (renamed.len() as u32).to_le_bytes());
            assert!(
                Login7::parse(&renamed).unwrap() == Login7 { server: new.into(), ..login.clone() }
            );
        }
        assert!(!format!("{login:?}").contains("hunter2"));
    }
}

#[test]
fn a_name_that_another_field_overlaps_is_not_rewritten() {
    let mut login =
        Login7 { user: "u".into(), server: "s".into(), ..Login7::default() }.encode().unwrap();
    login.copy_within(52..54, 40);
    assert!(with_server_name(&login, "other").is_err());
}

#[test]
fn encryption_follows_the_table() {
    use Negotiated::*;
    let agreed =
        |client| [OFF, ON, NOT_SUPPORTED, REQUIRED].map(|server| negotiated(client, server));
    assert_eq!(agreed(OFF), [LoginOnly, Full, Plain, Full]);
    assert_eq!(agreed(ON), [Mismatch, Full, Mismatch, Full]);
    assert_eq!(agreed(NOT_SUPPORTED), [Plain, Mismatch, Plain, Mismatch]);
}

#[test]
fn only_the_first_packet_has_the_reset_bit_and_only_the_last_is_short() {
    let mut wire = Vec::new();
    write_message(&mut wire, PacketType::BATCH, status::RESET, &[7; 1010], 512);
    assert_eq!(
        [&wire[..4], &wire[512..516], &wire[1024..1028]],
        [[1, 8, 2, 0], [1, 0, 2, 0], [1, 1, 0, 10]]
    );
    assert_eq!(read_message(&wire).unwrap().1, [7; 1010]);
}
