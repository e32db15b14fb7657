//! Whatever a request holds, the answer is a whole token stream and nothing panics.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sqlhop_tds::Dialect;
use sqlhop_tds::packet::PacketType;
use sqlhop_tds::request::{Proc, write};
use sqlhop_tds::token::Decoder;

use super::protocol::Given::{In, Out, Text};
use super::protocol::rpc;
use super::start;
use crate::engine::{Client, Reply, Session, Who};

/// Keeps every token, and cancels what takes long.
struct Impatient;

impl Client for Impatient {
    fn send(&mut self, _: &mut Vec<u8>) -> bool {
        false
    }

    fn pause(&mut self, _: Duration) -> bool {
        false
    }
}

fn survives(kind: PacketType, payloads: impl Strategy<Value = Vec<u8>>) {
    let server = start();
    let run = |kind, payload: &[u8]| {
        let mut client = Impatient;
        let mut reply = Reply::new(&mut client, sqlhop_tds::Version::V7_4);
        Session::new(server.server.clone(), Who::default()).request(kind, 0, payload, &mut reply);
        let mut decoder = Decoder::new(Dialect::default());
        decoder.feed(&reply.finish(), |_| {}).and_then(|()| decoder.end_message())
    };
    let setup = "CREATE TABLE t (a int, b nvarchar(9)) INSERT t VALUES (1, 'x'), (NULL, NULL)";
    run(PacketType::BATCH, &write::batch(Dialect::default(), 0, setup)).unwrap();
    let config = Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    proptest!(config, |(payload in payloads)| run(kind, &payload).unwrap());
}

fn one_of(words: &'static str) -> impl Strategy<Value = &'static str> {
    prop::sample::select(words.split('|').collect::<Vec<_>>())
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = one_of(
        "a|b|NULL|0|-1|2147483647|-9223372036854775808|0.00000000000000000000000000000000000001|\
         99999999999999999999999999999999999999|1e308|''|N'é😀'|'0001-01-01 00:00 +14:00'|\
         '9999-12-31 23:59:59.9999999'|'1.5'|0x|0xFF01|NEWID()|GETDATE()",
    );
    leaf.prop_map(String::from).prop_recursive(3, 12, 2, |inner| {
        let types = one_of(
            "bit|tinyint|bigint|real|money|decimal(38,38)|decimal(38)|date|time(0)|smalldatetime|\
             datetime|datetime2|datetimeoffset|nchar(2)|varchar(max)|binary(3)|uniqueidentifier|sql_variant",
        );
        let forms = one_of(
            "(? + !)|(? - !)|(? * !)|(? / !)|(? % !)|(? & !)|-(?)|ABS(?)|LEN(?)|DATALENGTH(?)|NCHAR(?)|\
             LEFT(?, !)|SUBSTRING(?, !, !)|CONCAT(?, !)|ISNULL(?, !)|COALESCE(?, !)|NULLIF(?, !)|\
             IIF(? < !, ?, !)|IIF(? LIKE !, 1, 0)|DATEADD(day, ?, !)|DATEDIFF(ms, ?, !)|SUM(?)|AVG(?)",
        );
        prop_oneof![
            (inner.clone(), types).prop_map(|(x, ty)| format!("CAST({x} AS {ty})")),
            (forms, inner.clone(), inner).prop_map(|(form, x, y)| {
                form.replace('?', &x).replace('!', &y)
            }),
        ]
    })
}

#[test]
fn any_expression() {
    let batch = |expr| write::batch(Dialect::default(), 0, &format!("SELECT {expr} FROM t"));
    survives(PacketType::BATCH, expression().prop_map(batch));
}

#[test]
fn any_words() {
    let word = one_of(
        "SELECT|FROM|WHERE|t|a|*|,|(|)|.|=|1|'|'é'|[|/*|@v|DECLARE|int|SET|IF|BEGIN|END|TRAN|COMMIT|\
         INSERT|VALUES|UPDATE|DELETE|EXEC|sp_execute|ORDER BY|GROUP BY|TOP|CASE|WITH|AS|UNION|#é|0x|1.e",
    );
    let batch = |words: Vec<&str>| write::batch(Dialect::default(), 0, &words.join(" "));
    survives(PacketType::BATCH, prop::collection::vec(word, 0..8).prop_map(batch));
}

#[test]
fn any_damage_to_a_call() {
    let mut whole = rpc(0, &[(Proc::CursorOpen, &[Out(0), Text("SELECT 1"), Out(8), In(1)])]);
    write::call(&mut whole, Dialect::default(), Proc::ExecuteSql);
    write::text_param(&mut whole, "SELECT @v");
    write::text_param(&mut whole, "@v varchar(50)");
    let ids = [0x24, 0x26, 0x28, 0x29, 0x2A, 0x2B, 0x3D, 0x62, 0x68, 0x6A, 0x6D, 0x6E, 0x6F, 0xE7];
    let value = (
        prop::sample::select(ids.to_vec()),
        prop::collection::vec(0..9u8, 0..4),
        prop::collection::vec(any::<u8>(), 0..18),
    );
    let damage = prop::option::of((0..whole.len(), any::<u8>()));
    survives(
        PacketType::RPC,
        (value, damage).prop_map(move |((id, info, bytes), damage)| {
            let mut payload =
                [&whole[..], &[0, 0, id], &info, &[bytes.len() as u8], &bytes].concat();
            damage.inspect(|&(at, byte)| payload[at] = byte);
            payload
        }),
    );
}
