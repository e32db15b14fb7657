//! Shared strings that hash in constant time.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

/// A string that is cheap to clone, compare and hash. It came from a peer or a file, so it must
/// be escaped for wherever it is shown.
#[derive(Clone, Default)]
pub struct Text(Option<Arc<Shared>>);

/// Behind one pointer, since a request has nine texts and most of them are empty.
struct Shared {
    hash: u64,
    text: Box<str>,
}

impl Text {
    /// A hash of the contents: the same in every run, and 0 for the empty text.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.as_ref().map_or(0, |it| it.hash)
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        self.0.as_ref().map_or("", |it| &it.text)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        if text.is_empty() {
            return Self::default();
        }
        Self(Some(Arc::new(Shared { hash: xxh3_64(text.as_bytes()), text: text.into() })))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // Most equal texts are clones of one, whose bytes need no comparing.
        self.id() == other.id()
            && (std::ptr::eq(self.as_str(), other.as_str()) || self.as_str() == other.as_str())
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id());
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), f)
    }
}

impl serde::Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}
