//! LOGIN7 (2.2.6.4).

use std::fmt;

use crate::cursor::Cursor;
use crate::{Error, Utf16, Version, feature, put_utf16};

/// The specification's bound on the whole message.
pub const MAX_LEN: usize = 128 * 1024 - 1;

/// Bits of [`Login7::flags`].
pub mod flags {
    pub const INTEGRATED_SECURITY: u32 = 0x80 << 8;
    pub const READ_ONLY_INTENT: u32 = 0x20 << 16;
    pub const CHANGE_PASSWORD: u32 = 0x01 << 24;
    pub const EXTENSION: u32 = 0x10 << 24;
}

// Where each field's offset and length stand in the fixed part.
const HOST: usize = 36;
const USER: usize = 40;
const PASSWORD: usize = 44;
const APPLICATION: usize = 48;
const SERVER: usize = 52;
const EXTENSION: usize = 56;
const LIBRARY: usize = 60;
const LANGUAGE: usize = 64;
const DATABASE: usize = 68;
const SSPI: usize = 78;
const ATTACH_FILE: usize = 82;
const NEW_PASSWORD: usize = 86;
const SSPI_LONG: usize = 90;
const FIXED_NARROW: usize = 86;
const FIXED_WIDE: usize = 94;

/// A login's fields. Neither `Debug` nor `Display` shows a credential.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login7 {
    pub version: Version,
    pub packet_size: u32,
    pub process_id: u32,
    /// OptionFlags1, OptionFlags2, TypeFlags and OptionFlags3, low byte first.
    pub flags: u32,
    pub lcid: u32,
    pub host: String,
    pub user: String,
    /// In clear.
    pub password: String,
    pub application: String,
    pub server: String,
    pub library: String,
    pub language: String,
    pub database: String,
    pub sspi: Vec<u8>,
    /// FeatureExt ids and data. Federated authentication puts its token here.
    pub features: Vec<(u8, Vec<u8>)>,
}

impl fmt::Debug for Login7 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login7")
            .field("version", &self.version)
            .field("user", &self.user)
            .field("application", &self.application)
            .field("server", &self.server)
            .field("database", &self.database)
            .finish_non_exhaustive()
    }
}

/// For a log: how the login is made, and nothing of who makes it.
impl fmt::Display for Login7 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.flags & flags::INTEGRATED_SECURITY {
            _ if self.has_feature(feature::FEDERATED_AUTH) => "federated",
            0 => "SQL",
            _ => "Windows",
        };
        let features: Vec<u8> = self.features.iter().map(|feature| feature.0).collect();
        write!(
            f,
            "{kind} authentication, TDS {:08X}, library {:?}, packets of {}, features {features:?}",
            self.version.0, self.library, self.packet_size
        )
    }
}

impl Login7 {
    /// From a whole message's payload.
    pub fn parse(payload: &[u8]) -> Result<Self, Error> {
        let word = |at| Cursor::starting(payload, at).u32();
        let text = |slot| field(payload, slot, 2).map(|bytes| Utf16(bytes).to_string());
        let password: Vec<u8> =
            field(payload, PASSWORD, 2)?.iter().map(|b| (b ^ 0xA5).rotate_left(4)).collect();
        let version = Version(word(4)?);
        let sspi = match slot(payload, SSPI)? {
            (offset, 0xFFFF) if version.is_wide() && word(SSPI_LONG)? != 0 => {
                Cursor::starting(payload, offset).take(word(SSPI_LONG)? as usize)?
            }
            _ => field(payload, SSPI, 1)?,
        };
        Ok(Self {
            version,
            packet_size: word(8)?,
            process_id: word(16)?,
            flags: word(24)?,
            lcid: word(32)?,
            host: text(HOST)?,
            user: text(USER)?,
            password: Utf16(&password).to_string(),
            application: text(APPLICATION)?,
            server: text(SERVER)?,
            library: text(LIBRARY)?,
            language: text(LANGUAGE)?,
            database: text(DATABASE)?,
            sspi: sspi.to_vec(),
            features: features(payload)?,
        })
    }

    /// The extension flag is set from `features`, whatever `flags` says.
    pub fn encode(&self) -> Result<Vec<u8>, Error> {
        let mut out = vec![0; if self.version.is_wide() { FIXED_WIDE } else { FIXED_NARROW }];
        let extended = !self.features.is_empty();
        let flags = self.flags & !flags::EXTENSION | if extended { flags::EXTENSION } else { 0 };
        for (at, word) in [
            (4, self.version.0),
            (8, self.packet_size),
            (16, self.process_id),
            (24, flags),
            (32, self.lcid),
        ] {
            overwrite(&mut out, at, &word.to_le_bytes())?;
        }
        let mut password = utf16(&self.password);
        password.iter_mut().for_each(|b| *b = b.rotate_left(4) ^ 0xA5);
        let mut fields = vec![
            (HOST, utf16(&self.host), 2),
            (USER, utf16(&self.user), 2),
            (PASSWORD, password, 2),
            (APPLICATION, utf16(&self.application), 2),
            (SERVER, utf16(&self.server), 2),
            (EXTENSION, vec![0; if extended { 4 } else { 0 }], 1),
            (LIBRARY, utf16(&self.library), 2),
            (LANGUAGE, utf16(&self.language), 2),
            (DATABASE, utf16(&self.database), 2),
            (SSPI, self.sspi.clone(), 1),
            (ATTACH_FILE, Vec::new(), 2),
        ];
        if self.version.is_wide() {
            fields.push((NEW_PASSWORD, Vec::new(), 2));
        }
        for (at, bytes, unit) in fields {
            let offset = out.len();
            set_slot(&mut out, at, offset, bytes.len() / unit)?;
            out.extend(bytes);
        }
        if extended {
            let (pointer, list) = (slot(&out, EXTENSION)?.0, out.len() as u32);
            overwrite(&mut out, pointer, &list.to_le_bytes())?;
            put_features(&mut out, &self.features);
        }
        set_length(out)
    }

    /// Whether FeatureExt asks for this [`feature`].
    pub fn has_feature(&self, id: u8) -> bool {
        self.features.iter().any(|f| f.0 == id)
    }
}

/// The data of the SSPI token that opens the answer to a login, and the tokens after it.
pub fn split_sspi(payload: &[u8]) -> Option<(&[u8], &[u8])> {
    let [crate::token::id::SSPI, low, high, rest @ ..] = payload else { return None };
    rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())
}

/// `payload` with another server name, and every other byte as it was.
pub fn with_server_name(payload: &[u8], name: &str) -> Result<Vec<u8>, Error> {
    with_field(payload, SERVER, name)
}

/// `payload` with another database, and every other byte as it was.
pub fn with_database(payload: &[u8], name: &str) -> Result<Vec<u8>, Error> {
    with_field(payload, DATABASE, name)
}

fn with_field(payload: &[u8], target: usize, text: &str) -> Result<Vec<u8>, Error> {
    let wide = Version(Cursor::starting(payload, 4).u32()?).is_wide();
    let mut slots = vec![HOST, USER, PASSWORD, APPLICATION, SERVER, EXTENSION, LIBRARY];
    slots.extend([LANGUAGE, DATABASE, SSPI, ATTACH_FILE]);
    slots.extend(wide.then_some(NEW_PASSWORD));
    let fixed = if wide { FIXED_WIDE } else { FIXED_NARROW };

    let old = field(payload, target, 2)?.len();
    // An empty field's offset may be anything, so its text goes first in the variable part.
    let start = if old == 0 { slot(payload, HOST)?.0.max(fixed) } else { slot(payload, target)?.0 };
    let (Some(before), Some(after), true) =
        (payload.get(..start), payload.get(start + old..), start >= fixed)
    else {
        return Err(Error::Invalid { what: "a LOGIN7 offset", offset: target });
    };
    for &at in slots.iter().filter(|&&at| at != target) {
        let (offset, len) = slot(payload, at)?;
        let end = offset + if matches!(at, EXTENSION | SSPI) { len } else { len * 2 };
        if len > 0 && (offset < fixed || offset < start + old && end > start) {
            return Err(Error::Invalid { what: "a LOGIN7 offset", offset: at });
        }
    }
    let new = utf16(text);
    let moved =
        |offset: usize| if offset >= start + old { offset - old + new.len() } else { offset };
    let mut out = [before, &new, after].concat();
    for at in slots {
        let (offset, len) = slot(payload, at)?;
        set_slot(&mut out, at, moved(offset), len)?;
    }
    set_slot(&mut out, target, start, new.len() / 2)?;
    if let Some((pointer, list)) = feature_list(payload)? {
        overwrite(&mut out, moved(pointer), &(moved(list) as u32).to_le_bytes())?;
    }
    set_length(out)
}

/// Appends a list as FeatureExt and FEATUREEXTACK both lay it out.
pub(crate) fn put_features(out: &mut Vec<u8>, features: &[(u8, Vec<u8>)]) {
    for (id, data) in features {
        out.push(*id);
        out.extend((data.len() as u32).to_le_bytes());
        out.extend(data);
    }
    out.push(feature::TERMINATOR);
}

fn features(payload: &[u8]) -> Result<Vec<(u8, Vec<u8>)>, Error> {
    let mut features = Vec::new();
    if let Some((_, list)) = feature_list(payload)? {
        let mut c = Cursor::starting(payload, list);
        while c.peek().is_some_and(|id| id != feature::TERMINATOR) {
            features.push((c.u8()?, c.l_varbyte()?.to_vec()));
        }
    }
    Ok(features)
}

/// Where the pointer to FeatureExt is, and where it points.
fn feature_list(payload: &[u8]) -> Result<Option<(usize, usize)>, Error> {
    let (pointer, len) = slot(payload, EXTENSION)?;
    if Cursor::starting(payload, 24).u32()? & flags::EXTENSION == 0 || len < 4 {
        return Ok(None);
    }
    let list = Cursor::starting(payload, pointer).u32()? as usize;
    Ok((list != 0).then_some((pointer, list)))
}

fn slot(payload: &[u8], at: usize) -> Result<(usize, usize), Error> {
    let mut c = Cursor::starting(payload, at);
    Ok((c.u16()?.into(), c.u16()?.into()))
}

fn field(payload: &[u8], at: usize, unit: usize) -> Result<&[u8], Error> {
    match slot(payload, at)? {
        (_, 0) => Ok(&[]),
        (offset, len) => Cursor::starting(payload, offset).take(len * unit),
    }
}

fn set_slot(out: &mut [u8], at: usize, offset: usize, len: usize) -> Result<(), Error> {
    let (Ok(offset), Ok(len)) = (u16::try_from(offset), u16::try_from(len)) else {
        return Err(Error::TooLarge { what: "a LOGIN7 offset", limit: u16::MAX.into() });
    };
    overwrite(out, at, &[offset.to_le_bytes(), len.to_le_bytes()].concat())
}

fn set_length(mut out: Vec<u8>) -> Result<Vec<u8>, Error> {
    if out.len() > MAX_LEN {
        return Err(Error::TooLarge { what: "LOGIN7", limit: MAX_LEN });
    }
    let length = out.len() as u32;
    overwrite(&mut out, 0, &length.to_le_bytes())?;
    Ok(out)
}

fn overwrite(out: &mut [u8], at: usize, bytes: &[u8]) -> Result<(), Error> {
    let needed = at + bytes.len();
    out.get_mut(at..needed).ok_or(Error::Short { needed })?.copy_from_slice(bytes);
    Ok(())
}

fn utf16(text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    put_utf16(&mut out, text);
    out
}
