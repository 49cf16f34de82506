//! One copy of a shop whose stock is in a database, which other copies sell from too.

use std::error::Error;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hotcount::store::{self, ErrorKind};
use hotcount::{Counter, Engine, StoredCounters, StoredStock};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::Options;

/// How long one call is retried before the copy gives up.
const PATIENCE: Duration = Duration::from_secs(120);
const RETRY_AFTER: Duration = Duration::from_millis(100);

static RETRIES: Counter = Counter::new();

type Failure = Box<dyn Error + Send + Sync>;

struct Shop {
    options: Options,
    /// The start of this copy's request ids.
    copy: String,
    stock: StoredStock<String>,
    tickets: StoredCounters<String>,
    next_buyer: AtomicU64,
    sold: Counter,
}

#[tokio::main]
pub async fn sell(url: &str, options: Options) -> Result<(), Failure> {
    crate::common::show_warnings();
    let store = store::connect(url).await?;
    // Starting writes to the store too, so it can meet another copy's lock.
    let engine = settle(|| Engine::builder(store.clone()).start()).await?;
    let shop = Arc::new(Shop {
        copy: options.copy.clone().unwrap_or_else(|| format!("{:016x}", rand::random::<u64>())),
        options,
        stock: settle(|| engine.stock("flash_sale")).await?,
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
        return Err(format!("{error}\nthis copy stopped after {sold} sales; {advice}").into());
    }
    let left = settle(|| shop.stock.available(item)).await?;
    let (refused, retries) = (buyers - sold, RETRIES.get());
    let books = format!("sold {sold}, refused {refused}, retried {retries}, left {left}");
    writeln!(io::stdout(), "copy {copy}: {books}")?;
    Ok(engine.shutdown(Duration::from_secs(10)).await?)
}

impl Shop {
    async fn till(self: Arc<Self>) -> Result<(), Failure> {
        let next = |buyer| (buyer < self.options.buyers).then(|| buyer + 1);
        while let Ok(buyer) = self.next_buyer.fetch_update(Relaxed, Relaxed, next) {
            self.serve(&format!("{}-{buyer}", self.copy)).await?;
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

/// Repeats a call until it has an answer. The request id stays the same, so a call that had been
/// applied is not applied again.
async fn settle<T, F>(call: impl Fn() -> F) -> Result<T, store::Error>
where
    F: Future<Output = Result<T, store::Error>>,
{
    let began = Instant::now();
    loop {
        match call().await {
            Err(error) if began.elapsed() >= PATIENCE => return Err(error),
            Err(error) if error.is_retryable() => {}
            answer => return answer,
        }
        RETRIES.inc();
        sleep(RETRY_AFTER).await;
    }
}
