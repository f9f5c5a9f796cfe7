"""The columns of a data file that a model reads, under the names that the user typed."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mlejax.cli.files.data_file import DataFile
from mlejax.cli.options import Reading
from mlejax.errors import DataError, listing
from mlejax.families.categories import Levels
from mlejax.modelling.data import coding_of
from mlejax.modelling.model import Model
from mlejax.modelling.tables import Table


@dataclass(frozen=True)
class Source:
    file: DataFile

    @classmethod
    def of(cls, reading: Reading) -> "Source":
        if reading.path is None and (sys.stdin is None or sys.stdin.isatty()):
            raise DataError("Name a data file, or pipe the data in.")
        file = DataFile.read(
            "-" if reading.path is None else reading.path,
            delimiter=reading.delimiter,
            decimal=reading.decimal,
            skip=reading.skip,
            header=reading.header,
            sheet=reading.sheet,
            encoding=reading.encoding,
        )
        return cls(file)

    def __contains__(self, name: str) -> bool:
        return self.file.find(name) is not None

    @property
    def listed(self) -> str:
        return listing(map(repr, self.file.columns), 12)

    def only_column(self) -> str:
        if len(self.file.columns) != 1:
            raise DataError(
                f"Choose the response with --column or --formula. {self.file.name} has {self.listed}."
            )
        return self.file.columns[0]

    def values(self, name: str, as_numbers: bool = False) -> Any:
        return self.file.values(name, as_numbers=as_numbers)

    def table(
        self,
        model: Model,
        constants: dict[str, float],
        weights: Iterable[str | None] = (),
        cluster: str | None = None,
        with_response: bool = True,
    ) -> Table:
        """Only what is read, so that a fault in another column does not matter."""
        as_numbers = {cluster: False} | dict.fromkeys(weights, True)
        for argument, name in model.column_names.items():
            is_optional = argument in model.signature.optional and name not in self
            if name in constants or is_optional or (argument in model.outcomes and not with_response):
                continue
            if name == "trials" and name not in self:
                raise DataError(
                    "A binomial needs --trials. For one trial in each row, use --family bernoulli."
                )
            if name in model.computed:
                names: Any = self  # a formula only asks which names are columns
                as_numbers = dict.fromkeys(model.computed[name].sources(names), False) | as_numbers
            else:
                as_numbers[name] = not isinstance(coding_of(model, argument), Levels)
        columns = {name: self.values(name, each) for name, each in as_numbers.items() if name is not None}
        return Table(columns | constants, places=self.file.places)
