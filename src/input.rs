//! Opens the captures that a command was given.

use std::path::PathBuf;

use sqlhop_capture::file::Reader;

use crate::output;

pub fn open(files: &[PathBuf]) -> anyhow::Result<Reader> {
    Ok(Reader::open(files)?)
}

/// Says on stderr what the captures lack. Call it once the last record has been read.
pub fn warn(reader: &Reader) {
    for loss in reader.losses() {
        output::warn(&loss.to_string());
    }
}
