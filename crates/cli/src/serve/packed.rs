//! A document that is compressed once and sent many times. A large fabric's metrics are tens of
//! megabytes, so the plain text is never held.

use std::io::{self, BufWriter, Cursor, Read, Write};
use std::sync::Arc;

use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc, CrcWriter};

/// The magic number and the method, with no name or time, from an unknown system (RFC 1952).
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty last block (RFC 1951).
const LAST_BLOCK: [u8; 2] = [3, 0];

#[derive(Clone, Default)]
pub(crate) struct Packed {
    /// Deflate blocks that end on a byte, and none of which is the last: more can follow.
    blocks: Arc<[u8]>,
    checksum: Arc<Crc>,
    /// Text after those, that differs from one request to the next.
    tail: Vec<u8>,
}

impl Packed {
    pub(crate) fn of(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let packer = DeflateEncoder::new(Vec::new(), Compression::new(2));
        let mut out = BufWriter::with_capacity(1 << 16, CrcWriter::new(packer));
        content(&mut out)?;
        // If the last bytes filled a block, miniz_oxide spends the first flush on that block alone.
        out.flush()?;
        out.flush()?;
        let mut checksum = Crc::new();
        checksum.combine(out.get_ref().crc());
        let blocks = out.get_ref().get_ref().get_ref().as_slice().into();
        Ok(Self { blocks, checksum: Arc::new(checksum), tail: Vec::new() })
    }

    pub(crate) fn followed_by(&self, tail: &[u8]) -> Self {
        Self { tail: tail.into(), ..self.clone() }
    }

    /// The length and bytes of the text.
    pub(crate) fn plain(self) -> (u64, Box<dyn Read + Send>) {
        let length = u64::from(self.checksum.amount()) + self.tail.len() as u64;
        let text = DeflateDecoder::new(Cursor::new(self.blocks).chain(&LAST_BLOCK[..]));
        (length, Box::new(text.chain(Cursor::new(self.tail))))
    }

    /// The length and bytes of the text as one gzip member, which is all that some clients read.
    pub(crate) fn gzip(self) -> (u64, Box<dyn Read + Send>) {
        let mut checksum = Crc::new();
        checksum.combine(&self.checksum);
        checksum.update(&self.tail);
        let mut end = Vec::new();
        // Reading from memory cannot fail.
        _ = flate2::bufread::DeflateEncoder::new(&self.tail[..], Compression::fast())
            .read_to_end(&mut end);
        end.extend([checksum.sum(), checksum.amount()].into_iter().flat_map(u32::to_le_bytes));
        let length = GZIP_HEADER.len() + self.blocks.len() + end.len();
        let bytes =
            Cursor::new(GZIP_HEADER).chain(Cursor::new(self.blocks)).chain(Cursor::new(end));
        (length as u64, Box::new(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_round_trip(text: &str, tail: &str) {
        let whole = |(length, mut reader): (u64, Box<dyn Read + Send>)| {
            let mut bytes = Vec::new();
            assert_eq!(reader.read_to_end(&mut bytes).unwrap() as u64, length);
            bytes
        };
        let packed = Packed::of(|out| out.write_all(text.as_bytes())).unwrap();
        let (packed, expected) = (packed.followed_by(tail.as_bytes()), format!("{text}{tail}"));
        assert_eq!(whole(packed.clone().plain()), expected.as_bytes());
        let unpacked = io::read_to_string(flate2::read::GzDecoder::new(&whole(packed.gzip())[..]));
        assert_eq!(unpacked.unwrap(), expected);
    }

    #[test]
    fn both_forms_give_the_text_and_its_tail() {
        let long: String = (0..100_000).map(|number| format!("{number}\n")).collect();
        for (text, tail) in [("", ""), ("", "tail"), (&long, ""), (&long, "tail")] {
            assert_round_trip(text, tail);
        }
    }

    #[test]
    fn a_text_that_ends_just_past_a_block_is_whole() {
        // The first block of this text fills at about 79,000 bytes.
        let text: String = (0..10_000_u64).map(|number| format!("{}\n", number.pow(4))).collect();
        for length in (76_000..82_000).step_by(100) {
            assert_round_trip(&text[..length], "tail");
        }
    }
}
