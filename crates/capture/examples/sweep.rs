//! `sweep bare|off FILE`: reads the simulated fabric of a topology file, directly or through a
//! tracer that is off. `lab/bench tracing` counts the instructions of each.

use std::error::Error;

use ibscope_capture::{Channel, Tracer};
use ibscope_fabric::{Engine, Limits, Transport, file, survey};
use ibscope_sim::{Fabric, Simulator};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [mode, path] = &arguments[..] else { return Err("usage: sweep bare|off FILE".into()) };
    let topology = file::parse_fabric(&std::fs::read_to_string(path)?)?.snapshot;
    let simulator = Simulator::new(Fabric::from_topology(topology)?);
    let tracer = Tracer::new(|_| Ok(()));
    tracer.switch(false);
    let transport: Box<dyn Transport> = match mode.as_str() {
        "bare" => Box::new(simulator),
        "off" => Box::new(tracer.wrap(simulator, Channel::new("simulator", Limits::default()))),
        _ => return Err("the mode is bare or off".into()),
    };
    sweep(&mut Engine::new(transport, Limits::default()))
}

/// Only this is counted: building the fabric would dilute the wrapper's share.
#[inline(never)]
fn sweep(engine: &mut Engine) -> Result<(), Box<dyn Error>> {
    use std::io::Write;
    let snapshot = engine.run(survey::discover_with_counters)?;
    writeln!(std::io::stdout(), "{}", engine.stats().sent)?;
    std::mem::forget(snapshot);
    Ok(())
}
