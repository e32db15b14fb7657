//! PRELOGIN, TLS and LOGIN7.

use std::io;

use sqlhop_net::tls::{Channel, Framing, is_record};
use sqlhop_tds::login7::Login7;
use sqlhop_tds::packet::{self, PacketType};
use sqlhop_tds::prelogin::{Negotiated, Prelogin, encrypt, negotiated, option};
use sqlhop_tds::token::{Done, id, write};
use sqlhop_tds::{Version, feature};

use super::authentication::{Verdict, authenticate};
use super::invalid;
use super::wire::{LOGIN_TIMEOUT, Wire};
use crate::engine::Who;
use crate::store::lock;
use crate::value::COLLATION;
use crate::{DATABASE, Encryption, Login, NAME, Server};

/// Drivers choose their features by this: SQL Server 2022's.
const VERSION: [u8; 4] = [16, 0, 0x03, 0xE8];
/// How many logins are remembered.
const MAX_LOGINS: usize = 1024;

const MIN_PACKET: u32 = 512;
const MAX_PACKET: u32 = 32_767;
/// So that a packet, with its SMP header if it has one, fits a TLS record.
const MAX_PACKET_TLS: u32 = 16_383;
const MAX_PACKET_TLS_MARS: u32 = 16_368;

/// Gives `None` if the client was refused or sent elsewhere.
pub fn admit(server: &Server, wire: &mut Wire) -> io::Result<Option<(Who, Version)>> {
    let options = &server.options;
    let strict = is_record(wire.transport.first_byte(LOGIN_TIMEOUT)?);
    match (strict, options.encryption) {
        (true, Encryption::Unavailable) | (false, Encryption::Strict) => return Ok(None),
        (true, _) => start_tls(server, wire, Framing::Strict)?,
        (false, _) => {}
    }
    let (mut message, mut mars) = (wire.next_message()?, false);
    if message.kind == PacketType::PRELOGIN {
        let asked = Prelogin::parse(&message.payload).map_err(invalid)?;
        mars = options.mars && asked.mars();
        if !prelogin(server, wire, &asked, strict)? {
            return Ok(None);
        }
        message = wire.next_message()?;
    } else if options.encryption == Encryption::Required {
        return Ok(None);
    }
    if message.kind != PacketType::LOGIN7 {
        return Err(invalid("a packet that is no login"));
    }
    let login = Login7::parse(&message.payload).map_err(invalid)?;
    let sni = wire.transport.tls.as_ref().and_then(|tls| tls.agreed().server_name);
    let login_only = wire.transport.login_only;
    if login_only {
        wire.transport.tls = None;
    }
    let encrypted = wire.transport.tls.is_some();
    let largest = match (encrypted, mars) {
        (false, _) => MAX_PACKET,
        (true, false) => MAX_PACKET_TLS,
        (true, true) => MAX_PACKET_TLS_MARS,
    };
    let packet_size = match login.packet_size {
        0 => packet::DEFAULT_SIZE as u16,
        asked => asked.clamp(MIN_PACKET, largest) as u16,
    };
    let Verdict { scheme, user, refusal, tokens } = authenticate(options, wire, &login)?;
    let version =
        if strict || login.version.0 > Version::V7_4.0 { Version::V7_4 } else { login.version };
    let too_old = version.0 >> 24 < Version::V7_1.0 >> 24;
    let refusal = refusal.map(|why| format!("Login failed for user '{user}'.{why}"));
    if let Some(text) =
        refusal.or(too_old.then(|| "The stand-in server needs TDS 7.1 or later.".into()))
    {
        let mut out = Vec::new();
        write::message(&mut out, version, 18456, 14, &text, NAME);
        write::done(
            &mut out,
            version,
            Done { token: id::DONE, status: Done::ERROR, command: 0, count: 0 },
        );
        lock(&server.counters).errors += 1;
        return wire.finish(out).map(|()| None);
    }
    let who = Who {
        spid: wire.spid,
        user,
        application: login.application.clone(),
        host: login.host.clone(),
        database: if login.database.is_empty() { DATABASE.into() } else { login.database.clone() },
        scheme,
        packet_size,
    };
    let response = welcome(server, &who, &login, version);
    remember(
        server,
        Login { request: login, sni, strict, encrypted, login_only, mars, packet_size, tokens },
    );
    wire.finish(response)?;
    wire.logged_in(packet_size.into(), mars);
    Ok(options.redirect.is_none().then_some((who, version)))
}

fn start_tls(server: &Server, wire: &mut Wire, framing: Framing) -> io::Result<()> {
    let config = server.identity.server_config(framing).map_err(invalid)?;
    wire.transport.tls = Some(Channel::server(&config, framing).map_err(invalid)?);
    Ok(())
}

/// Answers a PRELOGIN. False if the two sides cannot agree on encryption.
fn prelogin(server: &Server, wire: &mut Wire, asked: &Prelogin, strict: bool) -> io::Result<bool> {
    let options = &server.options;
    let answer = match (options.encryption, asked.encryption()) {
        _ if strict => encrypt::NOT_SUPPORTED,
        (Encryption::Unavailable, _) => encrypt::NOT_SUPPORTED,
        (_, encrypt::ON | encrypt::REQUIRED) => encrypt::ON,
        (Encryption::Optional, asked) => asked,
        _ => encrypt::REQUIRED,
    };
    let mut reply = Prelogin::default()
        .with(option::VERSION, &[&VERSION[..], &[0, 0]].concat())
        .with(option::ENCRYPTION, &[answer])
        .with(option::INSTANCE, &[0])
        .with(option::THREAD_ID, &[])
        .with(option::MARS, &[(options.mars && asked.mars()).into()]);
    if asked.get(option::FEDAUTH_REQUIRED).is_some() {
        reply = reply.with(
            option::FEDAUTH_REQUIRED,
            &[(options.mock_authentication.is_some() || options.access_token.is_some()).into()],
        );
    }
    wire.finish(reply.encode())?;
    match negotiated(asked.encryption(), answer) {
        _ if strict => {}
        Negotiated::Plain => {}
        Negotiated::Mismatch => return Ok(false),
        agreed => {
            wire.transport.login_only = agreed == Negotiated::LoginOnly;
            start_tls(server, wire, Framing::Prelogin)?;
        }
    }
    Ok(true)
}

fn welcome(server: &Server, who: &Who, login: &Login7, version: Version) -> Vec<u8> {
    const ENV_DATABASE: u8 = 1;
    const ENV_LANGUAGE: u8 = 2;
    const ENV_PACKET_SIZE: u8 = 4;
    const ENV_COLLATION: u8 = 7;
    let mut out = Vec::new();
    write::env_text(&mut out, ENV_DATABASE, &who.database, "master");
    write::env_bytes(&mut out, ENV_COLLATION, &COLLATION, &[]);
    write::env_text(&mut out, ENV_LANGUAGE, "us_english", "");
    write::login_ack(&mut out, version, NAME, VERSION);
    let sizes = [who.packet_size.into(), packet::DEFAULT_SIZE].map(|size| size.to_string());
    write::env_text(&mut out, ENV_PACKET_SIZE, &sizes[0], &sizes[1]);
    let mut acks = Vec::new();
    if who.scheme == "AAD" {
        acks.push((feature::FEDERATED_AUTH, Vec::new()));
    }
    if let Some(mut redirect) = server.options.redirect.clone() {
        redirect.database.take_if(|_| !login.has_feature(feature::ENHANCED_ROUTING));
        acks.extend(redirect.database.is_some().then(|| (feature::ENHANCED_ROUTING, vec![1])));
        write::routing(&mut out, &redirect);
    }
    if !acks.is_empty() {
        write::feature_acks(&mut out, &acks);
    }
    write::done(&mut out, version, Done { token: id::DONE, status: 0, command: 0, count: 0 });
    out
}

fn remember(server: &Server, mut login: Login) {
    login.request.password.clear();
    let mut logins = lock(&server.logins);
    if logins.len() == MAX_LOGINS {
        logins.pop_front();
    }
    logins.push_back(login);
}
