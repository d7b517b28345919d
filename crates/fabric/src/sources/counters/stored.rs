//! Port counters in a snapshot file.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_wire::pma::PmaCapabilities;
use ibscope_wire::{Counter, Field, Record};
use serde::{Deserialize, Serialize};

use super::listed::CounterSet;
use super::sample::Sample;

/// Equal if they hold the same counts at the same times. Reserved bits do not matter.
impl PartialEq for Sample {
    fn eq(&self, other: &Self) -> bool {
        StoredSample::from(self) == StoredSample::from(other)
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSample {
    capabilities: u64,
    #[serde(rename = "PortCounters")]
    basic: StoredCounters,
    #[serde(rename = "PortCountersExtended", skip_serializing_if = "Option::is_none")]
    extended: Option<StoredCounters>,
    /// If present, only these counters are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    listed: Option<Vec<Counter>>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct StoredCounters {
    /// Microseconds since the Unix epoch.
    at: u64,
    /// A counter that the agent supports and that is missing here was zero.
    nonzero: BTreeMap<Counter, u64>,
}

impl StoredCounters {
    fn of<R: Record>(
        (record, at): &(R, Duration),
        field_of: impl Fn(Counter) -> Option<&'static Field>,
    ) -> Self {
        let values = Counter::ALL
            .iter()
            .filter_map(|&counter| Some((counter, field_of(counter)?.get(record.as_bytes()))));
        Self {
            at: at.as_micros() as u64,
            nonzero: values.filter(|&(_, value)| value != 0).collect(),
        }
    }

    fn restore<R: Record>(
        self,
        field_of: impl Fn(Counter) -> Option<&'static Field>,
    ) -> Result<(R, Duration), String> {
        let mut record = R::default();
        for (counter, value) in self.nonzero {
            let field = field_of(counter).filter(|field| value <= field.ceiling());
            let field = field
                .ok_or_else(|| format!("{} cannot hold {counter} = {value}", R::LAYOUT.name))?;
            field.set(record.as_bytes_mut(), value);
        }
        Ok((record, Duration::from_micros(self.at)))
    }
}

impl From<&Sample> for StoredSample {
    fn from(sample: &Sample) -> Self {
        let (offered, basic, extended) = sample.parts();
        Self {
            capabilities: offered.0,
            basic: StoredCounters::of(&basic, |counter| counter.basic_field(offered)),
            extended: extended.as_ref().map(|extended| {
                StoredCounters::of(extended, |counter| counter.wide_field(offered))
            }),
            listed: sample.listed().map(|listed| listed.iter().collect()),
        }
    }
}

impl TryFrom<StoredSample> for Sample {
    type Error = String;

    fn try_from(stored: StoredSample) -> Result<Self, String> {
        let offered = PmaCapabilities(stored.capabilities);
        let basic = stored.basic.restore(|counter| counter.basic_field(offered))?;
        let extended = stored
            .extended
            .map(|extended| extended.restore(|counter| counter.wide_field(offered)))
            .transpose()?;
        Ok(Self::with_listed(offered, basic, extended, stored.listed.map(CounterSet::from_iter)))
    }
}
