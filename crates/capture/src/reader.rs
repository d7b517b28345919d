//! Reading pcap and pcapng files as events.

use std::error::Error;
use std::io::{self, Chain, Cursor, Read};
use std::time::Duration;

use ibscope_fabric::file::FileError;
use pcap_file::DataLink;
use pcap_file::pcap::{PcapReader, PcapTsResolution};
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption,
};
use pcap_file::pcapng::blocks::interface_statistics::{
    InterfaceStatisticsBlock, InterfaceStatisticsOption,
};
use pcap_file::pcapng::blocks::opt_common::CommonOption::Comment;
use pcap_file::pcapng::{Block, PcapNgReader};

use crate::event::{Event, Kind, Packet, Tracing};
use crate::writer::OUTBOUND;
use crate::{comment, frame};

const PCAPNG: [u8; 4] = *b"\n\r\r\n";
/// With times in microseconds and in nanoseconds.
const PCAP: [u32; 2] = [0xa1b2_c3d4, 0xa1b2_3c4d];

/// Whether a file that starts with these bytes is pcap or pcapng.
pub fn is_capture(start: &[u8]) -> bool {
    start.first_chunk().is_some_and(|&magic| {
        magic == PCAPNG
            || PCAP.contains(&u32::from_be_bytes(magic))
            || PCAP.contains(&u32::from_le_bytes(magic))
    })
}

type Rewound<R> = Chain<Cursor<Vec<u8>>, R>;

enum Format<R: Read> {
    Pcap(PcapReader<Rewound<R>>),
    PcapNg(PcapNgReader<Rewound<R>>, Interfaces),
}

/// The events of a capture, read as they are asked for. An error is the last item.
pub struct Reader<R: Read> {
    /// `None` after an error.
    format: Option<Format<R>>,
    frames: u64,
}

impl<R: Read> Reader<R> {
    /// Reads the file's header.
    pub fn new(mut input: R) -> Result<Self, FileError> {
        let mut magic = Vec::new();
        input.by_ref().take(4).read_to_end(&mut magic).map_err(FileError::new)?;
        if !is_capture(&magic) {
            return Err(FileError::new("it is no capture in pcap or pcapng format"));
        }
        let (is_ng, input) = (magic == PCAPNG, Cursor::new(magic).chain(input));
        let format = if is_ng {
            let reader = PcapNgReader::new(input).map_err(|error| damage(&error, 0))?;
            Format::PcapNg(reader, Interfaces::default())
        } else {
            let reader = PcapReader::new(input).map_err(|error| damage(&error, 0))?;
            let link = reader.header().datalink;
            if !frame::can_hold_mads(link) {
                return Err(FileError::new(format_args!(
                    "its link type is {}, which carries neither InfiniBand nor RoCE",
                    u32::from(link)
                )));
            }
            Format::Pcap(reader)
        };
        Ok(Self { format: Some(format), frames: 0 })
    }

    fn read(&mut self) -> Option<Result<Kind, FileError>> {
        match self.format.as_mut()? {
            Format::Pcap(reader) => {
                let header = reader.header();
                let unit =
                    if header.ts_resolution == PcapTsResolution::NanoSecond { 1 } else { 1000 };
                // Raw, because real files have lengths that the checked form refuses.
                let read = reader.next_raw_packet()?.map(|raw| {
                    let time = Duration::from_secs(raw.ts_sec.into())
                        + Duration::from_nanos(u64::from(raw.ts_frac) * unit);
                    kind(packet(header.datalink, &raw.data, Some(time)))
                });
                Some(read.map_err(|error| damage(&error, self.frames)))
            }
            Format::PcapNg(reader, interfaces) => loop {
                match reader.next_block()?.map(|(block, _)| interfaces.event(&block)) {
                    Ok(None) => {}
                    Ok(Some(kind)) => return Some(Ok(kind)),
                    Err(error) => return Some(Err(damage(&error, self.frames))),
                }
            },
        }
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Event, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        let read = self.read()?;
        match read {
            Ok(Kind::Packet(_) | Kind::Other) => self.frames += 1,
            Ok(_) => {}
            Err(_) => self.format = None,
        }
        Some(read.map(Event))
    }
}

fn damage(error: &(dyn Error + 'static), frames: u64) -> FileError {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    let place =
        if frames == 0 { "before its first frame".into() } else { format!("after frame {frames}") };
    match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::UnexpectedEof) => FileError::new(format!("it is cut off {place}")),
        _ => FileError::new(format!("it cannot be read {place}: {cause}")),
    }
}

fn packet(link: DataLink, frame: &[u8], time: Option<Duration>) -> Option<Packet> {
    frame::parse(link, frame).map(|packet| Packet { time: packet.time.or(time), ..packet })
}

fn kind(packet: Option<Packet>) -> Kind {
    packet.map_or(Kind::Other, Kind::Packet)
}

#[derive(Default)]
struct Interfaces {
    /// The link type of each in this section, and its channel if it is a trace's.
    section: Vec<(DataLink, Option<usize>)>,
    channels: usize,
}

impl Interfaces {
    fn event(&mut self, block: &Block<'_>) -> Option<Kind> {
        let plain = |interface: usize, frame: &[u8], time| {
            kind(self.section.get(interface).and_then(|&(link, _)| packet(link, frame, time)))
        };
        match block {
            Block::EnhancedPacket(block) => Some(kind(self.packet(block))),
            Block::Packet(old) => {
                Some(plain(old.interface_id.into(), &old.data, Some(old.timestamp)))
            }
            Block::SimplePacket(simple) => Some(plain(0, &simple.data, None)),
            Block::InterfaceDescription(block) => self.describe(block),
            Block::InterfaceStatistics(block) => self.note(block),
            Block::SectionHeader(_) => {
                self.section.clear();
                None
            }
            _ => None,
        }
    }

    fn describe(&mut self, block: &InterfaceDescriptionBlock<'_>) -> Option<Kind> {
        let (mut name, mut text) = ("", "");
        for option in &block.options {
            match option {
                InterfaceDescriptionOption::IfName(given) => name = given,
                InterfaceDescriptionOption::Common(Comment(given)) => text = given,
                _ => {}
            }
        }
        let channel = comment::channel(name, text);
        self.section.push((block.linktype, channel.as_ref().map(|_| self.channels)));
        self.channels += usize::from(channel.is_some());
        channel.map(Kind::Opened)
    }

    fn packet(&self, block: &EnhancedPacketBlock<'_>) -> Option<Packet> {
        let &(link, channel) = self.section.get(block.interface_id as usize)?;
        let (mut flags, mut text) = (0, "");
        for option in &block.options {
            match option {
                EnhancedPacketOption::Flags(given) => flags = *given,
                // Any that follow are a reader's own.
                EnhancedPacketOption::Common(Comment(given)) if text.is_empty() => text = given,
                _ => {}
            }
        }
        let traced = channel.map(|channel| Tracing {
            channel,
            is_outbound: flags & 3 == OUTBOUND,
            clock: block.timestamp,
            ..comment::packet(text)
        });
        Some(Packet { traced, ..packet(link, &block.data, Some(block.timestamp))? })
    }

    fn note(&self, block: &InterfaceStatisticsBlock<'_>) -> Option<Kind> {
        let channel = self.section.get(block.interface_id as usize)?.1?;
        let note = block.options.iter().find_map(|option| match option {
            InterfaceStatisticsOption::Common(Comment(text)) => comment::note(text),
            _ => None,
        })?;
        Some(Kind::Note { channel, clock: block.timestamp, note })
    }
}
