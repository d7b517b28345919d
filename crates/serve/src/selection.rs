//! `collect[]` and `exclude[]`, as node_exporter has them.

use ibscope_fabric::printable;
use ibscope_output::metrics::Collector;

/// The collectors among `offered` that a query selects. Other parameters are ignored. So is an
/// unknown name in `exclude[]`, because nothing that was asked for is then missing.
pub(crate) fn select(
    offered: &[Collector],
    query: &[(String, String)],
) -> Result<Vec<Collector>, String> {
    let names = |parameter: &str| -> Vec<&str> {
        query.iter().filter(|(key, _)| key == parameter).map(|(_, name)| name.as_str()).collect()
    };
    let collected = names("collect[]");
    let excluded = names("exclude[]");
    if !collected.is_empty() && !excluded.is_empty() {
        return Err("collect[] and exclude[] cannot be used together".into());
    }
    let known: Vec<_> = offered.iter().map(|collector| collector.name()).collect();
    if let Some(unknown) = collected.iter().find(|name| !known.contains(name)) {
        let (unknown, known) = (printable(unknown), known.join(", "));
        return Err(format!("there is no collector '{unknown}'; this server has {known}"));
    }
    let is_wanted =
        |name| (collected.is_empty() || collected.contains(&name)) && !excluded.contains(&name);
    Ok(offered.iter().copied().filter(|collector| is_wanted(collector.name())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(query: &str) -> Result<String, String> {
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let pairs: Vec<_> = pairs.map(|(key, value)| (key.into(), value.into())).collect();
        let names: Vec<_> = select(Collector::HOST, &pairs)?.iter().map(|it| it.name()).collect();
        Ok(names.join(" "))
    }

    #[test]
    fn collectors_are_selected_as_in_node_exporter() {
        for (query, names) in [
            ("", "findings infiniband driver"),
            ("target=driver", "findings infiniband driver"),
            ("collect[]=driver&collect[]=findings&collect[]=driver", "findings driver"),
            ("exclude[]=driver&exclude[]=nonsense", "findings infiniband"),
        ] {
            assert_eq!(selected(query).unwrap(), names);
        }
        assert_eq!(
            selected("collect[]=traffic").unwrap_err(),
            "there is no collector 'traffic'; this server has findings, infiniband, driver"
        );
        assert!(selected("collect[]=").is_err());
        assert!(selected("collect[]=driver&exclude[]=findings").unwrap_err().contains("together"));
    }
}
