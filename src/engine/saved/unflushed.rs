//! Numbered batches that a shutdown could not store, and their file format.

use std::fmt;
use std::ops::Not;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::engine::client::position::{Position, new_writer};
use crate::stores::contract::{KeyType, Kind, MAX_KEY_BYTES, Name, Writer};
use crate::stores::{Column, Error, ErrorKind, Key, Place};

const FORMAT: &str = "hotcount-unflushed";

/// The version that is written. Version 1 differs only in lacking some fields and key types.
const VERSION: u64 = 2;

/// Adds that a failed [`shutdown`](crate::Engine::shutdown) left, as numbered batches.
///
/// Save them, and [`replay`](crate::Engine::replay) them on the same database within the ledger's
/// retention. Some may already be stored, so never add them again by hand.
///
/// ```
/// # async fn example(engine: hotcount::Engine, next: hotcount::Engine) -> Result<(), Box<dyn std::error::Error>> {
/// if let Err(error) = engine.shutdown(std::time::Duration::from_secs(10)).await {
///     std::fs::write("unflushed.json", error.unflushed().to_bytes())?;
/// }
/// // At the next start:
/// if let Ok(saved) = std::fs::read("unflushed.json") {
///     next.replay(&hotcount::Unflushed::from_bytes(&saved)?).await?;
///     std::fs::remove_file("unflushed.json")?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Unflushed(Vec<Saved>);

/// One writer's remaining batches. The first has the number `first`. The next number is kept for
/// whatever keys of it the store had deferred, and the other batches follow.
#[derive(Clone)]
pub(crate) struct Saved {
    pub(crate) name: Name,
    pub(crate) writer: Writer,
    pub(crate) first: u64,
    /// For a writer not yet in the ledger: until when a replay may register it, in Unix seconds.
    /// Later, an earlier replay's entry might have been pruned.
    pub(crate) register_until: Option<u64>,
    pub(crate) batches: Vec<Vec<(Key, i64)>>,
}

pub(crate) fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Saved {
    pub(crate) fn new(
        name: &Name,
        position: Position,
        batches: Vec<Vec<(Key, i64)>>,
        keep: Duration,
    ) -> Self {
        let register_until = position.writer.is_none().then(|| unix_seconds() + keep.as_secs());
        let (writer, first) = (position.writer.unwrap_or_else(new_writer), position.number + 1);
        Self { name: name.clone(), writer, first, register_until, batches }
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct File {
    format: String,
    version: u64,
    writers: Vec<WriterRecord>,
}

#[derive(Serialize, Deserialize)]
struct WriterRecord {
    name: String,
    key_type: String,
    /// Schema, table, first key column and value column.
    column: Option<(Option<String>, String, String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    more_key_columns: Vec<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    insert_missing: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    keep_timestamps: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    period: Option<String>,
    writer: String,
    first: u64,
    register_until: Option<u64>,
    /// Deltas are strings, since many JSON tools round large numbers.
    batches: Vec<Vec<(String, String)>>,
}

impl WriterRecord {
    fn new(saved: &Saved) -> Self {
        let Saved { name, writer, first, register_until, batches } = saved;
        let encode = |(key, delta): &(Key, i64)| (key.to_string(), delta.to_string());
        let column = name.column.as_ref();
        let mut keys = column.into_iter().flat_map(|column| column.place.keys.clone());
        let names = |Place { schema, table, value, .. }| {
            (schema, table, keys.next().unwrap_or_default(), value)
        };
        Self {
            name: name.name.clone(),
            key_type: name.key_type.to_string(),
            column: column.map(|column| column.place.clone()).map(names),
            more_key_columns: keys.collect(),
            insert_missing: column.is_some_and(|column| column.inserts_missing),
            keep_timestamps: column.is_some_and(|column| column.keeps_timestamps),
            period: name.period.clone(),
            writer: format!("{writer:032x}"),
            first: *first,
            register_until: *register_until,
            batches: batches.iter().map(|batch| batch.iter().map(encode).collect()).collect(),
        }
    }

    fn parse(self) -> Result<Saved, String> {
        let Self { name, key_type, column, writer, first, register_until, batches, .. } = self;
        let key_type =
            KeyType::from_name(&key_type).ok_or_else(|| format!("{key_type:?} is no key type"))?;
        let (kind, key_type) = match self.period {
            Some(_) => (Kind::History, key_type.in_periods()),
            None => (Kind::Counters, key_type),
        };
        let add = |(key, delta): &(String, String)| {
            let fits = |key: &Key| key.bytes() <= MAX_KEY_BYTES;
            let parsed = key_type.parse(key).filter(fits).zip(delta.parse().ok());
            parsed.ok_or_else(|| format!("[{key:?}, {delta:?}] is no key and delta"))
        };
        let batches: Vec<Vec<(Key, i64)>> = batches
            .iter()
            .map(|batch| batch.iter().map(add).collect())
            .collect::<Result<_, _>>()?;
        if !batches.iter().all(|batch| batch.is_sorted_by(|a, b| a.0 < b.0)) {
            return Err("a batch's keys are not distinct and sorted".to_owned());
        }
        if !(1..1 << 62).contains(&first) {
            return Err(format!("{first} is no batch number"));
        }
        let writer =
            Writer::from_str_radix(&writer, 16).map_err(|_| format!("{writer:?} is no writer"))?;
        let column = column.map(|(schema, table, key, value)| {
            let keys = std::iter::once(key).chain(self.more_key_columns).collect();
            Column {
                inserts_missing: self.insert_missing,
                keeps_timestamps: self.keep_timestamps,
                ..Column::at(Place { schema, table, keys, value })
            }
        });
        let name =
            crate::engine::key::checked_id("name", &name).map_err(|error| error.to_string())?;
        let name = Name { name, kind, key_type, column, period: self.period };
        Ok(Saved { name, writer, first, register_until, batches })
    }
}

impl Unflushed {
    pub(crate) fn new(writers: Vec<Saved>) -> Self {
        Self(writers)
    }

    pub(crate) fn writers(&self) -> &[Saved] {
        &self.0
    }

    /// Each name, key and delta, for a log or a check. A history's keys are [`Key::InPeriod`].
    pub fn adds(&self) -> impl Iterator<Item = (&str, &Key, i64)> {
        self.0.iter().flat_map(|saved| {
            saved
                .batches
                .iter()
                .flatten()
                .map(|(key, delta)| (saved.name.name.as_str(), key, *delta))
        })
    }

    /// The batches as versioned JSON, which every later release reads.
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        let writers = self.0.iter().map(WriterRecord::new).collect();
        let file = File { format: FORMAT.to_owned(), version: VERSION, writers };
        serde_json::to_vec(&file).expect("strings and integers always serialise")
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    ///
    /// # Errors
    /// `NewerFormat`, or `Invalid` with the place of the damage.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let invalid = |cause: String| {
            Error::new(ErrorKind::Invalid, format!("not a file of unflushed counts: {cause}"))
        };
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if bytes.trim_ascii().is_empty() {
            return Err(invalid("it is empty".to_owned()));
        }
        let Header { format, version } =
            serde_json::from_slice(bytes).map_err(|e| invalid(e.to_string()))?;
        if format != FORMAT || version == 0 {
            return Err(invalid(format!("its format is {format:?}, version {version}")));
        }
        if version > VERSION {
            let message = format!(
                "the file has format version {version}; this release reads up to {VERSION}"
            );
            return Err(Error::new(ErrorKind::NewerFormat, message));
        }
        let file: File = serde_json::from_slice(bytes).map_err(|e| invalid(e.to_string()))?;
        let parse = |(index, record): (usize, WriterRecord)| {
            record.parse().map_err(|cause| invalid(format!("in writers[{index}], {cause}")))
        };
        file.writers.into_iter().enumerate().map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Debug for Unflushed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unflushed").field("deltas", &self.adds().count()).finish_non_exhaustive()
    }
}
