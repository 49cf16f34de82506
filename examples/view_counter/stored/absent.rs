//! Stands in for the store in a build that has none.

use hotcount::CounterMap;
use prometheus_client::registry::Registry;

use crate::counts::Listing;
use crate::error::Error;
use crate::options::Options;

pub enum Stored {}

impl Stored {
    pub async fn open(options: &Options, _: &CounterMap<String>) -> Result<Self, String> {
        let cause = crate::common::no_store(&options.store);
        Err(format!("cannot open the store: {cause}, or use --store memory"))
    }

    pub fn count(&self, _: &str, _: i64) -> Result<(), Error> {
        match *self {}
    }

    pub async fn views(&self, _: &str) -> Result<i64, Error> {
        match *self {}
    }

    pub async fn list(&self, _: &CounterMap<String>) -> Result<Listing, Error> {
        match *self {}
    }

    pub fn register_metrics(&self, _: &mut Registry) {
        match *self {}
    }

    pub async fn close(&self) -> Result<(), String> {
        match *self {}
    }
}
