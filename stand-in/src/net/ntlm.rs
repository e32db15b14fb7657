//! The server's side of NTLMv2 ([MS-NLMP]).

use bytes::BufMut;
use hmac::{Hmac, Mac};
use md5::Md5;
use ntlmclient::{AuthenticateMessage, Credentials, Message, TargetInfoEntry, TargetInfoType};
use sqlhop_tds::put_utf16;
use sqlhop_tds::token::id;

/// In an NTLMv2 response: the proof, and the fixed fields between it and the pairs (2.2.2.7).
const PROOF_LEN: usize = 16;
const FIXED_FIELDS_LEN: usize = 28;

/// An SSPI token with a CHALLENGE_MESSAGE.
pub fn challenge(nonce: [u8; 8]) -> Vec<u8> {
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
    token.extend(nonce);
    token.put_u64_le(0);
    field(&mut token, info.len(), FIXED_LEN + name.len() as u32);
    token.extend([10, 0, 0, 0, 0, 0, 0, 15]);
    token.extend(name.iter().chain(&info));
    [&[id::SSPI][..], &(token.len() as u16).to_le_bytes(), &token].concat()
}

/// An AUTHENTICATE_MESSAGE.
pub struct Answer(AuthenticateMessage);

impl Answer {
    pub fn parse(token: &[u8]) -> Option<Self> {
        match Message::try_from(token).ok()? {
            Message::Authenticate(message) => Some(Self(message)),
            _ => None,
        }
    }

    pub fn domain(&self) -> &str {
        &self.0.domain_name
    }

    pub fn user(&self) -> &str {
        &self.0.user_name
    }

    /// NTLMv1's response has 24 bytes.
    pub fn is_v2(&self) -> bool {
        self.0.ntlm_response.len() != 24
    }

    /// tedious cuts its NTLMv2 response short, and gets in by the LMv2 one (3.2.5.1.2), which has
    /// no pairs and so no binding.
    fn response(&self) -> &[u8] {
        let is_whole = self.0.ntlm_response.len() > PROOF_LEN + FIXED_FIELDS_LEN;
        if is_whole { &self.0.ntlm_response } else { &self.0.lm_response }
    }

    /// Whether it was made from `password`, for the challenge that had `nonce` (3.3.2).
    pub fn proves(&self, password: &str, nonce: [u8; 8]) -> bool {
        let (username, domain) = (self.user().into(), self.domain().into());
        let credentials = Credentials { username, domain, password: password.into() };
        let key = ntlmclient::ntlm_v2_password_func(&credentials);
        let parts = self.response().split_at_checked(PROOF_LEN);
        parts.zip(Hmac::<Md5>::new_from_slice(&key).ok()).is_some_and(|((proof, rest), hmac)| {
            hmac.chain_update(nonce).chain_update(rest).verify_slice(proof).is_ok()
        })
    }

    /// The hash of the TLS connection that the client made it for, unless it names none.
    pub fn channel_binding(&self) -> Option<Vec<u8>> {
        self.pair(TargetInfoType::ChannelBindings)
            .map(|pair| pair.data)
            .filter(|hash| *hash != [0; 16])
    }

    /// The service that the client made it for.
    pub fn spn(&self) -> Option<String> {
        self.pair(TargetInfoType::TargetName)?.to_string().ok()
    }

    fn pair(&self, kind: TargetInfoType) -> Option<TargetInfoEntry> {
        let mut rest = self.0.ntlm_response.get(PROOF_LEN + FIXED_FIELDS_LEN..)?;
        loop {
            let pair;
            (pair, rest) = TargetInfoEntry::try_from_bytes(rest).ok()?;
            if pair.entry_type == kind {
                return Some(pair);
            }
        }
    }
}
