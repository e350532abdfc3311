"""Events that have been read, with every decision that was made on the way."""

from dataclasses import dataclass, field

import polars as pl

from shortlist.data.table import in_groups


@dataclass
class SetAside:
    reason: str
    count: int
    file: str
    line: int  # of the first such row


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

    def lines(self, full: bool) -> list[str]:
        if full:
            width = max(len(column.name) for column in self.columns)
            lines = [f"{column.name:{width}}  {column.use:8}  {column.remark}".rstrip() for column in self.columns]
        else:
            lines = [in_groups({column.name: column.use for column in self.columns})]
        more = f" and {len(self.files) - 1:,} more" if self.files[1:] else ""
        return [f"{self.files[0]}{more}: {self.form}.", *(f"  {line}" for line in lines + self.notes)]


@dataclass
class Reading:
    files: list[pl.LazyFrame] = field(default_factory=list)  # of EVENT_TABLE, one for each file or sheet
    events: int = 0
    set_aside: dict[str, SetAside] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)

    def summary(self, full: bool = False) -> str:
        """The decisions in words: with a line for each column if `full`, as `inspect` shows them."""
        lines = [line for source in self.sources for line in source.lines(full)]
        lines.append(f"Events read: {self.events:,}.")
        for rows in self.set_aside.values():
            lines.append(f"Set aside with {rows.reason}: {rows.count:,}, the first at line {rows.line} of {rows.file}.")
        return "\n".join(lines)
