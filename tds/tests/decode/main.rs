//! The decoder against messages written out by hand from the specification's grammar, and against
//! the specification's own examples.

mod logins;
mod requests;
mod responses;
mod spec_examples;

use proptest::test_runner::{Config, RngSeed};
use sqlhop_tds::put_utf16;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Bytes from hex pairs. `b'x'` is a B_VARCHAR, `us'x'` a US_VARCHAR, and `'x'` bare UTF-16.
fn bytes(script: &str) -> Vec<u8> {
    let mut out = Vec::new();
    for word in script.split_whitespace() {
        match word.split('\'').collect::<Vec<_>>()[..] {
            [prefix, text, ""] => {
                let width = ["", "b", "us"].iter().position(|p| *p == prefix).unwrap();
                out.extend(&text.encode_utf16().count().to_le_bytes()[..width]);
                put_utf16(&mut out, text);
            }
            _ => out.extend(
                (0..word.len())
                    .step_by(2)
                    .map(|i| u8::from_str_radix(&word[i..i + 2], 16).unwrap()),
            ),
        }
    }
    out
}
