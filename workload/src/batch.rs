//! Batching, as marks on an application's steps.

use sqlhop_capture::record::{CallKind, RequestKind};
use sqlhop_sql as sql;

use crate::executor::Lead;
use crate::options::Changed;
use crate::table::{Cut, Fate, Rewrite, Step, StepKind, Tables};

/// Steps are rewritten about this many at a time, to bound the memory. No batch reaches further.
const STRETCH: usize = 1 << 16;

/// The steps of `blocks` with the runs of their loops batched, and their commits grouped.
pub(crate) fn rewritten(
    mut blocks: impl Iterator<Item = Vec<Step>>,
    tables: &Tables,
    changes: Changed,
) -> impl Iterator<Item = Vec<Step>> {
    let mut plain = Plain::default();
    std::iter::from_fn(move || {
        let mut stretch = blocks.next()?;
        if changes.groups() {
            while stretch.len() < STRETCH
                && let Some(more) = blocks.next()
            {
                stretch.extend(more);
            }
            rewrite(&mut stretch, changes, tables, &mut plain);
        }
        Some(stretch)
    })
}

fn rewrite(steps: &mut [Step], changes: Changed, tables: &Tables, plain: &mut Plain) {
    let mut order: Vec<&mut Step> = steps.iter_mut().collect();
    order.sort_by_key(|step| (step.connection, step.stream));
    for stream in order.chunk_by_mut(|a, b| (a.connection, a.stream) == (b.connection, b.stream)) {
        skip_needless_resets(stream, tables, plain);
    }
    for run in order.chunk_by_mut(|a, b| continues(a, b)) {
        if run[0].place.looped.is_none() || !run[0].selected {
            continue;
        }
        if let [only] = run {
            only.rewrite.cut =
                (changes.batch > 1 && only.place.moved).then_some(Cut::OtherConnection);
            continue;
        }
        if changes.commit_every > 1 {
            for part in run.chunk_by_mut(|a, b| obstacle(a, b, tables).is_none()) {
                drop_commits(part, changes.commit_every as usize, tables);
                wrap_autocommits(part, changes.commit_every as usize, tables);
            }
        }
        if changes.batch > 1 {
            hold(run, changes.batch, tables, plain);
        }
    }
    for stream in order.chunk_by_mut(|a, b| (a.connection, a.stream) == (b.connection, b.stream)) {
        reset_at_checkouts(stream, tables);
    }
}

/// Marks the resets that have nothing to undo. Most .NET code takes a connection from its pool for
/// each statement, so without this none of it could be batched.
fn skip_needless_resets(stream: &mut [&mut Step], tables: &Tables, plain: &mut Plain) {
    let mut is_as_new = false;
    let mut in_transaction = false;
    for step in stream {
        if step.request.resets {
            let rolls_back = in_transaction && !step.request.keeps_transaction;
            step.rewrite.skips_reset = is_as_new && !rolls_back;
        }
        is_as_new |= step.request.resets || step.kind == StepKind::Login;
        is_as_new &= step.kind != StepKind::Request || plain.leaves_nothing(step, tables);
        in_transaction = step.request.in_transaction[1];
    }
}

/// A batch, or a group of commits, is one checkout: its first request keeps its reset.
fn reset_at_checkouts(stream: &mut [&mut Step], tables: &Tables) {
    let mut in_batch = false;
    let mut in_group = false;
    for step in stream {
        step.rewrite.skips_reset &= in_batch || in_group;
        let Rewrite { fate, begin_before, commit_after, .. } = step.rewrite;
        if kind(step, tables) == CallKind::Commit {
            in_group = fate == Fate::Dropped;
        } else {
            in_group = (in_group || begin_before) && !commit_after;
        }
        if fate != Fate::Dropped {
            in_batch = fate == Fate::Held;
        }
    }
}

fn continues(a: &Step, b: &Step) -> bool {
    (a.connection, a.stream, a.selected) == (b.connection, b.stream, b.selected)
        && a.place.thread == b.place.thread
        && !b.place.moved
        && b.wait().lead == Lead::Work
        && a.place.looped.zip(b.place.looped).is_some_and(|(a, b)| a.id == b.id && !b.first)
}

fn kind(step: &Step, tables: &Tables) -> CallKind {
    tables.statement(step).call.kind
}

/// What neither a batch nor a transaction may reach across.
fn obstacle(a: &Step, b: &Step, tables: &Tables) -> Option<Cut> {
    let either = |test: &dyn Fn(&Step) -> bool| test(a) || test(b);
    if either(&|step| step.kind != StepKind::Request) {
        Some(Cut::NotPlain)
    } else if b.request.resets && !b.rewrite.skips_reset {
        Some(Cut::Reset)
    } else if either(&|step| step.request.cancelled) {
        Some(Cut::Cancel)
    } else if either(&|step| step.request.failed) {
        Some(Cut::Error)
    } else if either(&|step| kind(step, tables) == CallKind::Rollback) {
        Some(Cut::Transaction)
    } else {
        None
    }
}

/// Keeps every `every`th explicit commit, and the last.
fn drop_commits(part: &mut [&mut Step], every: usize, tables: &Tables) {
    let commits: Vec<usize> =
        (0..part.len()).filter(|&i| kind(part[i], tables) == CallKind::Commit).collect();
    for (n, pair) in commits.windows(2).enumerate() {
        let (at, next) = (pair[0], pair[0] + 1);
        let stays_open = |step: &Step| step.request.in_transaction[1];
        // Work that ran outside any transaction is not pulled into one.
        if (n + 1) % every == 0 || !part[next..pair[1]].iter().all(|step| stays_open(step)) {
            continue;
        }
        let begins =
            part[next..pair[1]].iter().filter(|step| kind(step, tables) == CallKind::Begin).count();
        if begins != usize::from(kind(part[next], tables) == CallKind::Begin) {
            continue;
        }
        part[at].rewrite.fate = Fate::Dropped;
        if begins == 1 {
            part[next].rewrite.fate = Fate::Dropped;
        }
    }
}

/// Puts a transaction around every `every` writes that each committed by themselves.
fn wrap_autocommits(part: &mut [&mut Step], every: usize, tables: &Tables) {
    let outside = |step: &Step| step.request.in_transaction == [false; 2];
    let plain = |step: &Step| !matches!(kind(step, tables), CallKind::Begin | CallKind::Commit);
    if !part.iter().all(|step| plain(step) && outside(step)) {
        return;
    }
    let writes = |&i: &usize| part[i].cost.commits > 0.0;
    let writes: Vec<usize> = (0..part.len()).filter(writes).collect();
    for group in writes.chunks(every) {
        if let [first, .., last] = *group {
            part[first].rewrite.begin_before = true;
            part[last].rewrite.commit_after = true;
        }
    }
}

fn hold(run: &mut [&mut Step], size: u32, tables: &Tables, plain: &mut Plain) {
    let mut kept = run.iter_mut().filter(|step| step.rewrite.fate != Fate::Dropped).peekable();
    // What each request of the batch was issued.
    let mut issued = Vec::new();
    while let (Some(step), Some(next)) = (kept.next(), kept.peek()) {
        issued.push(step.request.issued);
        let full =
            issued.len() >= size as usize || step.rewrite.commit_after || next.rewrite.begin_before;
        let cut =
            obstacle(step, next, tables).or_else(|| mismatch([step, next], &issued, tables, plain));
        if full || cut.is_some() {
            step.rewrite.cut = cut.filter(|_| !full);
            issued.clear();
        } else {
            step.rewrite.fate = Fate::Held;
        }
    }
}

/// Why `b` cannot share a request with `a`, whose batch has issued `issued`.
fn mismatch(
    [a, b]: [&Step; 2],
    issued: &[[i32; 2]],
    tables: &Tables,
    plain: &mut Plain,
) -> Option<Cut> {
    let controls = |step| matches!(kind(step, tables), CallKind::Begin | CallKind::Commit);
    let mut needed = b.request.needs.into_iter().enumerate().filter(|&(_, handle)| handle != 0);
    if controls(a) || controls(b) {
        Some(Cut::Transaction)
    } else if !plain.is(a, tables) || !plain.is(b, tables) {
        Some(Cut::NotPlain)
    } else if tables.statement(a).kind != tables.statement(b).kind {
        Some(Cut::OtherKind)
    } else {
        needed
            .any(|(sort, handle)| issued.iter().any(|it| it[sort] == handle))
            .then_some(Cut::Handle)
    }
}

/// Knows which statements can be joined to others.
#[derive(Default)]
struct Plain {
    joinable: foldhash::HashMap<u32, bool>,
    stateless: foldhash::HashMap<u32, bool>,
}

impl Plain {
    /// Whether the session is afterwards as it was before. The options and temporary tables of a
    /// call end with the call.
    fn leaves_nothing(&mut self, step: &Step, tables: &Tables) -> bool {
        const LASTING: [&str; 5] =
            ["session_context", "context_info", "applock", "approle", "symmetric key"];
        let call = &tables.statement(step).call;
        let is_stateless = || {
            let text = call.pattern.to_lowercase();
            call.kind != CallKind::CursorOpen && !LASTING.iter().any(|word| text.contains(word))
        };
        let controls = matches!(call.kind, CallKind::Begin | CallKind::Commit);
        *self.stateless.entry(step.statement).or_insert_with(is_stateless)
            && (controls || self.is(step, tables))
    }

    fn is(&mut self, step: &Step, tables: &Tables) -> bool {
        let statement = tables.statement(step);
        let is_plain = || sql::analyze(&statement.call.pattern).plain_dml;
        match statement.kind {
            RequestKind::Rpc => true,
            RequestKind::Batch => *self.joinable.entry(step.statement).or_insert_with(is_plain),
            _ => false,
        }
    }
}
