//! Expands `*` and `?` in the names of input files, since no shell on Windows does.

use std::path::{Path, PathBuf};

use glob::MatchOptions;

/// A name that is a file's, or that matches none, is left for its reader to take or refuse.
pub fn expand(files: &mut Vec<PathBuf>) {
    let each = |file: PathBuf| matches(&file).unwrap_or_else(|| vec![file]);
    *files = std::mem::take(files).into_iter().flat_map(each).collect();
}

fn matches(name: &Path) -> Option<Vec<PathBuf>> {
    let text = name.to_str().filter(|text| text.contains(['*', '?']) && !name.exists())?;
    let options = MatchOptions {
        case_sensitive: !cfg!(windows),
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    // To a Windows user, a bracket is part of a name.
    let found: Vec<_> =
        glob::glob_with(&text.replace('[', "[[]"), options).ok()?.flatten().collect();
    Some(found).filter(|found| !found.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_gives_its_files_in_order_and_anything_else_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let paths =
            |names: &[&str]| names.iter().map(|n| folder.path().join(n)).collect::<Vec<_>>();
        for file in paths(&["[a] 2.xel", "[a] 1.xel", "a 1.xel", "b.hop"]) {
            std::fs::write(file, "").unwrap();
        }
        let mut files = paths(&["b.hop", "[a] *.xel", "?.hop", "*.trc"]);
        expand(&mut files);
        assert_eq!(files, paths(&["b.hop", "[a] 1.xel", "[a] 2.xel", "b.hop", "*.trc"]));
    }
}
