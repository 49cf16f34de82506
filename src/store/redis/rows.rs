//! `scan` and `top`, in pages of each part's index.

use std::cmp::Reverse;

use futures_util::future::try_join_all;

use super::layout::{PARTS, part_of};
use super::script::PAGE;
use super::store::{Redis, Stored};
use super::wire;
use crate::store::contract::Name;
use crate::store::{Error, Key};

/// About a millisecond of the server's time.
const KEYS_PER_PAGE: usize = 500;

type Rows = Vec<(Key, i64)>;

/// Where a page begins.
struct Cursor {
    part: usize,
    after: Option<Vec<u8>>,
}

impl Redis {
    /// The rows among the next `keys` keys, and the cursor to go on with if the part may have more.
    async fn page(
        &self,
        name: &Name,
        Cursor { part, after }: Cursor,
        keys: usize,
    ) -> Result<(Rows, Option<Cursor>), Error> {
        let bound = after.map_or_else(|| b"-".to_vec(), |key| [b"(", &key[..]].concat());
        let script =
            PAGE.on(part, &[self.layout.index(part, name), self.layout.values(part, name)]);
        let (mut found, values): (Vec<Vec<u8>>, Vec<Stored>) =
            self.link.run(script.arg(bound).arg(keys)).await?;
        let row = |(key, value): (&Vec<u8>, Stored)| {
            Some((name.key_type.parse(str::from_utf8(key).ok()?)?, wire::value(&value?)?))
        };
        let rows = found.iter().zip(values).filter_map(row).collect();
        Ok((rows, (found.len() == keys).then(|| Cursor { part, after: found.pop() })))
    }

    /// In the order of the parts, and within each, of the keys' spellings.
    pub async fn rows_after(
        &self,
        name: &Name,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Rows, Error> {
        let after = after.map(Key::to_string);
        let part = after.as_deref().map_or(0, part_of);
        let (mut cursor, mut rows) = (Cursor { part, after: after.map(Vec::from) }, Rows::new());
        while cursor.part < PARTS && rows.len() < limit {
            let next_part = Cursor { part: cursor.part + 1, after: None };
            let (page, next) =
                self.page(name, cursor, KEYS_PER_PAGE.min(limit - rows.len())).await?;
            rows.extend(page);
            cursor = next.unwrap_or(next_part);
        }
        Ok(rows)
    }

    /// Reads every row, holding no more than `limit` and a page of each part. A sorted set could
    /// not stand in: its scores are floats.
    pub async fn highest_rows(&self, name: &Name, limit: usize) -> Result<Rows, Error> {
        let mut cursors: Vec<_> = (0..PARTS).map(|part| Cursor { part, after: None }).collect();
        let mut rows = Rows::new();
        while limit > 0 && !cursors.is_empty() {
            let pages = cursors.drain(..).map(|cursor| self.page(name, cursor, KEYS_PER_PAGE));
            for (page, next) in try_join_all(pages).await? {
                rows.extend(page);
                cursors.extend(next);
            }
            rows.sort_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
            rows.truncate(limit);
        }
        Ok(rows)
    }
}
