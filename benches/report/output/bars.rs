//! A table as an SVG: one panel of bars for each case, each panel to its own scale.

use super::svg::{self, text};
use super::table::{Role, Table, figure};

const PANELS_ACROSS: usize = 4;
const NAMES_WIDTH: usize = 250;
const PANEL_WIDTH: usize = 200;
const LONGEST_BAR: f64 = 135.0;
const ROW_HEIGHT: usize = 20;
const HEADING_HEIGHT: usize = 36;

pub fn file_name(table: &Table) -> String {
    let title = table.title.to_lowercase();
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-") + ".svg"
}

/// Short enough to end before the next panel.
fn label(value: f64) -> String {
    if value < 1e7 { figure(value) } else { format!("{:.0} M", value / 1e6) }
}

fn colour(role: Role) -> &'static str {
    match role {
        Role::Subject => "#d9480f",
        Role::Variant => "#f4a261",
        Role::Peer => "#33658a",
        Role::Plain => "#6c757d",
        Role::Reference => "#ced4da",
    }
}

pub fn draw(table: &Table) -> String {
    let (cases, names) = (table.cases(), table.contestants());
    let band_height = (names.len() + 2) * ROW_HEIGHT;
    let width = NAMES_WIDTH + PANEL_WIDTH * cases.len().clamp(2, PANELS_ACROSS);
    let height = HEADING_HEIGHT + band_height * cases.len().div_ceil(PANELS_ACROSS);
    let mut svg = "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n".to_owned();
    let heading = format!("{}, in {}", table.title, table.unit.name);
    svg += &text(12, 22, "font-size=\"14\" font-weight=\"bold\"", &heading);
    for (panel, case) in cases.iter().enumerate() {
        let left = NAMES_WIDTH + PANEL_WIDTH * (panel % PANELS_ACROSS);
        let top = HEADING_HEIGHT + band_height * (panel / PANELS_ACROSS) + ROW_HEIGHT;
        svg += &text(left, top - 6, "font-size=\"11\" font-weight=\"bold\"", case);
        let largest =
            table.column(case).map(|cell| cell.median()).fold(f64::MIN_POSITIVE, f64::max);
        for (row, name) in names.iter().enumerate() {
            let y = top + row * ROW_HEIGHT;
            if panel % PANELS_ACROSS == 0 {
                svg += &text(left - 8, y + 12, "text-anchor=\"end\"", name);
            }
            if let Some(cell) = table.cell(case, name) {
                let (bar, fill) =
                    ((cell.median() / largest * LONGEST_BAR).max(1.0), colour(cell.role));
                svg += &format!(
                    "<rect x=\"{left}\" y=\"{y}\" width=\"{bar:.1}\" height=\"15\" fill=\"{fill}\"/>\n"
                );
                svg += &text(left + bar as usize + 5, y + 12, "", &label(cell.median()));
            }
        }
    }
    svg::document(width, height, "#212529", &svg)
}
