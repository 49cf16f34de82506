//! A contestant as a row of the tables.

use std::time::Duration;

use tokio::runtime::Runtime;

use super::contestant::{Contestant, Setup};
use super::flood::{self, Flood, Work};
use super::lone;
use super::paced::{self, Demand};
use crate::output::{Role, Table};

pub struct Entry {
    pub name: &'static str,
    pub role: Role,
    pub store: &'static str,
    pub contests: Box<dyn Contests>,
}

impl Entry {
    pub fn is_ours(&self) -> bool {
        matches!(self.role, Role::Subject | Role::Variant)
    }
}

/// Hides a contestant's type from the tables, while its timed loops are still compiled for it alone.
pub trait Contests {
    fn setups(&self) -> Vec<Setup>;
    fn flood(&self, work: &Work, setup: Setup, time: Duration) -> Flood;
    fn paced(&self, demand: Demand, is_ours: bool) -> Vec<u64>;
    fn lone(&self, table: &mut Table, name: &str, role: Role, calls: u64);
}

/// Each turn has a runtime of its own, since nothing else ends limitador's background task.
fn runtime() -> Runtime {
    Runtime::new().expect("a runtime")
}

impl<C: Contestant> Contests for C {
    fn setups(&self) -> Vec<Setup> {
        Contestant::setups(self)
    }

    fn flood(&self, work: &Work, setup: Setup, time: Duration) -> Flood {
        runtime().block_on(flood::run(self, work, setup, time))
    }

    fn paced(&self, demand: Demand, is_ours: bool) -> Vec<u64> {
        runtime().block_on(paced::run(self, demand, is_ours))
    }

    fn lone(&self, table: &mut Table, name: &str, role: Role, calls: u64) {
        runtime().block_on(lone::run(self, table, name, role, calls));
    }
}
