//! A key of any type, and the text that stored formats write for it.

use std::fmt;

/// A key of any type, as a [`Rejected`](crate::Rejected) add shows it. It displays as the store
/// writes it.
///
/// ```
/// use hotcount::store::Key;
///
/// assert_eq!(Key::Bytes(vec![1, 255]).to_string(), "01ff");
/// let pair = Key::Tuple(vec![Key::Integer(7), Key::Text("2026-03-01".into())]);
/// assert_eq!(pair.to_string(), r#"[7,"2026-03-01"]"#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Key {
    /// A `String` key.
    Text(String),
    /// A key of any integer type, if it fits an `i64`.
    Integer(i64),
    /// A `Vec<u8>` key, which displays as hexadecimal.
    Bytes(Vec<u8>),
    /// A `u64` key above `i64::MAX`.
    LargeInteger(u64),
    /// A UUID's bytes, which display in lower case with hyphens.
    Uuid([u8; 16]),
    /// The parts of a tuple, which display as a JSON array.
    Tuple(Vec<Key>),
}

impl Key {
    /// The parts of a tuple, or else the key alone.
    pub(crate) fn parts(&self) -> &[Self] {
        if let Self::Tuple(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// The size of its text and bytes, which is what the limit on a key counts.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Integer(_) | Self::LargeInteger(_) | Self::Uuid(_) => 0,
            Self::Tuple(parts) => parts.iter().map(Self::bytes).sum(),
        }
    }
}

fn write_hex(f: &mut fmt::Formatter<'_>, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Integer(number) => write!(f, "{number}"),
            Self::LargeInteger(number) => write!(f, "{number}"),
            Self::Bytes(bytes) => write_hex(f, bytes),
            Self::Uuid(bytes) => {
                write_hex(f, &bytes[..4])?;
                for group in [4..6, 6..8, 8..10, 10..16] {
                    f.write_str("-")?;
                    write_hex(f, &bytes[group])?;
                }
                Ok(())
            }
            Self::Tuple(parts) => {
                f.write_str("[")?;
                for (position, part) in parts.iter().enumerate() {
                    f.write_str(if position > 0 { "," } else { "" })?;
                    match part {
                        Self::Text(text) => {
                            f.write_str(&serde_json::to_string(text).map_err(|_| fmt::Error)?)?;
                        }
                        Self::Bytes(_) | Self::Uuid(_) => write!(f, "\"{part}\"")?,
                        _ => write!(f, "{part}")?,
                    }
                }
                f.write_str("]")
            }
        }
    }
}
