//! The switches, with their identity and their sensors.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use ibscope_core::register_error;
use ibscope_fabric::{
    Fan, Inventory, Node, NodeId, Planes, PowerSupply, Snapshot, adaptive_words, count, printable,
    set_bits, some_of,
};
use ibscope_wire::vendor::FirmwareVersion;
use ibscope_wire::{Guid, Lid};
use serde::Serialize;

use crate::json::{self, JsonStyle};
use crate::table;
use crate::text::{self, or};

#[derive(Serialize)]
struct Row<'a> {
    guid: Guid,
    name: String,
    lid: Option<Lid>,
    model: Option<&'a str>,
    product: Option<&'a str>,
    revision: Option<&'a str>,
    serial: Option<&'a str>,
    board: Option<String>,
    firmware: Option<FirmwareVersion>,
    uptime_seconds: Option<u32>,
    celsius: Option<f64>,
    highest_celsius: Option<f64>,
    alarm_celsius: Option<f64>,
    fans: Option<&'a [Fan]>,
    supplies: Option<&'a [PowerSupply]>,
    adaptive_sls: Option<Vec<u8>>,
    /// What could not be read, and why.
    unread: BTreeMap<&'static str, String>,
    /// The chips of a Q3400.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    chips: Vec<Chip>,
    #[serde(skip)]
    adaptive_words: Option<String>,
    #[serde(skip)]
    inventory: Option<&'a Inventory>,
}

#[derive(Serialize)]
struct Chip {
    chip: u8,
    guid: Guid,
    lid: Option<Lid>,
    firmware: Option<FirmwareVersion>,
    celsius: Option<f64>,
    adaptive_sls: Option<Vec<u8>>,
    #[serde(skip)]
    adaptive_words: Option<String>,
}

impl Chip {
    fn of(snapshot: &Snapshot, id: NodeId) -> Option<Self> {
        let node = &snapshot[id];
        Some(Self {
            chip: node.chip()?.1,
            guid: node.guid,
            lid: snapshot.lid(id.port(0)),
            firmware: node.firmware.as_ref().and_then(|info| info.version()),
            celsius: node.inventory.as_ref().and_then(|it| it.celsius),
            adaptive_sls: node.adaptive_sls().map(|sls| set_bits(sls).collect()),
            adaptive_words: node.adaptive_sls().map(adaptive_words),
        })
    }
}

/// The adaptive routing of most chips, and then of each other chip, as in "on; U2 off".
fn adaptive_words_of(switch: &Node, chips: &[Chip]) -> Option<String> {
    let known = || chips.iter().rev().filter_map(|chip| chip.adaptive_words.as_ref());
    let Some(usual) = known().max_by_key(|&words| known().filter(|&it| it == words).count()) else {
        return switch.adaptive_sls().map(adaptive_words);
    };
    let others = chips.iter().filter(|chip| chip.adaptive_words.as_ref() != Some(usual));
    Some(others.fold(usual.clone(), |words, chip| {
        format!("{words}; U{} {}", chip.chip, or(chip.adaptive_words.as_ref(), "unknown"))
    }))
}

impl<'a> Row<'a> {
    fn of(
        snapshot: &'a Snapshot,
        id: NodeId,
        chips: &[NodeId],
        inventory: Option<&'a Inventory>,
    ) -> Self {
        let node = &snapshot[id];
        let firmware = chips.iter().chain([&id]).find_map(|&it| snapshot[it].firmware.as_deref());
        let pages = inventory.into_iter().flat_map(|inventory| &inventory.unread);
        let mut unread: BTreeMap<_, _> =
            pages.map(|(page, why)| (page.name(), register_error(*why))).collect();
        if inventory.is_none() {
            let why = match (firmware, node.firmware_unread) {
                (_, Some(why)) => why.to_string(),
                (Some(info), _) if !info.offers_registers() => "registers are not offered".into(),
                _ => "no registers were read".into(),
            };
            unread.insert("sensors", why);
        }
        let adaptive_sls = snapshot.shared_adaptive_sls(chips.iter().copied().chain([id]));
        let chips: Vec<_> = chips.iter().filter_map(|&chip| Chip::of(snapshot, chip)).collect();
        Self {
            guid: node.guid,
            name: node.name(),
            lid: snapshot.lid(id.port(0)),
            model: inventory.and_then(|it| it.part_number.as_deref()),
            product: inventory.and_then(|it| it.product.as_deref()),
            revision: inventory.and_then(|it| it.revision.as_deref()),
            serial: inventory.and_then(|it| it.serial.as_deref()),
            board: firmware.and_then(|info| info.board()),
            firmware: firmware.and_then(|info| info.version()),
            uptime_seconds: firmware.map(|info| info.uptime()).filter(|&seconds| seconds > 0),
            celsius: inventory.and_then(|it| it.celsius),
            highest_celsius: inventory.and_then(|it| it.highest_celsius),
            alarm_celsius: inventory.and_then(|it| it.alarm_celsius),
            fans: inventory.and_then(|it| it.fans.as_deref()),
            supplies: inventory.and_then(|it| it.supplies.as_deref()),
            adaptive_sls: adaptive_sls.map(|sls| set_bits(sls).collect()),
            adaptive_words: adaptive_words_of(node, &chips),
            unread,
            chips,
            inventory,
        }
    }

    fn fan_words(&self) -> Option<String> {
        fan_words(self.inventory?)
    }

    fn supply_words(&self) -> Option<String> {
        supply_words(self.inventory?)
    }
}

fn has_failed(inventory: &Inventory, fan: &Fan) -> bool {
    fan.too_fast == Some(true) || inventory.failed_fans().any(|failed| failed.index == fan.index)
}

/// As in "12 at 5500-6200 rpm" or "1 of 12 FAILED (fan 3)".
pub(crate) fn fan_words(inventory: &Inventory) -> Option<String> {
    let fans = inventory.fans.as_deref()?;
    let failed = fans.iter().filter(|fan| has_failed(inventory, fan));
    let failed: Vec<_> = failed.map(|fan| fan.index.to_string()).collect();
    let speeds = || fans.iter().filter_map(|fan| fan.rpm);
    Some(match speeds().min().zip(speeds().max()) {
        _ if fans.is_empty() => "none".into(),
        _ if failed.len() == fans.len() => format!("{0} of {0} FAILED", fans.len()),
        _ if !failed.is_empty() => {
            let noun = if failed.len() == 1 { "fan" } else { "fans" };
            format!("{} of {} FAILED ({noun} {})", failed.len(), fans.len(), failed.join(", "))
        }
        Some((least, most)) => format!("{} at {least}-{most} rpm", fans.len()),
        None => format!("{}, speed unknown", fans.len()),
    })
}

/// As in "140 W, 141 W" or "280 W, FAILED".
pub(crate) fn supply_words(inventory: &Inventory) -> Option<String> {
    let words = inventory.supplies.as_deref()?.iter().map(|supply| match supply.watts {
        _ if inventory.failed_supplies().any(|failed| failed.index == supply.index) => {
            "FAILED".into()
        }
        Some(watts) => format!("{watts} W"),
        None if supply.gives_power() => "good".into(),
        None => "unknown".to_owned(),
    });
    words.reduce(|first, second| format!("{first}, {second}"))
}

fn uptime(seconds: u32) -> String {
    match seconds / 60 {
        minutes @ ..120 => format!("{minutes} min"),
        minutes @ ..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}

/// The switches in a snapshot's scope, by name.
pub struct Table<'a> {
    snapshot: &'a Snapshot,
    planes: Planes,
    switches: Vec<(NodeId, Option<Cow<'a, Inventory>>)>,
}

impl<'a> Table<'a> {
    /// The switches of `snapshot`.
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let planes = Planes::of(snapshot);
        let switches = planes.switches_in(snapshot, &snapshot.scope).into_iter();
        let mut switches: Vec<_> =
            switches.map(|id| (id, planes.inventory(snapshot, id))).collect();
        switches.sort_by_cached_key(|&(id, _)| snapshot[id].name());
        Self { snapshot, planes, switches }
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let rows = self.switches.iter().map(|(id, inventory)| {
            Row::of(self.snapshot, *id, self.planes.chips(*id), inventory.as_deref())
        });
        rows.collect()
    }

    /// Writes a line for each switch. A single switch also gets a line for each fan and supply.
    pub fn text(&self, out: impl Write) -> io::Result<()> {
        let rows = self.rows();
        table::aligned(out, |out| {
            text::write_scope(out, self.snapshot.scope.description())?;
            if rows.is_empty() {
                return writeln!(out, "There is no switch here.");
            }
            writeln!(
                out,
                "SWITCH\tMODEL\tSERIAL\tFIRMWARE\tUPTIME\tCHIP\tFANS\tSUPPLIES\tADAPTIVE"
            )?;
            for row in &rows {
                let cells = [
                    Some(row.name.clone()),
                    row.model.map(str::to_owned).or_else(|| row.board.clone()),
                    row.serial.map(str::to_owned),
                    row.firmware.map(|version| version.to_string()),
                    row.uptime_seconds.map(uptime),
                    row.celsius.map(|celsius| format!("{celsius:.0} °C")),
                    row.fan_words(),
                    row.supply_words(),
                    row.adaptive_words.clone(),
                ];
                writeln!(
                    out,
                    "{}",
                    cells.map(|cell| printable(&or(cell, "-")).into_owned()).join("\t")
                )?;
            }
            if let [only] = &rows[..] {
                details(out, only)?;
            }
            let mut gaps = BTreeMap::<_, Vec<String>>::new();
            for row in &rows {
                for gap in &row.unread {
                    gaps.entry(gap).or_default().push(row.name.clone());
                }
            }
            let gaps = gaps
                .iter()
                .map(|((what, why), names)| format!("{what} of {} ({why})", some_of(names, 3)));
            let gaps = gaps.reduce(|first, second| format!("{first}; {second}"));
            let gaps = gaps.map(|gaps| format!(" Not checked: {gaps}."));
            writeln!(out, "\n{}.{}", count(rows.len(), "switch"), or(gaps, ""))
        })
    }

    /// Writes JSON.
    pub fn json(&self, out: impl Write, style: JsonStyle) -> io::Result<()> {
        let rows = self.rows();
        json::write_with_scope(
            out,
            style,
            &self.snapshot.scope,
            json::Object(|| [("switches", &rows)]),
        )
    }

    /// Writes CSV.
    pub fn csv(&self, out: impl Write) -> io::Result<()> {
        let header = "guid name lid model serial board firmware uptime_seconds celsius fans supplies adaptive_routing";
        let rows = self.rows().into_iter().map(|row| {
            vec![
                row.guid.to_string(),
                row.name.clone(),
                or(row.lid, ""),
                or(row.model, ""),
                or(row.serial, ""),
                or(row.board.as_ref(), ""),
                or(row.firmware, ""),
                or(row.uptime_seconds, ""),
                or(row.celsius, ""),
                or(row.fan_words(), ""),
                or(row.supply_words(), ""),
                or(row.adaptive_words.as_ref(), ""),
            ]
        });
        table::csv(out, header.split(' '), rows)
    }
}

fn details(out: &mut dyn Write, row: &Row<'_>) -> io::Result<()> {
    let mut lines = Vec::new();
    lines.extend(row.product.map(|product| format!("product\t{}", printable(product))));
    lines.extend(row.board.as_ref().map(|board| format!("board ID\t{}", printable(board))));
    lines.extend(row.highest_celsius.map(|celsius| format!("highest\t{celsius:.0} °C")));
    lines.extend(row.alarm_celsius.map(|celsius| format!("alarm at\t{celsius:.0} °C")));
    for Chip { chip, guid, lid, firmware, celsius, adaptive_words, .. } in &row.chips {
        let facts = [
            Some(guid.to_string()),
            lid.map(|lid| format!("LID {lid}")),
            firmware.map(|version| format!("firmware {version}")),
            celsius.map(|celsius| format!("{celsius:.0} °C")),
            adaptive_words.as_ref().map(|words| format!("adaptive routing {words}")),
        ];
        lines.push(format!(
            "chip U{chip}\t{}",
            Vec::from_iter(facts.into_iter().flatten()).join(", ")
        ));
    }
    for supply in row.supplies.unwrap_or_default() {
        let facts = [
            supply.dc_state.as_ref().map(|state| format!("DC {state}")),
            supply.fan_state.as_ref().map(|state| format!("fan {state}")),
            supply.watts.map(|watts| format!("{watts} W")),
            supply.part_number.as_ref().map(|part| format!("part {part}")),
            supply.serial.as_ref().map(|serial| format!("serial {serial}")),
        ];
        let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
        lines.push(format!("supply {}\t{}", supply.index, printable(&facts)));
    }
    for fan in row.fans.unwrap_or_default() {
        let speed = or(fan.rpm.map(|rpm| format!("{rpm} rpm")), "-");
        let is_failed = row.inventory.is_some_and(|inventory| has_failed(inventory, fan));
        let state = match fan.rpm {
            _ if !is_failed => speed,
            Some(_) => format!("{speed}, FAILED"),
            None => "FAILED".into(),
        };
        lines.push(format!("fan {}\t{state}", fan.index));
    }
    if lines.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{}", lines.join("\n"))
}
