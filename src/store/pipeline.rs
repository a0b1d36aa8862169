//! Pipelining: sending several SQL statements in one round trip.
//!
//! sqlx runs SQLite on a thread of its own, and the way there and back costs more than a small statement.

use std::{borrow::Cow, fmt::Write};

use sqlx::{AnyConnection, any::AnyRow};

use super::sql::dynamic_query;
use crate::error::Result;

/// A bound parameter. It has its type even when it is null, as PostgreSQL needs.
pub(super) enum Value {
    Number(Option<i64>),
    Text(Option<String>),
}

macro_rules! value_from {
    ($($kind:ty => |$value:ident| $made:expr,)*) => {
        $(impl From<$kind> for Value {
            fn from($value: $kind) -> Self {
                $made
            }
        })*
    };
}

value_from! {
    i64 => |number| Self::Number(Some(number)),
    Option<i64> => |number| Self::Number(number),
    String => |text| Self::Text(Some(text)),
    Option<String> => |text| Self::Text(text),
    &str => |text| Self::Text(Some(text.to_owned())),
    Option<&str> => |text| Self::Text(text.map(String::from)),
}

/// A statement with its parameters. Its SQL is our own, and has `$` only in placeholders.
pub(super) struct Statement {
    sql: Cow<'static, str>,
    values: Vec<Value>,
}

impl Statement {
    pub fn new(sql: impl Into<Cow<'static, str>>) -> Self {
        Self { sql: sql.into(), values: Vec::new() }
    }

    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Joins two statements into one, with the placeholders of `next` numbered on.
    fn followed_by(mut self, next: Self) -> Self {
        let sql = self.sql.to_mut();
        let mut pieces = next.sql.split('$');
        sql.extend(["; ", pieces.next().unwrap_or_default()]);
        for piece in pieces {
            let (number, rest) = piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count());
            let number: usize = number.parse().expect("a placeholder has a number");
            write!(sql, "${}{rest}", self.values.len() + number).expect("a string takes any text");
        }
        self.values.extend(next.values);
        self
    }
}

/// A connection with the statements that wait to be sent on it.
pub(super) struct Pipeline<'c> {
    connection: &'c mut AnyConnection,
    waiting: &'c mut Vec<Statement>,
}

impl<'c> Pipeline<'c> {
    pub fn new(connection: &'c mut AnyConnection, waiting: &'c mut Vec<Statement>) -> Self {
        Self { connection, waiting }
    }

    pub fn reborrow(&mut self) -> Pipeline<'_> {
        Pipeline::new(self.connection, self.waiting)
    }

    /// Queues a statement. It runs at the next [`Self::flush`] or when the write ends, and fails there.
    pub fn add(&mut self, statement: Statement) {
        self.waiting.push(statement);
    }

    /// Runs what was added, in order and up to the first failure, and gives all its rows.
    pub async fn flush(&mut self) -> Result<Vec<AnyRow>> {
        let mut statements = std::mem::take(self.waiting);
        let mut rows = Vec::new();
        // PostgreSQL takes only one statement with parameters at a time.
        if self.connection.backend_name() == "SQLite" {
            statements = statements.into_iter().reduce(Statement::followed_by).into_iter().collect();
        }
        for Statement { sql, values } in statements {
            let query =
                values.into_iter().fold(dynamic_query(sql.into_owned()), |query, value| match value {
                    Value::Number(number) => query.bind(number),
                    Value::Text(text) => query.bind(text),
                });
            rows.extend(query.fetch_all(&mut *self.connection).await?);
        }
        Ok(rows)
    }

    /// Flushes, and gives the connection for a statement that must run at once.
    pub async fn connection(&mut self) -> Result<&mut AnyConnection> {
        self.flush().await?;
        Ok(self.connection)
    }
}
