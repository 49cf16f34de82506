//! Two ways to sell a unit.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use hotcount::Stock;

pub trait Shop: Sync {
    /// Calls `pay` if a unit is left, and tells whether it sold one.
    fn sell_one(&self, pay: &dyn Fn()) -> bool;

    /// What the shop's own books say is left.
    fn left(&self) -> u64;
}

/// `SELECT stock`, then `UPDATE … SET stock = ?`. Each step is atomic, but the pair is not.
pub struct CheckThenWrite(AtomicU64);

impl CheckThenWrite {
    pub fn new(units: u64) -> Self {
        Self(AtomicU64::new(units))
    }
}

impl Shop for CheckThenWrite {
    fn sell_one(&self, pay: &dyn Fn()) -> bool {
        let seen = self.0.load(SeqCst);
        if seen == 0 {
            return false;
        }
        pay();
        // The bug: this erases every sale made since the load.
        self.0.store(seen - 1, SeqCst);
        true
    }

    fn left(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

/// Checks and takes in one step.
pub struct Reserving(Stock);

impl Reserving {
    pub fn new(units: u64) -> Self {
        Self(Stock::new(units))
    }
}

impl Shop for Reserving {
    fn sell_one(&self, pay: &dyn Fn()) -> bool {
        let Ok(unit) = self.0.reserve(1) else { return false };
        // Were the payment to fail, dropping the reservation would put the unit back on sale.
        pay();
        unit.commit();
        true
    }

    fn left(&self) -> u64 {
        self.0.available()
    }
}
