//! A release and today's code on one database: one after the other, and both at once.
//!
//! The `format` tests in `tests/` read fixed data. These run the release itself.

mod database;

use database::Database;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

macro_rules! steps_of {
    ($module:ident, $version:ident) => {
        #[allow(deprecated)]
        mod $module {
            use $version as version;
            pub mod in_turn {
                include!("in_turn.rs");
            }
            pub mod at_once {
                include!("at_once.rs");
            }
        }
    };
}

steps_of!(released, release);
steps_of!(today, hotcount);

/// `$first` sets the database up and fills it, `$second` takes over, and `$first` comes back.
macro_rules! hand_over {
    ($database:expr, $first:ident, $second:ident) => {{
        let database = $database;
        let files = $first::in_turn::write(&database).await?;
        $second::in_turn::check(&database, &files).await?;
        $second::in_turn::outlive_an_id(&database).await?;
        $first::in_turn::check(&database, &files).await
    }};
}

async fn run_both(database: Database) -> Outcome {
    let round_start = tokio::sync::Barrier::new(2);
    let (old, new) = tokio::try_join!(
        released::at_once::serve(&database, "released", &round_start),
        today::at_once::serve(&database, "today", &round_start),
    )?;
    assert_eq!(old.shared_answers, new.shared_answers, "an id has one answer for both versions");
    let sold = old.sold + new.sold;
    released::at_once::check(&database, sold).await?;
    today::at_once::check(&database, sold).await
}

/// What one version's replica was told.
struct Served {
    shared_answers: Vec<i64>,
    sold: u64,
}

macro_rules! on_store {
    ($store:ident $(, $needs:literal)?) => {
        mod $store {
            use super::*;

            #[tokio::test]
            $(#[ignore = $needs])?
            async fn upgrade() -> Outcome {
                hand_over!(Database::$store().await?, released, today)
            }

            #[tokio::test]
            $(#[ignore = $needs])?
            async fn downgrade() -> Outcome {
                hand_over!(Database::$store().await?, today, released)
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            $(#[ignore = $needs])?
            async fn rolling_deploy() -> Outcome {
                run_both(Database::$store().await?).await
            }
        }
    };
}

on_store!(sqlite);
on_store!(postgres, "needs PostgreSQL");
on_store!(mysql, "needs MySQL");
on_store!(redis, "needs Redis");
on_store!(mongodb, "needs MongoDB");
on_store!(clickhouse, "needs ClickHouse");
