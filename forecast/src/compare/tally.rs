//! What one application did in one capture, counted by kind of page.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Text;
use sqlhop_workload::table::StepKind;
use sqlhop_workload::{Changed, Workload};

/// A statement in a kind of page: the kind's index, if it has one, and the statement's symbol.
pub(crate) type Cell = (Option<usize>, u64);

/// Of the steps that the filters choose.
#[derive(Default)]
pub(crate) struct Tally {
    pub requests: HashMap<Cell, u64>,
    /// The same by symbol alone.
    pub of_any_kind: HashMap<u64, u64>,
    /// By loop, the requests that it has in each cell.
    pub loops: HashMap<u32, HashMap<Cell, u64>>,
    pub rows: u64,
    pub rows_affected: u64,
    /// By kind: hashes of its statements, and of their verbs and tables.
    pub marks: Vec<HashSet<u64>>,
}

impl Tally {
    pub fn of(workload: &Workload, index: usize) -> Self {
        let tables = &workload.capture.tables;
        let application = &workload.applications[index];
        let mut tally = Self::default();
        workload.each_step(index, Changed::default(), |step| {
            let statement = tables.statement(step);
            if !step.selected || step.kind != StepKind::Request || !statement.is_own() {
                return;
            }
            let kind = step.page.kind.map(usize::from);
            let cell = (kind, statement.symbol());
            *tally.requests.entry(cell).or_default() += 1;
            *tally.of_any_kind.entry(cell.1).or_default() += 1;
            if let Some(place) = step.place.looped {
                *tally.loops.entry(place.id).or_default().entry(cell).or_default() += 1;
            }
            tally.rows = tally.rows.saturating_add(step.request.rows);
            tally.rows_affected = tally.rows_affected.saturating_add(step.request.rows_affected);
        });
        for kind in &application.kinds {
            let mut marks = HashSet::default();
            for statement in kind.statements.iter().map(|&at| &tables.statements[at as usize]) {
                let (verb, table) = sqlhop_sql::work(&statement.call.pattern);
                marks.insert(statement.symbol());
                marks.insert(Text::from(format!("{verb} {table}")).id());
            }
            tally.marks.push(marks);
        }
        tally
    }
}
