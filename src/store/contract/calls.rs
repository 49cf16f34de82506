//! The acknowledged calls and their meaning, in one place for every store.
//!
//! A new call is a variant of [`Call`] with its arms in this file, a function of the same name in
//! Redis's `decide.lua`, and a public method. The serde names are part of the stored formats.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::store::{Error, ErrorKind};

/// An acknowledged call on one key. Units are never negative.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are the engine's methods")]
pub enum Call {
    Add { id: Option<String>, delta: i64 },
    Set(i64),
    SetIfAbsent(i64),
    Remove,
    Put { id: String, units: i64 },
    Take { id: String, units: i64 },
    Release { id: String },
}

impl Call {
    /// Its request id.
    #[must_use]
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Add { id, .. } => id.as_deref(),
            Self::Put { id, .. } | Self::Take { id, .. } | Self::Release { id } => Some(id),
            Self::Set(_) | Self::SetIfAbsent(_) | Self::Remove => None,
        }
    }

    /// The function of `decide.lua` that answers it on Redis, and that function's amount.
    #[cfg(feature = "redis")]
    pub(crate) fn in_lua(&self) -> (&'static str, i64) {
        match *self {
            Self::Add { delta, .. } => ("add", delta),
            Self::Set(value) => ("set", value),
            Self::SetIfAbsent(value) => ("set_if_absent", value),
            Self::Remove => ("remove", 0),
            Self::Put { units, .. } => ("put", units),
            Self::Take { units, .. } => ("take", units),
            Self::Release { .. } => ("release", 0),
        }
    }
}

/// The answer to a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// The new value after an add, or the old one after a remove.
    Value(i64),
    /// It was done, now or by an earlier call with its id.
    Yes,
    /// There was nothing to do.
    No,
    /// Nothing was done.
    Refused(Refusal),
}

/// Why a store would not apply a delta or a call. Each is the [`ErrorKind`] of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "they are `ErrorKind`'s")]
pub enum Refusal {
    Insufficient,
    Overflow,
    MissingRow,
    IdReused,
    Released,
    Unstorable,
}

impl Refusal {
    pub(crate) fn error(self) -> Error {
        let (kind, message) = match self {
            Self::Insufficient => (ErrorKind::Insufficient, "not enough stock"),
            Self::Overflow => (ErrorKind::Overflow, "the value would not fit its column"),
            Self::MissingRow => (ErrorKind::MissingRow, "the table has no row for this key"),
            Self::IdReused => {
                (ErrorKind::IdReused, "this request id was used for a different request")
            }
            Self::Released => {
                (ErrorKind::Released, "the take with this request id has been released")
            }
            Self::Unstorable => (ErrorKind::Unstorable, "the database refuses this key or value"),
        };
        Error::new(kind, message)
    }
}

/// What a request id has done on its key. Refusals leave no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// It added a delta, and was answered with a value.
    Added(i64, i64),
    /// It put this many units.
    Put(i64),
    /// It took this many units.
    Taken(i64),
    /// It was released, after its take or ahead of it.
    Released,
}

impl Record {
    /// Reads it as `decide.lua` writes it.
    #[cfg(feature = "redis")]
    pub(crate) fn from_lua(text: &str) -> Option<Self> {
        Some(match Vec::from_iter(text.split(' '))[..] {
            ["added", delta, sum] => Self::Added(delta.parse().ok()?, sum.parse().ok()?),
            ["put", units] => Self::Put(units.parse().ok()?),
            ["taken", units] => Self::Taken(units.parse().ok()?),
            ["released"] => Self::Released,
            _ => return None,
        })
    }
}

/// What a key's row can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The lowest value of its column.
    pub min: i64,
    /// The highest value of its column.
    pub max: i64,
    /// False for a key that has no row in the user's table, unless one may be inserted.
    pub writable: bool,
}

impl Limits {
    /// The limits of hotcount's own table.
    pub const WIDEST: Self = Self { min: i64::MIN, max: i64::MAX, writable: true };

    /// The value after `delta`, with no value counting as 0.
    ///
    /// # Errors
    /// If the row is missing or cannot hold the sum.
    pub fn add(self, value: Option<i64>, delta: i64) -> Result<i64, Refusal> {
        self.check(value.unwrap_or(0).checked_add(delta))
    }

    fn check(self, value: Option<i64>) -> Result<i64, Refusal> {
        if !self.writable {
            return Err(Refusal::MissingRow);
        }
        value.filter(|value| (self.min..=self.max).contains(value)).ok_or(Refusal::Overflow)
    }
}

/// The combined result of one key's calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The key's new value, or `None` if it has none.
    pub value: Option<i64>,
    /// The records to write, over any older ones.
    pub records: HashMap<String, Record>,
    /// One for each call.
    pub answers: Vec<Answer>,
}

/// Answers one key's calls in order, given its value and a way to find its stored records.
pub fn decide(
    value: Option<i64>,
    limits: Limits,
    calls: &[Call],
    stored: impl Fn(&str) -> Option<Record>,
) -> Decision {
    let answers = Vec::with_capacity(calls.len());
    let mut decision = Decision { value, records: HashMap::new(), answers };
    for call in calls {
        let earlier =
            call.id().and_then(|id| decision.records.get(id).copied().or_else(|| stored(id)));
        let (answer, record) = answer(&mut decision.value, limits, call, earlier)
            .unwrap_or_else(|refusal| (Answer::Refused(refusal), None));
        decision.records.extend(call.id().zip(record).map(|(id, record)| (id.to_owned(), record)));
        decision.answers.push(answer);
    }
    decision
}

fn answer(
    value: &mut Option<i64>,
    limits: Limits,
    call: &Call,
    earlier: Option<Record>,
) -> Result<(Answer, Option<Record>), Refusal> {
    let left = value.unwrap_or(0).max(0);
    let mut add = |delta| limits.add(*value, delta).inspect(|sum| *value = Some(*sum));
    Ok(match (call, earlier) {
        (&Call::Add { delta, .. }, None) => {
            let sum = add(delta)?;
            (Answer::Value(sum), Some(Record::Added(delta, sum)))
        }
        (&Call::Add { delta, .. }, Some(Record::Added(first, sum))) if delta == first => {
            (Answer::Value(sum), None)
        }
        (&Call::Put { units, .. }, None) => {
            add(units).map(|_| (Answer::Yes, Some(Record::Put(units))))?
        }
        (&Call::Take { units, .. }, None) if units > left => return Err(Refusal::Insufficient),
        (&Call::Take { units, .. }, None) => {
            // Taking nothing must not create the key.
            if units > 0 {
                add(-units)?;
            }
            (Answer::Yes, Some(Record::Taken(units)))
        }
        (Call::Put { units, .. }, Some(Record::Put(first)))
        | (Call::Take { units, .. }, Some(Record::Taken(first)))
            if *units == first =>
        {
            (Answer::Yes, None)
        }
        (Call::Take { .. }, Some(Record::Released)) => return Err(Refusal::Released),
        (Call::Release { .. }, Some(Record::Taken(units))) => {
            if units > 0 {
                add(units)?;
            }
            (Answer::Yes, Some(Record::Released))
        }
        (Call::Release { .. }, None) => (Answer::No, Some(Record::Released)),
        (Call::Release { .. }, Some(Record::Released)) => (Answer::No, None),
        (_, Some(_)) => return Err(Refusal::IdReused),
        (Call::SetIfAbsent(_), None) if value.is_some() => (Answer::No, None),
        (&(Call::Set(new) | Call::SetIfAbsent(new)), None) => {
            *value = Some(limits.check(Some(new))?);
            (Answer::Yes, None)
        }
        (Call::Remove, None) => (value.take().map_or(Answer::No, Answer::Value), None),
    })
}
