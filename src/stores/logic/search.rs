//! Finds the units that make a batch fail, by halving each part that fails down to single units.

use super::plan::{Outcomes, Unit};
use crate::stores::Key;
use crate::stores::contract::Outcome;

type Part<'a> = Vec<&'a Unit<'a>>;

pub struct Search<'a> {
    /// The parts that have not been tried, last first.
    untried: Vec<Part<'a>>,
    /// The parts that worked, and are to be done again because their transaction was lost.
    to_redo: Vec<Part<'a>>,
    worked: Vec<Part<'a>>,
    set_aside: Outcomes,
    /// How many were set aside before any was tried.
    known_locked: usize,
    /// The lone unit that was last given a second try.
    tried_again: Option<&'a Key>,
}

impl<'a> Search<'a> {
    /// The units at the positions `locked` are deferred without being tried.
    pub fn new(units: &[&'a Unit<'a>], mut locked: Vec<usize>) -> Self {
        let (untried, to_redo, worked, set_aside) = Default::default();
        let mut search =
            Self { untried, to_redo, worked, set_aside, known_locked: 0, tried_again: None };
        locked.sort_unstable();
        let mut parts = [Part::new(), Part::new()];
        for (position, unit) in units.iter().enumerate() {
            parts[usize::from(locked.binary_search(&position).is_ok())].push(unit);
        }
        let [free, locked] = parts;
        search.known_locked = locked.len();
        search.set_aside(&locked, &Outcome::Deferred);
        search.push(free);
        search
    }

    fn push(&mut self, part: Part<'a>) {
        self.untried.extend(Some(part).filter(|part| !part.is_empty()));
    }

    fn set_aside(&mut self, part: &[&Unit<'_>], outcome: &Outcome) {
        self.set_aside.extend(part.iter().map(|unit| (unit.key.clone(), outcome.clone())));
    }

    /// The next part to try. Report its result to `succeeded` or `failed`.
    pub fn next_part(&mut self) -> Option<Part<'a>> {
        self.to_redo.pop().or_else(|| self.untried.pop())
    }

    pub fn succeeded(&mut self, part: Part<'a>) {
        self.worked.push(part);
    }

    /// A lone unit gets the outcome, and a larger part is tried again in halves.
    pub fn failed(&mut self, mut part: Part<'a>, outcome: &Outcome) {
        if part.len() == 1 {
            return self.set_aside(&part, outcome);
        }
        self.push(part.split_off(part.len() / 2));
        self.push(part);
    }

    /// Like `failed`, but a lone unit gets the outcome only when it fails for the second time.
    pub fn failed_for_now(&mut self, part: Part<'a>, outcome: &Outcome) {
        match part[..] {
            [unit] if self.tried_again.replace(unit.key) != Some(unit.key) => self.push(part),
            _ => self.failed(part, outcome),
        }
    }

    /// How many units are known to work, and how many were tried and set aside.
    pub fn progress(&self) -> (usize, usize) {
        let worked = self.worked.iter().chain(&self.to_redo).map(Vec::len).sum();
        (worked, self.set_aside.len() - self.known_locked)
    }

    /// Leaves the units that have not been tried to a later batch.
    pub fn defer_untried(&mut self) {
        for part in std::mem::take(&mut self.untried) {
            self.set_aside(&part, &Outcome::Deferred);
        }
    }

    /// Queues the parts that worked to be done again, after a failure has rolled them back too.
    pub fn start_again(&mut self) {
        self.to_redo.extend(self.worked.drain(..).rev());
    }

    /// The units that worked, and the outcomes of the others.
    pub fn finish(self) -> (Part<'a>, Outcomes) {
        (self.worked.concat(), self.set_aside)
    }
}
