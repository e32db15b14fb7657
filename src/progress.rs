//! What a long run is doing, on stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Drawing takes processor time from the job that is being measured, so it is done seldom.
const REDRAW: Duration = Duration::from_millis(250);

/// A bar of bytes read, with the time left. It is drawn on a terminal only, until its last copy
/// is dropped.
pub fn through_files(doing: &'static str) -> ProgressBar {
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear).with_prefix(doing);
    match ProgressStyle::with_template("{prefix} {wide_bar} {percent}%, {eta} left") {
        Ok(style) => bar.with_style(style),
        Err(_) => bar,
    }
}

/// One line that is redrawn on a terminal, and a line for each stage elsewhere.
pub struct Progress(Option<ProgressBar>);

impl Progress {
    pub fn new() -> Self {
        let bar = io::stderr().is_terminal().then(ProgressBar::no_length);
        Self(bar.filter(|bar| !bar.is_hidden()))
    }
}

impl sqlhop_demo::Progress for Progress {
    fn stage(&self, name: &str) {
        match &self.0 {
            Some(bar) => {
                restyle(bar, "{spinner} {wide_msg}", name);
                bar.enable_steady_tick(REDRAW);
            }
            None => drop(writeln!(io::stderr(), "{name} ...")),
        }
    }

    fn counted(
        &self,
        name: &str,
        steps: u64,
        done: &(dyn Fn() -> u64 + Sync),
        job: &mut dyn FnMut(),
    ) {
        let Some(bar) = &self.0 else {
            self.stage(name);
            return job();
        };
        bar.disable_steady_tick();
        bar.set_length(steps);
        restyle(bar, "{spinner} {msg} [{wide_bar}] {percent:>3}%", name);
        std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                    bar.set_position(done().min(steps));
                }
            });
            job();
        });
    }

    fn say(&self, line: &str) {
        match &self.0 {
            Some(bar) => bar.println(line),
            None => drop(writeln!(io::stderr(), "{line}")),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn restyle(bar: &ProgressBar, template: &str, message: &str) {
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style.tick_chars("|/-\\ ").progress_chars("=> "));
    }
    bar.reset();
    bar.set_message(message.to_owned());
}
