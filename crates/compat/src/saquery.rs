//! `saquery`.

mod forms;

use std::collections::HashMap;

use anyhow::{Context, Result};
use forms::{Printer, RecordView};
use ibscope_fabric::local::Need;
use ibscope_fabric::{Address, Cause, sa};
use ibscope_wire::mad::ClassPortInfo;
use ibscope_wire::sa::*;
use ibscope_wire::smp::{NodeKind, PortCapabilities};
use ibscope_wire::{Gid, Guid, Lid, Record};

use super::common::{Access, Args, Exit, NAME_MAP, Names, Out, Settings, key_or_prompt, number};
use super::{Statuses, Tool};

pub(super) const TOOL: Tool = Tool {
    name: "saquery",
    about: "Ask the subnet administrator for records",
    operands: "[RECORD] [NAME|LID|GUID]",
    flags: &[
        ("-p --p", "Paths"),
        ("-N --N", "All nodes, or the nodes called NAME"),
        ("-L --L", "The LIDs of NAME"),
        ("-l --l", "The first LID of NAME"),
        ("-G --G", "The port GUIDs of NAME"),
        ("-O --O", "The name at LID"),
        ("-U --U", "The name of the port GUID"),
        ("-s --s", "The ports with the IsSM or IsSMdisabled capability"),
        ("-g --g", "Multicast groups"),
        ("-m --m", "All multicast members, or the members of the group LID"),
        ("-x --x", "Links"),
        ("-c --c", "The subnet administrator's ClassPortInfo"),
        ("-S --S", "Services"),
        ("-I --I", "Subscriptions"),
        ("-D --list", "The adapters' LIDs and names"),
        ("--src-to-dst FROM:TO", "The paths between two names or LIDs"),
        ("--sgid-to-dgid FROM-TO", "The paths between two GIDs"),
        NAME_MAP,
        ("--smkey KEY", "The SM_Key. If KEY is not a number, the tool asks for the key"),
        ("--slid LID", "Paths from this LID"),
        ("--dlid LID", "Paths to this LID"),
        ("--mlid LID", "Members of this group"),
        ("--sgid GID", "Paths from this GID"),
        ("--dgid GID", "Paths to this GID"),
        ("--gid GID", "Members with this port GID"),
        ("--mgid GID", "Members of this group"),
        ("-r --reversible 0|1", "1: only reversible paths; 0: paths need not be reversible"),
        ("-n --numb_path N", "At most this many paths between two ports"),
        (
            "--pkey KEY",
            "Paths or members in this partition. If KEY is not a number, the tool asks for the key",
        ),
        ("-Q --qos_class N", "Paths of this QoS class"),
        ("--sl N", "Paths or members on this service level"),
        ("-M --mtu N", "Paths or members with this MTU code, and its selector from bit 6"),
        ("-R --rate N", "Paths or members with this rate code, and its selector from bit 6"),
        (
            "--pkt_lifetime N",
            "Paths or members with this packet life time code, and its selector from bit 6",
        ),
        (
            "-q --qkey KEY",
            "Members with this Q_Key. If KEY is not a number, the tool asks for the key",
        ),
        ("-T --tclass N", "Paths or members of this traffic class"),
        ("-F --flow_label N", "Paths or members with this flow label"),
        ("-H --hop_limit N", "Paths or members with this hop limit"),
        ("--scope N", "Members with this scope"),
        ("-J --join_state N", "Members in this join state"),
        ("-X --proxy_join 0|1", "Members that were joined by proxy, or not"),
        ("--service_id ID", "Paths for this service"),
    ],
    common: "zCPtKYevdhV",
    examples: "\
The records, in any letter case, and the values that may follow each record:
  ClassPortInfo (CPI)
  NodeRecord (NR) LID                       the default
  PortInfoRecord (PIR) LID/PORT/OPTIONS
  SL2VLTableRecord (SL2VL) LID/IN/OUT
  PKeyTableRecord (PKTR) LID/PORT/BLOCK
  VLArbitrationTableRecord (VLAR) LID/PORT/BLOCK
  InformInfoRecord (IIR) GID
  LinkRecord (LR) LID/PORT LID/PORT
  ServiceRecord (SR), PathRecord (PR), MCMemberRecord (MCMR)
  LFTRecord (LFTR) LID/BLOCK
  MFTRecord (MFTR) LID/POSITION/BLOCK
  GUIDInfoRecord (GIR) LID/BLOCK
  SwitchInfoRecord (SWIR) LID, SMInfoRecord (SMIR) LID

Examples:
  saquery PIR 12/3
  saquery --src-to-dst 1:12",
    statuses: Statuses::PROGRAM,
    run,
};

// The stock tool exits with an errno.
const REFUSED: u8 = 5;
const INVALID: u8 = 22;
const NO_SUCH_NAME: u8 = 64;
const TIMED_OUT: u8 = 110;

/// The flags that name a record.
const RECORDS: [(&str, &str); 6] = [
    ("-p", "pr"),
    ("--src-to-dst", "pr"),
    ("--sgid-to-dgid", "pr"),
    ("-S", "sr"),
    ("-I", "iir"),
    ("-x", "lr"),
];
/// The flags that choose how nodes are listed.
const NODE_FORMS: [&str; 6] = ["-D", "-L", "-l", "-G", "-O", "-U"];

/// How a flag's value is converted to a field's value.
#[derive(Clone, Copy, PartialEq)]
enum ValueKind {
    Number,
    /// Zero is the same as no flag.
    Nonzero,
    /// Like `Nonzero`, with a selector above bit 5.
    WithSelector,
    /// Like `Nonzero`, but the value may be typed at a prompt.
    Key,
    Gid,
}

/// The flags that narrow a query for paths or multicast members, with their fields.
const FILTERS: [(&str, &str, ValueKind); 23] = [
    ("--service_id", "ServiceID", ValueKind::Nonzero),
    ("--slid", "SLID", ValueKind::Nonzero),
    ("--dlid", "DLID", ValueKind::Nonzero),
    ("--mlid", "MLID", ValueKind::Nonzero),
    ("--sgid", "SGID", ValueKind::Gid),
    ("--dgid", "DGID", ValueKind::Gid),
    ("--gid", "PortGID", ValueKind::Gid),
    ("--mgid", "MGID", ValueKind::Gid),
    ("-r", "Reversible", ValueKind::Number),
    ("-n", "NumbPath", ValueKind::Number),
    ("--pkey", "P_Key", ValueKind::Key),
    ("-Q", "QoSClass", ValueKind::Number),
    ("--sl", "SL", ValueKind::Number),
    ("-M", "MTU", ValueKind::WithSelector),
    ("-R", "Rate", ValueKind::WithSelector),
    ("--pkt_lifetime", "PacketLifeTime", ValueKind::WithSelector),
    ("-q", "Q_Key", ValueKind::Key),
    ("-T", "TClass", ValueKind::Nonzero),
    ("-F", "FlowLabel", ValueKind::Nonzero),
    ("-H", "HopLimit", ValueKind::Number),
    ("--scope", "Scope", ValueKind::Nonzero),
    ("-J", "JoinState", ValueKind::Nonzero),
    ("-X", "ProxyJoin", ValueKind::Number),
];
const MAX_PATHS: &str = "127";

/// For each operand of a query for `record`, the fields that its slashes separate.
fn operand_fields(record: &str) -> &'static [&'static [&'static str]] {
    match record {
        "NodeRecord" | "SwitchInfoRecord" | "SmInfoRecord" => &[&["LID"]],
        "PortInfoRecord" => &[&["EndPortLID", "PortNum", "Options"]],
        "SlToVlTableRecord" => &[&["LID", "InputPortNum", "OutputPortNum"]],
        "PKeyTableRecord" => &[&["LID", "PortNum", "BlockNum"]],
        "VlArbitrationTableRecord" => &[&["LID", "OutputPortNum", "BlockNum"]],
        "InformInfoRecord" => &[&["SubscriberGID"]],
        "LinkRecord" => &[&["FromLID", "FromPort"], &["ToLID", "ToPort"]],
        "LftRecord" | "GuidInfoRecord" => &[&["LID", "BlockNum"]],
        "MftRecord" => &[&["LID", "Position", "BlockNum"]],
        _ => &[],
    }
}

fn run(args: &Args, out: Out<'_>) -> Result<u8> {
    let filters = filters(args)?;
    let node_form = args.last_of(&NODE_FORMS).map(|flag| flag.name());
    if node_form.is_some_and(|form| form != "-D") {
        args.required_operand(0, "the name, LID or GUID")?;
    }
    let mut settings = Settings::of(args)?;
    settings.sa_key =
        args.value("--smkey").map_or(Ok(settings.sa_key), |key| key_or_prompt("SM_Key", key))?;
    let mut access = Access::with(args, settings, Need::Administration)?;
    let at = access.sa_address()?;
    let names = Names::of(args);
    let printer = Printer { names: &names, shows_keys: args.has("-K"), has_multicast_top: false };
    let mut session = Session { args, access, at, printer, filters };
    match args
        .last_of(&[&NODE_FORMS[..], &["-N", "-c", "-s", "-g", "-m"]].concat())
        .map(|flag| flag.name())
    {
        None => session.records(out)?,
        Some("-c") => session.show(out, &Query::of::<ClassPortInfo>(), RecordView::Whole)?,
        Some("-g") => session.show(out, &Query::of::<McMemberRecord>(), RecordView::Groups)?,
        Some("-m") => session.members(out)?,
        Some("-s") => {
            for (title, flag) in
                [("IsSM", PortCapabilities::SM), ("\nIsSMdisabled", PortCapabilities::SM_DISABLED)]
            {
                let table = session.ask(
                    &Query::of::<PortInfoRecord>().matching("CapMask", &flag.0.to_string())?,
                )?;
                writeln!(out, "{title} ports")?;
                session.printer.print(
                    out,
                    PortInfoRecord::LAYOUT,
                    RecordView::Managers,
                    &table.records,
                )?;
            }
        }
        Some(_) => session.nodes(out, node_form)?,
    }
    session
        .filters
        .iter()
        .for_each(|(flag, ..)| args.warn(format_args!("{flag} does not apply to this query")));
    Ok(0)
}

/// A flag, the field that it names, and the field's value.
type Filter = (&'static str, String, String);

fn filters(args: &Args) -> Result<Vec<Filter>> {
    let mut filters: Vec<Filter> = Vec::new();
    for flag in &args.flags {
        let mut set = |field: &str, value: String| {
            filters.retain(|(_, known, _)| known != field);
            filters.push((flag.name(), field.into(), value));
        };
        let gid = |text: &str| {
            text.parse::<Gid>().map(|gid| gid.to_string()).map_err(|error| args.usage_error(error))
        };
        let ends = |separator| {
            flag.value.split_once(separator).ok_or_else(|| {
                args.usage_error(format_args!("{} takes FROM{separator}TO", flag.name()))
            })
        };
        match FILTERS.iter().find(|(name, ..)| flag.is(name)) {
            Some(&(_, field, ValueKind::Gid)) => set(field, gid(&flag.value)?),
            Some(&(_, field, kind)) => {
                let value = if kind == ValueKind::Key {
                    key_or_prompt(field, &flag.value)?
                } else {
                    flag.number()?
                };
                match value {
                    0 if kind != ValueKind::Number => {}
                    value if kind == ValueKind::WithSelector => {
                        set(&format!("{field}Selector"), format!("{:#x}", value >> 6));
                        set(field, format!("{:#x}", value & 0x3f));
                    }
                    value => set(field, format!("{value:#x}")),
                }
            }
            None if flag.is("--src-to-dst") => {
                let (from, to) = ends(':')?;
                [("SLID", from), ("DLID", to), ("NumbPath", MAX_PATHS)]
                    .into_iter()
                    .filter(|(_, value)| !value.is_empty())
                    .for_each(|(field, value)| set(field, value.into()));
            }
            None if flag.is("--sgid-to-dgid") => {
                let (from, to) = ends('-')?;
                [("SGID", gid(from)?), ("DGID", gid(to)?), ("NumbPath", MAX_PATHS.into())]
                    .into_iter()
                    .for_each(|(field, value)| set(field, value));
            }
            None => {}
        }
    }
    filters.retain(|(.., value)| *value != Gid::default().to_string());
    Ok(filters)
}

struct Session<'a> {
    args: &'a Args,
    access: Access<'a>,
    at: Address,
    printer: Printer<'a>,
    /// The filters that no query has used yet.
    filters: Vec<Filter>,
}

impl Session<'_> {
    fn ask(&mut self, query: &Query) -> Result<Table> {
        let at = &self.at;
        let key = self.access.sa_key();
        let shows_keys = self.printer.shows_keys;
        let answer = self.access.run(async |client| {
            if shows_keys {
                Ok(sa::ask_revealing_keys(client, at, query, key).await)
            } else {
                Ok(sa::ask(client, at, query, key).await)
            }
        })?;
        let table = answer.map_err(|error| match error.cause {
            Cause::Silent => Exit::with(TIMED_OUT, error),
            Cause::Refused(status) => Exit::with(
                REFUSED,
                format_args!(
                    "{error}{}",
                    SaStatus::of(status).map(|why| format!(": {why}")).unwrap_or_default()
                ),
            ),
            _ => Exit::with(REFUSED, error),
        })?;
        if !table.is_whole {
            self.args.warn("the reply was cut to one packet, as it is under ibsim, so there may be more records");
        }
        Ok(table)
    }

    fn all<R: SaAttribute>(&mut self) -> Result<Vec<R>> {
        Ok(self.ask(&Query::of::<R>())?.decoded()?)
    }

    fn show(&mut self, out: Out<'_>, query: &Query, view: RecordView) -> Result<()> {
        let table = self.ask(query)?;
        self.printer.print(out, query.layout(), view, &table.records)
    }

    /// Parses `text` as a LID, or finds the LID of the node with this description.
    fn lid(&mut self, text: &str) -> Result<Lid> {
        if !text.starts_with(|first: char| first.is_ascii_alphabetic()) {
            let lid = number(text).ok().filter(|&lid| lid != 0);
            return lid
                .map(Lid)
                .ok_or_else(|| Exit::with(INVALID, format_args!("{text:?} is not a LID")));
        }
        let found = self
            .all::<NodeRecord>()?
            .into_iter()
            .find(|node| node.node_description().description() == text);
        found
            .map(|node| node.lid())
            .ok_or_else(|| Exit::with(NO_SUCH_NAME, format_args!("no node is called {text:?}")))
    }

    fn records(&mut self, out: Out<'_>) -> Result<()> {
        let flagged = self
            .args
            .flags
            .iter()
            .rev()
            .find_map(|flag| RECORDS.iter().find(|(name, _)| flag.is(name)));
        let (query, skipped) = match (flagged, self.args.operand(0).and_then(Query::named)) {
            (Some((_, record)), _) => (Query::named(record), 0),
            (None, Some(named)) => (Some(named), 1),
            (None, None) => (None, 0),
        };
        let mut query = query.unwrap_or_else(Query::of::<NodeRecord>);
        let layout = query.layout();
        let mut wanted: Vec<(String, String)> = Vec::new();
        if [PathRecord::LAYOUT, McMemberRecord::LAYOUT].contains(&layout) {
            let used = self.filters.extract_if(.., |(_, field, _)| layout.element(field).is_some());
            wanted.extend(used.map(|(_, field, value)| (field, value)));
        }
        for (fields, operand) in
            operand_fields(layout.name).iter().zip(&self.args.operands[skipped..])
        {
            let parts = fields.iter().zip(operand.split('/')).filter(|(_, part)| !part.is_empty());
            wanted.extend(parts.map(|(field, part)| (field.to_string(), part.to_owned())));
        }
        for (field, text) in wanted {
            let value = match field {
                _ if field.ends_with("GID") => text,
                _ if field.ends_with("LID") => self.lid(&text)?.to_string(),
                _ => format!(
                    "{:#x}",
                    number::<u64>(&text).map_err(|error| Exit::with(INVALID, error))?
                ),
            };
            query = query.matching(&field, &value).map_err(|error| Exit::with(INVALID, error))?;
        }
        if layout == SwitchInfoRecord::LAYOUT {
            const KEEPS_MULTICAST_TOP: u32 = 1 << 3;
            self.printer.has_multicast_top = self
                .all::<ClassPortInfo>()?
                .iter()
                .any(|info| info.capabilities2() & KEEPS_MULTICAST_TOP != 0);
        }
        self.show(out, &query, RecordView::Whole)
    }

    fn nodes(&mut self, out: Out<'_>, form: Option<&str>) -> Result<()> {
        let wanted = self.args.operand(0);
        let identifier = || {
            self.args
                .numeric_operand::<u64>(0, "the LID or GUID")
                .map_err(|error| self.args.usage_error(error))
        };
        let identifier = if matches!(form, Some("-O" | "-U")) { identifier()? } else { None };
        if (form, identifier) == (Some("-O"), Some(0)) {
            return Err(self.args.usage_error("0 is not a LID"));
        }
        let nodes = self.all::<NodeRecord>()?;
        if form == Some("-D") {
            writeln!(out, "   LID \"name\"\n{}", "=".repeat(16))?;
        }
        for node in nodes {
            let lid = node.lid();
            let info = node.node_info();
            let name = self.printer.name(&node);
            let is_named = wanted.is_none_or(|wanted| {
                wanted == name || wanted == node.node_description().description()
            });
            match form {
                Some("-D") if info.kind() == NodeKind::Adapter => {
                    writeln!(out, "{lid:6}  \"{name}\"")?
                }
                Some("-O") if identifier == Some(lid.0.into()) => writeln!(out, "{name}")?,
                Some("-U") if identifier == Some(info.port_guid().0) => writeln!(out, "{name}")?,
                Some("-L") if is_named => writeln!(out, "{lid}")?,
                Some("-l") if is_named => return Ok(writeln!(out, "{lid}")?),
                Some("-G") if is_named => writeln!(out, "{}", info.port_guid())?,
                None if is_named => self.printer.print(
                    out,
                    NodeRecord::LAYOUT,
                    RecordView::Whole,
                    &[node.as_bytes().to_vec()],
                )?,
                _ => {}
            }
        }
        Ok(())
    }

    fn members(&mut self, out: Out<'_>) -> Result<()> {
        let group: Option<u16> =
            self.args.operand(0).map(number).transpose().context("the multicast LID")?;
        let members = self.all::<McMemberRecord>()?;
        let nodes = self.all::<NodeRecord>()?;
        let names: HashMap<Guid, _> = nodes
            .iter()
            .map(|node| (node.node_info().port_guid(), self.printer.name(node)))
            .collect();
        for member in members {
            let name = names.get(&member.port_gid().guid()).map_or("<unknown>", String::as_str);
            match group {
                Some(group) if group == member.mlid() => writeln!(
                    out,
                    "\t\t{:.<24}{} ({name})",
                    "PortGid",
                    forms::gid(member.port_gid())
                )?,
                Some(_) => {}
                None => {
                    self.printer.print(
                        out,
                        McMemberRecord::LAYOUT,
                        RecordView::Members,
                        &[member.as_bytes().to_vec()],
                    )?;
                    writeln!(out, "\t\t{:.<24}{name}", "NodeDescription")?;
                }
            }
        }
        Ok(())
    }
}
