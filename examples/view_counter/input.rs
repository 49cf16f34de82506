//! Reads and checks what a request names.

use std::borrow::Cow;

use axum::http::Uri;
use percent_encoding::percent_decode_str;

use crate::counts::MAX_TOP;
use crate::error::Error;

/// After decoding, and with the leading slash.
pub const MAX_PAGE_BYTES: usize = 1024;
const DEFAULT_TOP: usize = 10;

/// The page in `/views/{page}`. It is borrowed from the URI unless it has escapes.
pub fn page(uri: &Uri) -> Result<Cow<'_, str>, Error> {
    let encoded = uri.path().strip_prefix("/views").ok_or(Error::NoRoute)?;
    let page = percent_decode_str(encoded).decode_utf8().map_err(|_| Error::PageNotUtf8)?;
    if page.len() > MAX_PAGE_BYTES {
        return Err(Error::PageTooLong { bytes: page.len() });
    }
    Ok(page)
}

/// The `n` in `/top?n=10`.
pub fn top_n(uri: &Uri) -> Result<usize, Error> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let mut values = pairs
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .filter_map(|(name, value)| (name == "n").then_some(value));
    let Some(value) = values.next() else { return Ok(DEFAULT_TOP) };
    if values.next().is_some() {
        return Err(Error::RepeatedN);
    }
    let n = percent_decode_str(value).decode_utf8_lossy().parse().ok();
    n.filter(|&n| n <= MAX_TOP).ok_or(Error::BadN)
}
