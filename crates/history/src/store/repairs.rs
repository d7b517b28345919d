//! The table of repairs.

use ibscope_fabric::{PortKey, PortName};
use ibscope_health::Repair;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::stored;
use super::subjects::Subject;
use crate::error::Result;
use crate::time::Time;

pub(crate) fn load(db: &Connection, subject: &Subject) -> Result<Vec<Repair>> {
    let sql = "SELECT ends, state, since, disabled, user, reason, enabled_by, probation, codes,
        serials, failures FROM repairs WHERE subject = ? ORDER BY disabled, guid, port";
    db.prepare(sql)?.query([subject.id])?.and_then(repair_of).collect()
}

/// The column `ends`: the port and its peer. For an XDR cable, the planes of each follow.
#[derive(Serialize, Deserialize)]
struct Ends(
    PortName,
    Option<PortName>,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<[Vec<PortKey>; 2]>,
);

fn repair_of(row: &Row<'_>) -> Result<Repair> {
    let text = |column| row.get::<_, String>(column);
    let time = |column| row.get::<_, Time>(column);
    let Ends(port, peer, planes) = serde_json::from_str(&text(0)?)?;
    let [planes, peer_planes] = planes.unwrap_or_default();
    Ok(Repair {
        port,
        peer,
        planes,
        peer_planes,
        state: serde_json::from_value(text(1)?.into())?,
        since: time(2)?.into(),
        disabled: time(3)?.into(),
        user: text(4)?,
        reason: text(5)?,
        enabled_by: row.get(6)?,
        probation: time(7)?.since_epoch(),
        codes: serde_json::from_str(&text(8)?)?,
        serials: serde_json::from_str(&text(9)?)?,
        failures: row.get(10)?,
    })
}

/// Replaces all repairs of `subject`.
pub(crate) fn save(db: &Connection, subject: &Subject, repairs: &[Repair]) -> Result<()> {
    db.execute("DELETE FROM repairs WHERE subject = ?", [subject.id])?;
    let mut add =
        db.prepare("INSERT INTO repairs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for repair in repairs {
        let planes = [repair.planes.clone(), repair.peer_planes.clone()];
        let planes = (!repair.planes.is_empty()).then_some(planes);
        add.execute(params![
            subject.id,
            stored(repair.port.node_guid),
            repair.port.port,
            serde_json::to_string(&Ends(repair.port.clone(), repair.peer.clone(), planes))?,
            repair.state.name(),
            Time::from(repair.since),
            Time::from(repair.disabled),
            repair.user,
            repair.reason,
            repair.enabled_by,
            Time::from(repair.probation),
            serde_json::to_string(&repair.codes)?,
            serde_json::to_string(&repair.serials)?,
            repair.failures,
        ])?;
    }
    Ok(())
}
