//! Finding I/O units and reading them. Every question is asked at once, and fails alone.

use std::fmt;
use std::net::Ipv6Addr;

use futures_util::future::join_all;
use ibscope_fabric::{Address, Cause, Client, printable};
use ibscope_wire::dm::{self, DmAttribute, IoControllerProfile, IoUnitInfo, ServiceEntries, Slot};
use ibscope_wire::mad::DATA_OFFSET;
use ibscope_wire::{Gid, Lid};

use crate::paths::Administrator;
use crate::{Attachment, Controller, Service, Target, Unit};

/// Where to look for storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Place {
    /// Every port that the subnet administrator lists as offering device management.
    #[default]
    Subnet,
    /// The port at this LID.
    Lid(Lid),
    /// The port at this GID, which is the only way on RoCE.
    Gid(Gid),
}

impl Place {
    pub(crate) fn of(lid: Option<Lid>, gid: Gid) -> Self {
        lid.map_or(Self::Gid(gid), Self::Lid)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subnet => f.write_str("the subnet"),
            Self::Lid(lid) => write!(f, "LID {lid}"),
            Self::Gid(gid) => write!(f, "GID {gid}"),
        }
    }
}

/// Something that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Problem {
    /// Where.
    pub place: Place,
    /// What, in words that are safe to print.
    pub message: String,
    /// Whether asking again may help.
    pub may_pass: bool,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

/// What was found, and what could not be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scan {
    /// By LID, and each once for every partition that it shares with the local port.
    pub units: Vec<Unit>,
    /// In the same order.
    pub problems: Vec<Problem>,
}

impl Scan {
    /// The SRP services of all units.
    pub fn targets(&self) -> Vec<Target> {
        self.units.iter().flat_map(Unit::targets).collect()
    }

    fn failure(place: Place, message: impl fmt::Display, may_pass: bool) -> Self {
        Self {
            units: Vec::new(),
            problems: vec![Problem { place, message: message.to_string(), may_pass }],
        }
    }

    fn unanswered(place: Place, question: impl fmt::Display, cause: Cause) -> Self {
        Self::failure(
            place,
            format_args!("{question}: {cause}"),
            !matches!(cause, Cause::Refused(_)),
        )
    }

    pub(crate) fn joined(scans: impl IntoIterator<Item = Self>) -> Self {
        scans.into_iter().fold(Self::default(), |mut all, scan| {
            all.units.extend(scan.units);
            all.problems.extend(scan.problems);
            all
        })
    }
}

/// Reads the storage at `place`, as seen from the local port `local`. It sends no Set.
pub async fn scan(client: &Client, local: &Attachment, place: Place) -> Scan {
    let found = match (place, Administrator::of(client, local.link)) {
        (Place::Gid(gid), _) if local.is_roce => return over_ethernet(client, local, gid).await,
        _ if local.is_roce => {
            return Scan::failure(
                place,
                "RoCE has no LIDs and no subnet administrator, so a target must be named by its GID",
                false,
            );
        }
        (_, None) => {
            return Scan::failure(
                Place::Subnet,
                "no subnet manager has activated the local port",
                true,
            );
        }
        (Place::Subnet, Some(administrator)) => return whole_subnet(&administrator, local).await,
        (_, Some(administrator)) => one_port(&administrator, local, place, false).await,
    };
    match found == Scan::default() {
        true => Scan::failure(
            place,
            "the subnet administrator has no path to it: no such port shares a partition with the local one",
            false,
        ),
        false => found,
    }
}

/// Reads `place`, which is one port, only if it exists and offers device management.
pub(crate) async fn scan_if_storage(client: &Client, local: &Attachment, place: Place) -> Scan {
    match Administrator::of(client, local.link) {
        Some(administrator) => one_port(&administrator, local, place, true).await,
        None => Scan::default(),
    }
}

async fn whole_subnet(administrator: &Administrator<'_>, local: &Attachment) -> Scan {
    let (lids, is_whole) = match administrator.storage_ports().await {
        Ok(listed) => listed,
        Err(error) => {
            return Scan::failure(
                Place::Subnet,
                format_args!("the subnet administrator failed ({error})"),
                true,
            );
        }
    };
    let cut = "the subnet administrator's list was cut to one packet, as it is under ibsim, so there may be more targets";
    let cut = (!is_whole).then(|| Scan::failure(Place::Subnet, cut, false));
    let ports =
        join_all(lids.into_iter().map(|lid| in_each_partition(administrator, local, lid))).await;
    Scan::joined(cut.into_iter().chain(ports))
}

async fn one_port(
    administrator: &Administrator<'_>,
    local: &Attachment,
    place: Place,
    only_storage: bool,
) -> Scan {
    let found = async {
        let lid = match place {
            Place::Lid(lid) => Some(lid),
            Place::Gid(gid) => administrator.lid_of(gid).await?,
            Place::Subnet => None,
        };
        Ok(match lid {
            Some(lid)
                if !only_storage
                    || administrator.has_storage(lid).await.map_err(|error| error.cause)? =>
            {
                in_each_partition(administrator, local, lid).await
            }
            _ => Scan::default(),
        })
    };
    found.await.unwrap_or_else(|cause| {
        Scan::unanswered(place, "looking it up at the subnet administrator", cause)
    })
}

async fn in_each_partition(
    administrator: &Administrator<'_>,
    local: &Attachment,
    lid: Lid,
) -> Scan {
    let in_partition =
        async |(index, pkey): (u16, u16)| match administrator.path_in(lid, pkey).await {
            Ok(Some(path)) => {
                let mut at = Address::gsi(lid);
                (at.sl, at.pkey_index) = (path.sl(), Some(index));
                Agent { client: administrator.client, at, lid: Some(lid), gid: path.dgid(), pkey }
                    .unit()
                    .await
            }
            Ok(None) => Scan::default(),
            Err(cause) => Scan::unanswered(
                Place::Lid(lid),
                format_args!("the path to it with P_Key {pkey:#06x}"),
                cause,
            ),
        };
    Scan::joined(join_all(local.partitions().into_iter().map(in_partition)).await)
}

async fn over_ethernet(client: &Client, local: &Attachment, gid: Gid) -> Scan {
    // A packet's two addresses must be of one kind. Of those, the nearest is likeliest to be on its link.
    let kind = |gid: Gid| {
        let address = Ipv6Addr::from(gid.0);
        (address.is_unicast_link_local(), address.to_ipv4_mapped().is_some())
    };
    let distance = |own: Gid| u128::from_be_bytes(own.0) ^ u128::from_be_bytes(gid.0);
    let sources = local.gids.iter().filter(|(_, own)| kind(*own) == kind(gid));
    let Some(&(gid_index, _)) = sources.min_by_key(|(_, own)| distance(*own)) else {
        return Scan::failure(
            Place::Gid(gid),
            "the local port has no GID of that kind to send from",
            true,
        );
    };
    let (index, pkey) = local.partitions().first().copied().unwrap_or((0, u16::MAX));
    let mut at = Address::global(gid);
    at.pkey_index = Some(index);
    at.global.iter_mut().for_each(|global| global.gid_index = gid_index);
    Agent { client, at, lid: None, gid, pkey }.unit().await
}

/// A port's device management agent, in one partition.
struct Agent<'a> {
    client: &'a Client,
    at: Address,
    lid: Option<Lid>,
    gid: Gid,
    pkey: u16,
}

impl Agent<'_> {
    fn place(&self) -> Place {
        Place::of(self.lid, self.gid)
    }

    async fn get<A: DmAttribute>(&self, modifier: u32, slot: Option<u8>) -> Result<A, Scan> {
        let reply = self.client.exchange(self.at.clone(), dm::request::<A>(modifier)).await;
        let decode = |mad: Vec<u8>| A::decode(mad.get(DATA_OFFSET..)?).ok();
        reply.and_then(|reply| decode(reply.mad).ok_or(Cause::Malformed)).map_err(|cause| {
            let slot = slot.map(|slot| format!(" of slot {slot}")).unwrap_or_default();
            Scan::unanswered(
                self.place(),
                format_args!("{}{slot} with P_Key {:#06x}", A::LAYOUT.name, self.pkey),
                cause,
            )
        })
    }

    async fn unit(&self) -> Scan {
        let info: IoUnitInfo = match self.get(0, None).await {
            Ok(info) => info,
            Err(failure) => return failure,
        };
        let present = info.slots().filter(|(_, slot)| *slot == Slot::Present);
        let (controllers, failures): (Vec<_>, Vec<_>) =
            join_all(present.map(|(slot, _)| self.controller(slot))).await.into_iter().unzip();
        let controllers = controllers.into_iter().flatten().collect();
        let mut scan = Scan::joined(failures);
        scan.problems.dedup();
        scan.units.push(Unit { lid: self.lid, gid: self.gid, pkey: self.pkey, info, controllers });
        scan
    }

    async fn controller(&self, slot: u8) -> (Option<Controller>, Scan) {
        let profile: IoControllerProfile = match self.get(slot.into(), Some(slot)).await {
            Ok(profile) => profile,
            Err(failure) => return (None, failure),
        };
        // Linux's target refuses a range that passes its last entry.
        let indexes: Vec<u8> = (0..profile.service_entries()).collect();
        let block = async |indexes: &[u8]| {
            let modifier = ServiceEntries::modifier(slot, indexes[0], indexes[indexes.len() - 1]);
            let entries = self.get::<ServiceEntries>(modifier, Some(slot)).await?.entries();
            Ok(indexes
                .iter()
                .zip(entries)
                .map(|(&index, (name, id))| Service { index, name, id })
                .collect::<Vec<_>>())
        };
        let (mut services, mut failures) = (Vec::new(), Vec::new());
        for block in join_all(indexes.chunks(ServiceEntries::MOST.into()).map(block)).await {
            block.map_or_else(|failure| failures.push(failure), |found| services.extend(found));
        }
        for Service { name, .. } in
            services.iter().filter(|service| service.is_srp() && service.id_ext().is_none())
        {
            let message = format!(
                "slot {slot} has a service whose name does not end in hexadecimal digits: {}",
                printable(name)
            );
            failures.push(Scan::failure(self.place(), message, false));
        }
        (Some(Controller { slot, profile, services }), Scan::joined(failures))
    }
}
