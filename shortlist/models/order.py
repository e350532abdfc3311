"""How a rebuild hands a torch step to a process of its own. This module does not import torch."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from pydantic import BaseModel

from shortlist.errors import ShortlistError
from shortlist.models.recipe import Recipe


class Order(BaseModel):
    recipe: Recipe
    vocabulary: int
    situations: int
    folders: list[Path]  # for the networks that have seen the past, and then each further window
    verbose: bool
    lists: int = 0  # If not 0, train the ranker, and its draft on this many of the first lists.

    def run(self, work: Path, torchrun: str | None = None) -> float:
        """Train from the arrays in `work`. Returns the largest gap between an exported graph and torch."""
        (work / "order.json").write_text(self.model_dump_json())
        launcher = ["-m", "torch.distributed.run", *shlex.split(torchrun)] if torchrun else []
        command = [sys.executable, "-P", *launcher, "-m", "shortlist.models.job", str(work / "order.json")]
        # Without these, glibc hands each step's large tensors back to the system and faults them in again.
        memory = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, env=memory | os.environ) as child:
            if status := child.wait():
                cause = "It was killed, most likely for lack of memory" if status == -9 else "Its messages are above"
                raise ShortlistError(
                    f"Training failed with status {status}. {cause}. The serving version is unchanged."
                )
        return float((work / "gap").read_text())
