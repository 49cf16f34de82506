//! How far a writer has come in each part.
//!
//! A part sees only the batches that touch it, so it cannot tell a gap from its numbers alone. Each
//! batch therefore brings a floor: the last batch that this part is known to have applied. Floors
//! are remembered here, and also written into the ledger, from where any process can recover them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::layout::PARTS;
use crate::store::contract::Writer;

/// Forgetting a writer costs one read of the ledgers.
const MAX_WRITERS: usize = 16_384;

pub type Floors = [u64; PARTS];

/// A writer's entry in one part's ledger: `number floor,floor,… parts`, or `0` when new.
pub struct Entry {
    pub number: u64,
    /// The floors that its batch came with.
    floors: Floors,
    /// The parts that its batch went to, a bit for each.
    parts: u16,
}

impl Entry {
    pub fn parse(stored: &[u8]) -> Option<Self> {
        match str::from_utf8(stored).ok()?.split(' ').collect::<Vec<_>>()[..] {
            ["0"] => Some(Self { number: 0, floors: Floors::default(), parts: 0 }),
            [number, floors, parts] => {
                let floors: Option<Vec<_>> = floors.split(',').map(|n| n.parse().ok()).collect();
                Some(Self {
                    number: number.parse().ok()?,
                    floors: floors?.try_into().ok()?,
                    parts: u16::from_str_radix(parts, 16).ok()?,
                })
            }
            _ => None,
        }
    }

    /// What follows the number.
    pub fn history(floors: &Floors, parts: u16) -> String {
        format!("{} {parts:04x}", floors.map(|floor| floor.to_string()).join(","))
    }

    /// The floors for this entry's batch, or for the next.
    pub fn floors_for(&self, number: u64) -> Floors {
        if number == self.number {
            self.floors
        } else {
            raised(self.floors, self.parts, self.number)
        }
    }
}

fn raised(floors: Floors, parts: u16, number: u64) -> Floors {
    std::array::from_fn(|part| if parts >> part & 1 == 1 { number } else { floors[part] })
}

#[derive(Default)]
struct Progress {
    /// The last batch that all of its parts have applied.
    done: u64,
    /// The last batch that may have been sent.
    sent: u64,
    floors: Floors,
    /// Until when its entries cannot have expired.
    kept_until: Option<Instant>,
}

impl Progress {
    fn is_kept(&self) -> bool {
        self.kept_until.is_some_and(|until| Instant::now() < until)
    }
}

/// What is known as a batch sets out.
pub struct Departure {
    pub floors: Floors,
    /// Whether a missing entry can only mean lost data, with this batch in none of it.
    pub must_be_known: bool,
}

#[derive(Default)]
pub struct Writers(HashMap<Writer, Progress>);

impl Writers {
    fn progress(&mut self, writer: Writer) -> &mut Progress {
        if self.0.len() >= MAX_WRITERS && !self.0.contains_key(&writer) {
            self.0.extract_if(|_, _| true).next();
        }
        self.0.entry(writer).or_default()
    }

    /// Notes a registration or renewal that began at `asked`.
    pub fn kept(&mut self, writer: Writer, asked: Instant, keep: Duration, in_every_part: bool) {
        let progress = self.progress(writer);
        // An entry that a late renewal misses may simply have expired.
        if in_every_part || progress.is_kept() {
            // Half, since the server's clock is not ours.
            progress.kept_until = asked.checked_add(keep / 2);
        }
    }

    /// `None` unless the batch follows the last one that was done from here.
    pub fn depart(&mut self, writer: Writer, number: u64) -> Option<Departure> {
        let progress = self.0.get_mut(&writer).filter(|known| known.done + 1 == number)?;
        let first_try = std::mem::replace(&mut progress.sent, number) < number;
        Some(Departure { floors: progress.floors, must_be_known: first_try && progress.is_kept() })
    }

    pub fn done(&mut self, writer: Writer, number: u64, floors: Floors, parts: u16) {
        let progress = self.progress(writer);
        (progress.done, progress.floors) = (number, raised(floors, parts, number));
    }

    pub fn forget(&mut self, writer: Writer) {
        self.0.remove(&writer);
    }
}
