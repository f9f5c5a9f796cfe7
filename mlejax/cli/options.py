"""The options that commands share, in groups."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any

import typer


def option(panel: str, metavar: str | None, help: str, *names: str, **settings: Any) -> Any:
    metavar = metavar or " "  # a flag, for which typer would show a type
    return typer.Option(
        *names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False, **settings
    )


_data, _model, _shape, _fitting, _study, _output = (
    functools.partial(option, panel) for panel in ("Data", "Model", "Response", "Fitting", "Study", "Output")
)
Text = str | None
Texts = list[str] | None


@dataclass(frozen=True)
class Reading:
    path: Annotated[
        Text, typer.Argument(metavar="FILE", help="The data. Without it, or with -, standard input.")
    ] = None
    frequencies: Annotated[Text, _data("COLUMN", "How many observations each row stands for.")] = None
    drop_missing: Annotated[
        bool, _data(None, "Leave out rows that lack a value, in place of refusing them.", "--drop-missing")
    ] = False
    delimiter: Annotated[Text, _data("TEXT", "What separates the cells.")] = None
    decimal: Annotated[Text, _data("MARK", "The decimal mark: a point or a comma.")] = None
    skip: Annotated[int | None, _data("LINES", "How many lines come before the table.", min=0)] = None
    header: Annotated[bool | None, _data(None, "Whether the first row holds the columns' names.")] = None
    sheet: Annotated[Text, _data("NAME", "The sheet of a workbook.")] = None
    encoding: Annotated[Text, _data("NAME", "That of a text file which is not UTF-8.")] = None


@dataclass(frozen=True)
class Base:
    """The distribution."""

    family: Annotated[Text, _model("NAME", "A ready-made distribution, such as gamma.")] = None
    density: Annotated[Text, _model("TEXT", 'A density, such as "rate * exp(-rate * x)".')] = None
    log_density: Annotated[Text, _model("TEXT", "The log of a density.")] = None
    model: Annotated[Text, _model("FILE.py:NAME", "An ml.Model or a log-density function in a file.")] = None
    param: Annotated[
        Texts, _model("NAME:DOMAIN", "A parameter's domain: real, positive, unit or LOW,HIGH. Repeatable.")
    ] = None
    support: Annotated[Text, _model("DOMAIN", "The response's domain, which may also be integers.")] = None
    response: Annotated[Text, _model("SYMBOL", "The density's symbol for the response.")] = None
    normalise: Annotated[bool, _model(None, "Divide the density by its integral.", "--normalise")] = False
    unchecked: Annotated[bool, _model(None, "Accept a density whose integral is not 1.", "--unchecked")] = (
        False
    )


@dataclass(frozen=True)
class Shape:
    """What the response is, and how it is seen."""

    column: Annotated[Text, _shape("COLUMN", "The response. A file of one column needs none.")] = None
    formula: Annotated[
        Texts, _shape("TEXT", 'A regression, as "y ~ a + b". Repeat it for other parameters, as "sd ~ a".')
    ] = None
    link: Annotated[Texts, _shape("LINK", "The first formula's link, or PARAMETER=LINK.")] = None
    trials: Annotated[Text, _shape("COLUMN|NUMBER", "A binomial's trials.")] = None
    components: Annotated[int, _shape("COUNT", "Mix this many copies of the model.", min=1, max=20)] = 1
    zero_inflated: Annotated[bool, _shape(None, "Allow counts extra zeros.", "--zero-inflated")] = False
    truncate_below: Annotated[Text, _shape("COLUMN|NUMBER", "The least value that could be seen.")] = None
    truncate_above: Annotated[Text, _shape("COLUMN|NUMBER", "The greatest that could be seen.")] = None
    event: Annotated[Text, _shape("COLUMN", "1 where the response is exact, and 0 where censored.")] = None
    side: Annotated[Text, _shape("right|left", "The side on which --event censors: right by default.")] = None
    upper: Annotated[Text, _shape("COLUMN", "Upper ends of intervals that start at the response.")] = None


@dataclass(frozen=True)
class Fitting:
    start: Annotated[Texts, _fitting("NAME=VALUE", "Where the search starts. Repeatable.")] = None
    fixed: Annotated[Texts, _fitting("NAME=VALUE", "Hold a parameter at a value. Repeatable.")] = None
    sampling_weights: Annotated[Text, _fitting("COLUMN", "Survey weights, with robust errors.")] = None
    robust: Annotated[bool, _fitting(None, "Sandwich standard errors.", "--robust")] = False
    cluster: Annotated[Text, _fitting("COLUMN", "Errors that allow for dependence within groups.")] = None
    bias: Annotated[Text, _fitting("firth", "Firth's bias-reduced estimates.")] = None
    level: Annotated[float | None, _fitting("SHARE", "The intervals' level: 0.95 by default.")] = None
    interval: Annotated[
        Texts, _fitting("METHOD", "profile, wald, sandwich, rstar, calibrated, percentile or bca.")
    ] = None


@dataclass(frozen=True)
class Simulating:
    replicates: Annotated[
        int | None, _study("COUNT", "Data sets in a coverage study: 10,000 by default.", min=1)
    ] = None
    seed: Annotated[int | None, _study("NUMBER", "Without one, a seed is drawn and shown.", min=0)] = None
    censor_at: Annotated[Text, _study("COLUMN|NUMBER", "When simulated lifetimes are censored.")] = None
    visits: Annotated[Text, _study("T1,T2,...", "The visits between which they are censored.")] = None


@dataclass(frozen=True)
class Output:
    json: Annotated[bool, _output(None, "Print one JSON object and nothing else.", "--json")] = False
    save: Annotated[Text, _output("PATH", "Write the result to a .json file, or its table to .csv.")] = None
    report: Annotated[Text, _output("PATH", "Write a self-contained .html page, with plots.")] = None
    no_cache: Annotated[
        bool, _output(None, "Keep no compiled code between runs.", "--no-cache", envvar="MLEJAX_NO_CACHE")
    ] = False


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Shows typer each field of an argument that is a group as an option of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def flat(**values: Any) -> Any:
        made = {name: groups[name](**{key: values.pop(key) for key in fields[name]}) for name in groups}
        return command(**made, **values)

    shown = [each for name in own for each in (fields[name].values() if name in groups else [own[name]])]
    functools.update_wrapper(flat, command, assigned=("__name__", "__doc__"))
    flat.__annotations__ = {each.name: each.annotation for each in shown}
    vars(flat)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in shown])
    return flat
