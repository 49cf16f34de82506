//! How far a writer has come in each part.
//!
//! A part sees only the batches that touch it, so it cannot tell a gap from its numbers alone. Each
//! batch therefore brings a floor: the last batch that this part is known to have applied. Floors
//! are remembered here, and also written into the ledger, from where any process can recover them.

use std::collections::HashMap;

use super::layout::PARTS;
use crate::stores::contract::Writer;

/// The most writers whose floors are remembered. Forgetting one costs a read of the ledgers.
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

    /// The text of an entry after its number: the floors, and the parts.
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

    /// From a writer's entries in all parts, its last batch that every part has its share of, along
    /// with all earlier ones. `None` if a part has lost the entry, or a batch before the last.
    pub fn last_whole_batch(entries: &[Option<Self>]) -> Option<u64> {
        let newest = entries.iter().flatten().max_by_key(|entry| entry.number)?;
        let reach = |floors: Floors| {
            let numbers = entries.iter().map(|entry| entry.as_ref().map(|entry| entry.number));
            numbers.zip(floors).all(|(number, floor)| number >= Some(floor))
        };
        match reach(newest.floors_for(newest.number + 1)) {
            true => Some(newest.number),
            false => newest.number.checked_sub(1).filter(|_| reach(newest.floors)),
        }
    }

    /// From the same entries, a batch up to which no part has lost anything, and the newest batch.
    pub fn span(entries: &[Option<Self>]) -> (u64, u64) {
        let Some(newest) = entries.iter().flatten().max_by_key(|entry| entry.number) else {
            return (0, 0);
        };
        let numbers = entries.iter().map(|entry| entry.as_ref().map_or(0, |entry| entry.number));
        let behind = numbers.zip(newest.floors).filter(|(number, floor)| number < floor);
        let intact = behind.map(|(number, _)| number).min();
        (Self::last_whole_batch(entries).or(intact).unwrap_or(0), newest.number)
    }
}

fn raised(floors: Floors, parts: u16, number: u64) -> Floors {
    std::array::from_fn(|part| {
        if parts >> part & 1 == 1 { number.max(floors[part]) } else { floors[part] }
    })
}

/// For each writer, its last batch that all of its parts have applied, and the next one's floors.
#[derive(Default)]
pub struct Writers(HashMap<Writer, (u64, Floors)>);

impl Writers {
    /// The floors of the batch after `previous`, if that is the last one that was done from here.
    pub fn floors(&self, writer: Writer, previous: u64) -> Option<Floors> {
        self.0.get(&writer).filter(|(done, _)| *done == previous).map(|(_, floors)| *floors)
    }

    pub fn registered(&mut self, writer: Writer) {
        if !self.0.contains_key(&writer) {
            self.done(writer, 0, Floors::default(), 0);
        }
    }

    pub fn done(&mut self, writer: Writer, number: u64, floors: Floors, parts: u16) {
        if self.0.len() >= MAX_WRITERS && !self.0.contains_key(&writer) {
            self.0.extract_if(|_, _| true).next();
        }
        self.0.insert(writer, (number, raised(floors, parts, number)));
    }

    pub fn forget(&mut self, writer: Writer) {
        self.0.remove(&writer);
    }
}
