//! The default form: a record for each node, then a line for each of its links.

use foldhash::HashMap;
use ibscope_wire::smp::NodeKind;
use ibscope_wire::{Guid, Lid};
use smallvec::SmallVec;
use winnow::ascii::Caseless;
use winnow::combinator::{alt, delimited, eof, not, opt, preceded, repeat, terminated};
use winnow::token::{one_of, rest, take_till};
use winnow::{Parser, Result};

use super::node_limit::add_node;
use super::tokens::{self, blank, guid, lid, number, word};
use crate::file::{FileError, Loaded};
use crate::{Node, NodeId, PortId, Snapshot};

const CUT_OFF: &str = "is the file cut off?";

/// The `key=value` lines above a node.
#[derive(Default)]
struct Preamble {
    vendor_id: Option<u32>,
    device_id: Option<u16>,
    system_guid: Option<Guid>,
    guid: Option<Guid>,
    port_guid: Option<Guid>,
    /// The number of the first of these lines.
    line: Option<usize>,
}

/// A node's quoted ID in lower case. A usual ID, such as `S-0002c90300a1b2c0`, is stored without
/// allocating.
#[derive(PartialEq, Eq, Hash)]
struct Id(SmallVec<[u8; 24]>);

impl Id {
    fn of(text: &str) -> Self {
        let mut bytes = SmallVec::from_slice(text.as_bytes());
        bytes.make_ascii_lowercase();
        Self(bytes)
    }
}

/// A link as one of its two ends lists it.
struct LinkEntry<'a> {
    line: usize,
    from: PortId,
    peer_id: &'a str,
    peer_port: u8,
    peer_lid: Option<Lid>,
}

#[derive(Default)]
struct Reader<'a> {
    snapshot: Snapshot,
    warnings: Vec<FileError>,
    preamble: Preamble,
    current: Option<NodeId>,
    /// Each node, with its line.
    ids: HashMap<Id, (NodeId, usize)>,
    link_entries: Vec<LinkEntry<'a>>,
    origin: Option<(Guid, Guid)>,
}

pub(super) fn starts_a_node(mut line: &str) -> bool {
    (kind, number::<u32>, blank, '"').parse_next(&mut line).is_ok()
}

pub(super) fn parse<'a>(
    lines: impl Iterator<Item = (usize, &'a str)>,
) -> Result<Loaded, FileError> {
    let mut reader = Reader::default();
    for (number, line) in lines {
        if starts_a_link(line) {
            reader.link(number, line)?;
        } else if starts_a_node(line) {
            reader.node(number, line)?;
        } else if line.starts_with('#') {
            reader.origin = reader.origin.or(origin.parse_next(&mut &*line).ok());
        } else if let Some((key, value)) = line.split_once('=') {
            reader.setting(number, key.trim_end(), value)?;
        }
    }
    reader.finish()
}

impl<'a> Reader<'a> {
    fn setting(&mut self, line: usize, key: &str, mut value: &str) -> Result<(), FileError> {
        let wrong =
            || FileError::at_line(line, format!("{key} needs a hexadecimal number that fits it"));
        let parsed =
            (guid, opt(delimited('(', guid, ')'))).parse_next(&mut value).map_err(|_| wrong());
        let preamble = &mut self.preamble;
        match key.to_ascii_lowercase().as_str() {
            "vendid" => preamble.vendor_id = Some(parsed?.0.0.try_into().map_err(|_| wrong())?),
            "devid" => preamble.device_id = Some(parsed?.0.0.try_into().map_err(|_| wrong())?),
            "sysimgguid" => preamble.system_guid = Some(parsed?.0),
            "switchguid" | "caguid" | "hcaguid" | "rtguid" => {
                let (guid, port_guid) = parsed?;
                preamble.guid = Some(guid);
                preamble.port_guid = port_guid;
            }
            _ => return Ok(()),
        }
        preamble.line.get_or_insert(line);
        Ok(())
    }

    fn node(&mut self, line: usize, text: &str) -> Result<(), FileError> {
        let wrong = |why: String| FileError::at_line(line, why);
        let malformed = || {
            wrong(format!(
                "expected a node such as Switch 36 \"S-0002c90300a1b2c0\" # \"leaf07\"; {CUT_OFF}"
            ))
        };
        let (kind, port_count, id, comment) =
            (kind, number::<u8>, quoted, comment).parse(text).map_err(|_| malformed())?;
        let (_, description, mut tail) = split_comment(comment).ok_or_else(malformed)?;

        let preamble = std::mem::take(&mut self.preamble);
        let in_id = id.split_once('-').and_then(|(_, guid)| guid.parse().ok());
        // For a chip of a director switch, ibdiagnet writes the chassis's GUID after `switchguid=`.
        // The chip's own GUID follows in brackets, and is also in the ID.
        let chip_guid = in_id.filter(|_| kind == NodeKind::Switch && in_id == preamble.port_guid);
        let guid = chip_guid
            .or(preamble.guid)
            .or(in_id)
            .ok_or_else(|| wrong(format!("{id} has no GUID, in its name or on a line above")))?;
        let mut node = Node::new(guid, kind, port_count);
        node.vendor_id = preamble.vendor_id;
        node.device_id = preamble.device_id;
        node.system_guid = preamble.system_guid;
        node.description = description.map(str::to_owned);
        if node.is_switch() {
            node.port_mut(0).guid = preamble.port_guid.or(Some(guid));
            if !tail.is_empty() {
                let (enhanced, (lid, lmc)) =
                    port0.parse_next(&mut tail).map_err(|_| malformed())?;
                node.enhanced_port0 = Some(enhanced);
                node.port_mut(0).lid = lid;
                node.port_mut(0).lmc = lmc;
            }
        }
        let added = add_node(&mut self.snapshot, node, line)?;
        self.current = Some(added);
        match self.ids.insert(Id::of(id), (added, line)) {
            Some((_, first)) => Err(wrong(format!("{id} is already defined on line {first}"))),
            None => Ok(()),
        }
    }

    fn link(&mut self, line: usize, text: &'a str) -> Result<(), FileError> {
        let wrong = |why: String| FileError::at_line(line, why);
        let malformed = || {
            wrong(format!(
                "expected a link such as [1] \"S-0002c90300a1b2c0\"[21] # \"leaf07\" lid 3 4xHDR; {CUT_OFF}"
            ))
        };
        let Some(node) = self.current.filter(|_| self.preamble.line.is_none()) else {
            // A shell's job notice, such as `[1] 4242`, starts like a link but has no quotes.
            return if text.contains('"') {
                Err(wrong("this link has no Switch, Ca or Rt line above it".into()))
            } else {
                Ok(())
            };
        };
        let ((number, mut notes), peer_id, (peer_port, _), comment) =
            (port, quoted, port, comment).parse(text).map_err(|_| malformed())?;
        let (mut head, quoted_name, tail) = split_comment(comment).ok_or_else(malformed)?;

        let owner = &mut self.snapshot[node];
        if !(1..=owner.port_count).contains(&number) {
            return Err(wrong(format!(
                "port {number} is not among the node's {}",
                owner.port_count
            )));
        }
        if owner.port(number).is_some() {
            return Err(wrong(format!("port {number} is listed twice")));
        }
        let is_switch = owner.is_switch();
        let port = owner.port_mut(number);
        if !is_switch {
            port.guid = notes.last().and_then(|note| note.parse().ok());
            notes.truncate(notes.len() - usize::from(port.guid.is_some()));
            if let Ok(address) = address.parse_next(&mut head) {
                // If no name follows the LID, the line may have been cut off in the middle of the
                // LID.
                let (lid, lmc) = quoted_name.and(Some(address)).ok_or_else(malformed)?;
                port.lid = lid;
                port.lmc = lmc;
            }
        }
        port.label = notes.first().map(|&label| label.into());
        let mut peer_lid = None;
        if let Ok((address, rate)) = (opt(address), word).parse_next(&mut &*tail) {
            peer_lid = address.and_then(|(lid, _)| lid);
            let width_end =
                rate.find(['x', 'X']).map(|x| x + 1).or(rate.starts_with("??").then_some(2));
            let (width, speed) = rate.split_at(width_end.unwrap_or(0));
            let (width, speed) = tokens::rate(width, speed, line, &mut self.warnings);
            port.width = width;
            port.speed = speed;
        }
        self.link_entries.push(LinkEntry {
            line,
            from: node.port(number),
            peer_id,
            peer_port,
            peer_lid,
        });
        Ok(())
    }

    fn finish(mut self) -> Result<Loaded, FileError> {
        if let Some(line) = self.preamble.line {
            return Err(FileError::at_line(
                line,
                format!("a node begins here and does not end; {CUT_OFF}"),
            ));
        }
        let mut peers = Vec::with_capacity(self.link_entries.len());
        for LinkEntry { line, from, peer_id, peer_port, .. } in &self.link_entries {
            let undefined = || {
                FileError::at_line(
                    *line,
                    format!(
                        "this link leads to {peer_id}, which the file does not define; {CUT_OFF}"
                    ),
                )
            };
            let (peer, _) = self.ids.get(&Id::of(peer_id)).ok_or_else(undefined)?;
            self.snapshot[*from].peer = Some(peer.port(*peer_port));
            peers.push(peer.port(*peer_port));
        }
        for (LinkEntry { line, from, peer_id, peer_port, peer_lid }, peer) in
            self.link_entries.iter().zip(peers)
        {
            if self.snapshot[peer].peer == Some(*from) {
                let agent = self.snapshot.agent_port(peer);
                self.snapshot[agent].lid = self.snapshot[agent].lid.or(*peer_lid);
                continue;
            }
            let why = match self.link_entries.iter().find(|other| other.from == peer) {
                Some(other) => format!("but line {} cables that port elsewhere", other.line),
                None => format!("which lists no such link; {CUT_OFF}"),
            };
            return Err(FileError::at_line(
                *line,
                format!("this link leads to port {peer_port} of {peer_id}, {why}"),
            ));
        }
        if let Some((node_guid, port_guid)) = self.origin {
            let is_origin = |(id, port): &(PortId, &crate::Port)| {
                self.snapshot[id.node].guid == node_guid && port.guid == Some(port_guid)
            };
            let origin = self.snapshot.ports().find(is_origin).map(|(id, _)| id);
            self.snapshot.origin = origin;
        }
        if self.link_entries.is_empty() && self.snapshot.origin.is_none() {
            let line = self.ids.values().map(|&(_, line)| line).max().unwrap_or(1);
            return Err(FileError::at_line(line, format!("no link follows this node; {CUT_OFF}")));
        }
        Ok(Loaded { snapshot: self.snapshot, warnings: self.warnings })
    }
}

fn starts_a_link(mut line: &str) -> bool {
    ('[', number::<u32>, alt((eof, "]"))).parse_next(&mut line).is_ok()
        && !line.starts_with(['+', '-'])
}

fn kind(input: &mut &str) -> Result<NodeKind> {
    let adapter = alt((Caseless("ca"), Caseless("hca"))).value(NodeKind::Adapter);
    alt((
        Caseless("switch").value(NodeKind::Switch),
        adapter,
        Caseless("rt").value(NodeKind::Router),
    ))
    .parse_next(input)
}

fn quoted<'a>(input: &mut &'a str) -> Result<&'a str> {
    delimited((blank, '"'), take_till(1.., '"'), '"').parse_next(input)
}

/// `[3]`, and what follows it: `[ext 6]` from `-g`, a label from ibdiagnet, a port GUID.
fn port<'a>(input: &mut &'a str) -> Result<(u8, Vec<&'a str>)> {
    let note =
        alt((delimited('(', take_till(0.., ')'), ')'), delimited('[', take_till(0.., ']'), ']')));
    (delimited((blank, '['), number, ']'), repeat(0..4, preceded(blank, note))).parse_next(input)
}

fn comment<'a>(input: &mut &'a str) -> Result<&'a str> {
    preceded(blank, alt((eof, preceded('#', rest)))).parse_next(input)
}

/// What precedes the quoted name, the name, and what follows it. A name may hold quotes itself.
fn split_comment(comment: &str) -> Option<(&str, Option<&str>, &str)> {
    let Some((head, rest)) = comment.split_once('"') else { return Some((comment, None, "")) };
    let (name, tail) = rest.rsplit_once('"')?;
    Some((head, Some(name), tail.trim()))
}

fn keyword<'a>(name: &'static str) -> impl Parser<&'a str, &'a str, winnow::error::ContextError> {
    preceded(blank, Caseless(name))
}

type LidAndLmc = (Option<Lid>, Option<u8>);

fn address(input: &mut &str) -> Result<LidAndLmc> {
    // Either number may be blank. The 4 of a rate such as `4xHDR` is no LID.
    let lid = opt(terminated(lid, not(one_of(['x', 'X'])))).map(Option::flatten);
    let lmc = opt(preceded(keyword("lmc"), opt(number))).map(Option::flatten);
    let (lid, lmc) = (preceded(keyword("lid"), lid), lmc).parse_next(input)?;
    Ok((lid, tokens::lmc(lid, lmc)))
}

fn port0(input: &mut &str) -> Result<(bool, LidAndLmc)> {
    let enhanced = opt(alt((keyword("enhanced").value(true), keyword("base").value(false))));
    (enhanced.map(Option::unwrap_or_default), preceded((keyword("port"), keyword("0")), address))
        .parse_next(input)
}

fn origin(input: &mut &str) -> Result<(Guid, Guid)> {
    let intro = ('#', keyword("initiated"), keyword("from"), keyword("node"));
    (preceded(intro, guid), preceded(keyword("port"), guid)).parse_next(input)
}
