//! One process whose connections give two application names.

use fastrand::Rng;
use sqlhop_capture::record::Record;

use crate::world::Op::*;
use crate::world::{MS, Op, World, repeat, run};
use crate::{answer, ask, rtt};

/// Opens two connections for each of the `threads`, one under each name, and then runs them.
fn record(seed: u64, threads: Vec<Vec<Op>>) -> Vec<Record> {
    let logins = (0..2 * threads.len()).map(Connect);
    let main = logins.chain(threads.into_iter().map(Spawn)).chain([Join]).collect();
    let mut records = World { seed, ..World::of(main) }.record(rtt(0)).records;
    for record in &mut records {
        let Record::Login(login) = record else { continue };
        let options = login.options.as_mut().unwrap();
        options.application = ["orders", "prices"][login.conn.0 as usize % 2].into();
        options.process_id = 7;
    }
    records
}

#[test]
fn threads_that_go_from_one_name_to_the_other_are_one_application() {
    for (threads, seed) in [1, 4, 32].into_iter().zip(0..) {
        let mut random = Rng::with_seed(seed);
        let user = |user: usize| {
            repeat(60, |_| {
                let think = Sleep(random.u64(..100 * MS));
                let order = [Use(2 * user), run("SELECT orders"), run("SELECT lines")];
                [&[think], &order[..], &[Use(2 * user + 1), run("SELECT price")]].concat()
            })
        };
        let records = record(seed, (0..threads).map(user).collect());
        assert_eq!(answer(&records, &ask(rtt(10 * MS))).applications.len(), 1, "{threads} threads");
    }
}
