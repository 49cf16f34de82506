//! The stretches of time that a chart can show.

use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Span {
    Hour,
    Day,
    Month,
}

impl Span {
    pub const ALL: [Self; 3] = [Self::Hour, Self::Day, Self::Month];

    pub fn name(self) -> &'static str {
        ["hour", "day", "month"][self as usize]
    }

    /// The length of each of its periods.
    pub fn period(self) -> Duration {
        Duration::from_secs([60, 3600, 86_400][self as usize])
    }

    /// How many periods it has, with the one that is under way.
    #[cfg(feature = "engine")]
    pub fn periods(self) -> u32 {
        [60, 24, 30][self as usize]
    }
}
