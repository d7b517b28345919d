//! The lines of an XDR port: its total, and below that a line for each plane.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ibscope_fabric::{Planes, PortId};
use ibscope_wire::Counter;

use super::{BYTES, Table, WORD, bound};
use crate::text::{or, scaled};

impl Table<'_> {
    pub(super) fn lines(&self, out: &mut dyn Write) -> io::Result<()> {
        let snapshot = self.snapshot;
        let planes = Planes::of(snapshot);
        let mut ports = BTreeMap::<_, Vec<PortId>>::new();
        for &port in self.ports {
            let is_plane = snapshot.link(port).is_none_or(|link| planes.is_plane(snapshot, link));
            let whole = if is_plane { planes.aggregated_port(snapshot, port) } else { port };
            // The links inside a switch come after its cables.
            let switch = planes.first_chip(port.node);
            let is_inner = snapshot[port.node].is_inner_port(port.number);
            ports.entry((switch, is_inner, whole.number, whole)).or_default().push(port);
        }
        for ((.., whole), own) in ports {
            if own.len() > 1 {
                self.total(out, &planes, whole, &own)?;
            }
            let indent = if own.len() > 1 { "  " } else { "" };
            own.iter().try_for_each(|&port| self.line(out, port, indent))?;
        }
        Ok(())
    }

    fn total(
        &self,
        out: &mut dyn Write,
        planes: &Planes,
        whole: PortId,
        own: &[PortId],
    ) -> io::Result<()> {
        let snapshot = self.snapshot;
        let peer = own.iter().find_map(|&plane| snapshot[plane].peer());
        let peer = peer.map(|peer| snapshot.whole_name_of(planes.aggregated_port(snapshot, peer)));
        let [sent, received] = BYTES.map(|(_, counter)| or(self.traffic(own, counter), "?"));
        let name = snapshot.whole_name_of(whole);
        writeln!(
            out,
            "{name}\t{}\t{sent}\t{received}\t\tsum of {} planes",
            or(peer, "?"),
            own.len()
        )
    }

    /// The sum is unknown if that of any plane is.
    fn traffic(&self, planes: &[PortId], counter: Counter) -> Option<String> {
        let bytes = f64::from(WORD);
        if !self.has_rates {
            let readings: Option<Vec<_>> =
                planes.iter().map(|&it| self.reading(it, counter)).collect();
            let readings = readings?;
            let words: f64 = readings.iter().map(|reading| reading.value as f64).sum();
            return Some(
                bound(readings.iter().any(|it| it.saturated)) + &scaled(words * bytes, "B"),
            );
        }
        let words: Option<f64> = planes.iter().map(|&plane| self.rate(plane, counter)).sum();
        let used: Option<f64> =
            planes.iter().map(|&it| self.baseline.utilisation(it, counter)).sum();
        let used = used.map(|sum| format!(" ({:.1}%)", sum / planes.len() as f64 * 100.0));
        Some(scaled(words? * bytes * 8.0, "b/s") + &or(used, ""))
    }
}
