//! `perfquery`.

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use ibscope_fabric::Client;
use ibscope_fabric::local::Need;
use ibscope_fabric::performance::{self, Agent};
use ibscope_wire::pma::{ALL_PORTS, FecLayout, PmaCapabilities, PortCountersExtended};
use ibscope_wire::{Counter, CounterKind, Declared, Field};

use super::common::{Access, Args, Out, fields, number, performance_attribute};
use super::{Statuses, Tool};

pub(super) const TOOL: Tool = Tool {
    name: "perfquery",
    about: "Print or clear a port's counters",
    operands: "[ADDRESS [PORTS [RESET_MASK]]]",
    flags: &[
        ("-x --extended", "The 64-bit counters"),
        ("-X --xmtsl", "Words sent, by service level"),
        ("-S --rcvsl", "Words received, by service level"),
        ("-D --xmtdisc", "Discards, by cause"),
        ("-E --rcverr", "Receive errors, by cause"),
        ("-T --extended_speeds", "The FEC counters"),
        ("--oprcvcounters", "Traffic received with the chosen opcode"),
        ("--flowctlcounters", "Flow control packets"),
        ("--vloppackets", "Packets with the chosen opcode, by virtual lane"),
        ("--vlopdata", "Words with the chosen opcode, by virtual lane"),
        ("--vlxmitflowctlerrors", "Missed flow control updates, by virtual lane"),
        ("--vlxmitcounters", "Ticks of waiting, by virtual lane"),
        ("--swportvlcong", "A switch's discards for congestion, by virtual lane"),
        ("--rcvcc", "Congestion notices received"),
        ("--slrcvfecn", "Forward congestion notices, by service level"),
        ("--slrcvbecn", "Backward congestion notices, by service level"),
        ("--xmitcc", "Time spent congested"),
        ("--vlxmittimecc", "Time spent congested, by virtual lane"),
        ("-c --smplctl", "The sampling settings"),
        ("-a --all_ports", "The sum over all ports, or over PORTS"),
        ("-l --loop_ports", "With -a, print each port instead of the sum"),
        ("-r --reset_after_read", "Clear the counters after reading them"),
        ("-R --Reset_only", "Clear the counters without reading them"),
    ],
    common: "zCPLGtsyYevdhV",
    examples: "\
PORTS is a number, a list such as 1,4,8 or a range such as 1-10.

Examples:
  perfquery                  the local port
  perfquery -x 32 1
  perfquery -a 32 1-10
  perfquery -R 32 2 0x0fff   clear only the error counters",
    statuses: Statuses::PROGRAM,
    run,
};

/// The flags that choose an optional attribute, each with the attribute's name in the heading. If
/// several flags are given, the first in this list wins.
const OPTIONAL: [(&str, &str); 18] = [
    ("--xmtsl", "PortXmitDataSL"),
    ("--rcvsl", "PortRcvDataSL"),
    ("--xmtdisc", "PortXmitDiscardDetails"),
    ("--rcverr", "PortRcvErrorDetails"),
    ("--extended_speeds", "PortExtendedSpeedsCounters"),
    ("--oprcvcounters", "PortOpRcvCounters"),
    ("--flowctlcounters", "PortFlowCtlCounters"),
    ("--vloppackets", "PortVLOpPackets"),
    ("--vlopdata", "PortVLOpData"),
    ("--vlxmitflowctlerrors", "PortVLXmitFlowCtlUpdateErrors"),
    ("--vlxmitcounters", "PortVLXmitWaitCounters"),
    ("--swportvlcong", "SwPortVLCongestion"),
    ("--rcvcc", "PortRcvConCtrl"),
    ("--slrcvfecn", "PortSLRcvFECN"),
    ("--slrcvbecn", "PortSLRcvBECN"),
    ("--xmitcc", "PortXmitConCtrl"),
    ("--vlxmittimecc", "PortVLXmitTimeCong"),
    ("--smplctl", "PortSamplesControl"),
];

fn run(args: &Args, out: Out<'_>) -> Result<u8> {
    let default_ports = || vec![if args.has("-a") { ALL_PORTS } else { 0 }];
    let mut ports =
        args.operand(1).map(ports).transpose().context("the ports")?.unwrap_or_else(default_ports);
    let mask = args.numeric_operand(2, "the reset mask")?;
    let mut access = Access::open(args, Need::Lids)?;
    let lid = match args.operand(0) {
        Some(address) => access.resolve(address)?.at.lid(),
        None => {
            let own = access.local_address()?;
            ensure!(own.lid.is_unicast(), "the local port has no LID; does a subnet manager run?");
            ports = vec![own.number];
            own.lid
        }
    };
    access.run(async |client| {
        let query = Query { client, args, agent: Agent::greet(client, lid).await?, mask };
        if ports[0] == ALL_PORTS
            && !args.has("-a")
            && !query.offers(PmaCapabilities::ALL_PORT_SELECT)
        {
            bail!("the agent does not take port 255 for all ports; use -a");
        }
        match OPTIONAL.iter().find(|(flag, _)| args.has(flag)) {
            Some((_, name)) => query.optional(name, ports[0], out).await,
            None => query.standard(ports, out).await,
        }
    })?;
    Ok(0)
}

fn ports(text: &str) -> Result<Vec<u8>> {
    let ports: Vec<u8> = match text.split_once('-') {
        Some((first, last)) => {
            let first = number(first)?;
            let last = number(last)?;
            ensure!(first < last, "a range must rise");
            (first..=last).collect()
        }
        None => {
            text.split(',').filter(|port| !port.is_empty()).map(number).collect::<Result<_>>()?
        }
    };
    ensure!(!ports.is_empty(), "there are none");
    Ok(ports)
}

struct Query<'a> {
    client: &'a Client,
    args: &'a Args,
    agent: Agent,
    mask: Option<u64>,
}

impl Query<'_> {
    fn offers(&self, capability: PmaCapabilities) -> bool {
        self.agent.offered.has(capability)
    }

    /// With `-r` or `-R`, clears the counters that the reset mask selects, or else `everything`.
    /// The output is flushed first, so that no count is lost if writing fails.
    async fn clear(
        &self,
        attribute: &Declared,
        ports: &[u8],
        everything: u64,
        out: Out<'_>,
    ) -> Result<()> {
        if self.args.has("-r") || self.args.has("-R") {
            out.flush()?;
            if self.mask == Some(0) {
                self.args.warn("a mask of 0 selects no counter, so none was cleared");
            }
            for &port in ports {
                self.agent
                    .clear(self.client, attribute, port, self.mask.unwrap_or(everything))
                    .await?;
            }
        }
        Ok(())
    }

    async fn optional(&self, name: &str, port: u8, out: Out<'_>) -> Result<()> {
        let mut attribute = performance_attribute(name)?;
        let lid = self.agent.lid;
        let is_fec = name == "PortExtendedSpeedsCounters";
        let mut title = format!("{name} counters");
        let mut shown = usize::MAX;
        if name == "PortSamplesControl" {
            ensure!(
                self.args.last_of(&["-r", "-R"]).is_none(),
                "-r and -R cannot clear the sampling set-up"
            );
            title = name.into();
        }
        if !self.args.has("-R") {
            let fec_layout = if is_fec {
                self.agent.fec_layout(self.client, port).await?
            } else {
                Some(FecLayout::Lanes)
            };
            match fec_layout {
                Some(FecLayout::ReedSolomon) => {
                    attribute = performance_attribute(FecLayout::ReedSolomon.fields().name)?;
                    title = format!("{name} with RS-FEC Active counters");
                }
                Some(_) => {}
                None => {
                    self.args.warn("the layout of this vendor's FEC mode is unknown, so the lanes are left out");
                    shown =
                        attribute.layout.fields.iter().take_while(|field| field.count == 1).count();
                }
            }
            let bytes = self.agent.read(self.client, attribute, port).await?;
            writeln!(out, "# {title}: Lid {lid} port {port}")?;
            fields::lines(
                out,
                "",
                attribute.layout.elements().into_iter().take(shown),
                (&bytes, false),
            )?;
        }
        self.clear(attribute, &[port], u64::MAX, out).await
    }

    async fn standard(&self, mut ports: Vec<u8>, out: Out<'_>) -> Result<()> {
        let is_extended = self.args.has("-x");
        let sums = self.args.has("-a");
        let loops = self.args.has("-l");
        let attribute = performance_attribute(if is_extended {
            "PortCountersExtended"
        } else {
            "PortCounters"
        })?;
        let must_sum_here = ports[0] == ALL_PORTS && !self.offers(PmaCapabilities::ALL_PORT_SELECT);
        let sums_here = sums && !loops && (must_sum_here || ports.len() > 1);
        if must_sum_here || (loops && (sums || ports[0] == ALL_PORTS)) {
            ports = self.agent.ports(self.client).await?.collect();
        }
        if !self.args.has("-R") {
            if is_extended && !self.agent.offered.has_extended() {
                self.args.warn("the agent does not advertise 64-bit counters");
            }
            let records = try_join_all(
                ports.iter().map(|&port| self.agent.read(self.client, attribute, port)),
            )
            .await?;
            if sums_here {
                self.print(
                    attribute,
                    ALL_PORTS,
                    &performance::sum(attribute.layout, &records),
                    out,
                )?
            } else {
                ports
                    .iter()
                    .zip(&records)
                    .try_for_each(|(&port, record)| self.print(attribute, port, record, out))?
            }
        }
        let supported = Counter::ALL.iter().filter(|counter| {
            counter.kind() == CounterKind::Traffic
                || counter.basic_field(self.agent.offered).is_some()
        });
        let everything = supported.map(|counter| {
            if is_extended { counter.wide_select() } else { counter.narrow_select() }
        });
        self.clear(attribute, &ports, everything.sum(), out).await
    }

    fn print(
        &self,
        attribute: &Declared,
        port: u8,
        record: &[u8],
        out: Out<'_>,
    ) -> std::io::Result<()> {
        let lid = self.agent.lid;
        let mask = self.agent.offered.0 as u16;
        let mask2 = self.agent.offered.0 >> 16;
        if !self.args.has("-x") {
            writeln!(out, "# Port counters: Lid {lid} port {port} (CapMask: 0x{mask:02X})")?;
            return fields::dump(out, attribute.layout, record);
        }
        writeln!(
            out,
            "# Port extended counters: Lid {lid} port {port} (CapMask: 0x{mask:02X} CapMask2: 0x{mask2:07X})"
        )?;
        let is_valid = |field: &Field| match field.offset {
            offset
                if offset >= PortCountersExtended::SYMBOL_ERRORS.offset
                    || offset == PortCountersExtended::COUNTER_SELECT2.offset =>
            {
                self.offers(PmaCapabilities::EXTENDED_ERRORS)
            }
            offset => {
                offset < PortCountersExtended::UNICAST_XMIT_PACKETS.offset
                    || self.offers(PmaCapabilities::EXTENDED)
            }
        };
        fields::lines(
            out,
            "",
            attribute.layout.elements().into_iter().filter(is_valid),
            (record, false),
        )
    }
}
