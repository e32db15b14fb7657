//! Tables, procedures and table types, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::sql::ast::{ObjectKind, Procedure, Shape};
use crate::store::Table;

#[derive(Clone)]
pub enum Object {
    Table(Arc<Table>),
    Procedure(Arc<Procedure>),
    Type(Arc<Shape>),
}

impl Object {
    pub fn kind(&self) -> ObjectKind {
        match self {
            Self::Table(_) => ObjectKind::Table,
            Self::Procedure(_) => ObjectKind::Procedure,
            Self::Type(_) => ObjectKind::Type,
        }
    }
}

/// A database and a name in it, in lower case. There is one schema, whatever it is called.
pub type Key = (String, String);

/// Every database name is that of a database, empty at first.
#[derive(Default)]
pub struct Catalog(pub BTreeMap<Key, Object>);

impl Catalog {
    pub fn tables(&self) -> impl Iterator<Item = (&Key, &Arc<Table>)> {
        self.0.iter().filter_map(|(key, object)| match object {
            Object::Table(table) => Some((key, table)),
            _ => None,
        })
    }

    pub fn tables_in(&self, database: &str) -> Vec<Arc<Table>> {
        let database = database.to_lowercase();
        self.tables().filter(|(key, _)| key.0 == database).map(|(_, table)| table.clone()).collect()
    }
}

pub fn is_private(key: &Key) -> bool {
    key.1.starts_with('#') && !key.1.starts_with("##")
}
