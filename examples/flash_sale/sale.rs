//! Sends a crowd of buyers into a shop.

use std::sync::RwLock;
use std::time::Duration;
use std::{io, panic, thread};

use crate::shops::Shop;

pub struct Crowd {
    pub buyers: u64,
    pub threads: u64,
    pub payment: Duration,
}

impl Crowd {
    /// Returns how many buyers got a unit, by their own count rather than the shop's.
    pub fn storm(&self, shop: &dyn Shop) -> io::Result<u64> {
        // Unlike a barrier, this also lets the others go if one thread fails to start.
        let doors = &RwLock::new(());
        let pay = &|| thread::sleep(self.payment);
        thread::scope(|scope| {
            let closed = doors.write();
            let mut tills = Vec::new();
            for index in 0..self.threads {
                let extra = u64::from(index < self.buyers % self.threads);
                let buyers = self.buyers / self.threads + extra;
                tills.push(thread::Builder::new().spawn_scoped(scope, move || {
                    drop(doors.read());
                    (0..buyers).map(|_| u64::from(shop.sell_one(pay))).sum::<u64>()
                })?);
            }
            drop(closed);
            let sold = tills.into_iter().map(|till| till.join());
            Ok(sold.map(|sold| sold.unwrap_or_else(|cause| panic::resume_unwind(cause))).sum())
        })
    }
}
