//! The compact forms in which readings and snapshots are stored. SQLite does not notice a changed
//! byte inside a value, so each form has a checksum.

use std::io::{Read, Write};
use std::time::Duration;

use flate2::write::GzEncoder;
use flate2::{Compression, Crc};
use ibscope_fabric::file::{parse_fabric, write_snapshot_without_readings};
use ibscope_fabric::{
    FecCounters, FecSample, PhyCounters, PortKey, PortReadings, ReadingSet, Sample, Snapshot,
};
use ibscope_wire::pma::PmaCapabilities;
use ibscope_wire::smp::FecMode;
use ibscope_wire::{Guid, Record};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::store::blob::Data;

/// A record as big-endian words. Postcard stores a small word in one byte, and most words are zero.
#[derive(Serialize, Deserialize)]
struct Words(SmallVec<[u32; 64]>);

impl Words {
    fn of(record: &impl Record) -> Self {
        let word = |bytes: &[u8]| {
            let mut word = [0; 4];
            word[..bytes.len()].copy_from_slice(bytes);
            u32::from_be_bytes(word)
        };
        Self(record.as_bytes().chunks(4).map(word).collect())
    }

    fn record<R: Record>(&self) -> R {
        let mut record = R::default();
        for (bytes, word) in record.as_bytes_mut().chunks_mut(4).zip(&self.0) {
            bytes.copy_from_slice(&word.to_be_bytes()[..bytes.len()]);
        }
        record
    }
}

/// A record, and when it was read in microseconds since the Unix epoch.
#[derive(Serialize, Deserialize)]
struct Timed(Words, u64);

impl Timed {
    fn of(record: &impl Record, at: Duration) -> Self {
        Self(Words::of(record), at.as_micros() as u64)
    }

    fn restore<R: Record>(&self) -> (R, Duration) {
        (self.0.record(), Duration::from_micros(self.1))
    }
}

/// The order and the types of these fields are the stored form, so they never change.
#[derive(Serialize, Deserialize)]
struct PackedPort {
    guid: u64,
    port: u8,
    /// The agent's capabilities, PortCounters and PortCountersExtended.
    counters: Option<(u64, Timed, Option<Timed>)>,
    /// The FEC mode, whether the counters have the Reed-Solomon layout, and the counters.
    fec: Option<(u16, bool, Timed)>,
    /// The PHY statistics and the retransmission counters.
    phy: Option<(Timed, Option<Words>)>,
}

impl PackedPort {
    fn of((guid, port): (Guid, u8), readings: &PortReadings) -> Self {
        let counters = readings.counters.as_ref().map(|sample| {
            let (offered, (basic, at), extended) = sample.parts();
            (offered.0, Timed::of(&basic, at), extended.map(|(record, at)| Timed::of(&record, at)))
        });
        let fec = readings.fec.as_ref().and_then(|sample| {
            let (is_reed_solomon, counters) = match &sample.counters() {
                FecCounters::Lanes(record) => (false, Timed::of(record, sample.taken())),
                FecCounters::ReedSolomon(record) => (true, Timed::of(record, sample.taken())),
                _ => return None,
            };
            Some((sample.mode().code(), is_reed_solomon, counters))
        });
        let phy = readings.phy.as_ref().map(|phy| {
            let retransmissions = phy.retransmissions().as_ref().map(Words::of);
            (Timed::of(&phy.statistics(), phy.taken()), retransmissions)
        });
        Self { guid: guid.0, port, counters, fec, phy }
    }

    fn restore(self) -> ((Guid, u8), PortReadings) {
        let counters = self.counters.map(|(offered, basic, extended)| {
            Sample::new(PmaCapabilities(offered), basic.restore(), extended.map(|it| it.restore()))
        });
        let fec = self.fec.map(|(mode, is_reed_solomon, Timed(words, at))| {
            let counters = if is_reed_solomon {
                FecCounters::ReedSolomon(words.record())
            } else {
                FecCounters::Lanes(words.record())
            };
            FecSample::new(FecMode::from_code(mode), counters, Duration::from_micros(at))
        });
        let phy = self.phy.map(|(statistics, retransmissions)| {
            let (statistics, at) = statistics.restore();
            PhyCounters::new(&statistics, retransmissions.map(|words| words.record()).as_ref(), at)
        });
        ((Guid(self.guid), self.port), PortReadings { counters, fec, phy })
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

/// Each port in postcard's encoding, and then a CRC-32. A large fabric's readings take tens of
/// megabytes, so they are packed while they are written.
impl Data for ReadingSet {
    fn size(&self) -> Result<usize> {
        let sizes = self.iter().map(|(key, readings)| {
            let port = PackedPort::of(key, readings);
            postcard::serialize_with_flavor(&port, postcard::ser_flavors::Size::default())
        });
        Ok(sizes.sum::<postcard::Result<usize>>().map_err(Error::damaged)? + size_of::<u32>())
    }

    fn write_to(&self, out: &mut impl Write) -> Result<()> {
        let mut crc = Crc::new();
        let mut bytes = Vec::new();
        for (key, readings) in self.iter() {
            bytes.clear();
            let port = PackedPort::of(key, readings);
            bytes = postcard::to_extend(&port, bytes).map_err(Error::damaged)?;
            crc.update(&bytes);
            out.write_all(&bytes)?;
        }
        Ok(out.write_all(&crc.sum().to_le_bytes())?)
    }
}

pub(crate) fn unpack_readings(bytes: &[u8]) -> Result<ReadingSet> {
    unpack_some_readings(bytes, |_| true)
}

pub(crate) fn unpack_some_readings(
    bytes: &[u8],
    is_wanted: impl Fn(PortKey) -> bool,
) -> Result<ReadingSet> {
    let checked = bytes.split_last_chunk().filter(|(content, sum)| checksum(content) == **sum);
    let (mut rest, _) = checked.ok_or_else(|| Error::damaged("stored readings have changed"))?;
    let mut ports = ReadingSet::default();
    while !rest.is_empty() {
        let port: PackedPort;
        (port, rest) = postcard::take_from_bytes(rest).map_err(Error::damaged)?;
        if is_wanted((Guid(port.guid), port.port)) {
            ports.extend([port.restore()]);
        }
    }
    Ok(ports)
}

/// What `write` writes, packed with gzip.
pub(crate) fn gzip(
    write: impl FnOnce(&mut GzEncoder<Vec<u8>>) -> std::io::Result<()>,
) -> Result<Vec<u8>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    write(&mut packer)?;
    Ok(packer.finish()?)
}

pub(crate) fn gunzip(bytes: &[u8]) -> Result<String> {
    let mut text = String::new();
    flate2::bufread::GzDecoder::new(bytes).read_to_string(&mut text).map_err(Error::damaged)?;
    Ok(text)
}

/// A snapshot file without counters.
pub(crate) fn pack_snapshot(snapshot: &Snapshot) -> Result<Vec<u8>> {
    gzip(|out| write_snapshot_without_readings(snapshot, out))
}

pub(crate) fn unpack_snapshot(bytes: &[u8]) -> Result<Snapshot> {
    Ok(parse_fabric(&gunzip(bytes)?).map_err(Error::damaged)?.snapshot)
}
