//! The pages of `report --html` and `compare --html`. `tests/html/run` opens them in a browser.

#[path = "../support/mod.rs"]
mod support;

use support::folder::Folder;
use support::scripted::{HOSTILE, MS, Script};

/// Runs `line` for its page, and leaves a copy where the browser check looks for it.
fn page(folder: &Folder, line: &str, name: &str) -> String {
    let file = format!("{name}.html");
    folder.ok(&format!("{line} --html {file}"));
    if let Some(kept) = std::env::var_os("SQLHOP_KEEP_PAGES") {
        std::fs::copy(folder.path(&file), std::path::Path::new(&kept).join(&file)).unwrap();
    }
    let page = folder.read(&file);
    for outside in ["http:", "https:", " href=", "url(", "@import", "NaN", "inf%", "infx"] {
        assert!(!page.contains(outside), "{name} has {outside}");
    }
    page
}

/// What stands between each `open` and the next `close`.
fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split(close).next().unwrap())
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Checks each stop's headline and row against a replay at that RTT alone.
fn assert_agrees_with_replay(folder: &Folder, page: &str) {
    let table = between(page, "<table class=\"runs\">", "</table>").next().unwrap();
    let rows: Vec<Vec<&str>> = between(table, "<tr>", "</tr>")
        .skip(1)
        .map(|row| between(row, "<td>", "</td>").collect())
        .collect();
    let headlines: Vec<&str> = between(page, "<h1>", "</h1>").collect();
    assert!(rows.len() >= 20 && rows.len() == headlines.len());
    for (row, headline) in rows.iter().zip(headlines) {
        let rtt = row[0].replace(['+', ' '], "");
        let replay = words(&folder.ok(&format!("replay a.hop --rtt {rtt}")));
        assert!(replay.starts_with(headline), "{headline} against {replay}");
        assert!(replay.contains(&row.join(" ")), "{row:?} against {replay}");
    }
}

#[test]
fn every_stop_of_a_jobs_slider_is_what_replay_prints() {
    let folder = Folder::new();
    folder.import("drivers/sqlalchemy_nplus1.pcap", "a.hop");
    let page = page(&folder, "report a.hop --rtt 7ms", "job");
    assert_agrees_with_replay(&folder, &page);
    let shown: Vec<&str> = between(&page, "<div data-stops=", "</div>")
        .filter(|h| h.contains("<h1>") && !h.contains(" hidden>"))
        .collect();
    assert!(
        shown.len() == 1 && shown[0].contains("at +7 ms"),
        "without its script it shows {shown:?}"
    );
    for part in [
        "Fix in this order",
        "Loops",
        "by response time",
        "over time",
        "Top patterns",
        "Assumptions",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn an_interactive_application_is_judged_by_its_actions() {
    let (folder, mut script) = (Folder::new(), Script::new(MS / 10));
    script.connect("Shop");
    for visit in 0..60 {
        script.pause((2000 + visit * 7919 % 5000) * MS).repeat("UPDATE Visit", 1, MS).repeat(
            "UPDATE Basket",
            40,
            MS,
        );
    }
    script.write(&folder.path("a.hop"));
    let page = page(&folder, "report a.hop --rtt 12ms", "interactive");
    assert_agrees_with_replay(&folder, &page);
    assert!(page.contains("A typical action") && page.contains("Chattiest of"));
}

#[test]
fn actions_that_come_to_overlap_are_charted_on_their_summed_time() {
    let folder = Folder::new();
    for (name, offset) in [("a.hop", 0), ("b.hop", 200 * MS)] {
        let mut script = Script::new(MS / 10);
        script.connect("Shop").pause(offset);
        for visit in 0..30 {
            script.pause((2000 + visit * 7919 % 5000) * MS).repeat("UPDATE Basket", 40, MS);
        }
        script.write(&folder.path(name));
    }
    let page = page(&folder, "report a.hop b.hop --rtt 12ms", "overlapping");
    let summed = between(&page, "Summed over actions", ").").map(|s| s.rsplit('(').next().unwrap());
    for slowdown in summed {
        assert!(page.contains(&format!("{slowdown}; range")), "{slowdown} is in no figure");
    }
    // A fix takes off only part of what a longer round trip adds, so its line never falls.
    for line in between(&page, "<polyline class=\"fixed\" points=\"", "\"") {
        let down = line.split_whitespace().map(|point| point.split_once(',').unwrap().1);
        let down: Vec<f64> = down.map(|y| y.parse().unwrap()).collect();
        assert!(down.len() > 1 && down.is_sorted_by(|a, b| a >= b), "{line}");
    }
}

#[test]
fn captures_with_little_in_them_still_give_a_page() {
    let folder = Folder::new();
    folder.import("drivers/pyodbc_executemany_tls.pcap", "encrypted.hop");
    Script::new(MS).write(&folder.path("empty.hop"));
    Script::new(30 * MS).connect("app").repeat("UPDATE t", 1, 0).write(&folder.path("far.hop"));
    assert!(page(&folder, "report encrypted.hop", "encrypted").contains("Times only"));
    assert!(page(&folder, "report empty.hop", "empty").contains("nothing to forecast"));
    folder.write("near.toml", "rtt = \"1ms\"");
    assert!(page(&folder, "report far.hop --hop near.toml", "nearer").contains("At -29 ms"));
}

#[test]
fn users_text_stays_text() {
    let (folder, mut script) = (Folder::new(), Script::new(MS));
    let statement = format!("UPDATE {HOSTILE}");
    script
        .connect(HOSTILE)
        .mark(HOSTILE)
        .repeat(&statement, 50, MS)
        .fail(&statement.repeat(99), HOSTILE);
    script.connect("other").repeat("DELETE t", 5, MS).write(&folder.path("a.hop"));
    Script::new(MS).connect("plain").repeat("DELETE u", 5, MS).write(&folder.path("b.hop"));
    for (line, name, scripts) in
        [("report a.hop --rtt 5ms", "hostile", 1), ("compare b.hop a.hop", "hostile-change", 0)]
    {
        let page = page(&folder, line, name);
        assert!(
            page.contains("&#60;/script&#62;&#60;img") && page.contains("\\u{1b}[2J"),
            "{name}"
        );
        assert_eq!(
            (page.matches("</script>").count(), page.matches("<img").count()),
            (scripts, 0),
            "{name}"
        );
        assert!(!page.replace(['\r', '\n'], "").contains(sqlhop_capture::is_unprintable), "{name}");
        assert!(
            !folder.ok(line).replace('\n', "").contains(sqlhop_capture::is_unprintable),
            "{name}"
        );
    }
}

#[test]
fn a_colon_comes_only_before_a_message_and_the_messages_own_stays() {
    for (message, ending) in [("", ""), ("Bad rows:", ": Bad rows:")] {
        let (folder, mut script) = (Folder::new(), Script::new(MS));
        script.connect("app").fail("UPDATE t", message).write(&folder.path("a.hop"));
        assert!(folder.ok("report a.hop").contains(&format!("Error 50000 x 1{ending}\n")));
        let page = page(&folder, "report a.hop", "error");
        assert!(page.contains(&format!("Error 50000, 1 time{ending}</li>")), "{message}");
    }
}

#[test]
fn a_comparisons_page_says_what_the_terminal_says() {
    let folder = Folder::new();
    folder.import("drivers/pyodbc_executemany.pcap", "a.hop");
    folder.import("drivers/pyodbc_fast_executemany.pcap", "b.hop");
    let (page, text) = (
        page(&folder, "compare a.hop b.hop", "change"),
        words(&folder.ok("compare a.hop b.hop --top 50")),
    );
    assert!(text.starts_with(between(&page, "<h1>", "</h1>").next().unwrap()));
    let cells: Vec<&str> =
        between(&page, "<td", "</td>").map(|td| td.split_once('>').unwrap().1).collect();
    assert!(cells.len() > 100);
    cells.iter().for_each(|cell| assert!(text.contains(cell), "{cell}"));
}

#[test]
fn a_page_is_not_overwritten_unasked() {
    let folder = Folder::new();
    Script::new(MS).connect("app").repeat("UPDATE t", 3, MS).write(&folder.path("a.hop"));
    folder.write("page.html", "precious");
    folder.refuses("report a.hop --html page.html", 1, "--force");
    folder.refuses("report a.hop --html a.hop --force", 2, "also an input");
    assert_eq!(folder.read("page.html"), "precious");
    assert_eq!(folder.json("report a.hop --html page.html --force")["requests"], 3);
    assert!(folder.read("page.html").starts_with("<!DOCTYPE html>"));
}
