//! The system procedures with which drivers ask about types, parameters and tables.

use super::procedures::Arguments;
use super::rows::Inserter;
use super::{Flow, Reply, Session};
use crate::error::{Result, SqlError};
use crate::sql::{self, ast::Expr, ast::Rows, ast::Statement};
use crate::value::{COLLATION, Type, Value, put_type};

const DATATYPE_INFO: &str = "TYPE_NAME sysname, DATA_TYPE smallint, PRECISION int, \
    LITERAL_PREFIX varchar(32), LITERAL_SUFFIX varchar(32), CREATE_PARAMS varchar(32), \
    NULLABLE smallint, CASE_SENSITIVE smallint, SEARCHABLE smallint, UNSIGNED_ATTRIBUTE smallint, \
    MONEY smallint, AUTO_INCREMENT smallint, LOCAL_TYPE_NAME sysname, MINIMUM_SCALE smallint, \
    MAXIMUM_SCALE smallint, SQL_DATA_TYPE smallint, SQL_DATETIME_SUB smallint, \
    NUM_PREC_RADIX int, INTERVAL_PRECISION smallint, USERTYPE smallint";

/// The types whose sizes ODBC clients ask for: a name, ODBC's number for it, and its size.
const ODBC_TYPES: [(&str, i32, i32); 4] =
    [("varchar", 12, 8000), ("nvarchar", -9, 4000), ("varbinary", -3, 8000), ("datetime2", 93, 27)];

const UNDECLARED_PARAMETERS: &str = "parameter_ordinal int, name sysname, \
    suggested_system_type_id int, suggested_system_type_name sysname, \
    suggested_max_length smallint, suggested_precision tinyint, suggested_scale tinyint, \
    suggested_user_type_id int, suggested_user_type_database sysname, \
    suggested_user_type_schema sysname, suggested_user_type_name sysname, \
    suggested_assembly_qualified_type_name nvarchar(4000), suggested_xml_collection_id int, \
    suggested_xml_collection_database sysname, suggested_xml_collection_schema sysname, \
    suggested_xml_collection_name sysname, suggested_is_xml_document bit, \
    suggested_is_case_sensitive bit, suggested_is_fixed_length_clr_type bit, \
    suggested_is_input bit, suggested_is_output bit, formal_parameter_name sysname, \
    suggested_tds_type_id int, suggested_tds_length int";

const TABLE_COLLATIONS: &str =
    "colid int, name sysname, tds_collation binary(5), collation sysname";

fn int(n: impl Into<i128>) -> Value {
    Value::Int(n.into())
}

/// A row of nulls, but for the values at the given positions.
fn sparse<const N: usize>(width: usize, values: [(usize, Value); N]) -> Vec<Value> {
    let mut row = vec![Value::Null; width];
    values.into_iter().for_each(|(at, value)| row[at] = value);
    row
}

impl Session {
    pub(super) fn describe(
        &mut self,
        procedure: &str,
        arguments: Arguments,
        out: &mut Reply,
    ) -> Flow {
        let (columns, rows) = match procedure.to_ascii_lowercase().as_str() {
            "sp_datatype_info" | "sp_datatype_info_90" | "sp_datatype_info_100" => {
                let wanted = arguments.int(0).unwrap_or(0);
                let types = ODBC_TYPES.into_iter().filter(|ty| wanted == 0 || ty.1 == wanted);
                let rows = types.map(|(name, number, size)| {
                    let named = [(0, Value::text(name)), (1, int(number)), (2, int(size))];
                    sparse(20, named)
                });
                (DATATYPE_INFO, rows.collect())
            }
            "sp_describe_undeclared_parameters" => {
                (UNDECLARED_PARAMETERS, self.undeclared_parameters(&arguments.text(Some(0)))?)
            }
            "sp_tablecollations_100" => {
                let table = self.table(&sql::name(&arguments.text(Some(0)))?)?;
                let rows = table.columns.iter().zip(1..).map(|(column, number)| {
                    let mut row = sparse(4, [(0, int(number)), (1, Value::text(&*column.name))]);
                    if column.ty.is_text() {
                        row[2] = Value::Bytes(COLLATION.into());
                        row[3] = Value::text(crate::COLLATION_NAME);
                    }
                    row
                });
                (TABLE_COLLATIONS, rows.collect())
            }
            _ => {
                let message =
                    format!("Could not find stored procedure '{procedure}' on the stand-in.");
                return Err(SqlError::new(2812, message).into());
            }
        };
        self.send_rows(&sql::columns(columns)?, &rows, out)
    }

    /// Only for an `INSERT` of plain parameters, whose types are those of their columns.
    fn undeclared_parameters(&self, text: &str) -> Result<Vec<Vec<Value>>> {
        let statements = sql::batch(text)?;
        let [Statement::Insert { table, columns, rows: Rows::Values(rows), .. }] = &*statements
        else {
            return Err(SqlError::lacks(
                "describing the parameters of anything but INSERT ... VALUES",
            ));
        };
        let inserter = Inserter::new(self.table(table)?, columns.as_deref())?;
        let cells = rows.iter().flat_map(|row| row.iter().zip(inserter.columns()));
        let parameters = cells.filter_map(|(expr, column)| match expr {
            Expr::Variable(name) => Some((name.to_uppercase(), column.ty)),
            _ => None,
        });
        Ok(parameters.zip(1..).map(|((name, ty), ordinal)| parameter(ordinal, &name, ty)).collect())
    }
}

fn parameter(ordinal: i32, name: &str, ty: Type) -> Vec<Value> {
    let mut info = Vec::new();
    put_type(&mut info, ty);
    let digits = ty.exact().unwrap_or((0, 0));
    let time = |size: i32, digits: u8, scale: u8| {
        let size = size + i32::from(scale > 2) + i32::from(scale > 4);
        (size, (digits + scale + u8::from(scale > 0), scale))
    };
    let (size, (precision, scale)) = match ty {
        Type::Text { wide, len, .. } => {
            (len.map_or(-1, |n| i32::from(n) << u8::from(wide)), digits)
        }
        Type::Binary { len, .. } => (len.map_or(-1, i32::from), digits),
        Type::Float(4) => (4, (24, 0)),
        Type::Float(_) => (8, (53, 0)),
        Type::DateTime(4) => (4, (16, 0)),
        Type::DateTime(_) => (8, (23, 3)),
        Type::Date => time(3, 10, 0),
        Type::Time(scale) => time(3, 8, scale),
        Type::DateTime2(scale) => time(6, 19, scale),
        Type::DateTimeOffset(scale) => time(8, 26, scale),
        Type::Variant => (8016, digits),
        _ => (info[1].into(), digits),
    };
    let mut row =
        vec![int(ordinal), Value::text(name), int(ty.system_id()), Value::text(ty.to_string())];
    row.extend([int(size), int(precision), int(scale)]);
    row.resize(16, Value::Null);
    row.extend([0, 0, 0, 1, 0].map(int));
    row.extend([Value::Null, int(info[0]), int(if size < 0 { 0xFFFF } else { size })]);
    row
}
