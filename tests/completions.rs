//! `sqlhop completions`.

use std::process::{Command, Output};

fn completions(shell: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_sqlhop")).args(["completions", shell]).output().unwrap()
}

#[test]
fn every_shell_gets_the_commands_and_their_flags() {
    for shell in ["bash", "elvish", "fish", "PowerShell", "zsh"] {
        let output = completions(shell);
        assert!(output.status.success(), "{shell}: {output:?}");
        let script = String::from_utf8(output.stdout).unwrap();
        assert!(script.contains("replay") && script.contains("version"), "{shell}");
    }
}

#[test]
fn an_unknown_shell_gets_one_line_that_lists_the_known_ones() {
    let output = completions("cmd");
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(message.lines().count(), 1, "{message}");
    assert!(message.contains("powershell"), "{message}");
}
