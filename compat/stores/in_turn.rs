// One version's part in a handover: it writes one of everything, or checks what the other wrote.

use std::time::Duration;

use super::version::store::{self, Column, ErrorKind};
use super::version::{Engine, EngineBuilder, Unflushed};
use crate::{Database, Outcome};

pub const PATIENCE: Duration = Duration::from_secs(60);

const TEXT: &str = "/café 'a' \"b\" \\ {c}:d";
const BYTES: &[u8] = &[0, 1, 255];
/// More than a double holds exactly.
const LARGE: i64 = (1 << 53) + 1;

pub async fn builder(database: &Database) -> Outcome<EngineBuilder> {
    Ok(Engine::builder(store::connect(&database.url).await?).timeout(PATIENCE))
}

/// An engine that prunes eight times a second, as its short retention makes it.
pub async fn pruner(database: &Database) -> Outcome<Engine> {
    Ok(builder(database).await?.keep_ledger_for(Duration::from_secs(1)).start().await?)
}

fn kind<T>(result: Result<T, store::Error>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// Returns two files of unflushed counts, of which the first has been replayed.
pub async fn write(database: &Database) -> Outcome<[Vec<u8>; 2]> {
    let engine = builder(database).await?.start().await?;
    add_to_each_counter(&engine, database, 1).await?;
    if database.has_calls {
        write_requests(&engine).await?;
        let forgetful = builder(database).await?.keep_request_ids_for(Duration::from_millis(1));
        let forgetful = forgetful.start().await?;
        forgetful.counters::<i64>("brief").await?.add_once("brief", &1, 1).await?;
        forgetful.shutdown(PATIENCE).await?;
    }
    if database.has_columns {
        let seats = engine.stock_in::<i64>("seats", Column::new("posts", "seats")).await?;
        seats.take("seat", &1, 3).await?;
    }
    let files = [leave_unflushed(database, 10).await?, leave_unflushed(database, 100).await?];
    engine.replay(&Unflushed::from_bytes(&files[0])?).await?;
    engine.shutdown(PATIENCE).await?;
    Ok(files)
}

async fn add_to_each_counter(engine: &Engine, database: &Database, delta: i64) -> Outcome {
    engine.counters::<String>("text").await?.add(TEXT, delta)?;
    engine.counters::<i64>("integer").await?.add(&i64::MIN, -delta)?;
    engine.counters::<Vec<u8>>("bytes").await?.add(BYTES, delta * LARGE)?;
    if database.has_columns {
        engine.counters_in::<i64>("likes", Column::new("posts", "likes")).await?.add(&1, delta)?;
    }
    Ok(())
}

async fn write_requests(engine: &Engine) -> Outcome {
    let calls = engine.counters::<String>("calls").await?;
    calls.set(TEXT, LARGE).await?;
    calls.add_once("add", TEXT, 2).await?;
    calls.add_and_get(TEXT, 5).await?;
    calls.set("removed", 1).await?;
    calls.remove("removed").await?;

    let sale = engine.stock::<Vec<u8>>("sale").await?;
    sale.put("put", BYTES, 10).await?;
    sale.take("kept", BYTES, 2).await?;
    sale.take("returned", BYTES, 3).await?;
    sale.release("returned", BYTES).await?;
    sale.release("early", BYTES).await?;
    sale.set_if_absent(b"last", 1).await?;
    sale.take("last", b"last", 1).await?;
    Ok(())
}

/// The file has a writer with a batch in the ledger, and writers that have sent nothing.
async fn leave_unflushed(database: &Database, delta: i64) -> Outcome<Vec<u8>> {
    let engine = builder(database).await?.flush_every(60 * PATIENCE).start().await?;
    engine.counters::<String>("text").await?.add(TEXT, 1000)?;
    engine.flush().await?;
    add_to_each_counter(&engine, database, delta).await?;
    // The store cannot answer this shutdown: its clock skips every wait, and the join below blocks
    // the test's only thread, which drives the connections.
    let shut_down = std::thread::spawn(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().start_paused(true).build().unwrap();
        runtime.block_on(engine.shutdown(Duration::ZERO))
    });
    let error = shut_down.join().unwrap().expect_err("the shutdown had no time to flush");
    assert_eq!(error.unflushed().adds().count(), 3 + usize::from(database.has_columns));
    Ok(error.unflushed().to_bytes())
}

/// Replays the files and repeats the requests of `write`. Any number of checks leave one result.
pub async fn check(database: &Database, files: &[Vec<u8>]) -> Outcome {
    let engine = builder(database).await?.start().await?;
    for file in files {
        engine.replay(&Unflushed::from_bytes(file)?).await?;
    }
    assert_eq!(kind(engine.counters::<i64>("text").await), Some(ErrorKind::Mismatch));
    let text = engine.counters::<String>("text").await?;
    assert_eq!(text.get_fresh(TEXT).await?, 2111);
    assert_eq!(text.scan(None, 9).await?, [(TEXT.to_owned(), 2111)]);
    let integer = engine.counters::<i64>("integer").await?;
    assert_eq!(integer.get_fresh(&i64::MIN).await?, -111);
    assert_eq!(integer.top(9).await?, [(i64::MIN, -111)]);
    let bytes = engine.counters::<Vec<u8>>("bytes").await?;
    assert_eq!(bytes.get_fresh(BYTES).await?, 111 * LARGE);
    assert_eq!(bytes.top(9).await?, [(BYTES.to_vec(), 111 * LARGE)]);
    if database.has_calls {
        repeat_requests(&engine).await?;
    }
    if database.has_columns {
        let likes = engine.counters_in::<i64>("likes", Column::new("posts", "likes")).await?;
        assert_eq!(likes.get_fresh(&1).await?, 211);
        let seats = engine.stock_in::<i64>("seats", Column::new("posts", "seats")).await?;
        seats.take("seat", &1, 3).await?;
        assert_eq!(seats.available(&1).await?, 7);
    }
    Ok(engine.shutdown(PATIENCE).await?)
}

async fn repeat_requests(engine: &Engine) -> Outcome {
    let calls = engine.counters::<String>("calls").await?;
    assert_eq!(calls.add_once("add", TEXT, 2).await?, LARGE + 2);
    assert_eq!(kind(calls.add_once("add", TEXT, 3).await), Some(ErrorKind::IdReused));
    assert_eq!(calls.scan(None, 9).await?, [(TEXT.to_owned(), LARGE + 7)]);

    let sale = engine.stock::<Vec<u8>>("sale").await?;
    sale.put("put", BYTES, 10).await?;
    sale.take("kept", BYTES, 2).await?;
    assert_eq!(kind(sale.take("returned", BYTES, 3).await), Some(ErrorKind::Released));
    assert_eq!(kind(sale.take("early", BYTES, 1).await), Some(ErrorKind::Released));
    assert!(!sale.release("returned", BYTES).await?);
    assert_eq!(sale.available(BYTES).await?, 8);
    // The first check releases the other version's take, and a later one finds that done.
    assert!(!sale.set_if_absent(b"last", 9).await?);
    sale.release("last", b"last").await?;
    assert_eq!(sale.available(b"last").await?, 1);
    Ok(())
}

/// Prunes until the short-lived id of `write` is gone. The next `check` finds all else kept.
pub async fn outlive_an_id(database: &Database) -> Outcome {
    if !database.has_calls {
        return Ok(());
    }
    let (pruner, engine) = (pruner(database).await?, builder(database).await?.start().await?);
    let brief = engine.counters::<i64>("brief").await?;
    let forgotten = async {
        while brief.add_once("brief", &1, 1).await? == 1 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Outcome::Ok(())
    };
    tokio::time::timeout(PATIENCE, forgotten).await.map_err(|_| "the id was never pruned")??;
    pruner.shutdown(PATIENCE).await?;
    Ok(engine.shutdown(PATIENCE).await?)
}
