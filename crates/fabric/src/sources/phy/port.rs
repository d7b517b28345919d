//! The methods of [`Port`] that interpret its PHY registers.

use std::collections::BTreeMap;

use ibscope_wire::Speed;
use ibscope_wire::smp::FecMode;
use ibscope_wire::vendor::{Blame, DownReason, LaneMap, Light, Medium, ModuleInfo, Page, PhyMode};

use crate::{Port, Power, ReadError, printable};

impl Port {
    /// Each page of its PHY registers that could not be read, and why.
    pub fn unread_pages(&self) -> BTreeMap<Page, ReadError> {
        let mut pages = self.phy.as_ref().map(|phy| phy.unread.clone()).unwrap_or_default();
        pages.extend(self.phy_counters.error().map(|error| (Page::Statistics, error)));
        pages
    }

    /// The error correction that it runs, as its registers name it. This is `None` if the standard
    /// attribute contradicts the registers, or if the mode cannot run at the link's speed.
    pub fn phy_mode(&self) -> Option<PhyMode> {
        let mode = self.phy.as_ref()?.operation.as_ref()?.mode();
        let is_believable = match self.fec_mode() {
            None | Some(FecMode::Unknown(_)) => {
                let is_weak =
                    matches!(mode.nearest_standard(), Some(FecMode::None | FecMode::FireCode));
                !is_weak || self.speed.is_some_and(|speed| speed < Speed::Hdr)
            }
            standard => standard == mode.nearest_standard(),
        };
        is_believable.then_some(mode)
    }

    /// The name of the port's FEC mode. The name from the PHY registers is preferred to the
    /// standard name, because the registers know the vendor's modes.
    pub fn fec_mode_name(&self) -> Option<String> {
        let standard = || self.fec_mode().map(|mode| mode.to_string());
        self.phy_mode().map(|mode| mode.to_string()).or_else(standard)
    }

    /// The cable or transceiver in it, if it has one and that was read.
    pub fn module(&self) -> Option<&ModuleInfo> {
        self.phy.as_ref()?.module.as_deref().filter(|module| module.is_present())
    }

    /// Whether its module is above its own threshold for temperature.
    pub fn is_hot(&self) -> bool {
        let readings = self.module().and_then(|module| module.celsius().zip(module.hot_alarm()));
        readings.is_some_and(|(now, alarm)| now > alarm)
    }

    /// The received optical power, if the link is up.
    pub fn rx_power(&self) -> Option<Power> {
        self.power(self.module()?.received()?, |map| {
            if map.has_rx_lanes() { map.rx_lanes() } else { map.tx_lanes() }
        })
    }

    /// The transmitted optical power, if the link is up.
    pub fn tx_power(&self) -> Option<Power> {
        self.power(self.module()?.sent()?, LaneMap::tx_lanes)
    }

    /// Why its link last went down, in words, if it has.
    pub fn last_down(&self) -> Option<String> {
        let info = self.phy.as_ref()?.link_down.as_ref()?;
        let reasons = match (info.local_reason(), info.remote_reason()) {
            (DownReason::Never, DownReason::Never) => return None,
            (own, DownReason::Never) => own.to_string(),
            (DownReason::Never, far) => format!("{far} at the far end"),
            (own, far) => format!("{own}, and {far} at the far end"),
        };
        Some(match info.blame() {
            Blame::Local => format!("{reasons}; this end dropped it"),
            Blame::Remote => format!("{reasons}; the far end dropped it"),
            _ => reasons,
        })
    }

    /// Why its link does not come up, in words that are safe to print, if its registers say so.
    pub fn down_reason(&self) -> Option<String> {
        let phy = self.phy.as_ref().filter(|_| self.is_down())?;
        if phy.module.as_ref().is_some_and(|module| module.medium() == Medium::Unplugged) {
            return Some("no cable is plugged in".to_owned());
        }
        Some(printable(&phy.troubleshooting.as_ref()?.cause()?).into_owned())
    }

    /// The serial number of its module, safe to print.
    pub fn serial(&self) -> Option<String> {
        Some(printable(&self.module()?.serial()?).into_owned())
    }

    /// Whether the module has lanes that this link does not use. Those lanes may belong to another
    /// port, or be unused.
    pub(crate) fn needs_lane_map(&self, module: &ModuleInfo) -> bool {
        self.lanes_up().is_some_and(|lanes| module.connector().lanes() != Some(lanes))
    }

    fn lanes_up(&self) -> Option<u8> {
        self.width?.lanes().filter(|_| self.is_cabled())
    }

    fn power(&self, light: Light, mapped: fn(&LaneMap) -> [u8; 8]) -> Option<Power> {
        let width = self.lanes_up()?;
        let places = if self.needs_lane_map(self.module()?) {
            mapped(self.phy.as_ref()?.lane_map.as_ref().filter(|map| map.width() >= width)?)
        } else {
            std::array::from_fn(|lane| lane as u8)
        };
        let lanes = places.get(..width.into())?.iter();
        let lanes = lanes.map(|&place| light.lanes.get(usize::from(place)).copied());
        Some(Power { lanes: lanes.collect::<Option<_>>()?, low_alarm: light.low_alarm })
    }
}
