//! A report's figures, and the files made from them.

mod chart;
mod machine;
mod markdown;

use std::path::Path;
use std::{fs, io};

use serde::Serialize;

use crate::Options;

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
    case: String,
    contestant: String,
    role: Role,
    rounds: Vec<f64>,
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

impl Cell {
    fn median(&self) -> f64 {
        median(self.rounds.iter().copied())
    }

    fn range(&self) -> (f64, f64) {
        self.rounds.iter().fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(*x), high.max(*x)))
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
    title: String,
    note: String,
    unit: Unit,
    cells: Vec<Cell>,
}

impl Table {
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

    fn distinct(&self, field: impl Fn(&Cell) -> &str) -> Vec<&str> {
        let mut seen = Vec::new();
        for name in self.cells.iter().map(field) {
            if !seen.contains(&name) {
                seen.push(name);
            }
        }
        seen
    }

    fn cases(&self) -> Vec<&str> {
        self.distinct(|cell| &cell.case)
    }

    fn column<'a>(&'a self, case: &'a str) -> impl Iterator<Item = &'a Cell> {
        self.cells.iter().filter(move |cell| cell.case == case)
    }

    /// How many times better the subject is: the median of the ratios within each round.
    fn lead(&self, rival: &Cell) -> Option<f64> {
        let subject = self.column(&rival.case).find(|cell| cell.role == Role::Subject)?;
        let pairs = subject.rounds.iter().zip(&rival.rounds);
        let ratio = |(ours, theirs): (&f64, &f64)| match self.unit.more_is_better {
            true => ours / theirs,
            false => theirs / ours,
        };
        Some(median(pairs.map(ratio)))
    }

    /// The subject's lead over the strongest of the chosen rivals.
    fn least_lead<'a>(
        &'a self,
        case: &'a str,
        rivals: impl Fn(&Cell) -> bool,
    ) -> Option<(f64, &'a str)> {
        let rivals = self.column(case).filter(|cell| rivals(cell));
        let leads = rivals.filter_map(|cell| Some((self.lead(cell)?, cell.contestant.as_str())));
        leads.min_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// Whom a target compares the subject with.
#[derive(Clone, Copy)]
pub enum Against<'a> {
    Peers,
    Named(&'a [&'a str]),
}

#[derive(Serialize)]
struct Target {
    what: String,
    wanted: String,
    measured: String,
    met: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub name: &'static str,
    title: &'static str,
    command: String,
    machine: machine::Machine,
    pub method: String,
    targets: Vec<Target>,
    tables: Vec<Table>,
}

impl Report {
    pub fn new(name: &'static str, title: &'static str, arguments: &str, method: String) -> Self {
        let command = format!("cargo bench {arguments}").trim_end().to_owned();
        let machine = machine::Machine::this_one();
        Self { name, title, command, machine, method, targets: Vec::new(), tables: Vec::new() }
    }

    /// Fills a table, unless the options leave it out.
    pub fn table(
        &mut self,
        options: &Options,
        title: &str,
        unit: Unit,
        note: &str,
        fill: impl FnOnce(&mut Table),
    ) {
        if options.wants(title) {
            eprintln!("[{}, table {}] {title}", self.name, self.tables.len() + 1);
            let (title, note) = (title.to_owned(), note.to_owned());
            let mut table = Table { title, note, unit, cells: Vec::new() };
            fill(&mut table);
            self.tables.push(table);
        }
    }

    fn find(&self, title: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.title == title)
    }

    /// Compares the subject's lead in one case with the least that is wanted.
    pub fn target(&mut self, title: &str, case: &str, against: Against<'_>, least: f64) {
        let chosen = |cell: &Cell| match against {
            Against::Peers => cell.role == Role::Peer,
            Against::Named(names) => names.contains(&cell.contestant.as_str()),
        };
        if let Some((lead, rival)) =
            self.find(title).and_then(|table| table.least_lead(case, chosen))
        {
            let best = if matches!(against, Against::Peers) { "the fastest peer, " } else { "" };
            let what = format!("{title}: {case}, against {best}{rival}");
            let (wanted, measured) = (format!("{least}× or more"), markdown::times(lead));
            self.targets.push(Target { what, wanted, measured, met: lead >= least });
        }
    }

    /// Compares the subject's own figure in one case with the most that is allowed.
    pub fn ceiling(&mut self, title: &str, case: &str, most: f64) {
        let Some(table) = self.find(title) else { return };
        let subject = table.column(case).find(|cell| cell.role == Role::Subject);
        if let Some(value) = subject.map(Cell::median) {
            let (what, unit) = (format!("{title}: {case}"), table.unit.name);
            let wanted = format!("{} {unit} at most", markdown::figure(most));
            self.targets.push(Target {
                what,
                wanted,
                measured: markdown::figure(value),
                met: value <= most,
            });
        }
    }

    pub fn summary(&self) -> String {
        markdown::targets(self)
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for table in &self.tables {
            fs::write(folder.join(chart::file_name(table)), chart::draw(table))?;
        }
        fs::write(folder.join("raw.json"), serde_json::to_string(self)? + "\n")?;
        fs::write(folder.join("README.md"), markdown::page(self))
    }
}
