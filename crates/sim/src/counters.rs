//! A simulated port's counters, as functions of time.

use std::time::Duration;

use ibscope_wire::Counter;

/// The bytes that a port could have sent in one tick of PortXmitWait, as on NVIDIA's Quantum.
pub(crate) const BYTES_PER_TICK: f64 = 8.0;
const PACKET_BYTES: f64 = 4096.0;

/// The two attributes count the same events, but are cleared apart.
#[derive(Clone, Copy)]
pub(crate) enum Bank {
    Narrow,
    Wide,
}

struct Tally {
    counter: Counter,
    /// The count when the fabric was switched on.
    initial: u64,
    per_second: f64,
    /// The count when each bank was last cleared.
    cleared: [u64; 2],
    /// What a faulty 64-bit counter shows instead.
    stuck_wide: Option<u64>,
}

impl Tally {
    fn count(&self, uptime: Duration) -> u64 {
        self.initial.saturating_add((self.per_second * uptime.as_secs_f64()) as u64)
    }
}

/// Only counters that have moved take room.
#[derive(Default)]
pub(crate) struct Counters(Vec<Tally>);

impl Counters {
    fn tally(&mut self, counter: Counter) -> &mut Tally {
        let index = self.0.iter().position(|tally| tally.counter == counter).unwrap_or_else(|| {
            self.0.push(Tally {
                counter,
                initial: 0,
                per_second: 0.0,
                cleared: [0; 2],
                stuck_wide: None,
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    pub(crate) fn add(&mut self, counter: Counter, count: u64, per_second: f64) {
        let tally = self.tally(counter);
        tally.initial = tally.initial.saturating_add(count);
        tally.per_second += per_second;
    }

    pub(crate) fn add_sending(&mut self, bits_per_second: f64) {
        self.add_traffic(
            [Counter::XmitData, Counter::XmitPackets, Counter::UnicastXmitPackets],
            bits_per_second,
        );
    }

    pub(crate) fn add_receiving(&mut self, bits_per_second: f64) {
        self.add_traffic(
            [Counter::RcvData, Counter::RcvPackets, Counter::UnicastRcvPackets],
            bits_per_second,
        );
    }

    fn add_traffic(&mut self, [data, packets, unicast]: [Counter; 3], bits_per_second: f64) {
        let bytes = bits_per_second / 8.0;
        self.add(data, 0, bytes / 4.0);
        self.add(packets, 0, bytes / PACKET_BYTES);
        self.add(unicast, 0, bytes / PACKET_BYTES);
    }

    pub(crate) fn stick_wide(&mut self, counter: Counter, value: u64) {
        self.tally(counter).stuck_wide = Some(value);
    }

    /// Each counter that may be non-zero, before it is cut to its field's ceiling.
    pub(crate) fn read(
        &self,
        bank: Bank,
        uptime: Duration,
    ) -> impl Iterator<Item = (Counter, u64)> {
        self.0.iter().map(move |tally| {
            let stuck = tally.stuck_wide.filter(|_| matches!(bank, Bank::Wide));
            (
                tally.counter,
                stuck.unwrap_or(tally.count(uptime).saturating_sub(tally.cleared[bank as usize])),
            )
        })
    }

    pub(crate) fn clear(
        &mut self,
        bank: Bank,
        uptime: Duration,
        is_selected: impl Fn(Counter) -> bool,
    ) {
        for tally in self.0.iter_mut().filter(|tally| is_selected(tally.counter)) {
            tally.cleared[bank as usize] = tally.count(uptime);
        }
    }
}
