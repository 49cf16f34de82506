//! Reads and checks what a request names.

use std::borrow::Cow;

use axum::http::Uri;
use percent_encoding::percent_decode_str;

use crate::counts::MAX_TOP;
use crate::error::Error;
use crate::span::Span;

/// After decoding, and with the leading slash.
pub const MAX_PAGE_BYTES: usize = 1024;
const DEFAULT_TOP: usize = 10;

/// The page in `/views/{page}`. It is borrowed from the URI unless it has escapes.
pub fn page(uri: &Uri) -> Result<Cow<'_, str>, Error> {
    decoded_page(uri.path().strip_prefix("/views").ok_or(Error::NoRoute)?)
}

fn decoded_page(encoded: &str) -> Result<Cow<'_, str>, Error> {
    let page = percent_decode_str(encoded).decode_utf8().map_err(|_| Error::PageNotUtf8)?;
    if page.len() > MAX_PAGE_BYTES {
        return Err(Error::PageTooLong { bytes: page.len() });
    }
    Ok(page)
}

/// The value of a parameter of the query, still encoded.
fn parameter<'a>(uri: &'a Uri, wanted: &'static str) -> Result<Option<&'a str>, Error> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let mut values = pairs
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .filter_map(|(name, value)| (name == wanted).then_some(value));
    match (values.next(), values.next()) {
        (value, None) => Ok(value),
        _ => Err(Error::Repeated(wanted)),
    }
}

/// The `n` in `/top?n=10`.
pub fn top_n(uri: &Uri) -> Result<usize, Error> {
    let Some(value) = parameter(uri, "n")? else { return Ok(DEFAULT_TOP) };
    let n = percent_decode_str(value).decode_utf8_lossy().parse().ok();
    n.filter(|&n| n <= MAX_TOP).ok_or(Error::BadN)
}

/// The `span` in `/history?span=day`.
pub fn span(uri: &Uri) -> Result<Span, Error> {
    let Some(name) = parameter(uri, "span")? else { return Ok(Span::Hour) };
    Span::ALL.into_iter().find(|span| span.name() == name).ok_or(Error::BadSpan)
}

/// The `page` in `/history?page=/blog`. As in any form, `+` stands for a space.
pub fn page_in_query(uri: &Uri) -> Result<Option<String>, Error> {
    let Some(encoded) = parameter(uri, "page")? else { return Ok(None) };
    let page = decoded_page(&encoded.replace('+', " "))?.into_owned();
    if page.starts_with('/') { Ok(Some(page)) } else { Err(Error::PageLacksSlash) }
}
