"""How far a job has come."""


class Progress:
    """A counter of passes over an image. This base class shows nothing."""

    def expect(self, passes: float) -> None:
        """Note that so many more passes are to come."""

    def advance(self, passes: float) -> None:
        """Note that so many more passes are done."""


SILENT = Progress()
