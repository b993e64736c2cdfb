"""What a run tells whoever is watching."""

from recbench.saved.records import FitRecord


class Listener:
    """Hears nothing. The command line overrides these to show progress."""

    def say(self, line: str) -> None:
        """A fact that should stay on the screen."""

    def planned(self, fits: int) -> None:
        """This many fits are to come."""

    def working(self, text: str) -> None:
        """What is being done now."""

    def finished(self, fit: FitRecord) -> None:
        """A fit has been saved."""
