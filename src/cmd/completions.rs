//! `sqlhop completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use crate::text;

const EXAMPLES: &str = "\
Examples:
  sqlhop completions bash > ~/.local/share/bash-completion/completions/sqlhop
  sqlhop completions powershell | Out-String | Invoke-Expression";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to complete in
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args, mut cli: clap::Command) -> anyhow::Result<ExitCode> {
    // Not straight to stdout: the generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "sqlhop", &mut script);
    text::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
