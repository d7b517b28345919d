//! The login string that is written to `add_target`. It holds only numbers, so a target cannot
//! inject options into it.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use ibscope_wire::Guid;

use crate::rules::CMD_SG_ENTRIES;
use crate::{Attachment, Driver, Policy, Refusal, Session, Target};

const SRP_CLASS: u16 = 0x0100;
/// The I/O class of SRP revision 10, in which the two halves of each identifier are swapped.
const OLD_SRP_CLASS: u16 = 0xff00;
/// Topspin's and Cisco's targets know an initiator by its node GUID.
const TOPSPIN_OUIS: [u64; 2] = [0x00_05ad, 0x00_1b0d];

/// The bytes in a command before its immediate data, with the longest CDB.
const IMMEDIATE_HEADER: u32 = 68;
/// The bytes in a command before its scatter list. Each entry takes `SCATTER_ENTRY` bytes.
const SCATTER_HEADER: u32 = 84;
const SCATTER_ENTRY: u32 = 16;

/// The upper half of the initiator ID. The kernel allows one session with a target for each
/// extension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum InitiatorExtension {
    /// Zero.
    #[default]
    None,
    /// The GUID of the target's port, so that each of its ports gives a path of its own.
    TargetPort,
    /// This number.
    Fixed(u64),
}

/// A login to one target. It prints as the text for `add_target`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    target: Target,
    address: Option<(Option<IpAddr>, SocketAddr)>,
    extension: Option<u64>,
    options: Vec<(&'static str, u32)>,
    /// The size of information unit that the driver would ask for if left alone.
    unlimited_size: u32,
    size_limit: Option<u32>,
}

impl Login {
    /// The login that `policy` calls for, fitted to the largest message that `target` accepts.
    pub fn new(target: &Target, policy: &Policy, driver: Driver) -> Self {
        let rule = policy.rules.matching(target);
        let retries = policy.transport_retries.map(|count| ("tl_retry_count", u32::from(count)));
        let mut options: Vec<_> =
            retries.into_iter().chain(rule.iter().flat_map(|rule| rule.options.clone())).collect();

        let configured =
            options.iter().find(|(name, _)| *name == CMD_SG_ENTRIES).map(|&(_, entries)| entries);
        let entries = configured.unwrap_or(driver.scatter_entries);
        let size_with_list = SCATTER_HEADER.saturating_add(entries.saturating_mul(SCATTER_ENTRY));
        let size_with_data =
            driver.immediate_data.map_or(0, |data| data.saturating_add(IMMEDIATE_HEADER));
        let unlimited_size = size_with_list.max(size_with_data);
        let accepted = target.profile.send_size();
        // The kernel sizes its buffers by the limit, and does not check that its commands fit them.
        let entries_that_fit = Some(accepted.saturating_sub(SCATTER_HEADER) / SCATTER_ENTRY)
            .filter(|&entries_that_fit| entries_that_fit > 0);
        if let Some(entries_that_fit) =
            entries_that_fit.filter(|&entries_that_fit| entries_that_fit < entries)
        {
            options.retain(|(name, _)| *name != CMD_SG_ENTRIES);
            options.push((CMD_SG_ENTRIES, entries_that_fit));
        }
        let is_limited =
            accepted < unlimited_size && entries_that_fit.is_some() && driver.may_take_size_limit;
        Self {
            target: target.clone(),
            address: policy.address.map(|address| (policy.source, address)),
            extension: match policy.initiator_extension {
                InitiatorExtension::None => None,
                InitiatorExtension::TargetPort => Some(target.gid.guid().0),
                InitiatorExtension::Fixed(extension) => Some(extension),
            },
            options,
            unlimited_size,
            size_limit: is_limited.then_some(accepted),
        }
    }

    /// The target of this login.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The session that this login creates.
    pub fn session(&self) -> Session {
        let by_path = self.address.is_none();
        Session {
            gid: by_path.then_some(self.target.gid),
            pkey: by_path.then_some(self.target.pkey),
            ..Session::new(self.target.id_ext, self.target.profile.guid())
        }
    }

    /// The `initiator_ext` that it passes.
    pub fn extension(&self) -> Option<u64> {
        self.extension
    }

    /// The size of information unit that it asks for.
    pub fn size(&self) -> u32 {
        self.size_limit.unwrap_or(self.unlimited_size)
    }

    /// The ID that the target's access list must have for a login from `local`.
    pub fn initiator_id(&self, local: &Attachment) -> Option<u128> {
        let profile = &self.target.profile;
        let extension = self.extension.unwrap_or(0);
        let Guid(port) = local.port_guid()?;
        let (upper, lower) = match profile.io_class() {
            _ if TOPSPIN_OUIS.contains(&(profile.guid().0 >> 40)) => (0, local.node_guid.0),
            OLD_SRP_CLASS => (port, extension),
            _ => (extension, port),
        };
        Some(u128::from(upper) << 64 | u128::from(lower))
    }

    /// Warnings about what may make this login fail, or a manual login to the same target.
    pub fn warnings(&self) -> Vec<String> {
        let wanted = self.unlimited_size;
        let accepted = self.target.profile.send_size();
        let remedy = match self.size_limit {
            Some(limit) => format!("a login needs max_it_iu_size={limit}, which ibscope passes"),
            None if accepted < SCATTER_HEADER + SCATTER_ENTRY => {
                "no command is that small, so the target's profile is probably wrong".into()
            }
            None => "this kernel does not accept max_it_iu_size, so ibscope lowers cmd_sg_entries"
                .into(),
        };
        let size = (wanted > accepted).then(|| {
            format!("this host's initiator would ask for information units of {wanted} bytes, and the target accepts {accepted}: {remedy}")
        });
        size.into_iter().chain(self.check().err().map(|refusal| refusal.to_string())).collect()
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let class = self.target.profile.io_class();
        if [SRP_CLASS, OLD_SRP_CLASS].contains(&class) {
            Ok(())
        } else {
            Err(Refusal::IoClass(class))
        }
    }

    /// This login without `max_it_iu_size`, for a kernel that does not know the option. Returns
    /// `None` if the login does not use the option.
    pub(crate) fn without_size_limit(&self) -> Option<Self> {
        self.size_limit.map(|_| Self { size_limit: None, ..self.clone() })
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Target { id_ext, profile, gid, pkey, service, .. } = &self.target;
        write!(f, "id_ext={id_ext:016x},ioc_guid={:016x}", profile.guid().0)?;
        match self.address {
            None => {
                let gid = u128::from_be_bytes(gid.0);
                write!(f, ",dgid={gid:032x},pkey={pkey:04x},service_id={:016x}", service.id.0)?;
            }
            Some((source, destination)) => {
                match (source, destination) {
                    (Some(IpAddr::V6(source)), SocketAddr::V6(to)) if to.scope_id() != 0 => {
                        write!(f, ",src=[{source}%{}]", to.scope_id())
                    }
                    (Some(IpAddr::V6(source)), _) => write!(f, ",src=[{source}]"),
                    (Some(source), _) => write!(f, ",src={source}"),
                    (None, _) => Ok(()),
                }?;
                write!(f, ",dest={destination}")?;
            }
        }
        if profile.io_class() != SRP_CLASS {
            write!(f, ",io_class={:04x}", profile.io_class())?;
        }
        self.extension
            .iter()
            .try_for_each(|extension| write!(f, ",initiator_ext={extension:016x}"))?;
        self.options.iter().try_for_each(|(name, value)| write!(f, ",{name}={value}"))?;
        self.size_limit.iter().try_for_each(|limit| write!(f, ",max_it_iu_size={limit}"))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use ibscope_wire::cm::ServiceId;
    use ibscope_wire::dm::IoControllerProfile;

    use super::*;
    use crate::Service;

    const PATH: &str = "id_ext=000000000000001f,ioc_guid=0002c90300a1b2c0,\
        dgid=fe800000000000000002c90300a1b2c1,pkey=8001,service_id=0000000000000abc";

    pub(crate) fn target(send_size: u32) -> Target {
        let profile = IoControllerProfile::default().with_guid(Guid(0x0002_c903_00a1_b2c0));
        Target {
            lid: None,
            gid: "fe80::2:c903:a1:b2c1".parse().unwrap(),
            pkey: 0x8001,
            slot: 1,
            profile: profile.with_io_class(SRP_CLASS).with_send_size(send_size),
            service: Service { index: 0, name: "SRP.T10:1f".into(), id: ServiceId(0xabc) },
            id_ext: 0x1f,
        }
    }

    #[test]
    fn the_size_is_limited_exactly_when_the_kernel_would_ask_for_more() {
        let old = Driver { immediate_data: None, may_take_size_limit: false, ..Driver::default() };
        for (driver, accepted, added, warns) in [
            (Driver::default(), 8260, "", false),
            (Driver::default(), 8259, ",max_it_iu_size=8259", true),
            (Driver::default(), 260, ",cmd_sg_entries=11,max_it_iu_size=260", true),
            (Driver::default(), 99, "", true),
            (Driver::default(), u32::MAX, "", false),
            (old, 276, "", false),
            (old, 260, ",cmd_sg_entries=11", true),
        ] {
            let login = Login::new(&target(accepted), &Policy::default(), driver);
            assert_eq!(
                (login.to_string(), !login.warnings().is_empty()),
                (format!("{PATH}{added}"), warns)
            );
        }
    }

    #[test]
    fn options_are_in_the_same_order_as_in_srp_daemon() {
        let mut old = target(4148);
        old.profile = old.profile.with_io_class(OLD_SRP_CLASS);
        let mut policy = Policy {
            rules: "a queue_size=128 max_sect=4096".parse().unwrap(),
            initiator_extension: InitiatorExtension::TargetPort,
            transport_retries: Some(2),
            ..Policy::default()
        };
        let options = ",io_class=ff00,initiator_ext=0002c90300a1b2c1,tl_retry_count=2,queue_size=128,max_sect=4096,max_it_iu_size=4148";
        assert_eq!(
            Login::new(&old, &policy, Driver::default()).to_string(),
            format!("{PATH}{options}")
        );

        policy.source = "2001:db8::1".parse().ok();
        policy.address = "[2001:db8::2]:5555".parse().ok();
        let by_address = Login::new(&old, &policy, Driver::default()).to_string();
        assert!(
            by_address
                .ends_with(&format!("b2c0,src=[2001:db8::1],dest=[2001:db8::2]:5555{options}"))
        );
    }

    #[test]
    fn the_initiator_id_depends_on_the_target() {
        let local = Attachment {
            node_guid: Guid(6),
            gids: vec![(0, "fe80::7".parse().unwrap())],
            ..Attachment::default()
        };
        let policy =
            Policy { initiator_extension: InitiatorExtension::Fixed(9), ..Policy::default() };
        for (guid, class, id) in [
            (1, SRP_CLASS, 9 << 64 | 7),
            (1, OLD_SRP_CLASS, 7 << 64 | 9),
            (0x05ad << 40, SRP_CLASS, 6),
        ] {
            let mut target = target(8276);
            target.profile = target.profile.with_guid(Guid(guid)).with_io_class(class);
            assert_eq!(
                Login::new(&target, &policy, Driver::default()).initiator_id(&local),
                Some(id)
            );
        }
    }
}
