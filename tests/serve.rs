//! `sqlhop serve`, as a user runs it.

use assert_cmd::cargo::cargo_bin_cmd;

fn refusal(arguments: &[&str], status: i32) -> String {
    let mut serve = cargo_bin_cmd!("sqlhop");
    let outcome = serve.env_remove("SQLHOP_SERVE_PASSWORD").arg("serve").args(arguments).assert();
    let message = String::from_utf8(outcome.code(status).get_output().stderr.clone()).unwrap();
    assert_eq!(message.lines().count(), 1, "{message}");
    message
}

#[test]
fn a_port_in_use_names_the_flag() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let message = refusal(&["--listen", &address], 1);
    assert!(message.contains(&address) && message.contains("--listen"), "{message}");
}

#[test]
fn the_published_password_stays_on_loopback() {
    assert!(refusal(&["--listen", "0.0.0.0:0"], 2).contains("--password"));
}

#[cfg(unix)]
#[tokio::test]
async fn the_printed_string_connects_and_the_totals_follow_a_signal() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use tokio_util::compat::TokioAsyncWriteCompatExt;

    let mut serve = Command::new(env!("CARGO_BIN_EXE_sqlhop"));
    serve.args(["serve", "--listen", "0", "--json"]).env_remove("SQLHOP_SERVE_PASSWORD");
    let mut child = serve.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let string = lines.find(|line| line.contains("Server=")).unwrap();

    let config = tiberius::Config::from_ado_string(string.trim()).unwrap();
    let socket = tokio::net::TcpStream::connect(config.get_addr()).await.unwrap();
    let mut client = tiberius::Client::connect(config, socket.compat_write()).await.unwrap();
    for sql in ["CREATE TABLE t (a int) INSERT t VALUES (1)", "BEGIN TRAN INSERT t VALUES (2)"] {
        client.simple_query(sql).await.unwrap().into_results().await.unwrap();
    }

    assert!(Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    let totals: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(totals["server"], "sqlhop stand-in");
    assert_eq!(totals["requests"], 2);
    assert_eq!(totals["tables"]["standin.t"]["rows"], 1, "the open transaction is rolled back");
}
