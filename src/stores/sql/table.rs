//! Where a name's values are, and how its keys are written there.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde_json::value::RawValue;

use crate::stores::contract::{KeyType, Limits, PartType, Refusal, undecodable};
use crate::stores::logic::encoding::encode_key;
use crate::stores::{Error, Key};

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
    /// One for each part of the key, in its order.
    pub keys: Vec<KeyPart>,
    pub value: String,
    pub index_name: String,
    /// The positions in `keys`, in the order of the unique index.
    pub index_order: Vec<usize>,
    /// The limits for a key that has no row, so `writable` tells whether one may be inserted.
    pub limits: Limits,
    /// The columns that an update must set to themselves, to keep the database from changing them.
    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    pub kept: Vec<String>,
}

impl UserColumn {
    /// The table's schema, if it is named, and the table.
    pub fn path(&self) -> impl Iterator<Item = &str> {
        Some(&*self.schema).filter(|schema| !schema.is_empty()).into_iter().chain([&*self.table])
    }
}

/// The user's column for one part of the key.
#[derive(Clone, Debug)]
pub struct KeyPart {
    pub name: String,
    pub column: KeyColumn,
    /// The character set and collation of a text column, where statements must name them.
    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    pub collation: Option<(String, String)>,
    /// Whether the column writes a UUID as 32 digits, with no hyphens.
    pub omits_hyphens: bool,
}

/// The type of a user's key column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "each database has some of them")]
pub enum KeyColumn {
    Text,
    /// `char(n)`.
    Padded,
    /// A signed integer of up to 64 bits.
    Integer,
    Unsigned,
    /// A decimal number of scale 0.
    Decimal,
    Bytes,
    Uuid,
    Date,
}

impl KeyColumn {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Unsigned | Self::Decimal)
    }

    pub fn takes(self, part: PartType) -> bool {
        match part {
            PartType::Integer => self.is_number(),
            PartType::Text => matches!(self, Self::Text | Self::Padded | Self::Uuid | Self::Date),
            PartType::Bytes => matches!(self, Self::Bytes | Self::Uuid),
            PartType::Uuid => matches!(self, Self::Text | Self::Padded | Self::Bytes | Self::Uuid),
        }
    }

    /// Whether a statement can compare the column with this part. A UUID or a date has one spelling
    /// only, because two keys for one row would each have their own buffer and request ids.
    fn can_compare(self, part: &Key) -> bool {
        match (self, part) {
            (Self::Uuid, Key::Text(text)) => {
                PartType::Uuid.parse(text).is_some_and(|uuid| uuid.to_string() == *text)
            }
            (Self::Uuid, Key::Bytes(bytes)) => bytes.len() == 16,
            (Self::Date, Key::Text(text)) => is_iso_date(text),
            (Self::Integer, Key::LargeInteger(_)) | (Self::Unsigned, Key::Integer(..0)) => false,
            _ => true,
        }
    }
}

/// Whether the text is a day of the years 1 to 9999, as in `2026-03-01`.
fn is_iso_date(text: &str) -> bool {
    let number = |digits: std::ops::Range<usize>| {
        let digits = text.get(digits).filter(|digits| digits.bytes().all(|b| b.is_ascii_digit()));
        digits.and_then(|digits| digits.parse::<u32>().ok()).unwrap_or(0)
    };
    let (year, month, day) = (number(0..4), number(5..7), number(8..10));
    let days = match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _])
        && year > 0
        && (1..=days).contains(&day)
}

fn has_nul(key: &Key) -> bool {
    key.parts().iter().any(|part| matches!(part, Key::Text(text) if text.contains('\0')))
}

impl Table {
    /// The key columns of the user's. hotcount's own table has none.
    fn key_parts(&self) -> &[KeyPart] {
        self.column.as_ref().map_or(&[], |column| &column.keys)
    }

    /// The columns that find a row, which in hotcount's own table is the one for the encoded key.
    pub fn key_columns(&self) -> &[KeyPart] {
        static OWN: LazyLock<[KeyPart; 1]> = LazyLock::new(|| {
            [KeyPart {
                name: "key".into(),
                column: KeyColumn::Text,
                collation: None,
                omits_hyphens: false,
            }]
        });
        self.column.as_ref().map_or(&*OWN, |column| &column.keys)
    }

    pub fn value_column(&self) -> &str {
        self.column.as_ref().map_or("value", |column| &column.value)
    }

    pub fn inserts_missing(&self) -> bool {
        self.column.as_ref().is_some_and(|column| column.limits.writable)
    }

    /// The key as hotcount's own tables hold it, if it can have a row at all.
    pub fn encode<'a>(&self, key: &'a Key) -> Result<Cow<'a, str>, Refusal> {
        let encoded = encode_key(key)?;
        if has_nul(key) || !self.key_type.takes(key) {
            return Err(Refusal::Unstorable);
        }
        match self.key_parts().iter().zip(key.parts()).all(|(of, part)| of.column.can_compare(part))
        {
            true => Ok(encoded),
            false if self.inserts_missing() => Err(Refusal::Unstorable),
            false => Err(Refusal::MissingRow),
        }
    }

    /// Why `encode` refuses the key, if that is for what one of its parts holds.
    pub fn objection(&self, key: &Key) -> Option<String> {
        if has_nul(key) {
            return Some("text cannot hold a NUL".into());
        }
        let mut parts = self.key_parts().iter().zip(key.parts());
        let (of, _) = parts.find(|(of, part)| !of.column.can_compare(part))?;
        let takes = match of.column {
            KeyColumn::Date => "a date such as 2026-03-01",
            KeyColumn::Uuid => "a UUID in lower case with hyphens, or its 16 bytes",
            KeyColumn::Unsigned => "no negative number",
            _ => "no number beyond an i64",
        };
        Some(format!("the column {:?} takes {takes}", of.name))
    }

    /// Like `encode`, for the key that a scan starts after. That may be longer than the limit, as a
    /// key in the user's table may be, and its numbers may be beyond their columns.
    pub fn encode_bound(&self, key: &Key) -> Option<String> {
        let fits = |(of, part): (&KeyPart, _)| of.column.is_number() || of.column.can_compare(part);
        let is_valid = !has_nul(key)
            && self.key_type.takes(key)
            && self.key_parts().iter().zip(key.parts()).all(fits);
        is_valid.then(|| key.to_string())
    }

    /// The text of an encoded key for each key column: numbers in decimal, and bytes in hexadecimal.
    pub fn split<'a>(&self, encoded: &'a str) -> Vec<Cow<'a, str>> {
        let mut texts = match self.key_parts() {
            [] | [_] => vec![encoded.into()],
            _ => split_tuple(encoded).expect("an encoded tuple is a JSON array"),
        };
        for ((text, of), part) in texts.iter_mut().zip(self.key_parts()).zip(self.key_type.parts())
        {
            if *part == PartType::Uuid && of.omits_hyphens {
                *text = text.replace('-', "").into();
            } else if (*part, of.column) == (PartType::Bytes, KeyColumn::Uuid) {
                *text =
                    PartType::Uuid.parse(text).map_or(String::new(), |id| id.to_string()).into();
            }
        }
        texts
    }

    /// The inverse of `split`, for a stored row. It fails unless some key would find that row.
    pub fn join(&self, texts: &[String]) -> Result<Key, Error> {
        if let (None, [encoded]) = (&self.column, texts) {
            return self.key_type.decode(encoded);
        }
        let parse = |(text, part): (&String, &PartType)| match part {
            PartType::Bytes => part.parse(&text.replace('-', "")),
            _ => part.parse(text),
        };
        let parts = texts.iter().zip(self.key_type.parts()).map(parse).collect::<Option<_>>();
        let key = parts.and_then(|parts| self.key_type.join(parts));
        key.filter(|key| self.split(&key.to_string()) == texts)
            .ok_or_else(|| undecodable(&texts.join(", "), self.key_type))
    }
}

fn split_tuple(encoded: &str) -> serde_json::Result<Vec<Cow<'_, str>>> {
    let items: Vec<&RawValue> = serde_json::from_str(encoded)?;
    let texts = items.into_iter().map(RawValue::get).map(|json| match json.contains('\\') {
        true => serde_json::from_str::<String>(json).map(Cow::Owned),
        false => Ok(json.trim_matches('"').into()),
    });
    texts.collect()
}

pub fn joined(items: impl Iterator<Item = String>, separator: &str) -> String {
    items.collect::<Vec<_>>().join(separator)
}

/// An identifier in standard quotes.
pub fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}
