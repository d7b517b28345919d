//! `bare SMPS OTHERS LIDS...`: sends that many Gets to the LIDs in turn, with the default windows,
//! and does nothing with the replies. `lab/bench floor` measures `check` against it.

use std::error::Error;
use std::time::Duration;

use ibscope_fabric::local::Wanted;
use ibscope_fabric::{Address, Limits, Received, Transport};
use ibscope_host::{Sysfs, connect};
use ibscope_wire::mad::{ClassPortInfo, MadHeader, Method};
use ibscope_wire::smp::{self, Destination, NodeInfo};
use ibscope_wire::{Attribute, Key, Lid, Record, pma};

const PATIENCE: Duration = Duration::from_secs(5);

struct Lane {
    request: Vec<u8>,
    address: fn(Lid) -> Address,
    unsent: usize,
    room: usize,
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    let numbers: Vec<usize> = numbers.collect::<Result<_, _>>()?;
    let [smps, others, ref lids @ ..] = numbers[..] else { return Err("too few numbers".into()) };
    let (limits, anywhere) = (Limits::default(), Destination::Lid(Lid(1)));
    let mut lanes = [
        Lane {
            request: smp::request(&anywhere, Method::Get, NodeInfo::ID, 0, Key::default(), &[]),
            address: Address::smi,
            unsent: smps,
            room: limits.smp_window,
        },
        Lane {
            request: pma::request(Method::Get, ClassPortInfo::ID, &[]),
            address: Address::gsi,
            unsent: others,
            room: limits.gmp_window,
        },
    ];
    let mut port = connect(&Sysfs::default(), &Wanted::default())?;
    let mut turns = lids.iter().map(|&lid| Lid(lid as u16)).cycle().zip(1..);
    for _ in 0..smps + others {
        for lane in &mut lanes {
            for (lid, transaction) in turns.by_ref().take(lane.room.min(lane.unsent)) {
                MadHeader::TRANSACTION_ID.set(&mut lane.request, transaction);
                port.send(&(lane.address)(lid), &lane.request, PATIENCE)?;
                (lane.room, lane.unsent) = (lane.room - 1, lane.unsent - 1);
            }
        }
        let deadline = port.now() + PATIENCE;
        let reply = loop {
            match port.receive(deadline)? {
                Some(Received::Mad(_, reply)) => break reply,
                None if port.now() < deadline => {}
                _ => return Err("a MAD got no reply".into()),
            }
        };
        lanes[usize::from(!MadHeader::decode(&reply)?.class().is_smp())].room += 1;
    }
    Ok(())
}
