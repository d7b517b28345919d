//! Opening the best local port, or saying why none will do.

use std::fmt::Write;
use std::io::ErrorKind;

use ibscope_fabric::local::{self, LocalPort, Obstacle, Wanted};
use ibscope_fabric::printable;

use crate::{Sysfs, Umad};

/// No local port can reach a fabric. The message has a line for each port that was considered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NoPort(String);

/// Opens the first active port that fits `wanted`, or else the first whose link is up.
pub fn connect(sysfs: &Sysfs, wanted: &Wanted) -> Result<Umad, NoPort> {
    let devices = sysfs.devices();
    let ports = sysfs
        .ports()
        .map_err(|error| NoPort(format!("cannot read {}: {error}", devices.display())))?;
    if ports.is_empty() {
        return Err(NoPort(format!(
            "this host has no RDMA device: there is none in {}",
            devices.display()
        )));
    }
    let candidates = local::candidates(&ports, wanted);
    if candidates.is_empty() {
        let device = wanted.device.as_deref().map(|device| format!(" {}", printable(device)));
        let number = wanted.port.map(|number| format!(" port {number}"));
        let known: Vec<_> = ports.iter().map(LocalPort::to_string).collect();
        let (device, number, known) =
            (device.unwrap_or_default(), number.unwrap_or_default(), known.join(", "));
        return Err(NoPort(format!("this host has no{device}{number}; it has {known}")));
    }

    let mut message = String::from("no local port can reach an InfiniBand fabric:");
    for (port, access) in candidates {
        let opened = access.and_then(|access| {
            Umad::open(sysfs, access.smi, access.gsi).map_err(|error| {
                let advice = match error.kind() {
                    ErrorKind::PermissionDenied => "; run as root, or give this user access to it",
                    ErrorKind::NotFound => {
                        "; is ib_umad loaded, and in a container, is the device passed in?"
                    }
                    _ => "",
                };
                Obstacle::Unusable(format!("{error}{advice}"))
            })
        });
        match opened {
            Ok(umad) => return Ok(umad),
            Err(obstacle) => _ = write!(message, "\n  {port}: {obstacle}"),
        }
    }
    Err(NoPort(message))
}
