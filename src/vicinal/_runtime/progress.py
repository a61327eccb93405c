"""How far a job has come."""


class Progress:
    """It counts in passes over an image. This one shows nothing."""

    def expect(self, passes: float) -> None:
        """So many more are to come."""

    def advance(self, passes: float) -> None:
        """So many more are done."""


SILENT = Progress()
