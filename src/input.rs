//! Opens the captures that a command was given.

use std::path::PathBuf;

use sqlhop_capture::file::Reader;

use crate::{output, progress};

/// Reading it shows a progress bar.
pub fn open(files: &[PathBuf]) -> anyhow::Result<Reader> {
    let [reader] = with_progress([Reader::open(files)?]);
    Ok(reader)
}

/// Gives them one progress bar, which goes when all have been read.
pub fn with_progress<const N: usize>(readers: [Reader; N]) -> [Reader; N] {
    let files = readers.iter().flat_map(Reader::paths);
    let size: u64 = files.filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
    let bar = progress::through_files("reading");
    bar.set_length(size);
    readers.map(|reader| {
        let bar = bar.clone();
        reader.watched(move |bytes| bar.inc(bytes))
    })
}

/// Says on stderr what is amiss in the captures. Call it once the last record has been read.
pub fn warn(reader: &Reader) {
    reader.warnings().iter().for_each(|warning| output::warn(warning));
}
