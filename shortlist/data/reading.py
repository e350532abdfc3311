"""Events that have been read, with every decision that was made on the way."""

from dataclasses import dataclass, field

import polars as pl

from shortlist.data.table import in_words


@dataclass
class SetAside:
    reason: str
    count: int
    first: str  # the file and line of the first such row


@dataclass
class Column:
    name: str
    use: str  # a role, `context` or `unused`
    remark: str = ""


@dataclass
class Source:
    """Files that have the same columns, and so are read alike."""

    files: list[str]
    form: str
    columns: list[Column]
    notes: list[str]

    def label(self) -> str:
        return self.files[0] + (f" and {len(self.files) - 1:,} more" if self.files[1:] else "")


@dataclass
class Reading:
    files: list[pl.LazyFrame] = field(default_factory=list)  # of EVENT_TABLE, one for each file or sheet
    events: int = 0
    set_aside: dict[str, SetAside] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)

    def summary(self, full: bool = False) -> str:
        lines = []
        for source in self.sources:
            lines.append(f"{source.label()}: {source.form}.")
            if full:
                width = max(len(column.name) for column in source.columns)
                lines += [
                    f"  {column.name:{width}}  {column.use:8}  {column.remark}".rstrip() for column in source.columns
                ]
            else:
                uses = dict.fromkeys(column.use for column in source.columns)
                named = {
                    use: in_words((column.name for column in source.columns if column.use == use), 8) for use in uses
                }
                lines.append("  " + "; ".join(f"{use}: {names}" for use, names in named.items()) + ".")
            lines += [f"  {note}" for note in source.notes]
        lines.append(f"Read {self.events:,} event{'s' * (self.events != 1)}.")
        for rows in self.set_aside.values():
            lines.append(
                f"Set aside {rows.count:,} row{'s' * (rows.count != 1)} with {rows.reason}, first in {rows.first}."
            )
        return "\n".join(lines)
