//! Unique numbers, from one word or from per-thread blocks cut from it.

use std::fmt;

use crossbeam_utils::CachePadded;

use super::units::MAX_UNITS;
use crate::error::Exhausted;
use crate::shards::PerThread;
use crate::shards::sync::{AtomicU64, Relaxed, const_fn};

/// Hands out unique numbers up to `i64::MAX`, within one process.
///
/// Choose [`gapless`](Self::gapless) when people see the numbers and expect none to be missing,
/// as on tickets: it is one atomic word, which threads queue for. Choose
/// [`cached`](Self::cached) when they need only be unique, as ids do: it scales with cores.
///
/// ```
/// use hotcount::Sequence;
///
/// static TICKETS: Sequence = Sequence::gapless(1);
///
/// assert_eq!(TICKETS.next()?, 1);
/// assert_eq!(TICKETS.next()?, 2);
/// # Ok::<(), hotcount::Exhausted>(())
/// ```
pub struct Sequence {
    /// Relaxed throughout: uniqueness needs only that each change is atomic.
    unissued: CachePadded<AtomicU64>,
    block_len: u64,
    blocks: PerThread<Block>,
}

/// A thread's range of numbers. It is read and written by its slot's holder alone, who passes what
/// is left to the next holder.
#[derive(Default)]
struct Block {
    next: AtomicU64,
    end: AtomicU64,
}

impl Sequence {
    const_fn! {
        /// Hands out every number from `first` on, once and in order.
        #[must_use]
        pub fn gapless(first: u64) -> Self {
            Self::cached(first, 1)
        }
    }

    const_fn! {
        /// Hands out numbers from `first` on, each thread from its own block of `block` numbers,
        /// like a database sequence with `CACHE`.
        ///
        /// A thread's numbers rise, but there is no order between threads, and what is left in an
        /// idle thread's block is a gap. A `block` of 0 or 1 caches nothing, which is gapless.
        #[must_use]
        pub fn cached(first: u64, block: u64) -> Self {
            Self {
                // A start past the end is lowered to `END`, which is just as exhausted and is far
                // from wrapping.
                unissued: CachePadded::new(AtomicU64::new(if first > MAX_UNITS { END } else { first })),
                block_len: block,
                blocks: PerThread::new(),
            }
        }
    }

    /// The next number.
    ///
    /// # Errors
    /// Once `i64::MAX` is handed out, or lies in another thread's block. It never wraps.
    #[inline]
    pub fn next(&self) -> Result<u64, Exhausted> {
        if let Some(block) = self.blocks.own() {
            let next = block.next.load(Relaxed);
            if next < block.end.load(Relaxed) {
                block.next.store(next + 1, Relaxed);
                return Ok(next);
            }
        }
        self.next_uncached()
    }

    /// This is kept out of line even for a gapless sequence, whose locked add dwarfs the call.
    #[cold]
    #[inline(never)]
    fn next_uncached(&self) -> Result<u64, Exhausted> {
        if self.block_len > 1 { self.next_from_new_block() } else { self.next_shared() }
    }

    fn next_shared(&self) -> Result<u64, Exhausted> {
        let next = self.unissued.fetch_add(1, Relaxed);
        if next < END {
            return Ok(next);
        }
        // Failed calls add to `unissued` too, so it is set back before they can wrap it to 0.
        self.unissued.store(END, Relaxed);
        Err(Exhausted)
    }

    #[cold]
    fn next_from_new_block(&self) -> Result<u64, Exhausted> {
        let Some(block) = self.blocks.own_or_insert(Block::default) else {
            return self.next_shared();
        };
        // A slot occupied just now may come with the rest of its last holder's block.
        if block.next.load(Relaxed) < block.end.load(Relaxed) {
            return self.next();
        }
        let end_from = |first: u64| first.saturating_add(self.block_len).min(END);
        let first = self
            .unissued
            .fetch_update(Relaxed, Relaxed, |first| (first < END).then(|| end_from(first)))
            .map_err(|_| Exhausted)?;
        block.next.store(first + 1, Relaxed);
        block.end.store(end_from(first), Relaxed);
        Ok(first)
    }
}

const END: u64 = MAX_UNITS + 1;

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sequence")
            .field("unissued", &self.unissued.load(Relaxed))
            .field("block", &self.block_len)
            .finish()
    }
}
