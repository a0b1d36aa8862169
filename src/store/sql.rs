//! What the statements share: column types that work on both databases, pages, and errors.

use std::fmt::Write;

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Any, AssertSqlSafe, Row, any::AnyArguments, any::AnyRow};

use crate::{
    error::{Code, Error, Result},
    model::{Owners, Time},
};

pub(super) type Query<'q> = sqlx::query::Query<'q, Any, AnyArguments>;

/// A request for one page of a list.
#[derive(Clone, Debug)]
pub struct Page {
    pub limit: usize,
    pub cursor: Option<String>,
}

impl Page {
    /// The numbers that [`Page::finish`] put into the cursor.
    pub fn position<const N: usize>(&self) -> Result<Option<[i64; N]>> {
        let Some(cursor) = &self.cursor else { return Ok(None) };
        let numbers: Option<Vec<i64>> = cursor.split('_').map(|number| number.parse().ok()).collect();
        let position = numbers.and_then(|numbers| numbers.try_into().ok());
        position.map(Some).ok_or_else(|| Error::invalid("`cursor` is not one that this list returned"))
    }

    /// One more than the page holds. The extra row tells whether another page follows.
    pub fn rows_to_read(&self) -> usize {
        self.limit + 1
    }

    /// Cuts `rows` to the page, and gives the cursor for the next one.
    pub fn finish<T, const N: usize>(
        &self,
        rows: &mut Vec<T>,
        position: impl Fn(&T) -> [i64; N],
    ) -> Option<String> {
        if rows.len() <= self.limit {
            return None;
        }
        rows.truncate(self.limit);
        rows.last().map(|last| Self::cursor(position(last)))
    }

    /// The cursor from which [`Page::position`] reads these numbers back.
    pub fn cursor<const N: usize>(position: [i64; N]) -> String {
        position.map(|number| number.to_string()).join("_")
    }
}

impl From<sqlx::Error> for Error {
    fn from(cause: sqlx::Error) -> Self {
        match &cause {
            sqlx::Error::Database(database) if database.kind() != sqlx::error::ErrorKind::Other => {
                Self::internal(format!("the database refused a write: {}", database.message()))
            }
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::ColumnNotFound(_) | sqlx::Error::RowNotFound => {
                Self::internal(format!("the database gave an unexpected answer: {cause}"))
            }
            _ => Self::new(Code::StoreUnavailable, format!("the database failed: {cause}")),
        }
    }
}

/// A count as a BIGINT parameter. It saturates.
pub(super) fn int(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data serializes")
}

/// The word that an enum's variant has in the API.
pub(super) fn to_word(variant: impl Serialize) -> String {
    to_json(&variant).trim_matches('"').to_owned()
}

pub(super) fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    // serde's message could quote conversation text.
    serde_json::from_str(json).map_err(|_| Error::internal("a JSON value in the database is unreadable"))
}

/// `($1, $2), ($3, $4)`, counting from `first`. sqlx's own builder writes `?`, which PostgreSQL rejects.
pub(super) fn placeholders(first: usize, rows: usize, columns: usize) -> String {
    let mut sql = String::new();
    for at in 0..rows * columns {
        let before = match at {
            0 => "(",
            _ if at % columns == 0 => "), (",
            _ => ", ",
        };
        write!(sql, "{before}${}", first + at).expect("a string takes any text");
    }
    sql + ")"
}

/// A query whose SQL is put together from fixed pieces and [`placeholders`]; values are always bound.
pub(super) fn dynamic_query<'q>(sql: String) -> Query<'q> {
    sqlx::query(AssertSqlSafe(sql))
}

/// A condition on the table `owners o`, and its `$1`.
pub(super) fn owners_condition(owners: &Owners) -> (&'static str, &str) {
    match owners {
        Owners::One(owner) => ("o.owner = $1", owner.key()),
        Owners::AllOf(tenant) => ("o.tenant = $1", tenant.as_str()),
    }
}

/// Typed getters for a row's columns.
pub(super) trait Columns {
    fn count(&self, column: &str) -> Result<usize>;
    fn time(&self, column: &str) -> Result<Option<Time>>;
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;
    /// Reads a text column as an id or an enum's variant. `T` may be an `Option`.
    fn word<T: DeserializeOwned>(&self, column: &str) -> Result<T>;
}

impl Columns for AnyRow {
    fn count(&self, column: &str) -> Result<usize> {
        Ok(usize::try_from(self.try_get::<i64, _>(column)?).unwrap_or(0))
    }

    fn time(&self, column: &str) -> Result<Option<Time>> {
        Ok(self.try_get::<Option<i64>, _>(column)?.map(Time::from_millis))
    }

    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        self.try_get::<Option<String>, _>(column)?.as_deref().map(from_json).transpose()
    }

    fn word<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        serde_json::from_value(self.try_get::<Option<String>, _>(column)?.into()).map_err(Error::internal)
    }
}
