//! Numbered batches that have left their lane, their file format, and their replay.

pub(crate) mod replay;
pub(crate) mod shutdown;
pub(crate) mod unflushed;
