//! `sqlhop demo`, `probe` and `hops`, as a user runs them. Nothing here asserts on a time, except
//! that a delay is never shorter than was asked.

mod hops;
mod probe;
mod scenarios;
#[path = "../support/wait.rs"]
mod wait;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use sqlhop_stand_in::{Options, StandIn};

fn command(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sqlhop"));
    command.args(args).current_dir(folder).env_remove("SQLHOP_PASSWORD").stdin(Stdio::null());
    command
}

/// Its stdout, once it has succeeded.
fn stdout(folder: &Path, args: &[&str]) -> String {
    let output = command(folder, args).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn json(folder: &Path, args: &[&str]) -> Value {
    serde_json::from_str(&stdout(folder, &[args, &["--json"]].concat())).unwrap()
}

/// Its one line of error, once it has exited with `status`.
fn refusal(folder: &Path, args: &[&str], status: i32) -> String {
    let output = command(folder, args).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), stderr.lines().count()),
        (Some(status), 1),
        "{args:?}: {stderr}"
    );
    stderr
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn stand_in() -> StandIn {
    StandIn::start(Options::default()).unwrap()
}

#[cfg(unix)]
fn press_ctrl_c(child: &std::process::Child) {
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
}
