//! Who logs in, and how they prove it.

use sqlhop_tds::login7::{Login7, flags};
use sqlhop_tds::prelogin::{Prelogin, option};
use sqlhop_tds::{Version, feature, put_utf16};

use super::ClientError;
use super::ntlm::{self, Account};
use crate::platform::CurrentUser;
use crate::tls::Trust;
use crate::{ConnectionString, Encrypt, Secret};

/// The most characters in a name or a password (2.2.6.4).
pub(super) const MAX_NAME: usize = 128;

pub(super) enum Credentials {
    Sql {
        user: String,
        password: Secret,
    },
    Ntlm(Account),
    /// Whoever runs this process, through Windows' own Kerberos or NTLM.
    CurrentUser,
    AccessToken(Secret),
}

/// A Windows login that is under way.
pub(super) enum Sspi {
    Ntlm { account: Account, spn: String, channel_binding: Option<Vec<u8>> },
    CurrentUser(CurrentUser),
}

impl Credentials {
    pub fn new(settings: &ConnectionString, trust: &Trust) -> Result<Self, ClientError> {
        let unusable = |why| Err(ClientError::Credentials(why));
        if settings.entra {
            return match &settings.access_token {
                _ if settings.integrated_security || settings.password.is_some() => unusable(
                    "sqlhop logs in to Entra ID with a token alone; remove Password and Integrated \
                     Security",
                ),
                _ if settings.encrypt == Encrypt::Optional => {
                    unusable("an access token is sent only over TLS; remove Encrypt=false")
                }
                _ if matches!(trust, Trust::Any) => unusable(
                    "an access token is sent only to a server whose certificate is checked; remove \
                     TrustServerCertificate, or add ServerCertificate=FILE",
                ),
                Some(token) => Ok(Self::AccessToken(token.clone())),
                None => unusable("an Entra ID login needs a token in SQLHOP_ACCESS_TOKEN"),
            };
        }
        let (Some(user), Some(password)) = (&settings.user, &settings.password) else {
            return match settings.integrated_security && settings.user.is_none() {
                true if cfg!(windows) => Ok(Self::CurrentUser),
                true => unusable(
                    "only on Windows can sqlhop log in as the current user; add User \
                     ID=DOMAIN\\name, and give its password",
                ),
                false => unusable("the connection string needs User ID and a password"),
            };
        };
        let is_long = |text: &str| text.encode_utf16().count() > MAX_NAME;
        // No SQL login has a backslash in its name.
        if settings.integrated_security || user.contains('\\') {
            if is_long(user) {
                return unusable("a user's name has at most 128 characters");
            }
            return Ok(Self::Ntlm(Account::new(user, password)));
        }
        if is_long(user) || is_long(password.expose()) {
            return unusable("a user's name and password have at most 128 characters each");
        }
        Ok(Self::Sql { user: user.clone(), password: password.clone() })
    }

    /// What to do when the server refuses them.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Sql { .. } => "check the user, password and database",
            Self::Ntlm(_) => {
                "check the user (DOMAIN\\name), password and database. Through a proxy, a server \
                 with Extended Protection needs --tls passthrough"
            }
            Self::CurrentUser => {
                "check that your Windows account has a login and may use the database, and give \
                 ServerSPN if Server is not the server's own name"
            }
            Self::AccessToken(_) => {
                "a token lasts about an hour, so put a new one in SQLHOP_ACCESS_TOKEN, and check \
                 that its account may use the database"
            }
        }
    }

    /// Puts them in `login`, in place of any that it has. `answer` is the server's PRELOGIN.
    pub fn sign(
        &self,
        login: &mut Login7,
        answer: &Prelogin,
        spn: String,
        channel_binding: Option<Vec<u8>>,
    ) -> Result<Option<Sspi>, ClientError> {
        (login.user, login.password, login.sspi) = Default::default();
        login.flags &= !flags::INTEGRATED_SECURITY;
        login.features.retain(|(id, _)| *id != feature::FEDERATED_AUTH);
        let mut sspi = match self {
            Self::Sql { user, password } => {
                (login.user, login.password) = (user.clone(), password.expose().into());
                return Ok(None);
            }
            Self::AccessToken(_)
                if (Version::V7_1.0..Version::V7_4.0).contains(&login.version.0) =>
            {
                return Err(ClientError::Credentials(
                    "the recorded driver speaks a TDS older than 7.4, which cannot carry an access \
                     token; use a SQL or Windows login",
                ));
            }
            Self::AccessToken(token) => {
                login.features.push((feature::FEDERATED_AUTH, security_token(token, answer)));
                return Ok(None);
            }
            Self::Ntlm(account) => Sspi::Ntlm { account: account.clone(), spn, channel_binding },
            Self::CurrentUser => Sspi::CurrentUser(
                CurrentUser::new(&spn, channel_binding).map_err(ClientError::Sspi)?,
            ),
        };
        login.flags |= flags::INTEGRATED_SECURITY;
        login.sspi = sspi.step(None)?;
        Ok(Some(sspi))
    }
}

/// The FEDAUTH feature's data, for a token that the client already has (2.2.6.4).
fn security_token(token: &Secret, answer: &Prelogin) -> Vec<u8> {
    const SECURITY_TOKEN: u8 = 1 << 1;
    let echo = answer.get(option::FEDAUTH_REQUIRED) == Some(&[1]);
    let mut text = Vec::new();
    put_utf16(&mut text, token.expose());
    let nonce = answer.get(option::NONCE).unwrap_or_default();
    [&[SECURITY_TOKEN | u8::from(echo)][..], &(text.len() as u32).to_le_bytes(), &text, nonce]
        .concat()
}

impl Sspi {
    /// The first token, or the answer to the server's. It is empty if there is no more to say.
    pub fn step(&mut self, challenge: Option<&[u8]>) -> Result<Vec<u8>, ClientError> {
        match (self, challenge) {
            (Self::CurrentUser(user), _) => user.step(challenge),
            (Self::Ntlm { .. }, None) => ntlm::negotiate(),
            (Self::Ntlm { account, spn, channel_binding }, Some(challenge)) => {
                account.authenticate(challenge, spn, channel_binding.as_deref())
            }
        }
        .map_err(ClientError::Sspi)
    }
}
