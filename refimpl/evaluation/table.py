"""The metrics as a table for the terminal."""

from typing import Any

from .scores import NAMES

HEADINGS = ("MPJPE", "root-rel.", "PA-MPJPE", "PCKh", "precision", "recall")


def metrics_table(metrics: dict[str, Any]) -> str:
    """Lay out the result of `evaluate`."""
    rows = {"model": metrics}
    if len(metrics["by_people"]) > 1:
        rows |= {f"  {n} in the room": row for n, row in metrics["by_people"].items()}
    rows |= {name.replace("_", " "): row for name, row in metrics["controls"].items()}

    def cell(name: str, value: float | None) -> str:
        if value is None:
            return "-"
        return f"{value:.1f} mm" if name.endswith("_mm") else f"{value:.3f}"

    title = "simulated audio" if metrics["simulated"] else ""
    lines: list[tuple[str, ...]] = [(title, *HEADINGS)]
    lines += [(label, *(cell(name, row[name]) for name in NAMES)) for label, row in rows.items()]
    table = [label.ljust(16) + "".join(c.rjust(10) for c in cells) for label, *cells in lines]
    return "\n".join(table + unfamiliar_notes(metrics.get("unfamiliar"), "this sound"))


def unfamiliar_notes(share: float | None, sound: str) -> list[str]:
    """A sentence, unless the `share` is under 1%."""
    if share is None or share < 0.01:
        return []
    return [
        f"{share:.0%} of {sound} is far from any that the model was trained on, "
        "as it would be in another room or with the channels in another order."
    ]
