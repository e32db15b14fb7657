//! Rows that need no table.

/// The bytes in a row of [`wide_rows_sql`].
pub const WIDE_ROW: u64 = 8000;
/// A relation of ten rows that needs no table and no permission.
pub(crate) const DIGITS: &str = "WITH d(n) AS (SELECT 0 UNION ALL SELECT 1 UNION ALL SELECT 2 \
    UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL SELECT 5 UNION ALL SELECT 6 \
    UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)";

/// A query for at most 100,000 rows of [`WIDE_ROW`] bytes.
pub fn wide_rows_sql(rows: u64) -> String {
    format!(
        "{DIGITS} SELECT TOP ({rows}) CAST(REPLICATE('x', {WIDE_ROW}) AS varchar({WIDE_ROW})) AS pad \
         FROM d a CROSS JOIN d b CROSS JOIN d c CROSS JOIN d e CROSS JOIN d f"
    )
}
