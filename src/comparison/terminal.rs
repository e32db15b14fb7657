//! Lays a comparison out in 100 columns.

use super::view::{Listing, PATTERN_COLUMNS, View};
use crate::report::table::Page;
use crate::text::count;

const PATTERN_WIDTHS: [usize; 9] = [12, 10, 9, 9, 9, 10, 10, 10, 10];

pub fn render(view: &View) -> String {
    let mut page = Page::default();
    for sentence in [&view.headline, &view.cause].into_iter().chain(&view.servers) {
        page.paragraph("", sentence);
    }
    for warning in &view.warnings {
        page.paragraph("Warning: ", &format!("{warning}."));
    }
    let totals = view.totals.iter().map(|total| {
        let [before, after, change] = total.cells.clone();
        [format!("{}{}", if total.is_part { "  " } else { "" }, total.label), before, after, change]
    });
    page.table(["Totals", ">before", ">after", ">change"], totals);
    let causes = view.causes.iter().map(|(cause, added)| format!("{} {added}", cause.name()));
    page.gap();
    page.paragraph("Change by cause: ", &causes.collect::<Vec<_>>().join(", "));

    if !view.patterns.shown.is_empty() {
        page.gap();
        page.line(0, "Patterns, by what they add to the total time");
        page.line(4, &figures("", &PATTERN_COLUMNS.map(String::from)));
    }
    for pattern in &view.patterns.shown {
        let status = pattern.status.map_or(String::new(), |status| format!("({status}) "));
        page.line(0, &format!("{:<9} {status}{}", pattern.change, pattern.text));
        page.line(4, &figures("before", &pattern.figures[0]));
        page.line(4, &figures("after", &pattern.figures[1]));
    }
    more(&mut page, &view.patterns);

    for (title, listing) in [("Appeared", &view.appeared), ("Vanished", &view.vanished)] {
        let rows = listing.shown.iter().map(|p| [&p.text, &p.calls, &p.change].map(String::clone));
        page.table([title, ">calls", ">change"], rows);
        more(&mut page, listing);
    }
    page.finish()
}

fn figures(label: &str, cells: &[String; 9]) -> String {
    let cell = |(cell, width): (&String, usize)| format!(" {cell:>0$}", width - 1);
    format!("{label:<6}{}", cells.iter().zip(PATTERN_WIDTHS).map(cell).collect::<String>())
}

fn more(page: &mut Page, listing: &Listing) {
    if listing.left_out > 0 && !listing.shown.is_empty() {
        page.line(0, &format!("{} more in --json.", count(listing.left_out as u64)));
    }
}
