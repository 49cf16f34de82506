//! Throughput as an SVG of lines over the thread count, with both axes logarithmic.
//!
//! The chart has no background, and its colours are middle tones, so it suits light and dark pages.

use super::svg::{self, text};
use super::table::{Table, figure};
use crate::race::threads_label;

pub const FILE_NAME: &str = "scaling.svg";

const WIDTH: usize = 860;
const HEIGHT: usize = 470;
const LEFT: usize = 64;
const RIGHT: usize = 560;
const TOP: usize = 62;
const BOTTOM: usize = 420;
/// Between the plot's sides and its outer points.
const INSET: usize = 24;
const LABEL_HEIGHT: usize = 17;
const GREY: &str = "#767d86";

/// One contestant of the table.
pub struct Line {
    pub contestant: &'static str,
    pub colour: &'static str,
    pub dashed: bool,
}

pub struct Scaling {
    /// The title of a table with a case for each of `threads`.
    pub table: &'static str,
    pub heading: &'static str,
    pub threads: Vec<usize>,
    pub lines: Vec<Line>,
}

/// Where a thread count and a throughput lie in the picture.
struct Axes {
    most_threads: usize,
    /// The labelled throughputs, rising. The first and last are the plot's edges.
    ticks: Vec<f64>,
}

impl Axes {
    fn around(most_threads: usize, rates: impl Iterator<Item = f64> + Clone) -> Self {
        let (low, high) = (rates.clone().fold(f64::MAX, f64::min), rates.fold(0.0, f64::max));
        let round = |power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power));
        let all: Vec<f64> = (-2..9).flat_map(round).collect();
        let first = all.iter().rposition(|tick| *tick < low).unwrap_or(0);
        let last = all.iter().position(|tick| *tick > high).unwrap_or(all.len() - 1);
        Self { most_threads, ticks: all[first..=last.max(first + 1)].to_vec() }
    }

    fn x(&self, threads: usize) -> usize {
        let share = (threads as f64).ln() / (self.most_threads as f64).ln();
        LEFT + INSET + (share * (RIGHT - LEFT - 2 * INSET) as f64) as usize
    }

    fn y(&self, rate: f64) -> usize {
        let (low, high) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        let share = (rate / low).ln() / (high / low).ln();
        BOTTOM - (share * (BOTTOM - TOP) as f64) as usize
    }
}

fn grid(axes: &Axes, threads: &[usize], cores: usize) -> String {
    let mut svg = String::new();
    if cores < axes.most_threads {
        let (left, height) = (axes.x(cores), BOTTOM - TOP);
        svg += &format!(
            "<rect x=\"{left}\" y=\"{TOP}\" width=\"{}\" height=\"{height}\" fill-opacity=\"0.13\"/>\n",
            RIGHT - left
        );
        let note = format!("oversubscribed: more threads than the {cores} cores");
        svg += &text(RIGHT, TOP - 6, "text-anchor=\"end\" font-style=\"italic\"", &note);
    }
    for tick in &axes.ticks {
        let y = axes.y(*tick);
        svg += &format!(
            "<path d=\"M{LEFT} {y}H{RIGHT}\" stroke=\"{GREY}\" stroke-opacity=\"0.3\"/>\n"
        );
        svg += &text(LEFT - 8, y + 4, "text-anchor=\"end\"", &figure(*tick));
    }
    let centred = "text-anchor=\"middle\"";
    for count in threads {
        svg += &text(axes.x(*count), BOTTOM + 18, centred, &count.to_string());
    }
    svg + &text((LEFT + RIGHT) / 2, BOTTOM + 38, centred, "threads")
}

/// Moves labels apart, keeping their order. `wanted` runs from the top of the picture down.
fn spread(wanted: &[usize]) -> Vec<usize> {
    let mut placed = wanted.to_vec();
    for index in 1..placed.len() {
        placed[index] = placed[index].max(placed[index - 1] + LABEL_HEIGHT);
    }
    for (from_last, y) in placed.iter_mut().rev().enumerate() {
        *y = (*y).min(BOTTOM - from_last * LABEL_HEIGHT);
    }
    placed
}

impl Scaling {
    pub(super) fn draw(&self, table: &Table, cores: usize) -> String {
        let rate = |line: &Line, threads| {
            let cell = table.cell(&threads_label(threads), line.contestant);
            cell.expect("a figure for each line and thread count").median()
        };
        let most_threads = self.threads.iter().copied().fold(2, usize::max);
        let rates =
            self.lines.iter().flat_map(|line| self.threads.iter().map(move |n| rate(line, *n)));
        let axes = Axes::around(most_threads, rates);

        let mut svg = text(12, 22, "font-size=\"15\" font-weight=\"bold\"", self.heading);
        svg += &text(12, 40, "", &format!("{}, on a logarithmic scale", table.unit.name));
        svg += &grid(&axes, &self.threads, cores);
        let at_cores = format!("at {}", threads_label(cores));
        svg += &text(WIDTH - 12, TOP - 6, "text-anchor=\"end\"", &at_cores);

        let end = |line: &Line| axes.y(rate(line, most_threads));
        let mut lines: Vec<&Line> = self.lines.iter().collect();
        lines.sort_by_key(|line| end(line));
        let label_heights = spread(&lines.iter().map(|line| end(line)).collect::<Vec<_>>());
        for (line, label_y) in lines.into_iter().zip(label_heights) {
            let Line { contestant, colour, dashed } = line;
            let points: Vec<_> =
                self.threads.iter().map(|n| (axes.x(*n), axes.y(rate(line, *n)))).collect();
            let path: Vec<_> = points.iter().map(|(x, y)| format!("{x} {y}")).collect();
            let dashes = if *dashed { "6 4" } else { "none" };
            let stroke = format!("fill=\"none\" stroke=\"{colour}\" stroke-dasharray=\"{dashes}\"");
            svg += &format!("<path d=\"M{}\" {stroke} stroke-width=\"2.2\"/>\n", path.join("L"));
            for (x, y) in points {
                svg += &format!("<circle cx=\"{x}\" cy=\"{y}\" r=\"3.2\" fill=\"{colour}\"/>\n");
            }
            // A sample of the line stands before its label.
            svg += &format!(
                "<path d=\"M{} {label_y}h26\" {stroke} stroke-width=\"2.2\"/>\n",
                RIGHT + 8
            );
            let style = format!("fill=\"{colour}\" font-weight=\"bold\"");
            svg += &text(RIGHT + 40, label_y + 4, &style, contestant);
            let value = figure(rate(line, cores));
            svg += &text(WIDTH - 12, label_y + 4, &format!("{style} text-anchor=\"end\""), &value);
        }
        svg::document(WIDTH, HEIGHT, GREY, &svg)
    }
}
