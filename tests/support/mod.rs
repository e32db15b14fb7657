//! Shared by the tests that run the command.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod folder;
pub mod scripted;
pub mod wait;

use std::path::{Path, PathBuf};

/// A path under `../shared`, or `None` after saying that the test is skipped.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(relative);
    if !path.exists() {
        skipped(&format!("../shared/{relative} is not there"));
        return None;
    }
    Some(path)
}

/// Skips for want of a tool. CI installs every tool, so there that is a failure.
#[track_caller]
pub fn missing_tool(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "{why}; scripts/test-tools.sh installs it");
    skipped(why);
}

/// Written directly, because the harness hides what a passing test prints.
pub fn skipped(why: &str) {
    let note = format!("skipped: {why}\n");
    std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
}

pub fn sqlhop() -> assert_cmd::Command {
    assert_cmd::Command::new(env!("CARGO_BIN_EXE_sqlhop"))
}

/// Runs the command, which must succeed, and parses its output.
pub fn json(args: &[&str]) -> serde_json::Value {
    serde_json::from_slice(&sqlhop().args(args).assert().success().get_output().stdout).unwrap()
}
