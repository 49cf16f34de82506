//! Numbered batches that have left their lane, their file format, their replay and their restoring.

pub(crate) mod backlog;
pub(crate) mod records;
pub(crate) mod replay;
pub(crate) mod restore;
pub(crate) mod shutdown;
pub(crate) mod unflushed;
