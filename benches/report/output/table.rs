//! A table of figures, and the ratios between its rows.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Role {
    /// The one that the ratios are about.
    Subject,
    /// Another form of hotcount.
    Variant,
    /// Another library.
    Peer,
    /// What one writes without a library.
    Plain,
    /// Shown for scale; it does not do the job.
    Reference,
}

#[derive(Clone, Copy, Serialize)]
pub struct Unit {
    pub name: &'static str,
    pub more_is_better: bool,
}

pub const THROUGHPUT: Unit = Unit { name: "million calls a second", more_is_better: true };
pub const NANOSECONDS: Unit = Unit { name: "nanoseconds", more_is_better: false };
pub const QUANTILES: [(&str, f64); 3] = [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999)];
pub const BYTES: Unit = Unit { name: "bytes", more_is_better: false };

#[derive(Serialize)]
pub struct Cell {
    pub(super) case: String,
    pub(super) contestant: String,
    pub(super) role: Role,
    rounds: Vec<f64>,
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

pub(super) fn range(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::NAN, f64::NAN), |(low, high), x| (low.min(*x), high.max(*x)))
}

/// A value as pages and charts print it.
pub(super) fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || value.fract() == 0.0 => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 4,
    };
    format!("{value:.decimals$}")
}

impl Cell {
    pub(super) fn median(&self) -> f64 {
        median(self.rounds.iter().copied())
    }

    pub(super) fn range(&self) -> (f64, f64) {
        range(&self.rounds)
    }
}

/// A contestant, ready to do one round.
pub struct Turn<'a>(pub &'a str, pub Role, pub Box<dyn FnMut() -> f64 + 'a>);

impl<'a> Turn<'a> {
    pub fn new(name: &'a str, role: Role, round: impl FnMut() -> f64 + 'a) -> Self {
        Self(name, role, Box::new(round))
    }
}

/// Contestants by cases.
#[derive(Serialize)]
pub struct Table {
    pub(super) title: String,
    pub(super) note: String,
    pub(super) unit: Unit,
    cells: Vec<Cell>,
}

impl Table {
    pub(super) fn new(title: &str, note: &str, unit: Unit) -> Self {
        Self { title: title.to_owned(), note: note.to_owned(), unit, cells: Vec::new() }
    }

    pub fn record(&mut self, case: &str, contestant: &str, role: Role, value: f64) {
        let same = |cell: &&mut Cell| cell.case == case && cell.contestant == contestant;
        if let Some(cell) = self.cells.iter_mut().find(same) {
            cell.rounds.push(value);
        } else {
            let (case, contestant) = (case.to_owned(), contestant.to_owned());
            self.cells.push(Cell { case, contestant, role, rounds: vec![value] });
        }
    }

    /// Gives everyone one turn a round, every other round in reverse, so that drift hits all alike.
    pub fn take_turns(&mut self, case: &str, rounds: usize, mut turns: Vec<Turn<'_>>) {
        eprintln!("    {case}");
        for _ in 0..rounds {
            for Turn(name, role, round) in &mut turns {
                self.record(case, name, *role, round());
            }
            turns.reverse();
        }
    }

    /// Appends the rounds of a later run.
    pub(super) fn add_run(&mut self, later: Self) {
        for Cell { case, contestant, role, rounds } in later.cells {
            rounds.into_iter().for_each(|value| self.record(&case, &contestant, role, value));
        }
    }

    fn distinct(&self, field: impl Fn(&Cell) -> &str) -> Vec<&str> {
        let mut seen = Vec::new();
        for name in self.cells.iter().map(field) {
            if !seen.contains(&name) {
                seen.push(name);
            }
        }
        seen
    }

    pub(super) fn contestants(&self) -> Vec<&str> {
        self.distinct(|cell| &cell.contestant)
    }

    pub(super) fn cases(&self) -> Vec<&str> {
        self.distinct(|cell| &cell.case)
    }

    pub(super) fn column<'a>(&'a self, case: &'a str) -> impl Iterator<Item = &'a Cell> {
        self.cells.iter().filter(move |cell| cell.case == case)
    }

    pub(super) fn cell(&self, case: &str, contestant: &str) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.case == case && cell.contestant == contestant)
    }

    pub(super) fn subject(&self, case: &str) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.case == case && cell.role == Role::Subject)
    }

    /// How many times better `ours` is: the median of the ratios within each round.
    pub(super) fn lead(&self, ours: &Cell, rival: &Cell) -> f64 {
        let ratio = |(ours, theirs): (&f64, &f64)| match self.unit.more_is_better {
            true => ours / theirs,
            false => theirs / ours,
        };
        median(ours.rounds.iter().zip(&rival.rounds).map(ratio))
    }

    /// The lead of `ours` over the strongest of the chosen rivals in its case.
    pub(super) fn least_lead<'a>(
        &'a self,
        ours: &'a Cell,
        chosen: impl Fn(&Cell) -> bool,
    ) -> Option<(f64, &'a str)> {
        let rivals = self.column(&ours.case).filter(|cell| chosen(cell));
        let leads = rivals.map(|rival| (self.lead(ours, rival), rival.contestant.as_str()));
        leads.min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The cases in which a row of hotcount's is behind another library or plain code, each with
    /// the ratio and the strongest rival.
    pub(super) fn losses<'a>(&'a self, contestant: &str) -> Vec<(&'a str, f64, &'a str)> {
        let is_ours = |cell: &&Cell| matches!(cell.role, Role::Subject | Role::Variant);
        let is_rival = |cell: &Cell| matches!(cell.role, Role::Peer | Role::Plain);
        let row = self.cells.iter().filter(|cell| cell.contestant == contestant).filter(is_ours);
        row.filter_map(|ours| {
            let (lead, rival) = self.least_lead(ours, is_rival)?;
            // Anything closer would print as 1.00.
            (lead < 0.995).then_some((ours.case.as_str(), lead, rival))
        })
        .collect()
    }
}
