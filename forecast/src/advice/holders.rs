//! The statements with which an application takes a row's lock, and holds it over later ones.

use foldhash::HashMap;
use sqlhop_capture::record::Text;
use sqlhop_sql as sql;
use sqlhop_workload::patterns::shortened;
use sqlhop_workload::{Changed, Reading, Workload};

/// Statements that are told apart.
const MAX_HOLDERS: usize = 1024;

/// One application's, by the lock's name and the pattern.
pub struct Holders(HashMap<(Text, u64), Holder>);

pub(super) struct Holder {
    /// Its verb and table.
    pub name: String,
    pub tag: Text,
    /// It is no locking read, whose result what follows would need.
    is_write: bool,
    count: u64,
}

impl Holders {
    /// From all of its steps, since others wait for those that a filter leaves out too.
    pub fn of(workload: &Workload, application: usize, changes: Changed) -> Self {
        let mut holders = HashMap::default();
        workload.each_step(application, changes, |step| {
            let Some(locking) = &step.locking else { return };
            let call = &workload.capture.tables.statement(step).call;
            let kept = locking.claims.iter().filter(|it| !it.reads && it.applies(Reading::Likely));
            for claim in kept.filter(|it| !it.application_lock && it.last_statement > step.number) {
                let key = (workload.capture.server.names[claim.name].clone(), call.pattern.id());
                if holders.len() < MAX_HOLDERS || holders.contains_key(&key) {
                    holders
                        .entry(key)
                        .or_insert_with(|| Holder::new(&call.pattern, &call.tag))
                        .count += 1;
                }
            }
        });
        Self(holders)
    }

    /// The commonest that takes `lock`, if all that do could take it last instead.
    pub(super) fn early_write(&self, lock: &Text) -> Option<&Holder> {
        let holders = || self.0.iter().filter(|(key, _)| key.0 == *lock);
        let (_, commonest) = holders().max_by_key(|(key, holder)| (holder.count, key.1))?;
        holders().all(|(_, holder)| holder.is_write).then_some(commonest)
    }
}

impl Holder {
    fn new(pattern: &str, tag: &Text) -> Self {
        let (verb, table) = sql::work(pattern);
        Self {
            name: format!("{verb} {}", shortened(&table.into())),
            tag: tag.clone(),
            is_write: ["INSERT", "UPDATE", "MERGE", "DELETE", "EXEC"].contains(&verb),
            count: 0,
        }
    }
}
