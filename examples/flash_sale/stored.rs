//! One copy of a shop whose stock is in a database, which other copies sell from too.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hotcount::store::{self, ErrorKind};
use hotcount::{Counter, Engine, StoredCounters, StoredStock};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::Options;
use crate::checkout::Checkout;
use crate::retry::{Failure, RETRIES, settle};

struct Shop {
    options: Options,
    /// The start of this copy's request ids.
    copy: String,
    stock: StoredStock<String>,
    tickets: StoredCounters<String>,
    checkout: Option<Checkout>,
    next_buyer: AtomicU64,
    sold: Counter,
}

#[tokio::main]
pub async fn sell(url: &str, options: Options) -> Result<(), Failure> {
    crate::common::show_warnings();
    let store = store::connect(url).await?;
    // Starting writes to the store too, so it can meet another copy's lock.
    let engine = settle(|| Engine::builder(store.clone()).start()).await?;
    let stock = settle(|| engine.stock("flash_sale")).await?;
    let checkout = match options.checkout {
        true => Some(Checkout::open(stock.clone(), url, &options).await?),
        false => None,
    };
    let shop = Arc::new(Shop {
        copy: options.copy.clone().unwrap_or_else(|| format!("{:016x}", rand::random::<u64>())),
        options,
        stock,
        checkout,
        tickets: settle(|| engine.counters("flash_sale_tickets")).await?,
        next_buyer: AtomicU64::new(0),
        sold: Counter::new(),
    });
    let Options { item, stock, buyers, threads, .. } = &shop.options;
    // Every copy offers the first stock, and the store takes one offer.
    settle(|| shop.stock.set_if_absent(item, *stock)).await?;

    let tills: JoinSet<_> = (0..*threads).map(|_| Arc::clone(&shop).till()).collect();
    let served: Result<(), Failure> = tills.join_all().await.into_iter().collect();
    let (copy, sold) = (&shop.copy, shop.sold.get().cast_unsigned());
    if let Err(error) = served {
        let advice = format!("run it again with --copy {copy} to settle its open orders");
        return Err(format!("{error:#}\nthis copy stopped after {sold} sales; {advice}").into());
    }
    let carts = match &shop.checkout {
        Some(checkout) => format!("not sold {} ({})", buyers - sold, checkout.close().await?),
        None => format!("refused {}", buyers - sold),
    };
    let left = settle(|| shop.stock.available(item)).await?;
    let books = format!("sold {sold}, {carts}, retried {}, left {left}", RETRIES.get());
    writeln!(io::stdout(), "copy {copy}: {books}")?;
    Ok(engine.shutdown(Duration::from_secs(10)).await?)
}

impl Shop {
    async fn till(self: Arc<Self>) -> Result<(), Failure> {
        let next = |buyer| (buyer < self.options.buyers).then(|| buyer + 1);
        while let Ok(buyer) = self.next_buyer.fetch_update(Relaxed, Relaxed, next) {
            let order = format!("{}-{buyer}", self.copy);
            let payment = Duration::from_micros(self.options.pay_micros);
            match &self.checkout {
                None => self.serve(&order).await?,
                Some(checkout) if checkout.serve(&order, buyer, payment).await? => {
                    self.sold.inc();
                    if self.options.receipts {
                        writeln!(io::stdout(), "cart for order {order}")?;
                    }
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    async fn serve(&self, order: &str) -> Result<(), Failure> {
        let Options { item, pay_micros, receipts, .. } = &self.options;
        match settle(|| self.stock.take(order, item, 1)).await {
            Err(error) if error.kind() == ErrorKind::Insufficient => return Ok(()),
            taken => taken?,
        }
        // Were the payment to fail, `release(order, item)` would put the unit back on sale.
        if *pay_micros > 0 {
            sleep(Duration::from_micros(*pay_micros)).await;
        }
        let ticket = settle(|| self.tickets.add_once(order, item, 1)).await?;
        self.sold.inc();
        if *receipts {
            writeln!(io::stdout(), "ticket {ticket} for order {order}")?;
        }
        Ok(())
    }
}
