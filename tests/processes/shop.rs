//! A copy of the flash sale, which takes a unit and then a ticket for each order.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::process::{Process, example, wait_for};

pub const STOCK: usize = 2000;
/// Two copies cannot sell out, so each of three has sales to make however late it starts.
pub const BUYERS: usize = 800;
/// The most orders that a copy has open.
pub const TILLS: usize = 8;

/// Tickets by order id.
pub type Receipts = BTreeMap<String, usize>;

pub struct Shop {
    pub process: Process,
    output: PathBuf,
}

impl Shop {
    pub fn open(url: &str, dir: &Path, copy: &str) -> Self {
        Self::open_with(url, dir, copy, &[])
    }

    pub fn open_with(url: &str, dir: &Path, copy: &str, flags: &[&str]) -> Self {
        let output = dir.join(format!("{copy}-{:016x}.log", rand::random::<u64>()));
        let mut command = example("flash_sale");
        command.args(["--store", url, "--copy", copy, "--receipts"]).args(flags);
        // The payment makes the sale last long enough for a fault to land in it.
        let payment = ("--pay-micros", 30_000);
        for (flag, n) in [("--stock", STOCK), ("--buyers", BUYERS), ("--threads", TILLS), payment] {
            command.args([flag, &n.to_string()]);
        }
        let file = File::options().create(true).append(true).open(&output).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        Self { process: Process(command.spawn().unwrap()), output }
    }

    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// The sales that it has confirmed to its buyers so far.
    pub fn receipts(&self) -> Receipts {
        let receipt = |line: &str| {
            let line = line.strip_prefix("ticket ")?.strip_suffix('\n')?;
            let (ticket, order) = line.split_once(" for order ")?;
            Some((order.to_owned(), ticket.parse().unwrap()))
        };
        self.output().split_inclusive('\n').filter_map(receipt).collect()
    }

    pub fn wait_for_sales(&self, sales: usize) {
        wait_for("sales", || (self.receipts().len() >= sales).then_some(()));
    }

    pub fn finish(&mut self) -> Receipts {
        let status = self.process.wait();
        let (output, receipts) = (self.output(), self.receipts());
        assert!(status.success(), "{output}");
        assert!(output.contains(&format!("sold {},", receipts.len())), "{output}");
        receipts
    }
}
