//! `scan` and `top`, in pages of each part's index.

use std::cmp::Reverse;

use futures_util::future::try_join_all;

use super::layout::{PARTS, part_of};
use super::parts::{Parts, Stored};
use super::script::PAGE;
use super::wire;
use crate::store::contract::{Bookmark, Name, Rows, undecodable};
use crate::store::{Error, Key};

/// A page of this size takes about a millisecond of the server's time.
const KEYS_PER_PAGE: usize = 500;

/// The rows among a part's next `keys` keys, and the last of those keys if the part may have more.
async fn page(
    parts: &Parts,
    name: &Name,
    (part, after): (usize, Option<&[u8]>),
    keys: usize,
) -> Result<(Rows, Option<Vec<u8>>), Error> {
    let bound = after.map_or_else(|| b"-".to_vec(), |key| [b"(", key].concat());
    let script =
        PAGE.on(part, &[parts.layout().index(part, name), parts.layout().values(part, name)]);
    let (mut found, values): (Vec<Vec<u8>>, Vec<Stored>) =
        parts.connector().run(script.arg(bound).arg(keys)).await?;
    let row = |(key, value): (&Vec<u8>, Stored)| {
        let value = wire::value(&value?)?;
        let text = str::from_utf8(key)
            .map_err(|_| undecodable(&String::from_utf8_lossy(key), name.key_type));
        Some(text.and_then(|text| Ok((name.key_type.decode(text)?, value))))
    };
    let rows = found.iter().zip(values).filter_map(row).collect::<Result<_, _>>()?;
    Ok((rows, if found.len() == keys { found.pop() } else { None }))
}

/// Lists the rows after a key, in the order of the parts, and within each, of the encoded keys.
pub async fn after(
    parts: &Parts,
    name: &Name,
    after: Option<&Key>,
    limit: usize,
) -> Result<Rows, Error> {
    let after = after.map(Key::to_string);
    let mut part = after.as_deref().map_or(0, part_of);
    let (mut after, mut rows) = (after.map(Vec::from), Rows::new());
    while part < PARTS && rows.len() < limit {
        let keys = KEYS_PER_PAGE.min(limit - rows.len());
        let (found, last) = page(parts, name, (part, after.as_deref()), keys).await?;
        rows.extend(found);
        part += usize::from(last.is_none());
        after = last;
    }
    Ok(rows)
}

/// Ranks the next page of each part. A sorted set could not stand in: its scores are floats.
///
/// The bookmark has an item for each part that is not finished: its number, then its last key.
pub async fn rank_some(
    parts: &Parts,
    name: &Name,
    limit: usize,
    from: Option<Bookmark>,
) -> Result<(Rows, Option<Bookmark>), Error> {
    let starts: Vec<(u8, Option<&[u8]>)> = match &from {
        None => (0..PARTS as u8).map(|part| (part, None)).collect(),
        Some(from) => from.iter().filter_map(|at| Some((*at.first()?, at.get(1..)))).collect(),
    };
    let pages =
        starts.iter().map(|&(part, after)| page(parts, name, (part.into(), after), KEYS_PER_PAGE));
    let (mut rows, mut bookmark) = (Rows::new(), Bookmark::new());
    for ((part, _), (found, last)) in starts.iter().zip(try_join_all(pages).await?) {
        rows.extend(found);
        bookmark.extend(last.map(|key| [&[*part], &key[..]].concat()));
    }
    rows.sort_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
    rows.truncate(limit);
    Ok((rows, Some(bookmark).filter(|bookmark| limit > 0 && !bookmark.is_empty())))
}
