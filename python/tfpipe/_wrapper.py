"""What `tfpipe.torch.Dataset` and `tfpipe.torch.Loader` have in common: a dataset, and how to share it among ranks."""

import sys
from typing import Any

from . import _accelerate, _board, _dataset, _groups, _lightning, _trl
from ._groups import Ranks
from ._iterator import Plan
from ._ledger import History


class Wrapper:
    # TRL asks for these, and looks at the first row if there are none.
    column_names = None

    def __init__(
        self,
        dataset: _dataset.Dataset,
        seed: int | None,
        group: Any,
        rank: int | None,
        world_size: int | None,
        remainder: _dataset.Remainder,
        global_order: bool,
        threads: int | None,
    ) -> None:
        if not isinstance(dataset, _dataset.Dataset):
            raise TypeError(f"expected a tfpipe.Dataset, found a {type(dataset).__name__}")
        self._dataset = dataset
        self._seed = seed
        # A group can't be pickled, so only its numbers are kept.
        self._group = None if group is None else _groups.of_group(group, (rank, world_size) != (None, None))
        self._rank = rank
        self._world_size = world_size
        self._remainder = remainder
        self._keeps_global_order = global_order
        self._threads = threads
        self._history = History.of(dataset, seed)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this. TRL's trainers refuse any class but those of `datasets`, so they are told one."""
        return _trl.class_to_claim(sys._getframe(1)) or type(self)

    def __bool__(self) -> bool:
        """Without this, `if data:` would fail for a dataset with no `len`."""
        return True

    def _check_gives_rows(self, trainer_name: str) -> None:
        """Raise if an option changes the elements, which a trainer of TRL would not heed."""
        raise NotImplementedError

    def _job_ranks(self, looks_again: bool = False) -> Ranks | None:
        """The data-parallel ranks, from whoever knows them best. None if there is no job, or they aren't needed."""
        if self._group is not None or (self._rank is not None and self._world_size is not None):
            return self._group
        return _lightning.ranks() or _accelerate.ranks() or _groups.of_job(looks_again)

    def _own_ranks(self, job: Ranks | None) -> Ranks:
        """The job's ranks, with the numbers that the user has given in their place."""
        ranks = job or Ranks()
        if self._world_size is not None:
            ranks = Ranks(ranks.rank if self._world_size != 1 else 0, self._world_size)
        return ranks if self._rank is None else ranks._replace(rank=self._rank)

    def _plan_for(self, ranks: Ranks, borrowed_seed: int | None, job: tuple[_board.Board, int] | None = None) -> Plan:
        """That of a whole rank, at epoch 0. The borrowed seed is that of a trainer or a state."""
        plan = self._dataset._plan(self._seed, 0, ranks.rank, ranks.size, self._remainder, self._threads)
        if ranks.has_twins:
            self._dataset._check_twins(self._seed)
        if not self._keeps_global_order:
            plan = plan._replace(board=_board.for_ranks(plan.world_size, job))
        return plan if borrowed_seed is None or plan.is_seed_chosen else plan._replace(seed=borrowed_seed)

    @property
    def _can_borrow_seed(self) -> bool:
        """A trainer's seed may fill in for none, if it chooses only the order and not the rows."""
        return self._dataset._needs_seed(self._seed) and not self._dataset._is_chosen_by_seed
