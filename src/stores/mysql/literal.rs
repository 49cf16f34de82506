//! The only way that data enters a statement, and the limit on a statement's length.
//!
//! Whatever would need an escape goes in hexadecimal, so no mode or character set can change it.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use crate::stores::logic::encoding::millis;
use crate::stores::sql::joined;

/// A list ends with the item that takes it past this many bytes.
const LIST_BYTES: usize = 128 * 1024;

/// A binary string.
pub fn bytes(data: impl AsRef<[u8]>) -> String {
    let data = data.as_ref();
    let plain = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'\'' | b'\\');
    match str::from_utf8(data) {
        Ok(text) if data.iter().all(plain) => format!("_binary'{text}'"),
        _ => format!("_binary x'{}'", hex::encode(data)),
    }
}

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The time `keep` from now, by the server's clock.
pub fn expiry(keep: Duration) -> String {
    let millis = millis(keep);
    format!("UTC_TIMESTAMP(6) + INTERVAL {}.{:03} SECOND", millis / 1000, millis % 1000)
}

/// Joins the items with commas, into as many lists as it takes for each to fit a statement.
pub fn lists(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lists = Vec::<String>::new();
    for item in items {
        match lists.last_mut() {
            Some(list) if list.len() < LIST_BYTES => _ = write!(list, ",{item}"),
            _ => lists.push(item),
        }
    }
    lists
}

/// What a statement needs to visit some rows, each in turn and by one probe of an index.
///
/// With `IN (…)` the optimizer may scan instead, and so wait for rows that it was not asked about.
pub struct Probe {
    /// The SQL that goes before the table's name.
    pub join: String,
    /// Expressions for the number and the texts of each row's [`Target`].
    pub number: String,
    pub texts: Vec<String>,
}

/// A position or a new value, and the texts that find a row: a key's parts, or a key and a request id.
pub type Target<'a> = (i64, Vec<Cow<'a, str>>);

/// One probe for each statement that the targets need. They all have the same number of texts.
pub fn probes(targets: &[Target<'_>]) -> Vec<Probe> {
    if let [(number, texts)] = targets {
        let texts = texts.iter().map(|text| bytes(&**text)).collect();
        return vec![Probe { join: String::new(), number: number.to_string(), texts }];
    }
    let row = |(number, texts): &Target<'_>| {
        let quoted = texts.iter().map(|text| format!(",\"{}\"", hex::encode(&**text)));
        format!("[{number}{}]", quoted.collect::<String>())
    };
    let fields = 1..=targets.first().map_or(0, |(_, texts)| texts.len());
    let column = |at| format!(", k{at} varchar(4096) CHARACTER SET ascii PATH '$[{at}]'");
    let columns: String = fields.clone().map(column).collect();
    let probe = |list| Probe {
        join: format!(
            "JSON_TABLE('[{list}]', '$[*]' COLUMNS (n bigint PATH '$[0]'{columns})) u STRAIGHT_JOIN "
        ),
        number: "u.n".into(),
        texts: fields.clone().map(|at| format!("UNHEX(u.k{at})")).collect(),
    };
    lists(targets.iter().map(row)).into_iter().map(probe).collect()
}

/// The clauses of a statement that visits some rows of one of hotcount's tables by its primary key.
pub struct Visit {
    /// The table, under the alias `t`.
    pub from: String,
    pub condition: String,
    /// An expression for each row's position among those that were asked for.
    pub position: String,
}

/// One visit for each statement that the rows need. Each row has a text for each of the `columns`, and
/// all are of the `name`, if one is given.
pub fn visits<'a>(
    table: &str,
    name: Option<&str>,
    columns: &[&str],
    rows: impl IntoIterator<Item = Vec<Cow<'a, str>>>,
) -> Vec<Visit> {
    let visit = |Probe { join, number, texts }| {
        let of_name = name.map(|name| format!("t.name = {}", bytes(name)));
        let equal = columns.iter().zip(texts).map(|(column, text)| format!("t.{column} = {text}"));
        let condition = joined(of_name.into_iter().chain(equal), " AND ");
        Visit {
            from: format!("{join}{table} t FORCE INDEX (PRIMARY)"),
            condition,
            position: number,
        }
    };
    probes(&Vec::from_iter((0..).zip(rows))).into_iter().map(visit).collect()
}
