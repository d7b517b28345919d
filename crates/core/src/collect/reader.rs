//! The order in which a live fabric's data sources are read.

use std::collections::HashSet;
use std::sync::Arc;

use ibscope_fabric::survey::{self, PhyReader, Traffic};
use ibscope_fabric::{KeyFile, Port, PortId, Scope, Snapshot, routes};
use ibscope_health::{Check, Report};

use super::follow_up;
use super::options::{CollectOptions, Registers, SecondReading, Sensors};
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::observer::Observer;

/// Reads the data sources that the options ask for, through one connection.
pub(crate) struct FabricReader {
    pub(crate) connection: Connection,
    options: CollectOptions,
    registers: PhyReader,
    /// The snapshot that the present one was verified against, if it was not discovered.
    verified: Option<Arc<Snapshot>>,
}

/// How much of each port is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// Only what changes from one reading to the next.
    Counters,
    /// Also what seldom changes, such as the module.
    Everything,
}

impl FabricReader {
    pub(super) fn new(connection: Connection, mut options: CollectOptions) -> Self {
        if connection.lacks_follow_up {
            options.follow_up = false;
            options.sensors = Sensors::Never;
            if options.registers == Registers::ErrorRates {
                options.registers = Registers::None;
            }
        }
        Self { connection, options, registers: PhyReader::default(), verified: None }
    }

    /// Forgets what was learned about the last snapshot, because a new one begins.
    pub(super) fn forget(&mut self) {
        self.registers = PhyReader::default();
        self.verified = None;
    }

    /// The present nodes and links, if they can be told without a full discovery.
    pub(super) fn verify(&mut self, remembered: &Snapshot) -> Option<Snapshot> {
        // An audit compares fields of PortInfo that can change without any flag.
        if self.connection.is_traced || self.options.audit {
            return None;
        }
        self.connection
            .run("verifying the fabric", async |client| survey::verify(client, remembered).await)
    }

    /// Reads the counters after [`Self::verify`]. Returns false if they refute the verification.
    pub(super) fn verify_with_counters(
        &mut self,
        snapshot: &mut Snapshot,
        scope: &Scope,
        remembered: &Arc<Snapshot>,
    ) -> bool {
        let options = &self.options;
        let traffic = if options.traffic || options.interval.is_some() || options.since.is_some() {
            Traffic::Everywhere
        } else {
            Traffic::WhereChecked
        };
        let is_verified = !options.counters
            || self.connection.run("reading counters", async |client| {
                survey::verify_with_counters(client, snapshot, scope, remembered, traffic).await
            });
        if is_verified {
            // Devices that were all silent may only have lacked the vendor keys that are here now.
            let may_answer_now = self.connection.has_keys_from(KeyFile::VendorKeys)
                && remembered.nodes().all(|(_, node)| node.firmware.is_none());
            if options.registers == Registers::ErrorRates && !may_answer_now {
                self.registers = PhyReader::remembering(snapshot, remembered);
            }
            self.verified = Some(remembered.clone());
        }
        is_verified
    }

    /// Whether links that a topology file lacks must be found.
    pub(super) fn looks_for_new_links(&self) -> bool {
        self.options.follow_up && self.options.link_states
    }

    pub(super) fn finds_unlisted_links(&mut self, snapshot: &Snapshot, scope: &Scope) -> bool {
        self.looks_for_new_links()
            && self.connection.run("looking for new links", async |client| {
                survey::has_unlisted_links(client, snapshot, scope).await
            })
    }

    /// Reads the ports and counters at the LIDs that `snapshot` has from a topology file.
    pub(super) fn read_at_known_lids(
        &mut self,
        snapshot: &mut Snapshot,
        scope: &Scope,
        observer: &dyn Observer,
    ) -> Result<()> {
        if snapshot.ports().all(|(_, port)| port.lid.is_none()) {
            let why = "the topology file gives no LIDs; write it while a subnet manager runs";
            return Err(Error::invalid(why));
        }
        if !self.options.link_states {
            let is_confirmed = self.connection.run("reading counters", async |client| {
                survey::read_counters_confirming_lids(client, snapshot, scope).await
            });
            if !is_confirmed {
                observer.warning("SMPs get no answer from this port, so the topology file's LIDs were believed unchecked");
            }
            return Ok(());
        }
        // Routes and partitions reach beyond the scope.
        let ports = if self.options.routes || self.options.audit || self.options.partitions {
            &Scope::everything()
        } else {
            scope
        };
        self.read_ports(snapshot, ports);
        if snapshot.nodes().all(|(_, node)| node.info.is_none()) {
            return Err(Error::unreachable(
                "no node of the topology file answers at its LID; is the file this fabric's, and does a subnet manager run?",
            ));
        }
        self.read_counters(snapshot, scope);
        Ok(())
    }

    pub(crate) fn read_ports(&mut self, snapshot: &mut Snapshot, scope: &Scope) {
        self.connection
            .run("reading ports", async |client| survey::refresh(client, snapshot, scope).await);
    }

    pub(super) fn read_counters(&mut self, snapshot: &mut Snapshot, scope: &Scope) {
        if self.options.counters {
            self.connection.run("reading counters", async |client| {
                survey::read_counters(client, snapshot, scope).await
            });
        }
    }

    /// Reads everything that comes after the first reading of the port counters.
    pub(super) fn finish_reading(&mut self, snapshot: &mut Snapshot, scope: &Scope) {
        let CollectOptions { interval, second_reading, .. } = self.options;
        if self.options.routes {
            self.connection.run("reading forwarding tables", async |client| {
                routes::read_tables(client, snapshot).await
            });
        }
        // Modules are read once, and last if possible, to learn why a link went down meanwhile.
        let (first_depth, second_depth) =
            if interval.is_none() || second_reading == SecondReading::IfNeededForBitErrorRates {
                (Depth::Everything, Depth::Counters)
            } else {
                (Depth::Counters, Depth::Everything)
            };
        self.read_down_ports(snapshot);
        self.read_other_sources(snapshot, scope, first_depth);
        self.read_sensors(snapshot, scope);
        self.connection.read_settings(snapshot, &self.options);
        let fec_scope = self.fec_scope(snapshot, scope);
        self.read_fec(snapshot, &fec_scope);

        let any_port = |test: fn(&Port) -> bool| snapshot.ports().any(|(_, port)| test(port));
        let has_bit_errors = any_port(|port| port.fec.is_read() || port.phy_counters.is_read());
        let is_worth_waiting = match second_reading {
            SecondReading::Always => true,
            SecondReading::IfBitErrorsAreCounted => has_bit_errors,
            SecondReading::IfNeededForBitErrorRates => {
                any_port(|port| port.fec.is_read() && !port.phy_counters.is_read())
            }
        };
        let interval = interval.filter(|_| is_worth_waiting);
        let mut suspects = Vec::new();
        if self.options.follow_up && interval.is_none() {
            suspects = follow_up::ports_to_read_again(snapshot, scope);
        }
        if let Some(remembered) = self.verified.as_ref().filter(|_| self.options.since.is_none()) {
            follow_up::drop_quiet_links(&mut suspects, snapshot, remembered);
        }
        if let Some(interval) = interval {
            self.connection
                .run("waiting to read again", async |client| client.sleep(interval).await);
            // The port counters come last, so that LinkDowned covers the other sources' interval.
            self.read_fec(snapshot, &fec_scope);
            self.read_other_sources(snapshot, scope, second_depth);
            self.connection.run("reading counters again", async |client| {
                survey::read_counters_again(client, snapshot).await
            });
        } else if !suspects.is_empty() {
            self.read_again(snapshot, &suspects);
        } else if has_bit_errors || snapshot.nodes().any(|(_, node)| node.firmware.is_some()) {
            self.connection.run("confirming LIDs", async |client| {
                survey::confirm_lids(client, snapshot).await
            });
        }
        let has_past = self.options.since.is_some() || self.verified.is_some();
        let has_rates = interval.is_some() || !suspects.is_empty() || has_past;
        if is_worth_waiting && (self.options.ticks || has_rates) {
            self.read_ticks(snapshot);
        }
    }

    /// Reads `ports` a second time, to tell rising errors from old ones.
    fn read_again(&mut self, snapshot: &mut Snapshot, ports: &[PortId]) {
        let due = follow_up::second_reading_due(snapshot, ports);
        self.connection.run("waiting to read again", async |client| {
            client.sleep(due.saturating_sub(client.now())).await;
        });
        let having = |test: fn(&Port) -> bool| {
            Scope::of(ports.iter().copied().filter(|&id| test(&snapshot[id])))
        };
        let with_fec = having(|port| port.fec.is_read());
        let with_registers = having(|port| port.phy_counters.is_read());
        self.read_fec(snapshot, &with_fec);
        self.read_other_sources(snapshot, &with_registers, Depth::Counters);
        let scope = Scope::of(ports.iter().copied());
        self.connection.run("reading counters again", async |client| {
            survey::read_counters_again_in(client, snapshot, &scope).await
        });
    }

    /// This ignores the scope, because the lost link of a host may have led to any switch.
    fn read_down_ports(&mut self, snapshot: &mut Snapshot) {
        if self.options.follow_up && self.options.counters {
            self.connection.run("reading ports that are down", async |client| {
                survey::read_counters_of_down_ports(client, snapshot).await
            });
        }
    }

    /// Whether [`Self::read_suspect_modules`] could read anything.
    pub(crate) fn may_read_modules(&self, snapshot: &Snapshot) -> bool {
        self.options.follow_up
            && self.options.registers == Registers::ErrorRates
            && snapshot.nodes().any(|(_, node)| follow_up::offers_registers(node))
    }

    /// Reads the modules of the links that `report` names. Returns false if there were none to read.
    pub(crate) fn read_suspect_modules(
        &mut self,
        snapshot: &mut Snapshot,
        report: &Report,
    ) -> bool {
        let has_changed = self.read_down_ports_again(snapshot, report);
        let suspects = follow_up::ports_needing_modules(snapshot, report);
        self.read_modules(snapshot, &suspects) || has_changed
    }

    /// Reads the modules of `ports`. Returns false if there were none.
    pub(crate) fn read_modules(&mut self, snapshot: &mut Snapshot, ports: &[PortId]) -> bool {
        let is_readable = |port: &PortId| follow_up::offers_registers(&snapshot[port.node]);
        let suspects: Vec<_> = ports.iter().copied().filter(is_readable).collect();
        if suspects.is_empty() || !self.may_read_modules(snapshot) {
            return false;
        }
        let registers = &self.registers;
        self.connection.run("reading modules", async |client| {
            registers.read_modules(client, snapshot, &Scope::of(suspects)).await
        });
        true
    }

    /// A verification does not notice that a port without a link was disabled. That matters on the
    /// switches that have a finding. Returns true if a port's state has changed.
    fn read_down_ports_again(&mut self, snapshot: &mut Snapshot, report: &Report) -> bool {
        if self.verified.is_none() {
            return false;
        }
        let named: HashSet<_> = follow_up::findings(report)
            .flat_map(|finding| &finding.ports)
            .map(|port| port.node_guid)
            .collect();
        let ports = snapshot.ports().map(|(id, _)| id);
        let scope = Scope::of(ports.filter(|id| named.contains(&snapshot[id.node].guid)));
        self.connection.run("reading ports that are down", async |client| {
            survey::read_down_ports_again(client, snapshot, &scope).await
        })
    }

    fn fec_scope(&self, snapshot: &Snapshot, scope: &Scope) -> Scope {
        match self.options.registers {
            Registers::ErrorRates if !self.options.fec_everywhere => {
                follow_up::ports_needing_fec(snapshot, scope)
            }
            _ => scope.clone(),
        }
    }

    /// A monitor's first sweep after a discovery. Returns true if the fabric has changed since.
    pub(crate) fn first_sweep(
        &mut self,
        snapshot: &mut Snapshot,
        scope: &Scope,
        past: &Snapshot,
    ) -> bool {
        self.forget();
        let has_changed = self.sweep_to(Depth::Everything, snapshot, scope);
        self.read_down_ports(snapshot);
        // Later sweeps read the FEC counters of the ports whose FEC mode is read here.
        let fec_scope = self.fec_scope(snapshot, scope);
        self.read_fec(snapshot, &fec_scope);
        self.read_ticks(snapshot);
        if self.may_read_modules(snapshot) {
            let mut check = Check::new(snapshot);
            check.since = Some(past);
            let report = check.run();
            self.read_suspect_modules(snapshot, &report);
        }
        has_changed
    }

    /// A monitor's later sweeps. Returns true if the fabric should be discovered again.
    pub(crate) fn sweep(&mut self, snapshot: &mut Snapshot, scope: &Scope) -> bool {
        self.sweep_to(Depth::Counters, snapshot, scope)
    }

    fn sweep_to(&mut self, depth: Depth, snapshot: &mut Snapshot, scope: &Scope) -> bool {
        let has_changed = self
            .connection
            .run("reading counters", async |client| survey::sweep(client, snapshot, scope).await);
        self.read_other_sources(snapshot, scope, depth);
        self.read_sensors(snapshot, scope);
        has_changed
    }

    fn read_fec(&mut self, snapshot: &mut Snapshot, scope: &Scope) {
        if self.options.fec {
            self.connection.run("reading FEC counters", async |client| {
                survey::read_fec(client, snapshot, scope).await
            });
        }
    }

    /// Reads every per-port source but the port counters and the FEC counters. Each reading and
    /// each sweep comes here, so this is the one place to call the reader of a new source.
    fn read_other_sources(&mut self, snapshot: &mut Snapshot, scope: &Scope, depth: Depth) {
        let registers = &self.registers;
        let wanted = self.options.registers;
        self.connection.run("reading registers", async |client| match (wanted, depth) {
            (Registers::None, _) => {}
            (Registers::All, Depth::Everything) => registers.read(client, snapshot, scope).await,
            _ => registers.read_counters(client, snapshot, scope).await,
        });
    }

    fn read_sensors(&mut self, snapshot: &mut Snapshot, scope: &Scope) {
        if self.options.reads_sensors() {
            let registers = &self.registers;
            // Only a check can do without the speeds of good fans.
            let remembered = self.verified.as_deref().filter(|_| !self.options.traffic);
            self.connection.run("reading switch sensors", async |client| {
                registers.read_sensors(client, snapshot, scope, remembered).await
            });
        }
    }

    fn read_ticks(&mut self, snapshot: &mut Snapshot) {
        self.connection
            .run("reading tick lengths", async |client| survey::read_ticks(client, snapshot).await);
    }
}
