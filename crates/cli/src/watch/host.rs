//! This host's own ports, read from sysfs again and again.

use anyhow::Result;
use ibscope_fabric::local::{LocalCounters, LocalPort};
use ibscope_host::Sysfs;

use crate::options::AccessOptions;
use crate::outcome::Unreachable;

pub(crate) type HostPorts = Vec<(LocalPort, LocalCounters)>;

/// Reads the ports that the options choose. They are listed anew, since devices come and go.
pub(crate) fn read_host(options: &AccessOptions) -> Result<HostPorts> {
    let sysfs = options.sysfs.clone().map(Sysfs::at).unwrap_or_default();
    let ports = sysfs.ports_where(|device, number| {
        options.device.as_deref().is_none_or(|wanted| wanted == device)
            && options.port.is_none_or(|wanted| wanted == number)
    });
    let ports = ports.map_err(|error| Unreachable(format!("cannot read sysfs: {error}")))?;
    if ports.is_empty() {
        let which =
            if options.device.is_some() || options.port.is_some() { "such" } else { "RDMA" };
        return Err(Unreachable(format!("this host has no {which} port")).into());
    }
    Ok(ports
        .into_iter()
        .map(|port| {
            let counters = sysfs.counters(&port);
            (port, counters)
        })
        .collect())
}
