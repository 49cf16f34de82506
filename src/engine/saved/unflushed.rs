//! Numbered batches that a shutdown could not store, and their file format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::records::{Saved, WriterRecord};
use crate::stores::{Error, ErrorKind, Key};

const FORMAT: &str = "hotcount-unflushed";

/// The version that is written. Version 1 differs only in lacking some fields and key types.
const VERSION: u64 = 2;

/// Adds that a failed [`shutdown`](crate::Engine::shutdown) left, as numbered batches.
///
/// The engine's journal keeps them by itself. Where its folder does not outlast the process, save
/// them elsewhere, and [`replay`](crate::Engine::replay) them on the same database within the ledger's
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

impl Unflushed {
    pub(crate) fn new(writers: Vec<Saved>) -> Self {
        Self(writers)
    }

    pub(crate) fn writers(&self) -> &[Saved] {
        &self.0
    }

    pub(crate) fn sum(&self) -> i128 {
        self.adds().map(|(_, _, delta)| i128::from(delta)).sum()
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
