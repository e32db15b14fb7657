//! Applications that give one name are told apart, and one application's parts are not.

use crate::support::folder::Folder;
use crate::support::scripted::{MS, Script};

const PYTHON: &str = "python3.11";

/// A login, a database and a process.
type Who = (&'static str, &'static str, u32);

fn site(script: &mut Script, name: &str, who: Who, table: &str) {
    let statements = ["UPDATE Seen", "DELETE Old"].map(|verb| format!("{verb}{table}"));
    script.rewind().pause(u64::from(who.2) * 37 * MS).connect_as(name, who);
    script.pages(12, |page| page.repeat(&statements[0], 1, MS).repeat(&statements[1], 8, MS));
}

fn job(script: &mut Script, name: &str, who: Who, table: &str) {
    script.rewind().pause(1900 * MS).connect_as(name, who);
    script.repeat(&format!("INSERT {table}"), 3000, MS);
}

fn folder(write: impl FnOnce(&mut Script)) -> Folder {
    let (folder, mut script) = (Folder::new(), Script::new(MS));
    write(&mut script);
    script.write(&folder.path("a.hop"));
    folder
}

/// Each as its name and what it is judged by, in the order of the alphabet.
fn found(folder: &Folder, flags: &str) -> Vec<String> {
    let report = folder.json(format!("report a.hop --rtt 10ms {flags}").trim());
    let applications = report["applications"].as_array().unwrap().iter();
    let mut all: Vec<String> = applications
        .map(|app| format!("{}: {}", app["name"], app["measure"]).replace('"', ""))
        .collect();
    all.sort();
    all
}

#[test]
fn a_site_and_a_job_are_told_apart_by_what_differs_and_the_sites_workers_are_not() {
    for (who, [pages, batch]) in [
        (("etl", "shop", 9), ["login web", "login etl"]),
        (("web", "books", 9), ["database shop", "database books"]),
        (("web", "shop", 9), ["pages", "job"]),
        (("etl", "shop", 1), ["login web", "login etl"]),
    ] {
        let folder = folder(|script| {
            (1..=4).for_each(|process| site(script, PYTHON, ("web", "shop", process), "Cart"));
            job(script, PYTHON, who, "Ledger");
        });
        let expected =
            [format!("{PYTHON} ({batch}): job"), format!("{PYTHON} ({pages}): page_p95")];
        assert_eq!(found(&folder, ""), expected);
        assert_eq!(found(&folder, "--app python3.11"), expected);
        assert_eq!(found(&folder, &format!("--app *{})", batch.replace(' ', "*"))), expected[..1]);

        folder.ok("estate a.hop -o e.toml");
        folder.write(
            "e.toml",
            folder.read("e.toml").replace(&format!("{PYTHON} ({batch})"), "Night"),
        );
        assert_eq!(found(&folder, "--estate e.toml"), ["Night: job", &expected[1]]);
    }
}

#[test]
fn two_jobs_or_two_sites_are_told_apart_under_a_drivers_name_and_not_under_their_own() {
    for work in [job, site] {
        for (name, applications) in [(".Net SqlClient Data Provider", 2), ("Billing", 1)] {
            let folder = folder(|script| {
                work(script, name, ("sa", "db", 1), "Orders");
                work(script, name, ("sa", "db", 2), "Stock");
            });
            assert_eq!(found(&folder, "").len(), applications, "{name}");
        }
    }
}

#[test]
fn tenants_shards_and_a_worker_that_has_shown_little_stay_one() {
    let tenants = folder(|script| {
        site(script, PYTHON, ("acme", "acme", 1), "Cart");
        site(script, PYTHON, ("zenith", "zenith", 2), "Cart");
    });
    let shards = folder(|script| {
        job(script, PYTHON, ("sa", "db", 1), "staging_1");
        job(script, PYTHON, ("sa", "db", 2), "staging_2");
    });
    let latecomer = folder(|script| {
        site(script, PYTHON, ("web", "shop", 1), "Cart");
        script.connect_as(PYTHON, ("web", "shop", 2)).repeat("UPDATE Profile", 6, MS);
    });
    for folder in [tenants, shards, latecomer] {
        assert_eq!(found(&folder, "").len(), 1);
    }
}

#[test]
fn one_thread_that_copies_between_two_databases_is_one_job() {
    // Some drivers send no process number.
    for process in [0, 7] {
        let folder = folder(|script| {
            let source = script.connect_as(PYTHON, ("reader", "old", process)).connection();
            let target = script.connect_as(PYTHON, ("writer", "new", process)).connection();
            for _ in 0..200 {
                script.resume(source).repeat("DELETE Queue", 1, MS);
                script.resume(target).repeat("INSERT Archive", 1, MS);
            }
        });
        assert_eq!(found(&folder, ""), ["python3.11: job"]);
    }
}
