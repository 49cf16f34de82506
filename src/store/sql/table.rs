//! Where a name's values are, and how its keys are encoded there.

use std::borrow::Cow;

use crate::store::contract::{KeyType, Limits, MAX_KEY_BYTES, Refusal};
use crate::store::{Column, Error, ErrorKind, Key};

/// A name that is ready for use.
#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub key_type: KeyType,
    pub column: Option<UserColumn>,
}

/// A column of the user's that has been checked. Its names are the catalogue's, not quoted.
#[derive(Clone, Debug)]
pub struct UserColumn {
    /// Empty for a MySQL connection's own database.
    pub schema: String,
    pub table: String,
    pub key: String,
    pub value: String,
    pub key_column: KeyColumn,
    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    pub index: KeyIndex,
    pub limits: Limits,
}

impl UserColumn {
    /// The table's schema, if it is named, and the table.
    pub fn path(&self) -> impl Iterator<Item = &str> {
        Some(&*self.schema).filter(|schema| !schema.is_empty()).into_iter().chain([&*self.table])
    }
}

/// The key column's unique index, for a database whose statements must name it.
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "mysql"), allow(dead_code))]
pub struct KeyIndex {
    pub name: String,
    /// The character set and collation of a text column.
    pub collation: Option<(String, String)>,
}

/// The type of a user's key column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub enum KeyColumn {
    Text,
    /// `char(n)`.
    Padded,
    Integer,
    Bytes,
    Uuid,
}

impl KeyColumn {
    pub fn takes(self, key_type: KeyType) -> bool {
        match self {
            Self::Text | Self::Padded => key_type == KeyType::Text,
            Self::Integer => key_type == KeyType::Integer,
            Self::Bytes => key_type == KeyType::Bytes,
            Self::Uuid => key_type != KeyType::Integer,
        }
    }
}

impl Table {
    /// The key as statements and hotcount's own tables hold it, if it can have a row at all.
    pub fn encode<'a>(&self, key: &'a Key) -> Result<Cow<'a, str>, Refusal> {
        let uuid = self.column.as_ref().is_some_and(|column| column.key_column == KeyColumn::Uuid);
        match (key, self.key_type) {
            (Key::Text(text), _) if text.len() > MAX_KEY_BYTES || text.contains('\0') => {
                Err(Refusal::Unstorable)
            }
            (Key::Bytes(bytes), _) if bytes.len() > MAX_KEY_BYTES => Err(Refusal::Unstorable),
            (Key::Text(text), _) if uuid && !is_uuid(text) => Err(Refusal::MissingRow),
            (Key::Bytes(bytes), _) if uuid && bytes.len() != 16 => Err(Refusal::MissingRow),
            (Key::Text(text), KeyType::Text) => Ok(text.into()),
            (Key::Integer(_), KeyType::Integer) | (Key::Bytes(_), KeyType::Bytes) => {
                Ok(key.to_string().into())
            }
            _ => Err(Refusal::Unstorable),
        }
    }
}

/// Whether the text is a UUID in lower case with hyphens. No other form is taken, because two keys
/// for one row would each have their own buffer and request ids.
fn is_uuid(text: &str) -> bool {
    let fits = |(at, byte)| match at {
        8 | 13 | 18 | 23 => byte == b'-',
        _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
    };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

/// An identifier in standard quotes.
pub fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

/// Why a column of the user's cannot be counted into.
#[derive(Debug)]
pub enum ColumnFault<'a> {
    BadName,
    NoTable,
    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    Engine(&'a str),
    NoColumn(&'a str),
    SameColumn,
    Generated,
    ValueType(&'a str),
    KeyType(&'a str, KeyType),
    NotUnique,
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Forbidden,
}

impl ColumnFault<'_> {
    pub fn error(self, column: &Column) -> Error {
        let cause = match self {
            Self::BadName => "a name holds a NUL".into(),
            Self::NoTable => format!("there is no table {:?}", column.table),
            Self::Engine(found) => format!("the table's engine is {found:?}, not InnoDB"),
            Self::NoColumn(name) => format!("the table has no column {name:?}"),
            Self::SameColumn => "the key and the value are the same column".into(),
            Self::Generated => "the value column is generated".into(),
            Self::ValueType(found) => format!("the value column is {found:?}, not an integer"),
            Self::KeyType(found, wanted) => {
                format!("the key column is {found:?}, which cannot take {} keys", wanted.as_str())
            }
            Self::NotUnique => {
                "the key column needs a primary key or a full unique index of its own".into()
            }
            Self::Forbidden => "this user lacks the SELECT or UPDATE privilege".into(),
        };
        Error::new(ErrorKind::Invalid, format_args!("cannot count into {column}: {cause}"))
    }
}
