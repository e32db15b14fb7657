//! A day in a small shop: several patterns, one of which depends on an index.

use super::Argument::{Int, Text};
use super::inserts::ROWS_A_PARENT;
use super::{Error, Table, Target, reads};

const LINES: u32 = 50_000;
/// The requests of one [`Shop::day`].
pub const REQUESTS: u32 = VISITS * 6;
const VISITS: u32 = 100;

/// Its tables, which are removed when it is dropped.
pub struct Shop {
    products: Table,
    lines: Table,
}

impl Shop {
    /// Creates and fills the tables.
    pub fn open(target: &Target) -> Result<Self, Error> {
        let products = reads::filled(target, "products", 3 * VISITS)?;
        Ok(Self { products, lines: reads::filled(target, "lines", LINES)? })
    }

    /// The same requests on every call.
    pub fn day(&self, target: &Target) -> Result<(), Error> {
        let Self { products, lines } = self;
        let mut session = target.connect()?;
        for visit in 0..VISITS {
            for product in 3 * visit..3 * visit + 3 {
                reads::lookup(&mut session, products, product)?;
            }
            let id = visit as i32;
            session.call(&format!("SELECT COUNT(*) FROM {products} WHERE id < @P1"), &[Int(id)])?;
            let order = session.call(&format!("{} = @P1", self.indexed_query()), &[Int(id)])?;
            Error::unless_rows(order.rows, ROWS_A_PARENT.into())?;
            session.call(
                &format!("UPDATE {lines} SET name = @P1 WHERE id = @P2"),
                &[Text("sent"), Int(id)],
            )?;
        }
        Ok(())
    }

    /// The start of the one statement that [`Self::lose_index`] slows.
    pub fn indexed_query(&self) -> String {
        format!("SELECT id, name FROM {} WHERE parent", self.lines)
    }

    /// What a careless patch might do.
    pub fn lose_index(&self) -> Result<(), Error> {
        self.lines.session()?.batch(&format!("DROP INDEX {0}_parent ON {0}", self.lines)).map(drop)
    }
}
