"""Which epoch a pass is, if its caller names none."""

from dataclasses import dataclass

from ._native import Error


@dataclass
class EpochCounter:
    """A lone process counts every pass. Ranks count only finished ones, since one of them may peek at a batch."""

    is_shared: bool
    upcoming: int = 0
    # Whether the last pass got beyond a peek and wasn't seen to finish. The other ranks may have moved on, or not.
    is_in_doubt: bool = False

    def begin(self) -> int:
        epoch = self.upcoming
        self.upcoming += not self.is_shared
        return epoch

    def resume(self, epoch: int, is_over: bool) -> None:
        self.upcoming = epoch + (is_over or not self.is_shared)
        self.is_in_doubt = False

    def finish(self, epoch: int) -> None:
        """The end of an earlier pass may be seen late, and says nothing of the pass after it."""
        if epoch >= self.upcoming:
            self.upcoming = epoch + 1
            self.is_in_doubt = False


def unknown_epoch(fix: str) -> Error:
    return Error(
        "error: cannot tell which epoch this is: the last pass wasn't seen to finish, and ranks that guessed "
        f"differently would lose and repeat elements\n  help: {fix}"
    )
