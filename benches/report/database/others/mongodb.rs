//! One field of one document.

use mongodb::bson::{Document, doc};
use mongodb::options::{ClientOptions, WriteConcern};
use mongodb::{Client, Collection, Database};

use super::Own;
use crate::Fallible;

pub struct Field {
    database: Database,
    collection: Collection<Document>,
}

impl Own for Field {
    type Caller = Collection<Document>;

    const INCREMENT: &'static str = "`$inc` on one document";
    const ACKNOWLEDGED: Option<f64> = Some(10.0);

    async fn create(url: &str) -> Fallible<Self> {
        let mut options = ClientOptions::parse(url).await?;
        options.max_pool_size = Some(64);
        options.write_concern = Some(WriteConcern::majority());
        let database =
            Client::with_options(options)?.default_database().ok_or("the URL names no database")?;
        let collection = database.collection("hotcount_bench");
        collection.replace_one(doc! { "_id": 0 }, doc! { "n": 0_i64 }).upsert(true).await?;
        Ok(Self { database, collection })
    }

    async fn describe(&self) -> Fallible<(String, String)> {
        let build = self.database.run_command(doc! { "buildInfo": 1 }).await?;
        let hello = self.database.run_command(doc! { "hello": 1 }).await?;
        let (version, members) = (build.get_str("version")?, hello.get_array("hosts")?.len());
        let settings =
            format!("{version}, a replica set of {members}, with majority writes on both sides");
        Ok(("MongoDB".into(), settings))
    }

    async fn caller(&self) -> Fallible<Self::Caller> {
        Ok(self.collection.clone())
    }

    async fn increment(caller: &mut Self::Caller) {
        let update = caller.update_one(doc! { "_id": 0 }, doc! { "$inc": { "n": 1_i64 } });
        update.await.expect("an update");
    }

    async fn total(&self) -> Fallible<i64> {
        Ok(self.collection.find_one(doc! {}).await?.ok_or("no document")?.get_i64("n")?)
    }

    async fn remove(self) -> Fallible<()> {
        Ok(self.collection.drop().await?)
    }
}
