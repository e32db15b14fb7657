//! Notes and warnings on stderr, above a status line if that is a terminal.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};

use crate::text;

#[derive(Clone)]
pub struct Screen(ProgressBar);

impl Screen {
    pub fn new(with_status: bool) -> Self {
        let bar = if with_status { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{wide_msg}");
        Self(bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner())))
    }

    pub fn note(&self, line: &str) {
        let write = || drop(writeln!(io::stderr(), "{}", text::clean(line)));
        // Suspending would draw a line that has nothing in it yet, in the way of stdout. It also
        // holds the bar's lock, which a full pipe would then keep from the status.
        if self.0.is_hidden() || self.0.message().is_empty() {
            write()
        } else {
            self.0.suspend(write)
        }
    }

    pub fn warn(&self, warning: &str) {
        self.note(&format!("warning: {warning}"));
    }

    pub fn status(&self, line: String) {
        self.0.set_message(line);
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
