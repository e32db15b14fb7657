//! The flag that names a server, and the ways to give its password.

use std::io::{self, IsTerminal};

use anyhow::Context;
use sqlhop_net::{ConnectionString, Secret};

use crate::{exit, text};

const PASSWORD_VARIABLE: &str = "SQLHOP_PASSWORD";

#[derive(clap::Args, Clone, Default)]
pub struct ServerArgs {
    /// An ADO.NET connection string: "Server=host,1433;Database=db;User ID=name". Without a
    /// password in it, SQLHOP_PASSWORD is used, or you are asked
    // Parsed later, since clap would repeat a faulty value, password and all.
    #[arg(long, value_name = "CONN")]
    server: Option<String>,
}

impl ServerArgs {
    pub fn is_given(&self) -> bool {
        self.server.is_some()
    }

    /// The connection string as it was typed. This never prompts.
    pub fn parsed(&self) -> anyhow::Result<Option<ConnectionString>> {
        let parsed = self.server.as_deref().map(str::parse::<ConnectionString>).transpose();
        parsed.map_err(|error| exit::usage(error.to_string()))
    }

    /// The connection string, with a user and a password unless it asks for Windows authentication.
    pub fn connection(&self) -> anyhow::Result<Option<ConnectionString>> {
        let Some(mut connection) = self.parsed()? else { return Ok(None) };
        match (&connection.user, &connection.password) {
            (None, _) if connection.integrated_security => {}
            (None, _) => {
                return Err(exit::usage(
                    "the connection string names no user; add User ID=name, or Integrated \
                     Security=true",
                ));
            }
            (Some(user), None) => connection.password = Some(password(user, &connection.server)?),
            (Some(_), Some(_)) => {}
        }
        Ok(Some(connection))
    }
}

fn password(user: &str, server: &str) -> anyhow::Result<Secret> {
    if let Ok(password) = std::env::var(PASSWORD_VARIABLE) {
        // A variable read from a Windows file keeps its carriage return.
        return Ok(Secret::new(password.trim_end_matches(['\r', '\n'])));
    }
    if !io::stdin().is_terminal() {
        return Err(exit::usage(format!(
            "there is no password for {user} and no terminal to ask on; set {PASSWORD_VARIABLE}"
        )));
    }
    rpassword::prompt_password(text::clean(&format!("Password for {user} on {server}: ")))
        .map(Secret::new)
        .with_context(|| format!("cannot ask for the password; set {PASSWORD_VARIABLE}"))
}
