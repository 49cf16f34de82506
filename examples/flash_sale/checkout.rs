//! A checkout: each buyer holds a cart while paying, and some never come back.

use std::time::Duration;

use hotcount::store::ErrorKind;
use hotcount::{Counter, StoredStock};
use tokio::time::sleep;

use crate::Options;
use crate::orders::Orders;
use crate::retry::{Failure, RETRY_AFTER, settle};

pub struct Checkout {
    stock: StoredStock<String>,
    orders: Orders,
    /// The item on sale, and two extras of which each cart has one.
    items: [String; 3],
    lifetime: Duration,
    cancelled: Counter,
    abandoned: Counter,
}

impl Checkout {
    pub async fn open(
        stock: StoredStock<String>,
        url: &str,
        options: &Options,
    ) -> Result<Self, Failure> {
        let items = ["", "-case", "-strap"].map(|extra| format!("{}{extra}", options.item));
        for item in &items {
            settle(|| stock.set_if_absent(item, options.stock)).await?;
        }
        let (orders, lifetime) = (Orders::open(url).await?, Duration::from_millis(options.hold_ms));
        Ok(Self {
            stock,
            orders,
            items,
            lifetime,
            cancelled: Counter::new(),
            abandoned: Counter::new(),
        })
    }

    /// Returns whether the buyer got the cart.
    pub async fn serve(&self, order: &str, buyer: u64, payment: Duration) -> Result<bool, Failure> {
        use ErrorKind::{Expired, Insufficient, Released};

        let cart = [(&*self.items[0], 1), (&*self.items[1 + buyer as usize % 2], 2)];
        match settle(|| self.stock.hold(order, &cart, self.lifetime)).await {
            // A copy that repeats a crashed one's orders finds some of their holds ended.
            Err(error) if matches!(error.kind(), Insufficient | Expired | Released) => {
                return Ok(false);
            }
            held => held?,
        }
        sleep(payment).await;
        match buyer % 10 {
            // The buyer walks away, and some copy returns the units when the hold expires.
            0 | 1 => self.abandoned.inc(),
            2 => self.cancelled.add(settle(|| self.stock.cancel(order)).await?.into()),
            _ => return self.orders.place(&self.stock, order).await,
        }
        Ok(false)
    }

    /// Waits until every copy's holds have ended, and says what became of this one's.
    pub async fn close(&self) -> Result<String, Failure> {
        while settle(|| self.stock.held(&self.items[0])).await? > 0 {
            sleep(RETRY_AFTER).await;
        }
        Ok(format!("cancelled {}, abandoned {}", self.cancelled.get(), self.abandoned.get()))
    }
}
