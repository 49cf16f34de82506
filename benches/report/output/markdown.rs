//! A report as a page.

use super::{Cell, Report, Role, Table, chart};

pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || value.fract() == 0.0 => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 4,
    };
    format!("{value:.decimals$}")
}

pub fn times(ratio: f64) -> String {
    format!("{}×", figure(ratio))
}

fn row(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    cells.into_iter().fold("|".to_owned(), |row, cell| format!("{row} {} |", cell.as_ref())) + "\n"
}

pub fn targets(report: &Report) -> String {
    let mut text = row(["What", "Target", "Measured", ""]) + &row(["---"; 4]);
    for target in &report.targets {
        let verdict = if target.met { "met" } else { "**missed**" };
        text += &row([&target.what, &target.wanted, &target.measured, verdict]);
    }
    text
}

fn losses(report: &Report) -> String {
    let mut text = String::new();
    for table in &report.tables {
        for case in table.cases() {
            let is_rival = |cell: &Cell| matches!(cell.role, Role::Peer | Role::Plain);
            if let Some((lead, rival)) =
                table.least_lead(case, is_rival).filter(|lead| lead.0 < 1.0)
            {
                text += &format!("- {}: {case}, {} against {rival}.\n", table.title, times(lead));
            }
        }
    }
    if text.is_empty() { "Nowhere in this run.\n".to_owned() } else { text }
}

fn cell_text(table: &Table, cell: &Cell) -> String {
    let (mut text, (low, high)) = (figure(cell.median()), cell.range());
    if high > low && cell.median() > 0.0 {
        text += &format!(" ±{:.0}%", 50.0 * (high - low) / cell.median());
    }
    match table.lead(cell) {
        _ if cell.role == Role::Subject => format!("**{text}**"),
        Some(lead) if lead.is_finite() => format!("{text} ({})", times(lead)),
        _ => text,
    }
}

fn section(table: &Table) -> String {
    let Table { title, note, unit, .. } = table;
    let better = if unit.more_is_better { "more" } else { "less" };
    let (cases, chart) = (table.cases(), chart::file_name(table));
    let mut text = format!("## {title}\n\n{note}\n\nIn {}; {better} is better.\n\n", unit.name);
    text += &row([""].iter().chain(&cases));
    text += &row(["---"].into_iter().chain(cases.iter().map(|_| "---:")));
    for name in table.distinct(|cell| &cell.contestant) {
        let cells = cases.iter().map(|case| {
            let cell = table.column(case).find(|cell| cell.contestant == name);
            cell.map_or_else(String::new, |cell| cell_text(table, cell))
        });
        text += &row([name.to_owned()].into_iter().chain(cells));
    }
    text + &format!("\n![{title}]({chart})\n")
}

pub fn page(report: &Report) -> String {
    let Report { title, command, machine, method, .. } = report;
    let sections: Vec<String> = report.tables.iter().map(section).collect();
    format!(
        "# {title}\n\n\
         Made by `{command}` on {}, {} cores, {}, with {}. Every round is in [raw.json](raw.json).\n\n\
         ## Targets\n\n{}\n## Where hotcount loses\n\n{}\n## Method\n\n{method}\n\n\
         A cell gives the median of the rounds, half their range as ±, and in brackets how many \
         times better the bold row is: the median of the ratios within each round. Only the ratios \
         carry over to other machines.\n\n{}",
        machine.cpu,
        machine.cores,
        machine.system,
        machine.compiler,
        targets(report),
        losses(report),
        sections.join("\n"),
    )
}
