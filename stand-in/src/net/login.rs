//! PRELOGIN, TLS and LOGIN7.

use std::io;

use bytes::BufMut;
use sqlhop_net::tls::{Channel, Framing, is_record};
use sqlhop_tds::login7::{Login7, flags};
use sqlhop_tds::packet::{self, PacketType};
use sqlhop_tds::prelogin::{Negotiated, Prelogin, encrypt, negotiated, option};
use sqlhop_tds::token::{Done, id, write};
use sqlhop_tds::{Version, feature, put_utf16};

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
pub fn admit(server: &Server, wire: &mut Wire) -> io::Result<Option<Who>> {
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
    let sni = wire.transport.tls.as_ref().and_then(Channel::server_name).map(String::from);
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
    let mut tokens = Vec::new();
    let scheme = authenticate(server, wire, &login, &mut tokens)?;
    let version =
        if strict || login.version.0 > Version::V7_4.0 { Version::V7_4 } else { login.version };
    let Some(scheme) = scheme.filter(|_| version.0 >> 24 >= Version::V7_3.0 >> 24) else {
        let text = match scheme {
            Some(_) => "The stand-in server needs TDS 7.3 or later.".into(),
            None => format!("Login failed for user '{}'.", login.user),
        };
        let mut out = Vec::new();
        write::message(&mut out, version, 18456, 14, &text, NAME);
        write::done(
            &mut out,
            version,
            Done { token: id::DONE, status: Done::ERROR, command: 0, count: 0 },
        );
        lock(&server.counters).errors += 1;
        return wire.finish(out).map(|()| None);
    };
    let who = Who {
        spid: wire.spid,
        user: login.user.clone(),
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
    Ok(options.redirect.is_none().then_some(who))
}

fn start_tls(server: &Server, wire: &mut Wire, framing: Framing) -> io::Result<()> {
    let config = server.identity.server_config(framing).map_err(invalid)?;
    wire.transport.tls = Some(Channel::server(config, framing).map_err(invalid)?);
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
        reply =
            reply.with(option::FEDAUTH_REQUIRED, &[options.mock_authentication.is_some().into()]);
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

/// Gives the scheme by which the client was accepted, and collects the tokens that it sent.
fn authenticate(
    server: &Server,
    wire: &mut Wire,
    login: &Login7,
    tokens: &mut Vec<Vec<u8>>,
) -> io::Result<Option<&'static str>> {
    /// The client asks the server where to get its token (MS-TDS 2.2.6.4).
    const ASKS_FOR_AUTHORITY: u8 = 2;
    let options = &server.options;
    let federated = login.features.iter().find(|(id, _)| *id == feature::FEDERATED_AUTH);
    let (scheme, first, rounds, challenge, kind) = match (options.mock_authentication, federated) {
        (Some(_), Some((_, data))) => {
            let asks = data.first().is_some_and(|options| options >> 1 == ASKS_FOR_AUTHORITY);
            ("AAD", data, asks.into(), authority(), PacketType::FEDAUTH_TOKEN)
        }
        (Some(rounds), _) if login.flags & flags::INTEGRATED_SECURITY != 0 => {
            ("NTLM", &login.sspi, rounds, ntlm_challenge(), PacketType::SSPI)
        }
        _ => {
            let known = login.user.eq_ignore_ascii_case(&options.user)
                && login.password == options.password;
            return Ok(known.then_some("SQL"));
        }
    };
    tokens.push(first.clone());
    for _ in 0..rounds {
        wire.finish(challenge.clone())?;
        let answer = wire.next_message()?;
        if answer.kind != kind {
            return Ok(None);
        }
        tokens.push(answer.payload);
    }
    Ok(Some(scheme))
}

/// An SSPI token with an NTLM challenge that real drivers will answer. No answer is checked.
fn ntlm_challenge() -> Vec<u8> {
    /// Unicode, NTLM, extended session security, target information and a version.
    const FLAGS: u32 = 0x0289_8205;
    const FIXED_LEN: u32 = 56;
    let mut name = Vec::new();
    put_utf16(&mut name, "STANDIN");
    let mut info = Vec::new();
    let timestamp = [0; 8];
    for (id, value) in [(2, &name[..]), (1, &name[..]), (7, &timestamp), (0, &[])] {
        info.put_u16_le(id);
        info.put_u16_le(value.len() as u16);
        info.extend(value);
    }
    let field = |out: &mut Vec<u8>, len: usize, offset: u32| {
        out.put_u32_le(len as u32 * 0x1_0001);
        out.put_u32_le(offset);
    };
    let mut token = b"NTLMSSP\0\x02\0\0\0".to_vec();
    field(&mut token, name.len(), FIXED_LEN);
    token.put_u32_le(FLAGS);
    token.put_u64_le(fastrand::u64(..));
    token.put_u64_le(0);
    field(&mut token, info.len(), FIXED_LEN + name.len() as u32);
    token.extend([10, 0, 0, 0, 0, 0, 0, 15]);
    token.extend(name.iter().chain(&info));
    [&[id::SSPI][..], &(token.len() as u16).to_le_bytes(), &token].concat()
}

/// A FEDAUTHINFO token (MS-TDS 2.2.7.12), naming hosts that cannot exist.
fn authority() -> Vec<u8> {
    let entries = [(1, "https://login.stand-in.invalid/tenant"), (2, "https://stand-in.invalid/")];
    let (mut body, mut texts) = (Vec::new(), Vec::new());
    body.put_u32_le(entries.len() as u32);
    for (id, text) in entries {
        body.push(id);
        body.put_u32_le(2 * text.len() as u32);
        body.put_u32_le((4 + 9 * entries.len() + texts.len()) as u32);
        put_utf16(&mut texts, text);
    }
    body.extend(texts);
    [&[id::FEDAUTHINFO][..], &(body.len() as u32).to_le_bytes(), &body].concat()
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
