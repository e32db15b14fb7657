//! What is summed over an application's steps: first as they are read, and then with their places.

use sqlhop_capture::record::Nanos;

use crate::executor::Wait;
use crate::pages::Node;
use crate::pauses::{Idle, work_before};
use crate::scatter::Gatherer;
use crate::table::{Column, Place, Step, StepKind, Store, Tables};

pub(crate) struct Sums {
    /// Those that the filters choose.
    pub requests: u64,
    pub idle: Idle,
    pub scatter: Gatherer,
}

/// Gathers them.
pub(crate) struct Summing<'a> {
    pub sums: Sums,
    tables: &'a Tables,
    /// By node, [`Step::pause`].
    pauses: Column<Nanos>,
}

impl<'a> Summing<'a> {
    /// For so many steps of `work`.
    pub fn new(work: u32, tables: &'a Tables, scratch: &Store) -> Self {
        let sums = Sums { requests: 0, idle: Idle::default(), scatter: Gatherer::new(work) };
        Self { sums, tables, pauses: Column::new(scratch) }
    }

    /// Takes every step in order of start.
    pub fn read(&mut self, step: &Step) {
        let statement = self.tables.statement(step);
        if step.selected && matches!(step.kind, StepKind::Request | StepKind::Listen) {
            self.sums.requests += u64::from(statement.kind.is_request());
        }
        if step.kind.is_work() {
            self.sums.scatter.read(self.pauses.len(), step, statement);
            self.pauses.push(step.pause);
        } else if step.selected {
            self.sums.idle.count(Some(statement), step.pause, 0);
        }
    }

    /// Then takes every node.
    pub fn place(&mut self, at: u32, node: &Node, place: &Place) {
        let (wait, pause) = (Wait::under(&place.waits, 0), self.pauses.get(at));
        self.sums.scatter.place(at, wait);
        if node.selected {
            let statement = &self.tables.statements[node.statement as usize];
            self.sums.idle.count(
                (!node.is_login()).then_some(statement),
                pause,
                work_before(wait, pause),
            );
        }
    }
}
