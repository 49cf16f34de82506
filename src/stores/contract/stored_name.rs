//! A name as a store lists it.

/// A name that the store has on record, from [`Engine::names`](crate::Engine::names).
///
/// ```
/// # async fn example(engine: hotcount::Engine) -> Result<(), hotcount::store::Error> {
/// for name in engine.names().await? {
///     println!("{}: {} with {} keys", name.name, name.kind, name.key_type);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredName {
    /// What it is opened by.
    pub name: String,
    /// The method of [`Engine`](crate::Engine) that opens it: `counters`, `stock`, `history` or
    /// `limits`. It is text because a later release may have recorded another.
    pub kind: String,
    /// `text`, `integer`, `bytes` or `uuid`; for a tuple, those of its parts with commas between them.
    pub key_type: String,
    /// Its [`Period`](crate::Period) as that displays, if it has one.
    pub period: Option<String>,
    /// The column of yours that it counts into, if any, as in `"public"."posts"."views"`.
    pub column: Option<String>,
}

impl StoredName {
    /// A name in hotcount's own table.
    pub(crate) fn new(name: &str, kind: &str, key_type: &str, period: Option<&str>) -> Self {
        let (name, kind, key_type) = (name.into(), kind.into(), key_type.into());
        Self { name, kind, key_type, period: period.map(String::from), column: None }
    }
}
