//! The hash that stored formats use for ids and checksums.

use std::fmt::{self, Write};

/// The 128-bit FNV-1a hash of a text.
#[derive(Clone, Copy)]
pub struct Fingerprint(u128);

impl Write for Fingerprint {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let step = |hash: u128, byte| (hash ^ u128::from(byte)).wrapping_mul(1 << 88 | 0x13b);
        self.0 = text.bytes().fold(self.0, step);
        Ok(())
    }
}

impl Fingerprint {
    pub const EMPTY: Self = Self(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d);

    /// The hash of the text so far, and then this.
    pub fn and(mut self, text: fmt::Arguments<'_>) -> Self {
        _ = self.write_fmt(text);
        self
    }

    pub fn value(self) -> u128 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::Fingerprint;

    #[test]
    fn the_hash_is_fnv_1a() {
        assert_eq!(
            Fingerprint::EMPTY.and(format_args!("a")).value(),
            0xd228_cb69_6f1a_8caf_7891_2b70_4e4a_8964
        );
    }
}
