//! Questions to the history.

use std::borrow::Cow;
use std::path::Path;

use ibscope_fabric::{Node, Planes, PortId, PortName, Selection, Snapshot, Target};
use ibscope_wire::smp::NodeKind;
use rusqlite::Connection;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::event::{Event, EventFilter};
use crate::host;
use crate::store::events::{self, Ports};
use crate::store::subjects::{self, Kind, Subject};
use crate::store::{Store, subnet};
use crate::time::Time;
use crate::trend::{self, Trend};

/// A history that is open for questions.
pub struct History(Store);

/// What happened, and how one link's errors developed.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Timeline {
    /// The events, oldest first.
    pub events: Vec<Event>,
    /// The trend of each end, if one link was asked about.
    pub trends: Vec<Trend>,
}

/// A monitor's last sweep. With it, a question about that subnet need not load a second fabric.
#[derive(Clone, Copy)]
pub struct Swept<'a> {
    /// What was read.
    pub snapshot: &'a Snapshot,
    /// The links that should be there.
    pub known: &'a Snapshot,
}

/// A sweep, and the ID of its subnet.
type SweptSubnet<'a> = Option<(i64, Swept<'a>)>;

fn sweep_of<'a>(subject: &Subject, swept: SweptSubnet<'a>) -> Option<Swept<'a>> {
    swept.filter(|(id, _)| *id == subject.id).map(|(_, swept)| swept)
}

/// A link, a node or a host that the history knows.
pub struct Place {
    subject: Subject,
    ports: Vec<Ports>,
    /// The ends of the link, if the place is one link.
    ends: Vec<PortName>,
}

impl Place {
    fn of(subject: Subject, known: &Snapshot, selections: &[Selection]) -> Self {
        let mut place = Self { subject, ports: Vec::new(), ends: Vec::new() };
        let planes = Planes::of(known);
        for selection in selections {
            let Some(number) = selection.port else {
                place.ports.push((known[selection.node].guid, 0..=u8::MAX));
                continue;
            };
            let port = selection.node.port(number);
            // Port 0 has the events of a whole switch.
            // An event of several planes names their aggregated port.
            let ends = std::iter::once(port).chain(known[port].peer());
            for end in ends.flat_map(|end| [end, planes.aggregated_port(known, end)]) {
                let guid = known[end.node].guid;
                place.ports.extend([(guid, end.number..=end.number), (guid, 0..=0)]);
            }
        }
        place.ports.dedup();
        let ports: Vec<_> = selections.iter().flat_map(|it| it.ports(known)).collect();
        let whole = |&port: &PortId| planes.aggregated_port(known, port);
        if ports.iter().all(|port| whole(port) == whole(&ports[0])) {
            let ends = ports.iter().flat_map(|&it| std::iter::once(it).chain(known[it].peer()));
            place.ends = ends.map(|end| known.name_of(end)).collect();
        }
        place
    }
}

/// A subnet, its known links, and what a target stands for in them.
type Match<'a> = (Subject, Cow<'a, Snapshot>, Vec<Selection>);

/// Each subnet whose known links have `target`.
pub(crate) fn resolve<'a>(
    db: &Connection,
    target: &Target,
    swept: SweptSubnet<'a>,
) -> Result<Vec<Match<'a>>> {
    let mut found = Vec::new();
    for subject in subjects::all(db, Kind::Subnet)? {
        let known = match sweep_of(&subject, swept) {
            Some(swept) => Cow::Borrowed(swept.known),
            None => Cow::Owned(subnet::known_links(db, &subject)?),
        };
        if !target.matches(&known).is_empty() {
            let selections =
                target.resolve_whole(&known).map_err(|why| Error::Invalid(why.to_string()))?;
            found.push((subject, known, selections));
        }
    }
    Ok(found)
}

pub(crate) fn unknown(target: &Target) -> Error {
    Error::Invalid(format!("the history knows no node or port {target}"))
}

/// The nodes that the events of `subject` name, each under its latest name.
fn nodes_of_events(db: &Connection, subject: &Subject) -> Result<Snapshot> {
    let sql = "SELECT ports FROM events WHERE id IN (
        SELECT max(event) FROM event_ports JOIN events ON id = event WHERE subject = ? GROUP BY guid
    ) ORDER BY id DESC";
    let mut nodes = Snapshot::default();
    let mut guids = foldhash::HashSet::default();
    for ports in db.prepare(sql)?.query_map([subject.id], |row| row.get::<_, String>(0))? {
        for port in serde_json::from_str::<Vec<PortName>>(&ports?)? {
            if guids.insert(port.node_guid) {
                let mut node = Node::new(port.node_guid, NodeKind::Adapter, u8::MAX);
                node.description = port.node;
                node.alias = Some(port.name);
                nodes.add(node);
            }
        }
    }
    Ok(nodes)
}

impl History {
    /// Opens the history in `folder`. It fails if there is none.
    pub fn open(folder: &Path) -> Result<Self> {
        Store::open_to_read(folder).map(Self)
    }

    /// Finds `target` in each subnet that has it. A host may be in several subnets. A node that is
    /// no longer known is looked for in the events.
    pub fn find(&self, target: &Target) -> Result<Vec<Place>> {
        self.find_with(target, None)
    }

    fn find_with(&self, target: &Target, swept: SweptSubnet<'_>) -> Result<Vec<Place>> {
        let db = self.0.read()?;
        let found = resolve(&db, target, swept)?;
        if found.len() > 1
            && found.iter().any(|(_, known, _)| target.host_adapters(known).is_empty())
        {
            let nodes =
                found.iter().flat_map(|(_, known, all)| all.iter().map(|it| &known[it.node]));
            let guids: Vec<_> = nodes.map(|node| node.guid.to_string()).collect();
            let why = format!("{target} is in several subnets; name it by one of these GUIDs");
            return Err(Error::Invalid(format!("{why}: {}", guids.join(", "))));
        }
        let found = found.into_iter();
        let mut places: Vec<_> = found
            .map(|(subject, known, selections)| Place::of(subject, &known, &selections))
            .collect();
        for (subject, ports) in host::find(&db, target)? {
            let ports = ports.iter().map(|port| (port.node_guid, port.port..=port.port)).collect();
            places.push(Place { subject, ports, ends: Vec::new() });
        }
        if places.is_empty() {
            let subjects = [subjects::all(&db, Kind::Subnet)?, subjects::all(&db, Kind::Host)?];
            for subject in subjects.into_iter().flatten() {
                let nodes = nodes_of_events(&db, &subject)?;
                let selections = target.matches(&nodes);
                if !selections.is_empty() {
                    places.push(Place {
                        ends: Vec::new(),
                        ..Place::of(subject, &nodes, &selections)
                    });
                }
            }
        }
        if places.is_empty() { Err(unknown(target)) } else { Ok(places) }
    }

    /// The events at `places`, or of every subnet and host, oldest first.
    pub fn events(&self, places: Option<&[Place]>, filter: &EventFilter) -> Result<Vec<Event>> {
        let db = self.0.read()?;
        let Some(places) = places else {
            let all = [subjects::all(&db, Kind::Subnet)?, subjects::all(&db, Kind::Host)?];
            let ids: Vec<_> = all.iter().flatten().map(|subject| subject.id).collect();
            return events::find(&db, &ids, None, filter);
        };
        let ids: Vec<_> = places.iter().map(|place| place.subject.id).collect();
        let ports: Vec<_> = places.iter().flat_map(|place| place.ports.clone()).collect();
        events::find(&db, &ids, Some(&ports), filter)
    }

    /// The events of the subnet that `snapshot` shows, oldest first.
    pub fn events_of_subnet(
        &self,
        snapshot: &Snapshot,
        filter: &EventFilter,
    ) -> Result<Vec<Event>> {
        let db = self.0.read()?;
        let ids = Vec::from_iter(subjects::subnet_of(&db, snapshot)?.map(|subject| subject.id));
        events::find(&db, &ids, None, filter)
    }

    /// The events of `target` or of everything, and the trends if `target` is one link.
    pub fn timeline(&self, target: Option<&Target>, filter: &EventFilter) -> Result<Timeline> {
        self.timeline_with(target, filter, None)
    }

    /// Like [`Self::timeline`], for a monitor. Without a target, it has the events of that
    /// monitor's subnet only.
    pub fn timeline_of_sweep(
        &self,
        swept: Swept<'_>,
        target: Option<&Target>,
        filter: &EventFilter,
    ) -> Result<Timeline> {
        if target.is_none() {
            let events = self.events_of_subnet(swept.snapshot, filter)?;
            return Ok(Timeline { events, trends: Vec::new() });
        }
        let subject = subjects::subnet_of(&*self.0.read()?, swept.snapshot)?;
        self.timeline_with(target, filter, subject.map(|subject| (subject.id, swept)))
    }

    fn timeline_with(
        &self,
        target: Option<&Target>,
        filter: &EventFilter,
        swept: SweptSubnet<'_>,
    ) -> Result<Timeline> {
        let places = target.map(|target| self.find_with(target, swept)).transpose()?;
        Ok(Timeline {
            events: self.events(places.as_deref(), filter)?,
            trends: self.trends(places.as_deref().unwrap_or_default(), filter, swept)?,
        })
    }

    /// If `places` is one link, the daily trend of each end within the times of `filter`.
    fn trends(
        &self,
        places: &[Place],
        filter: &EventFilter,
        swept: SweptSubnet<'_>,
    ) -> Result<Vec<Trend>> {
        let links: Vec<_> = places.iter().filter(|place| !place.ends.is_empty()).collect();
        let [place] = links[..] else { return Ok(Vec::new()) };
        let since = filter.since.map(Time::from).unwrap_or_default();
        let db = self.0.read()?;
        let swept = sweep_of(&place.subject, swept);
        let mut trends = trend::of_ports(&db, &place.subject, &place.ends, since, swept)?;
        let until = filter.until.map_or(Time::MAX, Time::from).to_string();
        trends.iter_mut().for_each(|trend| trend.days.retain(|day| day.date <= until));
        Ok(trends)
    }
}
