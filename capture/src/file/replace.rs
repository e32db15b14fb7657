//! Puts a new capture in the place of an old one, once there is something to put there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::source::Part;
use super::{WriteError, parts};

/// The files that the name of a capture stands for: itself, and the parts that were rotated out
/// of it. A part is known by the id and the number inside it; another file may be named like one.
pub fn files_of(path: &Path) -> Vec<PathBuf> {
    let header =
        |file: &Path| file.is_file().then(|| Part::open(file.into()).ok())?.map(|p| p.header);
    let mut files: Vec<PathBuf> =
        path.symlink_metadata().map(|_| path.into()).into_iter().collect();
    // Rotation removes the first part first.
    let mut id = header(path).map(|header| header.id);
    if id.is_some() || files.is_empty() {
        files.extend(parts::later(path).into_iter().filter(|file| {
            header(file).is_some_and(|found| {
                parts::name(path, found.part) == *file && *id.get_or_insert(found.id) == found.id
            })
        }));
    }
    files
}

/// A capture that is written under another name while the old one stays as it is. Dropping it
/// removes the draft.
pub(super) struct Replacement {
    draft: TempPath,
    path: PathBuf,
    old: Vec<PathBuf>,
}

impl Replacement {
    /// Calls `create` with `path` if that name is free, and otherwise with a draft's.
    pub fn begin(
        path: &Path,
        force: bool,
        create: impl Fn(&Path) -> io::Result<(File, u64)>,
    ) -> Result<((File, u64), Option<Self>), WriteError> {
        let failed = |error| WriteError::Io { path: path.into(), error };
        let old = files_of(path);
        match old.first() {
            None => return Ok((create(path).map_err(failed)?, None)),
            Some(first) if !force => return Err(WriteError::Exists(first.clone())),
            Some(first) if !first.is_file() && !first.is_symlink() => {
                return Err(failed(io::Error::other("it is not an ordinary file")));
            }
            Some(_) => {}
        }
        let made = tempfile::Builder::new().prefix(".sqlhop").make_in(parts::folder(path), create);
        let (file, draft) = made.map_err(failed)?.into_parts();
        Ok((file, Some(Self { draft, path: path.into(), old })))
    }

    /// If the name cannot be had, both captures are kept and the error says where.
    pub fn finish(self) -> io::Result<()> {
        if let Err(failure) = self.draft.persist(&self.path) {
            let draft = failure.path.keep()?;
            let message = format!("{}; the new capture is in {}", failure.error, draft.display());
            return Err(io::Error::other(message));
        }
        for part in self.old.iter().filter(|old| **old != self.path) {
            if let Err(error) = fs::remove_file(part) {
                tracing::warn!("cannot remove {}: {error}; remove it by hand", part.display());
            }
        }
        Ok(())
    }
}
