"""Neighbourhood models. An item or a user stays its own neighbour, which matters only where people repeat."""

from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from shortlist.features.arrays import Floats
from shortlist.models.reference.links import cosines, transitions, walks
from shortlist.models.reference.protocol import Choices, Interactions, Questions
from shortlist.models.reference.search import Grid, Searched

NEIGHBOURS = (100, 20, 400)


class ItemToItem(Searched):
    weights: csr_array  # (items, items)

    def bytes_needed(self, log: Interactions) -> int:
        return super().bytes_needed(log) + 24 * max(NEIGHBOURS) * log.world.items

    def affinity(self, questions: Questions) -> Floats:
        return np.asarray((questions.profiles(self.half_life) @ self.weights).toarray())


class ItemKNN(ItemToItem):
    """Cosine neighbours with shrinkage: shared users / (√(users of i × users of j) + shrink)."""

    grid: ClassVar = {"neighbours": NEIGHBOURS, "shrink": (10, 0, 100)}

    def learn(self, log: Interactions, choices: Choices) -> None:
        links = cosines(log.matrix.T, log.matrix, choices["shrink"], int(choices["neighbours"]))
        self.weights = links.matrix(log.world.items)


class P3Alpha(ItemToItem):
    """A walk from the user to an item, a user and an item (Cooper et al., 2014)."""

    grid: ClassVar[Grid] = {"neighbours": NEIGHBOURS, "alpha": (1, 0.5, 1.5)}

    def learn(self, log: Interactions, choices: Choices) -> None:
        links = walks(log.matrix, choices["alpha"], choices.get("beta", 0), int(choices["neighbours"]))
        self.weights = transitions(links.matrix(log.world.items))


class RP3Beta(P3Alpha):
    """The same walk, divided by the last item's popularity to the power β (Paudel et al., 2016)."""

    grid: ClassVar = {"beta": (0.4, 0.2, 0.6), **P3Alpha.grid}


class UserKNN(Searched):
    """The items of the users whose histories are most like this one, by cosine with shrinkage."""

    grid: ClassVar = {"neighbours": NEIGHBOURS, "shrink": (0, 20)}

    def learn(self, log: Interactions, choices: Choices) -> None:
        self.matrix, self.by_item, self.choices = log.matrix, log.matrix.T.tocsr(), choices

    def affinity(self, questions: Questions) -> Floats:
        profiles = questions.profiles(self.half_life)
        alike = cosines(profiles, self.by_item, self.choices["shrink"], int(self.choices["neighbours"]))
        return np.asarray((alike.matrix(questions.world.users) @ self.matrix).toarray())
