//! A figure that a report puts first: one value for each run, and perhaps a target.

use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
pub enum Target {
    /// A ratio, in which more is better.
    AtLeast(f64),
    /// A figure, and the name of its unit.
    AtMost(f64, &'static str),
    /// Likewise, for a figure in which more is better.
    Floor(f64, &'static str),
}

#[derive(Serialize)]
pub struct Finding {
    pub what: String,
    /// Whom the ratio was to be taken against. Empty for a figure that is no ratio.
    pub against: String,
    /// The strongest of those, which may differ from run to run.
    pub rivals: Vec<String>,
    /// None for a headline.
    pub target: Option<Target>,
    pub runs: Vec<f64>,
}

impl Finding {
    pub fn is_repeated_by(&self, later: &Self) -> bool {
        (&self.what, &self.against) == (&later.what, &later.against)
    }

    pub fn add_run(&mut self, later: Self) {
        self.runs.extend(later.runs);
        for rival in later.rivals {
            if !self.rivals.contains(&rival) {
                self.rivals.push(rival);
            }
        }
    }

    pub fn runs_on_target(&self) -> usize {
        let met = |value: &&f64| match self.target {
            Some(Target::AtLeast(least) | Target::Floor(least, _)) => **value >= least,
            Some(Target::AtMost(most, _)) => **value <= most,
            None => false,
        };
        self.runs.iter().filter(met).count()
    }
}
