//! The steps of a probe, and its answer in words.

use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, SocketAddr};

use ibscope_fabric::local::Protocol;
use ibscope_host::probe::{Answer, Probe, Stage};
use ibscope_wire::cm::RejectReason;
use serde::Serialize;

use crate::json::{self, JsonStyle};
use crate::text::or;

const NO_DEVICE: i32 = 19;

#[derive(Serialize)]
struct Body<'a> {
    endpoint: SocketAddr,
    listening: bool,
    method: Option<&'static str>,
    device: Option<&'a str>,
    port: Option<u8>,
    protocol: Option<Protocol>,
    source: Option<IpAddr>,
    steps: Vec<Step>,
    reject_reason: Option<u16>,
    message: String,
}

#[derive(Serialize)]
struct Step {
    step: &'static str,
    seconds: f64,
    ok: bool,
    result: String,
}

fn name(stage: Stage) -> &'static str {
    match stage {
        Stage::Address => "address",
        Stage::Port => "port",
        Stage::Route => "route",
        _ => "request",
    }
}

fn result(probe: &Probe, stage: Stage, answer: Answer) -> String {
    let through = if stage == Stage::Tcp { "TCP, which carries iWARP's CM: " } else { "IB CM: " };
    match (stage, answer, &probe.port) {
        (Stage::Port, _, Some(port)) => {
            format!("{port} ({}), from {}", port.protocol(), or(probe.source, "no address"))
        }
        (Stage::Address | Stage::Route, Answer::Accepted, _) => "resolved".into(),
        (_, Answer::Rejected(reason), _) => {
            format!("{through}rejected with reason {}", reason.code())
        }
        (Stage::Address | Stage::Route, Answer::Failed(errno), _) => error(errno),
        (_, Answer::Failed(errno), _) => format!("{through}{}", error(errno)),
        _ => format!("{through}accepted"),
    }
}

fn error(errno: i32) -> String {
    let text = io::Error::from_raw_os_error(errno).to_string().to_lowercase();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

fn message(endpoint: SocketAddr, stage: Stage, answer: Answer) -> String {
    let errno = match (stage, answer) {
        (_, Answer::Failed(errno)) => errno,
        (_, Answer::Rejected(RejectReason::Consumer)) => {
            return format!(
                "Something listens at {endpoint}. It rejected the request. That is normal, because the request lacks the data of the service's own protocol."
            );
        }
        (_, Answer::Rejected(RejectReason::Unknown(_))) => {
            return format!(
                "{endpoint} was reached, but rejected the request for a reason that ibscope does not know."
            );
        }
        (_, Answer::Rejected(reason)) => return format!("{endpoint} was reached, but {reason}."),
        (Stage::Tcp, _) => {
            return format!(
                "Something listens at {endpoint}. On iWARP only the route and the TCP port were tested, so it may not speak RDMA."
            );
        }
        _ => {
            return format!(
                "Something listens at {endpoint}, and accepted. ibscope then closed the connection."
            );
        }
    };
    let host = endpoint.ip();
    match (stage, io::Error::from_raw_os_error(errno).kind()) {
        (Stage::Address | Stage::Route, _) if errno == NO_DEVICE => {
            format!(
                "The route to {host} leaves by a network interface that has no RDMA device; see ip route get {host}."
            )
        }
        (Stage::Address, ErrorKind::AddrNotAvailable) => {
            "The source address is not one of this host's.".into()
        }
        (Stage::Address, ErrorKind::NetworkUnreachable) => {
            format!("This host has no route to {host}.")
        }
        (Stage::Address, _) => {
            format!("No host answers at {host}. Check the address, and that its interface is up.")
        }
        (Stage::Route, _) => format!(
            "No path to {host} was found. On InfiniBand, check the subnet manager and that both ports share a partition."
        ),
        (Stage::Tcp, ErrorKind::ConnectionRefused) => {
            format!("{endpoint} was reached by TCP, but nothing listens there.")
        }
        (Stage::Tcp, _) => format!("{endpoint} could not be reached by TCP, which iWARP needs."),
        _ => format!(
            "{host} has an address, but its connection manager gave no answer. It may have no RDMA device there, or on RoCE something drops UDP port 4791."
        ),
    }
}

fn body(endpoint: SocketAddr, probe: &Probe) -> Body<'_> {
    let last = probe.steps.last().map_or(Stage::Address, |step| step.stage);
    let steps = probe.steps.iter().map(|step| {
        let answer = if step.stage == last { probe.answer } else { Answer::Accepted };
        let (seconds, result) = (step.took.as_secs_f64(), result(probe, step.stage, answer));
        Step { step: name(step.stage), seconds, ok: answer.found_a_listener(), result }
    });
    let port = probe.port.as_ref();
    Body {
        endpoint,
        listening: probe.answer.found_a_listener(),
        method: [(Stage::Request, "ib_cm"), (Stage::Tcp, "tcp")]
            .into_iter()
            .find(|(stage, _)| *stage == last)
            .map(|(_, name)| name),
        device: port.map(|port| port.device.as_str()),
        port: port.map(|port| port.number),
        protocol: port.map(|port| port.protocol()),
        source: probe.source,
        steps: steps.collect(),
        reject_reason: if let Answer::Rejected(reason) = probe.answer {
            Some(reason.code())
        } else {
            None
        },
        message: message(endpoint, last, probe.answer),
    }
}

/// Writes text for people.
pub fn text(mut out: impl Write, endpoint: SocketAddr, probe: &Probe) -> io::Result<()> {
    let out: &mut dyn Write = &mut out;
    let body = body(endpoint, probe);
    for Step { step, seconds, result, .. } in &body.steps {
        writeln!(out, "{step:<8}{:>9.2} ms  {result}", seconds * 1e3)?;
    }
    writeln!(out, "\n{}", body.message)
}

/// Writes JSON.
pub fn json(
    out: impl Write,
    style: JsonStyle,
    endpoint: SocketAddr,
    probe: &Probe,
) -> io::Result<()> {
    json::write(out, style, body(endpoint, probe))
}
