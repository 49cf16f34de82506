//! How users name a stored counter: its key, and the column that holds it.

use std::fmt;

/// A key of any of the three types, as a [`Rejected`](crate::Rejected) add shows it.
///
/// ```
/// assert_eq!(hotcount::store::Key::Bytes(vec![1, 255]).to_string(), "01ff");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Key {
    /// A `String` key.
    Text(String),
    /// An `i64` key.
    Integer(i64),
    /// A `Vec<u8>` key, which displays as hexadecimal.
    Bytes(Vec<u8>),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
        }
    }
}

/// An integer column of your own table, to count into instead of hotcount's.
///
/// Rows are never inserted or deleted, edits by others are kept, and NULL counts as 0. Names are
/// quoted, so give them as the database stores them, and a schema through
/// [`in_schema`](Self::in_schema), not as `blog.posts`.
///
/// ```
/// let views = hotcount::store::Column::new("posts", "views").by("slug").in_schema("blog");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Column {
    pub(crate) schema: Option<String>,
    pub(crate) table: String,
    pub(crate) key: String,
    pub(crate) value: String,
}

impl Column {
    /// The column `column` of `table`, whose rows are found by `id`.
    pub fn new(table: &str, column: &str) -> Self {
        Self { schema: None, table: table.into(), key: "id".into(), value: column.into() }
    }

    /// Finds rows by this column instead of `id`. It must be unique.
    pub fn by(mut self, key_column: &str) -> Self {
        self.key = key_column.into();
        self
    }

    /// Looks for the table in this schema instead of the connection's default.
    pub fn in_schema(mut self, schema: &str) -> Self {
        self.schema = Some(schema.into());
        self
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{schema:?}.")?;
        }
        write!(f, "{:?}.{:?} by {:?}", self.table, self.value, self.key)
    }
}
