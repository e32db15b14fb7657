//! NTLMv2 for a named account ([MS-NLMP]), tied to the service and the TLS connection that it is
//! for, as Extended Protection demands.

use std::io;

use md5::{Digest, Md5};
use ntlmclient::{
    AuthenticateMessage, Credentials, Flags, Message, NegotiateMessage, TargetInfoEntry,
    TargetInfoType,
};

use crate::Secret;

const FLAGS: Flags = Flags::NEGOTIATE_UNICODE
    .union(Flags::REQUEST_TARGET)
    .union(Flags::NEGOTIATE_NTLM)
    .union(Flags::NEGOTIATE_ALWAYS_SIGN)
    .union(Flags::NEGOTIATE_NTLM2_KEY)
    .union(Flags::NEGOTIATE_TARGET_INFO)
    .union(Flags::NEGOTIATE_128BIT)
    .union(Flags::NEGOTIATE_56BIT);
/// The answer repeats the challenge and the service's name, behind lengths of 16 bits.
const MAX_REPEATED: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct Account {
    domain: String,
    user: String,
    password: Secret,
}

pub(super) fn negotiate() -> io::Result<Vec<u8>> {
    let message = NegotiateMessage {
        flags: FLAGS,
        supplied_domain: String::new(),
        supplied_workstation: String::new(),
        os_version: Default::default(),
    };
    Message::Negotiate(message).to_bytes().map_err(io::Error::other)
}

/// MsvAvChannelBindings: the MD5 of a `gss_channel_bindings_struct` with no addresses (RFC 2744).
pub fn channel_binding_hash(binding: &[u8]) -> [u8; 16] {
    let length = (binding.len() as u32).to_le_bytes();
    Md5::digest([&[0; 16][..], &length, binding].concat()).into()
}

impl Account {
    /// `name` is `DOMAIN\user`, `user@domain`, or a user of the server's own machine.
    pub fn new(name: &str, password: &Secret) -> Self {
        let (domain, user) = name.split_once('\\').unwrap_or(("", name));
        Self { domain: domain.into(), user: user.into(), password: password.clone() }
    }

    /// Answers the server's challenge (3.1.5.1.2).
    pub fn authenticate(
        &self,
        challenge: &[u8],
        spn: &str,
        channel_binding: Option<&[u8]>,
    ) -> io::Result<Vec<u8>> {
        let fits = challenge.len() + spn.len() <= MAX_REPEATED;
        let (Ok(Message::Challenge(challenge)), true) = (Message::try_from(challenge), fits) else {
            return Err(io::Error::other("the server's answer is no NTLM challenge"));
        };
        let mut target = challenge.target_information;
        // Whoever is in the middle must not choose the bindings.
        use TargetInfoType::{ChannelBindings, TargetName, Terminator, Timestamp};
        target.retain(|pair| !matches!(pair.entry_type, Terminator | TargetName | ChannelBindings));
        let stamp = target.iter().find(|pair| pair.entry_type == Timestamp);
        let stamp = stamp.and_then(|pair| Some(i64::from_le_bytes(*pair.data.first_chunk()?)));
        let hash = channel_binding.map_or([0; 16], channel_binding_hash);
        target.extend([
            TargetInfoEntry { entry_type: ChannelBindings, data: hash.into() },
            TargetInfoEntry::from_string(TargetName, spn),
            TargetInfoEntry { entry_type: Terminator, data: Vec::new() },
        ]);
        let response = ntlmclient::respond_challenge_ntlm_v2(
            challenge.challenge,
            &target.iter().flat_map(TargetInfoEntry::to_bytes).collect::<Vec<_>>(),
            stamp.unwrap_or_else(ntlmclient::get_ntlm_time),
            &Credentials {
                username: self.user.clone(),
                password: self.password.expose().into(),
                domain: self.domain.clone(),
            },
        );
        let message = AuthenticateMessage {
            // The LM response covers no binding, so it is left blank.
            lm_response: vec![0; 24],
            ntlm_response: response.ntlm_response,
            domain_name: self.domain.clone(),
            user_name: self.user.clone(),
            workstation_name: String::new(),
            session_key: Vec::new(),
            flags: FLAGS & challenge.flags | Flags::NEGOTIATE_UNICODE,
            os_version: Default::default(),
        };
        Message::Authenticate(message).to_bytes().map_err(io::Error::other)
    }
}
