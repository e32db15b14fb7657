//! What was agreed at login that changes how later messages parse.

/// A protocol version, as LOGIN7 and LOGINACK number it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub u32);

impl Version {
    pub const V7_1: Self = Self(0x7100_0001);
    pub const V7_2: Self = Self(0x7209_0002);
    pub const V7_3: Self = Self(0x730B_0003);
    pub const V7_4: Self = Self(0x7400_0004);
    pub const V8_0: Self = Self(0x0800_0000);
    /// 7.2 or later, on a connection whose login was not seen. Each token must then show by its
    /// own shape which features it uses.
    pub const UNSEEN: Self = Self(0x7400_FFFF);

    /// From 7.2 on, requests have ALL_HEADERS and several fields are twice as wide.
    pub fn is_wide(self) -> bool {
        // SQL Server 2000 acknowledges 7.1 as 0x07010000.
        !matches!(self.0 >> 24, 0x07 | 0x70 | 0x71)
    }
}

impl Default for Version {
    fn default() -> Self {
        Self::V7_4
    }
}

/// Ids in FeatureExt and FEATUREEXTACK (2.2.6.4).
pub mod feature {
    pub const SESSION_RECOVERY: u8 = 0x01;
    pub const FEDERATED_AUTH: u8 = 0x02;
    pub const COLUMN_ENCRYPTION: u8 = 0x04;
    pub const DATA_CLASSIFICATION: u8 = 0x09;
    pub const UTF8: u8 = 0x0A;
    pub const JSON: u8 = 0x0D;
    pub const VECTOR: u8 = 0x0E;
    pub const ENHANCED_ROUTING: u8 = 0x0F;
    pub const TERMINATOR: u8 = 0xFF;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    pub version: Version,
    /// The acknowledged versions of these features, or 0.
    pub column_encryption: u8,
    pub data_classification: u8,
}

impl Dialect {
    pub fn of(version: Version) -> Self {
        Self { version, ..Self::default() }
    }

    /// Whether a value that is flagged as encrypted comes with its cipher.
    pub(crate) fn may_encrypt(self) -> bool {
        self.column_encryption > 0 || self.version == Version::UNSEEN
    }

    pub(crate) fn has_enclaves(self) -> bool {
        self.column_encryption >= 2
    }
}
