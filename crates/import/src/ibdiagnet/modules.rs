//! A cable or transceiver, from the texts that `.cables` and the section CABLE_INFO have for it.

use ibscope_fabric::file::FileError;
use ibscope_wire::vendor::{Connector, Medium, ModuleInfo};

use super::builder::Builder;
use super::row::{Row, known};

/// Some versions write a threshold as a bare number of whole dBm. Larger numbers have another unit.
const MAX_BARE_DBM: i16 = 30;
const UNKNOWN_CONNECTOR: Connector = Connector::Unknown(u8::MAX);

/// A value's name in CABLE_INFO, and its name in `.cables`.
pub(super) type Name = (&'static str, &'static str);

const IDENTIFIER: Name = ("Identifier", "Identifier");
const VENDOR: Name = ("Vendor", "Vendor");
const PART: Name = ("PN", "PN");
const SERIAL: Name = ("SN", "SN");
const LENGTH: Name = ("LengthDesc", "Length");
const TYPE: Name = ("TypeDesc", "Type");
const TEMPERATURE: Name = ("Temperature", "Temperature");
const HOT_ALARM: Name = ("AlarmTemperatureHighThresh", "AlarmTemperatureHighThresh");
const COLD_ALARM: Name = ("AlarmTemperatureLowThresh", "AlarmTemperatureLowThresh");

/// The names of the optical power in one direction.
struct PowerNames {
    lanes: [Name; 8],
    low: Name,
    high: Name,
}

macro_rules! power_names {
    ($direction:literal) => {
        power_names!($direction: 1 2 3 4 5 6 7 8)
    };
    ($direction:literal: $($lane:literal)*) => {
        PowerNames {
            lanes: [$((concat!($direction, $lane, "Power"), concat!($direction, $lane, " Power"))),*],
            low: (concat!($direction, "PowerLowThresh"), concat!($direction, "PowerLowThresh")),
            high: (concat!($direction, "PowerHighThresh"), concat!($direction, "PowerHighThresh")),
        }
    };
}

const RECEIVED: PowerNames = power_names!("RX");
const SENT: PowerNames = power_names!("TX");

pub(super) fn read_cable_info(builder: &mut Builder, row: &Row<'_>) -> Result<(), FileError> {
    let port = builder.port(row)?;
    if let Some(module) = parse(|(column, _)| row.raw(column)) {
        builder.snapshot[port].phy.get_or_insert_default().module = Some(Box::new(module));
    }
    Ok(())
}

/// The module whose values `lookup` gives. `None` if nothing identifies a module.
pub(super) fn parse<'a>(lookup: impl Fn(Name) -> Option<&'a str>) -> Option<ModuleInfo> {
    let text = |name| known(lookup(name)?);
    let string = |name| text(name).unwrap_or_default().to_owned();
    let connector = text(IDENTIFIER).map_or(UNKNOWN_CONNECTOR, connector);
    let metres = text(LENGTH).and_then(|text| quantity(text, "m")).filter(|&metres| metres > 0.0);
    let temperature = |name| text(name).and_then(temperature_code).unwrap_or(0);
    let mut module = ModuleInfo::default()
        .with_medium(medium(text(TYPE).unwrap_or_default(), metres))
        .with_connector(connector)
        .with_length(metres.and_then(|metres| length_code(metres, connector)).unwrap_or(0))
        .with_vendor_name(string(VENDOR))
        .with_part_number(string(PART))
        .with_serial_number(string(SERIAL))
        .with_temperature(temperature(TEMPERATURE))
        .with_temperature_high(temperature(HOT_ALARM))
        .with_temperature_low(temperature(COLD_ALARM));
    if let Some((lanes, low, high)) = power(&text, &RECEIVED, connector) {
        module = module.with_rx_power(lanes).with_rx_power_low(low).with_rx_power_high(high);
    }
    if let Some((lanes, low, high)) = power(&text, &SENT, connector) {
        module = module.with_tx_power(lanes).with_tx_power_low(low).with_tx_power_high(high);
    }
    module.is_present().then_some(module)
}

/// The connector of `OSFP (0x08)`. The name is used, because the number may be of either the
/// registers' table or the standard's table.
fn connector(text: &str) -> Connector {
    let name = text.split('(').next().unwrap_or_default().trim().replace('_', "-");
    (0..u8::MAX)
        .map(Connector::from_code)
        .take_while(|connector| !matches!(connector, Connector::Unknown(_)))
        .find(|connector| connector.to_string().eq_ignore_ascii_case(&name))
        .unwrap_or(UNKNOWN_CONNECTOR)
}

/// The type names the laser's wavelength, or copper. Only a cable knows its length.
fn medium(kind: &str, metres: Option<f64>) -> Medium {
    if kind.to_ascii_lowercase().contains("copper") {
        Medium::Copper
    } else if !kind.contains(" nm") {
        Medium::Unidentified
    } else if metres.is_some() {
        Medium::ActiveCable
    } else {
        Medium::Transceiver
    }
}

/// The number of `58C` or `2 m`. A number without its unit is unknown.
fn quantity(text: &str, unit: &str) -> Option<f64> {
    text.trim().strip_suffix(unit)?.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn temperature_code(text: &str) -> Option<u16> {
    let celsius = quantity(text, "C").filter(|celsius| celsius.abs() < 128.0)?;
    Some(((celsius * 256.0) as i16).cast_unsigned())
}

/// The code that means exactly `metres` for this connector, if there is one.
fn length_code(metres: f64, connector: Connector) -> Option<u8> {
    let cable = ModuleInfo::default().with_medium(Medium::Copper).with_connector(connector);
    (1..=u8::MAX).find(|&code| cable.clone().with_length(code).metres() == Some(metres))
}

/// The power of each lane, and the low and high thresholds, in microwatts.
///
/// This is `None` unless every lane of the connector has a reading, because a missing lane would
/// look dark. ibdiagnet 2.10 gives only four lanes of a module that has eight.
fn power<'a>(
    text: &impl Fn(Name) -> Option<&'a str>,
    names: &PowerNames,
    connector: Connector,
) -> Option<([u16; 8], u16, u16)> {
    let mut lanes = [0; 8];
    for (lane, &name) in lanes.iter_mut().zip(&names.lanes).take(connector.lanes()?.into()) {
        *lane = microwatts(quantity(text(name)?.split(',').next()?, "mW")?)?;
    }
    let high = threshold(text(names.high)?).filter(|&high| high > MAX_BARE_DBM.cast_unsigned())?;
    Some((lanes, threshold(text(names.low)?)?, high))
}

/// `None` for the placeholder `-999.999 mW`.
fn microwatts(milliwatts: f64) -> Option<u16> {
    (0.0..=30.0).contains(&milliwatts).then(|| (milliwatts * 1000.0).round() as u16)
}

/// A threshold in milliwatts, or a bare number of dBm in which 65530 means -6.
fn threshold(text: &str) -> Option<u16> {
    let from_dbm = || {
        let dbm = text.parse::<u16>().ok()?.cast_signed();
        (dbm <= MAX_BARE_DBM).then(|| 10_f64.powf(f64::from(dbm) / 10.0))
    };
    microwatts(quantity(text.split(',').next()?, "mW").or_else(from_dbm)?)
}
