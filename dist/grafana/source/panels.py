"""The kinds of panels and variables that the dashboards are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
#: What a link to another dashboard passes on.
CONTEXT = "${datasource:queryparam}&${subnet:queryparam}&${instance:queryparam}"
UNKNOWN = "Unknown"

Panel = stat.Panel | table.Panel | timeseries.Panel


@dataclass(frozen=True)
class Style:
    """How a number is shown."""

    unit: str = "none"
    #: The colour from each value up. Grafana gives a missing value the colour below all of these.
    colours: dict[float, str] = field(default_factory=dict)
    #: The word and the colour for some values.
    words: dict[int, tuple[str, str]] = field(default_factory=dict)

    def thresholds(self) -> dashboard.ThresholdsConfig:
        steps = [model.Threshold(value, colour) for value, colour in self.colours.items()]
        config = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
        return config.steps([model.Threshold(None, "text"), *steps])

    def mappings(self) -> list[model.ValueMapping]:
        unknown = model.DashboardSpecialValueMapOptions(
            model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult(UNKNOWN, "text")
        )
        words = {str(value): model.ValueMappingResult(*word) for value, word in self.words.items()}
        return [model.SpecialValueMap(unknown), *([model.ValueMap(words)] if words else [])]


PLAIN = Style()


@dataclass(frozen=True)
class Label:
    """A column that shows a label."""

    name: str
    title: str
    url: str = ""
    is_number: bool = False


@dataclass(frozen=True)
class Value:
    """A column that shows a query's values."""

    title: str
    query: str
    style: Style = PLAIN


def cell(label: str) -> str:
    """In a URL, the row's value of `label`."""
    return f"${{__data.fields.{label}:percentencode}}"


def url(page: str, variables: str) -> str:
    return f"/d/ibscope-{page}?{CONTEXT}&${{__url_time_range}}&{variables}"


def variable(name: str, label: str, query: str, pattern: str) -> dashboard.QueryVariable:
    """`pattern` takes the value, and the text if that differs, from each series of `query`."""
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(f"query_result({query})")
        .regex(f"/^\\{{{pattern}\\}} /")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
        .allow_custom_value(False)
    )


def hidden_variable(name: str, query: str, label: str) -> dashboard.QueryVariable:
    """The values of `label`, so that panels select a few series and do not join all of them."""
    built = variable(name, name, f"group by ({label}) ({query})", f'{label}="(?<value>\\w+)"')
    built.build().skip_url_sync = True
    return built.hide(model.VariableHide.HIDE_VARIABLE)


def target(index: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[index]).datasource(SOURCE).expr(query)


def number(title: str, description: str, query: str, style: Style = PLAIN, width: int = 3) -> Panel:
    """The query is instant, so the last value before an outage is not shown as the present one."""
    panel = stat.Panel().title(title).description(description).span(width).height(3)
    return (
        panel.datasource(SOURCE)
        .interval("30s")
        .with_target(target(0, query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .unit(style.unit)
        .thresholds(style.thresholds())
        .mappings(style.mappings())
        .no_value(UNKNOWN)
    )


def graph(
    title: str, description: str, unit: str, series: dict[str, str], width: int = 12
) -> Panel:
    """`series` has the query for each legend. Bit error rates get a logarithmic axis."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    panel = timeseries.Panel().title(title).description(description).span(width).height(8)
    # The least interval is that of the sweeps. Grafana makes $__rate_interval four times as long.
    panel.datasource(SOURCE).interval("30s").unit(unit).span_nulls(False)
    panel.legend(legend.display_mode(options.LegendDisplayMode.LIST))
    panel.tooltip(tooltip.sort(options.SortOrder.DESCENDING))
    if unit == "sci":
        scale = common.ScaleDistributionConfig().type(options.ScaleDistribution.LOG).log(10)
        panel.scale_distribution(scale).decimals(1)
    else:
        panel.min(0)
    for index, (name, query) in enumerate(series.items()):
        panel.with_target(target(index, query).range().legend_format(name))
    return panel


def rows(
    title: str,
    description: str,
    columns: Sequence[Label | Value],
    hidden: Sequence[str] = (),
    sort: str = "",
    size: tuple[int, int] = (24, 8),
) -> Panel:
    """A table, sorted by the column `sort`, or downwards by "-COLUMN".

    Only links use the labels in `hidden`. Other labels and values are left out.
    """
    panel = table.Panel().title(title).description(description).span(size[0]).height(size[1])
    panel.datasource(SOURCE).interval("30s").min_width(80)
    values = [column for column in columns if isinstance(column, Value)]
    order, numbers = [], []
    for column in columns:
        settings: dict[str, object] = {"displayName": column.title}
        if isinstance(column, Label):
            name = column.name
            if column.url:
                settings["links"] = [{"title": "Open", "url": column.url}]
            if column.is_number:
                numbers.append({"targetField": name, "destinationType": "number"})
        else:
            index = values.index(column)
            name = f"Value #{ascii_uppercase[index]}" if len(values) > 1 else "Value"
            panel.with_target(target(index, column.query).instant().format(PromQueryFormat.TABLE))
            settings["unit"] = column.style.unit
            settings["thresholds"] = column.style.thresholds().build()
            settings["mappings"] = column.style.mappings()
            settings["custom.cellOptions"] = {"type": "color-text"}
            if column.style.unit == "sci":
                settings["decimals"] = 1
        order.append(name)
        panel.override_by_name(name, [model.DynamicConfigValue(*it) for it in settings.items()])
    for name in hidden:
        panel.override_by_name(name, [model.DynamicConfigValue("custom.hidden", True)])
    steps = {
        "merge": {},
        "filterFieldsByName": {"include": {"names": [*order, *hidden]}},
        "convertFieldType": {"conversions": numbers},
        "organize": {"indexByName": {name: index for index, name in enumerate(order)}},
    }
    panel.transformations([model.DataTransformerConfig(it, options=steps[it]) for it in steps])
    if sort:
        by = common.TableSortByFieldState().display_name(sort.removeprefix("-"))
        panel.sort_by([by.desc(sort.startswith("-"))])
    return panel
