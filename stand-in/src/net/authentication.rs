//! Whether a login is who it says: by password, by NTLM, or by an access token.

use std::io;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::BufMut;
use sqlhop_net::client::channel_binding_hash;
use sqlhop_tds::login7::{Login7, flags};
use sqlhop_tds::packet::PacketType;
use sqlhop_tds::token::id;
use sqlhop_tds::{Utf16, feature, put_utf16};

use super::ntlm::{self, Answer};
use super::wire::Wire;
use crate::options::Options;

const TOKEN_USER: &str = "<token-identified principal>";

/// How a login went.
pub struct Verdict {
    /// As `sys.dm_exec_connections` names it.
    pub scheme: &'static str,
    pub user: String,
    /// For one that failed, what follows "Login failed".
    pub refusal: Option<&'static str>,
    /// What the client sent at each step of a Windows or federated login.
    pub tokens: Vec<Vec<u8>>,
}

pub fn authenticate(options: &Options, wire: &mut Wire, login: &Login7) -> io::Result<Verdict> {
    if let Some((_, data)) = login.features.iter().find(|(id, _)| *id == feature::FEDERATED_AUTH) {
        return federated(options, wire, data);
    }
    if login.flags & flags::INTEGRATED_SECURITY != 0 {
        return windows(options, wire, login);
    }
    let known =
        login.user.eq_ignore_ascii_case(&options.user) && login.password == options.password;
    let refusal = (!known).then_some("");
    Ok(Verdict { scheme: "SQL", user: login.user.clone(), refusal, tokens: Vec::new() })
}

/// Sends `challenge`, and gives the answer if it is of the kind that is due.
fn ask(wire: &mut Wire, challenge: Vec<u8>, due: PacketType) -> io::Result<Option<Vec<u8>>> {
    wire.finish(challenge)?;
    let answer = wire.next_message()?;
    Ok((answer.kind == due).then_some(answer.payload))
}

fn windows(options: &Options, wire: &mut Wire, login: &Login7) -> io::Result<Verdict> {
    let (nonce, mut tokens) = (fastrand::u64(..).to_le_bytes(), vec![login.sspi.clone()]);
    let rounds = options.mock_authentication.unwrap_or(1);
    for _ in 0..rounds {
        tokens.extend(ask(wire, ntlm::challenge(nonce), PacketType::SSPI)?);
    }
    let answer = tokens.last().and_then(|token| Answer::parse(token));
    let binding = wire.transport.tls.as_ref().and_then(|tls| tls.agreed().channel_binding);
    let refusal = match &answer {
        _ if options.mock_authentication.is_some() => (tokens.len() <= rounds.into()).then_some(""),
        Some(answer) if answer.is_v2() => judge(options, answer, nonce, binding),
        _ => Some(" The stand-in server takes only NTLMv2 for a Windows login."),
    };
    let user = answer.map(|answer| format!("{}\\{}", answer.domain(), answer.user()));
    Ok(Verdict { scheme: "NTLM", user: user.unwrap_or_default(), refusal, tokens })
}

/// The one login's name and password serve in any domain, unless the name has one.
fn judge(
    options: &Options,
    answer: &Answer,
    nonce: [u8; 8],
    binding: Option<Vec<u8>>,
) -> Option<&'static str> {
    let (domain, user) = options.user.split_once('\\').unwrap_or((answer.domain(), &options.user));
    let same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
    if !(same(domain, answer.domain())
        && same(user, answer.user())
        && answer.proves(&options.password, nonce))
    {
        return Some("");
    }
    let protected = match binding {
        _ if !options.extended_protection => true,
        Some(ours) => answer.channel_binding() == Some(channel_binding_hash(&ours).into()),
        None => answer.spn().is_some_and(|spn| spn.starts_with("MSSQLSvc/")),
    };
    (!protected)
        .then_some(" Extended Protection is on, and the login is not bound to this connection.")
}

fn federated(options: &Options, wire: &mut Wire, data: &[u8]) -> io::Result<Verdict> {
    /// The client asks the server where to get its token (MS-TDS 2.2.6.4).
    const ASKS_FOR_AUTHORITY: u8 = 2;
    let mut tokens = vec![data.to_vec()];
    // Either way the token stands behind its length.
    let token = if data.first().is_some_and(|options| options >> 1 == ASKS_FOR_AUTHORITY) {
        tokens.extend(ask(wire, authority(), PacketType::FEDAUTH_TOKEN)?);
        tokens.get(1).and_then(|message| message.get(4..))
    } else {
        data.get(1..)
    };
    let token = token.and_then(<[u8]>::split_first_chunk);
    let token = token.and_then(|(length, rest)| rest.get(..u32::from_le_bytes(*length) as usize));
    let refusal = match token.map(|token| Utf16(token).to_string()) {
        None => Some(""),
        _ if options.mock_authentication.is_some() => None,
        Some(token) if has_expired(&token) => Some(" Token is expired."),
        token => (token != options.access_token).then_some(" Incorrect or invalid token."),
    };
    Ok(Verdict { scheme: "AAD", user: TOKEN_USER.into(), refusal, tokens })
}

/// Whether it is a JSON Web Token whose `exp` has passed.
fn has_expired(token: &str) -> bool {
    let expiry = || {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_i64()
    };
    expiry().is_some_and(|expiry| expiry <= jiff::Timestamp::now().as_second())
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
