//! The databases that an [`Engine`](crate::Engine) counts into. Each has a feature of its name,
//! apart from the one in memory.

// This module stands above both the stores and the engine, since `confirm_with_sqlx_0_9` needs both.

#[cfg(feature = "clickhouse")]
pub use crate::stores::clickhouse;
#[cfg(feature = "mongodb")]
pub use crate::stores::mongodb;
#[cfg(feature = "redis")]
pub use crate::stores::redis;
pub use crate::stores::{
    Column, Connection, Error, ErrorKind, Key, StoredName, connect, connect_lazy, memory,
};
#[cfg(feature = "unstable-store")]
pub use crate::stores::{conformance, contract};

/// MySQL 8.0 and MariaDB 10.6, or later, on InnoDB. Feature `mysql`.
#[cfg(feature = "mysql")]
pub mod mysql {
    pub use crate::engine::confirm::mysql::confirm_with_sqlx_0_9;
    pub use crate::stores::mysql::{DDL, from_sqlx_0_9_pool};
}

/// PostgreSQL, directly or through a pooler in transaction mode. Feature `postgres`.
#[cfg(feature = "postgres")]
pub mod postgres {
    pub use crate::engine::confirm::postgres::confirm_with_sqlx_0_9;
    pub use crate::stores::postgres::{DDL, from_sqlx_0_9_pool};
}

/// SQLite, in a file or in memory. Feature `sqlite`.
#[cfg(feature = "sqlite")]
pub mod sqlite {
    pub use crate::engine::confirm::sqlite::confirm_with_sqlx_0_9;
    pub use crate::stores::sqlite::{DDL, from_sqlx_0_9_pool};
}
