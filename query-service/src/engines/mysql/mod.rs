//! MySQL and MariaDB.

mod dialect;
mod driver;
mod schema;
mod values;

pub(super) use self::dialect::MySql;
pub(super) use self::driver::MySqlDriver;
