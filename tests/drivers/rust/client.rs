//! tiberius. `../matrix/cases.py` says what a client is given and prints.

use std::error::Error;

use tiberius::{AuthMethod, ColumnData, Config, EncryptionLevel, IntoRow, Row, ToSql};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

async fn connect() -> Result<tiberius::Client<Compat<TcpStream>>> {
    let mut config = Config::new();
    config.host(env("HOST"));
    config.port(env("PORT").parse()?);
    config.database(env("DATABASE"));
    config.authentication(match env("AUTH").as_str() {
        "token" => AuthMethod::aad_token(env("PASSWORD")),
        _ => AuthMethod::sql_server(env("LOGIN"), env("PASSWORD")),
    });
    config.encryption(match env("MODE").as_str() {
        "plain" => EncryptionLevel::NotSupported,
        "login" => EncryptionLevel::Off,
        "full" => EncryptionLevel::Required,
        _ => EncryptionLevel::Strict,
    });
    if env("MODE") == "strict" {
        config.trust_cert_ca(env("CERT"))
    } else {
        config.trust_cert()
    }
    loop {
        let socket = TcpStream::connect(config.get_addr()).await?;
        socket.set_nodelay(true)?;
        match tiberius::Client::connect(config.clone(), socket.compat_write()).await {
            Err(tiberius::error::Error::Routing { host, port }) => {
                config.host(host);
                config.port(port);
            }
            outcome => return Ok(outcome?),
        }
    }
}

struct Client {
    connection: tiberius::Client<Compat<TcpStream>>,
    table: String,
    rows_read: usize,
}

impl Client {
    async fn rows(&mut self, sql: &str, parameters: &[&dyn ToSql]) -> tiberius::Result<Vec<Row>> {
        let stream = match parameters {
            [] => self.connection.simple_query(sql).await?,
            _ => self.connection.query(sql, parameters).await?,
        };
        stream.into_first_result().await.inspect(|rows| self.rows_read += rows.len())
    }

    async fn text(&mut self, sql: &str, parameters: &[&dyn ToSql]) -> Result<String> {
        let cell = |cell| match cell {
            ColumnData::I32(Some(n)) => n.to_string(),
            ColumnData::I64(Some(n)) => n.to_string(),
            ColumnData::String(Some(text)) => text.into(),
            ColumnData::Binary(Some(bytes)) => bytes.iter().map(|b| format!("{b:02x}")).collect(),
            other => format!("{other:?}"),
        };
        let row = |row: Row| row.into_iter().map(cell).collect::<Vec<_>>().join("|");
        Ok(self.rows(sql, parameters).await?.into_iter().map(row).collect::<Vec<_>>().join(";"))
    }

    async fn totals(&mut self, low: i32, high: i32) -> Result<String> {
        let table = &self.table;
        let sql =
            format!("SELECT COUNT(*), SUM(id) FROM {table} WHERE id BETWEEN {low} AND {high}");
        self.text(&sql, &[]).await
    }

    async fn run(&mut self, feature: &str) -> Result<String> {
        let table = self.table.clone();
        match feature {
            "select" => self.text(&env("SQL_SELECT"), &[]).await,
            "create" => self.text(&env("SQL_CREATE"), &[]).await.map(|_| "done".into()),
            "parameters" => {
                let sql = "SELECT @P1 + 1, CAST(@P2 AS nvarchar(20)), @P3";
                self.text(sql, &[&7, &env("TEXT"), &vec![0u8, 255, 16]]).await
            }
            "loop" => {
                let insert = format!("INSERT INTO {table} (id, name) VALUES (@P1, @P2)");
                for i in 1..=50 {
                    self.rows(&insert, &[&i, &format!("row {i:02}")]).await?;
                }
                self.totals(1, 50).await
            }
            "transactions" => {
                for (id, keep) in [(101, true), (102, false)] {
                    self.connection.begin_transaction().await?;
                    self.rows(&format!("INSERT INTO {table} (id) VALUES (@P1)"), &[&id]).await?;
                    match keep {
                        true => self.connection.commit_transaction().await?,
                        false => self.connection.rollback_transaction().await?,
                    }
                }
                self.totals(101, 102).await
            }
            "error" => {
                match self.rows(&format!("INSERT INTO {table} (id) VALUES (1)"), &[]).await {
                    Err(error) if error.code() == Some(2627) => Ok("refused".into()),
                    other => Ok(format!("{other:?}")),
                }
            }
            "bulk" => {
                let mut load = self.connection.bulk_insert(&table).await?;
                for id in 1001..=3000 {
                    load.send((id, Some(format!("bulk {id}")), None::<String>).into_row()).await?;
                }
                load.finalize().await?;
                self.totals(1001, 3000).await
            }
            "large_value" => {
                let value = env("TEXT").repeat(30_000);
                self.rows(&format!("INSERT INTO {table} (id, doc) VALUES (200, @P1)"), &[&value])
                    .await?;
                let read =
                    self.text(&format!("SELECT doc FROM {table} WHERE id = 200"), &[]).await?;
                Ok(if read == value { "intact" } else { "damaged" }.into())
            }
            "large_result" => {
                let rows = self.rows(&env("SQL_LARGE"), &[]).await?;
                let sum: i32 = rows.iter().filter_map(|row| row.get::<i32, _>(0)).sum();
                Ok(format!("{}|{sum}", rows.len()))
            }
            // tiberius looks for the acknowledgement in one message only, and a cancelled
            // request's own end comes first. So nothing is running when it cancels.
            "idle_cancel" => {
                self.connection.cancel_query().await?;
                self.text("SELECT 42", &[]).await
            }
            _ => Err(format!("no feature {feature}").into()),
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut client = Client { connection: connect().await?, table: env("TABLE"), rows_read: 0 };
    for feature in std::env::args().skip(1) {
        println!("{feature}: {}", client.run(&feature).await?);
    }
    println!("rows: {}", client.rows_read);
    Ok(client.connection.close().await?)
}
