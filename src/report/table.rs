//! Text that fits a terminal: tables and paragraphs. All that passes through is cleaned.

use unicode_width::UnicodeWidthStr;

use crate::text;

pub const WIDTH: usize = 100;
const GAP: usize = 2;

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn finish(self) -> String {
        self.0
    }

    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// One line, cut if it is too long.
    pub fn line(&mut self, indent: usize, line: &str) {
        self.0 += &format!("{:indent$}{}\n", "", text::fit(line, WIDTH - indent).trim_end());
    }

    /// Wrapped, with `lead` before its first line and the rest lined up.
    pub fn paragraph(&mut self, lead: &str, paragraph: &str) {
        let (mut line, room) = (lead.to_owned(), WIDTH - lead.len());
        for word in text::clean(paragraph).split_whitespace().map(|word| text::fit(word, room)) {
            if line.width() + word.width() > WIDTH {
                self.0 += &format!("{}\n", line.trim_end());
                line = " ".repeat(lead.len());
            }
            line += &format!("{word} ");
        }
        self.0 += &format!("{}\n", line.trim_end());
    }

    /// A heading that starts with `>` sets its column to the right. The widest column gives way
    /// where the table would not fit.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut lines = vec![headings.map(|heading| heading.trim_start_matches('>').to_owned())];
        lines.extend(rows.into_iter().map(|row| row.map(|cell| text::fit(&cell, WIDTH))));
        if lines.len() == 1 {
            return;
        }
        let mut widths: [usize; N] =
            std::array::from_fn(|i| lines.iter().map(|line| line[i].width()).max().unwrap_or(0));
        while widths.iter().sum::<usize>() + GAP * (N - 1) > WIDTH {
            widths.iter_mut().max().into_iter().for_each(|widest| *widest -= 1);
        }
        self.gap();
        for line in lines {
            let cell = |i: usize| {
                let cell = text::fit(&line[i], widths[i]);
                let padding = " ".repeat(widths[i].saturating_sub(cell.width()));
                if headings[i].starts_with('>') { padding + &cell } else { cell + &padding }
            };
            let cells: Vec<String> = (0..N).map(cell).collect();
            self.0 += &format!("{}\n", cells.join(&" ".repeat(GAP)).trim_end());
        }
    }
}
